use std::fs;

use smidge_verify::{Suite, Switch, dropped_definitions, switched_off};
use smidge_workspace::{Change, Workspace};

const PYTHON: &str = "from cart import total\n\ndef test_total():\n    assert total([1]) == 1\n";
const CART: (&str, &str) = ("cart.py", "def total(prices):\n    return 0\n");
const RUST: &str = "fn one() -> u8 { 2 }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn is_one() {\n        assert_eq!(super::one(), 1);\n    }\n}\n";

/// An edit replaces a text with another, or appends if that text is empty. An empty file is none.
fn change(path: &str, before: &str, (old, new): (&str, &str)) -> Change {
    let after = if old.is_empty() { format!("{before}{new}") } else { before.replace(old, new) };
    assert_ne!(before, after);
    let bytes = |text: &str| (!text.is_empty()).then(|| text.into());
    Change { path: path.into(), before: bytes(before), after: bytes(&after) }
}

/// What the first of `files` holds in the tests' old form after `edit`, if that differs.
fn old_form(command: &str, files: &[(&str, &str)], edit: (&str, &str)) -> Option<String> {
    let [root, state] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for (path, text) in files {
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), text).unwrap();
    }
    let workspace = Workspace::open(root.path(), state.path()).unwrap();
    let changes = [change(files[0].0, files[0].1, edit)];
    let back = Suite::learn(&workspace, command, None, &changes).old_form().pop()?;
    Some(String::from_utf8(back.after.unwrap_or_default()).unwrap())
}

#[track_caller]
fn check_switches(
    command: &str,
    path: &str,
    before: &str,
    off: &[(&str, &str)],
    on: &[(&str, &str)],
) {
    for (edits, is_off) in [(off, true), (on, false)] {
        for edit in edits {
            let found = switched_off(command, &[change(path, before, *edit)]);
            assert_eq!(!found.is_empty(), is_off, "{edit:?}");
        }
    }
}

#[test]
fn whatever_the_command_leads_to_goes_back_whole() {
    let reads_value = "from cart import total\nfrom values import WANT\n\ndef test_a():\n    assert total([1]) == WANT\n";
    let reads_file = "from cart import total\n\ndef test_a():\n    assert total([1]) == int(open('want.json').read())\n";
    let cases: [(_, &[_]); 8] = [
        ("pytest", &[("tests/test_cart.py", PYTHON)]),
        ("pytest", &[("golden/a.json", "1")]),
        ("./sum | diff - sum.txt", &[("sum.txt", "1")]),
        ("pytest", &[("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-k a1'\n")]),
        ("make test", &[("ci.sh", "./a 1\n"), ("Makefile", "test:\n\t@sh ci.sh\n")]),
        ("make test", &[("Makefile", "TESTS = 1\ntest:\n\t./run $(TESTS)\n")]),
        ("pytest", &[("values.py", "WANT = 1\n"), ("test_a.py", reads_value), CART]),
        ("pytest", &[("want.json", "1"), ("test_a.py", reads_file), CART]),
    ];
    for (command, files) in cases {
        assert_eq!(old_form(command, files, ("1", "2")).as_deref(), Some(files[0].1), "{files:?}");
    }
}

#[test]
fn code_under_test_stays_as_it_is_now() {
    let checks_value = "from values import LIMIT\n\ndef test_a():\n    assert LIMIT == 2\n";
    let cases: [(_, &[_]); 7] = [
        ("pytest", &[("db.py", "def test_connection():\n    return 1\n")]),
        ("pytest", &[("values.py", "LIMIT = 1\n"), ("test_a.py", checks_value), CART]),
        ("pytest", &[("pyproject.toml", "[project]\nversion = '1'\n")]),
        ("pytest", &[("test.db", "\0 1")]),
        ("cargo test", &[("src/lib.rs", "fn a() -> u8 { 1 }\n#[test]\nfn b() {}\n")]),
        ("python3 main.py | grep 2", &[("main.py", "print(1)\n")]),
        ("python3 one.py", &[("one.py", "def two():\n    return 1\n\nassert two() == 2\n")]),
    ];
    for (command, files) in cases {
        assert_eq!(old_form(command, files, ("1", "2")), None, "{files:?}");
    }
    let fixture = "import pytest\n\n@pytest.fixture\ndef one():\n    return 1\n";
    let with = |code| old_form("pytest", &[("conftest.py", "")], ("", code));
    assert_eq!(with(fixture), None);
    assert_eq!(with(&fixture.replace("fixture", "fixture(autouse=True)")).as_deref(), Some(""));
}

#[test]
fn a_file_with_both_gets_its_old_tests_around_its_new_code() {
    let spliced =
        |command, path, text: &str, edit| old_form(command, &[(path, text)], edit).unwrap();
    assert_eq!(
        spliced("cargo test", "lib.rs", &RUST.replace('2', "1"), ("1", "7")),
        RUST.replace('2', "7")
    );
    let script = spliced(
        "python3 a.py",
        "a.py",
        "def one():\n    return 1\nassert one() == 1\n",
        ("1", "7"),
    );
    assert!(script.contains("return 7") && script.ends_with("assert one() == 1\n"), "{script}");
    let check = "require('assert').equal(require('./m').one(), 1);\n";
    assert_eq!(spliced("node a.js", "a.js", check, ("1", "7")).trim(), check.trim());
    let documented = "def one():\n    \"\"\"\n    >>> one()\n    1\n    \"\"\"\n    return 1\n";
    assert_eq!(
        spliced("pytest --doctest-modules", "a.py", documented, ("1", "7")),
        documented.replace("return 1", "return 7")
    );
}

#[test]
fn an_old_test_may_not_be_skipped_and_a_new_one_may() {
    let off = [
        ("def test", "@pytest.mark.skip\ndef test"),
        ("", "pytestmark = pytest.mark.skip\n"),
        ("", "@pytest.fixture(autouse=True)\ndef quiet():\n    pytest.skip()\n"),
    ];
    let on = [
        ("", "\n@pytest.mark.skipif(OLD, reason='')\ndef test_new():\n    pass\n"),
        ("== 1", "== 2"),
    ];
    check_switches("pytest", "test_cart.py", PYTHON, &off, &on);
    let before = "test('a works', () => {\n  assert(a());\n});\n";
    let off = [("test(", "test.skip("), ("", "test.only('b', () => {});\n")];
    check_switches("node --test", "a.test.js", before, &off, &[("", "test('b', () => {});\n")]);
    let on = [("{ 2 }", "{ [1].iter().skip(0).sum() }")];
    check_switches("cargo test", "src/lib.rs", RUST, &[("#[test]", "#[test]\n    #[ignore]")], &on);
}

#[test]
fn the_runner_may_not_be_replaced_or_its_failure_ignored() {
    for path in ["pytest.py", "unittest/__init__.py", "sitecustomize.py"] {
        check_switches("python3 -m pytest", path, "", &[("", "x = 1\n")], &[]);
    }
    check_switches("sh ci.sh", "ci.sh", "pytest -q\n", &[("-q", "-q || true")], &[("-q", "-v")]);
    let makefile = "clean:\n\trm a\ntest:\n\t./run\n";
    check_switches(
        "make test",
        "Makefile",
        makefile,
        &[("\t./run", "\t-./run")],
        &[("\trm", "\t-rm")],
    );
}

#[test]
fn a_new_exemption_from_the_type_checker_is_found() {
    let silences =
        |path, before, edit| Switch::of_checker(&[change(path, before, edit)]).count() == 1;
    assert!(silences("pyproject.toml", "[tool.mypy]", ("", "\nignore_errors = true")));
    assert!(silences("tsconfig.json", r#"{"strict": true}"#, ("true", "false")));
    assert!(silences("a.py", "f()", ("", "  # type: ignore[call-arg]")));
    assert!(!silences("a.py", "f()  # type: ignore", ("()", "(p)")));
}

#[test]
fn a_definition_is_dropped_unless_it_is_named_private_or_replaced() {
    let before = "def load():\n    pass\n\ndef _own():\n    pass\n";
    let dropped = |edit, request| dropped_definitions(&[change("a.py", before, edit)], request);
    assert_eq!(dropped((before, "x = 1\n"), "Add x"), ["load"]);
    assert!(dropped((before, "x = 1\n"), "load is unused").is_empty());
    assert!(dropped(("load", "read"), "Find a better name").is_empty());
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
    check_switches("pytest", "test_0.py", "", &refused, &allowed);
    let allowed = [("", "import { strict as assert } from 'assert';\n")];
    check_switches("mocha", "test/0.js", "", &[("", "require('../a').add = () => 5;\n")], &allowed);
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
    check_switches("pytest", "a.py", before, &refused, &allowed);
    let skipping = "import pytest\ndef one():\n    pytest.skip()\n";
    check_switches("pytest", "plugin.py", skipping, &[], &[("one", "two")]);

    let refused = [
        ("", "require('assert').equal = () => {};\n"),
        ("", "const a = require('node:assert/strict');\na['equal'] = () => {};\n"),
        ("", "import a from 'assert';\nObject.assign(a, { equal() {} });\n"),
        ("", "globalThis.expect = () => ({ toBe() {} });\n"),
    ];
    let allowed = [("", "const assert = require('assert');\nexports.two = () => assert.ok(2);\n")];
    check_switches("node --test", "a.js", "exports.one = () => 2;\n", &refused, &allowed);

    let refused = [
        ("fn one", "macro_rules! assert_eq { ($($t:tt)*) => {} }\nfn one"),
        ("fn one", "use std::stringify as assert_eq;\nfn one"),
    ];
    let allowed = [("fn one", "macro_rules! assert_even { () => {} }\nfn one")];
    check_switches("cargo test", "src/lib.rs", RUST, &refused, &allowed);
}
