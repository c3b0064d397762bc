//! One skill: its fields, when it applies, and how it is shown.

use std::path::PathBuf;

use smidge_protocol::one_line;
use smidge_settings::SkillFolder;

use super::front_matter;
use crate::pin::cut;
use crate::{Pin, Ticket};

/// How the title of a skill's [`Pin`] begins. Its name follows.
pub const SKILL_TITLE: &str = "Skill ";
const MAX_NAME_CHARACTERS: usize = 64;
const MAX_DESCRIPTION_CHARACTERS: usize = 1024;

#[derive(Debug, Clone)]
pub struct Skill {
    pub name: String,
    /// On one line, with `when-to-use`.
    pub description: String,
    pub triggers: Vec<String>,
    pub body: String,
    /// The model is neither told of it nor allowed to load it.
    pub is_manual: bool,
    pub is_off: bool,
    /// Its `SKILL.md`, or its one file.
    pub path: PathBuf,
    pub found_in: SkillFolder,
    /// The folder of its other files, unless it is a single file.
    pub(super) folder: Option<PathBuf>,
}

impl Skill {
    /// `text` is that of the file at `path`. No field can do more than name, describe and trigger.
    pub(super) fn parse(
        text: &str,
        path: PathBuf,
        folder: Option<PathBuf>,
        found_in: &SkillFolder,
    ) -> Result<Self, String> {
        let (fields, body) = front_matter::split(text)?;
        if body.is_empty() {
            return Err("it has no instructions".into());
        }
        let values = |key: &str| fields.get(key).into_iter().flatten();
        let field = |key: &str| one_line(&values(key).cloned().collect::<Vec<_>>().join(" "));
        let file_name = folder.as_deref().map_or(path.file_stem(), |folder| folder.file_name());
        let names = [field("name"), file_name.unwrap_or_default().to_string_lossy().into_owned()];
        let name = names.iter().map(|name| name_from(name)).find(|name| !name.is_empty());
        let mut description = field("description");
        if description.is_empty() {
            description = one_line(body.lines().next().unwrap_or_default().trim_start_matches('#'));
        }
        let description = format!("{description} {}", field("when-to-use"));
        let triggers = values("triggers").flat_map(|list| list.split(',')).map(folded);
        Ok(Self {
            name: name.ok_or("it has no name")?,
            description: format!("{:.MAX_DESCRIPTION_CHARACTERS$}", description.trim()),
            triggers: triggers.filter(|trigger| !trigger.is_empty()).collect(),
            body: body.to_owned(),
            is_manual: match &*field("disable-model-invocation").to_lowercase() {
                "true" | "yes" | "on" | "1" => true,
                "false" | "no" | "off" | "0" | "" => false,
                _ => return Err("`disable-model-invocation` must be true or false".into()),
            },
            is_off: false,
            found_in: found_in.clone(),
            path,
            folder,
        })
    }

    /// Whether `name`, as someone typed it, means this skill.
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name_from(name)
    }

    /// Those of `skills` that `request` calls for: first by name, and then by a trigger.
    pub fn invoked_by<'s>(request: &str, skills: &'s [Self]) -> Vec<&'s Self> {
        let request = folded(&request.replace(['`', '"'], ""));
        let is_named = |Self { name, .. }: &Self| {
            let says =
                |phrase: String| has_phrase(&request, &phrase, |c| is_in_word(c) || c == '-');
            says(format!("skill {name}")) || says(format!("{name} skill"))
        };
        let is_triggered = |skill: &Self| {
            skill.triggers.iter().any(|trigger| has_phrase(&request, trigger, is_in_word))
        };
        let (mut named, others): (Vec<_>, Vec<_>) =
            skills.iter().filter(|skill| !skill.is_off).partition(|skill| is_named(skill));
        named.extend(others.into_iter().filter(|skill| is_triggered(skill)));
        named
    }

    pub fn is_for_the_model(&self) -> bool {
        !self.is_off && !self.is_manual
    }

    /// What a search reads of it.
    pub fn summary(&self) -> String {
        format!("{}: {}", self.name, self.description)
    }

    pub fn title(&self) -> String {
        format!("{SKILL_TITLE}{}", self.name)
    }
}

impl Ticket<'_> {
    /// A skill's instructions, up to about `max_bytes`, after the names of its other files.
    pub fn skill_pin(&self, skill: &Skill, max_bytes: usize) -> Pin {
        let body = page(&self.redact(&skill.body), 0, max_bytes);
        Pin::new(skill.title(), self.redact(&skill.file_list()) + &body)
    }
}

/// `text` from byte `from`, with how to get what does not fit.
pub(super) fn page(text: &str, from: usize, max_bytes: usize) -> String {
    let from = text.floor_char_boundary(from);
    let remark = |kept| format!("; for the rest, call skill with from={}", from + kept);
    cut(&text[from..], max_bytes, remark)
}

/// Lower-case words with hyphens between them.
pub(super) fn name_from(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    format!("{:.MAX_NAME_CHARACTERS$}", words.collect::<Vec<_>>().join("-").to_lowercase())
}

fn folded(text: &str) -> String {
    one_line(text).to_lowercase()
}

/// Chinese and Japanese have no spaces between their words.
fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() && !('\u{3040}'..='\u{9fff}').contains(&letter)
}

/// Whether `phrase` is in `text`, and not as part of a longer word.
fn has_phrase(text: &str, phrase: &str, joins: fn(char) -> bool) -> bool {
    text.match_indices(phrase).any(|(at, _)| {
        let begins_within = phrase.starts_with(joins) && text[..at].ends_with(joins);
        let ends_within = phrase.ends_with(joins) && text[at + phrase.len()..].starts_with(joins);
        !begins_within && !ends_within
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_phrase_counts_only_as_whole_words() {
        for (text, phrase) in [("port it to c++.", "c++"), ("请部署它", "部署"), ("a.sql", ".sql")]
        {
            assert!(has_phrase(text, phrase, is_in_word), "{text}");
        }
        assert!(!has_phrase("the rapid apiary", "api", is_in_word));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

        #[test]
        fn the_pages_add_up_to_the_text(text in "[a1é\n ]{0,300}", max_bytes in 8_usize..80) {
            let mut read = String::new();
            loop {
                let shown = page(&text, read.len(), max_bytes);
                let Some((part, remark)) = shown.split_once("\n[cut") else { break read += &shown };
                read += part;
                let next = format!("from={}]", read.len());
                prop_assert!(!part.is_empty() && remark.ends_with(&next));
            }
            prop_assert_eq!(read, text);
        }
    }
}
