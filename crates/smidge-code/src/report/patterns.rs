//! Lists of patterns for the lines that runners print, compiled only as far as they are needed.

use std::sync::OnceLock;

use regex::{Captures, Regex, RegexSet};

/// In these, `\d` is an ASCII digit and `\w` takes all that is not ASCII for a letter: Unicode's
/// classes take far longer to compile.
pub(super) struct Patterns {
    sources: &'static [&'static str],
    compiled: OnceLock<(RegexSet, Vec<OnceLock<Regex>>)>,
}

impl Patterns {
    pub(super) const fn new(sources: &'static [&'static str]) -> Self {
        Self { sources, compiled: OnceLock::new() }
    }

    pub(super) fn is_match(&self, line: &str) -> bool {
        self.compiled().0.is_match(line)
    }

    /// Those of the first pattern that matches.
    pub(super) fn captures<'l>(&self, line: &'l str) -> Option<Captures<'l>> {
        self.first_matching(line)?.captures(line)
    }

    /// The name and the text of the first named group in the first pattern that matches.
    pub(super) fn named<'l>(&self, line: &'l str) -> Option<(&str, &'l str)> {
        let pattern = self.first_matching(line)?;
        let name = pattern.capture_names().flatten().next()?;
        Some((name, pattern.captures(line)?.name(name)?.as_str()))
    }

    fn first_matching(&self, line: &str) -> Option<&Regex> {
        let (all, each) = self.compiled();
        let index = all.matches(line).iter().next()?;
        Some(
            each[index].get_or_init(|| Regex::new(&all.patterns()[index]).expect("it is in a set")),
        )
    }

    fn compiled(&self) -> &(RegexSet, Vec<OnceLock<Regex>>) {
        self.compiled.get_or_init(|| {
            let cheap =
                |it: &&str| it.replace(r"\d", "[0-9]").replace(r"\w", "[[:word:][:^ascii:]]");
            let all = RegexSet::new(self.sources.iter().map(cheap)).expect("valid patterns");
            (all, vec![OnceLock::new(); self.sources.len()])
        })
    }
}
