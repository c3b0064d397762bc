//! The test command, and its run before the work, which a broken environment does not get past.

use std::path::Path;
use std::time::Duration;

use smidge_code::{Breakage, breakage, usual_test_command};
use smidge_guided::Intent;
use smidge_protocol::{Mode, Problem, ToolCall};
use smidge_tools::{BEYOND_UNDO, Baseline, Effect, TestRun};
use smidge_workspace::sandbox::{Denial, Grant};

use crate::route;
use crate::run::Run;

/// A first test run that is silent for this long may be in an endless loop. Guided mode looks into
/// that at once instead of waiting for the time limit.
const PATIENCE: Duration = Duration::from_secs(10);
/// Files at the root, one for each language that has a checker.
const SOME_FILES: [&str; 4] = ["*.rs", "*.go", "*.ts", "*.py"];

impl Run<'_> {
    /// The test command that the user has named, for this task or in the settings.
    pub(crate) fn users_test(&self) -> Option<&String> {
        self.task.test.as_ref().or(self.bench.toolkit().settings().test.as_ref())
    }

    /// The command that is to decide the task.
    pub(crate) async fn test_command(&self) -> Option<String> {
        match self.users_test() {
            Some(command) => Some(command.clone()),
            None => self.propose_test().await,
        }
    }

    /// Names the package's usual test command, and takes it up if the request is about failing tests.
    async fn propose_test(&self) -> Option<String> {
        if self.intent != Some(Intent::Change) {
            return None;
        }
        if let Some(checker) = self.checker_as_test().await {
            return Some(checker);
        }
        if self.own_test_command(self.intent, None).await.is_some() {
            return None;
        }
        let command = self.bench.toolkit().blocking(usual_test_command).await?;
        // smidge chose it and not the user, so it passes the gate like any command of the model's.
        let call = ToolCall::new("shell", serde_json::json!({ "command": command }));
        if route::is_about_failing_tests(&self.request)
            && self.bench.permit(&call, &Effect::Command(command.clone())).await.is_ok()
        {
            self.bench.events().notice(format!("no --test was given, so `{command}` decides"));
            return Some(command);
        }
        self.bench.events().notice(format!("to have the result checked, add --test '{command}'"));
        None
    }

    /// The project's checker, if its errors are what the request is about.
    async fn checker_as_test(&self) -> Option<String> {
        if !route::is_about_type_errors(&self.request) {
            return None;
        }
        let line = self.bench.checkers(SOME_FILES.map(Path::new)).into_iter().next()?.line;
        self.bench.may_run(&line).await.then(|| {
            self.bench.events().notice(format!("no --test was given, so `{line}` decides"));
            line
        })
    }

    pub(crate) fn has_failing_baseline(&self) -> bool {
        self.baseline.as_ref().is_some_and(|baseline| !baseline.run.passed())
    }

    /// Sets the baseline, unless the tests have to wait for a plan to be accepted.
    pub(crate) async fn take_baseline(
        &mut self,
        command: String,
        task: &str,
        mode: Mode,
    ) -> Result<(), Problem> {
        let (bench, toolkit) = (self.bench, self.bench.toolkit());
        if bench.is_planning() && !toolkit.sandbox().is_sandboxed() {
            bench.events().notice("with no sandbox, the tests wait until the plan is accepted");
            return Ok(());
        }
        let allowed = toolkit.settings().sandbox_allow();
        let mut servers = allowed.iter().filter_map(|it| it.text.parse().ok());
        if let Some(server) = servers.find(Grant::reaches_a_server) {
            bench.events().notice(format!("commands may use {server}; {BEYOND_UNDO}"));
        }

        let patience = (mode == Mode::Guided).then_some(PATIENCE);
        let run = bench.tester(&command).await?.run(patience).await?;
        self.last_test = Some(run.clone());
        match self.breakage(&run).await {
            Some(Breakage::Denied(Denial { grant: Some(Grant::Write(_)), .. }))
                if bench.is_planning() =>
            {
                bench
                    .events()
                    .notice("the tests write files, so they wait until the plan is accepted")
            }
            Some(breakage) => return Err(problem(breakage)),
            None => {
                let (request, task) = (self.request.clone(), task.to_owned());
                let baseline = Baseline { request, task, command, run };
                bench.guard_commits_with(baseline.clone());
                self.baseline = Some(baseline);
            }
        }
        Ok(())
    }

    pub(crate) async fn breakage(&self, run: &TestRun) -> Option<Breakage> {
        if run.passed() {
            return None;
        }
        let (request, run) = (self.request.clone(), run.clone());
        let diagnose =
            move |workspace: &_| breakage(workspace, &request, &run.output, &run.denials);
        self.bench.toolkit().blocking(diagnose).await
    }
}

fn problem(breakage: Breakage) -> Problem {
    let (cause, remedy) = cause_and_remedy(breakage);
    Problem::task(format!("the tests cannot pass here, so no code was changed: {cause}"), remedy)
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
