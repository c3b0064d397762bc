//! Keeps a replaced symbol as visible as it was.

use std::ops::Range;

use regex::bytes::Regex;

use super::{Language, Symbol};

/// Each pattern matches the start of a header, and captures its visibility.
const EXPORT: &str = r"^(export\s+(?:default\s+)?|(?:module\.)?exports(?:\.[\w$]+)?\s*=\s*|(?:public|protected|private)\s+)";
const PUB: &str = r"^(pub(?:\s*\([^)]*\)\s*|\s+))";
const MODIFIER: &str = r"^(?:[a-z]+\s+)*?((?:(?:public|protected|private|internal)\s+)+)";
const SHELL_EXPORT: &str = r"^(?:(export\s+)|(?:declare|typeset|readonly|local)\s)";
/// An export that stands apart from the definition.
const SEPARATE_EXPORT: &str =
    r"(?m)^\s*(?:export\s*\{|export\s+default\s+[\w$]+;?\s*$|(?:module\.)?exports\b)";

impl Language {
    /// Gives the visibility of `symbol` in `old` to its successor at `span` of `new`, if that
    /// states none.
    pub(super) fn keep_visibility(
        &self,
        old: &[u8],
        symbol: &Symbol,
        new: &mut Vec<u8>,
        span: Range<usize>,
    ) -> Option<()> {
        let pattern = match self.name {
            "javascript" | "typescript" | "tsx" => EXPORT,
            "rust" => PUB,
            "java" | "csharp" | "php" => MODIFIER,
            "bash" => SHELL_EXPORT,
            _ => return None,
        };
        let visibility = Regex::new(pattern).unwrap();
        let old_header = old[symbol.range.clone()].trim_ascii_start();
        let kept = visibility.captures(old_header)?.get(1)?.as_bytes();
        let start = self.successor(symbol, new, &span)?;
        let header = new[start..].trim_ascii_start();
        // Only a value can be assigned, as in `exports.f = function () {}`.
        let is_assignment = kept.trim_ascii_end().ends_with(b"=");
        let is_value =
            ["function", "async", "class"].iter().any(|it| header.starts_with(it.as_bytes()));
        if visibility.is_match(header)
            || Regex::new(SEPARATE_EXPORT).unwrap().is_match(&new[span])
            || is_assignment && !is_value
        {
            return None;
        }
        let at = new.len() - header.len();
        new.splice(at..at, kept.iter().copied());
        Some(())
    }

    /// Where the definition that takes over from `symbol` starts. Helpers may come before it, and
    /// it may have a new name.
    fn successor(&self, symbol: &Symbol, new: &[u8], span: &Range<usize>) -> Option<usize> {
        let mut candidates = self.symbols(new);
        candidates.retain(|it| {
            let is_impl =
                new[it.range.clone()].trim_ascii_start().split(|c| b" <".contains(c)).next()
                    == Some(b"impl");
            span.contains(&it.range.start) && !is_impl
        });
        let namesake = candidates.iter().find(|it| it.name == symbol.name);
        let nameless = (symbol.name == "default" && !span.is_empty()).then_some(span.start);
        namesake.or(candidates.first()).map(|it| it.range.start).or(nameless)
    }
}
