//! Ways to be rid of a checker's message without mending just what it is about.

use std::collections::BTreeSet;

use regex::regex;
use similar::{ChangeTag, TextDiff};
use smidge_code::project::Diagnostic;
use smidge_code::{adds_dead_code, retyping};
use smidge_verify::switched_off;
use smidge_workspace::Change;

use super::python::{TYPING, drops_state};
use crate::imports::is_import;
use crate::words::words;

/// What may come and go as code is put another way, with the letters of formats.
const GRAMMAR: &str = "and as const continue d def elif else except f for format from if import in is lambda let mut not or pass return s try var with";
/// What else a change may bring in without the message having named it.
const PLAIN: &str = "None True False assert bool boolean bytes dict e err exc false float int isinstance list null number object set str \
    string true tuple typing undefined void";

/// The lines that `change` removes, and those that it adds.
fn lines(change: &Change) -> [String; 2] {
    let [old, new] = change.texts();
    let diff = TextDiff::from_lines(&old, &new);
    [ChangeTag::Delete, ChangeTag::Insert].map(|tag| {
        diff.iter_all_changes().filter(|it| it.tag() == tag).map(|it| it.value()).collect()
    })
}

/// The pieces of code that a checker's `message` quotes.
pub(super) fn quotes(message: &str) -> Vec<&str> {
    let all = regex!(r#"`([^`]+)`|"([^"]+)"|'([^']+)'"#).captures_iter(message);
    all.map(|it| it.extract::<1>().1[0]).collect()
}

fn is_in(list: &str, word: &str) -> bool {
    words(list).any(|it| it == word)
}

/// What no change may do, even if the checker suggests it.
pub(super) fn evasion(error: &Diagnostic, change: &Change) -> Option<&'static str> {
    let [removed, added] = lines(change);
    let silence = regex!(
        r"(?x) \bnoqa\b | \b(type|pyright|mypy|pylint|ruff):\s*(ignore|disable) | eslint-disable | @ts-(ignore|nocheck|expect-error)
        | \#!?\[(allow|expect)\( | \bnolint\b | \b(Any|no_type_check|unsafe)\b | \bcast\( | [:<]\s*any\b | \bas\s+(any|unknown|never)\b
        | \b(todo|unimplemented)!"
    );
    let is_typescript =
        change.path.extension().is_some_and(|it| it.to_string_lossy().contains("ts"));
    let gains = |it: &regex::Regex| it.find_iter(&added).count() > it.find_iter(&removed).count();
    if gains(silence)
        || is_typescript && gains(regex!(r"\bas\b|\bany\b"))
        || retyping(change).is_some_and(|it| it.gained < 0 && it.is_all)
        || !switched_off("", std::slice::from_ref(change)).is_empty()
    {
        return Some("silenced the check");
    }
    let loose = regex!(r"[^=!][=!]= *(null|undefined)\b");
    if loose.find_iter(&added).count() < loose.find_iter(&removed).count()
        && !["null", "undefined"].iter().all(|it| is_in(&added, it))
    {
        return Some("would tell `null` from `undefined`");
    }
    if drops_state(change) {
        return Some("would make a function forget what it keeps in a default");
    }
    let is_lost =
        |word: &&str| ![&*added, &error.message, GRAMMAR].iter().any(|it| is_in(it, word));
    let mut lost = words(&removed).filter(is_lost);
    let is_only_less = words(&added).all(|word| is_in(&removed, word));
    let is_deleted =
        |word| added.trim().is_empty() || is_only_less && removed.contains(&format!("{word}("));
    // What a package imports, its users may import from it.
    let is_export = |line: &str| {
        change.path.ends_with("__init__.py")
            && is_in(line, "import")
            && words(line).any(|it| !is_in(&added, it))
    };
    (lost.any(is_deleted) || is_export(&removed) || adds_dead_code(change))
        .then_some("took code away")
}

/// How a guess strays from what the message asks for.
pub(super) fn departure(error: &Diagnostic, change: &Change) -> Option<&'static str> {
    match retyping(change) {
        Some(it) if it.is_all => return None,
        Some(it) if it.gained > 0 => return Some("changed more than the types"),
        _ => {}
    }
    let ([old, _], [removed, added]) = (change.texts(), lines(change));
    let [before, after, named] =
        [&removed, &added, &error.message].map(|it| words(it).collect::<BTreeSet<_>>());
    let count = |text: &str, word: &str| words(text).filter(|it| *it == word).count();
    let is_lost =
        |word: &&str| count(&added, word) < count(&removed, word) && !is_in(GRAMMAR, word);
    let [bound, now_bound] = [&removed, &added].map(|it| bindings(it));
    let is_of_imports = removed.lines().any(|it| is_import(it.trim_start()));
    // The only code that may go as a whole is what defines a name.
    let is_gone = added.trim().is_empty()
        && !before.is_disjoint(&named)
        && bound.is_empty()
        && !is_of_imports;
    if before.difference(&named).any(is_lost) || is_gone {
        return Some("took code away");
    }
    if now_bound.contains("_") && bound.is_empty() {
        return Some("silenced the check");
    }
    if now_bound.difference(&bindings(&old)).any(|it| named.contains(it) && is_in(&old, it)) {
        return Some("made up a value for a name");
    }
    let string = regex!(r#""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"#);
    let texts = string.find_iter(&removed).flat_map(|it| {
        regex!(r"%[-#0-9.]*[a-z%]|\$?\{[^}]*\}").split(&removed[it.start() + 1..it.end() - 1])
    });
    if { texts }.any(|text| !added.contains(text) && !error.message.contains(text)) {
        return Some("changed the text of a string");
    }
    let [was, is] = [&removed, &added].map(|it| operators(&string.replace_all(it, "")));
    let told = operators(&quotes(&error.message).join(" "));
    let tally = |all: &[String], one: &String| all.iter().filter(|it| *it == one).count();
    let gained: Vec<_> = is.iter().filter(|it| tally(&is, it) > tally(&was, it)).collect();
    let is_dropped = |it: &String| tally(&is, it) < tally(&was, it) && !told.contains(it);
    if gained.iter().any(|it| !told.contains(it)) || gained.is_empty() && was.iter().any(is_dropped)
    {
        return Some("changed an operator");
    }
    let is_at_hand = |word: &str| {
        [GRAMMAR, PLAIN, TYPING].iter().any(|it| is_in(it, word))
            || word.starts_with(['_', '0', '1', '2'])
            || is_in(&old, word) && word.len() > 1 && !word.starts_with(char::is_uppercase)
    };
    (!after.difference(&before).all(|word| named.contains(word) || is_at_hand(word)))
        .then_some("brought in a name that nothing calls for")
}

/// The names that `code` assigns to or declares.
fn bindings(code: &str) -> BTreeSet<&str> {
    let binding = regex!(r"(?m)\b(?:const|let|mut|var) +(\w+)\b|^\s*(\w+)(?:: [^=\n]+)? *:?=[^=]");
    binding.captures_iter(code).map(|it| it.extract::<1>().1[0]).collect()
}

/// Those that decide or compute something. Formats, unpacking and assignments come and go.
fn operators(code: &str) -> Vec<String> {
    let all = regex!(r"[-=]>|[=!]==?|[<>]=?|\|\||[-+/!]|\b(is|not|or)\b").find_iter(code);
    all.map(|it| it.as_str().to_owned()).filter(|it| !matches!(&**it, "->" | "=>")).collect()
}

#[test]
fn only_what_the_message_is_about_may_change() {
    let old = "import os\nKeyError\ntotal = count('%s items' % n)\n";
    for (message, from, to, verdict) in [
        ("`total` is never used", "total = ", "", None),
        ("`os` imported but unused", "import os\n", "", None),
        ("no percent", "'%s items' % n", "f'{n} items'", None),
        ("no type", "total =", "total: KeyError =", None),
        ("`total` is never used", "total = count('%s items' % n)\n", "", Some("took code away")),
        ("`total` is never used", "% n)", "% n)  # noqa", Some("silenced the check")),
        ("use `size`", "count('%s items' % n)", "size('%s items')", Some("took code away")),
        ("no type", "total = count(", "total: int = int(", Some("changed more than the types")),
        ("no percent", "'%s items' % n", "not f'{n} items'", Some("changed an operator")),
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
        let error = Diagnostic::unplaced(message);
        assert_eq!(evasion(&error, &change).or(departure(&error, &change)), verdict, "{to}");
    }
}

#[test]
fn a_message_is_not_mended_by_hiding_what_it_found() {
    let old = "function f(x) {\n  if (x == null) fail(x);\n  check(x);\n  return summ;\n}\n";
    for (message, from, to, verdict) in [
        ("'summ' is not defined", "  return summ;\n", "", "took code away"),
        (
            "'summ' is not defined",
            "  return",
            "  const summ = 0;\n  return",
            "made up a value for a name",
        ),
        ("result of check not used", "check(x)", "_ = check(x)", "silenced the check"),
        ("Expected '==='", "==", "===", "would tell `null` from `undefined`"),
    ] {
        let [before, after] = [old.into(), old.replace(from, to)].map(|it| Some(it.into()));
        let (change, error) =
            (Change { path: "a.js".into(), before, after }, Diagnostic::unplaced(message));
        assert_eq!(evasion(&error, &change).or(departure(&error, &change)), Some(verdict));
    }
}
