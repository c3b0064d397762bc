use serde_json::json;
use smidge_protocol::{Answer, Command};

use crate::scene::{FREE, Scene, call, never, write};

/// Two requests, each of which changes a file, and the first item of the second.
async fn after_two_changes(keeps_sessions: bool) -> (Scene, u64) {
    let replies = [
        write("a.txt", "two\n"),
        json!("First."),
        write("b.txt", "b\n"),
        json!("Second."),
        json!("Third."),
    ];
    let scene = Scene::starting(FREE, keeps_sessions, replies);
    scene.say("Change a.txt").await;
    let item = scene.items().last().unwrap().id + 1;
    scene.say("Create b.txt").await;
    (scene, item)
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_replaces_a_request_and_can_restore_its_files() {
    for keeps_sessions in [true, false] {
        let (scene, item) = after_two_changes(keeps_sessions).await;
        assert_eq!(scene.chat.restorable(item + 1), ["b.txt"]);
        scene.command(Command::Edit { item, text: "Why?".into(), restore_files: true }).await;
        assert_eq!([scene.read("a.txt"), scene.read("b.txt")], ["two\n", "(missing)"]);
        let prompt = scene.prompt();
        assert!(prompt.contains("First.") && !prompt.contains("Second."), "{prompt}");
        assert!(!scene.lines().contains(&"reply Second.".into()));
        assert_eq!(scene.sessions.list(None).unwrap().len(), usize::from(keeps_sessions));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn regenerating_asks_the_same_again_and_leaves_the_files() {
    let (scene, item) = after_two_changes(true).await;
    scene.command(Command::Regenerate { item: item + 2, restore_files: false }).await;
    assert_eq!(scene.prompt().matches("Create b.txt").count(), 1);
    assert_eq!(scene.read("b.txt"), "b\n");
    scene.command(Command::Delete { item, restore_files: true }).await;
    scene.shows("that is no part of a request");
}

#[tokio::test(flavor = "multi_thread")]
async fn deleting_in_a_reopened_conversation_spares_the_users_own_change() {
    let (scene, _) = after_two_changes(true).await;
    let conversation = scene.chat.status().conversation;
    scene.command(Command::New).await;
    scene.say(&format!("/resume {conversation}")).await;
    scene.write("b.txt", "mine\n");
    scene.command(Command::Delete { item: scene.items()[0].id, restore_files: true }).await;
    assert_eq!([scene.read("a.txt"), scene.read("b.txt")], ["one\n", "mine\n"]);
    scene.shows("conflict: b.txt");
    assert_eq!(scene.sessions.read(&conversation).unwrap().request_count(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn after_going_back_the_model_hears_only_of_files_that_differ_from_what_it_read() {
    for restore_files in [true, false] {
        let read = call("read", json!({ "path": "a.txt" }));
        let replies = [read, json!("One."), write("a.txt", "two\n"), json!("Done."), json!("So.")];
        let scene = Scene::new(FREE, replies).await;
        scene.say("What is in there?").await;
        let item = scene.items().last().unwrap().id + 1;
        scene.say("Change a.txt").await;
        scene.command(Command::Edit { item, text: "Why?".into(), restore_files }).await;
        assert_eq!(scene.prompt().contains("since you saw them: a.txt"), !restore_files);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_a_request_nor_its_steering_is_lost_by_going_back_to_the_other() {
    for (edits, expected) in [(true, "At length"), (false, "Briefly")] {
        let replies = [write("b.txt", "b\n"), json!("B."), json!("Again.")];
        let scene = Scene::new("permissions = 'ask'", replies).await;
        scene.submit("Pick one");
        scene.question().await;
        scene.submit("Briefly");
        scene.answer(Answer::Once).await;
        scene.idle().await;
        let at = scene.lines().iter().position(|line| line == "> Briefly").unwrap();
        let (item, restore_files) = (scene.items()[at].id, false);
        scene
            .command(match edits {
                true => Command::Edit { item, text: "At length".into(), restore_files },
                false => Command::Regenerate { item: item + 1, restore_files },
            })
            .await;
        assert_eq!(
            scene.lines()[..3],
            ["> Pick one", "write b.txt Some(true)", &format!("> {expected}")]
        );
        assert!(scene.prompt().contains(&format!(r"Pick one\n\n{expected}")));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn deleting_a_steer_takes_back_only_what_came_after_it() {
    let replies =
        [write("a.txt", "two\n"), write("a.txt", "three\n"), write("b.txt", "b\n"), json!("Done.")];
    let scene = Scene::new("permissions = 'ask'", replies).await;
    scene.submit("Change a.txt");
    scene.question().await;
    scene.submit("And b.txt");
    for _ in 0..3 {
        scene.answer(Answer::Once).await;
    }
    scene.idle().await;
    scene.command(Command::Delete { item: scene.item("> And b.txt"), restore_files: true }).await;
    assert_eq!([scene.read("a.txt"), scene.read("b.txt")], ["two\n", "(missing)"]);
    assert_eq!(scene.lines()[..2], ["> Change a.txt", "write a.txt Some(true)"]);
    scene
        .command(Command::Delete { item: scene.item("> Change a.txt"), restore_files: true })
        .await;
    assert_eq!(scene.read("a.txt"), "one\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_requests_files_are_offered_and_the_title_follows_an_edit() {
    let command = call("shell", json!({ "command": "echo c > c.txt" }));
    for restore_files in [true, false] {
        let replies = [write("a.txt", "two\n"), command.clone(), never(), json!("So.")];
        let scene = Scene::new(FREE, replies).await;
        scene.submit("Change a.txt");
        scene.until(|_| (scene.model.requests().len() == 3).then_some(())).await;
        let item = scene.items()[0].id;
        assert_eq!(scene.chat.restorable(item), ["a.txt", "c.txt"]);
        scene.command(Command::Edit { item, text: "Why?".into(), restore_files }).await;
        assert_eq!(scene.read("a.txt") == "one\n", restore_files);
        assert_eq!(scene.lines()[0].contains("keep their changes: a.txt, c.txt"), !restore_files);
        assert_eq!(scene.chat.conversations().unwrap()[0].first_request.as_deref(), Some("Why?"));
    }
}
