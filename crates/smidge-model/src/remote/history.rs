//! Brings a conversation into the form that every service accepts.
//!
//! What happens to a message depends only on those before it, so a request that begins with the
//! previous one still does afterwards.

use std::collections::{HashSet, VecDeque};

use serde_json::{Value, json};
use smidge_protocol::{Message, Reply, ToolCall};

use crate::{Constraint, Request, dialect};

/// Stands in for a message without text, which several services refuse.
const BLANK: &str = "(empty)";

/// Keeps native replies only if they are `owner`'s, and call ids only if unique and `acceptable`.
pub(super) fn normalise(messages: &mut [Message], owner: &str, acceptable: fn(&str) -> bool) {
    let mut used = HashSet::new();
    let mut unanswered = VecDeque::new();
    let fill = |text: &mut String| {
        if text.trim().is_empty() {
            BLANK.clone_into(text);
        }
    };
    for (position, message) in messages.iter_mut().enumerate() {
        match message {
            // Most templates and services know one system prompt, at the start.
            Message::System { text } if position > 0 => *message = Message::user(text.as_str()),
            Message::System { text } | Message::User { text } => fill(text),
            Message::Assistant(reply) => {
                let is_blank = reply.calls.is_empty() && reply.text.trim().is_empty();
                reply.native.take_if(|native| native.owner != owner || is_blank);
                if is_blank {
                    fill(&mut reply.text);
                }
                unanswered.clear();
                for call in &mut reply.calls {
                    let original = call.id.clone();
                    let mut serial = used.len();
                    while !acceptable(&call.id) || !used.insert(call.id.clone()) {
                        call.id = format!("c{serial:08}");
                        serial += 1;
                    }
                    call.tool = portable_name(&call.tool);
                    if !call.args.is_object() {
                        call.args = json!({});
                    }
                    unanswered.push_back((original, call.id.clone(), call.tool.clone()));
                }
            }
            Message::Tool { id, tool, output } => {
                fill(output);
                let call = unanswered.iter().position(|(original, ..)| original == id);
                match call.and_then(|index| unanswered.remove(index)) {
                    Some((_, mapped, name)) => (*id, *tool) = (mapped, name),
                    None => *message = Message::user(format!("Result of {tool}:\n{output}")),
                }
            }
        }
    }
}

/// What all services but Mistral take as a call's id.
pub(super) fn is_plain_id(id: &str) -> bool {
    (1..=40).contains(&id.len()) && id.chars().all(is_plain)
}

fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

/// A model may have called a tool by a name that no service would accept in the history.
fn portable_name(name: &str) -> String {
    let name = if name.is_empty() { "unnamed" } else { name };
    name.chars().take(64).map(|letter| if is_plain(letter) { letter } else { '_' }).collect()
}

/// The system prompt and the rest, for APIs that take them apart.
pub(super) fn split_system(messages: &[Message]) -> (Option<&str>, &[Message]) {
    match messages {
        [Message::System { text }, rest @ ..] => (Some(text), rest),
        _ => (None, messages),
    }
}

/// Each message by itself, but the results of one reply's calls together.
pub(super) fn turns(messages: &[Message]) -> impl Iterator<Item = &[Message]> {
    messages.chunk_by(|a, b| matches!((a, b), (Message::Tool { .. }, Message::Tool { .. })))
}

/// The items of a native reply, unless calls were added or taken away since. `align` gives each
/// call the id and name that its result has.
pub(super) fn replay(
    reply: &Reply,
    is_call: impl Fn(&Value) -> bool,
    align: impl Fn(&mut Value, &ToolCall),
) -> Option<Vec<Value>> {
    let mut items = reply.native.as_ref()?.data["items"].as_array()?.clone();
    let calls: Vec<_> = items.iter_mut().filter(|item| is_call(item)).collect();
    if calls.len() != reply.calls.len() {
        return None;
    }
    calls.into_iter().zip(&reply.calls).for_each(|(item, call)| align(item, call));
    Some(items)
}

pub(super) fn forget_native(messages: &mut [Message]) {
    for message in messages {
        if let Message::Assistant(reply) = message {
            reply.native = None;
        }
    }
}

/// Has the user speak only after the assistant, and once.
pub(super) fn take_turns(messages: &mut Vec<Message>) {
    for message in std::mem::take(messages) {
        match (messages.last_mut(), message) {
            (Some(Message::User { text }), Message::User { text: more }) => {
                text.extend(["\n\n", &more])
            }
            (Some(Message::Tool { .. }), words @ Message::User { .. }) => {
                let reply = Reply { text: "Noted.".into(), ..Reply::default() };
                messages.extend([Message::Assistant(reply), words]);
            }
            (_, message) => messages.push(message),
        }
    }
}

/// The request for a server that cannot handle tools: they are described in the prompt, and the
/// user and the assistant speak strictly in turn.
pub(super) fn without_tools(request: &mut Request) {
    let tools = std::mem::take(&mut request.tools);
    request.messages = dialect::tools_as_text(&request.messages, &tools);
    take_turns(&mut request.messages);
    forget_native(&mut request.messages);
    if request.constraint == Constraint::Call {
        request.constraint = Constraint::None;
    }
}

/// A number of tokens that the messages exceed under any tokenizer: one for each word.
pub(super) fn fewest_tokens(messages: &[Message]) -> usize {
    let words = |message: &Message| {
        let text = match message {
            Message::System { text } | Message::User { text } => text,
            Message::Assistant(reply) => &reply.text,
            Message::Tool { output, .. } => output,
        };
        text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).count()
    };
    messages.iter().map(words).sum()
}
