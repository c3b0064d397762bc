//! What the user is told of a task. It puts the verdict into words, and changes nothing in it.

use std::fs;

use smidge_code::new_test::NewTest;
use smidge_protocol::{Event, Location, Outcome, Problem, Stop};
use smidge_tools::{Intent, clip_end};
use smidge_verify::{Comparison, Shortfall, Verdict};
use smidge_workspace::patch::{Revision, patch};
use smidge_workspace::{Change, hex_digest};

use crate::run::{Ending, Run};
use crate::suite::listed;

const TEST_OUTPUT_BYTES: usize = 4096;
const QUESTION_MARKS: [char; 4] = ['?', '？', '¿', '؟'];

impl Run<'_> {
    pub(crate) fn report(mut self, mut ending: Result<Ending, Problem>) -> Outcome {
        if !ending.as_ref().is_ok_and(|ending| ending.stop == Stop::Done) {
            let note = self.withdraw_test();
            ending = ending.and_then(|it| Ok(Ending { summary: it.summary + &note?, ..it }));
        }
        let (changes, ending) = match self.ticket.changes() {
            Ok(changes) => (changes, ending),
            Err(problem) => (Vec::new(), ending.and(Err(problem))),
        };
        if !changes.is_empty() {
            let files = self.ticket.file_changes(&changes);
            self.ticket.events().send(Event::Diff { patch: self.diff(&changes), files });
        }
        let mut outcome =
            ending.map_or_else(Outcome::from, |ending| self.outcome(ending, &changes));
        let evidence = self.evidence.as_ref().map(|(evidence, _)| evidence);
        let guard = evidence
            .and_then(|it| {
                it.guard.as_ref().or(it.goal.as_ref().filter(|_| self.baseline.is_none()))
            })
            .map(|check| &check.after);
        let shown = guard.filter(|run| !run.passed()).or(self.last_test()).or(guard);
        outcome.summary = self.ticket.redact(&outcome.summary);
        outcome.test_output =
            shown.map_or("", |run| clip_end(&run.output, TEST_OUTPUT_BYTES)).to_owned();
        outcome.changed_files =
            changes.iter().map(|change| change.path.display().to_string()).collect();
        (outcome.refused, outcome.usage) = (self.ticket.refused(), self.meter.usage());
        outcome.iterations = self.iterations.into_inner();
        outcome
    }

    fn outcome(&self, Ending { stop, summary, verdict }: Ending, changes: &[Change]) -> Outcome {
        if self.task.chore.is_some() {
            return self.chores.outcome(stop, &summary, !changes.is_empty());
        }
        let mut outcome = Outcome::stopped(stop, String::new());
        outcome.written_test = self.written_test(changes).map(Box::new);
        outcome.unrelated_failures = self.old_failures(verdict.as_ref());
        let mut lines =
            vec![if outcome.success { self.ticket.with_sources(&summary) } else { summary }];
        if let Some(Verdict::Done { verified, changed_tests }) = &verdict {
            (outcome.verified, outcome.changed_tests) = (*verified, changed_tests.clone());
        } else {
            outcome.partial_patch = self.save_partial_fix();
            let is_unfixed =
                matches!(stop, Stop::GaveUp | Stop::Stalled | Stop::MaxTurns | Stop::TimeLimit);
            lines.extend(Some(self.ticket.findings()).filter(|it| is_unfixed && !it.is_empty()));
        }
        let remark = |opening: &str, list: &[String]| {
            (!list.is_empty()).then(|| format!("{opening} {}", listed(list)))
        };
        lines.extend(remark(
            "The candidate that got furthest is saved as",
            outcome.partial_patch.as_slice(),
        ));
        if verdict == Some(Verdict::NotDone(Shortfall::GuardFails)) {
            lines.extend(remark("Failing now:", &self.new_failures()));
        }
        lines.extend(remark(
            // Without a check of its own, nothing shows what the task is about.
            if self.baseline.is_some() {
                "Failing before, and not about this task:"
            } else {
                "Failing before, and still:"
            },
            &outcome.unrelated_failures,
        ));
        lines.extend(remark(
            "These tests were changed, and would fail as they were:",
            &outcome.changed_tests,
        ));
        let in_git = self.ticket.changed_in_git();
        let in_git: Vec<_> = in_git
            .iter()
            .flat_map(|it| it.strip_prefix(".git"))
            .map(|it| it.display().to_string())
            .collect();
        lines.extend(remark("Changed in git:", &in_git));
        lines.extend(match &outcome.written_test {
            Some(test) => Some(format!(
                "The model wrote the test, {test}, so check that it asks for what you meant."
            )),
            None => (!self.test_first.tried.is_empty()
                && changes.iter().any(|it| !NewTest::all_in(it).is_empty()))
            .then(|| {
                "The model added a test, but it was not seen to fail for the right reason.".into()
            }),
        });
        lines.extend(match (outcome.success, changes.is_empty()) {
            (true, false) => Some(self.what_was_checked(&outcome)),
            (true, true) if outcome.verified => Some(self.what_was_checked(&outcome)),
            (true, true) => self.how_to_get_a_change().filter(|_| verdict.is_some()),
            (false, false) if !self.task.as_patch => {
                Some("The changes so far were kept; `smidge undo` takes them back.".into())
            }
            (false, _) => None,
        });
        outcome.summary = lines.join("\n").trim().to_owned();
        outcome
    }

    fn what_was_checked(&self, outcome: &Outcome) -> String {
        let evidence = self.evidence.as_ref().map(|(evidence, _)| evidence);
        match evidence.and_then(|it| it.goal.as_ref().or(it.guard.as_ref())) {
            _ if outcome.verified => "The tests failed before, and pass now.".into(),
            None => "No test checked this.".into(),
            Some(check) if !check.after.passed() => {
                format!("`{}` has no new failure.", check.command)
            }
            Some(check) if !outcome.changed_tests.is_empty() => {
                format!("`{}` passes with them.", check.command)
            }
            Some(check) => {
                format!("`{}` passes, which shows only that nothing broke.", check.command)
            }
        }
    }

    /// An order may have been taken for a question, and a model may then say that it carried it out.
    fn how_to_get_a_change(&self) -> Option<String> {
        let ticket = self.ticket;
        let is_in_doubt = ticket.intent() == Intent::Question
            && (self.claims_change || !ticket.request().contains(QUESTION_MARKS))
            && self.task.attachment.is_none();
        is_in_doubt.then(|| "This was taken for a question, so nothing was changed. To get a change, say what to change.".into())
    }

    fn new_failures(&self) -> Vec<String> {
        let guard = self.evidence.as_ref().and_then(|(evidence, _)| evidence.guard.as_ref());
        let Some(Comparison { before: Some(before), after, .. }) = guard else { return Vec::new() };
        after
            .report
            .failing
            .iter()
            .filter(|it| !before.run.report.failing.contains(it))
            .cloned()
            .collect()
    }

    /// The tests that failed before the task and are not its business.
    fn old_failures(&self, verdict: Option<&Verdict>) -> Vec<String> {
        let is_settled = matches!(
            verdict,
            Some(Verdict::Done { .. } | Verdict::NotDone(Shortfall::OldFailures))
        );
        match &self.evidence {
            Some((evidence, _)) if is_settled && !evidence.changes.is_empty() => {
                let checks = evidence.guard.iter().chain(&evidence.goal);
                checks.flat_map(|check| check.after.report.failing.clone()).collect()
            }
            _ => {
                self.baseline.iter().filter(|_| !is_settled).flat_map(|it| it.unrelated()).collect()
            }
        }
    }

    /// Where the model's own test is, if that decided the task.
    fn written_test(&self, changes: &[Change]) -> Option<Location> {
        let failing = &self.test_first.written.as_ref()?.failing;
        let mut now = changes.iter().flat_map(NewTest::all_in);
        let test = now.find(|it| {
            it.path == failing.test.path && it.symbol.name == failing.test.symbol.name
        })?;
        Some(Location { line: test.symbol.line, ..failing.location() })
    }

    /// Saves what a failed search achieved, and says where.
    fn save_partial_fix(&self) -> Option<String> {
        let (ticket, workspace) = (self.ticket, self.ticket.workspace());
        let revisions: Vec<_> = ticket.partial_fix().into_iter().map(Revision::from).collect();
        let patch = patch(workspace.root(), &revisions, |text| ticket.redact(text)).ok()?;
        let name = format!("partial-{:.8}.patch", hex_digest(patch.as_bytes()));
        let path = workspace.state_dir().join(name);
        (!patch.is_empty() && fs::write(&path, patch).is_ok()).then(|| path.display().to_string())
    }
}
