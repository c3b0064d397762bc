//! Anthropic's Messages API.

use serde_json::{Value, json};
use smidge_protocol::{Image, Message, Problem, Reply, ToolCall, ToolSpec, Usage};

use super::failure::Failure;
use super::json::{Fingerprint, Lenient};
use super::replies::Replies;
use super::server::Server;
use super::service::Service;
use super::survey::Survey;
use super::{Api, Exchange, Remote, UNASKED_THINKING, effort, history, images};
use crate::{Endpoint, Finish, Request};

const SERVICE: Service = Service {
    name: "anthropic",
    official_url: "https://api.anthropic.com/v1",
    key_variables: &["ANTHROPIC_API_KEY"],
    key_header: ("x-api-key", ""),
    headers: &[("anthropic-version", "2026-10-21")],
};
const SMALLEST_THINKING_BUDGET: usize = 1024;

/// The form in which a model is asked to think. The wrong one is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Thinking {
    /// It thinks unless it is told not to, and not every model can be told.
    Adaptive {
        can_stop: bool,
    },
    Budgeted,
    Unable,
}

struct Anthropic {
    model: String,
    thinking: Thinking,
}

pub(crate) async fn open(endpoint: Endpoint) -> Result<Remote, Problem> {
    let server = Server::new(&SERVICE, endpoint)?;
    let model = server.endpoint.name.clone();
    let card = server.survey(&format!("/v1/models/{model}")).await?;
    let supports =
        |form: &str| card["capabilities"]["thinking"]["types"][form]["supported"].as_bool();
    let thinking = match (supports("adaptive"), supports("enabled")) {
        (Some(true), _) => Thinking::Adaptive { can_stop: supports("disabled") == Some(true) },
        (_, Some(false)) => Thinking::Unable,
        _ => Thinking::Budgeted,
    };
    let (api, window) = (Anthropic { model, thinking }, card["max_input_tokens"].size());
    if window.is_none() && !server.is_official() {
        return Survey::of(&server).await?.open(server, api).await;
    }
    let capabilities = server.capabilities(window.or(server.endpoint.window).or(Some(200_000)));
    let sees = card["capabilities"]["image_input"]["supported"].as_bool();
    Ok(Remote::new(server, api, capabilities)
        .with_sight(sees)
        .with_output_cap(card["max_tokens"].size()))
}

impl Api for Anthropic {
    /// It never sends a temperature, which current models refuse.
    fn chat(&self, request: &Request) -> Exchange {
        let (system, conversation) = history::split_system(&request.messages);
        let tool = |tool: &ToolSpec| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters });
        let tools: Value = request.tools.iter().map(tool).collect();
        let mut prefix = Fingerprint::of(&json!([system, tools]));
        let messages = messages(conversation, request.image.as_ref(), &mut prefix);
        let mut body = json!({
            "model": self.model,
            "system": system,
            "tools": tools,
            "messages": messages,
            "tool_choice": request.must_call().then(|| json!({ "type": "any" })),
            "max_tokens": request.max_tokens,
            "stop_sequences": request.stop.iter().filter(|stop| !stop.trim().is_empty()).collect::<Vec<_>>(),
            // At the top level it marks the last block, so no earlier message ever changes.
            "cache_control": { "type": "ephemeral" },
            "stream": true,
        });
        // A forced call rules out thinking.
        let budget = if request.must_call() { 0 } else { request.thinking_tokens };
        if let Thinking::Adaptive { can_stop } = self.thinking {
            body["output_config"] = json!({ "effort": effort(budget) });
            body["max_tokens"] = (request.max_tokens + budget.max(UNASKED_THINKING)).into();
            if budget > 0 {
                body["thinking"] = json!({ "type": "adaptive", "display": "summarized" });
            } else if can_stop {
                body["thinking"] = json!({ "type": "disabled" });
            }
        } else if self.thinking == Thinking::Budgeted && budget > 0 {
            let budget = budget.max(SMALLEST_THINKING_BUDGET);
            body["max_tokens"] = (request.max_tokens + budget).into();
            body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget });
        }
        Exchange { binding: Some(prefix.finish()), ..Exchange::new("/v1/messages", body, read) }
    }
}

/// Thinking is signed together with all that came before it, so it goes back only after that same
/// `prefix`. After a compaction, for one, it would be refused.
fn messages(
    conversation: &[Message],
    mut image: Option<&Image>,
    prefix: &mut Fingerprint,
) -> Vec<Value> {
    let mut messages = Vec::new();
    for turn in history::turns(conversation) {
        let (role, content) = match &turn[0] {
            Message::Assistant(reply) => ("assistant", blocks(reply, prefix)),
            _ => {
                let image = image.take().map(image_block);
                ("user", image.into_iter().chain(turn.iter().filter_map(user_block)).collect())
            }
        };
        let message = json!({ "role": role, "content": content });
        prefix.add(&message);
        messages.push(message);
    }
    messages
}

fn image_block(image: &Image) -> Value {
    let source =
        json!({ "type": "base64", "media_type": image.media_type, "data": images::base64(image) });
    json!({ "type": "image", "source": source })
}

fn user_block(message: &Message) -> Option<Value> {
    match message {
        Message::System { text } | Message::User { text } => {
            Some(json!({ "type": "text", "text": text }))
        }
        Message::Tool { id, output, .. } => {
            Some(json!({ "type": "tool_result", "tool_use_id": id, "content": output }))
        }
        Message::Assistant(_) => None,
    }
}

fn blocks(reply: &Reply, prefix: &Fingerprint) -> Vec<Value> {
    let bound_here =
        reply.native.as_ref().is_some_and(|native| native.data["binding"] == prefix.finish());
    let replayed = history::replay(
        reply,
        |block| block["type"] == "tool_use",
        |block, call| {
            (block["id"], block["name"]) = (call.id.as_str().into(), call.tool.as_str().into());
            // It was streamed as text, and may not be JSON.
            if let Some(input) = block["input"].as_str() {
                let parsed = serde_json::from_str(input).ok().filter(Value::is_object);
                block["input"] = parsed.unwrap_or_else(|| call.args.clone());
            }
        },
    );
    let mut blocks = replayed.filter(|_| bound_here).unwrap_or_else(|| {
        let call = |call: &ToolCall| {
            json!({ "type": "tool_use", "id": call.id, "name": call.tool, "input": call.args })
        };
        let text = json!({ "type": "text", "text": reply.text });
        std::iter::once(text).chain(reply.calls.iter().map(call)).collect()
    });
    blocks.retain(|block| block["type"] != "text" || !block["text"].text().trim().is_empty());
    blocks
}

fn read(event: &Value, replies: &mut Replies) -> Result<(), Failure> {
    let (index, delta) = (event["index"].count(), &event["delta"]);
    match event["type"].text() {
        "message_start" => replies.usage(usage(&event["message"]["usage"])),
        "content_block_start" => {
            let block = &event["content_block"];
            replies.text(0, block["text"].text());
            if block["type"] == "tool_use" {
                let given = block["input"].as_object().is_some_and(|input| !input.is_empty());
                let input = if given { &block["input"] } else { &Value::Null };
                replies.call(0, index, block["id"].text(), block["name"].text(), input);
            }
            replies.native(0)["items"].push(block.clone());
        }
        "content_block_delta" => {
            let (field, piece) = match delta["type"].text() {
                "text_delta" => ("text", &delta["text"]),
                "thinking_delta" => ("thinking", &delta["thinking"]),
                "signature_delta" => ("signature", &delta["signature"]),
                "input_json_delta" => ("input", &delta["partial_json"]),
                _ => return Ok(()),
            };
            let block = replies.native(0)["items"].get_mut(index);
            if let Some(block) = block.filter(|block| block.is_object()) {
                block[field].append(piece.text());
            }
            match field {
                "text" => replies.text(0, piece.text()),
                "thinking" => replies.thinking(0, piece.text()),
                "input" => replies.call(0, index, "", "", piece),
                _ => {}
            }
        }
        "message_delta" => {
            replies.usage(usage(&event["usage"]));
            match delta["stop_reason"].text() {
                "" => {}
                "max_tokens" | "model_context_window_exceeded" => replies.conclude(Finish::Length),
                reason @ ("refusal" | "schema_enforcement_failed") => {
                    return Err(Failure::withheld(reason));
                }
                _ => replies.finish(0, Finish::Stop),
            }
        }
        "message_stop" => replies.conclude(Finish::Stop),
        _ => {}
    }
    Ok(())
}

/// `input_tokens` leaves out whatever was read from the cache or written to it.
fn usage(usage: &Value) -> Usage {
    let parts = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    Usage {
        prompt_tokens: parts.iter().map(|part| usage[part].count()).sum(),
        cached_tokens: usage["cache_read_input_tokens"].count(),
        output_tokens: usage["output_tokens"].count(),
        ..Usage::default()
    }
}
