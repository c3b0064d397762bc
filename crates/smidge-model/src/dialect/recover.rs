//! Brings a finished reply into the form that a well-behaved model and server would have given it.

use serde_json::{Value, json};
use smidge_protocol::{Reply, ToolSpec};

use super::parse::{Fault, harmony_header};
use super::scan::{self, Scope};
use super::{TURN_ENDS, literal, mend};
use crate::Finish;

const THINKING_TAGS: [(&str, &str); 7] = [
    ("<think>", "</think>"),
    ("<seed:think>", "</seed:think>"),
    ("<thinking>", "</thinking>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|>"),
];

/// Separates thinking, text and calls, and mends the calls. A call that is unfinished is left out,
/// and makes the reply's finish [`Finish::Length`].
pub(crate) fn recover(reply: &mut Reply, finish: Finish, tools: &[ToolSpec]) -> Finish {
    separate_thinking(reply, tools);
    if tools.is_empty() {
        return finish;
    }
    let is_cut = finish == Finish::Length;
    let mut is_unfinished = reply.calls.is_empty() && take_calls_from_text(reply, tools, is_cut);
    is_unfinished |= repair_arguments(reply, is_cut);
    reply.calls.iter_mut().for_each(|call| mend::call(call, tools));
    if is_unfinished { Finish::Length } else { finish }
}

fn separate_thinking(reply: &mut Reply, tools: &[ToolSpec]) {
    let text = reply.text.trim_start();
    let text = text.strip_prefix("<|start|>assistant").unwrap_or(text);
    let opened = THINKING_TAGS.iter().find_map(|(open, close)| {
        let inner = text.strip_prefix(open)?;
        let mut closes = inner.match_indices(close).map(|(at, _)| at);
        let end = closes.find(|&at| {
            !inner[..at].ends_with('`') && !inner[at + close.len()..].starts_with(['"', '\\'])
        });
        Some(end.map_or((inner, ""), |end| (&inner[..end], &inner[end + close.len()..])))
    });
    // Some templates write the opening tag themselves.
    let unopened = || {
        let (open, close) = THINKING_TAGS[0];
        let end = scan::lone_tag(text, close, tools)?;
        Some((text[..end].replacen(open, "", 1), &text[end + close.len()..]))
    };
    let opened = opened.map(|(thinking, answer)| (thinking.to_owned(), answer));
    if let Some((thinking, answer)) = opened.or_else(unopened) {
        reply.thinking = [reply.thinking.as_str(), thinking.trim()].join("\n").trim().to_owned();
        reply.text = answer.trim_start_matches(['\r', '\n']).to_owned();
    }
    if let Some((None, message)) = harmony_header(&reply.text) {
        let message = TURN_ENDS.iter().find_map(|end| message.strip_suffix(end)).unwrap_or(message);
        reply.text = message.replacen("<|end|>", "\n", 1);
    }
}

/// Whether the last of them is unfinished.
fn take_calls_from_text(reply: &mut Reply, tools: &[ToolSpec], is_cut: bool) -> bool {
    // A model that was cut off while thinking had not decided yet.
    let (source, scope) = match reply.text.trim().is_empty() && !is_cut {
        true => (&mut reply.thinking, Scope::AtTheEnd),
        false => (&mut reply.text, Scope::Anywhere),
    };
    let Some(found) = scan::calls(source, tools, is_cut, scope) else { return false };
    (*source, reply.calls) = (found.prose, found.calls);
    // It holds no calls for the results to answer, or it holds half of one.
    reply.native = None;
    found.is_unfinished
}

/// Reads arguments that came as text. Whether a call was dropped because they do not end.
fn repair_arguments(reply: &mut Reply, is_cut: bool) -> bool {
    let count = reply.calls.len();
    reply.calls.retain_mut(|call| {
        let read = match &call.args {
            Value::Null => Ok(json!({})),
            Value::String(text) if !text.trim().is_empty() => literal::whole(text, is_cut),
            Value::String(_) if is_cut => Err(Fault::Unfinished),
            Value::String(_) => Ok(json!({})),
            _ => return true,
        };
        // It would take the broken arguments into later requests.
        reply.native = None;
        read.map(|args| call.args = args) != Err(Fault::Unfinished)
    });
    reply.calls.len() < count
}
