use serde_json::json;
use smidge_agent::Task;
use smidge_protocol::Stop;

use crate::scene::*;

#[tokio::test]
async fn finishing_is_accepted_only_once_the_tests_pass() {
    let scene = Scene::with_bug();
    let (outcome, model) = scene
        .run(fix_task(), [json!("All fixed."), write("calc.py", FIXED), json!("Now it is.")])
        .await;
    assert!(last_message(&model, 1).contains("AssertionError: 7 != 10"));
    assert!(
        outcome.success && outcome.verified && outcome.test_output.contains("OK"),
        "{outcome:?}"
    );
    assert_eq!((outcome.iterations, outcome.changed_files), (3, vec!["calc.py".to_owned()]));
}

#[tokio::test]
async fn a_call_written_as_text_is_run() {
    let scene = Scene::with_bug();
    let text = r#"<tool_call>{"name": "Edit", "arguments": {"file_path": "calc.py", "old_string": "x + 2", "new_string": "x * 2"}}"#;
    assert!(scene.run(fix_task(), [json!(text), json!("Done.")]).await.0.verified);
}

#[tokio::test]
async fn the_turn_limit_stops_a_model_that_never_finishes() {
    let scene = Scene::new(&[]).settings("max_turns = 20");
    let (outcome, model) = scene
        .run(
            Task::new("Look around"),
            (0..50).map(|n| call("search", json!({ "pattern": format!("x{n}") }))),
        )
        .await;
    assert_eq!(
        (outcome.stop, outcome.exit_status(), model.requests().len()),
        (Stop::MaxTurns, 1, 20)
    );
}

#[tokio::test]
async fn the_time_limit_stops_a_slow_model() {
    let scene = Scene::new(&[]).settings("time_limit = 0.3");
    let (outcome, _) = scene.run(Task::new("Look around"), [json!({ "delay_ms": 600_000 })]).await;
    assert_eq!((outcome.stop, outcome.exit_status()), (Stop::TimeLimit, 1));
}

#[tokio::test]
async fn a_loop_is_pointed_out_and_then_ended() {
    let scene = Scene::new(&[("a.txt", "one")]);
    let (read, list) = (call("read", json!({ "path": "a.txt" })), call("list", json!({})));
    let swap = |old, new| call("edit", json!({ "path": "a.txt", "old": old, "new": new }));
    for cycle in
        [vec![read.clone()], vec![read, list], vec![swap("one", "two"), swap("two", "one")]]
    {
        let (outcome, model) =
            scene.run(Task::new("Look around"), cycle.iter().cloned().cycle().take(40)).await;
        assert!(outcome.stop == Stop::Stalled && outcome.summary.contains("loop"), "{outcome:?}");
        assert!(last_message(&model, 2 * cycle.len() + 1).contains("made this call before"));
        assert_eq!(outcome.iterations, 4 * cycle.len() + 1);
    }
}

#[tokio::test]
async fn running_a_check_again_after_each_edit_is_no_loop() {
    let scene = Scene::new(&[]);
    let steps = (0..8).flat_map(|n| {
        [write("a.txt", &n.to_string()), call("shell", json!({ "command": "false" }))]
    });
    assert!(scene.run(Task::new("Look around"), steps.chain([json!("Done.")])).await.0.success);
}

#[tokio::test]
async fn an_unearned_ending_is_sent_back_twice_and_then_fails() {
    let cut_off = json!({ "text": "<tool_call>{\"name\": \"write\", \"arguments\": {\"path\": \"a\", \"content\": \"ha", "finish": "length" });
    let cases = [
        ("Look around", json!(""), "empty"),
        ("Look around", json!("Sure! I'll start by reading the file."), "made no tool call"),
        ("The greeting is rude", json!("I have updated the file."), "No file has changed"),
        (
            "Where is it?",
            json!("Let me check the file:\n```sh\ncat a.py\n```"),
            "made no tool call",
        ),
        ("Add a greeting", json!("Done."), "No file has changed"),
        ("Add a greeting", cut_off, "smaller pieces"),
    ];
    for (task, reply, advice) in cases {
        let scene = Scene::new(&[]);
        let (outcome, model) = scene.run(Task::new(task), vec![reply; 9]).await;
        assert_eq!((outcome.exit_status(), model.requests().len()), (1, 3), "{advice}");
        assert!(last_message(&model, 1).contains(advice), "{advice}");
        assert!(outcome.changed_files.is_empty());
    }
}

#[tokio::test]
async fn an_answer_needs_no_change_and_no_test() {
    let answer = "It is in calc.py. Let me know if you want more.";
    let (outcome, _) =
        Scene::with_bug().run(Task::new("Where is doubling done?"), [json!(answer)]).await;
    assert_eq!((outcome.exit_status(), outcome.summary), (0, answer.to_owned()));
}

#[tokio::test]
async fn a_task_larger_than_the_window_is_refused_before_any_request() {
    let (outcome, model) = Scene::new(&[])
        .run(Task::new("Explain this").with_attachment("word ".repeat(9000)), [])
        .await;
    assert!(
        outcome.error.unwrap().cause.contains("window holds 8192") && model.requests().is_empty()
    );
}

#[tokio::test]
async fn a_test_command_that_does_not_exist_is_wrong_usage() {
    for command in [
        "no-such-runner -q",
        "cd . && ./missing.sh",
        "python3 -m no_such_runner",
        "python3 nope.py",
        "make check",
    ] {
        let (outcome, model) =
            Scene::with_bug().run(Task::new("Fix it").with_test(command), []).await;
        assert_eq!(
            (outcome.exit_status(), model.requests().len()),
            (2, 0),
            "{command}: {outcome:?}"
        );
    }
}

#[tokio::test]
async fn project_instructions_and_the_map_open_the_conversation() {
    let scene = Scene::with_bug();
    scene.write("AGENTS.md", "Prefer tabs.");
    let (_, model) = scene.run(Task::new("Explain doubling"), [json!("It adds.")]).await;
    assert!(format!("{:?}", model.requests()[0].messages[0]).contains("Prefer tabs."));
    assert!(last_message(&model, 0).contains("def double(x)"));
}

#[tokio::test]
async fn the_usual_test_command_decides_a_request_about_failing_tests() {
    let scene = Scene::new(&[
        ("calc.py", BUGGY),
        ("test_calc.py", TESTS),
        ("Makefile", "test:\n\tpython3 -m unittest\n"),
    ]);
    let (outcome, _) = scene
        .run(Task::new("Fix the failing tests"), [write("calc.py", FIXED), json!("Done.")])
        .await;
    assert!(outcome.verified, "{outcome:?}");
}
