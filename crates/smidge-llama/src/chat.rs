//! Turns a conversation into a prompt that only ever grows at its end.
//!
//! Templates rewrite history: Qwen's drops earlier thinking and trims text. So a reply of this
//! model is never rendered. Its own tokens go back in, and the template renders only what lies
//! between two replies.

mod roles;

use aho_corasick::AhoCorasick;
use serde_json::{Value, json};
use smidge_model::Request;
use smidge_model::dialect::{self, Dialect};
use smidge_protocol::{Message, Problem, Reply, ToolCall};

use crate::template::Template;
use crate::wire::{Description, Piece};
use roles::Roles;

// Noncharacters, which Unicode sets aside for a program's internal use.
/// Splits a marker in text from outside, so that it is tokenised as plain text.
const SPLIT: char = '\u{FDD0}';
const CHECKPOINT: char = '\u{FDD1}';
/// Stands for a reply whose own tokens will take its place.
const PLACEHOLDER: &str = "\u{FDD2}";

/// How templates open and close a model's thinking.
const THINKING_TAGS: [(&str, &str); 2] =
    [("<think>", "</think>"), ("<|channel>thought\n", "<channel|>")];

pub(crate) struct Chat {
    /// A model without one can still complete and embed.
    template: Option<Template>,
    description: Description,
    markers: AhoCorasick,
    /// Tags replies with the model whose tokens they hold.
    pub owner: String,
    /// `None` if the template knows no tools.
    pub native_dialect: Option<&'static Dialect>,
    /// The template reads a message only as a list of parts, as those of some vision models do.
    wants_parts: bool,
    roles: Roles,
    /// The template offers tools and leaves a reply's calls out, so they go into its text.
    drops_calls: bool,
}

pub(crate) struct Prompt {
    pub pieces: Vec<Piece>,
    /// Present if the prompt leaves the model thinking.
    pub thinking: Option<Thinking>,
}

pub(crate) struct Thinking {
    pub close: &'static str,
    /// The spacing between the closing tag and the answer.
    pub gap: String,
}

impl Chat {
    pub(crate) fn new(owner: String, description: Description) -> Result<Self, Problem> {
        let source = description.template.as_deref();
        let mut chat = Self {
            template: source.map(Template::new).transpose().map_err(template_problem)?,
            markers: AhoCorasick::new(&description.markers).map_err(template_problem)?,
            native_dialect: None,
            owner,
            description,
            wants_parts: false,
            roles: Roles::default(),
            drops_calls: false,
        };
        let shows_text = |chat: &Self| {
            let rendered = chat.render(&[Message::user(PLACEHOLDER)], &Request::new(Vec::new()));
            rendered.is_ok_and(|text| text.contains(PLACEHOLDER))
        };
        if !shows_text(&chat) {
            chat.wants_parts = true;
            chat.wants_parts = shows_text(&chat);
        }
        let render = |messages: &[Message]| chat.render(messages, &Request::new(Vec::new())).ok();
        let source = chat.description.template.as_deref().unwrap_or_default();
        (chat.roles, chat.native_dialect) =
            (Roles::of_template(render), Dialect::of_template(source, render));
        let calls = vec![ToolCall::new(PLACEHOLDER, json!({}))];
        let calling = [Message::user("."), Message::Assistant(Reply { calls, ..Reply::default() })];
        let rendered = chat.render(&calling, &Request::new(Vec::new()));
        chat.drops_calls = rendered.is_ok_and(|text| !text.contains(PLACEHOLDER));
        Ok(chat)
    }

    pub(crate) fn dialect(&self) -> &'static Dialect {
        self.native_dialect.unwrap_or(&dialect::HERMES)
    }

    pub(crate) fn prompt(&self, request: &Request) -> Result<Prompt, Problem> {
        let mut messages = match self.native_dialect {
            Some(_) => request.messages.clone(),
            None => dialect::tools_as_text(&request.messages, &request.tools),
        };
        // All that comes before is the same in many prompts. In a side question, those are its examples.
        let mut users =
            messages.iter_mut().filter(|message| matches!(message, Message::User { .. }));
        if let Some(Message::User { text }) =
            if request.side.is_some() { users.next_back() } else { users.next() }
        {
            text.insert(0, CHECKPOINT);
        }

        let thinks = request.thinking_tokens > 0;
        let mut prompt = Prompt { pieces: Vec::new(), thinking: None };
        for stretch in messages.chunk_by(|_, next| self.own_pieces(next).is_none()) {
            let mut text = match (&stretch[0], self.own_pieces(&stretch[0])) {
                (Message::Assistant(reply), Some(pieces)) => {
                    prompt.pieces.extend(pieces);
                    self.render_after(reply, &stretch[1..], request)?
                }
                _ => self.render_start(stretch, request)?,
            };
            prompt.thinking = self.settle_thinking(&mut text, thinks)?;
            prompt.pieces.extend(into_pieces(&text));
        }
        Ok(prompt)
    }

    pub(crate) fn has_infill_markers(&self) -> bool {
        self.description.infill.is_some()
    }

    /// A prompt for what follows `prefix`, and whether it ends in that prefix. Only a model with
    /// markers for it is shown the suffix.
    pub(crate) fn infill_prompt(&self, prefix: &str, suffix: Option<&str>) -> (Vec<Piece>, bool) {
        let Description { bos, adds_bos, infill, .. } = &self.description;
        let infill = infill.as_ref().zip(suffix);
        let bos = if *adds_bos || prefix.is_empty() && infill.is_none() { bos } else { "" };
        // The next keystroke changes only the last line.
        let (lines, last) = prefix.split_at(prefix.trim_end().rfind('\n').unwrap_or(0));
        let prefix = format!("{}{CHECKPOINT}{}", self.defuse(lines), self.defuse(last));
        match infill {
            Some(([before, after, middle], suffix)) => (
                into_pieces(&format!(
                    "{bos}{before}{prefix}{after}{}{middle}",
                    self.defuse(suffix)
                )),
                false,
            ),
            None => (into_pieces(&format!("{bos}{prefix}")), !last.is_empty()),
        }
    }

    /// Text from outside, as pieces in which no marker is a control token.
    pub(crate) fn plain_pieces(&self, text: &str) -> Vec<Piece> {
        into_pieces(&self.defuse(text))
    }

    fn own_pieces(&self, message: &Message) -> Option<Vec<Piece>> {
        let Message::Assistant(Reply { native: Some(native), .. }) = message else { return None };
        serde::Deserialize::deserialize(&native.data).ok().filter(|_| native.owner == self.owner)
    }

    fn render_start(&self, messages: &[Message], request: &Request) -> Result<String, Problem> {
        let text = self.render(messages, request)?;
        let Description { bos, adds_bos, .. } = &self.description;
        Ok(if *adds_bos && !text.starts_with(bos) { format!("{bos}{text}") } else { text })
    }

    /// What the template writes from the end of `reply` to the start of the next one.
    fn render_after(
        &self,
        reply: &Reply,
        following: &[Message],
        request: &Request,
    ) -> Result<String, Problem> {
        let stub =
            |call: &ToolCall| ToolCall { args: json!({ "stub": PLACEHOLDER }), ..call.clone() };
        let calls: Vec<_> = reply.calls.iter().filter(|_| !self.drops_calls).map(stub).collect();
        let text = if calls.is_empty() { PLACEHOLDER } else { "" }.to_owned();
        let stub = Reply { text, calls, ..Reply::default() };
        let messages = [&[Message::user("."), Message::Assistant(stub)], following].concat();
        let rendered = self.render(&messages, request)?;
        let (_, after) = rendered
            .rsplit_once(PLACEHOLDER)
            .ok_or_else(|| template_problem("it drops replies"))?;
        let turn_end = self.description.turn_ends.iter().filter_map(|end| after.find(end)).min();
        Ok(after[turn_end.unwrap_or(0)..].to_owned())
    }

    fn render(&self, messages: &[Message], request: &Request) -> Result<String, Problem> {
        let message = |message: &Message| {
            let mut value = dialect::chat_message(message, Value::clone);
            match message {
                Message::Tool { tool, .. } => value["name"] = json!(tool),
                Message::Assistant(reply) if self.drops_calls => {
                    value["content"] = json!(self.dialect().write_reply(reply));
                }
                _ => {}
            }
            if self.wants_parts {
                value["content"] = json!([{ "type": "text", "text": value["content"] }]);
            }
            value
        };
        let mut variables =
            json!({ "messages": self.roles.fit(messages).iter().map(message).collect::<Value>() });
        if self.native_dialect.is_some() && !request.tools.is_empty() {
            variables["tools"] = request.tools.iter().map(|tool| tool.as_function()).collect();
        }
        self.defuse_strings(&mut variables);
        variables["add_generation_prompt"] = json!(true);
        variables["enable_thinking"] = json!(request.thinking_tokens > 0);
        variables["bos_token"] = json!(self.description.bos);
        variables["eos_token"] = json!(self.description.eos);
        let missing =
            || Problem::model("the model has no chat template", "use an instruct or chat model");
        self.template.as_ref().ok_or_else(missing)?.render(&variables).map_err(template_problem)
    }

    /// Makes `text` end inside the thinking tags if the model is to think, and outside if not.
    fn settle_thinking(
        &self,
        text: &mut String,
        wanted: bool,
    ) -> Result<Option<Thinking>, Problem> {
        let source = self.description.template.as_deref().unwrap_or_default();
        let Some(&(open, close)) = THINKING_TAGS.iter().find(|(_, close)| source.contains(close))
        else {
            return Ok(None);
        };
        if !text.trim_end().ends_with(open.trim_end()) {
            if !(wanted && source.contains("enable_thinking")) {
                return Ok(None);
            }
            text.push_str(open);
        }
        let unthinking = self.render(&[Message::user(".")], &Request::new(Vec::new()))?;
        let gap = unthinking.rsplit_once(close).map_or("\n\n", |(_, gap)| gap).to_owned();
        if !wanted {
            text.extend([close, &gap]);
        }
        Ok(wanted.then_some(Thinking { close, gap }))
    }

    fn defuse_strings(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.defuse(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.defuse_strings(item)),
            Value::Object(fields) => {
                for (key, mut field) in std::mem::take(fields) {
                    self.defuse_strings(&mut field);
                    fields.insert(self.defuse(&key), field);
                }
            }
            _ => {}
        }
    }

    fn defuse(&self, text: &str) -> String {
        // A stray placeholder would cut off what comes before it.
        let text = if text == PLACEHOLDER {
            text.to_owned()
        } else {
            text.replace(PLACEHOLDER, "\u{FFFD}")
        };
        let starts: std::collections::BTreeSet<_> =
            self.markers.find_overlapping_iter(&text).map(|found| found.start()).collect();
        let mut defused = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            defused.push(character);
            if starts.contains(&at) {
                defused.push(SPLIT);
            }
        }
        defused
    }
}

fn into_pieces(text: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for part in text.split_inclusive([SPLIT, CHECKPOINT]) {
        pieces.push(Piece::Text(part.trim_end_matches([SPLIT, CHECKPOINT]).to_owned()));
        if part.ends_with(CHECKPOINT) {
            pieces.push(Piece::Checkpoint);
        }
    }
    pieces
}

fn template_problem(error: impl std::fmt::Display) -> Problem {
    Problem::model(
        format!("the model's chat template fails: {error}"),
        "use another GGUF of this model, or serve it with llama-server and use openai:",
    )
}

#[cfg(test)]
mod tests;
