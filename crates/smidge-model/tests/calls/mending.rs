use serde_json::{Value, json};

use crate::{answer, calls, check};

fn mended(tool: &str, args: &Value) -> Value {
    calls(&answer(json!({ "calls": [{ "tool": tool, "args": args }] })).0)[0].take()
}

#[test]
#[rustfmt::skip]
fn broken_json_is_repaired_around_its_strings() {
    for (broken, content) in [
        ("{\"path\": \"p\", \"content\": \"a,}\n\tb\"}", "a,}\n\tb"),
        (r#"{path: p, 'content': 'it's "ok"',}"#, r#"it's "ok""#),
        (r#"{"path": "p" "content": "\bx\d\\ \u00e9\ud83d\ude00\n"}"#, "\\bx\\d\\ é😀\n"),
        (r#"{"content": "d = {"a": "b", "c": ""}", "path": "p"}"#, r#"d = {"a": "b", "c": ""}"#),
        (r#"{"path": "p", "content": "s.split(", ") + "}""}"#, r#"s.split(", ") + "}""#),
        (r#"{"path": "p", "content": "don\'t"}"#, "don't"),
        (r#"{"path": "p", "content": "'don\'t'"}"#, r"'don\'t'"),
        (r#"{"path": "p", "content": "x""#, "x"),
        (r#"{"path": "p", "content": "x"}}"#, "x"),
        (r#"{“path”: “p”, “content”: “x”}"#, "x"),
        (r#""{\"path\": \"p\", \"content\": \"x\\n\"}""#, "x\n"),
    ] {
        let expected = json!(["write", { "path": "p", "content": content }]);
        assert_eq!(mended("write", &json!(broken)), expected, "{broken}");
        let text = format!("<tool_call>\n{{\"name\": \"write\", \"arguments\": {broken}}}\n</tool_call>");
        check(&json!([expected]), &[&text]);
    }
    check(&json!([["search", { "pattern": "5\" disk" }]]), &[
        r#"<tool_call>{"name": "search", "arguments": {"pattern": "5" disk"}}</tool_call>"#,
    ]);
}

#[test]
#[rustfmt::skip]
fn near_miss_names_are_mended() {
    for (tool, args, expected) in [
        ("ViewFile", json!({ "target_file": "a", "startLine": 2, "why": "x" }), json!(["read", { "path": "a", "start": 2 }])),
        ("functions.read<|channel|>commentary", json!({ "PATH": "a" }), json!(["read", { "path": "a" }])),
        ("write_to_file", json!({ "file_name": "a", "file_text": "b" }), json!(["write", { "path": "a", "content": "b" }])),
        ("replace_in_file", json!({ "path": "a", "old_str": "b", "replacement": "" }), json!(["edit", { "path": "a", "old": "b", "new": "" }])),
        ("grep_search", json!({ "regex": "a", "dir_path": "b" }), json!(["search", { "pattern": "a", "path": "b" }])),
        ("Glob", json!({ "pattern": "*.c" }), json!(["list", { "glob": "*.c" }])),
        ("run_terminal_cmd", json!({ "arguments": { "cmd": "ls" } }), json!(["shell", { "command": "ls" }])),
        ("read", json!({ "file": "b", "path": "b" }), json!(["read", { "path": "b" }])),
        ("Symbol", json!({ "symbol_name": "f", "file": "a" }), json!(["symbol", { "name": "f", "path": "a" }])),
        ("find_files", json!({ "pattern": "tax" }), json!(["find", { "query": "tax" }])),
        ("use_tool", json!({ "tool_name": "git", "arguments": "{n: 1}" }), json!(["use", { "tool": "git", "args": { "n": 1 } }])),
        ("addNote", json!({ "note_text": "a" }), json!(["add_note", { "noteText": "a" }])),
    ] {
        assert_eq!(mended(tool, &args), expected);
    }
}

#[test]
#[rustfmt::skip]
fn values_take_the_schemas_types() {
    for (tool, args, expected) in [
        ("read", json!({ "path": 2024, "start": 3.0, "end": "" }), json!({ "path": "2024", "start": 3 })),
        ("read", json!({ "path": ["a"], "start": " 3\n", "end": "last" }), json!({ "path": "a", "start": 3, "end": "last" })),
        ("shell", json!({ "command": ["sh", "-c", "echo $A; ls"] }), json!({ "command": "sh -c 'echo $A; ls'" })),
        ("write", json!({ "path": "a", "content": " [1]\n" }), json!({ "path": "a", "content": " [1]\n" })),
        ("write", json!({ "path": "a", "content": { "b": 1 } }), json!({ "path": "a", "content": "{\n  \"b\": 1\n}" })),
        (
            "add_note",
            json!({ "noteText": "null", "pinned": "True", "tags": "['a', 1]", "level": "HIGH", "weight": "0.5" }),
            json!({ "noteText": "null", "pinned": true, "tags": ["a", "1"], "level": "high", "weight": 0.5 }),
        ),
        ("add_note", json!({ "noteText": true, "tags": "a" }), json!({ "noteText": "true", "tags": ["a"] })),
        ("list", json!(""), json!({})),
    ] {
        assert_eq!(mended(tool, &args), json!([tool, expected]));
    }
}

#[test]
fn a_call_that_cannot_be_used_stays_as_it_was() {
    for (tool, args) in [
        ("delete_file", json!({ "path": "a" })),
        ("web_search", json!({ "query": "a" })),
        ("write_file", json!({ "file": "a", "description": "b" })),
        ("write", json!({ "path": "a", "content": null })),
        ("write_file", json!({ "path": "a", "content": "b", "mode": "append" })),
        ("shell", json!({ "command": "rm -f *", "cwd": "build" })),
        ("bash", json!({ "cmd": "rm -f *", "workdir": ".." })),
        ("shell", json!({ "command": "make", "env": { "CC": "clang" } })),
        ("shell", json!({ "command": "make", "background": true })),
        ("write", json!({ "path": "a", "content": "b", "directory": "c" })),
        ("write", json!({ "path": "a", "content": "b", "start": 3 })),
        ("write", json!({ "path": "a", "content": "b", "overwrite": false })),
        ("shell", json!({ "command": "make", "context": "production" })),
        ("list", json!("src, please")),
        ("read", json!(r#"{"path": "a"}{"path": "b"}"#)),
    ] {
        assert_eq!(mended(tool, &args), json!([tool, args]));
    }
}

#[test]
fn arguments_beyond_repair_make_a_call_that_is_refused() {
    let deep = format!("<tool_call>list{}1</tool_call>", "{a:".repeat(100_000));
    check(
        &json!([["list", "(unreadable)"]]),
        &[
            "<tool_call>{\"name\": \"list\", \"arguments\": {...}}</tool_call>",
            "<tool_call>{\"name\": \"list\", \"arguments\": {\"path\": \"a}}</tool_call>\n\
         <tool_call>{\"name\": \"read\", \"arguments\": {\"path\": \"b\"}}</tool_call>",
            &deep,
        ],
    );
}

#[test]
fn only_idle_extras_are_dropped() {
    for (key, value) in [
        ("cwd", json!(".")),
        ("workdir", json!("")),
        ("env", json!({})),
        ("dry_run", json!("False")),
        ("max_output", json!(30)),
        ("explanation", json!("To build.")),
        ("action", json!("run")),
    ] {
        let args = json!({ "command": "make", key: value });
        assert_eq!(mended("shell", &args), json!(["shell", { "command": "make" }]), "{key}");
    }
    // It is still a call, so that the model learns why it did not run.
    check(
        &json!([["shell", { "command": "make", "cwd": "lib" }]]),
        &["shell(command='make', cwd='lib')"],
    );
}
