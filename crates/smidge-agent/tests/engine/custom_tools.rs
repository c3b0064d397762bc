use std::sync::Arc;

use serde_json::json;
use smidge_agent::{Agent, Model, Task};

use crate::scene::*;

const SHOW: &str = r#"
[tools.show]
description = "Show some words"
command = ["printf", "[%s]", "{text}", "--size={size}", "{loud}", "{style}", "--", "{rest}"]
[tools.show.parameters]
text = "the first word"
size = { type = "integer", optional = true }
loud = { type = "boolean", flag = "-v" }
style = { choices = ["-a", "b"], default = "b" }
rest = { type = "array", optional = true }
"#;

#[tokio::test]
async fn values_reach_the_command_as_arguments() {
    let scene = Scene::new(&[("a.txt", "")]).settings(SHOW);
    for text in [
        "a b",
        "$(touch x); `touch x` > x",
        "it's \"so\"\n\\",
        "*",
        "~",
        "{a,b}",
        "{size}",
        "#",
        "",
    ] {
        let shown = scene.call("show", json!({ "text": text })).await.text;
        assert_eq!(shown, format!("[{text}][b][--]"));
    }
    assert_eq!(scene.read("x"), "(missing)");
    let all =
        json!({ "text": "t", "size": -1, "loud": true, "style": "-a", "rest": ["-r", "s t"] });
    assert_eq!(scene.call("show", all).await.text, "[t][--size=-1][-v][-a][--][-r][s t]");

    for (args, cause) in [
        (json!({ "text": "--output=x" }), "`text` begins with a dash"),
        (json!({}), "`text` must be given"),
        (json!({ "text": "t", "size": "1; ls" }), "`size` must be of the type"),
        (json!({ "text": "t", "style": "c" }), "one of -a, b"),
        (json!({ "text": "a\0" }), "zero byte"),
        (json!({ "text": "t", "more": 1 }), "takes no `more`"),
    ] {
        let refused = scene.call("show", args).await;
        assert!(!refused.ok && refused.text.contains(cause), "{refused:?}");
    }
}

#[tokio::test]
async fn it_runs_as_any_command_does() {
    let tool = "[tools.stamp]\ndescription = 'Make a file'\ncommand = ['touch', '{path}']\nparameters.path = ''";
    let scene = Scene::new(&[]).settings(tool);
    let toolkit = scene.toolkit();
    let workbench = toolkit.begin("test", "").await.unwrap();
    assert!(workbench.call(tool_call("stamp", json!({ "path": "new" }))).await.ok);
    assert_eq!(workbench.changes().unwrap()[0].path.to_str(), Some("new"));
    if toolkit.sandbox().is_sandboxed() {
        workbench.call(tool_call("stamp", json!({ "path": "../home/escaped" }))).await;
        assert_eq!(scene.read("../home/escaped"), "(missing)");
    }
    for limit in [
        "permissions = 'read-only'",
        "rules = [{ action = 'deny', tool = 'stamp' }]",
        "rules = [{ action = 'deny', tool = 'shell', pattern = 'touch *' }]",
    ] {
        let scene = Scene::new(&[]).settings(&format!("{limit}\n{tool}"));
        assert!(scene.call("stamp", json!({ "path": "x" })).await.text.starts_with("not allowed"));
    }
}

#[tokio::test]
async fn a_tool_that_cannot_be_right_is_named_and_skipped() {
    for (name, command, cause) in [
        ("Read", "['cat', '{x}']", "has a tool of that name"),
        ("'a b'", "['cat', '{x}']", "cannot be a tool's"),
        ("t", "['{x}']", "would choose the program"),
        ("t", "['/bin/bash', '-lc', 'echo {x}']", "would be run as code"),
        ("t", "['python3', '-c', 'print({x})']", "would be run as code"),
        ("t", "['cat', '{y}']", "{y} is not a parameter"),
        ("t", "['cat']", "does not use"),
    ] {
        let rule = "rules = [{ action = 'ask', tool = 't*' }]";
        let tool =
            format!("[tools.{name}]\ndescription = ''\ncommand = {command}\nparameters.x = ''");
        let scene = Scene::new(&[]).settings(&format!("{rule}\n{tool}{SHOW}"));
        assert!(scene.call("show", json!({ "text": "" })).await.ok);
        let events = json!(*scene.events.lock().unwrap()).to_string();
        assert!(events.contains("skipped the tool") && events.contains(cause), "{events}");
    }
}

#[tokio::test]
async fn both_modes_use_a_tool_that_the_request_names() {
    let task = || Task::new("Use the show tool on the word hello");
    let scene = Scene::new(&[]).settings(SHOW);
    let used = call("use", json!({ "tool": "show", "args": { "text": "hello", "size": "2" } }));
    let (_, model) = scene.run(task(), [used, json!("Done.")]).await;
    assert!(last_message(&model, 0).contains("show(text, size?, loud?, style?, rest?): Show some"));
    assert!(last_message(&model, 0).contains("show's text (string): the first word"));
    assert_eq!(last_message(&model, 1), "[hello][--size=2][b][--]");

    let scene = scene.settings(&format!("mode = 'guided'\n{SHOW}"));
    let model = mock([json!(r#"{"text": "hello", "size": 9}"#)]) as Arc<dyn Model>;
    let outcome = Agent::new(scene.toolkit(), model).run(task()).await;
    assert_eq!(outcome.summary, "[hello][b][--]");
}
