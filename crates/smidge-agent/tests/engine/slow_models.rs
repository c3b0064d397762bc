use std::sync::Arc;

use serde_json::{Value, json};
use smidge_agent::{Outcome, Task};
use smidge_model::{Constraint, Mock, Speed};
use smidge_protocol::Stop;

use crate::scene::*;

async fn run_slowly(scene: &Scene, task: Task, replies: Vec<Value>) -> (Outcome, Arc<Mock>) {
    let model = Arc::new(Mock::new(replies).unwrap().with_speed(Speed::CPU));
    (scene.agent(&model).run(task).await, model)
}

fn edit(old: &str, new: &str) -> Value {
    call("edit", json!({ "path": "calc.py", "old": old, "new": new }))
}

/// With `max_turns = 2`, a search that takes these finds nothing.
fn useless_candidates() -> Vec<Value> {
    vec![code("def double(x):\n    return None\n"); 4]
}

#[tokio::test]
async fn a_slow_model_is_searched_with_first_and_does_not_think() {
    let (outcome, model) = run_slowly(&Scene::with_bug(), fix_task(), vec![code(FIXED)]).await;
    assert!(outcome.verified, "{outcome:?}");
    assert!(model.requests().iter().all(|it| it.tools.is_empty() && it.thinking_tokens == 0));
}

#[tokio::test]
async fn thinking_follows_the_speed_unless_the_settings_say() {
    for (settings, tokens) in [
        ("", 0),
        ("thinking_seconds = 30", 300),
        ("thinking_tokens = 500", 500),
        ("thinking_seconds = 30\nthinking_tokens = 100", 100),
    ] {
        let scene = Scene::new(&[]).settings(&format!("mode = 'tools'\n{settings}"));
        let (_, model) = run_slowly(&scene, Task::new("Why?"), vec![json!("Because.")]).await;
        assert_eq!(model.requests()[0].thinking_tokens, tokens, "{settings}");
    }
    let (_, fast) = Scene::new(&[]).run(Task::new("Why?"), [json!("Because.")]).await;
    assert_eq!(fast.requests()[0].thinking_tokens, 1024);
}

#[tokio::test]
async fn the_loop_goes_on_from_a_search_that_found_nothing() {
    let scene = Scene::with_bug().settings("max_turns = 2");
    let replies = [useless_candidates(), vec![edit("x + 2", "x * 2"), json!("Done.")]].concat();
    let (outcome, model) = run_slowly(&scene, fix_task(), replies).await;
    assert!(outcome.verified && scene.read("calc.py") == FIXED, "{outcome:?}");
    let first = last_message(&model, 4);
    for told in [BUGGY, "double(5), 10", "7 != 10", "4 small changes and rewrites"] {
        assert!(first.contains(told), "{told}: {first}");
    }
    assert!(last_message(&model, 5).contains("The tests pass now"));
    let constraints = [4, 5].map(|index| model.requests()[index].constraint.clone());
    assert_eq!(constraints, [Constraint::Call, Constraint::None]);
}

#[tokio::test]
async fn a_loop_that_does_no_better_than_the_search_leaves_the_files_as_they_were() {
    let scene = Scene::with_bug().settings("max_turns = 2");
    let replies = [useless_candidates(), vec![edit("+ 2", "- 2"), edit("- 2", "- 3")]].concat();
    let (outcome, _) = run_slowly(&scene, fix_task(), replies).await;
    assert_eq!((outcome.stop, outcome.changed_files.len()), (Stop::MaxTurns, 0), "{outcome:?}");
    assert!(outcome.summary.starts_with("None of 4 candidates") && scene.read("calc.py") == BUGGY);

    let scene = Scene::with_bug().settings("max_turns = 2\nmode = 'guided'");
    let (outcome, model) = run_slowly(&scene, fix_task(), useless_candidates()).await;
    assert_eq!((outcome.stop, model.requests().len()), (Stop::GaveUp, 4));
}

#[tokio::test]
async fn a_guess_that_does_not_help_is_taken_back() {
    let scene = Scene::with_bug().settings("mode = 'tools'");
    let replies = vec![edit("x + 2", "x - 2"), edit("x + 2", "x * 2"), json!("Done.")];
    let (outcome, model) = run_slowly(&scene, fix_task(), replies).await;
    assert!(outcome.verified && scene.read("calc.py") == FIXED, "{outcome:?}");
    assert!(last_message(&model, 1).contains("taken back"));
    assert_eq!(model.requests()[0].callee.as_deref(), Some("edit"));
}

#[tokio::test]
async fn an_edit_to_an_unseen_file_reads_it() {
    let scene = Scene::with_bug();
    let replies = [edit("", ""), edit("x + 2", "x * 2"), json!("Done.")];
    let (_, model) = scene.run(Task::new("Change the sign in calc.py"), replies).await;
    assert!(last_message(&model, 1).contains(BUGGY.trim_end()) && scene.read("calc.py") == FIXED);
}

#[tokio::test]
async fn a_fast_model_has_the_search_as_a_tool() {
    let scene = Scene::with_bug();
    let replies = [call("use", json!({ "tool": "find_fix" })), code(FIXED), code(FIXED)];
    let (outcome, model) =
        scene.run(fix_task(), [&replies[..], &vec![json!("Done."); 5]].concat()).await;
    assert!(outcome.verified && scene.read("calc.py") == FIXED, "{outcome:?}");
    assert!(last_message(&model, 0).contains("find_fix") && prompt(&model, 0).contains(BUGGY));
    assert!(last_message(&model, model.requests().len() - 1).contains("+    return x * 2"));
}

#[tokio::test]
async fn a_question_is_not_swapped_for_a_search_and_a_ban_is_no_command() {
    let scene = Scene::with_bug();
    let question = Task::new("Why does double fail?").with_test(UNITTEST);
    let (outcome, _) = run_slowly(&scene, question, vec![code(FIXED); 2]).await;
    assert!(outcome.changed_files.is_empty(), "{outcome:?}");
    let task = Task::new("List the big files. Do not run `rm calc.py`.");
    let (outcome, _) = run_slowly(&scene, task, vec![json!("```sh\nls\n```")]).await;
    assert!(outcome.summary.starts_with("$ ls") && scene.read("calc.py") == BUGGY, "{outcome:?}");
}

#[tokio::test]
async fn tests_that_passed_all_along_do_not_show_that_a_failed_loop_helped() {
    let scene =
        Scene::new(&[("calc.py", FIXED), ("test_calc.py", TESTS)]).settings("max_turns = 1");
    let replies = vec![
        side("kind", "change"),
        code(BUGGY),
        write("junk.py", "x = 1\n"),
        edit("x * 2", "x * 2"),
    ];
    let task = Task::new("Make calc.py faster").with_test(UNITTEST);
    let (outcome, _) = run_slowly(&scene, task, replies).await;
    assert!(
        outcome.summary.contains("did no better") && outcome.changed_files.is_empty(),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn a_guess_that_is_nothing_new_never_enters_the_conversation() {
    let scene = Scene::with_bug().settings("mode = 'tools'");
    let (idle, wrong) = (edit("x + 2", "x + 2"), edit("x + 2", "x + 3"));
    let replies = vec![idle, wrong.clone(), wrong, edit("x + 2", "x * 2"), json!("Done.")];
    let (outcome, model) = run_slowly(&scene, fix_task(), replies).await;
    assert!(outcome.verified, "{outcome:?}");
    assert_eq!([appended(&model, 1), appended(&model, 3)], [""; 2]);
}
