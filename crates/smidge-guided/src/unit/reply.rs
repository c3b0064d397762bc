//! Finds a unit's new text in what the model has written.

use std::collections::HashSet;
use std::ops::Range;

use smidge_code::Kind;

use super::{FENCE, Unit, indentation};

impl Unit {
    /// The body in what the model has written after the opening, once its end is plain: at the first
    /// line that is indented no deeper than the header, or after a `return` that ends a Python one.
    pub(crate) fn finished_body(&self, written: &str) -> Option<String> {
        let old = self.text(self.range());
        let (depth, mut inner) = (indentation(&old), None);
        let mut at = written.find('\n').filter(|_| self.keeps_opening)? + 1;
        if self.header().ends_with('=') && is_balanced(&written[..at]) {
            return Some(written[..at].to_owned());
        }
        for line in written[at..].split_inclusive('\n') {
            let code = line.trim_start();
            if !code.is_empty() && indentation(line) <= depth {
                let closer = ["}", "]", ")", "end\n"].into_iter().find(|it| code.starts_with(it));
                // The old one keeps its semicolon, or its lack of one.
                let last = old.rsplit('\n').next().unwrap_or_default();
                return match closer.map(str::trim_end) {
                    Some(closer) if last.trim_start().starts_with(closer) => {
                        Some(format!("{}{last}", &written[..at]))
                    }
                    Some(closer) => {
                        Some(written[..at + indentation(line) + closer.len()].to_owned())
                    }
                    // It may yet become `end`.
                    None if "end".starts_with(code) => None,
                    None => Some(written[..at].to_owned()),
                };
            }
            at += line.len();
            let is_outermost =
                !code.is_empty() && *inner.get_or_insert(indentation(line)) == indentation(line);
            let is_last_return =
                is_outermost && code.starts_with("return ") && self.fence_tag() == "python";
            if is_last_return
                && line.ends_with('\n')
                && !line.ends_with("\\\n")
                && is_balanced(line)
            {
                return Some(written[..at].to_owned());
            }
        }
        None
    }

    /// The unit's new text in a reply that did not follow the prefill.
    pub(crate) fn find_in(&self, reply: &str) -> Option<String> {
        let code = until_fence(after_fence(reply));
        let (Some(language), Some(ours)) = (self.language, &self.symbol) else {
            return Some(code.to_owned());
        };
        let symbols = language.symbols(code.as_bytes());
        let original = self.text(self.range());
        let margin = &original[..indentation(&original)];
        let Some(theirs) = symbols.iter().find(|symbol| symbol.short_name() == ours.short_name())
        else {
            // The body alone, as if it had gone on from the opening.
            let is_body =
                self.keeps_opening && indentation(code.trim_start_matches('\n')) > margin.len();
            return is_body
                .then(|| format!("{}\n{}", self.opening(), code.trim_start_matches('\n')));
        };
        if ours.kind == Kind::Constant {
            return Some(format!("{margin}{}", code.get(theirs.range.clone())?.trim_start()));
        }
        let their_depth = indentation(code.get(theirs.range.clone())?);
        let fit = |line: &str| match line.trim() {
            "" => String::new(),
            _ => format!("{margin}{}", &line[indentation(line).min(their_depth)..]),
        };
        let fitted = |range: Range<usize>| {
            Some(code.get(range)?.split('\n').map(fit).collect::<Vec<_>>().join("\n"))
        };
        let body = code
            .get(theirs.doc_end..theirs.range.end)?
            .find('\n')
            .map(|at| theirs.doc_end + at + 1..theirs.range.end);
        let Some(body) = body.filter(|_| self.keeps_opening) else {
            return fitted(theirs.range.clone());
        };

        // A model often leaves out the docstring and the types, which are the user's to keep.
        let (our_header, their_header) = (
            self.text(ours.range.start..ours.header_end),
            fitted(theirs.range.start..theirs.header_end)?,
        );
        let words = |header: &str| {
            header
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .map(String::from)
                .collect::<HashSet<_>>()
        };
        let header = if words(&their_header).is_subset(&words(&our_header)) {
            our_header
        } else {
            their_header
        };
        Some(format!("{header}{}\n{}", self.text(ours.header_end..ours.doc_end), fitted(body)?))
    }

    /// A function's new `text` with its body indented in the old one's steps, if it was not.
    pub(super) fn reindented(&self, text: &str) -> Option<String> {
        let (opening, old) = (self.opening(), self.body());
        let new = text.strip_prefix(&opening).filter(|_| self.is_function())?;
        let margin = &opening[..indentation(&opening)];
        let [ours, theirs] = [&*old, new].map(|body| {
            let first = body.lines().skip(1).find(|line| !line.trim().is_empty())?;
            first[..indentation(first)].strip_prefix(margin).filter(|step| !step.is_empty())
        });
        let (ours, theirs) = ours.zip(theirs).filter(|(ours, theirs)| ours != theirs)?;
        let fit = |line: &str| {
            let stepped = line.strip_prefix(margin).filter(|it| it.starts_with(theirs))?;
            let code = stepped.trim_start_matches(theirs);
            Some(format!(
                "{margin}{}{code}",
                ours.repeat((stepped.len() - code.len()) / theirs.len())
            ))
        };
        let lines = new.split('\n').map(|line| fit(line).unwrap_or_else(|| line.into()));
        Some(format!("{opening}{}", lines.collect::<Vec<_>>().join("\n")))
    }
}

/// A reply from the start of its first code block, if it has one.
pub(crate) fn after_fence(reply: &str) -> &str {
    reply
        .split_once(FENCE)
        .and_then(|(_, rest)| rest.split_once('\n'))
        .map_or(reply, |(_, code)| code)
}

/// `code` up to the fence that closes it.
pub(crate) fn until_fence(code: &str) -> &str {
    code.split_once(&format!("\n{FENCE}")).map_or(code, |(code, _)| code)
}

fn is_balanced(code: &str) -> bool {
    code.matches(['(', '[', '{']).count() == code.matches([')', ']', '}']).count()
        && code.matches("\"\"\"").count().is_multiple_of(2)
}
