//! Puts new code in a symbol's place.

use std::ops::Range;

use bstr::ByteSlice;
use smidge_workspace::edit::in_line_endings_of;

use super::symbols::docstring;
use super::walk::nodes;
use super::{Language, Symbol};

impl Language {
    /// `source` with `code` in place of `symbol`, indented to fit and in the file's line endings.
    /// The comments and the annotations above the symbol each stay, unless `code` brings its own,
    /// and so does its visibility.
    pub fn replace_symbol(&self, source: &[u8], symbol: &Symbol, code: &str) -> Vec<u8> {
        let line_start = source[..symbol.range.start].rfind_byte(b'\n').map_or(0, |at| at + 1);
        let line = source[line_start..symbol.range.end].to_str_lossy();
        let indent = indent_of(line.trim_start_matches('\u{feff}'));
        let code = self.reindent(&code.replace("\r\n", "\n"), indent, indent_step(source));
        let starts_line = source[symbol.range.start..].starts_with(indent.as_bytes());
        let code = if starts_line { &code } else { code.trim_start() };

        let (new_lead, rest) = code.split_at(self.lead_length(code));
        let old_lead = &source[symbol.lead..symbol.range.start];
        let mut text = Vec::new();
        if new_lead.is_empty() {
            text.extend(old_lead);
        } else {
            let new_lead = in_line_endings_of(source, new_lead);
            for wants_comments in [true, false] {
                let [new, old] = [new_lead.as_bytes(), old_lead].map(|lead| {
                    let lines = lead.lines_with_terminator();
                    bstr::concat(lines.filter(|line| self.is_comment(line) == wants_comments))
                });
                text.extend(if new.is_empty() { old } else { new });
            }
        }
        let start = symbol.lead + text.len();
        text.extend(in_line_endings_of(source, rest).bytes());
        let mut new = [&source[..symbol.lead], &text, &source[symbol.range.end..]].concat();
        self.keep_visibility(source, symbol, &mut new, start..symbol.lead + text.len());
        new
    }

    /// `source` with `code` after `symbol`, as deep and as visible as that is.
    pub fn insert_after(&self, source: &[u8], symbol: &Symbol, code: &str) -> Vec<u8> {
        let end = symbol.range.end;
        let line_end = source[end..].find_byteset(b"\r\n").map_or(source.len(), |at| end + at);
        let is_spaced = self.name == "python" && !source[symbol.range.start].is_ascii_whitespace();
        let gap = in_line_endings_of(source, if is_spaced { "\n\n\n" } else { "\n\n" });
        // A copy of the symbol holds the place.
        let (start, old) = (line_end + gap.len(), &source[symbol.range.clone()]);
        let closer = if source[end..].starts_with(b";") { ";" } else { "" };
        let parts =
            [&source[..line_end], gap.as_bytes(), old, closer.as_bytes(), &source[line_end..]];
        let moved = |at: usize| at - symbol.range.start + start;
        let copy = Symbol {
            range: start..start + old.len(),
            lead: start,
            header_end: moved(symbol.header_end),
            doc_end: moved(symbol.doc_end),
            ..symbol.clone()
        };
        self.replace_symbol(&parts.concat(), &copy, code)
    }

    /// The bytes of comments and annotations that `code` begins with.
    fn lead_length(&self, code: &str) -> usize {
        let (mut length, mut open) = (0, 0);
        for line in code.split_inclusive('\n') {
            let is_annotation =
                open > 0 || ["@", "#[", "["].iter().any(|it| line.trim_start().starts_with(it));
            let is_comment = self.is_comment(line.as_bytes());
            if !is_comment && !is_annotation || !line.ends_with('\n') {
                break;
            }
            if !is_comment {
                open = (open + line.matches(['(', '[']).count())
                    .saturating_sub(line.matches([')', ']']).count());
            }
            length += line.len();
        }
        length
    }

    fn is_comment(&self, line: &[u8]) -> bool {
        let line = line.trim_ascii_start();
        [self.line_comment, "/*", "* ", "*/"].iter().any(|start| line.starts_with(start.as_bytes()))
            || line.trim_ascii_end() == b"*"
    }

    /// Moves `code` to `indent`, with tabs if the file's `step` is one and with spaces if not.
    fn reindent(&self, code: &str, indent: &str, step: Option<&str>) -> String {
        let first = code.len() - code.trim_start().len();
        let code = code[code[..first].rfind('\n').map_or(0, |at| at + 1)..].trim_end();
        let literals = self.literals(code);
        let mut at = 0;
        let lines: Vec<_> = (code.split('\n'))
            .map(|line| {
                let is_data = literals.iter().any(|it| it.start < at && at < it.end);
                at += line.len() + 1;
                (line, is_data)
            })
            .collect();
        let own: Vec<_> = (lines.iter())
            .filter(|(line, is_data)| !is_data && !line.trim().is_empty())
            .map(|(line, _)| indent_of(line))
            .collect();
        // A model may drop the indentation of its first line alone.
        let is_in_place = |rest: &[&str]| {
            let least = rest.iter().map(|it| it.len()).min();
            rest.iter().all(|it| it.starts_with(indent))
                && least.is_some_and(|least| {
                    least > indent.len() || self.name != "python" || code.starts_with('@')
                })
        };
        let base = match own.split_first() {
            Some((&"", rest)) if is_in_place(rest) => indent,
            first => first.map_or("", |(first, _)| first),
        };
        let own_step = own.iter().filter_map(|it| it.strip_prefix(base)).find(|it| !it.is_empty());
        let moved = lines.iter().map(|(line, is_data)| {
            let body = line.trim_start_matches([' ', '\t']);
            let deeper = indent_of(line).strip_prefix(base).unwrap_or_default();
            match (own_step, step) {
                _ if *is_data => (*line).to_owned(),
                _ if body.is_empty() => String::new(),
                (Some(own), Some(step)) if own.contains('\t') != step.contains('\t') => {
                    format!("{indent}{}{body}", deeper.replace(own, step))
                }
                _ => format!("{indent}{deeper}{body}"),
            }
        });
        moved.collect::<Vec<_>>().join("\n")
    }

    /// The strings whose lines are data, and so must not move. A docstring moves with its code.
    fn literals(&self, code: &str) -> Vec<Range<usize>> {
        let Some(tree) = self.parse(code.as_bytes()) else { return Vec::new() };
        let docstrings: Vec<_> = nodes(&tree).filter_map(|(node, _)| docstring(node)).collect();
        let is_literal = |kind: &str| {
            kind != "concatenated_string"
                && ["string", "string_literal", "heredoc", "heredoc_body", "nowdoc"]
                    .iter()
                    .any(|end| kind.ends_with(end))
        };
        (nodes(&tree).map(|(node, _)| node))
            .filter(|node| is_literal(node.kind()) && !docstrings.contains(node))
            .map(|node| {
                node.start_byte() - usize::from(node.kind() == "heredoc_body")..node.end_byte()
            })
            .collect()
    }
}

pub(super) fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// The indentation of the file's first indented line of code.
fn indent_step(source: &[u8]) -> Option<&str> {
    let is_code = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('*');
    let lines = source.lines().filter_map(|line| line.to_str().ok());
    lines.filter(is_code).map(indent_of).find(|indent| !indent.is_empty())
}
