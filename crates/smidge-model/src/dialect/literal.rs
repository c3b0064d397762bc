//! Reads JSON, and the near-JSON and Python that models write in its place.
//!
//! Valid JSON is read as such. Anything else is repaired around its strings: their contents are
//! never changed, and one that does not end is never closed.

use serde_json::{Map, Value};

use super::parse::{Fault, after, after_closer, closers, starts_marked, word};
use super::{Strings, rows};

/// As deep as `serde_json` reads.
const MAX_DEPTH: usize = 127;
const QUOTES: [(&str, &str); 5] =
    [("\"\"\"", "\"\"\""), ("'''", "'''"), ("\"", "\""), ("'", "'"), ("“", "”")];

/// The object or array at the start of `rest`. Unless the reply `is_cut`, the brackets that end it
/// may be missing.
pub(super) fn value(rest: &mut &str, is_cut: bool) -> Result<Value, Fault> {
    Reader { rest, is_cut }.value(0, '}')
}

/// The object or array that all of `text` is, perhaps in a code block or encoded twice.
pub(super) fn whole(text: &str, is_cut: bool) -> Result<Value, Fault> {
    let text = text.trim();
    if let Ok(inner) = serde_json::from_str::<String>(text) {
        return whole(&inner, is_cut);
    }
    let mut rest = text.trim_start_matches("```json").trim_matches('`').trim_start();
    if !rest.starts_with(['{', '[']) {
        return Err(Fault::Malformed);
    }
    let value = value(&mut rest, is_cut)?;
    let tail = rest.trim_start_matches(['}', ' ', '\n']);
    let is_all = after_closer(tail).unwrap_or(tail).trim().is_empty();
    if is_all { Ok(value) } else { Err(Fault::Malformed) }
}

/// The positional and the named arguments in the parentheses at the start of `rest`.
pub(super) fn arguments(
    rest: &mut &str,
    is_cut: bool,
) -> Result<(Vec<Value>, Map<String, Value>), Fault> {
    *rest = after(rest, "(").ok_or(Fault::NotACall)?;
    Reader { rest, is_cut }.members(1, ')')
}

struct Reader<'r, 'a> {
    rest: &'r mut &'a str,
    is_cut: bool,
}

impl<'a> Reader<'_, 'a> {
    /// `close` ends the container that the value is in.
    fn value(&mut self, depth: usize, close: char) -> Result<Value, Fault> {
        *self.rest = self.rest.trim_start();
        let text = *self.rest;
        let Some(inner) = text.strip_prefix(['{', '[']) else {
            return self.scalar(close);
        };
        if depth == MAX_DEPTH {
            return Err(Fault::Malformed);
        }
        // At every depth, this would read the same text again and again.
        if depth <= 1 {
            let mut strict = serde_json::Deserializer::from_str(text).into_iter();
            if let Some(Ok(value)) = strict.next() {
                *self.rest = &text[strict.byte_offset()..];
                return Ok(value);
            }
        }
        *self.rest = inner;
        if text.starts_with('{') {
            Ok(self.members(depth + 1, '}')?.1.into())
        } else {
            Ok(self.members(depth + 1, ']')?.0.into())
        }
    }

    fn members(
        &mut self,
        depth: usize,
        close: char,
    ) -> Result<(Vec<Value>, Map<String, Value>), Fault> {
        let (mut items, mut fields) = (Vec::new(), Map::new());
        let mut may_end = false;
        loop {
            let text = self.rest.trim_start();
            if let Some(rest) = text.strip_prefix(close) {
                *self.rest = rest;
                return Ok((items, fields));
            }
            let is_left_open = after_closer(text).is_some()
                || text.starts_with("```")
                || starts_marked(text)
                || (text.is_empty() && !self.is_cut);
            if may_end && is_left_open {
                return Ok((items, fields));
            }
            match key(text).filter(|_| close != ']') {
                Some((key, rest)) => {
                    *self.rest = rest;
                    fields.insert(key.to_owned(), self.value(depth, close)?);
                }
                None if close != '}' => items.push(self.value(depth, close)?),
                None if word(text)
                    .map_or(text, |(_, rest)| rest)
                    .trim_start_matches(['"', '\''])
                    .is_empty() =>
                {
                    return Err(self.run_out());
                }
                None => return Err(Fault::Malformed),
            }
            let comma = after(self.rest, ",");
            may_end = comma.is_none();
            *self.rest = comma.unwrap_or(self.rest);
        }
    }

    fn scalar(&mut self, close: char) -> Result<Value, Fault> {
        let text = *self.rest;
        let mut marks = rows().filter_map(|row| match row.strings {
            Strings::Between(mark) => Some((mark, text.strip_prefix(mark)?)),
            _ => None,
        });
        if let Some((mark, body)) = marks.next() {
            return Ok(self.string(body, mark, close)?.into());
        }
        let unprefixed = text.strip_prefix('r').unwrap_or(text);
        let mut quotes = QUOTES.iter();
        if let Some((body, quote)) =
            quotes.find_map(|(open, quote)| Some((unprefixed.strip_prefix(open)?, quote)))
        {
            let body = self.string(body, quote, close)?;
            let is_raw = unprefixed.len() < text.len();
            return Ok(if is_raw { body.into() } else { unescape(body, quote).into() });
        }

        let end = text.find([',', '\n', '<', '{', '"', close]).unwrap_or(text.len());
        let (bare, rest) = (text[..end].trim_end(), &text[end..]);
        *self.rest = rest;
        match bare {
            "True" | "False" => Ok((bare == "True").into()),
            "None" => Ok(Value::Null),
            _ => serde_json::from_str(bare).or_else(|_| match rest.chars().next() {
                None => Err(Fault::Unfinished),
                // Between parentheses, a bare word is a variable.
                Some(next) if close == ')' || bare.is_empty() || "<{\"".contains(next) => {
                    Err(Fault::Malformed)
                }
                Some(_) => Ok(bare.into()),
            }),
        }
    }

    /// The start of `body`, up to the `quote` from which the container can go on.
    fn string(&mut self, body: &'a str, quote: &str, close: char) -> Result<&'a str, Fault> {
        let has_escapes = !quote.starts_with('<');
        // Quotes that a model failed to escape come in pairs.
        let mut inner_quotes = 0;
        for (at, _) in body.match_indices(quote) {
            let (content, tail) = (&body[..at], &body[at + quote.len()..]);
            let backslashes = content.len() - content.trim_end_matches('\\').len();
            let is_apostrophe = quote == "'"
                && content.ends_with(char::is_alphanumeric)
                && tail.starts_with(char::is_alphanumeric);
            if (has_escapes && backslashes % 2 == 1) || is_apostrophe {
                continue;
            }
            let is_end = if tail.trim_start().is_empty() {
                inner_quotes % 2 == 0
                    && !content.ends_with(['(', '[', '{', '=', ',', ':', ' ', '\n', '\t'])
            } else if inner_quotes % 2 == 0 {
                goes_on(tail, close)
            } else {
                after_brackets(tail, close).and_then(after_closer).is_some()
            };
            if !is_end {
                inner_quotes += 1;
                continue;
            }
            *self.rest = tail;
            // Its real end was forgotten, and this quote belongs to a later call.
            let has_run_on =
                inner_quotes % 2 == 1 && closers().any(|close| content.contains(close));
            return if has_run_on { Err(Fault::Malformed) } else { Ok(content) };
        }
        Err(self.run_out())
    }

    fn run_out(&mut self) -> Fault {
        *self.rest = "";
        Fault::Unfinished
    }
}

/// The key at the start of `text`, and what follows its `:` or `=`.
fn key(text: &str) -> Option<(&str, &str)> {
    const MAX_KEY_BYTES: usize = 80;
    let phrase = || {
        let inner = text
            .trim_start()
            .strip_prefix('"')
            .filter(|inner| inner.starts_with(char::is_alphanumeric))?;
        let end = inner[..inner.floor_char_boundary(MAX_KEY_BYTES)].find('"')?;
        Some((&inner[..end], after(&inner[end + 1..], ":")?))
    };
    let name =
        word(text).and_then(|(key, rest)| Some((key, rest.trim_start().strip_prefix([':', '='])?)));
    name.or_else(phrase)
}

/// `tail` can follow a value in a container that ends with `close`.
fn goes_on(tail: &str, close: char) -> bool {
    let is_closed =
        |tail| after_brackets(tail, close).is_some_and(|rest| !rest.starts_with(['"', '\'']));
    match after(tail, ",") {
        Some(next) => {
            close != '}' || key(next).is_some() || is_closed(next) || next.trim_start().is_empty()
        }
        None => {
            let lacks_comma = tail.starts_with(char::is_whitespace)
                && after(tail, "\"").is_some()
                && key(tail).is_some();
            is_closed(tail) || after_closer(tail).is_some() || lacks_comma
        }
    }
}

/// What follows a run of closing brackets that begins with `close`.
fn after_brackets(text: &str, close: char) -> Option<&str> {
    let rest = text.trim_start().strip_prefix(close)?;
    Some(rest.trim_start_matches(['}', ']', ')', ' ']))
}

/// An escape that JSON does not know keeps its backslash.
fn unescape(body: &str, quote: &str) -> String {
    // Next to `\d`, a `\b` is a word boundary; next to a bare `'`, a `\'` is meant as it stands.
    let (mut is_pattern, mut has_apostrophe) = (false, false);
    let mut characters = body.chars();
    while let Some(character) = characters.next() {
        has_apostrophe |= character == '\'' && quote == "\"";
        is_pattern |=
            character == '\\' && characters.next().is_some_and(|c| !"\"'\\/bfnrtu".contains(c));
    }

    let mut result = String::with_capacity(body.len());
    let mut rest = body;
    while let Some(at) = rest.find('\\') {
        result.push_str(&rest[..at]);
        rest = &rest[at..];
        let lengths = match rest.as_bytes().get(1) {
            Some(b'\'') if !has_apostrophe => {
                rest = &rest[1..];
                continue;
            }
            Some(b'b' | b'f') if is_pattern => &[][..],
            // A character may take one code unit or two.
            Some(b'u') => &[6, 12],
            _ => &[2],
        };
        let decode = |&length: &usize| {
            let meant = serde_json::from_str::<String>(&format!("\"{}\"", rest.get(..length)?));
            Some((meant.ok()?, length))
        };
        let (meant, length) = lengths.iter().find_map(decode).unwrap_or(("\\".into(), 1));
        result.push_str(&meant);
        rest = &rest[length..];
    }
    result + rest
}
