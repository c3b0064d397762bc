//! The request body of a chat completion.

use serde_json::{Value, json};
use smidge_protocol::Message;

use super::{Flavour, OpenAi};
use crate::{Constraint, Request, dialect};

pub(super) fn build(server: &OpenAi, request: &Request) -> Value {
    let mut messages: Vec<Value> = if server.native_tools {
        request.messages.iter().map(message).collect()
    } else {
        dialect::tools_as_text(&request.messages, &request.tools).iter().map(message).collect()
    };
    if !request.prefill.is_empty() {
        messages.push(json!({ "role": "assistant", "content": request.prefill }));
    }
    let mut body = json!({
        "model": server.capabilities.name,
        "messages": messages,
        "stream": true,
        "stream_options": { "include_usage": true },
    });
    let official = server.flavour == Flavour::Official;
    let budget = if official { "max_completion_tokens" } else { "max_tokens" };
    body[budget] = json!(request.max_tokens + request.thinking_tokens);
    if let Some(temperature) = request.temperature {
        body["temperature"] = json!(temperature);
    }
    if request.candidates > 1 {
        body["n"] = json!(request.candidates);
    }
    if !request.stop.is_empty() {
        body["stop"] = json!(request.stop);
    }
    if server.native_tools && !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(|tool| tool.as_function()).collect();
        if request.constraint == Constraint::Call {
            body["tool_choice"] = json!("required");
        }
    }
    if server.flavour == Flavour::LlamaServer {
        add_llama_server_fields(&mut body, request);
    }
    body
}

fn add_llama_server_fields(body: &mut Value, request: &Request) {
    body["return_progress"] = json!(true);
    // It cannot think before a reply that is already begun.
    if request.thinking_tokens > 0 && request.prefill.is_empty() {
        body["reasoning_budget_tokens"] = json!(request.thinking_tokens);
    } else {
        body["max_tokens"] = json!(request.max_tokens);
        body["chat_template_kwargs"] = json!({ "enable_thinking": false });
    }
    if let Constraint::Choice(choices) = &request.constraint {
        body["grammar"] = json!(dialect::choice_grammar(choices));
    }
}

fn message(message: &Message) -> Value {
    dialect::chat_message(message, |args| json!(args.to_string()))
}
