//! Messages in the form that chat templates and Chat Completions servers share.

use serde_json::{Value, json};
use smidge_protocol::{Message, Reply, ToolCall, ToolSpec};

use super::{Dialect, HERMES};

impl Dialect {
    /// A reply's text, and then its calls.
    pub fn write_reply(&self, reply: &Reply) -> String {
        let calls = reply.calls.iter().map(|call| self.write(call));
        let parts: Vec<_> = std::iter::once(reply.text.clone()).chain(calls).collect();
        parts.join("\n").trim_start().to_owned()
    }
}

/// `arguments` encodes a call's arguments: templates want an object, servers a string.
pub fn chat_message(message: &Message, arguments: impl Fn(&Value) -> Value) -> Value {
    match message {
        Message::System { text } => json!({ "role": "system", "content": text }),
        Message::User { text } => json!({ "role": "user", "content": text }),
        Message::Tool { id, output, .. } => {
            json!({ "role": "tool", "tool_call_id": id, "content": output })
        }
        Message::Assistant(reply) => {
            let call = |call: &ToolCall| {
                // Arguments that never parsed would make the whole history invalid.
                let args = if call.args.is_object() { &call.args } else { &json!({}) };
                let function = json!({ "name": call.tool, "arguments": arguments(args) });
                json!({ "id": call.id, "type": "function", "function": function })
            };
            let mut message = json!({ "role": "assistant", "content": reply.text });
            if !reply.calls.is_empty() {
                message["tool_calls"] = reply.calls.iter().map(call).collect();
            }
            message
        }
    }
}

/// The conversation for a model whose template knows no tools: they are described in the system
/// prompt, calls become text, and results come from the user.
pub fn tools_as_text(messages: &[Message], tools: &[ToolSpec]) -> Vec<Message> {
    let mut plain = Vec::with_capacity(messages.len() + 1);
    for message in messages {
        match message {
            Message::Assistant(reply) => {
                plain.push(Message::Assistant(Reply {
                    text: HERMES.write_reply(reply),
                    native: reply.native.clone(),
                    ..Reply::default()
                }));
            }
            Message::Tool { output, .. } => {
                let response = format!("<tool_response>\n{output}\n</tool_response>");
                match plain.last_mut() {
                    Some(Message::User { text }) => *text = format!("{text}\n{response}"),
                    _ => plain.push(Message::user(response)),
                }
            }
            other => plain.push(other.clone()),
        }
    }
    if !tools.is_empty() {
        match plain.first_mut() {
            Some(Message::System { text }) => *text = format!("{text}\n\n{}", describe(tools)),
            _ => plain.insert(0, Message::system(describe(tools))),
        }
    }
    plain
}

fn describe(tools: &[ToolSpec]) -> String {
    let line = |tool: &ToolSpec| {
        let parameter = |(name, _): (&String, &Value)| {
            format!("{name}{}", if tool.requires(name) { "" } else { "?" })
        };
        let parameters: Vec<_> = tool.properties().map(parameter).collect();
        format!("{}({}): {}\n", tool.name, parameters.join(", "), tool.description)
    };
    let example = ToolCall::new("NAME", json!({ "KEY": "VALUE" }));
    format!(
        "Tools:\n{}\nTo use one, write:\n{}",
        tools.iter().map(line).collect::<String>(),
        HERMES.write(&example)
    )
}
