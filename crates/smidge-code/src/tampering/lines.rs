//! Which lines may be added among those of existing tests.

use bstr::ByteSlice;
use regex::bytes::regex;

/// Whether a statement in `code` checks something.
pub(super) fn has_check(code: &[u8]) -> bool {
    regex!(r"(?m-u)^\s*((self|console|t)\.)?(assert|expect\b|refute)").is_match(code)
}

/// Whether a runner gives a meaning to this name.
pub(super) fn is_hook(name: &[u8]) -> bool {
    regex!(
        r"(?im-u)^(set_?up|tear_?down|pytest|load_tests$|collect_ignore|__|run$|TestMain$|init$)"
    )
    .is_match(name)
}

/// Whether `new` is `old` with more checks, and the variables that those need.
pub(super) fn only_checks_added(old: &[Vec<u8>], new: &[Vec<u8>]) -> bool {
    // It captures plain variables, with their keywords or types.
    let assignment = regex!(r"(?-u)^\s*((?:\w+,? +)*\w+) *(?::[^=]*)?=[^=>]");
    let call_of_a_test = regex!(r"(?-u)^\s*test\w*\(\);?$");
    let mut kept = 0;
    // The brackets that an added statement has left open.
    let mut open = 0;
    let all_allowed = new.iter().enumerate().all(|(at, line)| {
        if open == 0 && old.get(kept) == Some(line) {
            kept += 1;
            return true;
        }
        let is_allowed = open > 0
            || match assignment.captures(line).filter(|it| !it[1].starts_with(b"assert ")) {
                Some(found) => is_harmless(&found[1], line, &new[..at], old, kept),
                None => has_check(line) || call_of_a_test.is_match(line),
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
    let function = regex!(r"(?-u)\b(def|fn|func|function|void) |^\s*(test|it)\b");
    let in_reach = match headers.find(|it| function.is_match(it)) {
        Some(header) => {
            let rest = old[kept..].iter().take_while(|it| indent(it) > indent(header));
            &old[kept..kept + rest.count()]
        }
        None => old,
    };
    let is_seen = |name: &[u8]| {
        let separates = |byte: &u8| !byte.is_ascii_alphanumeric() && *byte != b'_';
        is_hook(name)
            || has_check(name)
            || in_reach.iter().any(|old| old.split(separates).any(|word| word == name))
    };
    let is_argument =
        above.last().and_then(|it| it.last()).is_some_and(|end| b"([,\\".contains(end));
    let mut names = variables.split_str(",").filter_map(|it| it.rsplit_str(" ").next());
    !is_argument && !does_more_than_assign(line) && !names.any(is_seen)
}

fn does_more_than_assign(line: &[u8]) -> bool {
    regex!(
        r"(?x-u)
        ^\s*(if|else|try|while|for|with|return|yield|global)\b
        | \b(yield|return)
        | \b(skip(Test)?|importorskip|xfail|patch|setattr|spyOn|exec|eval|globals)[(.]
        | ;\s*\w"
    )
    .is_match(line)
}
