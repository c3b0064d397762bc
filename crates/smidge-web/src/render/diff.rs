//! A unified diff, with line numbers, coloured code and the changed part of each line marked.

use std::collections::HashMap;
use std::ops::Range;

use maud::{Markup, html};
use smidge_chat::diff::{File, Row, parse};
use smidge_protocol::view::FileChange;

use super::{Highlighted, icon};

/// The browser lays out a block only once it is scrolled to.
const ROWS_PER_BLOCK: usize = 100;

/// What is shown comes from `patch`. The `changes` only lend their colours, since a hunk alone may
/// begin in the middle of a string.
pub(super) fn diff(patch: &str, changes: &[FileChange]) -> Markup {
    let changes: HashMap<_, _> = changes.iter().map(|change| (&*change.path, change)).collect();
    html! { @for parsed in parse(patch) { (file(&parsed, changes.get(parsed.path).copied())) } }
}

fn file(File { path, remark, rows }: &File, change: Option<&FileChange>) -> Markup {
    if path.is_empty() {
        return html! { @for row in rows { p { i { (row.text) } } } };
    }
    let whole = change.map(|FileChange { before, after, .. }| {
        [before, after].map(|text| Side::new(path, text.as_deref().unwrap_or_default(), 1))
    });
    let hunks = rows.chunk_by(|_, next| !next.starts_hunk());
    let drawn: Vec<_> = hunks.flat_map(|rows| hunk(path, rows, whole.as_ref())).collect();
    let added = rows.iter().filter(|row| row.is_added()).count();
    let removed = rows.iter().filter(|row| row.is_removed()).count();
    html! {
        details.card.diff open {
            summary {
                (icon("file"))
                code.subject { (path) }
                @if let Some(remark) = remark { span.chip { (remark) } }
                @if added + removed > 0 { span.good { "+" (added) } span.bad { "−" (removed) } }
            }
            @for block in drawn.chunks(ROWS_PER_BLOCK) {
                div.rows.full[block.len() == ROWS_PER_BLOCK] { @for row in block { (row) } }
            }
        }
    }
}

/// Without the `whole` file before and after, the colours go by the hunk's own lines.
fn hunk(path: &str, rows: &[Row], whole: Option<&[Side; 2]>) -> Vec<Markup> {
    let draw = |[before, after]: &[Side; 2]| {
        let row = |row: &Row| {
            html! {
                div.row data-old=[row.old] data-new=[row.new] {
                    @match (row.old, row.new) {
                        (Some(_), Some(at)) => span { (after.line(at, row)) },
                        (None, Some(at)) => ins { (after.line(at, row)) },
                        (Some(at), None) => del { (before.line(at, row)) },
                        (None, None) => i { (row.text) },
                    }
                }
            }
        };
        rows.iter().map(row).collect()
    };
    whole.map(draw).unwrap_or_else(|| {
        let numbers: [fn(&Row) -> Option<usize>; 2] = [|row| row.old, |row| row.new];
        let sides = numbers.map(|number| {
            let own = rows.iter().filter(|row| number(row).is_some());
            let text: String = own.flat_map(|row| [row.text, "\n"]).collect();
            (text, rows.iter().find_map(number).unwrap_or(1))
        });
        draw(&sides.each_ref().map(|(text, first_line)| Side::new(path, text, *first_line)))
    })
}

/// One version of a file, or of a part of it.
struct Side<'a> {
    source: Highlighted<'a>,
    first_line: usize,
    line_starts: Vec<usize>,
}

impl<'a> Side<'a> {
    fn new(path: &str, text: &'a str, first_line: usize) -> Self {
        let later_starts = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = std::iter::once(0).chain(later_starts).collect();
        Self { source: Highlighted::new(path, text), first_line, line_starts }
    }

    /// The row, in colour if the file has it on that line.
    fn line(&self, number: usize, Row { text, changed, .. }: &Row) -> Markup {
        let start =
            number.checked_sub(self.first_line).and_then(|index| self.line_starts.get(index));
        let start = start.filter(|&&start| self.source.code[start..].starts_with(text));
        let part = |range: Range<usize>| match start {
            Some(start) => self.source.part(start + range.start..start + range.end),
            None => html! { (text[range]) },
        };
        html! {
            @if changed.is_empty() { (part(0..text.len())) }
            @else {
                (part(0..changed.start))
                mark { (part(changed.clone())) }
                (part(changed.end..text.len()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use smidge_chat::diff::patch;

    use super::*;

    #[test]
    fn a_replaced_line_is_numbered_coloured_and_marked() {
        let [before, after] = ["+", "*"].map(|sign| Some(format!("x\nreturn a {sign} b\n")));
        let changes = [FileChange { path: "a.py".into(), before, after }];
        let html = diff(&patch(&changes), &changes).0;
        let row =
            r#"data-new="2"><ins><span class="keyword">return</span> a <mark>*</mark> b</ins>"#;
        assert!(html.contains(row), "{html}");
        assert_eq!(diff(&patch(&changes), &[]).0, html);
    }

    #[test]
    fn lines_outside_any_hunk_are_shown() {
        let line = "Binary files a/x and b/x differ";
        assert_eq!(diff(line, &[]).0, format!("<p><i>{line}</i></p>"));
    }
}
