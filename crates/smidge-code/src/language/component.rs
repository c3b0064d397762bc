//! Vue and Svelte files: scripts in TypeScript, and markup that uses their names.

use bstr::ByteSlice;
use regex::bytes::regex;
use tree_sitter::{Point, Range};

use super::{Language, Reference};

impl Language {
    pub(super) fn is_component(&self) -> bool {
        matches!(self.name, "vue" | "svelte")
    }
}

/// It begins with an empty range, since with none the parser would take the whole file.
pub(super) fn scripts(source: &[u8]) -> Vec<Range> {
    let script =
        regex!(r#"(?s-u)<!--.*?-->|<script(?:\s(?:"[^"]*"|'[^']*'|[^>"'])*)?>(.*?)</script>"#);
    let bodies = script.captures_iter(source).filter_map(|it| Some(it.get(1)?.range()));
    let (mut counted, mut row) = (0, 0);
    let mut point = |at: usize| {
        row += source[std::mem::replace(&mut counted, at)..at].find_iter("\n").count();
        Point { row, column: at - source[..at].rfind_byte(b'\n').map_or(0, |it| it + 1) }
    };
    let range = |std::ops::Range { start, end }| Range {
        start_byte: start,
        end_byte: end,
        start_point: point(start),
        end_point: point(end),
    };
    std::iter::once(0..0).chain(bodies).map(range).collect()
}

/// Those in braces, in Vue's directives and in the tags of other components.
pub(super) fn names_in_markup(source: &[u8]) -> Vec<Reference<'_>> {
    let code = regex!(
        r#"(?s-u)<!--.*?-->|<script[\s>].*?</script>|<style[\s>].*?</style>|(\{(?:[^{}]|\{[^{}]*\})*\})|\s(?:[:@#]|v-)[^\s=>]*=("[^"]*"|'[^']*')|</?([A-Z]\w*)"#
    );
    let (mut references, mut counted, mut line) = (Vec::new(), 0, 1);
    for part in code.captures_iter(source).filter_map(|it| it.iter().skip(1).flatten().next()) {
        for word in regex!(r"[\p{L}_$][\w$]*").find_iter(part.as_bytes()) {
            let (start, end) = (part.start() + word.start(), part.start() + word.end());
            line += source[std::mem::replace(&mut counted, start)..start].find_iter("\n").count();
            references.extend(str::from_utf8(&source[start..end]).map(|name| Reference {
                name,
                line,
                is_call: source[end..].starts_with(b"("),
                is_member: source[..start].ends_with(b".") && !source[..start].ends_with(b"..."),
            }));
        }
    }
    references
}
