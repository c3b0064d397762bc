//! Replies as sloppy models write them, seen through the adapter. The cases are model-written.

mod adapter;
mod dialects;
mod mending;
mod properties;
mod restraint;

use std::sync::Arc;

use futures_util::StreamExt;
use serde_json::{Value, json};
use smidge_model::{Delta, Finish, Mock, Model, Request, Samples};
use smidge_protocol::{Message, Reply, ToolSpec};

/// A parameter is `name`, with `?` if it is optional and `:type` unless it is a string.
fn tool(name: &str, parameters: &[&str]) -> ToolSpec {
    let (mut properties, mut required) = (json!({}), Vec::new());
    for parameter in parameters {
        let (key, kind) = parameter.split_once(':').unwrap_or((parameter, "string"));
        properties[key.trim_end_matches('?')] = json!({ "type": kind });
        required.extend((!key.ends_with('?')).then_some(key));
    }
    let parameters = json!({ "type": "object", "properties": properties, "required": required });
    ToolSpec { name: name.into(), description: String::new(), parameters }
}

fn tools() -> Vec<ToolSpec> {
    let mut notes = tool("add_note", &["noteText", "pinned?:boolean", "tags?:array", "level?"]);
    notes.parameters["properties"]["level"]["enum"] = json!(["low", "high"]);
    notes.parameters["properties"]["tags"]["items"] = json!({ "type": "string" });
    notes.parameters["properties"]["weight"] = json!({ "type": ["number", "null"] });
    vec![
        tool("read", &["path", "start?:integer", "end?:integer"]),
        tool("write", &["path", "content"]),
        tool("edit", &["path", "old", "new"]),
        tool("search", &["pattern", "path?"]),
        tool("list", &["path?", "glob?"]),
        tool("shell", &["command"]),
        tool("symbol", &["name", "path?", "code?"]),
        tool("find", &["query"]),
        tool("use", &["tool", "args?:object"]),
        notes,
    ]
}

fn request() -> Request {
    Request { tools: tools(), ..Request::new(vec![Message::user("Go.")]) }
}

async fn finished(samples: Samples) -> Vec<(usize, Reply, Finish)> {
    let done = samples.filter_map(async |delta| match delta.unwrap() {
        Delta::Done { candidate, reply, finish } => Some((candidate, reply, finish)),
        _ => None,
    });
    done.collect().await
}

fn answer_of(model: impl Model + 'static, request: Request) -> (Reply, Finish) {
    let model: Arc<dyn Model> = Arc::new(model);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let (_, reply, finish) =
        runtime.block_on(async { finished(Samples::start(&model, request)).await }).remove(0);
    (reply, finish)
}

/// What the caller gets for one step of a mock's script.
fn answer(step: impl Into<Value>) -> (Reply, Finish) {
    answer_of(Mock::new([step.into()]).unwrap(), request())
}

/// Each call as `[tool, args]`.
fn calls(reply: &Reply) -> Value {
    reply.calls.iter().map(|call| json!([call.tool, call.args])).collect()
}

/// Each of `replies` makes the `expected` calls.
#[track_caller]
fn check(expected: &Value, replies: &[&str]) {
    let wrong = replies.iter().filter_map(|text| {
        let (reply, finish) = answer(*text);
        (calls(&reply) != *expected || finish != Finish::Stop)
            .then(|| format!("{text:?} gave {} and {finish:?}\n", calls(&reply)))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "expected {expected}, but\n{wrong}");
}
