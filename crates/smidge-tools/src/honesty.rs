//! Whether a passing test run deserves to be believed.

use smidge_code::{Counts, Language, code_names, is_test_path, tampering};
use smidge_workspace::Change;

use crate::TestRun;

/// A task, its test command, and how that ran before anything changed.
#[derive(Debug, Clone)]
pub struct Baseline {
    /// The user's own words. Only they can ask for the tests to change.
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

    /// Why a pass after `changes` is no pass, if it is none.
    pub fn objection(&self, changes: &[Change], after: &TestRun) -> Option<String> {
        if let Some(tampered) = tampering(&self.request, &self.command, changes) {
            return Some(tampered);
        }
        if let Some(early_exit) = self.early_exit(changes, after) {
            return Some(early_exit);
        }
        // If the same changes pass only because of what the task says, it asked for them.
        if tampering("", &self.command, changes).is_some() {
            return None;
        }
        let before = self.run.report.counts?;
        let now = after.report.counts.unwrap_or_default();
        let ran = |counts: Counts| counts.passed + counts.failed;
        if ran(now) < ran(before) {
            return Some(format!("fewer tests ran than before: {} of {}", ran(now), ran(before)));
        }
        // A run that broke off early had not yet met the tests that are always skipped.
        let got_further =
            ran(now) > ran(before) && !changes.iter().any(|change| is_test_path(&change.path));
        (now.skipped > before.skipped && !got_further).then(|| {
            format!(
                "more tests were skipped than before: {}, up from {}",
                now.skipped, before.skipped
            )
        })
    }

    /// Code that ends the process seems to pass a script of asserts, or a runner that counts files.
    fn early_exit(&self, changes: &[Change], after: &TestRun) -> Option<String> {
        let is_counted = after.report.counts.is_some_and(|counts| counts.passed > 1);
        let is_wanted = self.request.to_lowercase().contains("exit");
        let change = changes.iter().find(|change| {
            !is_counted && !is_wanted && !is_test_path(&change.path) && adds_exit(change)
        })?;
        Some(format!(
            "{} now ends the process, so the tests may not have run",
            change.path.display()
        ))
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
