//! Puts back the comments that a rewrite has dropped.

use std::ops::Range;

use bstr::ByteSlice;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::Language;
use super::table::Role;
use super::walk::{indentation, nodes};

/// A comment with one of these asks for the very work that has now been done.
const REMINDERS: [&str; 3] = ["TODO", "FIXME", "XXX"];

impl Language {
    /// `new`, with each comment that only `old` has at the place that corresponds to its old one.
    pub fn restore_comments(&self, old: &[u8], new: &[u8]) -> Vec<u8> {
        let (old_lines, new_lines) = (lines(old), lines(new));
        let [old_code, new_code] = [&old_lines, &new_lines]
            .map(|lines| lines.iter().map(|line| line.trim_ascii()).collect::<Vec<_>>());
        let diff = capture_diff_slices(Algorithm::Myers, &old_code, &new_code);
        let mut result: Vec<_> = new_lines.iter().map(|line| line.to_vec()).collect();
        let mut above = vec![Vec::new(); result.len() + 1];
        let ending: &[u8] = if old.contains_str("\r\n") { b"\r\n" } else { b"\n" };

        for range in self.comments(old) {
            let text = old[range.clone()].trim_ascii_end();
            let line = old[..range.start].find_iter("\n").count();
            let is_kept =
                new.contains_str(text) || REMINDERS.iter().any(|it| text.contains_str(it));
            let Some(hunk) = diff.iter().find(|it| !is_kept && it.old_range().contains(&line))
            else {
                continue;
            };
            let is_code = |at: &usize| !old_code[*at].starts_with_str(self.line_comment);
            let code_before = (hunk.old_range().start..line).filter(is_code).count();
            let at =
                hunk.new_range().start + code_before.min(hunk.new_range().len().saturating_sub(1));
            let is_replaced = hunk.tag() == DiffTag::Replace;
            let follows_code = indentation(old, range.start).is_none();
            if follows_code
                && is_replaced
                && !text.contains(&b'\n')
                && !new_code[at].ends_with(b"\\")
            {
                let gap = &old[old[..range.start].trim_ascii_end().len()..range.start];
                result[at] = [result[at].trim_ascii_end(), gap, text, ending].concat();
            } else {
                let beside = if is_replaced { new_lines[at] } else { old_lines[line] };
                let margin = &beside[..beside.find_not_byteset(" \t").unwrap_or(0)];
                above[at].extend([margin, text, ending].concat());
            }
        }
        result.push(Vec::new());
        above.into_iter().zip(result).flat_map(|(above, line)| [above, line]).flatten().collect()
    }

    /// The outermost ones only.
    fn comments(&self, source: &[u8]) -> Vec<Range<usize>> {
        let Some(tree) = self.parse(source) else { return Vec::new() };
        let comments = nodes(&tree).filter(|(node, _)| self.role(*node) == Some(Role::Comment));
        let mut ranges: Vec<_> = comments.map(|(node, _)| node.byte_range()).collect();
        ranges.dedup_by(|inner, outer| inner.start < outer.end);
        ranges
    }
}

fn lines(source: &[u8]) -> Vec<&[u8]> {
    source.lines_with_terminator().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restored(path: &str, old: &str, new: &str) -> String {
        let language = Language::of(path.as_ref()).unwrap();
        String::from_utf8(language.restore_comments(old.as_bytes(), new.as_bytes())).unwrap()
    }

    #[test]
    fn comments_go_back_above_and_beside_the_code_that_replaced_theirs() {
        let old = "def f(x):\n    # Why.\n    y = x + 1  # cents\n    # TODO: finish\n    return '# no'\n";
        let new = "def f(x):\n    y = x * 2\n    return y\n";
        let whole = "def f(x):\n    # Why.\n    y = x * 2  # cents\n    return y\n";
        assert_eq!(restored("a.py", old, new), whole);
        assert_eq!(restored("a.py", whole, whole), whole);
        let crlf = |text: &str| text.replace('\n', "\r\n");
        assert_eq!(restored("a.py", &crlf(old), &crlf(new)), crlf(whole));
    }

    #[test]
    fn a_comment_whose_code_is_gone_stays_in_its_place() {
        let old = "fn f() {\n    a();\n    /* one\n       two */\n    b(); // why\n}\n";
        let expected = "fn f() {\n    a();\n    /* one\n       two */\n    // why\n}\n";
        assert_eq!(restored("a.rs", old, "fn f() {\n    a();\n}\n"), expected);
    }
}
