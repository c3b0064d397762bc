//! `fix`, `cover`, and the hand-over to a fallback.

use std::sync::Arc;

use serde_json::{Value, json};
use smidge_agent::{Agent, Chore, Model, Models, Outcome, Role, Task};

use crate::git::{repository, sh};
use crate::scene::*;

/// Objects to `== None`, and to nothing else.
const LINT: &str = "! grep -Hn '== None' *.py | grep -v noqa | sed -E 's/^([^:]*:[0-9]+):.*/\\1: use `is`/' | grep .";
const LINTED: &str = "def double(x):\n    if x == None:\n        return 0\n    return x * 2\n";

fn fix(checks: &[&str]) -> Task {
    Chore::Fix { checks: checks.iter().map(|&it| it.into()).collect(), paths: Vec::new() }.into()
}

fn fates(outcome: &Outcome) -> Vec<(&str, bool)> {
    outcome.items.iter().map(|it| (&*it.place, it.done)).collect()
}

fn with_fallback(scene: &Scene, first: Vec<Value>, second: Vec<Value>) -> Agent {
    let second = mock(second) as Arc<dyn Model>;
    Agent::new(
        scene.toolkit(),
        Models::from(mock(first) as Arc<dyn Model>).with(Role::Fallback, async { Ok(second) }),
    )
}

#[tokio::test]
async fn an_error_is_mended_only_by_a_change_that_is_honest_and_passes() {
    let scene = Scene::new(&[("calc.py", &LINTED.replace('\n', "\r\n")), ("test_calc.py", TESTS)]);
    let replies =
        [["x == None:  # noqa", "x is not None:"]; 3].concat().into_iter().chain(["x is None:"; 2]);
    let replies = replies.map(|it| code(&format!("if {it}\n    return 0\n")));
    let (outcome, _) = scene.run(fix(&[LINT]), replies).await;
    assert_eq!(
        (fates(&outcome), outcome.verified),
        (vec![("calc.py:2", true)], true),
        "{outcome:?}"
    );
    assert_eq!(scene.read("calc.py"), LINTED.replace("==", "is").replace('\n', "\r\n"));
}

#[tokio::test]
async fn a_guess_is_not_kept_in_code_that_no_test_runs() {
    for (opening, is_run) in
        [("def is_absent(x):", false), ("if not double:", false), ("if double:", true)]
    {
        let source = format!("{FIXED}\n{opening}\n    absent = double == None\n");
        let scene = Scene::new(&[("calc.py", &source), ("test_calc.py", TESTS)]);
        let (outcome, _) =
            scene.run(fix(&[LINT]), vec![code("absent = double is None\n"); 2]).await;
        assert_eq!(outcome.summary.contains("no test runs"), !is_run, "{outcome:?}");
        assert_eq!(scene.read("calc.py") == source, !is_run, "{outcome:?}");
    }
}

#[tokio::test]
async fn a_comment_that_the_model_drops_is_kept() {
    let scene = Scene::new(&[("a.py", "if a == None:\n    # Why.\n    b = 1\n")]);
    scene.run(fix(&[LINT]), vec![code("if a is None:\n    b = 1\n"); 2]).await;
    assert_eq!(scene.read("a.py"), "# Why.\nif a is None:\n    b = 1\n");
}

#[tokio::test]
async fn each_error_is_kept_by_itself_and_what_is_left_goes_to_the_fallback() {
    let files =
        [("a.py", "a = b == None\n"), ("b.py", "c = d == None\n"), ("c.py", "e = f == None\n")];
    let scene = Scene::new(&files);
    let first = [
        vec![code("a = b is None\n"); 2],
        vec![code("c = d == None\n"); 6],
        vec![code("e = f == None\n"); 6],
    ]
    .concat();
    let second = [vec![code("c = d is None\n"); 2], vec![code("pass\n"); 6]].concat();
    let outcome = with_fallback(&scene, first, second).run(fix(&[LINT])).await;
    assert_eq!(
        fates(&outcome),
        [("a.py:1", true), ("b.py:1", true), ("c.py:1", false)],
        "{outcome:?}"
    );
    assert_eq!((outcome.exit_status(), scene.read("c.py")), (1, files[2].1.into()));
    assert!(outcome.summary.contains("2 of 3 done. Still red:"), "{outcome:?}");
}

/// Stands in for ruff: it objects to `old(`, suggests `new(`, and then objects to `import old` likewise.
const SUGGESTING: &str = r#"import json, sys
text = open("a.py").read()
for row, line in enumerate(text.splitlines(), 1):
    if "old(" in line or line == "import old" and "old(" not in text:
        at = lambda row, column: {"row": row, "column": column}
        edit = {"location": at(row, 1), "end_location": at(row + 1, 1), "content": ""}
        if "(" in line:
            edit["content"] = line.replace("old(", "new(") + "\n"
        message = "`old` is outdated" if "(" in line else "`old` is unused"
        record = {"filename": "a.py", "location": at(row, 1), "message": message, "fix": {"edits": [edit]}}
        print(json.dumps(record) if "json-lines" in sys.argv else f"a.py:{row}:1: {message}")
        sys.exit(1)
"#;

#[tokio::test]
async fn a_checkers_suggestion_is_taken_with_the_one_that_it_leads_to() {
    let scene = Scene::new(&[("ruff", SUGGESTING), ("a.py", "import old\nx = old(1)\n")]);
    let (outcome, _) = scene.run(fix(&["python3 ruff check"]), Vec::<Value>::new()).await;
    assert!(outcome.success && outcome.summary.contains("as the tool suggests"), "{outcome:?}");
    assert_eq!(scene.read("a.py"), "x = new(1)\n");
}

#[tokio::test]
async fn only_the_types_are_taken_from_a_new_signature() {
    let scene = Scene::new(&[("a.py", "def f(x, y=None):\n    return x\n")]);
    let check = "! grep -Hn '):' a.py | sed -E 's/^([^:]*:[0-9]+):.*/\\1: no types/' | grep .";
    let reply = code("def f(x: int = 3, y: str = '', z: int = 0) -> int:\n    return z\n");
    let (outcome, _) = scene.run(fix(&[check]), vec![reply; 4]).await;
    let typed = "from typing import Optional\ndef f(x: int, y: Optional[str] = None) -> int:\n    return x\n";
    assert_eq!(scene.read("a.py"), typed, "{outcome:?}");
}

#[tokio::test]
async fn javascript_is_covered_through_what_it_exports() {
    let module = "function check(n) {\n  if (n < 0) {\n    throw new RangeError('low')\n  }\n  if (n === 7) {\n    return { lucky: [n] }\n  }\n  return n\n}\nexports.size = function (n) {\n  return check(n)\n}\n";
    let tests =
        "const test = require('node:test')\ntest('one', () => {\n  require('./size').size(1)\n})\n";
    let scene = Scene::new(&[("size.js", module), ("size.test.js", tests)]);
    let mut task = Task::from(Chore::Cover("size.js".into()));
    task.test = Some("node --test".into());
    let (outcome, _) = scene.run(task, vec![code("console.log(size(-2))\nsize(3)\n"); 18]).await;
    let written = scene.read("size.test.js");
    for part in [
        "const assert = require('node:assert')\n",
        "  const size = require('./size.js').size\n  assert.throws(() => size(-2), /RangeError/)\n})\n",
        "  assert.deepStrictEqual(size(7), { lucky: [ 7 ] })\n",
    ] {
        assert!(written.contains(part), "{written}\n{outcome:?}");
    }
}

#[tokio::test]
async fn rust_is_covered_in_its_own_module_of_tests() {
    let manifest = "[package]\nname = \"size\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";
    let code_of = "//! Sizes.\npub fn size(n: i32) -> Option<i32> {\n    if n < 0 {\n        return None;\n    }\n    match n {\n        7 => Some(70),\n        _ => Some(n),\n    }\n}\n";
    let test = "#[test]\nfn one() {\n    assert_eq!(size::size(1), Some(1));\n}\n";
    let scene =
        Scene::new(&[("Cargo.toml", manifest), ("src/lib.rs", code_of), ("tests/one.rs", test)]);
    let examples = [code("size(\"a\");\nsize(3)\n"), code("assert_eq!(size(-2), Some(5));\n")];
    let (outcome, _) =
        scene.run(Chore::Cover("src/lib.rs".into()).into(), [&examples[..]; 9].concat()).await;
    let written = scene.read("src/lib.rs");
    assert!(outcome.success && written.starts_with(code_of), "{outcome:?}");
    assert!(
        outcome.summary.contains("ran 3 of the 5 statements in its functions, and now run 5"),
        "{outcome:?}"
    );
    assert!(written.contains(r#"assert_eq!(format!("{:?}", size(7)), "Some(70)");"#), "{written}");
}

#[tokio::test]
async fn a_failing_test_is_fixed_and_a_green_project_needs_no_model() {
    let scene = Scene::with_bug();
    let (outcome, _) = scene.run(fix(&[]), [code(FIXED)]).await;
    assert_eq!(
        (fates(&outcome), outcome.verified),
        (vec![("test_calc.T.test_five", true)], true),
        "{outcome:?}"
    );
    let outcome = Agent::new(scene.toolkit(), Models::default()).run(fix(&[])).await;
    assert_eq!((outcome.exit_status(), outcome.verified), (0, false), "{outcome:?}");
}

#[tokio::test]
async fn a_conflict_is_resolved_only_if_there_is_one_way() {
    let merged = |ours: &str, theirs: &str, expected: &str| {
        let scene = repository("true");
        scene.write("calc.py", "def f(x):\n    x += 0\n    return x\n");
        scene.write("test_calc.py", &format!("import unittest, calc\nclass T(unittest.TestCase):\n    def test(self):\n        assert {expected}\n"));
        let line = format!(
            "git add .; git commit -qm Base; git switch -qc other; sed -i '{theirs}' calc.py; git commit -qam Theirs
            git switch -q main; sed -i '{ours}' calc.py; git commit -qam Ours; ! git merge -q other"
        );
        sh(&scene.root, &line);
        scene
    };
    let (add, double) = ("2a\\    x += 1", "2a\\    x *= 2");
    for (ours, theirs, expected, result) in [
        ("s/+= 0/+= 1/", "s/return x/return -x/", "calc.f(1) == -2", Ok("x += 1\n    return -x")),
        (add, double, "calc.f(5) == 11", Ok("x *= 2\n    x += 1\n")),
        (add, double, "calc.f(5) > 0", Err("cannot tell")),
        ("s/+= 0/+= 1/", "s/return x/return -x/", "calc.f(1) == 2", Err("a check fails")),
        ("s/0/1/", "s/0/2/", "True", Err("in different ways")),
    ] {
        let scene = merged(ours, theirs, expected);
        let marked = scene.read("calc.py");
        let outcome = Agent::new(scene.toolkit(), Models::default()).run(fix(&[])).await;
        match result {
            Ok(code) => {
                assert!(outcome.success && scene.read("calc.py").contains(code), "{outcome:?}")
            }
            Err(why) => assert!(
                !outcome.success
                    && outcome.summary.contains(why)
                    && scene.read("calc.py") == marked,
                "{outcome:?}"
            ),
        }
    }
}

#[tokio::test]
async fn only_an_example_that_covers_and_pins_something_becomes_a_test() {
    let module = "import datetime\n\ndef double(x):\n    if x < 0:\n        raise ValueError(x)\n    if x == 0:\n        return datetime.date.today().year > 0\n    if x == 1:\n        return None\n    return x * 2\n";
    let scene = Scene::new(&[("calc.py", module), ("test_calc.py", TESTS)]);
    let examples =
        ["double(3)", "double(0)", "double('a')", "double(-1)", "double(1) == 7", "double("]
            .map(|it| code(&format!("{it}\n")));
    let (outcome, _) =
        scene.run(Chore::Cover("calc.py".into()).into(), [&examples[..]; 3].concat()).await;
    let added = "\n\nclass TestExamples(unittest.TestCase):\n    def test_double_example_1(self):\n        with self.assertRaises(ValueError):\n            double(-1)\n\n    def test_double_example_2(self):\n        self.assertIs(double(1), None)\n";
    assert_eq!(scene.read("test_calc.py"), format!("{TESTS}{added}"), "{outcome:?}");
    assert!(
        outcome.success
            && outcome
                .summary
                .contains("ran 4 of the 7 statements in its functions, and now run 6"),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn a_fallback_goes_on_from_what_a_search_has_learned() {
    let scene = Scene::with_bug().settings("max_turns = 2");
    let first = vec![json!("I could not find the cause."); 9];
    let outcome = with_fallback(&scene, first, vec![write("calc.py", FIXED), "Done.".into()])
        .run(fix_task())
        .await;
    assert!(outcome.verified && outcome.summary.contains("gave up, so the task"), "{outcome:?}");
}
