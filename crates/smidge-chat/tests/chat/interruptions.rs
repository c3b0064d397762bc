use serde_json::json;
use smidge_protocol::{Answer, Command, Message};

use crate::scene::{FREE, Scene, never, write};

async fn asked(scene: &Scene, times: usize) {
    scene.until(|_| (scene.model.requests().len() == times).then_some(())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_model_is_told_that_a_request_was_cancelled_also_after_a_restart() {
    for restarts in [false, true] {
        let mut scene = Scene::new(FREE, [never(), json!("Noon.")]).await;
        scene.submit("Delete all the tests");
        asked(&scene, 1).await;
        scene.command(Command::Stop).await;
        if restarts {
            scene.restart().await;
        }
        scene.say("What time is it?").await;
        let messages = scene.model.requests().pop().unwrap().messages;
        let [.., Message::User { text: first }, Message::Assistant(_), Message::User { text }] =
            &messages[..]
        else {
            panic!("{messages:#?}")
        };
        assert!(first.contains("Delete all") && text.contains("cancelled the request above"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn trying_again_counts_what_the_interrupted_try_changed_and_keeps_its_test() {
    let mut scene = Scene::new(FREE, [write("a.txt", "two\n"), never(), json!("Done.")]).await;
    scene.say("/test grep -q two a.txt").await;
    scene.submit("Change a.txt");
    asked(&scene, 2).await;
    scene.restart().await;
    scene.say("try again").await;
    let result = scene.lines().pop().unwrap();
    assert!(result.contains("`grep -q two a.txt` passes"), "{:#?}", scene.lines());
}

#[tokio::test(flavor = "multi_thread")]
async fn what_waits_comes_back_with_its_files() {
    for way in ["stop", "delete", "new", "restart"] {
        let mut scene = Scene::new(FREE, [never()]).await;
        scene.submit("Change a.txt");
        asked(&scene, 1).await;
        scene.submit("Briefly");
        for text in ["Later", "Never"] {
            scene.chat.send(Command::Submit {
                text: text.into(),
                files: vec!["a.txt".into()],
                queue: true,
            });
        }
        scene.chat.send(Command::Unqueue { id: scene.chat.status().queue[2].id });
        match way {
            "stop" => scene.command(Command::Stop).await,
            "delete" => {
                scene
                    .command(Command::Delete { item: scene.items()[0].id, restore_files: true })
                    .await
            }
            "new" => scene.command(Command::New).await,
            _ => scene.restart().await,
        }
        assert_eq!(scene.unsent(), ["Briefly", "Later + a.txt"], "{way}");
        scene.restart().await;
        assert_eq!(scene.unsent(), [""; 0], "{way}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_be_sent_comes_back_and_the_warning_goes_with_the_next_message() {
    let scene = Scene::new(FREE, []).await;
    let huge = "x".repeat(5 << 20);
    scene.say(&huge).await;
    scene.shows("larger than 4 MiB");
    scene
        .command(Command::Submit {
            text: "!true".into(),
            files: vec!["a.txt".into()],
            queue: false,
        })
        .await;
    assert_eq!(scene.lines(), ["> !true", "shell true Some(true)"]);
    assert!(scene.unsent() == [&huge, " + a.txt"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn read_only_holds_at_once() {
    let replies = [write("a.txt", "two\n"), write("b.txt", "b\n"), json!("I cannot.")];
    let scene = Scene::new("permissions = 'ask'", replies).await;
    scene.submit("Change a.txt");
    let id = scene.question().await.id;
    scene.submit("/permissions read-only");
    scene.command(Command::Answer { id, answer: Answer::Once }).await;
    assert_eq!([scene.read("a.txt"), scene.read("b.txt")], ["one\n", "(missing)"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_guided_fix_is_tried_again_with_the_reason() {
    let code = |body: &str| json!(format!("```python\ndef double(x):\n    return {body}\n```"));
    let settings = "permissions = 'ask'\nmode = 'guided'";
    let scene =
        Scene::new(settings, (0..12).map(|number| code(&format!("x * 2 + {number} - {number}"))))
            .await;
    scene.write("calc.py", "def double(x):\n    return x + 2\n");
    scene.submit("Change double in calc.py to return twice x");
    let first = scene.question().await;
    scene.answer(Answer::No { reason: "use sum()".into() }).await;
    let second = scene.until(|it| it.asking.filter(|it| it.id > first.id)).await;
    assert!(scene.prompt().contains("use sum()") && second.files != first.files);
    scene.answer(Answer::No { reason: String::new() }).await;
    scene.idle().await;
    assert!(!scene.lines().concat().contains("hint:"), "{:#?}", scene.lines());
}
