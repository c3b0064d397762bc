use std::sync::Arc;

use serde_json::json;
use smidge_agent::{Agent, Event, Model, Task};
use smidge_protocol::{Answer, Stop};

use crate::scene::*;

const PLAN: &str = "1. I will edit calc.py to multiply.";

fn planned(task: Task) -> Task {
    let mut task = task;
    task.plan = true;
    task
}

#[tokio::test]
async fn nothing_changes_before_the_plan_is_accepted_at_any_level() {
    for level in ["workspace", "full"] {
        let scene = Scene::with_bug().settings(&format!("permissions = '{level}'"));
        let model = mock([
            write("calc.py", FIXED),
            call("shell", json!({ "command": "touch by-command" })),
            json!(PLAN),
            write("calc.py", FIXED),
            json!("Done."),
        ]);
        let mut agent = Agent::new(scene.toolkit(), model.clone() as Arc<dyn Model>);
        let task =
            Task::new("Fix the failing test").with_test(format!("touch by-test; {UNITTEST}"));
        let outcome = agent.run(planned(task)).await;
        assert_eq!((outcome.stop, outcome.exit_status()), (Stop::Planned, 1), "{outcome:?}");
        assert!(last_message(&model, 2).contains("until the plan is accepted"));
        assert!(
            std::fs::read_dir(&scene.root).unwrap().count() == 2 && scene.read("calc.py") == BUGGY
        );
        let has_plan =
            |event: &Event| matches!(event, Event::PlanProposed(plan) if plan.text == PLAN);
        assert!(scene.events.lock().unwrap().iter().any(has_plan));

        let outcome = agent.run(Task::new("Yes, go ahead")).await;
        assert!(outcome.verified && outcome.plan.is_none(), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_person_refuses_with_a_reason_and_accepts_the_next_plan() {
    let person = Person::answering([Answer::No { reason: "Use a shift".into() }, Answer::Once]);
    let (scene, better) = (Scene::with_bug(), "1. Shift in calc.py.");
    let model = mock([json!(PLAN), json!(better), write("calc.py", FIXED), json!("Done.")]);
    let mut agent =
        Agent::new(scene.toolkit().with_approver(person.clone()), model.clone() as Arc<dyn Model>);
    assert!(agent.run(planned(fix_task())).await.verified);
    let asked: Vec<_> = person.asked.lock().unwrap().iter().map(|it| it.detail.clone()).collect();
    assert!(asked == [PLAN, better] && last_message(&model, 1).starts_with("Use a shift"));
    let events = scene.events.lock().unwrap();
    assert_eq!(events.iter().filter(|event| matches!(event, Event::Result(_))).count(), 1);
}

#[tokio::test]
async fn other_words_keep_it_read_only_and_no_drops_the_plan() {
    let scene = Scene::with_bug();
    let empty = json!("");
    let model = mock([json!(PLAN), write("calc.py", FIXED), empty.clone(), empty.clone(), empty]);
    let mut agent = Agent::new(scene.toolkit(), model as Arc<dyn Model>);
    assert_eq!(agent.run(planned(Task::new("Make double multiply"))).await.exit_status(), 0);
    let outcome = agent.run(Task::new("yes, but add a docstring")).await;
    assert!(outcome.stop == Stop::Stalled && outcome.plan.is_some(), "{outcome:?}");
    let outcome = agent.run(Task::new("no")).await;
    assert!(!outcome.success && outcome.plan.is_none() && scene.read("calc.py") == BUGGY);
}

#[tokio::test]
async fn a_guided_plan_names_the_suspects_or_the_files() {
    for (task, step) in [
        (fix_task(), "calc.py:1 double"),
        (Task::new("Make double in calc.py multiply"), "Change calc.py"),
    ] {
        let scene = Scene::with_bug().settings("mode = 'guided'");
        let mut agent = Agent::new(scene.toolkit(), mock(vec![code(FIXED); 4]) as Arc<dyn Model>);
        let outcome = agent.run(planned(task)).await;
        assert!(outcome.summary.contains(step) && scene.read("calc.py") == BUGGY, "{outcome:?}");
        assert!(agent.run(Task::new("yes")).await.success && scene.read("calc.py") == FIXED);
    }
}

#[tokio::test]
async fn tests_that_write_in_the_workspace_leave_no_trace_in_a_plan() {
    let scene = Scene::with_bug().settings("mode = 'guided'");
    let task = Task::new("Fix the failing test").with_test(format!("touch made.txt && {UNITTEST}"));
    let mut agent = Agent::new(scene.toolkit(), mock(vec![code(FIXED); 4]) as Arc<dyn Model>);
    let outcome = agent.run(planned(task)).await;
    assert!(
        outcome.summary.contains("double") && scene.read("made.txt") == "(missing)",
        "{outcome:?}"
    );
    assert!(agent.run(Task::new("yes")).await.verified);
}
