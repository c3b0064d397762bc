//! Cohere's Chat API, version 2.

use serde_json::{Value, json};
use smidge_protocol::{Message, Problem, ToolSpec, Usage};

use super::failure::Failure;
use super::json::{self, Lenient};
use super::replies::Replies;
use super::server::Server;
use super::service::{BEARER, Service};
use super::{Api, Embedding, Exchange, Remote, images};
use crate::{Endpoint, Finish, Request, dialect};

const SERVICE: Service = Service {
    name: "cohere",
    official_url: "https://api.cohere.com/v2",
    key_variables: &["CO_API_KEY", "COHERE_API_KEY"],
    key_header: BEARER,
    headers: &[],
};
const MOST_STOPS: usize = 5;

struct Cohere {
    model: String,
    reasons: bool,
}

pub(crate) async fn open(endpoint: Endpoint) -> Result<Remote, Problem> {
    let server = Server::new(&SERVICE, endpoint)?;
    let model = server.endpoint.name.clone();
    let card = server.survey(&format!("/v1/models/{model}")).await?;
    let features = &card["features"];
    let capabilities = server.capabilities(card["context_length"].size());
    let api = Cohere { model, reasons: features.lists("reasoning") };
    Ok(Remote::new(server, api, capabilities)
        .with_tools(features.is_null() || features.lists("tools")))
}

impl Api for Cohere {
    fn chat(&self, request: &Request) -> Exchange {
        let budget = if self.reasons { request.thinking_tokens } else { 0 };
        let thinking = match budget {
            0 => json!({ "type": "disabled" }),
            _ => json!({ "type": "enabled", "token_budget": budget }),
        };
        let mut messages: Vec<_> = request.messages.iter().map(message).collect();
        images::add_to_chat(&mut messages, request.image.as_ref());
        let body = json!({
            "model": self.model,
            "tools": request.tools.iter().map(ToolSpec::as_function).collect::<Value>(),
            "messages": messages,
            "tool_choice": request.must_call().then_some("REQUIRED"),
            "max_tokens": request.max_tokens + budget,
            "temperature": json::temperature(request.temperature, 1.0),
            "stop_sequences": request.stop.iter().take(MOST_STOPS).collect::<Vec<_>>(),
            "thinking": self.reasons.then_some(thinking),
            "stream": true,
        });
        Exchange::new("/v2/chat", body, read)
    }

    fn embed(&self, texts: &[String]) -> Option<Embedding> {
        Some(Embedding {
            route: "/v2/embed".into(),
            body: json!({
                "model": self.model,
                "texts": texts,
                "input_type": "search_document",
                "embedding_types": ["float"],
                "truncate": "NONE",
            }),
            vectors: |answer| answer["embeddings"]["float"].items().iter().collect(),
        })
    }
}

/// Text before calls goes back as a plan only if it came as one: models that reason refuse plans.
fn message(message: &Message) -> Value {
    let mut written = dialect::chat_message(message, |args| args.to_string().into());
    if let Message::Assistant(reply) = message {
        let native = reply.native.as_ref().map_or(&Value::Null, |native| &native.data);
        let mut content = Vec::new();
        if let Some(thinking) = native.get("thinking") {
            content.push(json!({ "type": "thinking", "thinking": thinking }));
        }
        if native["planned"] == true && !reply.calls.is_empty() {
            written["tool_plan"] = reply.text.as_str().into();
        } else if !reply.text.trim().is_empty() {
            content.push(json!({ "type": "text", "text": reply.text }));
        }
        written["content"] = content.into();
    }
    json::without_blanks(written)
}

fn read(event: &Value, replies: &mut Replies) -> Result<(), Failure> {
    let (delta, message) = (&event["delta"], &event["delta"]["message"]);
    match event["type"].text() {
        "content-start" | "content-delta" => {
            let thinking = message["content"]["thinking"].text();
            if !thinking.is_empty() {
                replies.thinking(0, thinking);
                replies.native(0)["thinking"].append(thinking);
            }
            replies.text(0, message["content"]["text"].text());
        }
        "tool-plan-delta" => {
            replies.native(0)["planned"] = true.into();
            replies.text(0, message["tool_plan"].text());
        }
        "tool-call-start" | "tool-call-delta" => {
            let (call, function) = (&message["tool_calls"], &message["tool_calls"]["function"]);
            let index = event["index"].count();
            replies.call(
                0,
                index,
                call["id"].text(),
                function["name"].text(),
                &function["arguments"],
            );
        }
        "message-end" => {
            let usage = &delta["usage"];
            replies.usage(Usage {
                prompt_tokens: usage["tokens"]["input_tokens"].count(),
                cached_tokens: usage["cached_tokens"].count(),
                output_tokens: usage["tokens"]["output_tokens"].count(),
                ..Usage::default()
            });
            replies.conclude(match delta["finish_reason"].text() {
                "MAX_TOKENS" => Finish::Length,
                "ERROR" | "TIMEOUT" => {
                    return Err(Failure::in_stream(
                        delta.get("error").unwrap_or(&delta["finish_reason"]),
                    ));
                }
                _ => Finish::Stop,
            });
        }
        _ => {}
    }
    Ok(())
}
