//! Whether English prose presents the call after it as one to make, or only as one to look at.

use super::names::lists;

/// How much of the line before a call is looked at.
const CUE_BYTES: usize = 200;
const EXAMPLE_CUES: [&str; 10] = [
    "for example",
    "an example",
    "example:",
    "example call",
    "for instance",
    "e.g.",
    "look like",
    "looks like this",
    "would write",
    "you could",
];
/// With these, a model says that it is about to act.
const INTENT_CUES: [&str; 6] = ["let me", "let's", "i'll", "i will", "i need to", "i'm going to"];
const PROHIBITIONS: [&str; 6] = ["do not", "don't", "never", "should not", "shouldn't", "must not"];
const FORMS: &str = "shape form format syntax structure schema template";
const CONNECTIVES: &str = "or and also alternatively another similarly likewise";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    Plain,
    /// Call tags at the end of the reply outweigh it.
    Example,
    /// Nothing outweighs it.
    OnlyShown,
}

impl Framing {
    /// That of a call after `prose`, which itself follows a call that was framed as `self`.
    pub(super) fn next(self, prose: &str) -> Self {
        let prose = prose.trim_end();
        if prose.is_empty() {
            return self;
        }
        let tail = &prose[prose.ceil_char_boundary(prose.len().saturating_sub(CUE_BYTES))..];
        let line = tail.rsplit('\n').next().unwrap_or(tail);
        let line = line.to_lowercase().replace('’', "'").replace('*', "");
        let leads_in = line.ends_with([':', ',']);
        let words = words(&line);
        let continues = self != Self::Plain && words.first().is_some_and(|w| lists(CONNECTIVES, w));
        let only_shows = continues || forbids(&line) || (leads_in && describes_form(&words));
        let last_sentence = line.rsplit(". ").next().unwrap_or(&line);
        if only_shows && !INTENT_CUES.iter().any(|cue| last_sentence.contains(cue)) {
            Self::OnlyShown
        } else if leads_in && EXAMPLE_CUES.iter().any(|cue| line.contains(cue)) {
            Self::Example
        } else {
            Self::Plain
        }
    }
}

/// "Do not run this", but not "the tests do not run this".
fn forbids(line: &str) -> bool {
    let mut found = PROHIBITIONS.iter().flat_map(|cue| line.match_indices(cue));
    found.any(|(at, cue)| {
        let (before, after) = (line[..at].trim_end(), &line[at + cue.len()..]);
        let is_order = !before.ends_with(char::is_alphanumeric)
            || words(before).last().is_some_and(|word| lists("please you but so should", word));
        let mut after = words(after).into_iter().filter(|word| !lists("ever actually", word));
        is_order
            && after.next().is_some_and(|verb| lists("run execute call send use try do", verb))
            && after.find(|word| *word != "the").is_none_or(|object| {
                lists("this these that it them following anything something", object)
            })
    })
}

/// "A call has this shape", "the format is".
fn describes_form(words: &[&str]) -> bool {
    match words.strip_suffix(&["as", "follows"]).unwrap_or(words) {
        [.., form, "is"] | [.., "this" | "following", form] | [form] => lists(FORMS, form),
        [.., "has" | "have" | "takes" | "take", "the", form] => lists(FORMS, form),
        [.., "is" | "are", "written"] => true,
        _ => false,
    }
}

fn words(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect()
}
