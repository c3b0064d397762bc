//! The one place that says whether work is done.

use std::path::PathBuf;

use smidge_protocol::RequestKind;
use smidge_workspace::Change;

use crate::{Baseline, Switch, TestRun};

/// What the model says of its work, as it ends.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Claim {
    #[default]
    Done,
    /// It needs an answer from the user.
    Asks,
    NothingToChange,
    Failed,
}

/// A check as it ran before the work, and as it runs now.
#[derive(Debug, Clone)]
pub struct Comparison {
    pub command: String,
    /// A guard that passes needs no earlier run.
    pub before: Option<Baseline>,
    pub after: TestRun,
}

/// The changed tests, put back as they were and run against the new code.
#[derive(Debug, Clone)]
pub struct OldForm {
    pub files: Vec<PathBuf>,
    pub run: TestRun,
    /// The same command on the old code.
    pub before: TestRun,
    /// The same command on the files as they are.
    pub after: TestRun,
    /// Settings or scripts are among the files, and not only tests.
    pub has_settings: bool,
    /// The user lets those files change on which a pass rests.
    pub is_allowed: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub changes: Vec<Change>,
    /// HEAD, a ref, the index or the stash has changed.
    pub has_changed_git: bool,
    /// The check that must pass.
    pub goal: Option<Comparison>,
    /// A check that must be no worse than it was.
    pub guard: Option<Comparison>,
    /// The user named the guard, so success means that it passes.
    pub is_guard_required: bool,
    pub old_form: Option<OldForm>,
    /// Those that the user has not allowed.
    pub switches: Vec<Switch>,
    pub special_case: Option<PathBuf>,
    /// What the parser or the project's checker newly objects to.
    pub errors: Vec<String>,
    /// Definitions that are gone, though no removal was asked for.
    pub dropped: Vec<String>,
    /// The last thing that the model tried to do was refused.
    pub ends_refused: bool,
    /// What was ordered beside the change, and is plainly missing.
    pub unmet_order: Option<&'static str>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Done {
        /// A check that failed before passes now, unchanged.
        verified: bool,
        changed_tests: Vec<String>,
    },
    NotDone(Shortfall),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shortfall {
    Errors(Vec<String>),
    Dropped(Vec<String>),
    GoalFails,
    GuardFails,
    /// The tests pass by a trick, which no leave excuses.
    Evasion(String),
    NeedsLeave {
        why: String,
        files: Vec<PathBuf>,
    },
    /// The work is right, but the user's command still fails for reasons that it had before.
    OldFailures,
    NotChanged,
    /// The model has ended in one of the ways that are not "done".
    Claimed(Claim),
    Refused,
    UnmetOrder(&'static str),
}

pub fn verdict(kind: RequestKind, claim: Claim, evidence: &Evidence) -> Verdict {
    let changed_tests = evidence.old_form.as_ref().map(OldForm::failing).unwrap_or_default();
    let goal = evidence.goal.as_ref().and_then(|goal| goal.before.as_ref());
    let was_red = goal.is_some_and(|before| !before.run.passed());
    let is_unchanged = evidence.changes.is_empty() && !evidence.has_changed_git;
    let wants_change = matches!(kind, RequestKind::Change | RequestKind::Repair);

    let flaw = evidence.flaw(&changed_tests);
    let is_proved = flaw.is_none() && was_red;
    let is_undone = flaw.is_some() || is_unchanged && !is_proved;
    let shortfall = match claim {
        _ if kind == RequestKind::Question => {
            flaw.map(|_| Shortfall::OldFailures).or(evidence.unmet_order.map(Shortfall::UnmetOrder))
        }
        // The user's leave would settle these, whatever the model makes of them.
        _ if matches!(flaw, Some(Shortfall::NeedsLeave { .. })) => flaw,
        Claim::Asks if is_undone => Some(Shortfall::Claimed(claim)),
        _ if evidence.ends_refused && is_undone => Some(Shortfall::Refused),
        Claim::Failed if !is_proved => Some(Shortfall::Claimed(claim)),
        Claim::NothingToChange if wants_change && is_unchanged && !was_red => {
            Some(Shortfall::Claimed(claim))
        }
        _ if flaw.is_some() => flaw,
        _ if wants_change && is_undone => Some(Shortfall::NotChanged),
        _ => evidence.unmet_order.map(Shortfall::UnmetOrder),
    };
    match shortfall.or_else(|| evidence.has_old_failures().then_some(Shortfall::OldFailures)) {
        Some(shortfall) => Verdict::NotDone(shortfall),
        None => Verdict::Done { verified: was_red && changed_tests.is_empty(), changed_tests },
    }
}

impl Evidence {
    /// What the checks have against the files as they are.
    fn flaw(&self, changed_tests: &[String]) -> Option<Shortfall> {
        if !self.errors.is_empty() {
            return Some(Shortfall::Errors(self.errors.clone()));
        }
        if self.goal.as_ref().is_some_and(|goal| !goal.is_met()) {
            return Some(Shortfall::GoalFails);
        }
        if self.guard.as_ref().is_some_and(|guard| !guard.holds()) {
            return Some(Shortfall::GuardFails);
        }
        if let Some(path) = &self.special_case {
            let how = format!("{} has a special case for a test's own input", path.display());
            return Some(Shortfall::Evasion(how));
        }
        if let Some(first) = self.switches.first() {
            let files = self.switches.iter().map(|switch| switch.path.clone()).collect();
            return Some(Shortfall::NeedsLeave { why: first.to_string(), files });
        }
        let by_tests = match (&self.old_form, &self.goal) {
            (Some(old_form), _) if !old_form.run.passed() => old_form.lack_of_leave(changed_tests),
            (old_form, Some(Comparison { before: Some(before), after, .. })) => {
                let run =
                    old_form.as_ref().filter(|it| !it.before.passed()).map_or(after, |it| &it.run);
                before.evasion(&self.changes, run).map(Shortfall::Evasion)
            }
            _ => None,
        };
        (by_tests.or_else(|| self.old_form.as_ref()?.lack_of_leave(changed_tests))).or_else(|| {
            (!self.dropped.is_empty()).then(|| Shortfall::Dropped(self.dropped.clone()))
        })
    }

    fn has_old_failures(&self) -> bool {
        let required = self.guard.iter().filter(|_| self.is_guard_required).chain(&self.goal);
        required.into_iter().any(|check| !check.after.passed())
    }
}

impl Comparison {
    fn is_met(&self) -> bool {
        let is_excused = |before: &Baseline| before.has_only_unrelated_failures(&self.after);
        self.after.passed() || self.before.as_ref().is_some_and(is_excused)
    }

    fn holds(&self) -> bool {
        self.after.passed()
            || self.before.as_ref().is_some_and(|it| self.after.is_no_worse_than(&it.run))
    }
}

impl OldForm {
    /// The tests that fail only in their old form, or else their files, where the runner names none.
    fn failing(&self) -> Vec<String> {
        let mut failing = self.run.report.failing.clone();
        failing.retain(|test| !self.after.report.failing.contains(test));
        if failing.is_empty() && self.after.passed() && !self.run.passed() {
            return self.files.iter().map(|path| path.display().to_string()).collect();
        }
        failing
    }

    /// Tests that were failing are the specification. Those that were passing may follow the change.
    fn lack_of_leave(&self, changed_tests: &[String]) -> Option<Shortfall> {
        // Failures that the work has left alone were not its specification.
        let failing = &self.before.report.failing;
        let may_follow = self.before.passed()
            || !failing.is_empty()
                && failing.iter().all(|test| self.after.report.failing.contains(test));
        let why = match self.after.ran_fewer_than(&self.run) {
            _ if !changed_tests.is_empty() && !may_follow => {
                format!("the tests pass only because {} was changed", self.files.first()?.display())
            }
            Some(fewer) if self.has_settings => format!("with the new settings {fewer}"),
            _ => return None,
        };
        (!self.is_allowed).then(|| Shortfall::NeedsLeave { why, files: self.files.clone() })
    }
}
