//! Reads a call whose tags are its own names: `<read_file><path>a</path></read_file>`.

use serde_json::Map;
use smidge_protocol::{ToolCall, ToolSpec};

use super::names;
use super::parse::{Fault, word};

/// `text` starts with a tool's tag and then that of one of its parameters.
pub(super) fn starts(text: &str, tools: &[ToolSpec]) -> bool {
    let fits = |(tool, rest)| {
        let (key, _) = opening(rest)?;
        Some(names::is_key_of(key, names::tool(tool, tools)?))
    };
    opening(text).and_then(fits).unwrap_or(false)
}

/// The call at the start of `rest`.
pub(super) fn call(rest: &mut &str) -> Result<ToolCall, Fault> {
    let (tool, inner) = opening(rest).ok_or(Fault::NotACall)?;
    let (mut body, tail) = content(tool, inner).ok_or(Fault::Unfinished)?;
    *rest = tail;
    let mut args = Map::new();
    while let Some((key, inner)) = opening(body).filter(|(key, _)| !args.contains_key(*key)) {
        let (value, tail) = content(key, inner).ok_or(Fault::Malformed)?;
        // The line breaks that set a value off from its tags are not part of it.
        let set_off =
            value.strip_prefix('\n').map(|value| value.strip_suffix('\n').unwrap_or(value));
        args.insert(key.to_owned(), set_off.unwrap_or(value).into());
        body = tail;
    }
    if body.trim().is_empty() {
        Ok(ToolCall::new(tool, args.into()))
    } else {
        Err(Fault::Malformed)
    }
}

/// The name in the tag that starts `text`, and what follows the tag.
fn opening(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = word(text.trim_start().strip_prefix('<')?)?;
    Some((name, rest.strip_prefix('>')?))
}

/// `text` before and after the tag that closes the open element `name`.
fn content<'a>(name: &str, text: &'a str) -> Option<(&'a str, &'a str)> {
    let (open, close) = (format!("<{name}>"), format!("</{name}>"));
    let mut depth = 1;
    let (end, _) = text.match_indices('<').find(|(at, _)| {
        depth += i32::from(text[*at..].starts_with(&open));
        depth -= i32::from(text[*at..].starts_with(&close));
        depth == 0
    })?;
    Some((&text[..end], &text[end + close.len()..]))
}
