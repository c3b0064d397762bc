//! Where a completion should stop.
//!
//! Half-typed code has no reliable syntax tree and this runs for every token, so it goes by
//! brackets, strings and indentation alone.

use super::Language;
use super::replace::indent_of;

/// Words that continue or close the statement above them, at its own indentation.
const CONTINUATIONS: &[&str] = &[
    "else", "elif", "elsif", "except", "finally", "catch", "rescue", "ensure", "when", "where",
    "then", "do", "end", "fi", "done", "esac",
];

impl Language {
    /// How many bytes of `generated`, put between `before` and `after`, finish the unit at the
    /// cursor: the rest of a line or bracket, a statement with its block, or all of an empty body.
    /// `None` while that cannot be told yet.
    pub fn unit_end(&self, before: &str, after: &str, generated: &str) -> Option<usize> {
        let (text, cursor) = (format!("{before}{generated}"), before.len());
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let depth_of = |text: &str| {
            self.marks(text).fold(0_usize, |depth, (_, mark)| depth.saturating_add_signed(mark))
        };
        let (mut depth, line_depth) = (depth_of(before), depth_of(&before[..line_start]));
        // The brackets at this depth and below are closed by the file itself.
        let closed = depth.saturating_sub(depth_of(&format!("{before}{after}")));
        let floor = closed.max(line_depth.min(depth));
        let (rest_of_line, later) = after.split_once('\n').unwrap_or((after, ""));
        let next_in_file = later.lines().find(|line| !line.trim().is_empty());
        let end_before = |at: usize| Some(text[cursor..at].trim_end().len());

        for (at, mark) in self.marks(&text).skip_while(|(at, _)| *at < cursor) {
            if mark < 0 && depth <= closed {
                return end_before(at);
            }
            depth = depth.saturating_add_signed(mark);
            if mark != 0 || depth > floor || text[cursor..at].trim().is_empty() {
                continue;
            }
            let is_in_braces =
                before.trim_end().ends_with('{') && generated.starts_with(['\r', '\n']);
            if !rest_of_line.trim().is_empty() && !is_in_braces {
                return end_before(at);
            }
            let next = text[at + 1..].split_inclusive('\n').find(|line| !line.trim().is_empty())?;
            let word_end = next.trim_start().find(|c: char| !c.is_alphanumeric() && c != '_')?;
            let unit = Unit::at(&text, line_start, next_in_file);
            let last = text[..at].trim_end().rsplit('\n').next()?.trim_start();
            let is_lead = [self.line_comment, "@", "#["].iter().any(|it| last.starts_with(it))
                && before[line_start..].trim().is_empty();
            let continues = CONTINUATIONS.contains(&&next.trim_start()[..word_end])
                || next.trim_start().starts_with(['.', '{']);
            let is_in_file = next_in_file.is_some_and(|line| line.trim_end() == next.trim_end());
            let goes_on = match indent_of(next).len().cmp(&unit.indent) {
                std::cmp::Ordering::Greater => true,
                std::cmp::Ordering::Equal => unit.is_whole_body || continues || is_lead,
                std::cmp::Ordering::Less => false,
            };
            if !goes_on || is_in_file && next.ends_with('\n') {
                return end_before(at);
            }
        }
        None
    }

    /// The brackets (1 or -1) and line ends (0) outside strings and comments.
    fn marks<'t>(&self, text: &'t str) -> impl Iterator<Item = (usize, isize)> + use<'t, '_> {
        let (bytes, mut at) = (text.as_bytes(), 0);
        std::iter::from_fn(move || {
            loop {
                let (start, rest) = (at, bytes.get(at..).filter(|rest| !rest.is_empty())?);
                at += self.opaque_length(rest).unwrap_or(1);
                match rest[0] {
                    b'(' | b'[' | b'{' => return Some((start, 1)),
                    b')' | b']' | b'}' => return Some((start, -1)),
                    b'\n' => return Some((start, 0)),
                    _ => {}
                }
            }
        })
    }

    /// The length of the string or comment that `rest` begins with.
    fn opaque_length(&self, rest: &[u8]) -> Option<usize> {
        let (opener, closer): (&[u8], &[u8]) = match rest {
            _ if rest.starts_with(self.line_comment.as_bytes()) => (b"#", b"\n"),
            [b'/', b'*', ..] if self.line_comment == "//" => (b"/*", b"*/"),
            [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => (&rest[..3], &rest[..3]),
            // A lifetime.
            [b'\'', first, second, ..]
                if self.name == "rust" && *first != b'\\' && *second != b'\'' =>
            {
                return None;
            }
            [b'"' | b'\'' | b'`', ..] => (&rest[..1], &rest[..1]),
            _ => return None,
        };
        let ends_with_line =
            closer == b"\n" || closer == b"'" || closer == b"\"" && self.name != "rust";
        let mut at = opener.len();
        while at < rest.len() && !(ends_with_line && rest[at] == b'\n') {
            if rest[at..].starts_with(closer) {
                return Some(at + closer.len());
            }
            at += if rest[at] == b'\\' && closer != b"\n" { 2 } else { 1 };
        }
        Some(at)
    }
}

struct Unit {
    indent: usize,
    /// The cursor is in a block that holds nothing else, so every statement of it is wanted.
    is_whole_body: bool,
}

impl Unit {
    /// The unit that begins on the first line with code from `line_start` on.
    fn at(text: &str, line_start: usize, next_in_file: Option<&str>) -> Self {
        let is_code = |line: &&str| !line.trim().is_empty();
        let width = |line: &str| indent_of(line).len();
        let indent = text[line_start..].lines().find(is_code).map_or(0, width);
        let opens = |line: &str| width(line) < indent || line.trim_end().ends_with("\"\"\"");
        let is_first = text[..line_start].lines().rfind(is_code).is_some_and(opens);
        let is_last = next_in_file.is_none_or(|line| width(line) < indent);
        Self { indent, is_whole_body: indent > 0 && is_first && is_last }
    }
}
