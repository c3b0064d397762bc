//! A checker's errors, and which of them a change brought in.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use regex::{Captures, regex};
use similar::{DiffTag, TextDiff};
use smidge_workspace::{Change, edit};

use super::{Checker, Project, relative};
use crate::report::without_colour;

const MAX_MESSAGE_BYTES: usize = 400;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Diagnostic {
    /// From the workspace's root, so it starts with `..` in another package. Empty if the checker
    /// failed without naming a place.
    pub path: PathBuf,
    pub line: usize,
    pub message: String,
    /// That line of the file, trimmed.
    code: String,
}

impl Diagnostic {
    pub fn unplaced(message: &str) -> Self {
        Self { path: PathBuf::new(), line: 0, message: message.to_owned(), code: String::new() }
    }

    /// What has become of it among `errors`, now that its file has gone through `change`.
    pub fn among<'e>(&self, errors: &'e [Self], change: &Change) -> Option<&'e Self> {
        let ([old, new], line) = (change.texts(), self.line.saturating_sub(1));
        let diff = TextDiff::from_lines(&old, &new);
        let lines = match diff.ops().iter().find(|it| it.old_range().contains(&line)) {
            Some(it) if it.tag() == DiffTag::Equal => {
                let at = it.new_range().start + line - it.old_range().start;
                at..at + 1
            }
            Some(it) => it.new_range(),
            None => 0..usize::MAX,
        };
        let gist = self.gist();
        errors.iter().find(|it| {
            it.path == self.path && lines.contains(&it.line.saturating_sub(1)) && it.gist() == gist
        })
    }

    /// Its message without the places that it names, which move.
    fn gist(&self) -> String {
        regex!("line [0-9]+|(?::[0-9]+)+").replace_all(&self.message, "").into_owned()
    }

    pub fn is_outside(&self) -> bool {
        self.path.starts_with("..")
    }

    /// Whether it is in a file of the workspace.
    pub fn is_inside(&self) -> bool {
        self.line > 0 && !self.is_outside()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => self.message.fmt(f),
            line => write!(f, "{}:{line}: {}", self.path.display(), self.message),
        }
    }
}

impl Project<'_> {
    /// The errors in a checker's output, from a run on the files with `changes`.
    pub fn diagnostics(
        &self,
        checker: &Checker,
        output: &str,
        changes: &[Change],
    ) -> Vec<Diagnostic> {
        let output = a_line_each(&without_colour(output));
        let mut files = HashMap::<PathBuf, Vec<String>>::new();
        // cargo checks a library twice, with its tests and without.
        let mut seen = HashSet::new();
        let read = |line: &str| {
            let found = placed_error(line)?;
            let changed = |file: &Path| {
                changes.iter().find(|it| it.path == relative(self.root, file))?.after.clone()
            };
            let exists = |file: &Path| file.is_file() || changed(file).is_some();
            let file = located(&checker.folder, Path::new(&found["path"]), exists)?;
            let line: usize = found.name("line").or(found.name("row"))?.as_str().parse().ok()?;
            let lines = files.entry(file.clone()).or_insert_with(|| {
                let bytes = changed(&file).or_else(|| fs::read(&file).ok()).unwrap_or_default();
                edit::decode(&bytes).lines().map(|line| line.trim().to_owned()).collect()
            });
            let message = found["message"].trim_end();
            Some(Diagnostic {
                path: relative(self.root, &file),
                line,
                message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned(),
                code: lines.get(line.checked_sub(1)?).cloned().unwrap_or_default(),
            })
        };
        output.lines().filter(|line| seen.insert(*line)).filter_map(read).collect()
    }
}

/// `output` with the errors that rustc, ruff and eslint spread over lines as `path:line: message`.
fn a_line_each(output: &str) -> String {
    let (mut above, mut heading) = ("", "");
    let mut text = String::new();
    for line in output.lines() {
        if let Some(place) = line.trim_start().strip_prefix("--> ") {
            text += &format!("{place}: {above}");
        } else if let Some(found) =
            regex!(r"^ +([0-9]+:[0-9]+) +(error|warning) +(.+?)(?:  +(\S+))?$").captures(line)
        {
            let rule = found.get(4).map_or("", |it| it.as_str());
            text += &format!("{heading}:{}: {}: {} [{rule}]", &found[1], &found[2], &found[3]);
        } else {
            text += line;
        }
        text.push('\n');
        heading = if line.starts_with(' ') { heading } else { line };
        above = line;
    }
    text
}

/// `a.rs:1:2: text` of cargo, go and mypy, `a.ts(1,2): text` of tsc, and `a.py:1:2 - text` of pyright.
fn placed_error(line: &str) -> Option<Captures<'_>> {
    let placed = regex!(
        r"(?x) ^\ * (?:vet:\ )? (?<path>[^:]+?\.[a-zA-Z]+)
        (?: :(?<line>[0-9]+) (?::[0-9]+)* (?::|\ -) | \((?<row>[0-9]+),[0-9]+\): )
        \ (?<message>.+)$"
    );
    let is_remark = |message: &str| {
        let kind = message.split_once([':', '[', ' ']).map(|(kind, _)| kind);
        matches!(kind, Some("warning" | "note" | "help" | "information"))
    };
    placed.captures(line).filter(|found| !is_remark(&found["message"]))
}

pub(super) fn located(
    folder: &Path,
    printed: &Path,
    exists: impl Fn(&Path) -> bool,
) -> Option<PathBuf> {
    let files = folder.ancestors().map(|folder| folder.join(printed));
    files.map(|file| file.canonicalize().unwrap_or(file)).find(|file| exists(file))
}

/// Those of `now` that are not among `before`. An error is the same one on another line, on a line
/// that was edited, and in another file that its line was moved to.
pub fn new_diagnostics(before: &[Diagnostic], mut now: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut before = before.to_vec();
    for (by_path, by_code) in [(true, true), (true, false), (false, true)] {
        let key = |error: &Diagnostic| {
            (error.gist(), by_path.then(|| error.path.clone()), by_code.then(|| error.code.clone()))
        };
        let mut unmatched = HashMap::<_, Vec<_>>::new();
        before.into_iter().for_each(|error| unmatched.entry(key(&error)).or_default().push(error));
        now.retain(|error| unmatched.get_mut(&key(error)).and_then(Vec::pop).is_none());
        before = unmatched.into_values().flatten().collect();
    }
    now
}
