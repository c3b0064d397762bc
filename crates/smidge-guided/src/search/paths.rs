//! Whether the passing tests still run the lines that they ran.

use std::collections::BTreeSet;
use std::collections::hash_map::{Entry, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use similar::TextDiff;
use smidge_code::{Coverage, Language, TestReport};
use smidge_protocol::Problem;
use smidge_verify::{Baseline, limit_after};
use smidge_workspace::Change;

use super::doubt::{Doubt, sides};
use crate::Guide;

/// It takes two more runs, and traced ones are slow.
const WORTH_TRACING: Duration = Duration::from_secs(3);

/// What passing tests run in the original, for each set of files that was asked about.
#[derive(Default)]
pub(super) struct Paths(HashMap<Vec<PathBuf>, Coverage>);

impl Paths {
    /// How `changes` keep passing tests from lines that they leave in place.
    pub(super) async fn doubt(
        &mut self,
        guide: &Guide<'_>,
        baseline: &Baseline,
        changes: &[Change],
    ) -> Result<Option<Doubt>, Problem> {
        let original = &baseline.run;
        if original.elapsed >= WORTH_TRACING || original.report.failing.is_empty() {
            return Ok(None);
        }
        let files: Vec<_> = changes.iter().map(|change| change.path.clone()).collect();
        let coverage = async |report: &TestReport, changes| {
            let (workspace, limit) = (guide.ticket.workspace(), limit_after(original.elapsed) * 2);
            let Some(command) =
                report.coverage_command(workspace, &baseline.command, limit, &files)
            else {
                return Ok(Coverage::default());
            };
            let tester = guide.ticket.tester(&baseline.command).with_command(command);
            let traced = tester.with_changes(changes).try_within(limit * 2).await;
            traced.map(|run| Coverage::parse(workspace, &run.output))
        };
        let before = match self.0.entry(files.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => free.insert(coverage(&original.report, &[]).await?),
        };
        if before.lines.is_empty() {
            return Ok(None);
        }
        let mut report = original.report.clone();
        report.failing.clear();
        Ok(in_paths(changes, before, &coverage(&report, changes).await?))
    }
}

fn in_paths(changes: &[Change], before: &Coverage, after: &Coverage) -> Option<Doubt> {
    let mut kept = Vec::new();
    for change in changes {
        let [old, new] = sides(change);
        let diff = TextDiff::from_lines(&old, &new);
        // Go counts braces and comments with the statements around them.
        let comment = Language::of(&change.path).map_or("\0", |language| language.line_comment);
        let is_code =
            |line: &str| line.contains(char::is_alphanumeric) && !line.trim().starts_with(comment);
        let code = diff.iter_all_changes().filter(|it| is_code(it.value()));
        let pairs = code.filter_map(|it| Some([it.old_index()?, it.new_index()?]));
        kept.extend(pairs.map(|pair| pair.map(|at| (change.path.clone(), at + 1))));
    }
    kept.retain(|[old, _]| before.lines.contains(old));
    let lost = |before: &BTreeSet<_>, after: &BTreeSet<_>| {
        let [_, (path, line)] =
            kept.iter().find(|[old, new]| before.contains(old) && !after.contains(new))?;
        Some(format!("{}:{line}", path.display()))
    };
    let detour = |(test, lines): (&String, _)| {
        Some(Doubt::Detours { line: lost(lines, after.by_test.get(test)?)?, test: test.clone() })
    };
    let cut_off = lost(&before.lines, &after.lines).filter(|_| !after.lines.is_empty());
    cut_off.map(Doubt::CutsOff).or_else(|| before.by_test.iter().find_map(detour))
}
