//! The file to cover: which of its statements are left, and how the model is asked to reach one.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use regex::regex;
use smidge_code::{Kind, Statement, Symbol};
use smidge_verify::Baseline;
use smidge_workspace::edit;

use super::drivers::Driver;
use crate::unit::Unit;
use crate::words::words;

const MAX_LINES_SHOWN: usize = 50;
const MAX_DOC_EXAMPLES: usize = 4;
const MAX_CONSTRUCTOR_LINES: usize = 12;

/// One file whose tests are being written.
pub struct Covering<'a> {
    pub(super) tests: &'a Baseline,
    pub(super) file: Unit,
    pub(super) symbols: Vec<Symbol>,
    pub(super) driver: &'static Driver,
    /// The command that starts the interpreter as the tests do.
    pub(super) program: String,
    pub(super) test_file: PathBuf,
    /// Of what a test can reach in it: the name in the file, and the one to call it by.
    pub(super) names: HashMap<String, String>,
    pub statements: usize,
    pub missing: Vec<Statement>,
}

impl Covering<'_> {
    fn outer_functions(&self) -> impl Iterator<Item = &Symbol> {
        let all = || self.symbols.iter().filter(|it| it.kind == Kind::Function);
        all().filter(move |it| !all().any(|outer| outer != *it && outer.holds_line(it.line)))
    }

    /// The outermost that have statements to cover, those with most first.
    pub fn functions(&self) -> Vec<Symbol> {
        let mut open: Vec<_> =
            self.outer_functions().filter(|it| !self.missing_in(it).is_empty()).cloned().collect();
        open.sort_by_key(|it| std::cmp::Reverse(self.missing_in(it).len()));
        open
    }

    /// The lines where they begin.
    pub fn missing_in(&self, function: &Symbol) -> Vec<usize> {
        self.missing
            .iter()
            .map(|it| *it.head.start())
            .filter(|line| function.holds_line(*line))
            .collect()
    }

    pub fn test_file(&self) -> &Path {
        &self.test_file
    }

    pub(super) fn text(&self, bytes: std::ops::Range<usize>) -> String {
        edit::decode(&self.file.source[bytes]).into_owned()
    }

    /// The nearest function that a test can call and that leads to `function`, with the name to call it by.
    pub(super) fn entry<'s>(&'s self, function: &'s Symbol) -> Option<(&'s Symbol, String)> {
        let stem = self.file.path.file_stem()?.to_string_lossy().replace(['-', '.'], "_");
        let mut reached = vec![function];
        for at in 0.. {
            let it = *reached.get(at)?;
            let name = it.name.replace(".prototype", "");
            let name = name.trim_start_matches("module.").trim_start_matches("exports.");
            let name = if matches!(name, "exports" | "default") { &stem } else { name };
            let (first, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
            if let Some(known) = self.names.get(first) {
                return Some((it, format!("{known}{rest}")));
            }
            let calls_it = |other: &&Symbol| {
                !reached.contains(other)
                    && words(&self.text(other.range.clone())).any(|word| word == it.short_name())
            };
            reached.extend(self.outer_functions().filter(calls_it).collect::<Vec<_>>());
        }
        None
    }

    /// The function up to and around the line `aim`, the start of its `entry`, and how their class is made.
    pub(super) fn shown(&self, function: &Symbol, entry: &Symbol, aim: usize) -> String {
        let (lines, mut shown) = (self.file.lines(), BTreeSet::new());
        let class = entry.name.rsplit_once('.').map_or("", |(class, _)| class);
        for it in &self.symbols {
            let body_lines = match it.name.strip_prefix(class) {
                _ if it == function => MAX_LINES_SHOWN,
                _ if it == entry => MAX_LINES_SHOWN / 2,
                Some(".__init__" | ".constructor") => MAX_CONSTRUCTOR_LINES,
                Some("") => 0,
                _ => continue,
            };
            let [doc, body] = [it.header_end, it.doc_end]
                .map(|end| it.line + self.text(it.range.start..end).lines().count());
            let examples =
                (doc..body).filter(|at| lines[at - 1].contains(">>> ")).take(MAX_DOC_EXAMPLES);
            let start = if it == function {
                body.max(aim.saturating_sub(MAX_LINES_SHOWN * 2 / 3))
            } else {
                body
            };
            shown.extend(
                (it.line..doc).chain(examples).chain((start..=it.end_line).take(body_lines)),
            );
        }
        let comment = self.file.language.map_or("\0", |it| it.line_comment);
        let is_code = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with(comment);
        shown
            .into_iter()
            .filter_map(|number| Some(&**lines.get(number - 1)?))
            .filter(is_code)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Other values for those of a Python function's parameters that have defaults.
    pub(super) fn options(&self, function: &Symbol) -> Vec<String> {
        let header = self.text(function.range.start..function.header_end);
        let named = regex!(r"[(,]\s*(\w+)(?:: [^=,]+)? ?= ?").captures_iter(&header);
        let named = named.filter(|_| self.file.fence_tag() == "python");
        named
            .flat_map(|it| ["True", "False", "2", "'a'"].map(|value| format!("{}={value}", &it[1])))
            .collect()
    }
}
