//! Reads arguments that stand between tags, unescaped.
//!
//! Such a value may hold any markup, and a model may forget the tag that ends it. So a tag counts
//! only if it is not paired within the value and the call can go on from it.

use serde_json::{Map, Value};
use smidge_protocol::ToolSpec;

use super::parse::{Fault, Parser, after, after_closer, starts_marked, word};
use super::{CDATA, Dialect, Strings, names, rows};

/// A value's length, and that of the value with its closing tag.
type End = (usize, usize);

impl<'a> Parser<'a> {
    pub(super) fn tagged_arguments(
        &mut self,
        spec: Option<&ToolSpec>,
    ) -> Result<Map<String, Value>, Fault> {
        let mut args = Map::new();
        while let Some((row, (key, rest))) = self
            .likeliest
            .and_then(|row| self.key_of(row))
            .or_else(|| rows().find_map(|row| self.key_of(row)))
        {
            self.rest = rest;
            let is_due = |next: &str| {
                next != key
                    && !args.contains_key(next)
                    && spec.is_some_and(|spec| names::is_key_of(next, spec))
            };
            let value = self.raw_value(row, is_due)?;
            args.insert(key.to_owned(), value.into());
        }
        let may_end_here = !args.is_empty() && !self.is_cut && self.is_at_end();
        if may_end_here || after_closer(self.rest).is_some() {
            return Ok(args);
        }
        match self.fault(if args.is_empty() { Fault::NotACall } else { Fault::Malformed }) {
            Fault::Malformed if starts_marked(self.rest.trim_start()) => Ok(args),
            fault => Err(fault),
        }
    }

    /// `row` if one of its keys comes next, with that key and what follows its tag.
    fn key_of<'r>(&self, row: &'r Dialect) -> Option<(&'r Dialect, (&'a str, &'a str))> {
        row.has_tags().then(|| Some((row, row.key_at(self.rest)?)))?
    }

    /// `is_due` tells whether a key is one that the call still lacks.
    fn raw_value(
        &mut self,
        row: &Dialect,
        is_due: impl Fn(&str) -> bool,
    ) -> Result<&'a str, Fault> {
        let mut text = std::mem::take(&mut self.rest);
        if let Some(inner) = text.strip_prefix(CDATA.0).filter(|_| row.strings == Strings::Cdata) {
            let closed = |(at, mark): (usize, &str)| {
                Some((&inner[..at], after(&inner[at + mark.len()..], row.after_value)?))
            };
            let (value, rest) =
                inner.match_indices(CDATA.1).find_map(closed).ok_or(Fault::Unfinished)?;
            self.rest = rest;
            return Ok(value);
        }
        // The line breaks that set a value off from its tags are not part of it.
        let is_set_off = row.key.1.ends_with('\n');
        if is_set_off {
            text = text.strip_prefix('\n').unwrap_or(text);
        }
        if self.is_exact {
            let (value, rest) = text.split_once(row.after_value).ok_or(Fault::Unfinished)?;
            self.rest = rest;
            return Ok(value);
        }
        let (end, resume) = self.value_end(row, text, is_due).ok_or(Fault::Unfinished)?;
        self.rest = &text[resume..];
        Ok(text[..end].strip_suffix('\n').filter(|_| is_set_off).unwrap_or(&text[..end]))
    }

    fn value_end(
        &mut self,
        row: &Dialect,
        text: &str,
        is_due: impl Fn(&str) -> bool,
    ) -> Option<End> {
        let close = row.after_value.trim();
        // Keys and calls that were opened within the value.
        let (mut depth, mut holds_call) = (0, false);
        // An end that stands unless a better one comes before the next key, and one that seemed paired.
        let (mut likely, mut paired) = (None, None);
        for (at, _) in text.match_indices('<') {
            let here = &text[at..];
            let may_be_tag = text[..at].ends_with('\n') || !row.after_value.starts_with('\n');
            if let Some(tail) = here.strip_prefix(close) {
                let end = (at, at + close.len());
                if depth > 0 {
                    depth -= 1;
                    let is_last = after_closer(tail).is_some() && nothing_but_calls_follow(tail);
                    let goes_on =
                        row.key_at(tail).is_some_and(|(key, _)| !holds_call && is_due(key));
                    paired = paired.or((is_last || goes_on).then_some(end));
                } else if row.key_at(tail).is_some() {
                    return Some(end);
                } else if after_closer(tail).is_some()
                    || starts_marked(tail.trim_start())
                    || tail.trim_start().is_empty()
                {
                    likely = Some(end);
                }
            } else if let Some((key, _)) = row.key_at(here) {
                if likely.is_some() {
                    break;
                }
                if may_be_tag && depth == 0 && !holds_call && is_due(key) {
                    return Some((at, at));
                }
                depth += usize::from(self.trusts_nesting);
            } else if starts_marked(here) {
                holds_call = true;
            } else if likely.or(paired).is_none()
                && depth == 0
                && !holds_call
                && after_closer(here).is_some()
                && nothing_but_calls_follow(here)
            {
                likely = Some((at, at));
            }
        }
        if likely.is_none() && !self.is_cut {
            self.trusts_nesting = false;
            return paired;
        }
        likely
    }
}

impl Dialect {
    /// The key whose tag starts `text`, and what follows that tag.
    fn key_at<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let (key, rest) = word(after(text, self.key.0.trim_end_matches('"'))?)?;
        Some((key, after(rest, self.key.1.trim_start_matches('"'))?))
    }
}

/// After a call's closing tags comes another call, or the end of the reply or of its code block.
fn nothing_but_calls_follow(text: &str) -> bool {
    const MOST_CLOSERS: usize = 4;
    let tails = std::iter::successors(Some(text), |text| after_closer(text));
    let tail = tails.take(MOST_CLOSERS + 1).last().unwrap_or(text).trim_start();
    starts_marked(tail) || tail.strip_prefix("```").unwrap_or(tail).trim_start().is_empty()
}
