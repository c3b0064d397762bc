use std::sync::Arc;

use serde_json::{Value, json};
use smidge_agent::{Agent, Event, Events, Model, Task};
use smidge_protocol::Stop;
use smidge_workspace::history::Which;

use crate::scene::*;

const WRONG: &str = "def double(x):\n    return 'a wrong turn'\n";

/// Replies that do `work` and then stall.
fn stalling(work: impl IntoIterator<Item = Value>) -> Vec<Value> {
    work.into_iter().chain(vec![json!("Done."); 3]).collect()
}

fn messy() -> Vec<Value> {
    let command = "mkdir junk && echo x > junk/file && rm notes.txt && chmod +x test_calc.py";
    stalling([write("calc.py", WRONG), call("shell", json!({ "command": command }))])
}

fn with_notes() -> Scene {
    Scene::new(&[("calc.py", BUGGY), ("test_calc.py", TESTS), ("notes.txt", "mine")])
}

fn undone_paths(scene: &Scene) -> Vec<String> {
    let report = scene.toolkit().history().undo(Which::Latest, false).unwrap();
    assert_eq!(report.conflicts, []);
    report.restored.iter().map(|restored| restored.path.display().to_string()).collect()
}

#[tokio::test]
async fn a_second_attempt_starts_from_the_first_ones_files_and_conversation() {
    let scene = with_notes().settings("attempts = 3");
    let edit = call("edit", json!({ "path": "calc.py", "old": "+", "new": "*" }));
    let (outcome, model) =
        scene.run(fix_task(), [messy(), vec![edit, json!("Done.")]].concat()).await;
    assert!(outcome.verified && outcome.summary.contains("attempt 2 of 3"), "{outcome:?}");
    assert_eq!((outcome.changed_files, outcome.iterations), (vec!["calc.py".into()], 7));
    assert_eq!(model.requests()[5].messages, model.requests()[0].messages);
    assert!(scene.read("notes.txt") == "mine" && !scene.root.join("junk").exists());

    assert_eq!(undone_paths(&scene), ["calc.py"]);
    assert_eq!(scene.read("calc.py"), BUGGY);
    let toolkit = scene.toolkit();
    let aside = toolkit.history().list().unwrap().into_iter().find(|entry| entry.is_aside).unwrap();
    toolkit.history().undo(Which::Id(aside.id), false).unwrap();
    assert_eq!(scene.read("calc.py"), WRONG);
}

#[tokio::test]
async fn without_a_test_there_is_one_attempt_and_a_notice() {
    let scene = Scene::new(&[]).settings("attempts = 3");
    let (_, model) = scene.run(Task::new("Add a greeting"), vec![json!("Done."); 9]).await;
    let says_so =
        |event: &Event| matches!(event, Event::Notice { text } if text.contains("no test to pick"));
    assert!(model.requests().len() == 3 && scene.events.lock().unwrap().iter().any(says_so));
}

#[tokio::test]
async fn a_file_that_the_user_saved_meanwhile_prevents_the_restart() {
    let scene = Scene::with_bug().settings("attempts = 2");
    let (path, theirs) = (scene.root.join("calc.py"), format!("{WRONG}# mine\n"));
    let saved = theirs.clone();
    let toolkit = scene.toolkit().with_events(Events::new(move |event| {
        if matches!(event, Event::ToolResult { .. }) {
            std::fs::write(&path, &saved).unwrap();
        }
    }));
    let model = mock(stalling([write("calc.py", WRONG)]));
    let outcome = Agent::new(toolkit, model.clone() as Arc<dyn Model>).run(fix_task()).await;
    assert_eq!((outcome.stop, model.requests().len()), (Stop::Stalled, 4));
    assert_eq!(scene.read("calc.py"), theirs);
}

#[tokio::test]
async fn a_stalled_loop_hands_over_and_its_useless_changes_go() {
    let scene = with_notes();
    let (outcome, _) = scene.run(fix_task(), [messy(), vec![code(FIXED)]].concat()).await;
    assert!(outcome.verified && outcome.summary.starts_with("Fixed calc.py"), "{outcome:?}");
    assert_eq!([scene.read("calc.py"), scene.read("notes.txt")], [FIXED, "mine"]);
    assert_eq!(undone_paths(&scene), ["calc.py"]);

    let scene = Scene::with_bug().settings("mode = 'tools'");
    let (outcome, _) = scene.run(fix_task(), [stalling([]), vec![code(FIXED)]].concat()).await;
    assert_eq!(outcome.stop, Stop::Stalled);
}

#[tokio::test]
async fn the_search_builds_on_changes_that_helped() {
    let tests = format!("{TESTS}\n    def test_name(self):\n        import about\n");
    let scene = Scene::new(&[("calc.py", BUGGY), ("test_calc.py", &tests)]);
    let replies = [stalling([write("about.py", "NAME = 'calc'\n")]), vec![code(FIXED); 4]].concat();
    let (outcome, _) = scene.run(fix_task(), replies).await;
    assert!(outcome.verified, "{outcome:?}");
    assert_eq!(undone_paths(&scene), ["about.py", "calc.py"]);
}

#[tokio::test]
async fn a_search_that_fails_or_is_stopped_gives_the_loops_changes_back() {
    for (last, stop) in
        [(json!(""), Stop::Stalled), (json!({ "delay_ms": 600_000 }), Stop::Cancelled)]
    {
        let (scene, task) = (with_notes(), fix_task());
        let cancel = task.cancel.clone();
        let toolkit = scene.toolkit().with_events(Events::new(move |event| {
            if stop == Stop::Cancelled && matches!(event, Event::Suspects { .. }) {
                cancel.cancel();
            }
        }));
        let model = mock([messy(), vec![last]].concat());
        let outcome = Agent::new(toolkit, model as Arc<dyn Model>).run(task).await;
        assert_eq!((outcome.stop, scene.read("calc.py")), (stop, WRONG.into()));
        assert_eq!(outcome.changed_files, ["calc.py", "junk/file", "notes.txt"]);
        assert_eq!(
            undone_paths(&scene),
            ["calc.py", "junk", "junk/file", "notes.txt", "test_calc.py"]
        );
        assert_eq!([scene.read("calc.py"), scene.read("notes.txt")], [BUGGY, "mine"]);
    }
}
