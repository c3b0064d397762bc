//! Running the project's tests, and telling the model of them.

use smidge_code::{Breakage, breakage, focused_command};
use smidge_protocol::Problem;
use smidge_sandbox::Denial;
use smidge_tools::{BEYOND_UNDO, Intent, clip_middle};
use smidge_verify::{Baseline, SLOW_SUITE, TestRun};

use crate::PROMPTS;
use crate::run::Run;

const MAX_TESTS_NAMED: usize = 6;
/// What a slow model reads of a failure.
const EXCERPT_BYTES: usize = 500;

impl Run<'_> {
    /// Whether the settings' test command need not pass, since the request asks for no change.
    pub(crate) fn only_informs(&self) -> bool {
        self.task.test.is_none()
            && matches!(self.ticket.intent(), Intent::Question | Intent::Command)
    }

    /// The task's check on the files as they are, run again only if they may have changed.
    pub(crate) async fn test_now(&mut self) -> Result<Option<TestRun>, Problem> {
        let Some(baseline) = &self.baseline else { return Ok(None) };
        if self.current_test().is_none() {
            let run = self.run_tests(baseline).await?;
            self.note_test(Some(run));
        }
        Ok(self.last_test().cloned())
    }

    /// Runs the tests. A slow suite is run whole only once the tests that failed before pass.
    async fn run_tests(&self, baseline: &Baseline) -> Result<TestRun, Problem> {
        let tester = self.ticket.tester(&baseline.command);
        if let Some(command) = quick_command(baseline) {
            let run = tester.with_command(command).try_within(baseline.run.elapsed).await?;
            if run.report.failing.iter().any(|test| baseline.related().contains(test)) {
                return Ok(run);
            }
        }
        tester.run(None).await
    }

    /// How `command` ran before the request. `None`, with a notice, if it does not work here: smidge
    /// chose it, so that is no error of the user's.
    pub(crate) async fn suite_as_it_was(
        &self,
        command: &str,
        task: &str,
    ) -> Result<Option<Baseline>, Problem> {
        let ticket = self.ticket;
        let tester = ticket.tester(command).with_changes(&ticket.way_back(|_| true)?);
        let trouble = match tester.run_unannounced(None).await {
            Ok(run) if run.passed() || run.report.counts.is_some_and(|it| it.passed > 0) => {
                let (request, task, command) =
                    (self.request(), task.to_owned(), command.to_owned());
                return Ok(Some(Baseline { request, task, command, run }));
            }
            Ok(run) => self.breakage(&run).await.map(cause_and_remedy),
            Err(_) => None,
        };
        let (cause, remedy) =
            trouble.unwrap_or(("none passes".into(), "name a command with --test".into()));
        ticket
            .events()
            .notice(format!("going on without the tests of `{command}`, since {cause}; {remedy}"));
        Ok(None)
    }

    pub(crate) async fn breakage(&self, run: &TestRun) -> Option<Breakage> {
        if run.passed() {
            return None;
        }
        let (request, run) = (self.request(), run.clone());
        let diagnose =
            move |workspace: &_| breakage(workspace, &request, &run.output, &run.denials);
        self.ticket.toolkit().blocking(diagnose).await
    }

    pub(crate) fn test_failure(&self, command: &str, run: &TestRun) -> String {
        let excerpt =
            self.is_slow.then(|| run.report.excerpt(self.ticket.workspace(), EXCERPT_BYTES));
        let room = if self.is_slow { EXCERPT_BYTES } else { self.ticket.output_bytes() / 2 };
        let excerpt = excerpt.filter(|text| !text.is_empty()).map(|text| self.ticket.redact(&text));
        let mut output = excerpt.unwrap_or_else(|| clip_middle(run.output.trim(), room));
        if !run.finished() {
            output += "\n[stopped at its time limit]";
        }
        PROMPTS.fill("tests_fail", &[("command", command), ("output", &output)])
    }

    /// Whether the tests get further than `before`, or those that could not even be loaded now run.
    pub(crate) fn gets_further(&self, before: &TestRun, now: &TestRun) -> bool {
        let [old, new] = [before, now].map(|run| run.report.counts.unwrap_or_default());
        let command = self.baseline.as_ref().map_or("", |baseline| &baseline.command);
        now.passed()
            || now.progress_from(before, self.ticket.workspace(), command).is_some()
            || old.passed == 0 && new.failed > old.failed.max(1)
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

pub(crate) fn listed(tests: &[String]) -> String {
    match tests.split_at_checked(MAX_TESTS_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => tests.join(", "),
    }
}

pub(crate) fn cause_and_remedy(breakage: Breakage) -> (String, String) {
    match breakage {
        Breakage::Denied(Denial { what, grant }) => {
            let remedy = match grant {
                Some(grant) => {
                    let caution = grant.reaches_a_server().then(|| format!("; {BEYOND_UNDO}"));
                    format!(
                        "add `sandbox.allow = [{}]` to your settings, or approve it under --permissions ask{}",
                        serde_json::json!(grant),
                        caution.unwrap_or_default()
                    )
                }
                None => "leave those tests out of --test, or use --permissions full".to_owned(),
            };
            (format!("the sandbox denied {what}"), remedy)
        }
        Breakage::Refused(line) => (
            format!("a connection was refused: {line:.240}"),
            "start the server that the tests need. If the code is at fault, say so in the task, as in \
             \"handle the refused connection\" or \"it uses the wrong port\""
                .to_owned(),
        ),
        Breakage::Missing { name, install } => {
            let remedy = match &*install {
                "" => "put its library on the class path".to_owned(),
                install => format!("run `{install}`, and check that --test uses that environment"),
            };
            (format!("`{name}` is not installed"), format!("{remedy}. If it is to be written or removed, name it in the task"))
        }
    }
}
