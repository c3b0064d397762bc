use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use smidge_agent::{Agent, Events, Model, Shells, Task, Toolkit};
use smidge_protocol::Answer;
use smidge_sandbox::Phase;
use smidge_tools::ToolOutput;
use smidge_workspace::history::Which;

use crate::scene::*;

const SERVER: &str = "echo serving on 4321; sleep 600";

fn named(name: &str, command: &str) -> Value {
    json!({ "name": name, "command": command })
}

async fn start(toolkit: &Toolkit, name: &str, command: &str) -> ToolOutput {
    call_once(toolkit, "shell_start", named(name, command)).await
}

async fn input(toolkit: &Toolkit, name: &str, text: &str) -> ToolOutput {
    call_once(toolkit, "shell_input", json!({ "name": name, "text": text })).await
}

async fn shows(shells: &Shells, text: &str) {
    let mut changes = shells.changes();
    let appears = async {
        while !shells.digest(4000).contains(text) {
            changes.changed().await.unwrap();
        }
    };
    tokio::time::timeout(Duration::from_secs(60), appears).await.expect(text);
}

#[tokio::test]
async fn five_shells_run_side_by_side_and_end_with_their_toolkit() {
    let scene = Scene::new(&[("sub/file", "")]);
    let toolkit = scene.toolkit();
    assert!(start(&toolkit, "one", SERVER).await.text.contains("is still running"));
    assert!(start(&toolkit, "One", "ls").await.text.contains("stop this one"));
    for name in ["b", "c", "d", "e"] {
        assert!(start(&toolkit, name, "cd sub").await.text.ends_with("status 0; now in sub]"));
    }
    assert!(start(&toolkit, "f", "ls").await.text.contains("5 shells are open"));
    assert!(start(&toolkit, "e", "ls").await.text.contains("\nfile\n"));
    assert!(!start(&toolkit, "e", "false").await.ok);

    let shells = toolkit.shells().clone();
    shells.close("e").await;
    assert!(start(&toolkit, "f", "ls").await.ok);
    let stopped = call_once(&toolkit, "shell_stop", json!({ "name": "one" })).await;
    assert!(stopped.ok && stopped.text.ends_with("was stopped]"), "{stopped:?}");
    drop(toolkit);
    assert!(shells.is_empty());
}

#[tokio::test]
async fn rules_for_the_shell_tool_hold_for_commands_and_input() {
    let rule = "[[rules]]\naction = 'deny'\ntool = 'shell'\npattern = 'touch *'";
    let scene = Scene::new(&[]).settings(rule);
    let toolkit = scene.toolkit();
    assert!(start(&toolkit, "sh", "touch a").await.text.contains("a rule"));
    assert!(start(&toolkit, "sh", "sh").await.ok);
    for text in ["touch a", "true\ntouch a", "touch\\", "toux\x7fch a"] {
        assert!(!input(&toolkit, "sh", text).await.ok, "{text}");
    }
    assert!(input(&toolkit, "sh", "echo $((6 * 7)); exit").await.text.contains("42"));
    assert!(input(&toolkit, "sh", "ls").await.text.contains("ended with exit status 0"));
    assert_eq!(scene.read("a"), "(missing)");
}

#[tokio::test]
async fn each_line_needs_approval_even_if_it_would_only_look() {
    let scene = Scene::new(&[]).settings("permissions = 'ask'");
    let person = Person::answering([Answer::Once, Answer::No { reason: String::new() }]);
    let toolkit = scene.toolkit().with_approver(person.clone());
    assert!(start(&toolkit, "sh", "sh").await.ok);
    assert!(!input(&toolkit, "sh", "ls").await.ok);
    assert_eq!(person.asked.lock().unwrap()[1].detail, "ls");

    let scene = Scene::new(&[]).settings("permissions = 'read-only'");
    assert!(start(&scene.toolkit(), "sh", "ls").await.text.contains("read-only"));
}

#[tokio::test]
async fn a_change_belongs_to_the_request_during_which_it_is_made() {
    for settings in ["", "permissions = 'full'"] {
        let scene = Scene::new(&[("a", "old\n"), ("b", "old\n")]).settings(settings);
        let toolkit = scene.toolkit();
        start(&toolkit, "job", "echo new > a; echo ready; read _; echo new > b").await;
        scene.write("mine", "the user's");
        assert!(input(&toolkit, "job", "go").await.ok);
        for expected in [["new\n", "old\n"], ["old\n", "old\n"]] {
            toolkit.history().undo(Which::Latest, false).unwrap();
            assert_eq!([scene.read("a"), scene.read("b")], expected, "{settings}");
        }
        assert_eq!(scene.read("mine"), "the user's");
    }
}

#[tokio::test]
async fn a_flood_is_cut_and_secrets_are_redacted() {
    let scene = Scene::new(&[(".env", "API_KEY=q8Zr2LwT5vXk91mBq8Zr\n")]);
    let toolkit = scene.toolkit();
    let ticket = toolkit.begin("flood", "").await.unwrap();
    let flood = named("log", "seq 400000; cat .env");
    let mut text = ticket.call(tool_call("shell_start", flood)).await.text;
    text += &ticket.call(tool_call("shell_read", json!({ "wait": 60 }))).await.text;
    assert!(text.len() < 60_000 && text.contains("earlier bytes left out"));
    let printed = toolkit.shells().output("log", 0, usize::MAX).unwrap();
    for text in [text, printed.lines, toolkit.shells().digest(500)] {
        assert!(text.contains("400000\nAPI_KEY=[smidge:") && !text.contains("q8Zr"));
    }
}

#[tokio::test]
async fn a_question_draws_on_live_output_during_a_task_and_stays_out_of_it() {
    let scene = Scene::new(&[]);
    let begin = call("use", json!({ "tool": "shell_start", "args": named("web", SERVER) }));
    let model = mock([begin, json!("On 4321."), json!("Started."), json!("Yes.")]);
    let mut agent = Agent::new(scene.toolkit(), model.clone() as Arc<dyn Model>);
    let (onlooker, shells) = (agent.onlooker(), agent.toolkit().shells().clone());
    let ask = async {
        shows(&shells, "\nserving on 4321").await;
        onlooker.ask("Which port?", Events::default()).await.unwrap()
    };
    let (outcome, answer) = tokio::join!(agent.run(Task::new("Start the server")), ask);
    assert!(outcome.summary.starts_with("Started.") && answer == "On 4321.", "{outcome:?}");
    assert!(last_message(&model, 0).contains("shell_input(name, text)"));
    assert!(last_message(&model, 1).contains("\nserving on 4321"));
    assert!(!json!(model.requests()[2].messages).to_string().contains("Which port?"));

    agent.run(Task::new("Is it up?")).await;
    assert!(last_message(&model, 3).contains("is still running"));
    let (only_said, _) = scene.run(Task::new("Start the server"), [json!("Started.")]).await;
    assert!(!only_said.success && only_said.summary.ends_with("Nothing was started."));
}

#[tokio::test]
async fn guided_mode_starts_uses_and_stops_a_shell() {
    let scene = Scene::new(&[]).settings("mode = 'guided'");
    let model = mock([json!(format!("```sh\n{SERVER} &\n```")), json!("echo got"), json!("4321.")]);
    let mut agent = Agent::new(scene.toolkit(), model.clone() as Arc<dyn Model>);
    let phase = |agent: &Agent| agent.toolkit().shells().list()[0].status.phase;

    let outcome = agent.run(Task::new("Start the server and fetch its front page")).await;
    assert!(outcome.success && outcome.summary.contains("$ echo got\ngot"), "{outcome:?}");
    assert!(last_message(&model, 1).contains("\nserving on 4321"));
    assert!(agent.run(Task::new("Which port is it on?")).await.summary.starts_with("4321."));
    assert_eq!(phase(&agent), Phase::Running);
    assert!(agent.run(Task::new("stop the server")).await.success);
    assert_eq!(phase(&agent), Phase::Stopped);
}
