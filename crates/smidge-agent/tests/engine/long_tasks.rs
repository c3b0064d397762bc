use std::sync::Arc;

use serde_json::json;
use smidge_agent::{Agent, Event, Model, Task};
use smidge_model::{Mock, Request, estimate_tokens};

use crate::scene::*;

const TASK: &str = "Survey every note, exactly as worded here: ÆØÅ.";

fn size(request: &Request) -> usize {
    estimate_tokens(&json!([request.messages, request.tools]).to_string())
}

#[tokio::test]
async fn a_thousand_steps_fit_a_small_window_and_keep_the_task() {
    let notes: String =
        (0..1100).map(|line| format!("note {line}: {}\n", "some words ".repeat(4))).collect();
    let scene = Scene::new(&[("notes.txt", &notes)]).settings("max_turns = 2000");
    let mut opening = write("log.txt", "started");
    opening["text"] = json!("1. Read the notes\n2. Report");
    let steps = (1..1000)
        .map(|step| call("read", json!({ "path": "notes.txt", "start": step, "end": step + 7 })));
    let model = mock([json!("Noted."), opening].into_iter().chain(steps).chain([json!("Done.")]));
    let mut agent = Agent::new(scene.toolkit(), model.clone() as Arc<dyn Model>);
    assert!(agent.run(Task::new(TASK)).await.success);
    assert!(agent.run(Task::new("Go on, but quietly.").with_test("echo fine")).await.success);

    let requests = model.requests();
    assert!(
        requests.iter().all(|request| size(request) + request.max_tokens <= 8192
            && request.tools == requests[0].tools)
    );
    let breaks =
        requests.windows(2).filter(|pair| !pair[1].messages.starts_with(&pair[0].messages)).count();
    let compacted = |event: &Event| {
        if let Event::Compacted { after, .. } = event { Some(*after) } else { None }
    };
    let sizes: Vec<_> = scene.events.lock().unwrap().iter().filter_map(compacted).collect();
    assert!(
        breaks == sizes.len() && breaks < 100 && sizes.iter().all(|&after| after <= 8192 / 3),
        "{breaks} {sizes:?}"
    );

    let last = json!(requests.last().unwrap().messages).to_string();
    for kept in [
        TASK,
        "Go on, but quietly.",
        "1. Read the notes\\n2. Report",
        "Changed files: log.txt",
        "`echo fine` passed",
        "- read notes.txt",
        "note 1005",
    ] {
        assert!(last.contains(kept), "{kept} is missing from {last}");
    }
}

#[tokio::test]
async fn a_conversation_of_many_requests_keeps_the_latest_ones() {
    let scene = Scene::new(&[]).settings("mode = 'tools'");
    let model = mock(std::iter::repeat_n(json!("It is so."), 60));
    let mut agent = Agent::new(scene.toolkit(), model.clone() as Arc<dyn Model>);
    let request = |number| format!("Explain point {number}, {}", "and say why ".repeat(80));
    for number in 0..60 {
        let outcome = agent.run(Task::new(request(number))).await;
        assert!(outcome.success, "{number}: {outcome:?}");
    }
    let last = json!(model.requests().last().unwrap().messages).to_string();
    let has = |number| last.contains(request(number).trim());
    assert_eq!([0, 57, 58, 59].map(has), [false, true, true, true]);
}

#[tokio::test]
async fn a_window_too_small_for_the_task_ends_with_the_size_that_it_needs() {
    let scene = Scene::new(&[("a.txt", &"text\n".repeat(400))]);
    let steps = (1..20).map(|start| call("read", json!({ "path": "a.txt", "start": start })));
    let model = Arc::new(Mock::new(steps).unwrap().with_window(2048));
    let task = Task::new("Explain this").with_attachment("word ".repeat(600));
    let outcome = Agent::new(scene.toolkit(), model.clone() as Arc<dyn Model>).run(task).await;
    assert!(
        outcome.error.unwrap().hint.starts_with("use a window of") && model.requests().len() < 4
    );
}

#[tokio::test]
async fn results_that_the_model_has_not_seen_survive_a_compaction() {
    let rows: String =
        (0..900).map(|row| format!("{row},{},{}\n", row * 7919, row * 104_729)).collect();
    let scene = Scene::new(&[("a.csv", &rows)]);
    let reads = |turn: usize| {
        let read = |part: usize| json!({ "tool": "read", "args": { "path": "a.csv", "start": turn * 10 + part + 1 } });
        json!({ "calls": (0..4).map(read).collect::<Vec<_>>() })
    };
    let (outcome, model) =
        scene.run(Task::new("Look around"), (0..6).map(reads).chain([json!("Done.")])).await;
    assert!(outcome.success, "{outcome:?}");
    for turn in 1..=6 {
        let first_row = (turn - 1) * 10 + 3;
        assert!(
            last_message(&model, turn).starts_with(&format!("{first_row},"))
                && size(&model.requests()[turn]) < 8192
        );
    }
}
