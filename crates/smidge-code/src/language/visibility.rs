//! Keeps a replaced symbol as visible as it was.

use std::ops::Range;

use regex::bytes::{Regex, regex};

use super::{Language, Symbol};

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
        let visibility = self.visibility()?;
        let old_header = old[symbol.range.clone()].trim_ascii_start();
        let kept = visibility.captures(old_header)?.get(1)?.as_bytes();
        let start = self.successor(symbol, new, &span)?;
        let header = new[start..].trim_ascii_start();
        // Only a value can be assigned, as in `exports.f = function () {}`.
        let is_assignment = kept.trim_ascii_end().ends_with(b"=");
        let is_value =
            ["function", "async", "class"].iter().any(|it| header.starts_with(it.as_bytes()));
        let separate_export = regex!(
            r"(?m)^\s*(?:export\s*\{|export\s+default\s+[\w$]+;?\s*$|(?:module\.)?exports\b)"
        );
        if visibility.is_match(header)
            || separate_export.is_match(&new[span])
            || is_assignment && !is_value
        {
            return None;
        }
        let at = new.len() - header.len();
        new.splice(at..at, kept.iter().copied());
        Some(())
    }

    /// Matches the start of a header, and captures its visibility.
    fn visibility(&self) -> Option<&'static Regex> {
        Some(match self.name {
            "javascript" | "typescript" | "tsx" => regex!(
                r"(?x) ^(
                    export\s+(?:default\s+)?
                    | (?:module\.)?exports(?:\.[\w$]+)?\s*=\s*
                    | (?:public|protected|private)\s+
                )"
            ),
            "rust" => regex!(r"^(pub(?:\s*\([^)]*\)\s*|\s+))"),
            "java" | "csharp" | "php" => {
                regex!(r"^(?:[a-z]+\s+)*?((?:(?:public|protected|private|internal)\s+)+)")
            }
            "bash" => regex!(r"^(?:(export\s+)|(?:declare|typeset|readonly|local)\s)"),
            _ => return None,
        })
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
