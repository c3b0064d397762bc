//! Puts the chunks of a streamed chat completion back together.

use std::collections::BTreeMap;

use serde_json::Value;
use smidge_protocol::{Reply, ToolCall, Usage};

use crate::{Delta, Finish, Request, Sink};

#[derive(Default)]
struct PartialCall {
    id: String,
    tool: String,
    arguments: String,
}

#[derive(Default)]
struct Choice {
    reply: Reply,
    calls: BTreeMap<u64, PartialCall>,
    /// Content held back while it may still turn out to be the server's echo of the prefill.
    possible_echo: Option<String>,
    finished: bool,
}

pub(super) struct Assembler<'a> {
    prefill: &'a str,
    sink: &'a Sink,
    choices: Vec<Choice>,
    reported: Usage,
}

impl<'a> Assembler<'a> {
    pub(super) fn new(request: &'a Request, sink: &'a Sink) -> Self {
        let choices = (0..request.candidates).map(|_| Choice::default()).collect();
        let mut assembler =
            Self { prefill: &request.prefill, sink, choices, reported: Usage::default() };
        for candidate in 0..request.candidates {
            assembler.add_text(candidate, request.prefill.clone());
            assembler.choices[candidate].possible_echo = Some(String::new());
        }
        assembler
    }

    pub(super) fn is_complete(&self) -> bool {
        self.choices.iter().all(|choice| choice.finished)
    }

    pub(super) fn take(&mut self, chunk: &Value) {
        let progress = &chunk["prompt_progress"];
        if progress.is_object() {
            let fresh =
                |field: &str| count(&progress[field]).saturating_sub(count(&progress["cache"]));
            self.sink.send(Delta::Reading { done: fresh("processed"), total: fresh("total") });
            self.report(Usage {
                prompt_tokens: count(&progress["total"]),
                cached_tokens: count(&progress["cache"]),
                output_tokens: 0,
            });
        }
        for choice in chunk["choices"].as_array().into_iter().flatten() {
            let candidate = count(&choice["index"]);
            if self.choices.get(candidate).is_some_and(|choice| !choice.finished) {
                self.take_delta(candidate, &choice["delta"]);
                match text(&choice["finish_reason"]) {
                    "" => {}
                    "length" | "content_filter" => self.finish(candidate, Finish::Length),
                    _ => self.finish(candidate, Finish::Stop),
                }
            }
        }
        let usage = &chunk["usage"];
        self.report(Usage {
            prompt_tokens: count(&usage["prompt_tokens"]),
            cached_tokens: count(&usage["prompt_tokens_details"]["cached_tokens"]),
            output_tokens: count(&usage["completion_tokens"]),
        });
    }

    fn take_delta(&mut self, candidate: usize, delta: &Value) {
        let choice = &mut self.choices[candidate];
        let thinking = delta["reasoning_content"].as_str().unwrap_or(text(&delta["reasoning"]));
        if !thinking.is_empty() {
            choice.reply.thinking.push_str(thinking);
            self.sink.send(Delta::Thinking(thinking.to_owned()));
        }
        for (position, part) in (0..).zip(delta["tool_calls"].as_array().into_iter().flatten()) {
            let call = choice.calls.entry(part["index"].as_u64().unwrap_or(position)).or_default();
            for (field, value) in
                [(&mut call.id, &part["id"]), (&mut call.tool, &part["function"]["name"])]
            {
                if field.is_empty() {
                    text(value).clone_into(field);
                }
            }
            match &part["function"]["arguments"] {
                whole @ Value::Object(_) => call.arguments = whole.to_string(),
                piece => call.arguments.push_str(text(piece)),
            }
        }
        let content = text(&delta["content"]);
        if !content.is_empty() || !thinking.is_empty() || delta["tool_calls"].is_array() {
            // A chunk is about one token. The exact count comes last, and not at all if we hang up.
            self.report(Usage::output(self.reported.output_tokens + 1));
        }
        let fresh = self.without_echo(candidate, content);
        self.add_text(candidate, fresh);
    }

    /// Some builds of llama-server repeat the prefill before they continue it.
    fn without_echo(&mut self, candidate: usize, content: &str) -> String {
        let possible_echo = &mut self.choices[candidate].possible_echo;
        let Some(held) = possible_echo.take() else { return content.to_owned() };
        let held = held + content;
        if let Some(rest) = held.strip_prefix(self.prefill) {
            rest.to_owned()
        } else if self.prefill.starts_with(&held) {
            *possible_echo = Some(held);
            String::new()
        } else {
            held
        }
    }

    fn add_text(&mut self, candidate: usize, text: String) {
        if !text.is_empty() {
            self.choices[candidate].reply.text.push_str(&text);
            self.sink.send(Delta::Text { candidate, text });
        }
    }

    fn finish(&mut self, candidate: usize, finish: Finish) {
        let held = self.choices[candidate].possible_echo.take();
        self.add_text(candidate, held.unwrap_or_default());
        let finished = Choice { finished: true, ..Choice::default() };
        let Choice { mut reply, calls, .. } =
            std::mem::replace(&mut self.choices[candidate], finished);
        // The last call of a cut-off reply is incomplete, however well it parses.
        let complete = calls.len().saturating_sub(usize::from(finish == Finish::Length));
        reply.calls = calls.into_values().take(complete).map(PartialCall::into_call).collect();
        self.sink.send(Delta::Done { candidate, reply, finish });
    }

    /// Passes on whatever `total` adds to the usage reported so far.
    fn report(&mut self, total: Usage) {
        let added = Usage {
            prompt_tokens: total.prompt_tokens.saturating_sub(self.reported.prompt_tokens),
            cached_tokens: total.cached_tokens.saturating_sub(self.reported.cached_tokens),
            output_tokens: total.output_tokens.saturating_sub(self.reported.output_tokens),
        };
        if added != Usage::default() {
            self.reported += added;
            self.sink.send(Delta::Usage(added));
        }
    }
}

impl PartialCall {
    /// Arguments that are not JSON stay a string, which the registry refuses with an explanation.
    fn into_call(self) -> ToolCall {
        let arguments = if self.arguments.trim().is_empty() { "{}" } else { &self.arguments };
        let args = serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into());
        ToolCall { id: self.id, tool: self.tool, args }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> usize {
    value.as_u64().unwrap_or_default() as usize
}
