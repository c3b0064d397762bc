//! The lines that are written anew for an error, and how a reply is put in their place.

use std::ops::Range;

use regex::regex;
use smidge_code::{Kind, Symbol};
use smidge_workspace::{Change, edit};

use super::python::{up_to_first_type, with_types_of, with_usual_imports};
use super::{indented, margin};
use crate::imports::{is_import, with_imports};
use crate::unit::Unit;

/// A longer stretch takes too long to write, and is not copied faithfully.
const MAX_LINES: usize = 16;
const SHORT_STATEMENT: usize = 6;
const MAX_STRETCHES: usize = 2;
const LINES_AROUND: usize = 4;
const MAX_BODY_LINES: usize = 30;

pub(super) struct Stretch<'f> {
    file: &'f Unit,
    lines: Vec<String>,
    /// From 0.
    span: Range<usize>,
    /// The function whose header it is.
    function: Option<Symbol>,
}

fn symbols(file: &Unit) -> Vec<Symbol> {
    file.language.map(|it| it.symbols(&file.source)).unwrap_or_default()
}

/// The lines of a definition up to the byte `end`.
fn lines_to(file: &Unit, symbol: &Symbol, end: usize) -> Range<usize> {
    let count = edit::decode(&file.source[symbol.range.start..end]).lines().count();
    symbol.line - 1..symbol.line - 1 + count
}

impl<'f> Stretch<'f> {
    fn new(file: &'f Unit, span: Range<usize>) -> Option<Self> {
        let is_its_header =
            |it: &Symbol| it.kind == Kind::Function && lines_to(file, it, it.header_end) == span;
        let (lines, function) = (file.lines(), symbols(file).into_iter().find(is_its_header));
        (span.end <= lines.len() && span.len() <= MAX_LINES).then_some(Self {
            file,
            lines,
            span,
            function,
        })
    }

    /// The header of the innermost function around a `line`.
    fn header_above(file: &Unit, line: usize) -> Option<Range<usize>> {
        let function = symbols(file)
            .into_iter()
            .rfind(|it| it.kind == Kind::Function && it.holds_line(line + 1))?;
        Some(lines_to(file, &function, function.header_end))
    }

    /// Where a message about a `line` may have found what it quotes.
    pub(super) fn told_of(file: &'f Unit, line: usize) -> Vec<Self> {
        let header = Self::header_above(file, line).filter(|it| !it.contains(&line));
        std::iter::once(line..line + 1).chain(header).filter_map(|it| Self::new(file, it)).collect()
    }

    /// Those to rewrite for a `line`, smallest first.
    pub(super) fn around(file: &'f Unit, line: usize) -> Vec<Self> {
        let statements =
            file.language.map(|it| it.spans_around(&file.source, line)).unwrap_or_default();
        // A short statement is shown whole. Of a long one, its line may be enough.
        let alone = statements
            .first()
            .is_none_or(|it| it.len() > SHORT_STATEMENT)
            .then_some(line..line + 1);
        let mut spans: Vec<_> = match Self::header_above(file, line).filter(|it| it.contains(&line))
        {
            Some(header) => vec![header],
            None => alone.into_iter().chain(statements).collect(),
        };
        spans.dedup();
        spans.into_iter().filter_map(|it| Self::new(file, it)).take(MAX_STRETCHES).collect()
    }

    pub(super) fn holds(&self, line: usize) -> bool {
        self.span.contains(&line)
    }

    pub(super) fn is_header(&self) -> bool {
        self.function.is_some()
    }

    pub(super) fn code(&self) -> String {
        indented(&self.lines[self.span.clone()].join("\n"), "")
    }

    /// How any reply begins: a header keeps its name, and `insists` on types if it has none.
    pub(super) fn opening(&self, insists: bool) -> String {
        let code = self.code();
        if insists
            && self.is_header()
            && self.file.fence_tag() == "python"
            && let Some(start) = up_to_first_type(&code)
        {
            return start;
        }
        // It ends where a token does.
        let start = regex!(r"^[^(]*\w(\((self|cls)\b)?").find(&code).filter(|_| self.is_header());
        start.map_or("", |it| it.as_str()).into()
    }

    /// It and the lines near it, or a header's body, under the headers of the definitions that hold it.
    pub(super) fn context(&self) -> String {
        let (file, span) = (self.file, &self.span);
        let near: Vec<_> = match &self.function {
            Some(it) => {
                let body = lines_to(file, it, it.doc_end).end..it.end_line;
                span.clone().chain(body.take(MAX_BODY_LINES)).collect()
            }
            None => (span.start.saturating_sub(LINES_AROUND)..span.end + LINES_AROUND).collect(),
        };
        let holders = symbols(file).into_iter().filter(|it| it.holds_line(span.start + 1));
        let headers =
            holders.flat_map(|it| lines_to(file, &it, it.header_end)).filter(|at| *at < near[0]);
        let shown = headers.chain(near.iter().copied()).filter_map(|at| self.lines.get(at));
        indented(&shown.cloned().collect::<Vec<_>>().join("\n"), "")
    }

    /// The file with `block` in its place, and with the imports that this needs.
    pub(super) fn replaced_by(&self, block: &str) -> Option<Change> {
        let Unit { path, source, .. } = self.file;
        let (old, is_python) =
            (self.lines[self.span.clone()].join("\n"), self.file.fence_tag() == "python");
        let is_new_import = |line: &&str| is_import(line) && !is_import(old.trim_start());
        let (imports, code): (Vec<_>, Vec<_>) = block.lines().partition(is_new_import);
        let mut new = indented(code.join("\n").trim_start_matches('\n'), margin(&old));
        // A model drops comments, which then go above what it wrote.
        let mark = self.file.language.map_or("\0", |it| it.line_comment);
        let lost =
            old.lines().map(str::trim).filter(|it| it.starts_with(mark) && !new.contains(it));
        let comments: String = lost.map(|it| format!("{}{it}\n", margin(&old))).collect();
        if !new.is_empty() && !self.is_header() {
            new.insert_str(0, &comments);
        }
        if is_python && self.is_header() {
            new = with_types_of(self.file, self.span.start, &old, &new).unwrap_or(new);
        }
        let end_of = |count: usize| -> usize {
            source.split_inclusive(|&byte| byte == b'\n').take(count).map(<[u8]>::len).sum()
        };
        let range = end_of(self.span.start)..end_of(self.span.end);
        let text = match new.is_empty() {
            true => Vec::new(),
            false => {
                let new = edit::in_line_endings_of(source, &format!("{new}\n"));
                edit::overwrite(Some(&source[range.clone()]), &new).ok()?
            }
        };
        let after = [&source[..range.start], &text, &source[range.end..]].concat();
        if new == old || self.file.is_broken_by(&after) {
            return None;
        }
        let change =
            Change { path: path.clone(), before: Some(source.clone()), after: Some(after) };
        let change = if is_python { with_usual_imports(change, &new) } else { change };
        let imports = imports.into_iter().filter(|it| !it.starts_with("from typing "));
        Some(with_imports(change, &imports.map(String::from).collect::<Vec<_>>()))
    }
}
