use serde_json::json;
use smidge_protocol::view::ShellTab;
use smidge_protocol::{Answer, Command};

use crate::scene::{FREE, Scene, call, never, write};

#[tokio::test(flavor = "multi_thread")]
async fn a_message_steers_the_next_turn_and_a_queued_one_waits() {
    let replies = [write("a.txt", "two\n"), json!("Done."), json!("Because.")];
    let scene = Scene::new("permissions = 'ask'", replies).await;
    scene.submit("Change a.txt");
    scene.question().await;
    scene.chat.send(Command::Submit { text: "Why?".into(), files: Vec::new(), queue: true });
    scene.submit("Be brief.");
    scene.answer(Answer::Once).await;
    scene.idle().await;
    let second = json!(scene.model.requests()[1].messages).to_string();
    assert!(second.contains("Be brief.") && !second.contains("Why?"));
    let said: Vec<_> = scene.lines().into_iter().filter(|it| it.starts_with(['>', 'r'])).collect();
    assert_eq!(
        said[1..5],
        ["> Be brief.", "reply Done.", "result No test checked this.", "> Why?"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_model_is_told_once_of_a_file_that_the_user_saved() {
    let read = call("read", json!({ "path": "a.txt" }));
    let replies = [read, write("b.txt", "b\n"), json!("Done."), json!("No."), json!("No.")];
    let scene = Scene::new("permissions = 'ask'", replies).await;
    let told = || scene.prompt().matches("since you saw them: a.txt.").count();
    scene.submit("Create b.txt");
    scene.question().await;
    scene.write("a.txt", "mine\n");
    scene.answer(Answer::Once).await;
    scene.idle().await;
    assert_eq!(told(), 1);
    scene.say("Is there more?").await;
    assert_eq!(told(), 1);
    scene.write("a.txt", "mine again\n");
    scene.say("Is there more?").await;
    assert_eq!(told(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shell_is_asked_about_during_work_and_outlasts_other_settings() {
    let args = json!({ "name": "web", "command": "echo port 8123; exec sleep 600" });
    let start = call("use", json!({ "tool": "shell_start", "args": args }));
    let scene = Scene::new(FREE, [start, never(), json!("On 8123.")]).await;
    scene.submit("Start the server");
    scene.until(|_| (scene.model.requests().len() == 2).then_some(())).await;
    scene.submit("Which port is the server on?");
    scene.until(|_| scene.lines().contains(&"reply On 8123.".into()).then_some(())).await;
    assert!(scene.prompt().contains("port 8123") && scene.chat.status().queue.is_empty());
    scene.command(Command::Stop).await;

    for text in ["/permissions full", "/model other", "/mode guided", "/permissions ask"] {
        scene.say(text).await;
    }
    assert!(scene.chat.status().shells[0].is_running);
    scene.command(Command::ClearShell { name: "web".into() }).await;
    assert_eq!(scene.chat.shell_output("web", 0, 100).unwrap().lines, "");
    scene.command(Command::KillShell { name: "web".into() }).await;
    let tab = &scene.chat.status().shells[0];
    assert_eq!((tab.state.as_str(), tab.clearings), ("stopped", 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn in_guided_mode_a_message_waits_and_runs_next() {
    let replies = [json!("touch made.txt")];
    let scene = Scene::new("permissions = 'ask'\nmode = 'guided'", replies).await;
    scene.submit("Run a command that makes a file");
    scene.question().await;
    scene.submit("hi");
    scene.answer(Answer::Once).await;
    scene.idle().await;
    assert_eq!(
        scene.lines()[2..5],
        ["shell touch made.txt Some(true)", "result No test checked this.", "> hi"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_in_the_background_counts_as_running() {
    for level in ["workspace", "full"] {
        let args = json!({ "name": "web", "command": "sleep 600 &" });
        let start = call("use", json!({ "tool": "shell_start", "args": args }));
        let scene = Scene::new(&format!("permissions = '{level}'"), [start, json!("Up.")]).await;
        scene.say("Start the server").await;
        let is = |it: &ShellTab| it.is_running && it.state == "running in the background";
        scene.until(|status| status.shells.first().is_some_and(is).then_some(())).await;
        scene.command(Command::KillShell { name: "web".into() }).await;
        assert!(!scene.chat.status().shells[0].is_running);
        scene.command(Command::CloseShell { name: "web".into() }).await;
        assert_eq!(scene.chat.status().shells, []);
    }
}
