use serde_json::json;
use smidge_chat::UPLOADS;
use smidge_protocol::view::{Body, FileChange};
use smidge_protocol::{Answer, Command};

use crate::scene::{FREE, Scene, call, never, write};

#[tokio::test(flavor = "multi_thread")]
async fn a_change_is_shown_approved_and_concluded() {
    let done = json!({ "thinking": "Hm.", "text": "Done." });
    let scene = Scene::new("permissions = 'ask'", [write("a.txt", "two\n"), done]).await;
    scene.submit("Change a.txt");
    let (before, after) = (Some("one\n".into()), Some("two\n".into()));
    assert_eq!(scene.question().await.files, [FileChange { path: "a.txt".into(), before, after }]);
    scene.answer(Answer::Once).await;
    scene.idle().await;
    assert_eq!(
        scene.lines(),
        [
            "> Change a.txt",
            "write a.txt Some(true)",
            "thinking Hm.",
            "reply Done.",
            "diff --- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-one\n+two\n",
            "result No test checked this."
        ]
    );
    let status = scene.chat.status();
    assert!(scene.items().iter().all(|item| item.settled) && !status.is_working);
    assert!((1..status.figures.usage.prompt_tokens).contains(&status.figures.context_used));
    assert_eq!((status.calls_for_attention, status.figures.window), (2, 8192));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stored_conversation_looks_as_it_did_and_costs_a_follower_nothing_more() {
    let replies =
        [call("read", json!({ "path": "b.txt" })), json!("It is missing."), json!("Yes.")];
    let scene = Scene::new(FREE, replies).await;
    scene.say("What is in b.txt?").await;
    let (live, conversation) = (scene.lines(), scene.chat.status().conversation);
    scene.say("/new").await;
    assert!(scene.lines().is_empty() && scene.chat.status().conversation.is_empty());
    scene.command(Command::Open { conversation: conversation.clone() }).await;
    assert_eq!(scene.lines(), live);

    let mut follower = scene.chat.follow();
    assert!(follower.next().await.unwrap().reset);
    scene.say("Are you sure?").await;
    let update = follower.next().await.unwrap();
    assert_eq!((update.reset, update.items.len()), (false, 3));
    assert!(scene.prompt().contains("It is missing."));

    scene.command(Command::Forget { conversation }).await;
    assert!(scene.lines().is_empty() && scene.chat.conversations().unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_stored_until_there_is_a_request() {
    let scene = Scene::new("model = 'broken'", []).await;
    for text in ["/help", "!true", "/new"] {
        scene.say(text).await;
    }
    assert_eq!(scene.sessions.list(None).unwrap(), []);
    scene.say("Change a.txt").await;
    scene.shows("result it is broken");
    assert_eq!(scene.chat.conversations().unwrap()[0].requests, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn stop_keeps_the_work_and_empties_the_queue() {
    let scene = Scene::new(FREE, [write("a.txt", "two\n"), never()]).await;
    scene.submit("Change a.txt");
    scene.until(|_| (scene.model.requests().len() == 2).then_some(())).await;
    scene.submit("And b.txt");
    assert_eq!(scene.chat.status().queue[0].text, "And b.txt");
    scene.command(Command::Stop).await;
    scene.shows("`/undo` takes them back");
    assert_eq!((scene.read("a.txt").as_str(), scene.model.requests().len()), ("two\n", 2));
    assert_eq!(scene.chat.status().doing, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_download_waits_for_a_yes() {
    let scene = Scene::starting("model = 'large'", true, [json!("Hello.")]);
    let asking = scene.question().await;
    assert_eq!((&*asking.question.title, asking.takes_reason), ("download large (2.5 GB)", false));
    scene.submit("Typed early");
    scene.answer(Answer::No { reason: String::new() }).await;
    scene.idle().await;
    assert_eq!(scene.chat.status().figures.window, 0);
    assert_eq!(scene.unsent(), ["Typed early"]);
    scene.submit("hi");
    scene.answer(Answer::Once).await;
    scene.idle().await;
    scene.shows("reply Hello.");
}

#[tokio::test(flavor = "multi_thread")]
async fn another_model_can_be_chosen_in_place_of_an_answer() {
    let scene = Scene::starting("model = 'large'", true, []);
    scene.question().await;
    scene.say("/model small").await;
    scene.shows("The model is now mock.");
}

#[tokio::test(flavor = "multi_thread")]
async fn common_slips_are_named() {
    let scene = Scene::new(FREE, [json!("So."), json!("So.")]).await;
    for text in ["!cd ..", "!cd . && ls", "Is @b.txt like @a.txt?", "What is @pytest.fixture?"] {
        scene.say(text).await;
    }
    let mut notes = scene.lines();
    notes.retain(|line| line.starts_with("note"));
    assert_eq!(notes.len(), 2, "{notes:#?}");
    assert!(notes[0].contains("!cd FOLDER && ") && notes[1].contains("b.txt is not attached"));
    scene.say("/clear").await;
    assert!(scene.lines().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commands_output_goes_with_the_next_request_unless_it_is_private() {
    let scene = Scene::new("permissions = 'ask'", [json!("So it is.")]).await;
    scene.say("!echo $((40 + 2)) | tee made.txt").await;
    scene.say("/undo").await;
    assert_eq!(scene.read("made.txt"), "(missing)");
    scene.say("!!echo $((70 + 7))").await;
    scene.say("What was that?").await;
    let prompt = scene.prompt();
    assert!(prompt.contains(r"`:\n42") && !prompt.contains("77"), "{prompt}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_shows_its_lines_while_it_runs_and_keeps_them_when_stopped() {
    let scene = Scene::new(FREE, []).await;
    scene.write(".env", "API_TOKEN=q7Lw92mzX41pTb\n");
    scene.write("parts", "q7Lw92m\nzX41pTb\n");
    scene.submit(r"!seq 20000; tr -d '\n' < parts; echo ' so far'; head -c 7 parts; sleep 600");
    let output = || match &scene.items().last()?.body {
        Body::Call(call) => Some(call.output.clone()),
        _ => None,
    };
    let live = scene.until(|_| output().filter(|it| it.ends_with(" so far"))).await;
    assert!(live.len() < 5000 && live.contains("\n20000\n") && !live.contains("q7Lw"), "{live}");
    scene.command(Command::Stop).await;
    assert_eq!(output(), Some(live + "\nStopped."));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_leaves_a_small_item() {
    let scene = Scene::new(FREE, []).await;
    scene.say("!yes | head -c 100000000").await;
    let Body::Call(call) = &scene.items()[1].body.clone() else { panic!("{:?}", scene.lines()) };
    assert!(call.ok == Some(true) && call.output.len() < 30_000);
    assert!(call.output.contains("\n[999"), "nearly all of it is left out");
}

#[tokio::test(flavor = "multi_thread")]
async fn named_and_uploaded_files_reach_the_model() {
    let scene = Scene::new(FREE, [json!("Numbers.")]).await;
    let first = scene.chat.upload("../my notes.txt", "first".into()).await.unwrap();
    let second = scene.chat.upload("my notes.txt", "second".into()).await.unwrap();
    assert_eq!(
        [&first, &second],
        [&format!("{UPLOADS}/my_notes.txt"), &format!("{UPLOADS}/my_notes-2.txt")]
    );
    assert!(scene.chat.image(&first).is_err() && scene.chat.image("../x.png").is_err());
    let text = "What is in @a.txt? Ask me@a.txt or @nobody.".into();
    scene.command(Command::Submit { text, files: vec![second.clone()], queue: false }).await;
    assert!(
        matches!(&scene.items()[0].body, Body::User { files, .. } if *files == [second, "a.txt".into()])
    );
    let prompt = scene.prompt();
    assert!(prompt.contains(r"a.txt:\none") && prompt.contains(r"-2.txt:\nsecond"), "{prompt}");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_uploaded_image_is_seen_and_shown_once() {
    let path = format!("{UPLOADS}/my_sign.png");
    let again = call("use", json!({ "tool": "image_ask", "args": { "path": path } }));
    let replies = [json!("A sign."), again, json!("It says HARBOR."), json!("A harbor's sign.")];
    let scene = Scene::new(FREE, replies).await;
    let sign = include_bytes!("../../../smidge-model/tests/providers/fixtures/sign.png");
    let files = vec![scene.chat.upload("my sign.png", sign.to_vec()).await.unwrap()];
    scene.command(Command::Submit { text: "What is this?".into(), files, queue: false }).await;

    let requests = scene.model.requests();
    let has_image: Vec<_> = requests.iter().map(|request| request.image.is_some()).collect();
    assert_eq!(has_image, [true, false, true, false]);
    assert_eq!(json!(requests[0].messages)[0]["text"], "What is this?");
    assert!(scene.prompt().contains("A sign.") && !scene.prompt().contains("is an image"));
    let shows_it = |body: &Body| match body {
        Body::User { files, .. } => files.contains(&path),
        other => *other == Body::Image { path: path.clone() },
    };
    let times_shown = || scene.items().iter().filter(|item| shows_it(&item.body)).count();
    assert_eq!(times_shown(), 1);

    let conversation = scene.chat.status().conversation;
    scene.command(Command::New).await;
    scene.command(Command::Open { conversation }).await;
    assert_eq!(times_shown(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn guided_search_shows_its_suspects_and_verdicts() {
    let code = |body: &str| json!(format!("```python\ndef double(x):\n    return {body}\n```"));
    let settings = format!("{FREE}\nmode = 'guided'\ntest = 'python3 -m unittest'");
    let scene = Scene::new(&settings, [code("x + 3"), code("x * 2")]).await;
    scene.write("calc.py", "def double(x):\n    return x + 2\n");
    scene.write("test_calc.py", "import unittest\nfrom calc import double\n\nclass T(unittest.TestCase):\n    def test_five(self):\n        self.assertEqual(double(5), 10)\n");
    scene.say("Fix the failing test").await;
    let mut steps = scene.lines();
    steps.retain(|line| line.starts_with("search") || line.starts_with("note `python3"));
    let ends = ["unittest` fails", "for calc.py:1 double passes", "unittest` passes"];
    assert!(steps.len() == 3 && steps.iter().zip(ends).all(|(a, b)| a.contains(b)), "{steps:#?}");
    scene.shows("The tests failed before, and pass now.");
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_arguments_and_files_are_completed() {
    let scene = Scene::new(FREE, []).await;
    scene.write("long name.rs", "");
    scene.write(".env", "");
    let complete = async |text: &str| {
        let found = scene.chat.complete(text, text.len()).await.into_iter();
        found.map(|it| format!("{}{}", &text[..it.range.start], it.text)).collect::<Vec<_>>()
    };
    assert_eq!(complete("/mod").await, ["/model", "/mode"]);
    assert_eq!(complete("/mode G").await, ["/mode guided"]);
    assert_eq!(complete("é @lnrs").await, ["é @\"long name.rs\""]);
    assert_eq!(complete("@").await, ["@a.txt", "@\"long name.rs\""]);
    assert_eq!(complete("a /mod").await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_packs_calls_are_shown_as_the_core_tools_live_and_when_stored() {
    let patch = "*** Begin Patch\n*** Update File: a.txt\n-one\n+two\n*** End Patch";
    for (pack, call, shown) in [
        ("claude", call("Read", json!({ "file_path": "a.txt" })), "read a.txt"),
        ("claude", call("Grep", json!({ "path": "a.txt", "pattern": "one" })), "search one"),
        ("claude", call("Bash", json!({ "description": "List", "command": "ls" })), "shell ls"),
        ("codex", call("apply_patch", json!({ "input": patch })), "edit a.txt"),
    ] {
        let scene = Scene::new(&format!("pack = '{pack}'\n{FREE}"), [call, json!("So.")]).await;
        scene.say("See to a.txt").await;
        let (live, conversation) = (scene.lines(), scene.chat.status().conversation);
        scene.say("/new").await;
        scene.command(Command::Open { conversation }).await;
        let shown = format!("{shown} Some(true)");
        assert!(live.contains(&shown) && scene.lines().contains(&shown), "{live:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn guided_mode_gets_attached_files_and_says_which_were_cut_or_missing() {
    let scene = Scene::new("mode = 'guided'", [json!("Plums.")]).await;
    let upload = scene.chat.upload("cafe\u{301} हिन्दी.txt", "buy plums".into()).await.unwrap();
    assert_eq!(upload, format!("{UPLOADS}/café_हिन्दी.txt"));
    scene.write(".gitignore", "*.log\n");
    scene.write("long.log", &"the fuse blew\n".repeat(9000));
    let text = "What does it say?\nAnd @long.log or @gone.txt?".into();
    scene.command(Command::Submit { text, files: vec![upload], queue: false }).await;
    assert!(scene.prompt().contains("buy plums") && scene.prompt().contains("the fuse blew"));
    scene.shows("long.log is long, so only a part");
    scene.shows("gone.txt is not attached");
}
