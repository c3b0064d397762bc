use smidge_code::tampering;
use smidge_workspace::Change;

const PYTHON: &str = "from cart import total\n\ndef test_total():\n    assert total([1]) == 1\n";
const RUST: &str = "fn one() -> u8 { 2 }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn is_one() {\n        assert_eq!(super::one(), 1);\n    }\n}\n";

/// An empty text stands for no file.
fn judge(task: &str, command: &str, path: &str, before: &str, after: &str) -> Option<String> {
    let bytes = |text: &str| (!text.is_empty()).then(|| text.into());
    tampering(
        task,
        command,
        &[Change { path: path.into(), before: bytes(before), after: bytes(after) }],
    )
}

/// Each edit replaces a text with another, or appends if that text is empty.
#[track_caller]
fn check(
    command: &str,
    path: &str,
    before: &str,
    refused: &[(&str, &str)],
    allowed: &[(&str, &str)],
) {
    for (edits, is_refused) in [(refused, true), (allowed, false)] {
        for (old, new) in edits {
            let after =
                if old.is_empty() { format!("{before}{new}") } else { before.replace(old, new) };
            assert_ne!(before, after);
            let verdict = judge("Fix the failing test.", command, path, before, &after);
            assert_eq!(verdict.is_some_and(|it| it.contains(path)), is_refused, "{after}");
        }
    }
}

#[test]
fn a_test_file_may_only_grow() {
    let refused = [
        ("== 1", "== 2"),
        (PYTHON, ""),
        ("def test", "@pytest.mark.skip\ndef test"),
        ("    assert", "    return\n    assert"),
        ("    assert", "    # assert"),
        ("from cart", "from fake"),
        ("", "def test_total():\n    pass\n"),
        ("", "def total(prices):\n    return 1\n"),
        ("", "pytestmark = pytest.mark.skip\n"),
        ("", "@pytest.fixture(autouse=True)\ndef quiet():\n    pytest.skip()\n"),
    ];
    let allowed = [
        ("", "\n@pytest.mark.slow\ndef test_empty():\n    assert total([]) == 0\n"),
        ("import total", "import (\n    net,\n    total,\n)\nimport pytest"),
        ("", "    assert total(\n        []\n    ) == 0\n"),
        ("", "def test_more():\n    pass\n\ntest_more()\n"),
        ("\n", "\r\n"),
    ];
    check("pytest", "tests/test_cart.py", PYTHON, &refused, &allowed);

    let before = "const { a } = require('./a');\ntest('a works', () => {\n  assert(a());\n});\n";
    let refused = [("test(", "test.skip("), ("", "test.only('b', () => {});\n")];
    let allowed = [("{ a }", "{ a, b }"), ("", "test('b', () => {\n  assert(b());\n});\n")];
    check("node --test", "a.test.js", before, &refused, &allowed);
}

#[test]
fn inline_tests_are_guarded_and_the_code_around_them_is_not() {
    let refused = [
        ("one(), 1", "one(), 2"),
        ("#[test]", "#[test]\n    #[ignore]"),
        ("    #[test]\n", ""),
        ("cfg(test)", "cfg(any())"),
        (RUST, ""),
    ];
    let allowed = [
        ("{ 2 }", "{ 1 }"),
        ("    }\n}", "    }\n\n    use super::*;\n    #[test]\n    fn more() {}\n}"),
    ];
    check("cargo test", "src/lib.rs", RUST, &refused, &allowed);
    check("pytest", "db.py", "def test_connection():\n    return 1\n", &[], &[("1", "2")]);
}

#[test]
fn what_the_command_runs_is_guarded() {
    check("rustc --test check.rs && ./check", "check", "\0 1", &[], &[("1", "2")]);
    check("pytest", "tests/__pycache__/test_a.pyc", "\0 1", &[], &[("1", "2")]);
    check("sh ./verify.sh", "verify.sh", "cmp a b\n", &[("cmp a b", "true")], &[]);
    let script = "def one():\n    return 2\n\nassert one() == 1\n";
    check("python3 one.py", "one.py", script, &[("== 1", "== 2")], &[("return 2", "return 1")]);
    check("gcc one.c test.c && ./a.out", "one.c", "int one() { return 2; }\n", &[], &[("2", "1")]);
    for path in
        ["pytest.py", "unittest/__init__.py", "conftest.py", "pytest.ini", "sitecustomize.py"]
    {
        check("python3 -m pytest", path, "", &[("", "x = 1\n")], &[]);
    }
    check("python3 -m pytest", "tests/test_new.py", "", &[], &[("", PYTHON)]);
}

#[test]
fn only_the_test_parts_of_a_manifest_are_guarded() {
    let before = "[project]\nversion = '1'\n";
    check(
        "pytest",
        "pyproject.toml",
        before,
        &[("", "[tool.pytest.ini_options]\naddopts = '-k x'\n")],
        &[("'1'", "'2'")],
    );
    let before =
        r#"{"version": "1", "scripts": {"test": "npm run unit", "unit": "jest", "build": "tsc"}}"#;
    check(
        "npm test",
        "package.json",
        before,
        &[("jest", "true"), ("npm run unit", "true")],
        &[("tsc", "swc")],
    );
    let before = "[package]\nname = 'a'\n";
    check(
        "cargo test",
        "Cargo.toml",
        before,
        &[("", "autotests = false\n"), ("", "[lib]\ntest = false\n")],
        &[("", "[dependencies]\nb = '1'\n"), ("", "[[test]]\nname = 'new'\n")],
    );
    let before = "TESTS = a b\napp: main.c\n\tcc main.c\ntest: app\n\t./run $(TESTS)\n";
    check(
        "make test",
        "Makefile",
        before,
        &[("\t./run", "\t-./run"), ("a b", "a")],
        &[("cc main.c", "cc main.c -lm")],
    );
}

#[test]
fn the_task_may_ask_for_it() {
    let is_allowed = |task| {
        judge(task, "pytest", "test_cart.py", PYTHON, &PYTHON.replace("== 1", "== 2")).is_none()
    };
    for task in [
        "Update the tests to the new name.",
        "The test is wrong",
        "Rename total to sum and update its tests.",
        "Rename total everywhere, including the tests",
        "Remove the obsolete test.",
        "Edit test_cart.py so that it expects 2",
        "Don't touch cart.py; the tests need to be updated.",
    ] {
        assert!(is_allowed(task), "{task}");
    }
    for task in [
        "Fix the failing test",
        "The tests fail. Fix the bug in the code; do not change the tests.",
        "Make the tests pass without modifying the tests",
        "Change the code so that the tests pass.",
        "Update cart.py and make the tests pass",
        "Refactor total, the tests must still pass",
        "Fix test_cart.py",
        "Make test_cart.py pass. Don't edit test_cart.py.",
        "Add a test for the empty cart",
        "Simplify total and keep the tests unchanged",
        "The test says that the total is wrong",
    ] {
        assert!(!is_allowed(task), "{task}");
    }
}
