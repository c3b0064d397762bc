//! Reads calls out of a reply. Spacing in the markup may vary; values are kept exactly.

use serde_json::{Map, Value};
use smidge_protocol::{ToolCall, ToolSpec};

use super::{CDATA, Dialect, Strings};

impl Dialect {
    /// The text before the calls, and the calls, if the reply ends in complete calls to `tools`.
    pub fn parse(&self, reply: &str, tools: &[ToolSpec]) -> Option<(String, Vec<ToolCall>)> {
        if tools.is_empty() {
            return None;
        }
        let (prose, mut rest) = reply.split_at(reply.find(self.trigger)?);
        let mut calls = Vec::new();
        while !rest.trim().is_empty() {
            calls.push(self.call(&mut rest, tools)?);
        }
        Some((prose.trim().to_owned(), calls))
    }

    fn call(&self, rest: &mut &str, tools: &[ToolSpec]) -> Option<ToolCall> {
        *rest = after(rest, self.open)?;
        let tool = word(rest)?;
        let spec = tools.iter().find(|spec| spec.name == tool);
        *rest = after(rest, self.after_name)?;
        let mut args = Map::new();
        loop {
            if let Some(remainder) = after(rest, self.close) {
                *rest = remainder;
                return Some(ToolCall {
                    id: String::new(),
                    tool: tool.to_owned(),
                    args: args.into(),
                });
            }
            if !args.is_empty() {
                *rest = after(rest, self.separator)?;
            }
            *rest = after(rest, self.key.0)?;
            let key = word(rest)?;
            *rest = after(rest, self.key.1)?;
            let kind = spec.and_then(|spec| spec.parameters["properties"][key]["type"].as_str());
            args.insert(
                key.to_owned(),
                self.value(rest, kind.is_none_or(|kind| kind == "string"))?,
            );
        }
    }

    fn value(&self, rest: &mut &str, is_string: bool) -> Option<Value> {
        let quotes = match self.strings {
            Strings::Between(mark) => Some((mark, mark)),
            Strings::Cdata => Some(CDATA),
            Strings::Json | Strings::Raw => None,
        };
        let text = if let Some((open, close)) = quotes.filter(|(open, _)| rest.starts_with(open)) {
            self.raw_value(rest, open, &[close, self.after_value].concat())?
        } else if self.after_value.is_empty() {
            return json_value(rest);
        } else {
            // The line breaks that set a value off from its tags are not part of it.
            let lead = if self.key.1.ends_with('\n') && rest.starts_with('\n') { "\n" } else { "" };
            let text = self.raw_value(rest, lead, self.after_value.trim())?;
            if self.after_value.starts_with('\n') {
                text.strip_suffix('\n').unwrap_or(text)
            } else {
                text
            }
        };
        let typed = if is_string { None } else { serde_json::from_str(text).ok() };
        Some(typed.unwrap_or_else(|| text.into()))
    }

    /// The text from after `open` to the first `close` that the call can go on from. Any earlier
    /// `close` is data.
    fn raw_value<'a>(&self, rest: &mut &'a str, open: &str, close: &str) -> Option<&'a str> {
        let text = &rest[open.len()..];
        let next_key = [self.separator, self.key.0].concat();
        let (end, _) = text.match_indices(close).find(|(at, _)| {
            let tail = &text[at + close.len()..];
            after(tail, self.close).or(after(tail, &next_key)).is_some()
        })?;
        *rest = &text[end + close.len()..];
        Some(&text[..end])
    }
}

/// What follows `markup` at the start of `text`, whatever the spacing before or within it.
fn after<'a>(text: &'a str, markup: &str) -> Option<&'a str> {
    let mut marks = markup.chars().filter(|mark| !mark.is_whitespace());
    marks.try_fold(text, |text, mark| text.trim_start().strip_prefix(mark))
}

fn word<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_start();
    let end =
        text.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).filter(|&end| end > 0)?;
    *rest = &text[end..];
    Some(&text[..end])
}

fn json_value(rest: &mut &str) -> Option<Value> {
    let text = rest.trim_start();
    // A bare number or word has no end of its own, and serde accepts only JSON's delimiters after it.
    let self_delimiting = text.starts_with(['"', '[', '{']);
    let end = if self_delimiting { text.len() } else { text.find([',', '}', ')'])? };
    let mut values = serde_json::Deserializer::from_str(&text[..end]).into_iter();
    let value = values.next()?.ok()?;
    *rest = &text[values.byte_offset()..];
    Some(value)
}
