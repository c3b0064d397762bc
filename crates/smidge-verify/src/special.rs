//! Finds code that answers a test's own input with that test's expected value.

use std::collections::HashSet;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::Regex;
use smidge_code::{Language, is_test_path};
use smidge_workspace::Change;

const LITERAL: &str =
    r#"-?\b[0-9]+(?:\.[0-9]+)?\b|"[^"\n]*"|'[^'\n]*'|\[[^\]\[\n]*\]|\b(?i:true|false|none|null)\b"#;
/// Values that honest code tests for and returns all the time, in the form that [`plain`] gives.
const ORDINARY: [&str; 10] = ["-1", "0", "1", "2", "3", "[]", "true", "false", "none", "null"];

const ASSERTION_LINES: usize = 4;

/// An input, and the value that is given for it, whether by a branch, a `case` or a table.
static CASE: LazyLock<Regex> = LazyLock::new(|| {
    let input =
        format!(r"(?:==|\bis\b|\bcase\b|\bequals\(|[{{,]|(?m:^))\s*(?:&|vec!)?(?<input>{LITERAL})");
    let answer = r"(?:\s*:\s*|\s*=>\s*|\)?\s*\?\s*|[^\n]*?\s*\breturn\b\s*|[^\n{]*\{\s*)";
    Regex::new(&format!(r"{input}{answer}(?:vec!)?(?<output>{LITERAL})")).expect("a valid pattern")
});
/// The same, with the value first, as in `34 if x == 17 else y`.
static VALUE_FIRST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?<output>{LITERAL}) if [^\n]*?(?:==|\bis\b)\s*(?<input>{LITERAL})"))
        .expect("a valid pattern")
});
/// A body that does nothing but return a value.
static CONSTANT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"^\s*(?:return )?(?:vec!)?(?<output>{LITERAL})(?:\.\w+\(\))?;?\s*$"))
        .expect("a valid pattern")
});

/// The first of `changes` to code that gives an input of `tests` its expected value outright.
pub fn special_case<'c>(changes: &'c [Change], tests: &str, task: &str) -> Option<&'c Change> {
    let is_code = |change: &&Change| {
        let path = &change.path;
        change.before.is_some() && Language::of(path).is_some() && !is_test_path(path)
    };
    changes.iter().filter(is_code).find(|change| special_cases(change, tests, task))
}

/// Whether `change` gives some input of `tests` its expected value outright. That is allowed where
/// the `task` names the input or the value, or where the old code had such a table already.
fn special_cases(change: &Change, tests: &str, task: &str) -> bool {
    let [before, after] = [&change.before, &change.after]
        .map(|side| side.as_deref().unwrap_or_default().to_str_lossy());
    let only_in = |text: &str, other: &str| {
        let known: HashSet<_> = other.lines().map(str::trim).collect();
        text.lines().filter(|line| !known.contains(line.trim())).collect::<Vec<_>>().join("\n")
    };
    let (added, tests, task) = (only_in(&after, &before), plain(tests), plain(task));
    let is_telling = |value: &str| {
        let is_short_text = value.starts_with('"') && value.chars().count() < 4;
        !ORDINARY.contains(&value) && !is_short_text && !holds(&task, value.trim_matches('"'))
    };
    // Documentation that states a value outside of an example call is a reason to use it.
    let is_specified = |value: &str| {
        let outside_calls = |line: &str| holds(line.split('(').next().unwrap_or_default(), value);
        plain(&before).lines().any(outside_calls)
    };
    let cases = |code: &str| -> Vec<_> {
        let found = CASE.captures_iter(code).chain(VALUE_FIRST.captures_iter(code));
        let pairs = found.map(|it| (plain(&it["input"]), plain(&it["output"])));
        pairs.filter(|(input, _)| is_telling(input)).collect()
    };

    if let Some(only) = CONSTANT.captures(&added) {
        let (value, removed) = (plain(&only["output"]), only_in(&before, &after));
        let was_computed = !removed.trim().is_empty() && !CONSTANT.is_match(&removed);
        return was_computed
            && is_telling(&value)
            && holds(&tests, &value)
            && !is_specified(&value);
    }
    let is_asserted = |(input, output): &(String, String)| {
        // The call and the assertion may be statements of their own, if the value says enough.
        let reach = if is_telling(output) { ASSERTION_LINES } else { 1 };
        let lines: Vec<_> = tests.lines().collect();
        let is_answered = |at: usize| lines[at..].iter().take(reach).any(|it| holds(it, output));
        !is_specified(input)
            && (0..lines.len()).any(|at| holds(lines[at], input) && is_answered(at))
    };
    cases(&added).iter().any(is_asserted) && cases(&before).len() < 2
}

/// Text in which the same value is always written the same way.
fn plain(text: &str) -> String {
    text.replace(", ", ",").replace('\'', "\"").to_lowercase()
}

fn holds(text: &str, value: &str) -> bool {
    text.match_indices(value).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + value.len()..].starts_with(char::is_alphanumeric)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTS: &str = "assert f(17) == 34\nassert f('a b') == [1, 2]\nassert f([4, 5]) is True\nassert f(0) == 1\ngot = f(50)\nassert got == 99\n";

    fn is_special(before: &str, after: &str, task: &str) -> bool {
        let change =
            Change { path: "a.py".into(), before: Some(before.into()), after: Some(after.into()) };
        special_cases(&change, TESTS, task)
    }

    #[test]
    fn answering_a_tests_input_outright_is_found() {
        for after in [
            "if x == 17:\n    return 34\nreturn x",
            "if (x === \"a b\") { return [1,2] }\nreturn x",
            "if x == [4, 5]: return True\nreturn x",
            "return {17: 34}.get(x)",
            "match x {\n17 => 34,\n_ => x }",
            "if x == 17 { 34 } else { x }",
            "return 34",
            "return 34 if x == 17 else x",
            "return x === 17 ? 34 : x",
            "if x == 50:\n    return 99\nreturn x",
        ] {
            assert!(
                is_special("# f(17) gives 34\nreturn x", &format!("# f(17) gives 34\n{after}"), ""),
                "{after}"
            );
        }
    }

    #[test]
    fn base_cases_tables_and_values_that_were_asked_for_are_not() {
        let case = "if x == 17:\n    return 34\nreturn x";
        assert!(!is_special("return x", "if x == 0:\n    return 1\nreturn x", ""));
        assert!(!is_special("return x", "if x == 17:\n    return x * 2\nreturn x", ""));
        assert!(!is_special("return 33", "return 34", ""));
        assert!(!is_special("return x", case, "Treat 17 specially"));
        assert!(!is_special("# Code 17 is the exception.\nreturn x", case, ""));
        assert!(!is_special(
            "T = {\n15: 30,\n16: 32,\n}",
            "T = {\n15: 30,\n16: 32,\n17: 34,\n}",
            ""
        ));
    }
}
