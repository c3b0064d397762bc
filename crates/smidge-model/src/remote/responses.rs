//! OpenAI's Responses API, used statelessly: the server keeps nothing between requests.

use serde_json::{Value, json};
use smidge_protocol::{Message, Problem, Reply, ToolCall, ToolSpec, Usage};

use super::failure::Failure;
use super::json::{self, Lenient};
use super::openai::{self, Family};
use super::replies::Replies;
use super::server::Server;
use super::service::Service;
use super::survey::Survey;
use super::{Api, Embedding, Exchange, Remote, chat, effort, history, images};
use crate::{Endpoint, Finish, Request};

const SERVICE: Service = Service { name: "responses", ..openai::SERVICE };
/// The API refuses a smaller budget.
const FEWEST_OUTPUT_TOKENS: usize = 16;

struct Responses {
    model: String,
    /// It is known to reason, and so takes no temperature.
    reasons: bool,
}

pub(crate) async fn open(endpoint: Endpoint) -> Result<Remote, Problem> {
    let server = Server::new(&SERVICE, endpoint)?;
    let model = server.endpoint.name.clone();
    if !server.is_official() {
        return Survey::of(&server).await?.open(server, Responses { model, reasons: false }).await;
    }
    let family = Family::of(&model);
    let reasons = family.reasons;
    Ok(family.open(server, Responses { model, reasons }))
}

impl Api for Responses {
    fn chat(&self, request: &Request) -> Exchange {
        let (instructions, conversation) = history::split_system(&request.messages);
        let tool = |tool: &ToolSpec| {
            let ToolSpec { name, description, parameters } = tool;
            // Left unset, `strict` makes every parameter required.
            json!({ "type": "function", "name": name, "description": description, "parameters": parameters, "strict": false })
        };
        let thinks = self.reasons || request.thinking_tokens > 0;
        let mut input: Vec<_> = conversation.iter().flat_map(items).collect();
        if let (Some(image), Some(first)) = (&request.image, images::first_of_user(&mut input)) {
            first["content"] = json!([
                { "type": "input_image", "image_url": images::data_url(image), "detail": "auto" },
                { "type": "input_text", "text": first["content"] },
            ]);
        }
        let body = json!({
            "model": self.model,
            "instructions": instructions,
            "tools": request.tools.iter().map(tool).collect::<Value>(),
            "input": input,
            "tool_choice": request.must_call().then_some("required"),
            "max_output_tokens": openai::budget(request, self.reasons).max(FEWEST_OUTPUT_TOKENS),
            "temperature": json::temperature(request.temperature.filter(|_| !self.reasons), 2.0),
            "reasoning": thinks.then(|| json!({ "effort": effort(request.thinking_tokens) })),
            "include": thinks.then_some(["reasoning.encrypted_content"]),
            "prompt_cache_key": openai::cache_key(request),
            "store": false,
            "stream": true,
        });
        Exchange::new("responses", body, read)
    }

    fn embed(&self, texts: &[String]) -> Option<Embedding> {
        Some(chat::embedding(&self.model, texts))
    }
}

fn items(message: &Message) -> Vec<Value> {
    match message {
        Message::System { text } | Message::User { text } => {
            vec![json!({ "type": "message", "role": "user", "content": text })]
        }
        Message::Tool { id, output, .. } => {
            vec![json!({ "type": "function_call_output", "call_id": id, "output": output })]
        }
        Message::Assistant(reply) => replayed(reply).unwrap_or_else(|| {
            let text = json!({ "type": "message", "role": "assistant", "content": reply.text });
            let call = |call: &ToolCall| {
                json!({ "type": "function_call", "call_id": call.id, "name": call.tool, "arguments": call.args.to_string() })
            };
            let text = (!reply.text.trim().is_empty()).then_some(text);
            text.into_iter().chain(reply.calls.iter().map(call)).collect()
        }),
    }
}

fn replayed(reply: &Reply) -> Option<Vec<Value>> {
    history::replay(
        reply,
        |item| item["type"] == "function_call",
        |item, call| {
            (item["call_id"], item["name"]) = (call.id.as_str().into(), call.tool.as_str().into());
            // Broken arguments would make every later request fail.
            if serde_json::from_str::<Value>(item["arguments"].text()).is_err() {
                item["arguments"] = call.args.to_string().into();
            }
        },
    )
}

fn read(event: &Value, replies: &mut Replies) -> Result<(), Failure> {
    let (item, response) = (&event["item"], &event["response"]);
    match event["type"].text() {
        "response.output_text.delta" | "response.refusal.delta" => {
            replies.text(0, event["delta"].text())
        }
        "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
            replies.thinking(0, event["delta"].text());
        }
        "response.function_call_arguments.delta" => replies.count_piece(),
        // The copy in `response.output_item.added` may be partial.
        "response.output_item.done" => {
            if item["type"] == "function_call" {
                replies.whole_call(item["call_id"].text(), item["name"].text(), &item["arguments"]);
            }
            replies.native(0)["items"].push(item.clone());
        }
        ending @ ("response.completed" | "response.incomplete") => {
            let usage = &response["usage"];
            replies.usage(Usage {
                prompt_tokens: usage["input_tokens"].count(),
                cached_tokens: usage["input_tokens_details"]["cached_tokens"].count(),
                output_tokens: usage["output_tokens"].count(),
                ..Usage::default()
            });
            if response["incomplete_details"]["reason"] == "content_filter" {
                return Err(Failure::withheld("content_filter"));
            }
            let whole = ending == "response.completed" && response["status"] != "incomplete";
            replies.conclude(if whole { Finish::Stop } else { Finish::Length });
        }
        "response.failed" => return Err(Failure::in_stream(&response["error"])),
        "error" => return Err(Failure::in_stream(event)),
        _ => {}
    }
    Ok(())
}
