//! Whether a task is done, by its tests and its diff, and what the user is told of it.

use smidge_code::silences_checker;
use smidge_guided::Intent;
use smidge_protocol::{Event, Outcome, Problem, Stop};
use smidge_tools::{Baseline, TestRun, clip_end, clip_middle, list_errors};
use smidge_workspace::Change;

use crate::PROMPTS;
use crate::run::{Ending, Run};

const TEST_OUTPUT_BYTES: usize = 4096;
/// What a slow model reads of a failure.
const EXCERPT_BYTES: usize = 500;

impl Run<'_> {
    /// Why the task cannot be called done as things stand, if it cannot.
    pub(crate) async fn judge(&mut self) -> Result<Option<Shortfall>, Problem> {
        let shortfall = |summary: String, advice: String| Ok(Some(Shortfall { summary, advice }));
        if let Some(altered) = self.format_around_test().await? {
            return Ok(Some(altered));
        }
        if let Some(errors) = self.new_errors().await? {
            let advice = PROMPTS.fill("new_errors", &[("errors", &errors)]);
            return shortfall(format!("The change brings in new errors:\n{errors}"), advice);
        }
        let changes = self.bench.changes()?;
        let is_checked = !self.bench.checkers(changes.iter().map(|it| &*it.path)).is_empty();
        if let Some(objection) = silences_checker(&self.request, &changes).filter(|_| is_checked) {
            let advice = PROMPTS.fill("silenced", &[("objection", &objection)]);
            return shortfall(format!("That does not count: {objection}."), advice);
        }
        if let Some(by_tests) = self.judge_by_tests().await? {
            return Ok(Some(by_tests));
        }
        if self.intent == Some(Intent::Change) && changes.is_empty() {
            return shortfall(
                "The task asked for a change, and nothing was changed.".into(),
                PROMPTS.fill("no_change", &[]),
            );
        }
        self.judge_by_suite().await
    }

    /// What the task's test command has against the files as they are, if anything.
    pub(crate) async fn judge_by_tests(&mut self) -> Result<Option<Shortfall>, Problem> {
        let Some(baseline) = &self.baseline else { return Ok(None) };
        let has_acted = self.bench.take_acted();
        let run = match &self.last_test {
            Some(run) if !has_acted => run.clone(),
            _ => self.run_tests(baseline).await?,
        };
        self.last_test = Some(run.clone());
        if !run.passed() && !baseline.has_only_unrelated_failures(&run) {
            let advice = self.test_failure(baseline, &run);
            return Ok(Some(Shortfall { summary: "The tests still fail.".into(), advice }));
        }
        Ok(baseline.objection(&self.bench.changes()?, &run).map(|objection| {
            let objection = objection.trim_end_matches('.');
            Shortfall {
                summary: format!("The tests pass, but that does not count: {objection}."),
                advice: PROMPTS.fill("dishonest", &[("objection", objection)]),
            }
        }))
    }

    /// What the project's checker newly objects to, if anything.
    pub(crate) async fn new_errors(&self) -> Result<Option<String>, Problem> {
        let errors = self.bench.new_errors(&[]).await?;
        Ok((!errors.is_empty()).then(|| list_errors(&errors, self.bench.output_bytes() / 2)))
    }

    pub(crate) fn test_failure(&self, baseline: &Baseline, run: &TestRun) -> String {
        let excerpt =
            self.is_slow.then(|| run.report.excerpt(self.bench.workspace(), EXCERPT_BYTES));
        let room = if self.is_slow { EXCERPT_BYTES } else { self.bench.output_bytes() / 2 };
        let excerpt = excerpt.filter(|text| !text.is_empty()).map(|text| self.bench.redact(&text));
        let mut output = excerpt.unwrap_or_else(|| clip_middle(run.output.trim(), room));
        if !run.finished() {
            output += "\n[stopped at its time limit]";
        }
        PROMPTS.fill("tests_fail", &[("command", &baseline.command), ("output", &output)])
    }

    /// A diff that is safe to show and to store.
    pub(crate) fn diff(&self, changes: &[Change]) -> String {
        let diff = |change: &Change| match self.bench.is_secret(&change.path) {
            true => format!("{} changed; it holds secrets\n", change.path.display()),
            false => change.diff(),
        };
        self.bench.redact(&changes.iter().map(diff).collect::<String>())
    }

    pub(crate) fn conclude(mut self, mut ending: Result<Ending, Problem>) -> Outcome {
        if !ending.as_ref().is_ok_and(|ending| ending.stop == Stop::Done) {
            let note = self.withdraw_test();
            ending = ending.and_then(|it| Ok(Ending { summary: it.summary + &note?, ..it }));
        }
        let (changes, ending) = match self.bench.changes() {
            Ok(changes) => (changes, ending),
            Err(problem) => (Vec::new(), ending.and(Err(problem))),
        };
        let mut outcome = match ending {
            Ok(Ending { stop, summary }) => {
                Outcome { success: stop == Stop::Done, stop, summary, ..Outcome::default() }
            }
            Err(problem) => problem.into(),
        };
        if outcome.success {
            outcome.summary = self.bench.with_sources(&outcome.summary);
        }
        self.report_on_suite(&mut outcome);
        self.credit_test(&changes, &mut outcome);
        let failed_before = self.baseline.as_ref().map(|baseline| !baseline.run.passed());
        outcome.verified = outcome.success && failed_before == Some(true);
        let caveat = match failed_before {
            _ if outcome.error.is_some() => None,
            Some(false) if outcome.success || changes.is_empty() => {
                Some("The tests passed before too, so they show only that nothing broke.")
            }
            _ if !outcome.success && (changes.is_empty() || self.task.as_patch) => None,
            _ if !outcome.success => {
                Some("The changes so far were kept; `smidge undo` takes them back.")
            }
            Some(_) => Some("The tests failed before, and pass now."),
            None if self.intent == Some(Intent::Chat) => None,
            None if changes.is_empty() && self.bench.is_led_by_toolset() => None,
            None => Some("No test checked this."),
        };
        outcome.summary = self
            .bench
            .redact(format!("{}\n{}", outcome.summary, caveat.unwrap_or_default()).trim());
        if !changes.is_empty() {
            let files = self.bench.file_changes(&changes);
            self.bench.events().send(Event::Diff { patch: self.diff(&changes), files });
        }
        Outcome {
            iterations: self.iterations.into_inner(),
            test_output: self
                .last_test
                .map(|run| clip_end(&run.output, TEST_OUTPUT_BYTES).to_owned())
                .unwrap_or_default(),
            changed_files: changes.iter().map(|change| change.path.display().to_string()).collect(),
            refused: self.bench.refused(),
            usage: self.bench.with_host_usage(self.meter.usage()),
            ..outcome
        }
    }
}

/// What stands between a task and being done: as the user is told it, and as the model is.
pub(crate) struct Shortfall {
    pub summary: String,
    pub advice: String,
}
