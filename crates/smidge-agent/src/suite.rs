//! A suite that is slow, or that has failures which are not the task's.

use std::fs;

use smidge_code::focused_command;
use smidge_protocol::{Outcome, Problem, Stop};
use smidge_tools::{Baseline, SLOW_SUITE, TestRun};
use smidge_workspace::patch::{Revision, patch};

use crate::PROMPTS;
use crate::run::Run;

pub(crate) const STILL_FAILS: &str = "The task's tests pass now, but the test command still fails.";
const MAX_TESTS_NAMED: usize = 6;

impl Run<'_> {
    /// Runs the tests. A slow suite is run whole only once the tests that failed before pass.
    pub(crate) async fn run_tests(&self, baseline: &Baseline) -> Result<TestRun, Problem> {
        let tester = self.bench.tester(&baseline.command).await?;
        if let Some(command) = quick_command(baseline) {
            let run = tester.with_command(command).try_within(baseline.run.elapsed).await?;
            if run.report.failing.iter().any(|test| baseline.related().contains(test)) {
                return Ok(run);
            }
        }
        tester.run(None).await
    }

    /// Sets apart the failures that are not the task's, and saves what a failed search achieved.
    pub(crate) fn report_on_suite(&self, outcome: &mut Outcome) {
        let (Some(baseline), Some(last)) = (&self.baseline, &self.last_test) else { return };
        outcome.unrelated_failures = baseline.unrelated();
        if outcome.success && baseline.has_only_unrelated_failures(last) {
            // Success means that the command passes, and scripts rely on that.
            (outcome.success, outcome.stop) = (false, Stop::GaveUp);
            outcome.unrelated_failures.clone_from(&last.report.failing);
            outcome.summary += &format!("\n{STILL_FAILS}");
        } else if outcome.success {
            outcome.unrelated_failures.clear();
        } else if !self.old_failures().is_empty() {
            outcome.unrelated_failures = self.old_failures().into();
        } else {
            self.save_partial_fix(outcome);
        }
        if !outcome.unrelated_failures.is_empty() {
            let tests = listed(&outcome.unrelated_failures);
            outcome.summary += &format!("\nFailing before, and not about this task: {tests}");
        }
    }

    fn save_partial_fix(&self, outcome: &mut Outcome) {
        let (bench, workspace) = (self.bench, self.bench.workspace());
        let revisions: Vec<_> = bench.partial_fix().into_iter().map(Revision::from).collect();
        let path = workspace.state_dir().join("partial.patch");
        if let Ok(patch) = patch(workspace.root(), &revisions, |text| bench.redact(text))
            && !patch.is_empty()
            && fs::write(&path, patch).is_ok()
        {
            let path = path.display().to_string();
            outcome.summary += &format!("\nThe candidate that got furthest is saved as {path}");
            outcome.partial_patch = Some(path);
        }
    }
}

/// What the model should know of the suite, beside its failures.
pub(crate) fn advice(baseline: &Baseline) -> impl Iterator<Item = String> {
    let unrelated = Some(baseline.unrelated()).filter(|tests| !tests.is_empty());
    let unrelated = unrelated.map(|tests| PROMPTS.fill("unrelated", &[("tests", &listed(&tests))]));
    let quick = quick_command(baseline).map(|it| PROMPTS.fill("slow_suite", &[("command", &it)]));
    unrelated.into_iter().chain(quick)
}

fn quick_command(baseline: &Baseline) -> Option<String> {
    let mut tests = baseline.related();
    tests.truncate(MAX_TESTS_NAMED);
    focused_command(&baseline.command, &tests).filter(|_| baseline.run.elapsed > SLOW_SUITE)
}

fn listed(tests: &[String]) -> String {
    match tests.split_at_checked(MAX_TESTS_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => tests.join(", "),
    }
}
