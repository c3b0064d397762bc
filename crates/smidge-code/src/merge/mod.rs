//! Merges the two sides of a conflict, where they do not really clash.
//!
//! git gives up on changes that touch. Here they merge unless they overlap, by lines and then by
//! tokens, and two additions at one place are both kept where their order cannot matter.

mod edits;
mod markers;

use std::collections::HashMap;
use std::path::Path;

use regex::regex;

use self::edits::{Stretch, stretches};
pub use self::markers::sides;
use crate::{Kind, Language};

/// A part of the merged file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Merged(String),
    Clash(Clash),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Clash {
    pub base: String,
    pub ours: String,
    pub theirs: String,
}

pub fn merge(path: &Path, base: &str, ours: &str, theirs: &str) -> Vec<Piece> {
    let [old, left, right] =
        [base, ours, theirs].map(|it| it.split_inclusive('\n').collect::<Vec<_>>());
    let language = Language::of(path);
    let functions = language.map(|it| it.symbols(base.as_bytes())).unwrap_or_default();
    let piece = |stretch| match stretch {
        Stretch::Settled(text) => Piece::Merged(text),
        Stretch::Clash(at, clash) => {
            let holds =
                |it: &crate::Symbol| it.kind == Kind::Function && it.line <= at && at < it.end_line;
            let is_in_function = functions.iter().any(holds);
            let merged = match clash.base.is_empty() {
                true => clash.both_additions(language, is_in_function),
                false => clash.by_tokens(),
            };
            merged.map_or(Piece::Clash(clash), Piece::Merged)
        }
    };
    stretches(&old, &left, &right, false).into_iter().map(piece).collect()
}

fn tokens(text: &str) -> Vec<&str> {
    // A string or a number is changed as a whole, or `1.3.0` and `1.2.1` would make `1.3.1`.
    let token = regex!(
        r#""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|v?[0-9][\w.-]*|\w+|\s+|[-+*/%<>=!&|^~]+|."#
    );
    token.find_iter(text).map(|it| it.as_str()).collect()
}

fn solid(text: &str) -> Vec<&str> {
    tokens(text).into_iter().filter(|it| !it.trim().is_empty()).collect()
}

impl Clash {
    fn by_tokens(&self) -> Option<String> {
        let [old, left, right] = [&self.base, &self.ours, &self.theirs].map(|it| tokens(it));
        // One side may have come to use a name that the other has done away with.
        let count = |tokens: &[&str], word: &str| tokens.iter().filter(|it| **it == word).count();
        let is_outdated = |word: &&str| {
            let [one, other] = [&left, &right].map(|side| count(side, word));
            word.starts_with(char::is_alphabetic)
                && one.min(other) == 0
                && one.max(other) > count(&old, word)
        };
        if self.ours.trim().is_empty()
            || self.theirs.trim().is_empty()
            || old.iter().any(is_outdated)
        {
            return None;
        }
        let piece = |stretch| match stretch {
            Stretch::Settled(text) => Some(text),
            // Each has added to one list of names, as in an import.
            Stretch::Clash(_, Clash { base, ours, theirs }) => {
                let is_listed = |it: &str| regex!(r"^(, \w+)+$|^(\w+, )+$").is_match(it);
                let is_import = regex!(r"^\s*(import|from|use|export)\b").is_match(&self.base);
                let are_apart =
                    solid(&ours).iter().all(|it| *it == "," || !solid(&theirs).contains(it));
                (base.is_empty()
                    && is_import
                    && is_listed(&ours)
                    && is_listed(&theirs)
                    && are_apart)
                    .then(|| in_order(&ours, &theirs))
            }
        };
        stretches(&old, &left, &right, true).into_iter().map(piece).collect()
    }

    fn both_additions(&self, language: Option<&Language>, is_in_function: bool) -> Option<String> {
        let (ours, theirs) = (&self.ours, &self.theirs);
        for (whole, part) in [(ours, theirs), (theirs, ours)] {
            if !part.trim().is_empty() && format!("\n{whole}").contains(&format!("\n{part}")) {
                return Some(whole.clone());
            }
        }
        let names = |text: &str| -> Vec<String> {
            let symbols = language.map(|it| it.symbols(text.as_bytes())).unwrap_or_default();
            let keys = regex!(r#"(?m)^[ \t]*(["']?[\w.@/-]+["']?)[ \t]*[:=]"#).captures_iter(text);
            match symbols.iter().any(|it| it.kind != Kind::Constant) {
                true => symbols
                    .into_iter()
                    .filter(|it| !it.name.contains('.'))
                    .map(|it| it.name)
                    .collect(),
                false => keys.map(|it| it[1].to_owned()).collect(),
            }
        };
        let stands_alone = |text: &str| {
            let symbols = language.map(|it| it.symbols(text.as_bytes())).unwrap_or_default();
            let defines = symbols
                .first()
                .is_some_and(|it| it.kind != Kind::Constant && text[..it.lead].trim().is_empty());
            defines || !is_in_function
        };
        let is_same_thing = names(ours).iter().any(|name| names(theirs).contains(name))
            || strsim::normalized_levenshtein(ours, theirs) > 0.9;
        let are_imports = [ours, theirs].iter().all(|text| {
            language.is_some_and(|it| it.imports(text.as_bytes()).len() == text.lines().count())
        });
        if are_imports {
            let mut lines: Vec<_> =
                ours.split_inclusive('\n').chain(theirs.split_inclusive('\n')).collect();
            lines.sort_unstable();
            lines.dedup();
            return Some(lines.concat());
        }
        (!is_same_thing && ours.ends_with('\n') && stands_alone(ours) && stands_alone(theirs))
            .then(|| format!("{ours}{theirs}"))
    }

    /// The ways to have both sides' lines, where each has only added some.
    pub fn combinations(&self) -> Vec<String> {
        let (ours, theirs) = (&self.ours, &self.theirs);
        let both = [format!("{ours}{theirs}"), format!("{theirs}{ours}")];
        both.into_iter().filter(|_| self.base.is_empty()).collect()
    }

    /// False if a side has removed it all, or if each has put something else in the place of one word.
    pub fn may_keep_both(&self) -> bool {
        let [base, ours, theirs] = [&self.base, &self.ours, &self.theirs].map(|it| solid(it));
        let is_lost = |word: &&str| !ours.contains(word) && !theirs.contains(word);
        !ours.is_empty() && !theirs.is_empty() && !base.iter().any(is_lost)
    }

    /// Whether `merged` has just the words that each side added, and lacks those that each removed.
    pub fn is_kept_by(&self, merged: &str) -> bool {
        let mut counts = HashMap::<_, [isize; 4]>::new();
        for (at, text) in [&*self.base, &self.ours, &self.theirs, merged].into_iter().enumerate() {
            let words = solid(text).into_iter().filter(|it| !"()[]{},;:".contains(it));
            words.for_each(|word| counts.entry(word).or_default()[at] += 1);
        }
        counts.into_values().all(|[base, ours, theirs, merged]| {
            merged == ours + theirs - base || ours == theirs && merged == ours
        })
    }
}

fn in_order(one: &str, other: &str) -> String {
    [one.min(other), one.max(other)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(path: &str, base: &str, ours: &str, theirs: &str) -> Option<String> {
        let text = |piece| if let Piece::Merged(text) = piece { Some(text) } else { None };
        merge(path.as_ref(), base, ours, theirs).into_iter().map(text).collect()
    }

    #[test]
    fn changes_that_do_not_overlap_are_both_kept() {
        for (base, ours, theirs, both) in [
            ("a = 1\nb = 1\n", "a = 2\nb = 1\n", "a = 1\nb = 3\n", "a = 2\nb = 3\n"),
            ("f(a, b)\n", "g(a, b)\n", "f(a, b, c)\n", "g(a, b, c)\n"),
            (
                "from m import a\n",
                "from m import a, c\n",
                "from m import a, b\n",
                "from m import a, b, c\n",
            ),
            (
                "import a\n",
                "import a\nimport c\n",
                "import a\nimport b\n",
                "import a\nimport b\nimport c\n",
            ),
            (
                "x\n",
                "x\ndef f():\n    y = 1\n",
                "x\ndef go(b):\n    y = b\n",
                "x\ndef f():\n    y = 1\ndef go(b):\n    y = b\n",
            ),
        ] {
            assert_eq!(merged("a.py", base, ours, theirs).as_deref(), Some(both));
        }
    }

    #[test]
    fn a_real_clash_is_left() {
        for (path, base, ours, theirs) in [
            ("a.toml", "v = 1.2.0\n", "v = 1.3.0\n", "v = 1.2.1\n"),
            ("a.toml", "a = 1\n", "a = 1\nb = 2\n", "a = 1\nb = true\n"),
            ("a.py", "x\nf(a)\n", "x\n", "x\nf(b)\n"),
            ("a.py", "x\ndef f():\n    a()\n", "x\n", "x\ndef f():\n    a()\n    b()\n"),
            ("a.py", "x\n", "x\ndef f():\n    one()\n", "x\ndef f():\n    another()\n"),
            (
                "a.py",
                "def f():\n    a()\n    z()\n",
                "def f():\n    a()\n    b()\n    z()\n",
                "def f():\n    a()\n    c()\n    z()\n",
            ),
            ("a.py", "f(a)\n", "f(a, b)\n", "f(a, c)\n"),
            ("a.py", "x\na = 1\n", "x\nb = 1\n", "x\na = 1\nf(a)\n"),
        ] {
            assert_eq!(merged(path, base, ours, theirs), None, "{ours}");
        }
    }

    #[test]
    fn a_resolution_keeps_what_each_side_changed() {
        let clash = Clash { base: "f(a)".into(), ours: "f(a, b)".into(), theirs: "f(a, c)".into() };
        let kept = ["f(a, c, b)", "f(a, b)", "f(a, b, c, d)"].map(|it| clash.is_kept_by(it));
        assert_eq!(kept, [true, false, false]);
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_side_that_is_alone_or_agreed_on_wins(base in "([abé] ?|\n){0,16}", side in "([abé] ?|\n){0,16}") {
            for (ours, theirs) in [(&side, &base), (&base, &side), (&side, &side)] {
                assert_eq!(merged("a.txt", &base, ours, theirs).as_ref(), Some(&side));
            }
        }
    }
}
