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
/// What a change may bring in without the message having named it.
const PLAIN: &str = "None True False and as assert bool boolean bytes const def dict e else err exc f false float for format from \
    if import in int is isinstance let list mut not null number object or return set str string true tuple typing undefined void with";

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
    let lost = before.difference(&after).filter(|word| !named.contains(*word)).count();
    // A rewrite may do without a keyword or two, but the rest of the code must still be there.
    if lost > 1 + after.difference(&before).count().min(2) || adds_dead_code(change) {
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
        PLAIN.split(' ').chain(TYPING.split(' ')).any(|it| it == word)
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
