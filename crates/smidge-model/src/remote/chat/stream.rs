//! Reads the chunks of a chat completion, in all the variants that servers send.

use serde_json::{Value, json};
use smidge_protocol::Usage;

use crate::Finish;
use crate::remote::DONE;
use crate::remote::failure::{Failure, Kind};
use crate::remote::json::Lenient;
use crate::remote::replies::Replies;

pub(super) fn read(chunk: &Value, replies: &mut Replies) -> Result<(), Failure> {
    if chunk == DONE {
        replies.finish_whole_ones();
    }
    read_progress(chunk, replies);
    let usage = &chunk["usage"];
    replies.usage(Usage {
        prompt_tokens: usage["prompt_tokens"].count(),
        cached_tokens: usage["prompt_tokens_details"]["cached_tokens"]
            .size()
            .unwrap_or(chunk["timings"]["cache_n"].count()),
        output_tokens: usage["completion_tokens"].count(),
        microdollars: (usage["cost"].as_f64().unwrap_or_default() * 1e6).round() as usize,
    });
    for entry in chunk["choices"].items() {
        let choice = entry["index"].count();
        if choice >= replies.len() {
            continue;
        }
        if !entry["error"].is_null() {
            return Err(Failure::in_stream(&entry["error"]));
        }
        read_delta(entry.get("delta").unwrap_or(&entry["message"]), choice, replies);
        match entry["finish_reason"].text() {
            "" => {}
            "length" | "model_length" => replies.finish(choice, Finish::Length),
            "content_filter" => return Err(Failure::withheld("content_filter")),
            reason @ ("error" | "abort") => {
                return Err(Failure::new(
                    Kind::Passing,
                    format!("ended its reply with `{reason}`"),
                ));
            }
            _ => replies.finish(choice, Finish::Stop),
        }
    }
    Ok(())
}

/// llama-server's reports while it reads the prompt.
pub(super) fn read_progress(chunk: &Value, replies: &mut Replies) {
    if let Some(progress) = chunk.get("prompt_progress") {
        let (prompt_tokens, cached_tokens) = (progress["total"].count(), progress["cache"].count());
        let fresh = |tokens: usize| tokens.saturating_sub(cached_tokens);
        replies.reading(fresh(progress["processed"].count()), fresh(prompt_tokens));
        replies.usage(Usage { prompt_tokens, cached_tokens, ..Usage::default() });
    }
}

fn read_delta(delta: &Value, choice: usize, replies: &mut Replies) {
    let fields = ["reasoning_content", "reasoning"];
    if let Some(field) = fields.into_iter().find(|&field| !delta[field].text().is_empty()) {
        replies.thinking(choice, delta[field].text());
        replies.native(choice)["message"][field].append(delta[field].text());
    }
    for detail in delta["reasoning_details"].items() {
        add_detail(&mut replies.native(choice)["message"]["reasoning_details"], detail);
    }
    for part in delta["content"].items() {
        if part["type"] == "thinking" {
            let text: String =
                part["thinking"].items().iter().map(|inner| inner["text"].text()).collect();
            replies.thinking(choice, &text);
            add_thinking_chunk(&mut replies.native(choice)["thinking_chunks"], part, &text);
        } else {
            replies.text(choice, part["text"].text());
        }
    }
    replies.text(choice, delta["content"].text());
    replies.text(choice, delta["refusal"].text());
    for call in delta["tool_calls"].items() {
        let (id, function) = (call["id"].text(), &call["function"]);
        replies.call(
            choice,
            call["index"].count(),
            id,
            function["name"].text(),
            &function["arguments"],
        );
        // Gemini's thought signature, on its compatible route.
        if let Some(extra) = call.get("extra_content") {
            replies.native(choice)["calls"][id]["extra_content"] = extra.clone();
        }
    }
}

/// OpenRouter streams each block of reasoning in pieces, with the signature on the last.
fn add_detail(details: &mut Value, piece: &Value) {
    let field = if piece["type"] == "reasoning.summary" { "summary" } else { "text" };
    let continued = details.as_array_mut().and_then(|all| all.last_mut()).filter(|last| {
        last.is_object()
            && piece["type"] != "reasoning.encrypted"
            && (&last["type"], &last["index"]) == (&piece["type"], &piece["index"])
            && last["signature"].text().is_empty()
    });
    let Some(last) = continued else { return details.push(piece.clone()) };
    for (name, value) in piece.as_object().into_iter().flatten() {
        if name == field {
            last[name].append(value.text());
        } else if !value.is_null() {
            last[name] = value.clone();
        }
    }
}

/// So does Mistral, in another form.
fn add_thinking_chunk(chunks: &mut Value, piece: &Value, text: &str) {
    if chunks.items().last().is_none_or(|last| last.get("signature").is_some()) {
        chunks.push(json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "" }] }));
    }
    let last = chunks.items().len() - 1;
    chunks[last]["thinking"][0]["text"].append(text);
    if !piece["signature"].text().is_empty() {
        chunks[last]["signature"] = piece["signature"].clone();
    }
}
