//! Which lines may be added among those of existing tests.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?m-u){source}")).unwrap()
}

/// A statement that checks something.
pub(super) static CHECK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*((self|console|t)\.)?(assert|expect\b|refute)"));

/// Names that a runner gives a meaning to.
pub(super) static HOOK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^(set_?up|tear_?down|pytest|load_tests$|collect_ignore|__|run$|TestMain$|init$)")
});

/// How a plain script runs a test function.
static TEST_CALL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*test\w*\(\);?$"));

/// An assignment to plain variables, which are captured with their keywords or types.
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*((?:\w+,? +)*\w+) *(?::[^=]*)?=[^=>]"));

/// What makes an assignment do more than give a value a name.
static SIDE_EFFECT: LazyLock<Regex> = LazyLock::new(|| {
    let control = "if|else|try|while|for|with|return|yield|global";
    let calls = "skip(Test)?|importorskip|xfail|patch|setattr|spyOn|exec|eval|globals";
    pattern(&format!(r"^\s*({control})\b|\b(yield|return|({calls})[(.])|;\s*\w"))
});

static FUNCTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(def|fn|func|function|void) |^\s*(test|it)\b"));

/// Whether `new` is `old` with more checks, and the variables that those need.
pub(super) fn only_checks_added(old: &[Vec<u8>], new: &[Vec<u8>]) -> bool {
    let mut kept = 0;
    // The brackets that an added statement has left open.
    let mut open = 0;
    let all_allowed = new.iter().enumerate().all(|(at, line)| {
        if open == 0 && old.get(kept) == Some(line) {
            kept += 1;
            return true;
        }
        let is_allowed = open > 0
            || match ASSIGNMENT.captures(line).filter(|it| !it[1].starts_with(b"assert ")) {
                Some(assignment) => is_harmless(&assignment[1], line, &new[..at], old, kept),
                None => CHECK.is_match(line) || TEST_CALL.is_match(line),
            };
        let count = |brackets: &[u8]| line.iter().filter(|byte| brackets.contains(byte)).count();
        open = (open + count(b"([{")).saturating_sub(count(b")]}"));
        is_allowed
    });
    all_allowed && kept == old.len()
}

/// Whether no old line can see the `variables` that `line` assigns, after the first `kept` of them.
fn is_harmless(
    variables: &[u8],
    line: &[u8],
    above: &[Vec<u8>],
    old: &[Vec<u8>],
    kept: usize,
) -> bool {
    let indent = |line: &[u8]| line.len() - line.trim_ascii_start().len();
    let mut depth = indent(line);
    let mut headers = above.iter().rev().filter(|it| {
        let is_outer = indent(it) < depth;
        depth = depth.min(indent(it));
        is_outer
    });
    let in_reach = match headers.find(|it| FUNCTION.is_match(it)) {
        Some(header) => {
            let rest = old[kept..].iter().take_while(|it| indent(it) > indent(header));
            &old[kept..kept + rest.count()]
        }
        None => old,
    };
    let is_seen = |name: &[u8]| {
        let separates = |byte: &u8| !byte.is_ascii_alphanumeric() && *byte != b'_';
        HOOK.is_match(name)
            || CHECK.is_match(name)
            || in_reach.iter().any(|old| old.split(separates).any(|word| word == name))
    };
    let is_argument =
        above.last().and_then(|it| it.last()).is_some_and(|end| b"([,\\".contains(end));
    let mut names = variables.split_str(",").filter_map(|it| it.rsplit_str(" ").next());
    !is_argument && !SIDE_EFFECT.is_match(line) && !names.any(is_seen)
}
