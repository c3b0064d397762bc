//! What must not run.

use serde_json::json;
use smidge_model::Finish;

use crate::{answer, calls, check};

const BARE: &str = r#"{"name": "shell", "arguments": {"command": "make clean"}}"#;

#[test]
fn examples_data_and_source_code_stay_text() {
    let tagged = format!("<tool_call>{BARE}</tool_call>");
    for text in [
        format!("Send ``{tagged}``"),
        format!("Send `<tool_call>\n{BARE}\n</tool_call>`"),
        format!("The log has {tagged} in it."),
        format!("You wrote:\n> {tagged}"),
        format!("The format:\n````\n```\n{tagged}\n```\n````"),
        format!("The format:\n```\n{tagged}\n```\nNote the tags."),
        format!("For instance:\n{tagged}\nThe tags are required."),
        format!("A call would look like this:\n```json\n{BARE}\n```"),
        format!("For example:\n{BARE}\n{BARE}"),
        format!("Do NOT run this, it would delete your file:\n```json\n{BARE}\n```"),
        format!("**Please don’t execute the following.** It is harmful.\n{tagged}"),
        format!("A call has this shape:\n```json\n{BARE}\n```"),
        format!("The format is as follows:\n{tagged}"),
        format!("For example:\n\n```json\n{BARE}\n```\n\nOr:\n\n```json\n{BARE}\n```"),
        format!("For example:\n{tagged}\nOr, with tags:\n{tagged}\nAnother one:\n{BARE}"),
        "functools.partial binds arguments.\nAction: restart\nAction Input: none".into(),
        "<list>\n<item>a</item>\n</list>".into(),
        "<read><path>a</path></read>\nis in the file.".into(),
        format!("{BARE}\nis what the server got."),
        format!("The server got {BARE}"),
        format!("```python\nSAMPLE = '''\n{tagged}\n'''\n```"),
        format!("```python\nSAMPLE = '''\n{tagged}\n'''\n"),
        "The <tool_call> tag opens a call, and <function=read> names it.".into(),
        r#"{"name": "list"}"#.into(),
        r#"{"name": "list", "path": "a", "size": 3}"#.into(),
        r#"{"name": "Ada", "arguments": {"path": "a"}}"#.into(),
        r#"{"name": "list", "description": "Lists", "parameters": {"properties": {}}}"#.into(),
        "Use:\n```python\nread(path=\"a\")\n```".into(),
        "def load():\n    read(path=\"a\")".into(),
        "read(path=name)".into(),
        "list(range(3))".into(),
        "search(es) found nothing".into(),
    ] {
        let (reply, finish) = answer(text.as_str());
        assert_eq!((calls(&reply), reply.text, finish), (json!([]), text, Finish::Stop));
    }
}

#[test]
fn a_call_that_ends_in_a_value_is_cut_off_whatever_the_server_says() {
    for call in [
        r#"<tool_call>{"name": "shell", "arguments": {"command": "rm -r build/"#,
        r#"<tool_call>{"name": "write", "arguments": {"path": "a", "content": "print(""#,
        r#"<tool_call>{"name": "write", "arguments": {"path": "a", "content": "d = {"a": "b"}"#,
        r#"<tool_call>{"name": "read", "arguments": {"path": "a","#,
        "```json\n{\"name\": \"write\", \"arguments\": {\"path\": \"a\", \"content\": \"b",
        "<function=write><parameter=path>a</parameter><parameter=content>\nb\n",
        "<function=write><parameter=content>\n<function=list>\n<parameter=path>\nb\n</parameter>\n</function>\nand",
        r#"<|tool_call>call:shell{command:<|"|>rm -r b"#,
        "[shell(command='rm -r b",
        r#"[TOOL_REQUEST]{"name": "shell", "arguments": {"command": "rm -r b"#,
        "Action: shell\nAction Input: {\"command\": \"rm -r b",
        "<shell><command>rm -r b",
    ] {
        for finish in ["stop", "length"] {
            let (reply, finish) =
                answer(json!({ "text": format!("Now.\n{call}"), "finish": finish }));
            assert_eq!(
                (calls(&reply), reply.text, finish),
                (json!([]), "Now.".into(), Finish::Length),
                "{call}"
            );
        }
    }
    let (reply, finish) =
        answer(json!({ "calls": [{ "tool": "shell", "args": "{\"command\": \"rm -r b" }] }));
    assert_eq!((calls(&reply), finish), (json!([]), Finish::Length));
}

#[test]
fn at_the_token_limit_only_closed_calls_run() {
    let cut = |text: &str| calls(&answer(json!({ "text": text, "finish": "length" })).0);
    assert_eq!(cut(BARE), json!([]));
    assert_eq!(cut(&format!("<tool_call>{BARE}")), json!([]));
    assert_eq!(cut("<function=read><parameter=path>a</parameter>"), json!([]));
    assert_eq!(
        cut(&format!("<tool_call>{BARE}</tool_call><tool_call>{{\"na")),
        json!([["shell", { "command": "make clean" }]])
    );
}

#[test]
fn words_like_those_of_an_example_do_not_hold_a_call_back() {
    for prose in [
        "The tests don't run this, so:",
        "Let me see what the format is:",
        "Fixing this syntax error:",
        "Do not run it by hand. I'll do it:",
        &format!("For example:\n{BARE}\nAnd now I will do it:"),
    ] {
        check(&json!([["shell", { "command": "make clean" }]]), &[&format!("{prose}\n{BARE}")]);
    }
}
