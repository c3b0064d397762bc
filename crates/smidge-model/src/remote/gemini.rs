//! Google's Gemini API.

use serde_json::{Value, json};
use smidge_protocol::{Image, Message, Problem, Reply, ToolCall, ToolSpec, Usage};

use super::failure::{Failure, Kind};
use super::json::{self, Lenient};
use super::replies::Replies;
use super::server::Server;
use super::service::Service;
use super::{Api, Embedding, Exchange, Remote, UNASKED_THINKING, effort, history, images};
use crate::{Endpoint, Finish, Request};

const SERVICE: Service = Service {
    name: "gemini",
    official_url: "https://generativelanguage.googleapis.com/v1beta",
    key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    key_header: ("x-goog-api-key", ""),
    headers: &[],
};
const MOST_STOPS: usize = 5;
/// Google's stand-in for the signature of a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

struct Gemini {
    /// With its `models/` prefix.
    model: String,
    thinks: bool,
}

pub(crate) async fn open(endpoint: Endpoint) -> Result<Remote, Problem> {
    let server = Server::new(&SERVICE, endpoint)?;
    let model = format!("models/{}", server.endpoint.name.trim_start_matches("models/"));
    let card = server.survey(&model).await?;
    let capabilities = server.capabilities(card["inputTokenLimit"].size());
    let api = Gemini { model, thinks: card["thinking"] == true };
    Ok(Remote::new(server, api, capabilities).with_output_cap(card["outputTokenLimit"].size()))
}

impl Gemini {
    /// How to ask for `wanted` tokens of thinking, and how many that may take.
    fn thinking(&self, wanted: usize) -> (Value, usize) {
        if !self.thinks {
            return (Value::Null, 0);
        }
        if !self.model.contains("gemini-2.") {
            // The two levels that all later models have.
            let level = if effort(wanted) == "low" { "LOW" } else { "HIGH" };
            let config = json!({ "thinkingLevel": level, "includeThoughts": true });
            return (config, wanted.max(UNASKED_THINKING));
        }
        // Only Flash can stop thinking. The range is the one that all of 2.5 take.
        let budget =
            if wanted == 0 && self.model.contains("flash") { 0 } else { wanted.clamp(512, 24_576) };
        (json!({ "thinkingBudget": budget, "includeThoughts": budget > 0 }), budget)
    }
}

impl Api for Gemini {
    fn chat(&self, request: &Request) -> Exchange {
        let (system, conversation) = history::split_system(&request.messages);
        let declaration = |tool: &ToolSpec| json!({ "name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters });
        let declarations: Vec<_> = request.tools.iter().map(declaration).collect();
        let (thinking, thinking_tokens) = self.thinking(request.thinking_tokens);
        let body = json!({
            "systemInstruction": system.map(|text| json!({ "parts": [{ "text": text }] })),
            "tools": (!declarations.is_empty()).then(|| json!([{ "functionDeclarations": declarations }])),
            "contents": contents(conversation, request.image.as_ref()),
            "toolConfig": request.must_call().then(|| json!({ "functionCallingConfig": { "mode": "ANY" } })),
            "generationConfig": json::without_blanks(json!({
                "maxOutputTokens": request.max_tokens + thinking_tokens,
                "temperature": json::temperature(request.temperature, 2.0),
                "stopSequences": request.stop.iter().take(MOST_STOPS).collect::<Vec<_>>(),
                "thinkingConfig": thinking,
            })),
        });
        Exchange::new(format!("{}:streamGenerateContent?alt=sse", self.model), body, read)
    }

    fn embed(&self, texts: &[String]) -> Option<Embedding> {
        let request =
            |text| json!({ "model": self.model, "content": { "parts": [{ "text": text }] } });
        Some(Embedding {
            route: format!("{}:batchEmbedContents", self.model),
            body: json!({ "requests": texts.iter().map(request).collect::<Value>() }),
            vectors: |answer| {
                answer["embeddings"].items().iter().map(|one| &one["values"]).collect()
            },
        })
    }
}

fn contents(conversation: &[Message], image: Option<&Image>) -> Vec<Value> {
    let mut image = image.map(|image| {
        json!({ "inlineData": { "mimeType": image.media_type, "data": images::base64(image) } })
    });
    let user_part = |message: &Message| match message {
        Message::System { text } | Message::User { text } => Some(json!({ "text": text })),
        Message::Tool { id, tool, output } => Some(
            json!({ "functionResponse": { "id": id, "name": tool, "response": { "output": output } } }),
        ),
        Message::Assistant(_) => None,
    };
    let mut contents: Vec<Value> = Vec::new();
    for turn in history::turns(conversation) {
        if let Message::Assistant(reply) = &turn[0] {
            contents.push(json!({ "role": "model", "parts": model_parts(reply) }));
            continue;
        }
        let mut parts: Vec<_> =
            image.take().into_iter().chain(turn.iter().filter_map(user_part)).collect();
        // A result names its call's id only if the call has one.
        let calls = contents.last().map_or(&[][..], |content| content["parts"].items());
        for result in
            parts.iter_mut().filter_map(|part| part.get_mut("functionResponse")?.as_object_mut())
        {
            if !calls.iter().any(|call| call["functionCall"]["id"] == result["id"]) {
                result.shift_remove("id");
            }
        }
        contents.push(json!({ "role": "user", "parts": parts }));
    }
    contents
}

fn model_parts(reply: &Reply) -> Vec<Value> {
    let replayed = history::replay(
        reply,
        |part| part["functionCall"].is_object(),
        |part, call| {
            part["functionCall"]["name"] = call.tool.as_str().into();
            if let Some(id) = part["functionCall"].get_mut("id") {
                *id = call.id.as_str().into();
            }
        },
    );
    replayed.unwrap_or_else(|| {
        let call =
            |call: &ToolCall| json!({ "functionCall": { "name": call.tool, "args": call.args } });
        let mut calls: Vec<_> = reply.calls.iter().map(call).collect();
        if let Some(first) = calls.first_mut() {
            first["thoughtSignature"] = UNSIGNED.into();
        }
        let text = (!reply.text.trim().is_empty()).then(|| json!({ "text": reply.text }));
        text.into_iter().chain(calls).collect()
    })
}

fn read(chunk: &Value, replies: &mut Replies) -> Result<(), Failure> {
    let (usage, candidate) = (&chunk["usageMetadata"], &chunk["candidates"][0]);
    replies.usage(Usage {
        prompt_tokens: usage["promptTokenCount"].count(),
        cached_tokens: usage["cachedContentTokenCount"].count(),
        output_tokens: usage["candidatesTokenCount"].count() + usage["thoughtsTokenCount"].count(),
        ..Usage::default()
    });
    if let Some(reason) = chunk["promptFeedback"]["blockReason"].as_str() {
        return Err(Failure::withheld(reason));
    }
    for part in candidate["content"]["parts"].items() {
        keep(part, replies.native(0));
        if let Some(call) = part.get("functionCall") {
            replies.whole_call(call["id"].text(), call["name"].text(), &call["args"]);
        } else if part["thought"] == true {
            replies.thinking(0, part["text"].text());
        } else {
            replies.text(0, part["text"].text());
        }
    }
    match candidate["finishReason"].text() {
        "" | "FINISH_REASON_UNSPECIFIED" => {}
        "STOP" => replies.finish(0, Finish::Stop),
        "MAX_TOKENS" | "CONTINUATION" => replies.finish(0, Finish::Length),
        reason @ ("MALFORMED_FUNCTION_CALL"
        | "MALFORMED_RESPONSE"
        | "UNEXPECTED_TOOL_CALL"
        | "OTHER") => {
            return Err(Failure::new(Kind::Passing, format!("ended its reply with {reason}")));
        }
        "MISSING_THOUGHT_SIGNATURE" => {
            return Err(Failure::new(Kind::Reasoning, "misses a thought signature"));
        }
        reason => return Err(Failure::withheld(reason)),
    }
    Ok(())
}

/// A signed part goes back as it came. Unsigned text is joined up, and unsigned thoughts are only
/// summaries.
fn keep(part: &Value, native: &mut Value) {
    let is_plain =
        |part: &Value| part["text"].is_string() && part.get("thoughtSignature").is_none();
    if is_plain(part) && (part["thought"] == true || part["text"] == "") {
        return;
    }
    match native["items"].as_array_mut().and_then(|parts| parts.last_mut()) {
        Some(last) if is_plain(last) && is_plain(part) => last["text"].append(part["text"].text()),
        _ => native["items"].push(part.clone()),
    }
}
