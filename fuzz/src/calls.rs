//! Tool calls in a reply. The input is a reply, and both of its parts also serve as arguments.

use std::sync::{Arc, LazyLock};

use futures_util::StreamExt;
use serde_json::{Value, json};
use smidge_model::dialect::{DIALECTS, Dialect};
use smidge_model::{Delta, Finish, Mock, Model, Request, Samples};
use smidge_protocol::{Message, Reply, ToolCall, ToolSpec};
use tokio::runtime::{Builder, Runtime};

use crate::{Target, seeds, texts};

pub(crate) const TARGET: Target = Target {
    name: "calls",
    check,
    seeds: || seeds::cases("smidge-model/tests/calls"),
    source: "smidge-model/src/dialect",
};

/// A dialect without escapes has no way to write these in a value.
const VALUE_ENDS: [&str; 5] = ["\n</parameter>", "</parameter>\n", "</arg_value>", "]]>", "<|\"|>"];

pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

static TOOLS: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    let tool = |name: &str, properties: Value, required: &[&str]| ToolSpec {
        name: name.into(),
        description: String::new(),
        parameters: json!({ "properties": properties, "required": required }),
    };
    let [text, integer, flag, object] =
        ["string", "integer", "boolean", "object"].map(|kind| json!({ "type": kind }));
    let (tags, level) = (json!({ "type": "array", "items": text }), json!({ "enum": ["low"] }));
    vec![
        tool("read", json!({ "path": text, "start": integer, "end": integer }), &["path"]),
        tool("write", json!({ "path": text, "content": text }), &["path", "content"]),
        tool("edit", json!({ "path": text, "old": text, "new": text }), &["path", "old", "new"]),
        tool("list", json!({ "path": text, "glob": text }), &[]),
        tool("shell", json!({ "command": text }), &["command"]),
        tool("use", json!({ "tool": text, "args": object }), &["tool"]),
        tool("add_note", json!({ "pinned": flag, "tags": tags, "level": level }), &[]),
    ]
});

fn check(input: &[u8]) {
    let [text, other] = texts(input);
    let dialect = &DIALECTS[input.len() % DIALECTS.len()];
    dialect.parse(&text, &TOOLS);
    recovered(json!({ "text": text, "finish": "length" }));
    let mut calls = recovered(json!({ "text": text })).calls;
    calls.extend(recovered(json!({ "calls": [{ "tool": other, "args": text }] })).calls);
    calls.push(ToolCall::new("edit", json!({ "path": "p", "old": text, "new": other })));
    calls.iter().filter(|call| is_plain(call)).for_each(|call| check_written(call, dialect));
}

/// A call that is written out reads as the same call, and no part of it reads as another.
fn check_written(call: &ToolCall, dialect: &Dialect) {
    let values = call.args.as_object().into_iter().flatten().filter_map(|(_, it)| it.as_str());
    let values: Vec<_> = values.collect();
    let is_escaped = dialect.write(&ToolCall::new("t", json!({ "k": "\n" }))).contains("\\n");
    let holds = |marks: &[&str]| {
        !is_escaped && values.iter().any(|value| marks.iter().any(|mark| value.contains(mark)))
    };
    if holds(&VALUE_ENDS) {
        return;
    }
    let (written, expected) = (dialect.write(call), vec![call.clone()]);
    let parsed = dialect.parse(&written, &TOOLS);
    assert_eq!(parsed, Some((String::new(), expected.clone())), "{written:?}");

    // Without a grammar, a tag in such a value may well be the model's own.
    if holds(&["<"]) {
        return;
    }
    assert_eq!(recovered(json!({ "text": written })).calls, expected, "{written:?}");
    let cut = written.bytes().map(usize::from).sum::<usize>() % written.len();
    let part = &written[..written.floor_char_boundary(cut)];
    let calls = recovered(json!({ "text": part, "finish": "length" })).calls;
    assert!(calls.iter().all(|it| it == call || !it.args.is_object()), "{part:?} gave {calls:?}");
}

/// It fits its tool, with nothing but texts and integers.
fn is_plain(call: &ToolCall) -> bool {
    let spec = TOOLS.iter().find(|spec| spec.name == call.tool);
    spec.zip(call.args.as_object()).is_some_and(|(spec, args)| {
        let fits = |(key, value): (&String, &Value)| match &spec.parameters["properties"][key] {
            schema if schema["type"] == "string" => value.is_string(),
            schema => schema["type"] == "integer" && value.is_i64(),
        };
        args.iter().all(fits)
            && spec.properties().all(|(key, _)| args.contains_key(key) || !spec.requires(key))
    })
}

/// What the caller gets for one step of a mock's script.
fn recovered(step: Value) -> Reply {
    let model: Arc<dyn Model> = Arc::new(Mock::new([step]).unwrap());
    answer(&model, request()).expect("the mock answers").0
}

pub(crate) fn request() -> Request {
    Request { tools: TOOLS.clone(), ..Request::new(vec![Message::user("Go.")]) }
}

/// `None` if the request failed.
pub(crate) fn answer(model: &Arc<dyn Model>, request: Request) -> Option<(Reply, Finish)> {
    let deltas: Vec<_> = RUNTIME.block_on(async { Samples::start(model, request).collect().await });
    deltas.into_iter().find_map(|delta| match delta {
        Ok(Delta::Done { reply, finish, .. }) => Some((reply, finish)),
        _ => None,
    })
}
