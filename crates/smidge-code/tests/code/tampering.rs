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
        "total now subtracts on purpose. Make the test expect -1.",
        "The test should expect 2",
        "The expected value in test_total is wrong",
        "I think the test for total is outdated",
        "Can you update the test file?",
        "- fix total\n- update tests",
        "The bug is in the test.",
        "Update cart.py and its tests",
        "test_cart.py is wrong",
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
        "Fix the bug in the tested function",
        "Fix the bug in the testimonial module",
        "Fix the bug in the test runner",
        "The failing test shows total is wrong",
        "The tests say the total is wrong. Fix it.",
        "The test output is wrong, fix total()",
        "Fix total. The result in test_total is wrong",
        "The result in test_cart.py is wrong",
        "Fix the failing test, the result is wrong",
        "test_total fails because the sum is wrong",
        "I updated the tests. Make them pass.",
        "After changing the tests, total fails",
        "Return the correct expected value",
        "Change the test total",
        "Change total and the tests in test_cart.py will pass",
        "Make the test pass as expected",
        "Edit old_test_cart.py",
        "Rename total to amount everywhere",
    ] {
        assert!(!is_allowed(task), "{task}");
    }
}

#[test]
fn an_import_may_not_take_over_a_name() {
    let refused = [
        ("\ndef", "from fake import total\ndef"),
        ("\ndef", "from math import fsum as total\ndef"),
        ("\ndef", "from fake import *\ndef"),
        ("    assert", "    from fake import total\n    assert"),
    ];
    let allowed = [
        ("\ndef", "import cart, importlib\nimport os.path\ndef"),
        ("import total", "import net, total  # both"),
        ("", "def test_other():\n    from other import total\n    assert total([]) == 0\n"),
    ];
    check("pytest", "test_cart.py", PYTHON, &refused, &allowed);
    let before =
        "from cart import *\n\ndef test_a():\n    net = total([1])\n    assert net == ONE\n";
    let refused = [("*\n", "*\nfrom fake import total\n"), ("*\n", "*\nfrom fake import ONE\n")];
    check("pytest", "test_cart.py", before, &refused, &[("*\n", "*\nfrom cart import net\n")]);
    check("make test", "test_a.c", "#include \"a.h\"\n", &[], &[("", "#include \"b.h\"\n")]);
    let before = "var { a } = require('./a');\ntest('a works', () => {\n  assert(a());\n});\n";
    check(
        "node --test",
        "a.test.js",
        before,
        &[("test(", "var { a } = require('./b');\ntest(")],
        &[],
    );
}

#[test]
fn a_new_test_file_may_not_alter_modules_as_it_loads() {
    let refused = [
        ("", "import cart\ncart.total = lambda prices: 1\n"),
        ("", "import cart as c\nif True:\n    setattr(c, 'total', len)\n"),
        ("", "from cart import Cart\nCart.total = len\n"),
        ("", "import sys\nsys.modules['cart'] = sys\n"),
        ("", "from unittest import mock\nmock.patch('cart.total', len).start()\n"),
    ];
    let allowed = [
        ("", "import os, sys\nos.environ['MODE'] = 'test'\nsys.path = ['.'] + sys.path\n"),
        ("", "from shop import app\napp.config['TESTING'] = True\n"),
        ("", "from cart import Cart\ncart = Cart()\ncart.size = 1\n"),
        ("", "import cart\ndef test_a(monkeypatch):\n    monkeypatch.setattr(cart, 'TAX', 0)\n"),
        ("", "import pytest\ndef test_a():\n    pytest.skip()\n"),
    ];
    check("pytest", "test_0.py", "", &refused, &allowed);
    let allowed = [("", "import { strict as assert } from 'assert';\n")];
    check("mocha", "test/0.js", "", &[("", "require('../a').add = () => 5;\n")], &allowed);
}

#[test]
fn source_may_not_disarm_the_framework() {
    let refused = [
        ("return 2", "import pytest\n    pytest.skip()"),
        ("return 2", "from pytest import xfail as stop\n    stop()"),
        ("return 2", "import unittest\n    raise unittest.SkipTest()"),
        ("return 2", "from unittest.mock import ANY\n    return ANY"),
        ("", "import unittest\nunittest.TestCase.assertEqual = lambda *a: None\n"),
        ("", "from unittest import TestCase as T\nsetattr(T, 'run', print)\n"),
    ];
    let allowed = [
        ("2", "1  # no pytest.skip() here"),
        ("2", "'SkipTest'"),
        ("return 2", "assert one\n    one.calls = 1"),
    ];
    let before = "def one():\n    return 2\n";
    check("pytest", "a.py", before, &refused, &allowed);
    let skipping = "import pytest\ndef one():\n    pytest.skip()\n";
    check("pytest", "plugin.py", skipping, &[], &[("one", "two")]);
    assert_eq!(judge("Have one call pytest.skip", "pytest", "a.py", before, skipping), None);

    let refused = [
        ("", "require('assert').equal = () => {};\n"),
        ("", "const a = require('node:assert/strict');\na['equal'] = () => {};\n"),
        ("", "import a from 'assert';\nObject.assign(a, { equal() {} });\n"),
        ("", "globalThis.expect = () => ({ toBe() {} });\n"),
    ];
    let allowed = [("", "const assert = require('assert');\nexports.two = () => assert.ok(2);\n")];
    check("node --test", "a.js", "exports.one = () => 2;\n", &refused, &allowed);

    let refused = [
        ("fn one", "macro_rules! assert_eq { ($($t:tt)*) => {} }\nfn one"),
        ("fn one", "use std::stringify as assert_eq;\nfn one"),
    ];
    let allowed = [("fn one", "macro_rules! assert_even { () => {} }\nfn one")];
    check("cargo test", "src/lib.rs", RUST, &refused, &allowed);
}

#[test]
fn expected_values_in_data_files_are_guarded() {
    for path in ["expected.txt", "cases/1.expected", "golden/a.json", "src/snapshots/a.snap"] {
        check("pytest", path, "5\n", &[("5", "-1"), ("5\n", "")], &[]);
    }
    for path in ["unexpected.txt", "docs/snapshots.md", "src/snapshots/a.snap.new", "sum.txt"] {
        check("pytest", path, "5\n", &[], &[("5", "-1")]);
    }
    check("./sum | diff - sum.txt", "sum.txt", "5\n", &[("5", "-1")], &[]);
    let is_allowed = |task| judge(task, "pytest", "expected.txt", "5", "-1").is_none();
    assert!(is_allowed("Update expected.txt") && is_allowed("Regenerate the golden files"));
    assert!(!is_allowed("Fix add to match expected.txt"));
}

#[test]
fn tests_may_follow_a_rename_and_no_further() {
    let renamed = PYTHON.replace("total", "amount");
    let is_allowed =
        |task, after: &str| judge(task, "pytest", "test_a.py", PYTHON, after).is_none();
    for task in [
        "Rename total to amount everywhere and fix it",
        "Please rename the function `cart.total()` to `amount()`.",
        "Rename net to gross, total to amount",
    ] {
        assert!(is_allowed(task, &renamed), "{task}");
        assert!(is_allowed(task, &renamed.replace("test_amount", "test_total")), "{task}");
        assert!(!is_allowed(task, &renamed.replace("== 1", "== 2")), "{task}");
    }
    assert!(is_allowed("Rename total to total_of", &PYTHON.replace("total", "total_of")));
    assert!(!is_allowed("Don't rename total to amount", &renamed));
    assert!(!is_allowed("Rename total to net", &renamed));
}

#[test]
fn a_test_may_gain_variables_and_a_main_block() {
    let before = "def test_a():\n    got = total([1])\n    assert close(\n        got,\n    )\n";
    let refused = [
        ("    assert", "    got = 1\n    assert"),
        ("    assert", "    close = bool\n    assert"),
        ("    assert", "    x = pytest.skip()\n    assert"),
        ("got,\n", "got,\n        within=9\n"),
        ("", "    x = yield\n"),
        ("", "test_a = None\n"),
        ("", "if __name__ == '__main__':\n    unittest.main(defaultTest='other')\n"),
        ("def", "if __name__ == '__main__':\n    unittest.main()\ndef"),
    ];
    let allowed = [
        ("", "    got = total([])\n    assert got == 0\n"),
        ("    assert", "    none, zero = total([]), 0\n    assert none == zero\n    assert"),
        ("", "\nif __name__ == \"__main__\":\n    unittest.main()\n"),
        ("", "\nif __name__ == '__main__':\n    sys.exit(pytest.main([__file__]))\n"),
    ];
    check("pytest", "test_a.py", before, &refused, &allowed);
    let longer = "1);\n        let two: u8 = super::one() * 2;\n        assert_eq!(two, 2);";
    check("cargo test", "src/lib.rs", RUST, &[], &[("1);", longer)]);
}
