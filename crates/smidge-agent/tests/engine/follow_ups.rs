//! The short things that people say after a request.

use serde_json::json;
use smidge_agent::Task;

use crate::scene::*;

const GUIDED: &str = "mode = 'guided'\n";
const CLAIM: &str = "I have undone the changes.";

#[tokio::test]
async fn an_undo_that_did_not_happen_is_no_success() {
    for (mode, reason) in [("guided", "`smidge undo`"), ("tools", "nothing was changed")] {
        let scene = Scene::new(&[("calc.py", FIXED)]).settings(&format!("mode = '{mode}'\n"));
        let (outcome, _) = scene.run(Task::new("undo that"), vec![json!(CLAIM); 3]).await;
        assert!(outcome.exit_status() == 1 && outcome.summary.contains(reason), "{outcome:?}");
    }
}

#[tokio::test]
async fn an_order_that_is_taken_for_a_question_says_that_nothing_was_done() {
    let scene = Scene::new(&[("calc.py", FIXED)]).settings(GUIDED);
    let (order, _) =
        scene.run(Task::new("get rid of double"), [json!("question"), json!(CLAIM)]).await;
    assert!(order.summary.contains("nothing was changed"), "{order:?}");
    let (question, _) = scene.run(Task::new("What is double?"), [json!("It doubles.")]).await;
    assert!(!question.summary.contains("nothing was changed"), "{question:?}");
}

#[tokio::test]
async fn try_again_repeats_a_request_only_if_it_failed() {
    let scene = Scene::new(&[]).settings(GUIDED);
    let model = mock([code(FIXED), code(FIXED), json!("question"), json!("What?")]);
    let mut agent = scene.agent(&model);
    assert!(!agent.run(Task::new("Make double in calc.py multiply")).await.success);
    scene.write("calc.py", BUGGY);
    let outcome = agent.run(Task::new("Try again.")).await;
    assert_eq!((outcome.success, scene.read("calc.py")), (true, FIXED.into()), "{outcome:?}");

    agent.run(Task::new("try again")).await;
    let mut notices = scene.notices();
    notices.retain(|notice| notice.starts_with("trying again"));
    assert_eq!(notices, ["trying again: Make double in calc.py multiply"]);
}

#[tokio::test]
async fn running_the_tests_takes_the_projects_command() {
    let scene = Scene::new(&[("Makefile", "test:\n\t@echo all is well\n")]).settings(GUIDED);
    let (outcome, model) = scene.run(Task::new("Please run the tests."), []).await;
    assert!(outcome.summary.starts_with("$ make test\nall is well"), "{outcome:?}");
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_question_about_a_fix_points_at_the_code_that_was_fixed() {
    let scene = Scene::with_bug().settings(GUIDED);
    scene.write("ci.yml", "name: fix the failing test\n");
    let model = mock([code(FIXED)]);
    let mut agent = scene.agent(&model);
    assert!(agent.run(fix_task()).await.verified);
    let outcome = agent.run(Task::new("Why did you change the operator?")).await;
    assert!(outcome.summary.contains("\n  calc.py:1 double"), "{outcome:?}");
    assert!(last_message(&model, model.requests().len() - 1).contains("+    return x * 2"));
}

#[tokio::test]
async fn what_was_changed_is_told_from_the_record() {
    let scene = Scene::with_bug().settings(GUIDED);
    let model = mock([code(FIXED)]);
    let mut agent = scene.agent(&model);
    agent.run(fix_task()).await;
    let asked = model.requests().len();
    let summary = agent.run(Task::new("What did you change?")).await.summary;
    assert!(summary.starts_with("You asked: Fix the failing test\nFixed calc.py:1"), "{summary}");
    assert!(summary.contains("+    return x * 2") && model.requests().len() == asked, "{summary}");
}
