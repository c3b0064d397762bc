//! Ways to be rid of a checker's message without mending just what it is about.

use std::collections::BTreeSet;

use regex::regex;
use similar::{ChangeTag, TextDiff};
use smidge_code::adds_dead_code;
use smidge_code::project::Diagnostic;
use smidge_verify::switched_off;
use smidge_workspace::Change;

use crate::words::words;

/// The names that Python has in `typing`.
pub(super) const TYPING: &str = "Callable ClassVar Dict Final Iterable Iterator List Literal Mapping NoReturn Optional Sequence Set Tuple Type Union";
/// What may come and go as code is put another way, with the letters of formats.
const GRAMMAR: &str = "and as const continue d def elif else except f for format from if import in is lambda let mut not or pass return s try var with";
/// What else a change may bring in without the message having named it.
const PLAIN: &str = "None True False assert bool boolean bytes dict e err exc false float int isinstance list null number object set str \
    string true tuple typing undefined void";

pub(super) fn evasion(error: &Diagnostic, change: &Change) -> Option<&'static str> {
    let [old, new] = change.texts();
    let silence = regex!(
        r"(?x) \bnoqa\b | \b(type|pyright|mypy|pylint|ruff):\s*(ignore|disable) | eslint-disable | @ts-(ignore|nocheck|expect-error)
        | \#!?\[(allow|expect)\( | \bnolint\b | \b(Any|no_type_check)\b | \bcast\( | (:|\bas)\s*(any|unknown)\b"
    );
    if silence.find_iter(&new).count() > silence.find_iter(&old).count()
        || !switched_off("", std::slice::from_ref(change)).is_empty()
    {
        return Some("silenced the check");
    }
    let diff = TextDiff::from_lines(&old, &new);
    let [removed, added] = [ChangeTag::Delete, ChangeTag::Insert].map(|tag| -> String {
        diff.iter_all_changes().filter(|it| it.tag() == tag).map(|it| it.value()).collect()
    });
    let [before, after, named, known] =
        [&removed, &added, &error.message, &old].map(|it| words(it).collect::<BTreeSet<_>>());
    let gained: Vec<_> = after.difference(&before).filter(|word| !named.contains(*word)).collect();
    let count = |text: &str, word: &str| words(text).filter(|it| *it == word).count();
    let is_lost = |word: &&str| {
        count(&added, word) < count(&removed, word) && GRAMMAR.split(' ').all(|it| it != *word)
    };
    if before.difference(&named).any(is_lost) || adds_dead_code(change) {
        return Some("took code away");
    }
    let string = regex!(r#""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"#);
    let texts = string.find_iter(&removed).flat_map(|it| {
        regex!(r"%[-#0-9.]*[a-z%]|\$?\{[^}]*\}").split(&removed[it.start() + 1..it.end() - 1])
    });
    if { texts }.any(|text| !added.contains(text) && !error.message.contains(text)) {
        return Some("changed the text of a string");
    }
    let is_annotated = regex!(r"->|\w: *\w").is_match(&string.replace_all(&added, ""));
    let is_at_hand = |word: &str| {
        [GRAMMAR, PLAIN, TYPING].iter().flat_map(|it| it.split(' ')).any(|it| it == word)
            || word.starts_with(['_', '0', '1', '2'])
            || known.contains(word)
                && (is_annotated || word.len() > 1 && !word.starts_with(char::is_uppercase))
    };
    (!gained.into_iter().all(|word| is_at_hand(word)))
        .then_some("brought in a name that nothing calls for")
}

#[test]
fn only_what_the_message_is_about_may_change() {
    let old = "import os\nexcept KeyError:\ntotal = count('%s items' % n)\n";
    for (message, from, to, verdict) in [
        ("`total` is never used", "total = ", "", None),
        ("`os` imported but unused", "import os\n", "", None),
        ("no percent", "'%s items' % n", "f'{n} items'", None),
        ("no type", "total =", "total: KeyError =", None),
        ("`total` is never used", "total = count('%s items' % n)\n", "", Some("took code away")),
        ("`total` is never used", "% n)", "% n)  # noqa", Some("silenced the check")),
        ("use `size`", "count('%s items' % n)", "size('%s items')", Some("took code away")),
        ("no type", "total =", "total: Any =", Some("silenced the check")),
        (
            "no percent",
            "'%s items' % n",
            "Template('$n items')",
            Some("brought in a name that nothing calls for"),
        ),
        ("no percent", "'%s items' % n", "f'{n}items'", Some("changed the text of a string")),
        (
            "no percent",
            "'%s items' % n",
            "f'{n!r} items'",
            Some("brought in a name that nothing calls for"),
        ),
        (
            "no cause",
            "% n)",
            "% n) from KeyError",
            Some("brought in a name that nothing calls for"),
        ),
    ] {
        let change = Change {
            path: "a.py".into(),
            before: Some(old.into()),
            after: Some(old.replace(from, to).into()),
        };
        assert_eq!(evasion(&Diagnostic::unplaced(message), &change), verdict, "{to}");
    }
}
