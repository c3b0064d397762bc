//! What is remembered between conversations: the user's profile, facts and goals.

mod order;
mod page;
mod tools;

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smidge_protocol::{Problem, one_line};

use crate::{Toolkit, lasting};
pub use order::MemoryOrder;
use page::{Item, Page};
pub use tools::MEMORY_TOOLSET;
pub(crate) use tools::register;

const MAX_ENTRY_BYTES: usize = 300;
const MAX_PROFILE_BYTES: usize = 400;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Fact,
    Goal,
    Profile,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Profile, Self::Fact, Self::Goal];

    pub fn heading(self) -> &'static str {
        match self {
            Self::Profile => "Profile",
            Self::Fact => "Facts",
            Self::Goal => "Goals",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    User,
    Project,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub scope: Scope,
    pub kind: Kind,
    pub text: String,
    /// It is a goal that has been reached.
    pub is_done: bool,
}

impl Entry {
    /// The profile is always the user's.
    pub fn new(kind: Kind, text: &str, everywhere: bool) -> Self {
        let scope = if everywhere || kind == Kind::Profile { Scope::User } else { Scope::Project };
        Self { scope, kind, text: one_line(text), is_done: false }
    }

    /// Whether `text` is the same but for case and punctuation.
    pub fn says(&self, text: &str) -> bool {
        plain(&self.text) == plain(text)
    }

    /// What kind of memory it is, and where it holds.
    pub fn place(&self) -> &'static str {
        match (self.kind, self.scope) {
            (Kind::Profile, _) => "your profile",
            (Kind::Fact, Scope::User) => "the facts for all projects",
            (Kind::Fact, Scope::Project) => "this project's facts",
            (Kind::Goal, Scope::User) => "the goals for all projects",
            (Kind::Goal, Scope::Project) => "this project's goals",
        }
    }
}

/// As an item of a list, for the model.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.kind {
            Kind::Goal if self.is_done => "Goal reached: ",
            Kind::Goal => "Goal: ",
            _ => "",
        };
        write!(f, "- {label}{}", self.text)
    }
}

/// The files are read anew each time, since people edit them. Changes made here pass no gate.
#[derive(Clone, Copy)]
pub struct Memory<'t>(&'t Toolkit);

impl Toolkit {
    pub fn memory(&self) -> Memory<'_> {
        Memory(self)
    }
}

impl Memory<'_> {
    pub fn file(self, scope: Scope) -> PathBuf {
        self.0.settings().memory_files()[scope as usize].clone()
    }

    /// The user's, then the project's, redacted. A file that cannot be read is named in a notice.
    pub fn entries(self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for scope in [Scope::User, Scope::Project] {
            match lasting::read_if_present(&self.file(scope)) {
                Ok(None) => {}
                Ok(Some(bytes)) => {
                    let text = lasting::text_of(&bytes);
                    entries.extend(Page::read(&text).items.into_iter().map(|it| entry(scope, it)));
                }
                Err(problem) => self.0.notice_once(problem.cause),
            }
        }
        entries.iter_mut().for_each(|entry| entry.text = self.0.redactor.redact(&entry.text));
        entries
    }

    /// The profile among `entries` as a list, within its cap.
    pub fn profile(self, entries: &[Entry]) -> String {
        let mut list = profile_of(entries);
        if list.len() > MAX_PROFILE_BYTES {
            list.truncate(list.floor_char_boundary(MAX_PROFILE_BYTES));
            list.truncate(list.rfind('\n').unwrap_or(list.len()));
            self.0.notice_once(format!(
                "the profile in {} is longer than {MAX_PROFILE_BYTES} bytes; the rest was left out",
                self.file(Scope::User).display()
            ));
        }
        list
    }

    /// The facts and goals among `entries` that have to do with `query`, best first.
    pub async fn recall(self, entries: &[Entry], query: &str) -> Vec<Entry> {
        let others = entries.iter().filter(|entry| entry.kind != Kind::Profile);
        // Of two that fit alike, the project's and the newer one come first.
        let others: Vec<_> = others.rev().cloned().collect();
        self.0.relevant("memories", &others, |it| (String::new(), it.to_string()), query).await
    }

    /// The one entry that says `words`, or else has them in it.
    pub fn named(self, words: &str) -> Result<Entry, Problem> {
        let (mut found, wanted) = (self.entries(), plain(words));
        if wanted.is_empty() {
            return Err(Problem::usage("no memory is named", "give some of its words"));
        }
        let has_phrase = |entry: &Entry| plain(&entry.to_string()).contains(&wanted);
        let has_words = |entry: &Entry| {
            let text = plain(&entry.to_string());
            wanted.split(' ').all(|word| text.split(' ').any(|it| it == word))
        };
        if found.iter().any(has_phrase) {
            found.retain(has_phrase);
        } else {
            found.retain(has_words);
        }
        let exact = found.iter().rposition(|entry| entry.says(words));
        match (exact, found.len()) {
            (Some(at), _) => Ok(found.remove(at)),
            (None, 1) => Ok(found.remove(0)),
            (None, 0) => Err(Problem::usage(
                format!("no memory has the words `{words:.80}`"),
                "use its own words",
            )),
            (None, count) => Err(Problem::usage(
                format!("{count} memories have the words `{words:.80}`"),
                format!("use more of them, as in: {}", found[0].text),
            )),
        }
    }

    /// Whether `new` may be stored.
    fn vet(self, new: &Entry) -> Result<(), Problem> {
        self.0.refuse_secrets(&new.text)?;
        if plain(&new.text).is_empty() || new.text.len() > MAX_ENTRY_BYTES {
            return Err(Problem::usage(
                format!("a memory takes 1 to {MAX_ENTRY_BYTES} bytes of words"),
                "keep to one sentence; a long procedure belongs in a skill",
            ));
        }
        if new.kind == Kind::Profile {
            let mut entries = self.entries();
            entries.retain(|known| !known.says(&new.text));
            entries.push(new.clone());
            if profile_of(&entries).len() > MAX_PROFILE_BYTES {
                return Err(Problem::task(
                    format!("the profile would be longer than {MAX_PROFILE_BYTES} bytes"),
                    "forget a part of it first, or keep this as a fact",
                ));
            }
        }
        Ok(())
    }

    /// Stores `new`, in place of any that says the same.
    pub fn store(self, new: &Entry) -> Result<(), Problem> {
        self.vet(new)?;
        self.change(new, |page, known| match known {
            Some(known) => Ok(Page::read(&page.without(known)).with(new.kind, &new.text)),
            None => Ok(page.with(new.kind, &new.text)),
        })
    }

    pub fn forget(self, entry: &Entry) -> Result<(), Problem> {
        self.change(entry, |page, item| Ok(page.without(item.ok_or_else(gone)?)))
    }

    pub fn tick_off(self, goal: &Entry) -> Result<(), Problem> {
        if goal.kind != Kind::Goal {
            return Err(Problem::usage(format!("`{}` is no goal", goal.text), "name a goal"));
        }
        self.change(goal, |page, item| Ok(page.with_done(item.ok_or_else(gone)?)))
    }

    /// Rewrites the file of `entry`. `change` is given the item there that says the same.
    fn change(
        self,
        entry: &Entry,
        change: impl FnOnce(&Page, Option<&Item>) -> Result<String, Problem>,
    ) -> Result<(), Problem> {
        let (file, wanted) = (self.file(entry.scope), plain(&entry.text));
        lasting::update(&file, |text| {
            let page = Page::read(text);
            if page.is_newer() {
                let cause = format!("{} was written by a newer smidge", file.display());
                return Err(Problem::usage(cause, "upgrade smidge, or edit that file by hand"));
            }
            let is_it = |item: &&Item| {
                item.kind == entry.kind && plain(&self.0.redactor.redact(&item.text)) == wanted
            };
            change(&page, page.items.iter().find(is_it))
        })
    }
}

fn entry(scope: Scope, Item { kind, text, is_done, .. }: Item) -> Entry {
    Entry { scope, kind, text, is_done }
}

fn profile_of(entries: &[Entry]) -> String {
    let profile = entries.iter().filter(|entry| entry.kind == Kind::Profile);
    profile.map(Entry::to_string).collect::<Vec<_>>().join("\n")
}

/// In lower case, and without the punctuation around its words. "C++" stays apart from "C".
fn plain(text: &str) -> String {
    let words =
        text.split_whitespace().map(|word| word.trim_matches(|c| ".,;:!?\"'`-".contains(c)));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").to_lowercase()
}

fn gone() -> Problem {
    Problem::task("that memory has just been changed", "look at it again")
}
