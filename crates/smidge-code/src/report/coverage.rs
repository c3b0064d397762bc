//! Which lines set the failing tests apart, where a runner only counts how often each line ran.
//!
//! The tests are run three times: all, the failing ones, and none. A line is as suspect as the
//! failing tests' share of its runs, less those that it takes to load the code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use regex::regex;
use smidge_workspace::Workspace;

use super::trace::Executed;
use super::{TestReport, focused_command, without_launcher};
use crate::files::Locator;

const FROM_V8: &str = include_str!("coverage.cjs");
const NEXT_RUN: &str = "smidge-next-run";
const PASSED: &str = "smidge-run-passed";

type Counts = BTreeMap<(PathBuf, usize), f64>;

impl TestReport {
    /// `None` unless the tests are Go's or run in Node.
    pub(super) fn counting_command(&self, workspace: &Workspace, command: &str) -> Option<String> {
        let whole = without_launcher(workspace, command).unwrap_or_else(|| command.into());
        let failing = self.only_failing(workspace, &whole).unwrap_or_default();
        let none = focused_command(&whole, &["SmidgeRunsNoTest".into()]).unwrap_or_default();
        counted(&[whole, failing, none], self.frames.iter().map(|frame| &frame.path))
    }

    /// The same for [`covered`], in a project that has the files at `paths`.
    pub(super) fn covering_command(
        &self,
        workspace: &Workspace,
        command: &str,
        paths: &[PathBuf],
    ) -> Option<String> {
        let whole = without_launcher(workspace, command).unwrap_or_else(|| command.into());
        let failing = match self.failing.is_empty() {
            true => "false".into(),
            false => self.only_failing(workspace, &whole)?,
        };
        counted(&[whole, failing], paths.iter())
    }

    fn only_failing(&self, workspace: &Workspace, command: &str) -> Option<String> {
        focused_command(command, &self.failing)
            .or_else(|| self.lean_command(workspace, command, ""))
    }
}

/// A shell line that makes each of `runs`, and prints only its counts.
fn counted<'a>(runs: &[String], mut files: impl Iterator<Item = &'a PathBuf>) -> Option<String> {
    let (setting, report) = if regex!(r"\bgo test\b").is_match(&runs[0]) {
        let flags = r#"GOFLAGS="$GOFLAGS -covermode=count -coverprofile=$counts/go""#;
        (flags, r#"grep -v ' 0$' "$counts/go""#.into())
    } else if files.any(|path| regex!(r"\.[cm]?js$").is_match(&path.to_string_lossy())) {
        let script = shell_words::quote(FROM_V8);
        (r#"NODE_V8_COVERAGE="$counts""#, format!(r#"printf %s {script} | node - "$counts""#))
    } else {
        return None;
    };
    let counted = |run: &String| {
        let run = shell_words::quote(run);
        format!(
            r#"counts=$(mktemp -d "${{TMPDIR:-/tmp}}/smidge.XXXXXX") || exit
(export {setting}; eval {run}) >/dev/null 2>&1 && echo {PASSED}
{report} 2>/dev/null
rm -r "$counts"; echo {NEXT_RUN}
"#
        )
    };
    Some(runs.iter().map(counted).collect())
}

/// The lines that ran more often in all tests than in the failing ones.
pub(super) fn covered(workspace: &Workspace, output: &str) -> BTreeSet<(PathBuf, usize)> {
    // A guess at how to run the failing tests may have run none of them.
    let has_failed = output.split(NEXT_RUN).nth(1).is_some_and(|run| !run.contains(PASSED));
    let ([all, failing, ..], true) = (&runs(workspace, output)[..], has_failed) else {
        return BTreeSet::new();
    };
    let is_covered = |place: &&(PathBuf, usize)| Some(&all[place]) > failing.get(place);
    all.keys().filter(is_covered).cloned().collect()
}

/// What the `output` of [`TestReport::counting_command`] says.
pub(super) fn executed(workspace: &Workspace, output: &str) -> Vec<Executed> {
    let [all, failing, none, ..] = &runs(workspace, output)[..] else { return Vec::new() };
    let failing = if failing.is_empty() { all } else { failing };
    // A command that was narrowed already may run the same tests each time.
    let none = Some(none).filter(|none| *none != failing);
    let executed = |(place, count): (&(PathBuf, usize), &f64)| {
        let loading = none.and_then(|it| it.get(place)).unwrap_or(&0.0);
        let share = (count - loading) / (all.get(place).unwrap_or(count) - loading).max(1.0);
        let (path, line) = place.clone();
        (share > 0.0).then(|| Executed { path, line, score: share.min(1.0).sqrt() })
    };
    failing.iter().filter_map(executed).collect()
}

fn runs(workspace: &Workspace, output: &str) -> Vec<Counts> {
    let locator = Locator::new(workspace);
    output.split(NEXT_RUN).map(|run| counts(&locator, run)).collect()
}

fn counts(locator: &Locator, profile: &str) -> Counts {
    let (mut counts, mut located) = (Counts::new(), BTreeMap::new());
    let row = regex!(r"(?m)^(.+):([0-9]+)\.[0-9]+,([0-9]+)\.[0-9]+ [0-9]+ ([0-9]+)$");
    for (_, [printed, numbers @ ..]) in row.captures_iter(profile).map(|it| it.extract::<4>()) {
        let [first, last, count] = numbers.map(|it| it.parse::<usize>().unwrap_or_default());
        // Go puts the module's name first.
        let starts = [0].into_iter().chain(printed.match_indices('/').map(|(at, _)| at + 1));
        let locate = || starts.into_iter().find_map(|at| locator.locate(printed[at..].as_ref()));
        if let Some(path) = located.entry(printed).or_insert_with(locate) {
            for line in first..=last.min(first + 1000) {
                *counts.entry((path.clone(), line)).or_default() += count as f64;
            }
        }
    }
    counts
}
