//! What a request gives up after a server has refused it.

use serde_json::Value;
use smidge_protocol::Message;

use super::failure::{Failure, Kind};
use super::history;
use crate::Request;

/// Fields that a reply can do without. Which models take them changes too often for a table.
const OPTIONAL_FIELDS: [&str; 10] = [
    "temperature",
    "stop",
    "stream_options",
    "tool_choice",
    "reasoning_effort",
    "reasoning",
    "include",
    "cache_control",
    "prompt_cache_key",
    "chat_template_kwargs",
];
const BUDGET_FIELDS: [&str; 4] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"];
/// A smaller number in a refusal is not the model's output cap.
const SMALLEST_CAP: usize = 1000;

/// Each is made at most once, which bounds the number of changed requests.
#[derive(Debug, Clone, Default)]
pub(super) struct Concessions {
    pub tools_as_text: bool,
    /// The most tokens of reply and thinking together.
    pub output_cap: Option<usize>,
    dropped_fields: Vec<&'static str>,
    cap_lowered: bool,
    no_thinking: bool,
    no_native: bool,
}

impl Concessions {
    /// Those that hold for later requests too, which keeps the server's cache valid.
    pub(super) fn lasting(self) -> Self {
        Self { cap_lowered: false, no_thinking: false, no_native: false, ..self }
    }

    pub(super) fn change_request(&self, request: &mut Request) {
        if self.tools_as_text {
            history::without_tools(request);
        }
        if self.no_native {
            history::forget_native(&mut request.messages);
        }
        if self.no_thinking {
            request.max_tokens += std::mem::take(&mut request.thinking_tokens);
        }
        if let Some(cap) = self.output_cap
            && request.max_tokens + request.thinking_tokens > cap
        {
            request.thinking_tokens = request.thinking_tokens.min(cap / 2);
            request.max_tokens = request.max_tokens.min(cap - request.thinking_tokens);
        }
    }

    pub(super) fn change_body(&self, body: &mut Value) {
        let Some(fields) = body.as_object_mut() else { return };
        if self.dropped_fields.contains(&"max_tokens")
            && let Some(budget) = fields.get("max_tokens").cloned()
        {
            fields.insert("max_completion_tokens".into(), budget);
        }
        fields.retain(|field, _| !self.dropped_fields.contains(&field.as_str()));
    }

    /// Gives up whatever caused `failure` of `request`, sent as `body`. False if nothing is left.
    pub(super) fn concede(&mut self, failure: &Failure, request: &Request, body: &Value) -> bool {
        let once = |made: &mut bool| !std::mem::replace(made, true);
        let has_native = |message: &Message| matches!(message, Message::Assistant(reply) if reply.native.is_some());
        let sent = |field: &str| body.get(field).is_some();
        if failure.kind == Kind::Tools
            || (sent("tools")
                && failure.objects_to("tools")
                && !failure.objects_to("reasoning_effort"))
        {
            return once(&mut self.tools_as_text);
        }
        if failure.kind == Kind::Overthought {
            return request.thinking_tokens > 0 && once(&mut self.no_thinking);
        }
        if failure.kind == Kind::Reasoning || failure.objects_to("reasoning_content") {
            return request.messages.iter().any(has_native) && once(&mut self.no_native);
        }
        let renamed = sent("max_tokens")
            && failure.objects_to("max_tokens")
            && failure.objects_to("max_completion_tokens");
        let refused =
            OPTIONAL_FIELDS.into_iter().find(|field| sent(field) && failure.objects_to(field));
        if let Some(field) = refused.or(renamed.then_some("max_tokens")) {
            self.dropped_fields.push(field);
            return true;
        }
        let Some(cap) = named_cap(failure, request.max_tokens + request.thinking_tokens) else {
            return false;
        };
        self.output_cap = Some(cap);
        once(&mut self.cap_lowered)
    }
}

/// The output cap that a refusal of the `asked` budget names.
fn named_cap(failure: &Failure, asked: usize) -> Option<usize> {
    let about_budget = BUDGET_FIELDS.iter().any(|field| failure.objects_to(field))
        || (failure.objects_to("max") && failure.objects_to("tokens"));
    let numbers = failure.message.split_whitespace().filter_map(|word| {
        word.trim_matches(|letter: char| letter.is_ascii_punctuation()).parse().ok()
    });
    numbers.filter(|number| about_budget && (SMALLEST_CAP..asked).contains(number)).max()
}
