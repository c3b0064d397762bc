//! What is found out before the work: the check that decides it, and how that stands.

use std::path::Path;
use std::time::Duration;

use smidge_code::{Breakage, usual_test_command};
use smidge_protocol::{Mode, Problem};
use smidge_sandbox::{Denial, Grant};
use smidge_tools::{Access, BEYOND_UNDO, Intent};
use smidge_verify::Baseline;

use crate::QUESTIONS;
use crate::run::{Chosen, Run};
use crate::suite::cause_and_remedy;

/// A first test run that is silent for this long may be in an endless loop. Guided mode looks into
/// that at once instead of waiting for the time limit.
const PATIENCE: Duration = Duration::from_secs(10);
/// Files at the root, one for each language that has a checker.
const SOME_FILES: [&str; 4] = ["*.rs", "*.go", "*.ts", "*.py"];

impl Run<'_> {
    /// Runs the tests, and gathers what the model should know before it begins.
    pub(crate) async fn prepare(
        &mut self,
        chosen: &Chosen,
        is_review: bool,
        task: &str,
    ) -> Result<(), Problem> {
        let ticket = self.ticket;
        if is_review {
            // The settings' test command has no say in a review.
            ticket.restrict(Access::Review);
        } else if let Some(command) = self.deciding_command().await? {
            self.take_baseline(command, task, chosen.mode).await?;
        }
        self.hold_questions_to_looking();
        if chosen.mode == Mode::Guided {
            self.context = self.gather_context(chosen).await?;
        }
        if ticket.intent().wants_change() && ticket.intent() != Intent::Repair {
            let background = ticket.read_up().await;
            if !background.is_empty() {
                self.conversation.note(background)?;
            }
        }
        Ok(())
    }

    /// The user's command, or for a repair the project's own.
    async fn deciding_command(&self) -> Result<Option<String>, Problem> {
        let ticket = self.ticket;
        if self.users_test().is_some() || ticket.intent() != Intent::Repair {
            return Ok(self.users_test().cloned());
        }
        let mut command = ticket.toolkit().blocking(usual_test_command).await;
        let files = SOME_FILES.map(Path::new);
        let checker = ticket.checkers(files).into_iter().next();
        if checker.is_some() || files.iter().any(|file| ticket.project().linter(file).is_some()) {
            match ticket
                .choose(&QUESTIONS["check"], &["tests", "types", "lint"].map(|it| (it, it)))
                .await?
            {
                // Which warnings are meant is in the words, so the work need only break nothing.
                Some("lint") => {
                    ticket.settle(ticket.request(), Intent::Edit, None);
                    return Ok(None);
                }
                Some("types") => command = checker.map(|it| it.line).or(command),
                _ => command = command.or(checker.map(|it| it.line)),
            }
        }
        // smidge chose it and not the user, so it passes the gate like any command of the model's.
        let Some(command) = command else { return Ok(None) };
        Ok(ticket.may_run(&command).await.then(|| {
            ticket.events().notice(format!("no --test was given, so `{command}` decides"));
            command
        }))
    }

    /// Sets the baseline, unless the tests have to wait for a plan to be accepted.
    async fn take_baseline(
        &mut self,
        command: String,
        task: &str,
        mode: Mode,
    ) -> Result<(), Problem> {
        let (ticket, toolkit) = (self.ticket, self.ticket.toolkit());
        if ticket.is_planning() && !toolkit.sandbox().is_sandboxed() {
            ticket.events().notice("with no sandbox, the tests wait until the plan is accepted");
            return Ok(());
        }
        let allowed = toolkit.settings().sandbox_allow();
        let mut servers = allowed.iter().filter_map(|it| it.text.parse().ok());
        if let Some(server) = servers.find(Grant::reaches_a_server) {
            ticket.events().notice(format!("commands may use {server}; {BEYOND_UNDO}"));
        }

        let patience = (mode == Mode::Guided).then_some(PATIENCE);
        let run = ticket.tester(&command).run(patience).await?;
        self.note_test(Some(run.clone()));
        match self.breakage(&run).await {
            Some(Breakage::Denied(Denial { grant: Some(Grant::Write(_)), .. }))
                if ticket.is_planning() =>
            {
                ticket
                    .events()
                    .notice("the tests write files, so they wait until the plan is accepted")
            }
            Some(_) if self.only_informs() => {}
            Some(breakage) if !ticket.means(&QUESTIONS["environment"]).await? => {
                return Err(problem(breakage));
            }
            _ => {
                let (request, task) = (self.request(), task.to_owned());
                let baseline = Baseline { request, task, command, run };
                ticket.guard_commits_with(baseline.clone());
                self.baseline = Some(baseline);
            }
        }
        Ok(())
    }
}

fn problem(breakage: Breakage) -> Problem {
    let (cause, remedy) = cause_and_remedy(breakage);
    Problem::task(format!("the tests cannot pass here, so no code was changed: {cause}"), remedy)
}
