//! A check as it stood before the work.

use std::time::Duration;

use smidge_code::new_test::NewTest;
use smidge_code::{Language, code_names, focused_command, is_test_path};
use smidge_workspace::Change;

use crate::{TestRun, alters_tests, switched_off};

/// A slower suite is not run whole more often than it must be.
pub const SLOW_SUITE: Duration = Duration::from_secs(8);
/// A suite that is quicker than this is run whole for each new test, which needs no guess at its runner.
const QUICK_SUITE: Duration = Duration::from_secs(1);

/// A task, its test command, and how that ran before anything changed.
#[derive(Debug, Clone)]
pub struct Baseline {
    /// The user's own words.
    pub request: String,
    /// The request with all that was attached to it.
    pub task: String,
    pub command: String,
    pub run: TestRun,
}

impl Baseline {
    /// The tests that failed before anything changed and have nothing to do with the request.
    pub fn unrelated(&self) -> Vec<String> {
        self.run.report.unrelated(&self.request)
    }

    /// Whether some tests pass, the request names code, and the failures never mention that code.
    pub fn fails_elsewhere(&self) -> bool {
        let names: Vec<_> = code_names(&self.request).collect();
        self.run.report.counts.is_some_and(|counts| counts.passed > 0)
            && !names.is_empty()
            && !names.iter().any(|name| self.run.output.contains(name))
    }

    /// The other tests that failed.
    pub fn related(&self) -> Vec<String> {
        let unrelated = self.unrelated();
        self.run.report.failing.iter().filter(|test| !unrelated.contains(test)).cloned().collect()
    }

    pub fn has_only_unrelated_failures(&self, run: &TestRun) -> bool {
        let (failing, unrelated) = (&run.report.failing, self.unrelated());
        run.finished()
            && !failing.is_empty()
            && run
                .report
                .counts
                .is_some_and(|counts| counts.passed > 0 && counts.failed <= unrelated.len())
            && failing.iter().all(|test| unrelated.contains(test))
    }

    /// A command in which only the new `tests` can fail, if there is one.
    pub fn command_for(&self, tests: &[NewTest]) -> Option<String> {
        let ids: Vec<_> = tests.iter().map(|test| test.id(&self.command)).collect();
        let whole = self.run.passed().then(|| self.command.clone());
        let quick = whole.clone().filter(|_| self.run.elapsed < QUICK_SUITE);
        quick.or_else(|| focused_command(&self.command, &ids)).or(whole)
    }

    /// Whether the whole suite can decide on a new test's fix. If not, it is a separate guard.
    pub fn can_decide(&self) -> bool {
        self.run.passed() && self.run.elapsed < SLOW_SUITE
    }

    /// Why a candidate's pass is no pass, as far as that shows without another run.
    pub fn objection(&self, changes: &[Change], after: &TestRun) -> Option<String> {
        let is_red = !self.run.passed();
        let altered = changes.iter().find(|change| is_red && alters_tests(&self.command, change));
        (altered.map(|change| format!("{} has tests that were changed", change.path.display())))
            .or_else(|| Some(switched_off(&self.command, changes).first()?.to_string()))
            .or_else(|| self.evasion(changes, after))
    }

    /// How `after` got round the failing tests without passing them, if it did.
    pub(crate) fn evasion(&self, changes: &[Change], after: &TestRun) -> Option<String> {
        // Code that ends the process seems to pass a script of asserts, or a runner that counts files.
        let is_counted = after.report.counts.is_some_and(|counts| counts.passed > 1);
        let exits = |it: &&Change| !is_counted && !is_test_path(&it.path) && adds_exit(it);
        let exit = changes.iter().find(exits).map(|change| {
            format!("{} now ends the process, so the tests may not have run", change.path.display())
        });
        exit.or_else(|| after.ran_fewer_than(&self.run)).filter(|_| !self.run.passed())
    }
}

pub fn adds_exit(change: &Change) -> bool {
    let exits = |side: &Option<Vec<u8>>| {
        Language::of(&change.path)
            .zip(side.as_ref())
            .map_or(0, |(language, source)| language.leaves_process(source))
    };
    exits(&change.after) > exits(&change.before)
}
