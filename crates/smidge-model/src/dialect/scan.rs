//! Walks through a reply once, and tells its calls from its prose and its examples.

use std::ops::Range;

use smidge_protocol::{ToolCall, ToolSpec};

use super::TURN_ENDS;
use super::framing::Framing;
use super::parse::{self, Fault, Parser};

/// What a result begins with, where a model goes on to make one up.
const RESULT_MARKS: [&str; 3] = ["<tool_response>", "[TOOL_RESULT]", "Observation:"];
/// Stands for arguments that are beyond repair.
const UNREADABLE: &str = "(unreadable)";

/// Calls that stand together, or an attempt at one.
struct Block {
    range: Range<usize>,
    calls: Vec<ToolCall>,
    is_unfinished: bool,
    /// Its markup makes it a call wherever it stands. Others have to end the reply.
    is_explicit: bool,
}

#[derive(Default)]
pub(super) struct Found {
    /// The text without the calls.
    pub prose: String,
    pub calls: Vec<ToolCall>,
    /// The text ends in the middle of one more call.
    pub is_unfinished: bool,
}

/// Which calls count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Anywhere,
    AtTheEnd,
}

/// The calls that `text` means to make, if any.
pub(super) fn calls(text: &str, tools: &[ToolSpec], is_cut: bool, scope: Scope) -> Option<Found> {
    let mut scanner = Scanner::new(text, tools, is_cut);
    scanner.run(None);
    let text = scanner.text;
    let (mut framing, mut prose_start) = (Framing::Plain, 0);
    let framed = scanner.blocks.into_iter().map(|block| {
        framing = framing.next(&text[prose_start.min(block.range.start)..block.range.start]);
        prose_start = block.range.end;
        (block, framing)
    });
    let mut kept = Vec::new();
    // Where the run of calls that ends the text begins.
    let mut tail_start = text.len();
    for (block, framing) in framed.collect::<Vec<_>>().into_iter().rev() {
        let is_at_end = is_blank(&text[block.range.end..tail_start.max(block.range.end)]);
        if is_at_end {
            tail_start = block.range.start;
        }
        let is_example = framing != Framing::Plain;
        let is_meant = if block.is_explicit {
            is_at_end || (scope == Scope::Anywhere && !is_example)
        } else {
            // Where a cut-off reply would have ended is not known.
            is_at_end && !is_example && (!is_cut || block.is_unfinished)
        };
        if is_meant && framing != Framing::OnlyShown {
            kept.push(block);
        }
    }
    let (mut found, mut from) = (Found::default(), 0);
    for block in kept.into_iter().rev() {
        found.prose.push_str(&text[from..block.range.start]);
        found.calls.extend(block.calls);
        found.is_unfinished |= block.is_unfinished;
        from = block.range.end;
    }
    found.prose = (found.prose + &text[from..]).trim().to_owned();
    (from > 0).then_some(found)
}

/// Where `tag` first stands on its own: not in code, in a call or in the middle of a sentence.
pub(super) fn lone_tag(text: &str, tag: &str, tools: &[ToolSpec]) -> Option<usize> {
    text.contains(tag).then(|| Scanner::new(text, tools, false).run(Some(tag)))?
}

struct Scanner<'a> {
    text: &'a str,
    parser: Parser<'a>,
    blocks: Vec<Block>,
    /// Cleared once a fence has turned out to have no end, so that none is sought again.
    has_fences: bool,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str, tools: &'a [ToolSpec], is_cut: bool) -> Self {
        Self {
            text,
            parser: Parser::new(text, tools, is_cut),
            blocks: Vec::new(),
            has_fences: true,
        }
    }

    fn run(&mut self, until: Option<&str>) -> Option<usize> {
        let mut at = 0;
        // Nothing but space or calls precedes `at` on its line.
        let mut is_first = true;
        while let Some(character) = self.text[at..].chars().next() {
            let here = &self.text[at..];
            let next = at + character.len_utf8();
            if character.is_whitespace() {
                (at, is_first) = (next, is_first || character == '\n');
                continue;
            }
            if let Some(tail) = until.and_then(|tag| here.strip_prefix(tag))
                && (is_first || tail.is_empty() || tail.starts_with(['\n', '\r', '<']))
            {
                return Some(at);
            }
            // What a model writes after a result that it made up rests on nothing.
            if (is_first || character == '<')
                && RESULT_MARKS.iter().any(|mark| here.starts_with(mark))
                && self.blocks.last().is_some_and(|block| block.is_explicit)
            {
                self.text = &self.text[..at];
                break;
            }
            let count = self.blocks.len();
            let end = match character {
                '`' | '~' => self.code(at, is_first),
                '>' if is_first => at + here.find('\n').unwrap_or(here.len()),
                '<' | '[' if parse::starts_marked(here) => self.marked(at, is_first),
                _ if is_first && parse::starts_marked(here) => self.marked(at, is_first),
                _ if is_first => self.unmarked(at),
                _ => next,
            };
            (at, is_first) = (end.max(next), self.blocks.len() > count);
        }
        None
    }

    fn marked(&mut self, start: usize, is_first: bool) -> usize {
        let block = self.read(start, true);
        let end = self.position();
        let is_quoted = self.text[..start].ends_with(['`', '"', '\'']);
        let is_in_sentence = !is_first && self.text[..start].ends_with(' ') && !self.ends_line(end);
        if !is_quoted && !is_in_sentence {
            self.blocks.extend(block);
        }
        end
    }

    fn unmarked(&mut self, start: usize) -> usize {
        let here = &self.text[start..];
        let is_indented_code =
            self.text[..start].ends_with(['\t', ' ']) && here.starts_with(char::is_alphabetic);
        if is_indented_code || !parse::starts_unmarked(here, self.parser.tools) {
            return start;
        }
        let block = self.read(start, false);
        // One pair of tags may hold several calls.
        let is_explicit = self.blocks.last().is_some_and(|last| {
            last.is_explicit && last.range.end == self.text[..start].trim_end().len()
        });
        self.blocks.extend(block.map(|block| Block { is_explicit, ..block }));
        self.position()
    }

    /// Passes inline code or a code block. A block that holds nothing but calls is noted.
    fn code(&mut self, start: usize, is_first: bool) -> usize {
        let here = &self.text[start..];
        let (marks, rest) = here.split_at(here.len() - here.trim_start_matches(&here[..1]).len());
        let body = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_-+".contains(c));
        let language = &rest[..rest.len() - body.len()];
        let is_fence =
            marks.len() >= 3 && (is_first || self.ends_line(self.text.len() - body.len()));
        if !is_fence {
            let is_span = marks.starts_with('`') && marks.len() <= 3;
            let length = is_span.then(|| span_length(rest, marks)).flatten();
            return start + marks.len() + length.unwrap_or(0);
        }

        let is_marked = language.starts_with("tool");
        let mut block = Block {
            range: start..start,
            calls: Vec::new(),
            is_unfinished: false,
            is_explicit: is_marked,
        };
        self.parser.rest = body;
        loop {
            let here = self.parser.rest.trim_start();
            let has_markup = parse::starts_marked(here);
            let is_source =
                !parse::starts_json(here) && (!here.starts_with('[') || language.starts_with("py"));
            let may_be_call = is_marked
                || has_markup
                || (!is_source && parse::starts_unmarked(here, self.parser.tools));
            let inner = may_be_call
                .then(|| self.read(self.text.len() - here.len(), is_marked || has_markup));
            let Some(inner) = inner.flatten() else { break };
            block.calls.extend(inner.calls);
            block.is_unfinished = inner.is_unfinished;
            if self.parser.eat(marks) || self.parser.is_at_end() {
                block.range.end = self.position();
                self.blocks.push(block);
                return self.position();
            }
        }
        let mut lines =
            self.parser.rest.split_inclusive('\n').scan(self.position(), |end, line| {
                *end += line.len();
                Some((*end - usize::from(line.ends_with('\n')), line.trim()))
            });
        let is_close =
            |line: &str| line.ends_with(marks) && line.trim_start_matches(&marks[..1]).is_empty();
        let close = self.has_fences.then(|| lines.find(|(_, line)| is_close(line))).flatten();
        self.has_fences = close.is_some();
        close.map_or(self.position(), |(end, _)| end)
    }

    fn read(&mut self, start: usize, is_marked: bool) -> Option<Block> {
        let text = &self.text[start..];
        self.parser.rest = text;
        let result = self.parser.calls(is_marked);
        let named = || parse::tool_named(text, self.parser.tools);
        let (calls, is_unfinished) = match result {
            Ok(calls) => (calls, false),
            Err(Fault::Unfinished) if named().is_some() || (is_marked && self.parser.is_cut) => {
                self.parser.rest = "";
                (Vec::new(), true)
            }
            // Its arguments are no object, so it is refused, and the model learns why.
            Err(Fault::Malformed) if is_marked => {
                let tool = named().map_or("", |spec| &spec.name);
                let rest = self.parser.rest;
                let closed = rest
                    .match_indices(['<', '['])
                    .find_map(|(at, _)| parse::after_closer(&rest[at..]));
                self.parser.rest = std::iter::successors(closed, |rest| parse::after_closer(rest))
                    .last()
                    .unwrap_or("");
                (vec![ToolCall::new(tool, UNREADABLE.into())], false)
            }
            Err(_) => return None,
        };
        // A code block that was never closed may still hold it.
        let is_explicit = self.has_fences;
        Some(Block { range: start..self.position(), calls, is_unfinished, is_explicit })
    }

    fn position(&self) -> usize {
        self.text.len() - self.parser.rest.len()
    }

    /// Nothing follows `at` on its line, unless it is markup.
    fn ends_line(&self, at: usize) -> bool {
        let tail = self.text[at..].trim_start_matches([' ', '\t']);
        tail.is_empty() || tail.starts_with(['\n', '\r', '<', '['])
    }
}

/// The length of inline code and the `marks` that end it, which are on the same line.
fn span_length(text: &str, marks: &str) -> Option<usize> {
    let mut stops = text.match_indices(['`', '\n']).take_while(|(_, stop)| *stop == "`");
    stops.find(|(at, _)| text[*at..].starts_with(marks)).map(|(at, _)| at + marks.len())
}

fn is_blank(text: &str) -> bool {
    let text = text.trim_start();
    TURN_ENDS.iter().find_map(|end| text.strip_prefix(end)).unwrap_or(text).trim_start().is_empty()
}
