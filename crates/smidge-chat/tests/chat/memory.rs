use serde_json::json;
use smidge_protocol::Command;
use smidge_protocol::view::{Body, Step};

use crate::scene::{FREE, Scene, call};

#[tokio::test(flavor = "multi_thread")]
async fn skills_are_listed_completed_used_and_switched_off() {
    let scene = Scene::new(FREE, [json!("Done.")]).await;
    std::fs::create_dir_all(scene.root.join(".agents/skills")).unwrap();
    scene.write(".agents/skills/tidy.md", "Sort the *imports*.");
    for text in
        ["/skill", "/skill Tidy Look at a.txt", "/skill off tidy", "/skill tidy", "/skill x"]
    {
        scene.say(text).await;
    }
    assert!(scene.prompt().contains("Look at a.txt") && scene.prompt().contains("Sort the"));
    for text in ["`/skill tidy` (project) Sort the \\*imports", "/skill on tidy", "called `x`"] {
        scene.shows(text);
    }
    assert_eq!(scene.chat.complete("/skill t", 8).await[0].text, "tidy");
}

#[tokio::test(flavor = "multi_thread")]
async fn memories_are_shown_and_forgotten_and_goals_become_a_plan_that_outlasts_a_compaction() {
    let long = "words ".repeat(900);
    let replies =
        [json!("See a.txt."), json!(long), json!("So."), call("todo", json!({})), json!("Done.")];
    let scene = Scene::new("permissions = 'ask'", replies).await;
    for text in [
        "Remember that I use vim",
        "Remember the goal: add CI",
        "Remember the goal: add docs",
        "/memory done add",
        "/memory done ci",
        "/memory",
        "/memory forget VIM",
        "/goals",
        "Why?",
        "How?",
        "/compact",
        "What is left?",
    ] {
        scene.say(text).await;
    }
    for text in
        ["2 memories have", "- Profile: I use vim", "- Goal reached: add CI", "result Q: add docs"]
    {
        scene.shows(text);
    }
    let step = |text: &str, done| Step { text: text.into(), done };
    let plan = Body::Plan { steps: vec![step("add docs", false), step("add CI", true)] };
    assert!(scene.items().iter().any(|item| item.body == plan));
    assert_eq!(scene.prompt().matches("# To-do list\\n1. [ ] add docs").count(), 2);
    assert!(scene.prompt().contains("Earlier turns") && !scene.prompt().contains("- I use vim"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_to_do_list_is_shown_once_live_and_reopened() {
    let todo = |args| call("use", json!({ "tool": "todo", "args": args }));
    let replies = [todo(json!({ "steps": ["Look"] })), todo(json!({ "done": [5] })), json!("So.")];
    let scene = Scene::new(FREE, replies).await;
    scene.say("What goes on the to-do list?").await;
    let (live, conversation) = (scene.lines(), scene.chat.id());
    assert!(live[1].starts_with("Plan") && live[2] == "todo  Some(false)", "{live:#?}");
    scene.command(Command::New).await;
    scene.command(Command::Open { conversation }).await;
    assert_eq!(scene.lines(), live);
}
