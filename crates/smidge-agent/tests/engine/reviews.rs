use serde_json::json;
use smidge_agent::Task;
use smidge_protocol::Stop;

use crate::scene::*;

fn diff_of(path: &str, lines: usize) -> String {
    let added: String =
        (0..lines).map(|n| format!("+value_{n} = compute('{path}', {n})\n")).collect();
    format!(
        "diff --git a/{path} b/{path}\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,{lines} @@\n{added}"
    )
}

fn review(diff: String) -> Task {
    Task::new("review this").with_attachment(diff)
}

#[tokio::test]
async fn guided_mode_reviews_each_file_and_runs_no_tests() {
    let scene = Scene::with_bug().settings(&format!("mode = 'guided'\ntest = '{UNITTEST}'"));
    let diff =
        [diff_of("a.py", 2), diff_of(".env", 1), diff_of("Cargo.lock", 9), diff_of("b.py", 2)];
    let (outcome, model) =
        scene.run(review(diff.concat()), [json!("Fine."), json!("A typo.")]).await;
    assert!(
        outcome.success
            && outcome.summary.starts_with("a.py:1\nFine.\n\nb.py:1\nA typo.\n\nNot reviewed")
    );
    assert!(outcome.summary.contains(".env, Cargo.lock") && model.requests().len() == 2);
    assert!(last_message(&model, 1).contains("\nvalue_1 = compute('b.py', 1)"));
}

#[tokio::test]
async fn a_changed_hunk_is_shown_as_two_versions() {
    let diff =
        "--- a/a.py\n+++ b/a.py\n@@ -3,2 +3,2 @@\n def f(x):\n-  return x > 0\n+  return x >= 0\n";
    let reply = json!({ "text": "Zero passes now. And the", "finish": "length" });
    let (outcome, model) =
        Scene::new(&[]).settings("mode = 'guided'").run(review(diff.into()), [reply]).await;
    assert!(last_message(&model, 0).contains("Old lines:\n```\n  return x > 0\n```"));
    assert_eq!(outcome.summary, "a.py:3\nZero passes now.");
}

#[tokio::test]
async fn every_line_of_a_diff_larger_than_the_window_reaches_the_model() {
    for mode in ["tools", "guided"] {
        let (scene, diff) =
            (Scene::new(&[]).settings(&format!("mode = '{mode}'")), diff_of("a.py", 2000));
        let (outcome, model) = scene.run(review(diff.clone()), vec![json!("Fine."); 20]).await;
        let asked: Vec<_> =
            (0..model.requests().len()).map(|at| last_message(&model, at)).collect();
        assert!(outcome.success && asked.iter().all(|text| text.len() < 2 * 8192), "{outcome:?}");
        assert_eq!(asked.concat().matches("value_").count(), 2000);
    }
    let scene = Scene::new(&[]).settings("max_turns = 2");
    let (outcome, _) = scene.run(review(diff_of("a.py", 2000)), vec![json!("Fine."); 2]).await;
    assert!(outcome.stop == Stop::MaxTurns && outcome.summary.contains("everything from a.py:"));
}

#[tokio::test]
async fn an_empty_pipe_is_no_review() {
    let scene = Scene::with_bug().settings("mode = 'guided'");
    let (outcome, _) = scene.run(Task::new("Review this diff."), [json!("Fine.")]).await;
    assert!(!outcome.success && outcome.summary.contains("nothing to review"));
}
