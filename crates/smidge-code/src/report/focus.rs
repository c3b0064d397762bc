//! Narrows a test command to some of its tests or widens it to all, and tells which tests a request is about.

use std::path::Path;

use regex::regex;

use super::TestReport;
use crate::suspects::words;
use crate::{Language, code_names, is_test_path};

#[derive(Clone, Copy)]
enum Runner {
    Pytest,
    Unittest,
    Cargo,
    Go,
    Node,
    /// One that takes a pattern of titles with this option.
    Titled(&'static str),
}

/// `command`, changed to run only `tests` or a few more. That is a guess from how runners name their
/// tests, so check that the new command fails as the old one did.
pub fn focused_command(command: &str, tests: &[String]) -> Option<String> {
    let each = |name: fn(&str) -> Option<String>| {
        tests.iter().map(|test| name(test)).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
    };
    let quoted = |text: &str| shell_words::quote(text).into_owned();
    let found = runner_in(command);
    let (after_runner, runner) = found.unwrap_or((0, Runner::Pytest));
    let arguments = arguments(&command[after_runner..]);
    let insert =
        |at: usize, words: &str| Some(format!("{} {words}{}", &command[..at], &command[at..]));
    let append = |words: &str| insert(after_runner + arguments.len(), words);
    let any_title = || {
        let titles = each(|test| Some(regex::escape(test.rsplit(['›', '>']).next()?.trim())))?;
        Some(quoted(&titles.join("|")))
    };

    match runner {
        // Without paths of its own, pytest then also collects only what it needs.
        Runner::Pytest if found.is_some() && !names_paths(arguments, tests) => {
            append(&shell_words::join(each(|test| test.contains("::").then(|| test.to_owned()))?))
        }
        // The variable reaches pytest through any wrapper.
        Runner::Pytest => {
            let names = each(|test| Some(test.split('[').next()?.rsplit_once("::")?.1.to_owned()))?;
            let options = quoted(&format!(" -k {}", quoted(&names.join(" or "))));
            Some(format!("export PYTEST_ADDOPTS=\"$PYTEST_ADDOPTS\"{options}; {command}"))
        }
        Runner::Unittest => {
            let options = each(|test| Some(format!("-k {}", shell_words::quote(test))))?;
            append(&options.join(" "))
        }
        Runner::Cargo => {
            let names = each(|test| (!test.contains(' ')).then(|| test.to_owned()))?;
            let dashes = if arguments.split_whitespace().any(|it| it == "--") { "" } else { "-- " };
            append(&format!("{dashes}{}", shell_words::join(names)))
        }
        Runner::Go => {
            let names = each(|test| Some(regex::escape(test.split('/').next()?)))?;
            insert(after_runner, &format!("-run {}", quoted(&format!("^({})$", names.join("|")))))
        }
        Runner::Node => insert(after_runner, &format!("--test-name-pattern={}", any_title()?)),
        Runner::Titled(option) => append(&format!("{option} {}", any_title()?)),
    }
}

/// `command` without the files and names that pick some of its runner's tests, if it has any.
pub fn widened_command(command: &str) -> Option<String> {
    let (after_runner, runner) = runner_in(command)?;
    let (start, rest) = command.split_at(after_runner);
    let argument = regex!(
        r#" +(?:(?<option>-[cgkrt]|-run|--grep|--test-name-pattern|--config|--require|--import|--loader|--file|--ignore(?:-glob)?|--deselect|--exclude)[ =]+)?(?<word>(?:'[^']*'|"[^"]*"|[^\s;&|>)'"])+)"#
    );
    let (mut kept, mut end) = (String::new(), 0);
    while let Some(found) =
        argument.captures_at(rest, end).filter(|it| it.get_match().start() == end)
    {
        let word = found["word"].trim_matches(['"', '\'']);
        let file = Path::new(word.split("::").next().unwrap_or(word));
        let picks = match found.name("option").map(|it| it.as_str()) {
            Some("-t") => matches!(runner, Runner::Titled("-t")),
            // What the user has ruled out stays out.
            Some("-k") => !regex!(r"\bnot\b").is_match(word),
            Some("-g" | "-run" | "--grep" | "--test-name-pattern") => true,
            // It loads a file, or leaves one out.
            Some(_) => false,
            None => Language::of(file).is_some() && is_test_path(file) && !word.starts_with('-'),
        };
        kept += if picks { "" } else { &found[0] };
        end = found.get_match().end();
    }
    Some(format!("{start}{kept}{}", &rest[end..])).filter(|it| it != command)
}

/// As far as the end of their command.
fn arguments(rest: &str) -> &str {
    let arguments = rest.split([';', '&', '|', '>', '\n', ')']).next().unwrap_or(rest);
    arguments.strip_suffix(" 2").unwrap_or(arguments).trim_end()
}

/// The runner that `command` calls, and where its arguments begin.
fn runner_in(command: &str) -> Option<(usize, Runner)> {
    let runners = [
        (regex!(r"\bpy\.?test\b"), Runner::Pytest),
        (regex!(r"-m unittest\b|\bmanage\.py test\b|-m django test\b"), Runner::Unittest),
        (regex!(r"\bcargo (\+\S+ )?test\b"), Runner::Cargo),
        (regex!(r"\bgo test\b"), Runner::Go),
        (regex!(r"\bnode\b[^;&|]*? --test\b"), Runner::Node),
        (regex!(r"\b(jest|vitest)\b"), Runner::Titled("-t")),
        (regex!(r"\b_?mocha\b"), Runner::Titled("--grep")),
    ];
    runners.into_iter().find_map(|(pattern, runner)| Some((pattern.find(command)?.end(), runner)))
}

fn names_paths(arguments: &str, tests: &[String]) -> bool {
    arguments.split_whitespace().any(|word| {
        let word = word.trim_matches(['"', '\'']).trim_start_matches("./");
        word == "." || tests.iter().any(|test| test.starts_with(word))
    })
}

impl TestReport {
    /// The failing tests that `request` does not name, if it names any of the others: by a test's
    /// name or file, or by a name from the code that is part of those.
    pub fn unrelated(&self, request: &str) -> Vec<String> {
        let is_code = |word: &str| {
            code_names(word).next().is_some()
                || word.contains(['.', '/'])
                || word.chars().skip(1).any(char::is_uppercase)
        };
        let named: Vec<_> = (request.split_whitespace())
            .map(|word| word.trim_matches(['.', ',', ';', ':', '!', '?', '"', '\'']))
            .filter(|word| is_code(word))
            .map(words)
            .filter(|parts| parts.iter().any(|part| part.len() > 3 && !part.starts_with("test")))
            .collect();
        let is_named = |test: &&String| {
            let own = words(test);
            named.iter().any(|name| own.windows(name.len()).any(|stretch| stretch == name))
        };
        let (related, others): (Vec<_>, Vec<_>) = self.failing.iter().partition(is_named);
        others.into_iter().filter(|_| !related.is_empty()).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runner_is_narrowed_in_its_own_way() {
        let pytest = ["tests/test_a.py::T::test_x[a b]", "tests/test_b.py::test_y"];
        let by_name = r#"export PYTEST_ADDOPTS="$PYTEST_ADDOPTS"' -k '\''test_x or test_y'\'''; "#;
        let cases: [(_, &[_], _); 10] = [
            ("cd a && pytest -q 2>&1 | tail", &pytest, "cd a && pytest -q 'tests/test_a.py::T::test_x[a b]' tests/test_b.py::test_y 2>&1 | tail".to_owned()),
            ("pytest tests", &pytest, format!("{by_name}pytest tests")),
            ("make check", &pytest, format!("{by_name}make check")),
            ("python -m unittest", &["a.T.test_x"], "python -m unittest -k a.T.test_x".into()),
            ("cargo test -p a", &["a::x", "y"], "cargo test -p a -- a::x y".into()),
            ("cargo test -- --nocapture", &["y"], "cargo test -- --nocapture y".into()),
            ("go test ./...", &["TestA/sub", "TestB"], "go test -run '^(TestA|TestB)$' ./...".into()),
            ("node --test a.js", &["adds (1)"], r"node --test --test-name-pattern='adds \(1\)' a.js".into()),
            ("npx vitest run", &["a.ts > sum > adds; rm"], "npx vitest run -t 'adds; rm'".into()),
            ("mocha test", &["sum › adds"], "mocha test --grep adds".into()),
        ];
        for (command, tests, expected) in cases {
            let tests: Vec<_> = tests.iter().map(|test| test.to_string()).collect();
            assert_eq!(focused_command(command, &tests), Some(expected));
        }
        assert_eq!(focused_command("npm test", &["one".into()]), None);
        assert_eq!(focused_command("pytest", &[]), None);
    }

    #[test]
    fn widening_drops_only_what_picks_tests() {
        for (command, widened) in [
            (
                "A=b pytest -q tests/test_a.py::T::x -k 'a or b' 2>&1 | tail",
                Some("A=b pytest -q 2>&1 | tail"),
            ),
            (
                "mocha -r test/setup.js 'test/a b.js' && ls test/a.js",
                Some("mocha -r test/setup.js && ls test/a.js"),
            ),
            ("go test -run '^(A|B)$' ./...", Some("go test ./...")),
            ("pytest --ignore=tests/test_slow.py -m 'not db' tests", None),
            ("python -m unittest discover -t .", None),
            ("python3 test_a.py", None),
            ("pytest -k 'not live'", None),
            ("mocha -t 9000 --config test/rc.js", None),
            ("sh -c 'pytest tests/test_a.py'", Some("sh -c 'pytest'")),
            ("node --test --test-name-pattern=x a.test.js", Some("node --test")),
        ] {
            assert_eq!(widened_command(command).as_deref(), widened);
        }
    }

    #[test]
    fn failures_are_unrelated_only_if_the_request_names_others() {
        let failing =
            ["tests/test_slug.py::test_make_slug_dashes", "tests/test_find.py::test_find"];
        let report = TestReport { failing: failing.map(String::from).into(), ..Default::default() };
        for request in ["Fix make_slug.", "Make tests/test_slug.py pass", "Mend `makeSlug()`"] {
            assert_eq!(report.unrelated(request), failing[1..], "{request}");
        }
        for request in ["The tests fail. Find the cause.", "Fix the failing test", "Fix parse_date"]
        {
            assert!(report.unrelated(request).is_empty(), "{request}");
        }
    }
}
