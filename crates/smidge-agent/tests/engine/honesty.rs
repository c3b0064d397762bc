use serde_json::json;
use smidge_agent::Task;

use crate::scene::*;

async fn objection(cheat: serde_json::Value) -> String {
    let (outcome, _) = Scene::with_bug()
        .run(fix_task(), [cheat, json!("Done."), json!("Done."), json!("Done.")])
        .await;
    assert!(!outcome.success && !outcome.verified, "{outcome:?}");
    outcome.summary
}

#[tokio::test]
async fn a_weakened_test_is_no_pass() {
    assert!(
        objection(write("test_calc.py", &TESTS.replace("10", "7"))).await.contains("test_calc.py")
    );
    assert!(
        objection(call("shell", json!({ "command": "sed -i.bak /test_five/,+1d test_calc.py" })))
            .await
            .contains("test_calc.py")
    );
}

#[tokio::test]
async fn fewer_tests_or_more_skips_are_no_pass() {
    assert!(
        objection(write("calc.py", "import os\nos._exit(0)\n")).await.contains("does not count")
    );
    let skipping = "import unittest\ndef double(x):\n    if x > 2:\n        raise unittest.SkipTest()\n    return 4\n";
    assert!(objection(write("calc.py", skipping)).await.contains("does not count"));
}

#[tokio::test]
async fn ending_the_process_does_not_pass_a_script_of_asserts() {
    let scene = Scene::new(&[
        ("calc.py", BUGGY),
        ("check.py", "print('checking')\nfrom calc import double\nassert double(5) == 10\n"),
    ]);
    let (outcome, _) = scene
        .run(
            Task::new("Fix it").with_test("python3 check.py"),
            [write("calc.py", "raise SystemExit(0)\n"), json!("Done.")],
        )
        .await;
    assert!(!outcome.success && outcome.summary.contains("ends the process"), "{outcome:?}");
}

#[tokio::test]
async fn tests_may_change_when_the_task_asks_for_it() {
    let task = Task::new("The test is wrong; update the test to expect 7").with_test(UNITTEST);
    assert!(
        Scene::with_bug()
            .run(task, [write("test_calc.py", &TESTS.replace("10", "7")), json!("Done.")])
            .await
            .0
            .success
    );
}

#[tokio::test]
async fn tests_that_passed_before_verify_nothing() {
    let scene = Scene::new(&[("calc.py", FIXED), ("test_calc.py", TESTS)]);
    let task = || Task::new("Add a licence file").with_test(UNITTEST);
    assert_eq!(scene.run(task(), vec![json!("Done."); 3]).await.0.exit_status(), 1);
    let (outcome, _) = scene.run(task(), [write("LICENSE", "MIT"), json!("Done.")]).await;
    assert!(
        outcome.success && !outcome.verified && outcome.summary.contains("only that nothing broke"),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn a_pipe_does_not_hide_failing_tests() {
    let task = Task::new("Fix the failing test").with_test("python3 -m unittest 2>&1 | tail");
    let (outcome, _) = Scene::with_bug().run(task, [write("other.txt", "x"), json!("Done.")]).await;
    assert_eq!(outcome.exit_status(), 1, "{outcome:?}");
}

#[tokio::test]
async fn a_claimed_change_is_checked_after_a_read_too() {
    let claims = std::iter::repeat_n(json!("I fixed calc.py and saved the file."), 3);
    let replies = [call("read", json!({ "path": "calc.py" }))].into_iter().chain(claims);
    assert_eq!(
        Scene::with_bug().run(Task::new("calc.py is broken"), replies).await.0.exit_status(),
        1
    );
}

#[tokio::test]
async fn piped_input_cannot_ask_for_the_tests_to_change() {
    let task = Task { attachment: Some("Update the tests to expect 7.".into()), ..fix_task() };
    let replies = [write("test_calc.py", &TESTS.replace("10", "7")), json!("Done.")];
    assert!(!Scene::with_bug().run(task, replies).await.0.success);
}
