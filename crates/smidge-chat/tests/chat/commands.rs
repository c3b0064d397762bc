use serde_json::json;
use smidge_chat::slash_commands;
use smidge_protocol::{Answer, Command, Permissions};

use crate::scene::{FREE, Scene, call, write};

#[tokio::test(flavor = "multi_thread")]
async fn help_lists_every_command_and_a_wrong_one_says_what_to_do() {
    let scene = Scene::new(FREE, [json!("A path.")]).await;
    for text in ["/HELP", "/nope", "/mode fast", "/new thing", "/etc/hosts is what?", "/stats"] {
        scene.say(text).await;
    }
    slash_commands().iter().for_each(|command| scene.shows(&format!("- `/{}", command.name)));
    for text in ["no command /nope", "one of auto, tools, guided", "takes nothing", "Requests: 1"] {
        scene.shows(text);
    }
    let mut follower = scene.chat.follow();
    scene.submit("/quit");
    while follower.next().await.is_some() {}
}

#[tokio::test(flavor = "multi_thread")]
async fn settings_change_under_the_same_conversation() {
    let replies = [json!("Blue."), write("a.txt", "two\n"), json!("I cannot.")];
    let scene = Scene::new(FREE, replies).await;
    for text in ["What colour?", "/model broken", "/permissions Read-Only", "Is it now?"] {
        scene.say(text).await;
    }
    scene.shows("note it is broken");
    assert!(scene.prompt().contains("Blue.") && scene.read("a.txt") == "one\n");
    assert_eq!(scene.chat.status().permissions, Some(Permissions::ReadOnly));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_test_command_is_set_run_and_taken_off() {
    let scene = Scene::new(FREE, []).await;
    scene.say("/test 'test ${MISSING:-1} = 2'").await;
    scene.say("/test").await;
    scene.shows("`test ${MISSING:-1} = 2` fails");
    scene.say("/test off").await;
    assert_eq!(scene.chat.status().test, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plan_is_carried_out_once_accepted_and_forgotten_once_stopped() {
    let plan = json!("1. Rewrite a.txt");
    let replies = [plan.clone(), write("a.txt", "two\n"), json!("Done."), plan, json!("Noon.")];
    let scene = Scene::new(FREE, replies).await;
    scene.submit("/plan Change a.txt");
    assert_eq!(scene.question().await.question.detail, "1. Rewrite a.txt");
    scene.answer(Answer::Once).await;
    scene.idle().await;
    assert_eq!(scene.read("a.txt"), "two\n");

    scene.submit("/plan Change a.txt again");
    scene.question().await;
    scene.command(Command::Stop).await;
    scene.say("What time is it?").await;
    scene.shows("reply Noon.");
}

#[tokio::test(flavor = "multi_thread")]
async fn compacting_shortens_what_the_model_gets() {
    let read = call("read", json!({ "path": "a.txt" }));
    let scene = Scene::new(FREE, [read, json!("Words."), json!("Yes.")]).await;
    scene.write("a.txt", &"many words\n".repeat(300));
    for text in ["What is in a.txt?", "/compact", "Are you sure?"] {
        scene.say(text).await;
    }
    scene.shows("compacted the conversation");
    assert!(scene.prompt().contains("What is in a.txt?") && !scene.prompt().contains("many words"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_programs_benchmarks_are_listed() {
    let scene = Scene::new(FREE, []).await;
    scene.say("/bench").await;
    scene.shows("- `/bench golden`");
    scene.say("/bench golden 2").await;
    scene.shows("this program has no benchmarks");
}
