//! Reads the calls that start at one place in a reply. Spacing in the markup may vary, and tags may
//! be missing; values are kept exactly.

use serde_json::{Map, Value};
use smidge_protocol::{ToolCall, ToolSpec};

use super::{Dialect, TURN_ENDS, elements, literal, mend, names, rows, wrappers};

/// Keys of a call that is written as one JSON object.
const NAME_KEYS: [&str; 7] =
    ["name", "tool", "tool_name", "function", "function_name", "action", "recipient_name"];
const ARGUMENT_KEYS: [&str; 7] =
    ["arguments", "parameters", "args", "params", "input", "tool_input", "action_input"];
const OUTER_KEYS: [&str; 4] = ["function", "tool_call", "function_call", "tool_calls"];
const LABEL_KEYS: [&str; 5] = ["id", "tool_call_id", "type", "index", "thought"];
/// How far into a call its tool's name can be expected.
const HEAD_BYTES: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    NotACall,
    /// The text ends in the middle of it.
    Unfinished,
    Malformed,
}

/// It only moves forward, after a fault too, which keeps a scan of the whole reply linear.
pub(super) struct Parser<'a> {
    pub rest: &'a str,
    pub tools: &'a [ToolSpec],
    /// The reply hit its token limit, so what is missing at its end was not merely forgotten.
    pub is_cut: bool,
    /// A grammar wrote the reply, so no tag is missing and no value holds its own end.
    pub is_exact: bool,
    /// The row to try first, since some differ only in their spacing.
    pub likeliest: Option<&'a Dialect>,
    /// Cleared once markup within a value has turned out not to be balanced.
    pub trusts_nesting: bool,
}

impl Dialect {
    /// The text before the calls, and the calls, if a reply that was held to [`Dialect::grammar`]
    /// ends in complete calls.
    pub fn parse(&self, reply: &str, tools: &[ToolSpec]) -> Option<(String, Vec<ToolCall>)> {
        if tools.is_empty() {
            return None;
        }
        let (prose, rest) = reply.split_at(reply.find(self.trigger)?);
        let mut parser =
            Parser { is_exact: true, likeliest: Some(self), ..Parser::new(rest, tools, true) };
        let mut calls = Vec::new();
        while !parser.is_at_end() {
            calls.extend(parser.calls(true).ok()?);
        }
        calls.iter_mut().for_each(|call| mend::call(call, tools));
        Some((prose.trim().to_owned(), calls))
    }
}

impl<'a> Parser<'a> {
    pub(super) fn new(rest: &'a str, tools: &'a [ToolSpec], is_cut: bool) -> Self {
        Self { rest, tools, is_cut, is_exact: false, likeliest: None, trusts_nesting: true }
    }

    /// One call, or one list of calls. Unless it `is_marked` as a call, it has to look like one.
    pub(super) fn calls(&mut self, is_marked: bool) -> Result<Vec<ToolCall>, Fault> {
        let (mut opened, mut expected_close) = ("", "");
        while let Some(wrapper) = wrappers().find(|(open, _)| self.eat(open)) {
            (opened, expected_close) = wrapper;
        }
        if !self.is_exact {
            self.likeliest = rows().find(|row| !opened.is_empty() && row.trigger == opened);
        }
        self.rest = after_functools(self.rest.trim_start()).unwrap_or(self.rest);
        let is_fenced = self.eat_fence();
        let calls = if elements::starts(self.rest, self.tools) {
            vec![elements::call(&mut self.rest)?]
        } else if starts_json(self.rest) {
            let value = self.literal()?;
            let fault = if is_marked { Fault::Malformed } else { Fault::NotACall };
            self.unpack(value, is_marked).filter(|calls| !calls.is_empty()).ok_or(fault)?
        } else if self.eat("[") {
            self.list(is_marked)?
        } else {
            vec![self.named(is_marked)?]
        };
        while ["}", "]", ";", ","].iter().any(|stray| self.eat(stray)) {}
        if is_fenced {
            self.eat("```");
        }
        if self.is_cut && !expected_close.is_empty() && after_closer(self.rest).is_none() {
            let tail = self.rest.trim();
            if expected_close.starts_with(tail) {
                self.rest = "";
                return Err(Fault::Unfinished);
            }
        }
        while let Some(rest) = after_closer(self.rest) {
            self.rest = rest;
        }
        Ok(calls)
    }

    fn list(&mut self, is_marked: bool) -> Result<Vec<ToolCall>, Fault> {
        let mut calls = Vec::new();
        loop {
            calls.push(self.named(is_marked)?);
            self.eat(",");
            if self.eat("]") || after_closer(self.rest).is_some() {
                return Ok(calls);
            }
            if self.is_at_end() {
                return if self.is_cut { Err(Fault::Unfinished) } else { Ok(calls) };
            }
        }
    }

    /// A call whose name comes before its arguments.
    fn named(&mut self, is_marked: bool) -> Result<ToolCall, Fault> {
        let is_printed = self.eat("print(");
        let tool = self.name().ok_or_else(|| self.fault(Fault::NotACall))?;
        let spec = names::tool(tool, self.tools);
        let is_fenced = self.eat_fence();
        let args = if after(self.rest, "{").is_some() {
            self.literal()?
        } else if after(self.rest, "(").is_some() {
            let (positional, mut args) = literal::arguments(&mut self.rest, self.is_cut)?;
            let keys: Vec<_> = spec.into_iter().flat_map(ToolSpec::properties).collect();
            if !is_marked && !positional.is_empty() {
                return Err(Fault::NotACall);
            }
            if spec.is_some() && positional.len() > keys.len() {
                return Err(Fault::Malformed);
            }
            args.extend(keys.into_iter().map(|(key, _)| key.clone()).zip(positional));
            args.into()
        } else {
            self.tagged_arguments(spec)?.into()
        };
        for (close, is_due) in [("```", is_fenced), (")", is_printed)] {
            if is_due {
                self.eat(close);
            }
        }
        let call = ToolCall::new(tool, args);
        (is_marked || mend::is_complete(&call, self.tools)).then_some(call).ok_or(Fault::NotACall)
    }

    fn name(&mut self) -> Option<&'a str> {
        let recipient = harmony_header(self.rest).and_then(|(name, rest)| Some((name?, rest)));
        if let Some((name, rest)) = recipient.or_else(|| react_header(self.rest.trim_start())) {
            self.rest = rest;
            return Some(name);
        }
        // Quotes around a name, and the bracket that the arguments begin with, are read elsewhere.
        let mut opens = rows().map(|row| row.open.trim_end_matches('"'));
        opens.any(|open| open.len() > 1 && !open.starts_with('{') && self.eat(open));
        let (name, rest) = word(self.rest)?;
        // Kimi numbers its calls: `functions.read:0`.
        let unnumbered =
            rest.strip_prefix(':').map(|rest| rest.trim_start_matches(char::is_numeric));
        self.rest = unnumbered.unwrap_or(rest);
        let mut ends = rows().map(|row| row.after_name.trim_matches(['"', '{', '(']));
        ends.any(|end| !end.trim().is_empty() && self.eat(end));
        Some(name)
    }

    /// The calls that a JSON value stands for.
    fn unpack(&self, value: Value, is_marked: bool) -> Option<Vec<ToolCall>> {
        let mut fields = match value {
            Value::Object(fields) => fields,
            Value::Array(items) => {
                let each = items.into_iter().map(|item| self.unpack(item, is_marked));
                return each.collect::<Option<Vec<_>>>().map(|calls| calls.concat());
            }
            _ => return None,
        };
        let is_nested = |value: &Value| value.is_object() || value.is_array();
        if let Some(inner) = take_first(&mut fields, &OUTER_KEYS, is_nested) {
            return self.unpack(inner, is_marked);
        }
        let tool = take_first(&mut fields, &NAME_KEYS, Value::is_string)?;
        let args = take_first(&mut fields, &ARGUMENT_KEYS, |_| true);
        let spec = names::tool(tool.as_str()?, self.tools);
        let has_parameter = |key: &str| spec.is_some_and(|spec| names::is_key_of(key, spec));
        fields.retain(|key, _| !LABEL_KEYS.contains(&key.as_str()) || has_parameter(key));
        // Data may have a `name` too, and a tool's definition has `parameters` as well.
        let is_plain = match &args {
            Some(args) => !args.is_array() && args.get("properties").is_none(),
            None => !fields.is_empty() && fields.keys().all(|key| has_parameter(key)),
        };
        let is_bare = fields.is_empty();
        let call = ToolCall::new(tool.as_str()?, args.unwrap_or(fields.into()));
        let is_call =
            || spec.is_some() && is_plain && (is_bare || mend::is_complete(&call, self.tools));
        (is_marked || is_call()).then(|| vec![call])
    }

    fn literal(&mut self) -> Result<Value, Fault> {
        literal::value(&mut self.rest, self.is_cut)
    }

    /// Takes a code fence's first line, if JSON follows it.
    fn eat_fence(&mut self) -> bool {
        let inner = self.rest.trim_start().strip_prefix("```");
        let inner = inner.map(|inner| inner.trim_start_matches(char::is_alphabetic));
        inner.filter(|inner| starts_json(inner)).map(|inner| self.rest = inner).is_some()
    }

    pub(super) fn eat(&mut self, markup: &str) -> bool {
        after(self.rest, markup).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.rest.trim_start().is_empty()
    }

    /// `fault`, unless the text has merely run out, perhaps in the middle of a tag.
    pub(super) fn fault(&self, fault: Fault) -> Fault {
        let tail = self.rest.trim_start();
        let is_partial_tag =
            tail.len() < HEAD_BYTES && tail.starts_with(['<', '[']) && !tail.contains(['>', ']']);
        if tail.is_empty() || is_partial_tag { Fault::Unfinished } else { fault }
    }
}

fn take_first(
    fields: &mut Map<String, Value>,
    keys: &[&str],
    fits: impl Fn(&Value) -> bool,
) -> Option<Value> {
    let (key, _) =
        fields.iter().find(|(key, value)| keys.contains(&key.as_str()) && fits(value))?;
    fields.shift_remove(&key.clone())
}

/// `text` starts with markup that only a call has.
pub(super) fn starts_marked(text: &str) -> bool {
    let opens =
        rows().map(|row| row.open.trim_end_matches('"')).filter(|open| open.starts_with('<'));
    wrappers().map(|(open, _)| open).chain(opens).any(|open| text.starts_with(open))
        || matches!(harmony_header(text), Some((Some(_), _)))
        || react_header(text).is_some()
        || after_functools(text).is_some()
}

/// The list of calls that follows Phi's mark at the start of `text`.
fn after_functools(text: &str) -> Option<&str> {
    text.strip_prefix("functools").filter(|list| list.starts_with('[') && starts_json(list))
}

/// The tool that `Action:` names at the start of `text`, and the object after `Action Input:`.
fn react_header(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = word(text.strip_prefix("Action:")?)?;
    let input = after(rest, "Action Input:")?;
    after(input, "{").or_else(|| after(input, "```")).map(|_| (name, input))
}

/// `text` starts as a call without any markup would.
pub(super) fn starts_unmarked(text: &str, tools: &[ToolSpec]) -> bool {
    if elements::starts(text, tools) {
        return true;
    }
    let text = after(text, "[").unwrap_or(text);
    if let Some(fields) = after(text, "{") {
        let mut keys =
            [&NAME_KEYS[..], &ARGUMENT_KEYS, &OUTER_KEYS, &LABEL_KEYS].into_iter().flatten();
        return word(fields).is_some_and(|(first, _)| keys.any(|key| *key == first));
    }
    word(text)
        .is_some_and(|(name, rest)| rest.starts_with('(') && names::tool(name, tools).is_some())
}

pub(super) fn starts_json(text: &str) -> bool {
    after(text, "{").or_else(|| after(text, "[{")).is_some()
}

/// The first tool that the start of an unreadable call names.
pub(super) fn tool_named<'t>(text: &str, tools: &'t [ToolSpec]) -> Option<&'t ToolSpec> {
    let head = &text[..text.floor_char_boundary(HEAD_BYTES)];
    head.split(|c| !is_word(c)).find_map(|word| names::tool(word, tools))
}

/// The recipient of the Harmony message that starts here, if it has one, and the message.
pub(super) fn harmony_header(text: &str) -> Option<(Option<&str>, &str)> {
    let text = text.trim_start();
    ["<|start|>", "<|channel|>", "to=functions."].iter().find(|start| text.starts_with(**start))?;
    let head = &text[..text.floor_char_boundary(HEAD_BYTES)];
    let end = match head.split_once("<|message|>") {
        Some((header, _)) => header.len() + "<|message|>".len(),
        None => head.find('{').unwrap_or(head.len()),
    };
    let recipient = head[..end].split_once("to=").and_then(|(_, rest)| word(rest));
    Some((recipient.map(|(name, _)| name), &text[end..]))
}

/// What follows a tag that ends a call, or its wrapper, at the start of `text`.
pub(super) fn after_closer(text: &str) -> Option<&str> {
    let text = Some(text.trim_start()).filter(|text| text.starts_with(['<', '[']))?;
    closers().find_map(|close| text.strip_prefix(close))
}

pub(super) fn closers() -> impl Iterator<Item = &'static str> {
    let all = rows().map(|row| row.close).chain(wrappers().map(|(_, close)| close));
    all.chain(TURN_ENDS).filter(|close| close.starts_with(['<', '[']))
}

/// What follows `markup` at the start of `text`, whatever the spacing before or within it.
pub(super) fn after<'a>(text: &'a str, markup: &str) -> Option<&'a str> {
    let mut marks = markup.chars().filter(|mark| !mark.is_whitespace());
    marks.try_fold(text, |text, mark| text.trim_start().strip_prefix(mark))
}

/// The name at the start of `text`, which may be in quotes, and what follows it.
pub(super) fn word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let text = text.strip_prefix(['"', '\'', '“']).unwrap_or(text);
    let (word, rest) = text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
    (!word.is_empty()).then(|| (word, rest.strip_prefix(['"', '\'', '”']).unwrap_or(rest)))
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || "_-.$@".contains(character)
}
