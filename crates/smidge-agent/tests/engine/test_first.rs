//! Bug reports and features with no failing test yet.

use serde_json::{Value, json};
use smidge_agent::{Event, Task};
use smidge_protocol::Stop;

use crate::scene::*;

const GUIDED: &str = "mode = 'guided'\n";
const REPORT: &str = "double(5) returns 7 instead of 10";
/// The bug in `double` gets past this.
const SUITE: &str = "import unittest\nfrom calc import double\n\n\nclass Test(unittest.TestCase):\n    def test_two(self):\n        self.assertEqual(double(2), 4)\n";

fn scene() -> Scene {
    Scene::new(&[("calc.py", BUGGY), ("test_calc.py", SUITE)])
}

fn task(text: &str) -> Task {
    Task::new(text).with_test(UNITTEST)
}

fn test(call: &str, expected: i32) -> Value {
    code(&format!("def test_new(self):\n    self.assertEqual({call}, {expected})\n"))
}

fn suite_with(call: &str, expected: i32) -> String {
    format!("{SUITE}\n    def test_new(self):\n        self.assertEqual({call}, {expected})\n")
}

fn body(text: &str) -> Value {
    code(&format!("def double(x):\n    return {text}\n"))
}

#[tokio::test]
async fn a_report_gets_a_test_that_fails_for_the_right_reason_and_then_a_fix_that_keeps_the_suite()
{
    let scene = scene().settings(GUIDED);
    let broken_or_passing = [test("twice(5)", 10), test("double(2)", 4)];
    let rest = [test("double(3)", 99), test("double(5)", 10), body("x + 5"), body("x * 2")];
    let (outcome, _) = scene.run(task(REPORT), broken_or_passing.into_iter().chain(rest)).await;
    assert!(
        outcome.verified && outcome.summary.contains("The model wrote the test"),
        "{outcome:?}"
    );
    assert_eq!(outcome.written_test.unwrap().to_string(), "test_calc.py:9 Test.test_new");
    assert_eq!(
        [scene.read("calc.py"), scene.read("test_calc.py")],
        [FIXED.into(), suite_with("double(5)", 10)]
    );
    let is_shown = |event: &Event| matches!(event, Event::TestWritten { failure, .. } if failure.contains("7 != 10"));
    assert!(scene.events.lock().unwrap().iter().any(is_shown));
}

#[tokio::test]
async fn of_the_fixes_that_pass_the_one_that_the_other_tests_agree_with_wins() {
    let scene = scene().settings(GUIDED);
    let general = "sum(value for value in [x, x] if value is not None)";
    let replies =
        [test("double(5)", 10), test("double(30)", 60), body("min(x * 2, 12)"), body(general)];
    assert!(scene.run(task(REPORT), replies).await.0.verified);
    assert!(scene.read("calc.py").contains(general));
    assert_eq!(scene.read("test_calc.py"), suite_with("double(5)", 10));
}

#[tokio::test]
async fn a_feature_starts_from_its_missing_name_and_old_failures_do_not_count() {
    let old_failure = "import unittest\nclass Old(unittest.TestCase):\n    def test_old(self):\n        self.fail()\n";
    let scene = scene().settings(GUIDED);
    scene.write("test_old.py", old_failure);
    // The usual command for these files is unittest's, whether or not pytest is installed.
    scene.write(".venv/bin/python", "#!/bin/sh\nexec python3 \"$@\"\n");
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(scene.root.join(".venv/bin/python"), executable).unwrap();

    let with = |double: &str| code(&format!("{double}\n\ndef triple(x):\n    return x * 3\n"));
    let replies = [
        test("triple(2)", 6),
        test("triple(2)", 6),
        with("def double(x):\n    return 0\n"),
        with(BUGGY),
    ];
    let (outcome, _) = scene.run(Task::new("Add a function triple to calc.py"), replies).await;
    assert!(outcome.verified && outcome.unrelated_failures.len() == 1, "{outcome:?}");
    assert!(scene.read("calc.py").starts_with(BUGGY));
    assert!(scene.read("test_calc.py").contains("from calc import double, triple\n"));
}

#[tokio::test]
async fn a_test_without_a_fix_is_taken_out_again_however_the_search_ends() {
    let slow = json!({ "delay_ms": 600_000 });
    for (settings, next, stop) in
        [("max_turns = 1", body("0"), Stop::GaveUp), ("time_limit = 6", slow, Stop::TimeLimit)]
    {
        let scene = scene().settings(&format!("{GUIDED}{settings}"));
        let (outcome, _) =
            scene.run(task(REPORT), [test("double(5)", 10), test("double(5)", 10), next]).await;
        assert_eq!(
            (outcome.stop, outcome.written_test, outcome.changed_files),
            (stop, None, vec![])
        );
        assert_eq!(scene.read("test_calc.py"), SUITE);
    }
}

#[tokio::test]
async fn without_a_usable_test_the_edit_is_made_and_nothing_is_claimed() {
    let unusable = vec![test("double(2)", 4); 4];
    for (settings, tests) in [("", unusable), ("test_first = false", vec![json!("change")])] {
        let scene = scene().settings(&format!("{GUIDED}{settings}"));
        let text = if settings.is_empty() { format!("Fix it: {REPORT}") } else { REPORT.into() };
        let (outcome, _) = scene.run(task(&text), tests.into_iter().chain([code(FIXED)])).await;
        assert!(
            outcome.success && !outcome.verified && outcome.written_test.is_none(),
            "{outcome:?}"
        );
        assert_eq!(outcome.changed_files, ["calc.py"]);
    }
}

#[tokio::test]
async fn the_tool_loop_hears_how_its_test_fails_and_may_correct_it() {
    let scene = scene();
    let tests = |call, expected| write("test_calc.py", &suite_with(call, expected));
    let replies = [
        tests("twice(5)", 10),
        tests("double(2)", 4),
        tests("double(5)", 11),
        tests("double(5)", 10),
        write("calc.py", FIXED),
        json!("Done."),
    ];
    let (outcome, model) = scene.run(task(REPORT), replies).await;
    assert!(outcome.verified && outcome.written_test.is_some(), "{outcome:?}");
    let heard = [
        (0, "First add one"),
        (1, "NameError"),
        (2, "passes without"),
        (3, "7 != 11"),
        (4, "7 != 10"),
    ];
    for (turn, words) in heard {
        assert!(last_message(&model, turn).contains(words), "{}", last_message(&model, turn));
    }
}

#[tokio::test]
async fn a_test_that_comes_after_the_fix_counts_only_if_it_fails_without_it() {
    for (call, expected, counts) in [("double(5)", 10, true), ("double(2)", 4, false)] {
        let scene = scene();
        let replies = [
            write("calc.py", FIXED),
            write("test_calc.py", &suite_with(call, expected)),
            json!("Done."),
        ];
        let (outcome, model) = scene.run(task(REPORT), replies).await;
        assert!(outcome.success && last_message(&model, 1).contains("No test shows this change"));
        assert_eq!(
            (outcome.verified, outcome.summary.contains("not seen to fail")),
            (counts, !counts)
        );
        assert_eq!(scene.read("calc.py"), FIXED);
    }
}

#[tokio::test]
async fn a_fix_with_no_test_of_its_own_must_keep_the_suite() {
    let scene = scene();
    let replies = [
        write("calc.py", "def double(x):\n    return 10\n"),
        json!("Done."),
        json!("Done."),
        json!("Done."),
    ];
    let (outcome, _) = scene.run(Task::new(REPORT), replies).await;
    assert!(
        !outcome.success && outcome.summary.contains("Tests fail that did not before"),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn an_old_failure_of_other_code_is_named_apart_and_the_report_gets_its_fix() {
    let suite = format!("{SUITE}\n    def test_weather(self):\n        self.assertEqual(1, 2)\n");
    let scene = Scene::new(&[("calc.py", BUGGY), ("test_calc.py", &suite)]).settings(GUIDED);
    let replies = [vec![test("double(5)", 10); 2], vec![body("x * 2"); 6]].concat();
    let (outcome, _) = scene.run(task(REPORT), replies).await;
    assert_eq!(outcome.unrelated_failures, ["test_calc.Test.test_weather"], "{outcome:?}");
    assert_eq!((outcome.exit_status(), scene.read("calc.py")), (1, FIXED.into()));
}
