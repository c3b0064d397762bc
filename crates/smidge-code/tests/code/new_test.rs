use proptest::prelude::*;
use smidge_code::TestReport;
use smidge_code::new_test::{NewTest, Reason, TestSite, with_only_its_tests};
use smidge_workspace::Change;

use crate::{project, seeded};

/// The opening that a model is given, and the test file once its reply is in it.
fn added(files: &[(&str, &str)], name: &str, reply: &str) -> (String, String) {
    let (workspace, _folder) = project(files);
    let site = TestSite::find(&workspace, files[0].0.as_ref(), Some(name)).unwrap();
    let source = workspace.read(&site.path).unwrap();
    let (change, _) = site.add(&workspace, &source, reply).unwrap();
    (site.opening(&source), String::from_utf8(change.after.unwrap()).unwrap())
}

#[test]
fn a_python_test_joins_the_class_that_tests_its_subject_under_a_free_name() {
    let tests = "import unittest\nfrom shop.calc import half\n\nclass Test(unittest.TestCase):\n    def test_half(self):\n        half(2)\n";
    let crlf = |text: &str| text.replace('\n', "\r\n");
    let files = [
        ("src/shop/calc.py", "def half(x): pass\n"),
        ("tests/test_aaa.py", "def test_other():\n    pass\n"),
        ("tests/test_calc.py", &crlf(tests)),
    ];
    let reply = "import math\nimport os\ndef test_half(self):\n    third(math.pi)\n\ndef test_more(self):\n    pass";
    let expected = tests.replace("import half\n", "import half, third\nimport math\n")
        + "\n    def test_half_2(self):\n        third(math.pi)\n";
    assert_eq!(added(&files, "third", reply), ("def test_".into(), crlf(&expected)));
}

#[test]
fn a_name_from_a_module_that_the_tests_do_not_import_gets_a_line_of_its_own() {
    let files = [
        ("src/shop/calc.py", "def half(x): pass\n"),
        ("src/shop/__init__.py", ""),
        ("test_a.py", "import os\n\n\ndef test_a():\n    pass\n"),
    ];
    let (_, after) = added(&files, "half", "def test_b():\n    assert half(2)");
    let imports = "import os\nfrom shop.calc import half\n";
    assert_eq!(
        after,
        format!("{imports}\n\ndef test_a():\n    pass\n\n\ndef test_b():\n    assert half(2)\n")
    );
}

#[test]
fn javascript_go_and_rust_tests_follow_their_own_conventions() {
    let suite = "import { half } from '../calc.js';\n\ndescribe('calc', () => {\n  it('halves', () => {\n    half(2);\n  });\n});\n";
    let files = [("calc.js", "export function half(x) {}\n"), ("test/calc.test.js", suite)];
    let expected = suite
        .replace("{ half }", "{ half, third }")
        .replace("\n});", "\n\n  it('thirds', () => {\n    third(3);\n  });\n});");
    assert_eq!(
        added(&files, "third", "it('thirds', () => {\n  third(3);\n});"),
        ("it('".into(), expected)
    );

    let (suite, test) =
        ("package a\n\nfunc TestA(t *testing.T) {\n}\n", "func TestB(t *testing.T) {\n}");
    let files = [
        ("a/a.go", "package a\n"),
        ("a/a_test.go", suite),
        ("b/a_test.go", "func TestHalf() { Half() }"),
    ];
    assert_eq!(added(&files, "Half", test), ("func Test".into(), format!("{suite}\n{test}\n")));

    let (code, test) = ("fn half() {}\n", "#[test]\nfn halves() {\n    half();\n}");
    let module = "\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n    #[test]\n    fn halves() {\n        half();\n    }\n}\n";
    assert_eq!(
        added(&[("src/lib.rs", code)], "half", test),
        ("#[test]\nfn".into(), format!("{code}{module}"))
    );
    let (_, twice) = added(&[("src/lib.rs", &format!("{code}{module}"))], "half", test);
    assert!(
        twice.ends_with("    }\n\n    #[test]\n    fn halves_2() {\n        half();\n    }\n}\n"),
        "{twice}"
    );

    let fixed = Change {
        path: "a.rs".into(),
        before: Some(code.into()),
        after: Some(format!("fn new() {{}}\n{module}").into()),
    };
    assert_eq!(with_only_its_tests(&fixed).unwrap(), format!("{code}{}", &module[1..]).as_bytes());
}

fn reason(request: &str, output: &str) -> Option<Reason> {
    reason_of("def test_new():\n    pass\n", request, output)
}

#[test]
fn a_missing_name_hides_no_import_that_the_test_itself_lacks() {
    let counts = |body: &str| {
        let tests = format!(
            "import datetime as dt\nfrom calc import hours\ndef test_new(clock):\n    {body}\n"
        );
        reason_of(&tests, "Add hours", "E   ImportError: cannot import name 'hours'").is_some()
    };
    assert!(counts("span = dt.timedelta(minutes=len(clock.name)); assert hours(span.x) == 1"));
    assert!(!counts("assert hours(timedelta(minutes=90)) == 1.5"));
    assert!(!counts("assert hours(math.pi)"));
}

fn reason_of(tests: &str, request: &str, output: &str) -> Option<Reason> {
    let (workspace, _folder) =
        project(&[("calc.py", "def half(x):\n    pass\n"), ("test_calc.py", tests)]);
    let change = Change { path: "test_calc.py".into(), before: None, after: Some(tests.into()) };
    NewTest::all_in(&change)[0].reason(&workspace, request, output, &TestReport::parse(output))
}

#[test]
fn only_an_assertion_a_reported_crash_or_the_tasks_new_name_is_a_right_reason() {
    let failed = |error: &str, frames: &str| {
        format!("___ test_new ___\ntest_calc.py:2: in test_new\n{frames}E   {error}\n")
    };
    let (request, third) =
        ("Add third beside half in calc.py, with numpy", Some(Reason::Missing("third".into())));
    let cases = [
        ("assert 1 == 2", Some(Reason::Assertion)),
        ("AssertionError: 1 != 2", Some(Reason::Assertion)),
        ("Failed: DID NOT RAISE <class 'ValueError'>", Some(Reason::Assertion)),
        ("ImportError: cannot import name 'third' from 'calc'", third.clone()),
        ("AttributeError: 'Cart' object has no attribute 'third'", third.clone()),
        ("TypeError: half() got an unexpected keyword argument 'third'", third.clone()),
        ("TypeError: calc.third is not a function", third.clone()),
        ("ImportError: cannot import name 'half' from 'json'", None),
        ("ImportError: cannot import name 'fourth' from 'calc'", None),
        ("ModuleNotFoundError: No module named 'calc'", None),
        ("ModuleNotFoundError: No module named 'numpy'", None),
        ("NameError: name 'third' is not defined", None),
        ("SyntaxError: invalid syntax", None),
        ("TypeError: half() takes 1 positional argument but 2 were given", None),
        ("fixture 'cart' not found", None),
    ];
    for (error, expected) in cases {
        assert_eq!(reason(request, &failed(error, "")), expected, "{error}");
    }
    let crash = failed("ZeroDivisionError: division by zero", "calc.py:2: in half\n");
    assert_eq!(reason(request, &crash), Some(Reason::Crash));
    assert_eq!(
        reason(request, &failed("fixture 'x' not found", "").replace("E ", "\x1b[31mE ")),
        None
    );
    assert_eq!(reason(request, &failed("assert 1 == 2", "").replace("test_new", "test_old")), None);

    let unknown = "error[E0425]: cannot find function `third` in this scope\n";
    assert_eq!(reason(request, unknown), third);
    assert_eq!(reason(request, &format!("{unknown}error[E0308]: mismatched types\n")), None);
}

#[test]
fn a_test_goes_to_the_file_named_for_its_class_and_not_for_a_longer_name() {
    let uses =
        |name: &str, times| format!("def test_it():\n{}", format!("    {name}()\n").repeat(times));
    let (ring, big, misc) = (uses("RingQueue", 1), uses("BigRingQueue", 5), uses("RingQueue", 3));
    let (workspace, _folder) = project(&[
        ("core.py", "class RingQueue: pass\n"),
        ("test_ring.py", &ring),
        ("test_core.py", &big),
        ("test_misc.py", &misc),
    ]);
    let site = TestSite::find(&workspace, "core.py".as_ref(), Some("RingQueue")).unwrap();
    assert_eq!(site.path.to_str(), Some("test_ring.py"));
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn whatever_the_reply_the_old_test_stays(body in "(\n {0,8}(def test_a\\(\\):|half\\(\\)|é = '|import os|@a)){0,5}") {
        let old = "def test_a():\n    assert half(2)\n";
        let (workspace, _folder) = project(&[("calc.py", "def half(x): pass\n"), ("test_calc.py", old)]);
        let site = TestSite::find(&workspace, "calc.py".as_ref(), Some("half")).unwrap();
        if let Some((change, test)) = site.add(&workspace, old.as_bytes(), &format!("def test_a():{body}")) {
            prop_assert!(String::from_utf8(change.after.unwrap()).unwrap().contains(old));
            prop_assert_ne!(test.symbol.name, "test_a");
        }
    }
}

#[test]
fn another_row_of_parameters_is_a_new_test() {
    let old = "@pytest.mark.parametrize('a', [1, 2])\ndef test_a(a):\n    pass\n";
    for (new, count) in [(old.replace("2]", "2, 3]"), 1), (format!("# One, two.\n{old}"), 0)] {
        let change =
            Change { path: "test_a.py".into(), before: Some(old.into()), after: Some(new.into()) };
        assert_eq!(NewTest::all_in(&change).len(), count);
    }
}
