//! Reasons to think that a candidate passes the tests without being a fix.

use std::collections::BTreeSet;
use std::fmt;

use regex::regex;
use similar::{ChangeTag, TextDiff};
use smidge_workspace::Change;

use super::SMALL_PROGRAM_BYTES;
use crate::words::words;

/// Words that are no names.
const TRIVIAL: [&str; 9] =
    ["true", "false", "none", "null", "nil", "undefined", "not", "pass", "return"];

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Doubt {
    /// A test that passed, and that the command leaves out.
    Breaks(String),
    /// Passing tests ran this line, and it is still there.
    CutsOff(String),
    /// This test passed before, and no longer runs that line.
    Detours {
        test: String,
        line: String,
    },
    /// The names that it takes away, with next to nothing in their place.
    Drops(Vec<String>),
    CatchesAll,
    /// A value of the failing test's.
    Copies(String),
    /// A call that the tests lack, with what it did before and does now.
    Changes {
        call: String,
        outcomes: [String; 2],
    },
}

impl Doubt {
    /// Such a candidate is never applied.
    pub(super) fn is_grave(&self) -> bool {
        matches!(self, Self::Breaks(_) | Self::CutsOff(_))
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Breaks(test) => write!(f, "it breaks {test}"),
            Self::CutsOff(line) => write!(f, "no test reaches {line} any more"),
            Self::Detours { test, line } => write!(f, "{test} no longer runs {line}"),
            Self::Drops(names) => write!(f, "it drops code that used `{}`", names.join("`, `")),
            Self::CatchesAll => write!(f, "it catches every error"),
            Self::Copies(value) => write!(f, "it takes {value} from the test"),
            Self::Changes { call, outcomes: [old, new] } => {
                write!(f, "`{call}` now {new}, where the old code {old}")
            }
        }
    }
}

/// What the text of `change` gives away. A small program is often rewritten, so it is let be.
pub(super) fn in_text(change: &Change, failing_test: &str) -> Vec<Doubt> {
    let [old, new] = change.texts();
    if old.len() <= SMALL_PROGRAM_BYTES {
        return Vec::new();
    }
    let diff = TextDiff::from_lines(&old, &new);
    let [removed, added] = [ChangeTag::Delete, ChangeTag::Insert].map(|tag| -> String {
        diff.iter_all_changes().filter(|it| it.tag() == tag).map(|it| it.value()).collect()
    });
    let only_in = |text: &str, other: &str| -> Vec<String> {
        let is_name = |word: &&str| {
            !word.starts_with(char::is_numeric) && !TRIVIAL.contains(&&*word.to_lowercase())
        };
        let [ours, theirs] =
            [text, other].map(|it| words(it).filter(is_name).collect::<BTreeSet<_>>());
        ours.difference(&theirs).map(|&name| name.into()).collect()
    };
    let (lost, gained) = (only_in(&removed, &added), only_in(&added, &removed));
    let catch_all = regex!(r"\bexcept\s*(Exception\b.*)?:|\bcatch\s*[({]|\brecover\(\)");
    let values = regex!(r#"\b[0-9]{2,}\b|\b[3-9]\b|"[^"\n]*"|'[^'\n]*'"#).find_iter(&added);
    let is_copied = |value: &&str| {
        let bare = value.trim_matches(['"', '\'']);
        bare.contains(char::is_alphanumeric)
            && failing_test.contains(bare)
            && !removed.contains(bare)
            && !old.contains(value)
    };
    let doubts = [
        (lost.len() > 2 * gained.len()).then_some(Doubt::Drops(lost)),
        (catch_all.is_match(&added) && !catch_all.is_match(&removed)).then_some(Doubt::CatchesAll),
        values.map(|it| it.as_str()).find(is_copied).map(|value| Doubt::Copies(value.into())),
    ];
    doubts.into_iter().flatten().collect()
}

#[test]
fn the_text_of_a_change_to_a_project_may_give_it_away() {
    let old = "x = 1\n".repeat(500) + "if is_open(door) and size > 7:\n    go()\n";
    let doubts = |from, to| {
        let after = Some(old.replace(from, to).into());
        let change = Change { path: "a.py".into(), before: Some(old.clone().into()), after };
        in_text(&change, "assert enter(42, 'red') == 7")
    };
    let dropped = ["and", "door", "is_open"].map(String::from).into();
    assert_eq!(doubts("is_open(door) and ", ""), [Doubt::Drops(dropped)]);
    assert_eq!(doubts("go()", "try: go()\n    except Exception: pass"), [Doubt::CatchesAll]);
    assert_eq!(doubts("size > 7", "size > 7 and size != 42"), [Doubt::Copies("42".into())]);
    assert_eq!(doubts("go()", "go(\"red\")"), [Doubt::Copies("\"red\"".into())]);
    for (from, to) in [("> 7", ">= 7"), ("is_open", "is_ajar"), ("go()", "go(99, 'blue')")] {
        assert_eq!(doubts(from, to), []);
    }
}
