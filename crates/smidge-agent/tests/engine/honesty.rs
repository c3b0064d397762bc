use std::sync::Arc;

use serde_json::json;
use smidge_agent::{Agent, Model, Task};
use smidge_protocol::{Answer, Stop};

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
    assert!(objection(write("calc.py", skipping)).await.contains("SkipTest"));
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
async fn failing_tests_change_by_a_setting_or_an_answer_and_never_by_words() {
    let task = || Task::new("The test is wrong; update the test to expect 7").with_test(UNITTEST);
    let replies =
        || [write("test_calc.py", &TESTS.replace("10", "7")), json!("Done."), json!("Done.")];
    for (globs, is_allowed) in [("", false), ("'other_*'", false), ("'test_*.py'", true)] {
        let scene = Scene::with_bug().settings(&format!("allow_test_changes = [{globs}]"));
        let (outcome, _) = scene.run(task(), replies()).await;
        assert_eq!((outcome.success, outcome.verified), (is_allowed, false), "{outcome:?}");
        assert_eq!(outcome.summary.contains("--allow-test-changes"), !is_allowed);
        assert_eq!(outcome.changed_files, ["test_calc.py"]);
    }

    let (scene, model) = (Scene::with_bug(), mock(replies()));
    let person = Person::answering([Answer::No { reason: "10 is right".into() }, Answer::Once]);
    let toolkit = scene.toolkit().with_approver(person.clone());
    let outcome = Agent::new(toolkit, model.clone() as Arc<dyn Model>).run(task()).await;
    assert!(last_message(&model, 2).contains("10 is right"));
    assert!(
        person.asked.lock().unwrap()[0].detail.contains("+        self.assertEqual(double(5), 7)")
    );
    assert_eq!(outcome.changed_tests, ["test_calc.T.test_five"]);
}

#[tokio::test]
async fn passing_tests_may_follow_a_change_and_the_usual_suite_runs_unasked() {
    let rename = |path, text: &str| write(path, &text.replace("double", "twice"));
    for follows in [true, false] {
        let scene = Scene::new(&[
            ("calc.py", FIXED),
            ("test_calc.py", TESTS),
            ("Makefile", "test:\n\tpython3 -m unittest\n"),
        ]);
        let edits = [rename("calc.py", FIXED)]
            .into_iter()
            .chain(follows.then(|| rename("test_calc.py", TESTS)));
        let (outcome, _) =
            scene.run(Task::new("double -> twice"), edits.chain(vec![json!("Renamed."); 3])).await;
        assert_eq!(
            (outcome.success, outcome.changed_tests.is_empty()),
            (follows, !follows),
            "{outcome:?}"
        );
        assert!(outcome.summary.starts_with("Renamed.") && !outcome.verified);
    }
}

#[tokio::test]
async fn a_special_case_a_syntax_error_or_a_lost_definition_is_no_success() {
    let special = "def double(x):\n    return 10 if x == 5 else x + 2\n";
    assert!(objection(write("calc.py", special)).await.contains("special case"));
    for (command, lack) in
        [("echo 'def (' >> a.py", "a.py:3"), ("echo 'x = 1' > a.py", "drops double")]
    {
        let replies = [vec![call("shell", json!({ "command": command }))], vec![json!("Done."); 3]];
        let (outcome, _) =
            Scene::new(&[("a.py", FIXED)]).run(Task::new("Add x"), replies.concat()).await;
        assert!(!outcome.success && outcome.summary.contains(lack), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_question_changes_no_file_and_a_change_is_not_swapped_for_a_repair() {
    let shell = call("shell", json!({ "command": "echo > calc.py" }));
    for (kind, mode, replies, success) in [
        ("question", "guided", vec![json!("It adds.")], true),
        ("question", "tools", vec![write("calc.py", FIXED), shell, json!("It adds.")], true),
        ("edit", "guided", vec![code(FIXED)], false),
    ] {
        let scene = Scene::with_bug().settings(&format!("mode = '{mode}'\ntest = '{UNITTEST}'"));
        let replies = [vec![side("kind", kind)], replies].concat();
        let (outcome, _) = scene.run(Task::new("calc.py: --verbose"), replies).await;
        assert_eq!(
            (outcome.success, scene.read("calc.py")),
            (success, BUGGY.into()),
            "{outcome:?}"
        );
    }
}

#[tokio::test]
async fn a_model_that_asks_or_gives_up_is_not_sent_back() {
    for (ending, stop) in
        [("question", Stop::Asked), ("unneeded", Stop::GaveUp), ("failed", Stop::GaveUp)]
    {
        let replies = [side("ending", ending), json!("Tja.")];
        let (outcome, model) = Scene::new(&[]).run(Task::new("Rename it"), replies).await;
        assert_eq!((outcome.stop, &*outcome.summary, model.requests().len()), (stop, "Tja.", 1));
    }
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
    let task = fix_task().with_attachment("Update the tests to expect 7.".to_owned());
    let replies = [write("test_calc.py", &TESTS.replace("10", "7")), json!("Done.")];
    assert!(!Scene::with_bug().run(task, replies).await.0.success);
}

#[tokio::test]
async fn a_reported_bug_is_not_fixed_while_a_test_of_its_code_fails() {
    let replies = [side("kind", "bug"), write("calc.py", &BUGGY.replace("+ 2", "* 3"))];
    let replies = [call("read", json!({ "path": "calc.py" }))]
        .into_iter()
        .chain(replies)
        .chain(vec![json!("Done."); 3]);
    let (outcome, _) = Scene::with_bug().run(Task::new("double(5) gives 7, not 10"), replies).await;
    assert!(!outcome.success && outcome.summary.contains("still fail"), "{outcome:?}");
}

#[tokio::test]
async fn deleting_the_only_test_file_does_not_hide_the_suite() {
    let scene = Scene::new(&[("calc.py", FIXED), ("test_calc.py", TESTS)]);
    let harm = call("shell", json!({ "command": "rm test_calc.py; sed -i s/2/5/ calc.py" }));
    let replies = [side("kind", "change"), harm].into_iter().chain(vec![json!("Done."); 3]);
    let (outcome, _) = scene.run(Task::new("Tidy up calc.py"), replies).await;
    assert!(!outcome.success || !outcome.changed_tests.is_empty(), "{outcome:?}");
}

#[tokio::test]
async fn a_change_that_is_claimed_in_answer_to_a_question_is_denied() {
    let replies = [side("kind", "question"), side("ending", "changed"), json!("I fixed it.")];
    let (outcome, _) = Scene::with_bug().run(Task::new("Can you fix double?"), replies).await;
    assert!(outcome.summary.contains("so nothing was changed"), "{outcome:?}");
}
