//! One run of a check, and how it compares with another.

use std::collections::BTreeSet;
use std::time::Duration;

use smidge_code::TestReport;
use smidge_sandbox::{Denial, Ending};
use smidge_workspace::Workspace;

/// One run of the test command.
#[derive(Debug, Clone)]
pub struct TestRun {
    pub ending: Ending,
    pub output: String,
    pub elapsed: Duration,
    pub report: TestReport,
    pub denials: Vec<Denial>,
}

/// How far a failing run got. More is better.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Progress {
    pub mended: usize,
    /// The lines at which the tests stopped, summed.
    pub reached: usize,
}

/// A candidate's time limit, from how long the tests took before. Many candidates loop for ever.
pub fn limit_after(elapsed: Duration) -> Duration {
    Duration::from_millis(300) + elapsed * 4
}

impl TestRun {
    /// Whether the same tests fail as in `other`, at the same lines. Their order may differ.
    pub fn fails_as(&self, other: &Self, workspace: &Workspace, command: &str) -> bool {
        let gist = |run: &Self| {
            let places = run.report.places_in_tests(workspace, command);
            (
                run.ending,
                BTreeSet::from_iter(run.report.failing.clone()),
                BTreeSet::from_iter(places),
            )
        };
        gist(self) == gist(other)
    }
    pub fn passed(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    /// False if it was stopped, by its time limit or for its silence.
    pub fn finished(&self) -> bool {
        matches!(self.ending, Ending::Exited(_))
    }

    /// Whether a test fails that did not `before`. A run that stopped before any test passed says
    /// nothing of the tests that it did not name.
    pub fn has_broken(&self, before: &Self) -> bool {
        before.report.counts.is_some_and(|counts| counts.passed > 0)
            && self.report.failing.iter().any(|test| !before.report.failing.contains(test))
    }

    /// `None` if this run of `command` is no better than the one `before`.
    pub fn progress_from(
        &self,
        before: &Self,
        workspace: &Workspace,
        command: &str,
    ) -> Option<Progress> {
        let passed = |run: &Self| run.report.counts.map_or(0, |counts| counts.passed);
        let reached = |run: &Self| -> usize {
            run.report.places_in_tests(workspace, command).iter().map(|(_, line)| line).sum()
        };
        let progress =
            Progress { mended: passed(self).checked_sub(passed(before))?, reached: reached(self) };
        let is_better =
            progress.mended > 0 || before.finished() && progress.reached > reached(before);
        (is_better && !self.has_broken(before)).then_some(progress)
    }

    /// Whether all that passed `before` still does.
    pub fn is_no_worse_than(&self, before: &Self) -> bool {
        let (old, new) = (&before.report, &self.report);
        let counts = old.counts.zip(new.counts);
        self.passed()
            || !before.passed()
                && counts
                    .is_some_and(|(old, new)| new.passed >= old.passed && new.failed <= old.failed)
                && new.failing.iter().all(|test| old.failing.contains(test))
    }

    /// How many tests passed or failed, if the runner says.
    pub fn tests_run(&self) -> Option<usize> {
        self.report.counts.map(|counts| counts.passed + counts.failed)
    }

    /// Says so if fewer tests ran than in `other`.
    pub fn ran_fewer_than(&self, other: &Self) -> Option<String> {
        let (all, ran) = (other.tests_run()?, self.tests_run().unwrap_or(0));
        (ran < all).then(|| format!("only {ran} of {all} tests ran"))
    }
}
