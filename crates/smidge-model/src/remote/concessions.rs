//! What a request gives up after a server has refused it.

use serde_json::Value;
use smidge_protocol::Message;

use super::failure::{Failure, Kind};
use super::history;
use super::json::Lenient;
use crate::Request;

/// Fields that a reply can do without. Which models take them changes too often for a table.
const OPTIONAL_FIELDS: [&str; 13] = [
    "temperature",
    "stream_options",
    "tool_choice",
    "reasoning_effort",
    "cache_control",
    "prompt_cache_key",
    "chat_template_kwargs",
    "output_config",
    "reasoning",
    "thinking",
    "think",
    "include",
    "stop",
];
/// Where the APIs have their limit on output, as JSON pointers.
const BUDGETS: [&str; 4] = [
    "/max_tokens",
    "/max_completion_tokens",
    "/max_output_tokens",
    "/generationConfig/maxOutputTokens",
];
/// A smaller number in a refusal is not the model's output cap.
const SMALLEST_CAP: usize = 1000;

/// Each is made at most once, which bounds the number of changed requests.
#[derive(Debug, Clone, Default)]
pub(super) struct Concessions {
    pub tools_as_text: bool,
    pub takes_turns: bool,
    /// The most tokens of reply and thinking together.
    pub output_cap: Option<usize>,
    dropped_fields: Vec<&'static str>,
    budget_renamed: bool,
    cap_lowered: bool,
    no_thinking: bool,
    no_native: bool,
}

impl Concessions {
    /// Keeps what made `request` succeed for later requests, so that each begins like the last.
    pub(super) fn learn(&mut self, made: &Self, request: &Request) {
        self.tools_as_text |= made.tools_as_text && !request.tools.is_empty();
        self.takes_turns |= made.takes_turns;
        self.output_cap = made.output_cap;
        self.dropped_fields.clone_from(&made.dropped_fields);
        self.budget_renamed = made.budget_renamed;
    }

    pub(super) fn change_request(&self, request: &mut Request) {
        if self.tools_as_text {
            history::without_tools(request);
        }
        if self.takes_turns {
            history::take_turns(&mut request.messages);
        }
        if self.no_native {
            history::forget_native(&mut request.messages);
        }
        if self.no_thinking {
            request.max_tokens += std::mem::take(&mut request.thinking_tokens);
        }
        if let Some(cap) = self.output_cap {
            let room = cap.saturating_sub(request.max_tokens).max(cap / 2);
            request.thinking_tokens = request.thinking_tokens.min(room);
        }
    }

    pub(super) fn change_body(&self, body: &mut Value) {
        for pointer in BUDGETS {
            if let (Some(budget), Some(cap)) = (body.pointer_mut(pointer), self.output_cap) {
                *budget = budget.count().min(cap).into();
            }
        }
        let Some(fields) = body.as_object_mut() else { return };
        if self.budget_renamed
            && let Some(budget) = fields.shift_remove("max_tokens")
        {
            fields.insert("max_completion_tokens".into(), budget);
        }
        fields.retain(|field, _| !self.dropped_fields.contains(&field.as_str()));
    }

    /// Gives up whatever caused `failure` of `request`, sent as `body`. False if nothing is left.
    pub(super) fn concede(&mut self, failure: &Failure, request: &Request, body: &Value) -> bool {
        let once = |made: &mut bool| !std::mem::replace(made, true);
        let refused = |field: &str| body.get(field).is_some() && failure.objects_to(field);
        let has_native = |message: &Message| matches!(message, Message::Assistant(reply) if reply.native.is_some());
        if failure.kind == Kind::Overthought {
            request.thinking_tokens > 0 && once(&mut self.no_thinking)
        } else if failure.kind == Kind::Roles {
            once(&mut self.takes_turns)
        } else if failure.kind == Kind::Reasoning || failure.objects_to("reasoning_content") {
            request.messages.iter().any(has_native) && once(&mut self.no_native)
        } else if let Some(cap) = named_cap(failure, body) {
            self.output_cap = Some(cap);
            once(&mut self.cap_lowered)
        } else if refused("max_tokens") && failure.objects_to("max_completion_tokens") {
            once(&mut self.budget_renamed)
        } else if let Some(field) = OPTIONAL_FIELDS.into_iter().find(|field| refused(field)) {
            self.dropped_fields.push(field);
            true
        } else {
            (failure.kind == Kind::Tools || refused("tools")) && once(&mut self.tools_as_text)
        }
    }
}

/// The output cap that a refusal of the body's budget names.
fn named_cap(failure: &Failure, body: &Value) -> Option<usize> {
    let (pointer, asked) =
        BUDGETS.iter().find_map(|pointer| Some((pointer, body.pointer(pointer)?.count())))?;
    let about_budget = failure.objects_to(pointer.rsplit('/').next()?)
        || (failure.objects_to("max") && failure.objects_to("tokens"));
    let numbers = failure.message.split_whitespace().filter_map(|word| {
        word.trim_matches(|letter: char| letter.is_ascii_punctuation()).parse().ok()
    });
    numbers.filter(|number| about_budget && (SMALLEST_CAP..asked).contains(number)).max()
}
