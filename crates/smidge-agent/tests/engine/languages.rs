//! Requests that only a model can read. The scripts state its answers.

use std::sync::Arc;

use serde_json::{Value, json};
use smidge_agent::{Agent, Model, Outcome, Task};

use crate::scene::*;

async fn run(scene: &Scene, request: &str, answers: Value, replies: &[Value]) -> Outcome {
    let model = mock([json!({ "side": answers })].into_iter().chain(replies.to_vec()));
    let toolkit = scene.toolkit().with_registry(smidge_toolsets::registry());
    Agent::new(toolkit, model as Arc<dyn Model>).run(Task::new(request)).await
}

fn guided(files: &[(&str, &str)]) -> Scene {
    Scene::new(files).settings("mode = 'guided'")
}

#[tokio::test]
async fn a_command_in_backquotes_runs_only_if_the_model_reads_it_as_ordered() {
    for (answer, expected) in [("touch a", ""), ("none", "(missing)"), ("touch b", "(missing)")] {
        let scene = guided(&[]);
        let answers = json!({ "kind": "command", "command": answer });
        run(&scene, "Zähle die Dateien, `touch a` oder so", answers, &[json!("ls")]).await;
        assert_eq!([scene.read("a"), scene.read("b")], [expected, "(missing)"], "{answer}");
    }
}

#[tokio::test]
async fn a_rename_reaches_the_users_of_the_name() {
    let user = "from calc import double\n\nprint(double(2))\n";
    let scene = guided(&[("calc.py", FIXED), ("main.py", user)]);
    let answers = json!({ "kind": "edit", "shape": "rename double -> twice" });
    let replies = [FIXED, user].map(|text| code(&text.replace("double", "twice")));
    let outcome = run(&scene, "double を twice に改名して", answers, &replies).await;
    assert_eq!(outcome.changed_files, ["calc.py", "main.py"], "{outcome:?}");
}

#[tokio::test]
async fn a_memory_has_only_the_users_own_words() {
    let request = "Merk dir, dass wir pnpm nutzen";
    for (quote, stored) in [("wir pnpm nutzen", "wir pnpm nutzen"), ("we use yarn", request)] {
        let scene = guided(&[]);
        let answers = json!({ "toolset": "remember", "memory": "fact", "note": quote });
        assert!(run(&scene, request, answers, &[]).await.success);
        assert_eq!(scene.toolkit().memory().entries()[0].text, stored);
    }
}

#[tokio::test]
async fn a_wrong_toolset_costs_a_question_and_nothing_else() {
    let second_questions = [
        ("git", "git"),
        ("remember", "memory"),
        ("calculate", "python"),
        ("online", "query"),
        ("remote", "host"),
        ("draw", "picture"),
        ("server", "steps"),
    ];
    for (toolset, question) in second_questions {
        let scene = guided(&[("calc.py", FIXED)]);
        let answers = json!({ "kind": "question", "toolset": toolset, question: "other" });
        let outcome = run(&scene, "¿Qué hace double?", answers, &[json!("Duplica.")]).await;
        assert!(outcome.success && outcome.summary.starts_with("Duplica."), "{outcome:?}");
    }
}

#[tokio::test]
async fn the_answer_to_a_plan_is_read_by_the_model() {
    for (ruling, expected) in [("accept", FIXED), ("drop", BUGGY), ("revise", BUGGY)] {
        let scene = guided(&[("calc.py", BUGGY)]);
        let mut agent = scene.agent(&mock([side("ruling", ruling), code(FIXED)]));
        let mut task = Task::new("Make double in calc.py multiply");
        task.plan = true;
        agent.run(task).await;
        let outcome = agent.run(Task::new("да")).await;
        assert_eq!(
            (&*scene.read("calc.py"), outcome.plan.is_some()),
            (expected, ruling == "revise")
        );
    }
}

#[tokio::test]
async fn a_request_for_a_test_gets_one_that_passes_even_if_it_is_taken_for_a_repair() {
    let scene = guided(&[("calc.py", FIXED), ("test_calc.py", TESTS)]);
    let test =
        |code: &str| json!(format!("def test_three(self):\n    self.assertEqual({code}, 6)\n"));
    let answers = json!({ "kind": "repair", "shape": "test" });
    let outcome = run(
        &scene,
        "Teste, dass double(3) 6 ergibt",
        answers,
        &[test("dbl(3)"), test("double(3)")],
    )
    .await;
    assert!(outcome.success && outcome.changed_files == ["test_calc.py"], "{outcome:?}");
    assert!(scene.read("test_calc.py").contains("double(3), 6"));
}
