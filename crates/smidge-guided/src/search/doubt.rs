//! Whether a candidate passes by keeping working code from running.

use std::path::PathBuf;
use std::time::Duration;

use similar::{Algorithm, DiffTag, capture_diff_slices};
use smidge_code::covered_lines;
use smidge_protocol::Problem;
use smidge_verify::{Baseline, limit_after};
use smidge_workspace::Change;

use crate::Guide;

/// It takes two more runs, and traced ones are slow.
const WORTH_TRACING: Duration = Duration::from_secs(3);

impl Guide<'_> {
    /// A line of the changed files that is kept, and that passing tests ran before but none runs now.
    /// Only quick Python tests can show one.
    pub(super) async fn line_cut_off(
        &self,
        baseline: &Baseline,
        changes: &[Change],
    ) -> Result<Option<(PathBuf, usize)>, Problem> {
        let Baseline { command, run, .. } = baseline;
        let paths: Vec<_> = changes.iter().map(|change| change.path.clone()).collect();
        let can_tell = run.elapsed < WORTH_TRACING
            && run.report.counts.is_some_and(|counts| counts.passed > 0);
        let limit = limit_after(run.elapsed) * 2;
        let Some(command) =
            run.report.coverage_command(command, limit, &paths).filter(|_| can_tell)
        else {
            return Ok(None);
        };
        let tester = self.ticket.tester(&baseline.command).with_command(command);
        let before = covered_lines(&tester.try_within(limit * 2).await?.output);
        let after =
            covered_lines(&tester.with_changes(changes).try_within(limit * 2).await?.output);

        let lost = |Change { path, before: old, after: new }: &Change| {
            let [old, new] = [old.as_deref()?, new.as_deref()?]
                .map(|side| side.split(|&byte| byte == b'\n').collect::<Vec<_>>());
            let diff = capture_diff_slices(Algorithm::Myers, &old, &new);
            let kept = diff
                .iter()
                .filter(|op| op.tag() == DiffTag::Equal)
                .flat_map(|op| op.old_range().zip(op.new_range()));
            let mut places = kept.map(|(old, new)| [old, new].map(|at| (path.clone(), at + 1)));
            places
                .find(|[old, new]| before.contains(old) && !after.contains(new))
                .map(|[_, new]| new)
        };
        Ok(changes.iter().find_map(lost).filter(|_| !after.is_empty()))
    }
}
