use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use smidge_agent::{Agent, Event, Model, Problem, Task};
use smidge_model::{Capabilities, Mock, Request, Sink, estimate_tokens};
use tokio::sync::Barrier;

use crate::scene::*;

fn delegate(questions: &[&str]) -> Value {
    call("use", json!({ "tool": "delegate", "args": { "questions": questions } }))
}

#[tokio::test]
async fn a_sub_agent_starts_afresh_and_can_do_nothing_but_read_what_its_parent_may() {
    let rule =
        "permissions = 'full'\n[[rules]]\naction = 'deny'\ntool = 'read'\npattern = 'test_*'";
    let scene = Scene::with_bug().settings(rule);
    let replies = [
        delegate(&["What does double do?"]),
        write("calc.py", FIXED),
        call("shell", json!({ "command": "touch made" })),
        delegate(&["And this?"]),
        call("read", json!({ "path": "test_calc.py" })),
        call("read", json!({ "path": "calc.py" })),
        json!("It adds 2."),
        json!("Done."),
    ];
    let (outcome, model) = scene.run(Task::new("Look around, secretly"), replies).await;
    assert!(outcome.success && outcome.changed_files.is_empty());
    assert!((2..5).all(|at| last_message(&model, at).contains("can only read")));
    assert!(last_message(&model, 5).contains("a rule in the settings"));
    assert_eq!(last_message(&model, 6), BUGGY);
    assert!(!prompt(&model, 6).contains("secretly"));
    assert_eq!(last_message(&model, 7), "Q: What does double do?\nA: It adds 2.");
    assert!(!prompt(&model, 7).contains("return x + 2"));

    let requests = model.requests();
    assert!((0..8).all(|at| requests[at].is_aside == (1..7).contains(&at)));
    let spent = requests.iter().map(|it| estimate_tokens(&json!(it.messages).to_string()));
    assert_eq!(outcome.usage.prompt_tokens, spent.sum::<usize>());
    assert!(!scene.events.lock().unwrap().contains(&Event::Text { text: "It adds 2.".into() }));
}

#[tokio::test]
async fn what_a_sub_agent_reads_does_not_let_its_parent_overwrite_a_newer_file() {
    let scene = Scene::with_bug();
    let model = mock([call("read", json!({ "path": "calc.py" })), json!("Seen.")]);
    let agent = scene.agent(&model);
    let workbench = agent.toolkit().begin("Look", "").await.unwrap();
    workbench.call(tool_call("read", json!({ "path": "calc.py" }))).await;
    scene.write("calc.py", "mine = 1\n");
    assert!(
        workbench.call(tool_call("delegate", json!({ "questions": ["What is new?"] }))).await.ok
    );
    workbench.call(tool_call("write", json!({ "path": "calc.py", "content": FIXED }))).await;
    assert_eq!(scene.read("calc.py"), "mine = 1\n");
}

#[tokio::test]
async fn a_sub_agent_that_reads_on_and_on_keeps_to_its_share_of_the_window() {
    let scene = Scene::new(&[("long.txt", &"some words\n".repeat(9000))]);
    let model = mock((1..20).map(|at| call("read", json!({ "path": "long.txt", "start": at }))));
    let args = json!({ "questions": ["Why?"] });
    let output = call_once(scene.agent(&model).toolkit(), "delegate", args).await;
    assert!(!output.ok && output.text.contains("came to no answer"), "{output:?}");
    let last = model.requests().len() - 1;
    assert!(last_message(&model, last).contains("Answer now"));
    assert!(estimate_tokens(&prompt(&model, last)) < 8192 / 4);
}

/// Replies only once four requests wait.
struct InFours(Arc<Mock>, Barrier);

#[async_trait]
impl Model for InFours {
    fn capabilities(&self) -> &Capabilities {
        self.0.capabilities()
    }

    async fn sample(&self, request: Request, sink: &Sink) -> Result<(), Problem> {
        if request.side.is_none() {
            self.1.wait().await;
        }
        self.0.sample(request, sink).await
    }
}

#[tokio::test]
async fn four_run_at_once_in_guided_mode_too() {
    let scene = Scene::with_bug().settings("mode = 'guided'\ntime_limit = 60");
    let script = mock(vec![json!("It doubles."); 4]);
    let model: Arc<dyn Model> = Arc::new(InFours(script.clone(), Barrier::new(4)));
    let request =
        "Ask sub-agents: What is double? Who tests double?\n- Is calc.py short?\n- Why double?";
    let outcome = Agent::new(scene.toolkit(), model).run(Task::new(request)).await;
    assert_eq!(outcome.summary.matches("?\nA: It doubles.").count(), 4, "{outcome:?}");
    assert!(outcome.summary.contains("Q: Is calc.py short?\n"));
    assert!(script.requests().iter().all(|request| request.tools.is_empty() && request.is_aside));
}
