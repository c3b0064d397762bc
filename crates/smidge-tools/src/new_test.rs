//! Runs a test that the model wrote, beside the suite that the project had.

use std::time::Duration;

use smidge_code::breakage;
use smidge_code::new_test::{NewTest, Reason};
use smidge_protocol::{Event, Location, Problem};
use smidge_verify::{Baseline, TestRun};
use smidge_workspace::Change;

use crate::{QUESTIONS, Ticket};

/// What a new test may take on top of the suite's own time. It may loop for ever.
const SPARE_TIME: Duration = Duration::from_secs(5);
const FAILURE_BYTES: usize = 400;

/// A new test that was seen to fail for a right reason.
#[derive(Debug, Clone)]
pub struct FailingTest {
    pub test: NewTest,
    pub reason: Reason,
    /// The failing statement, and what the runner said of it.
    pub failure: String,
    /// The command that showed it, and that run.
    pub command: String,
    pub run: TestRun,
}

/// Why a new test shows nothing.
#[derive(Debug, Clone)]
pub enum Flaw {
    Passes,
    /// With what the runner or the checker said.
    Broken(String),
}

impl FailingTest {
    pub fn location(&self) -> Location {
        let NewTest { path, symbol, .. } = &self.test;
        Location {
            path: path.display().to_string(),
            line: symbol.line,
            symbol: symbol.name.clone(),
        }
    }

    pub fn event(&self) -> Event {
        Event::TestWritten {
            test: self.location(),
            code: self.test.code.clone(),
            failure: self.failure.clone(),
        }
    }
}

impl Ticket<'_> {
    /// Runs `command`, a form of `suite`, with `trial` on top of the files.
    pub async fn run_new_tests(
        &self,
        suite: &Baseline,
        command: &str,
        trial: Vec<Change>,
    ) -> Result<TestRun, Problem> {
        self.tester(command)
            .with_changes(&trial)
            .try_within(suite.run.elapsed * 4 + SPARE_TIME)
            .await
    }

    /// Sees how new `tests` fail, while `trial` leaves them in the files and no fix.
    pub async fn try_new_tests(
        &self,
        suite: &Baseline,
        tests: &[NewTest],
        trial: Vec<Change>,
    ) -> Result<Result<FailingTest, Flaw>, Problem> {
        let Some(command) = suite.command_for(tests) else {
            return Ok(Err(Flaw::Broken(format!("`{}` fails with or without it", suite.command))));
        };
        let workspace = &self.workspace().supposing(&trial);
        let run = self.run_new_tests(suite, &command, trial).await?;
        let failure = run.report.excerpt(workspace, FAILURE_BYTES);
        let reason = |test: &NewTest| test.reason(workspace, &suite.task, &run.output, &run.report);
        let found = tests.iter().find_map(|test| Some((test.clone(), reason(test)?)));
        Ok(match found {
            _ if run.passed() => Err(Flaw::Passes),
            _ if !run.finished() => Err(Flaw::Broken("it does not end".into())),
            _ if breakage(workspace, &suite.request, &run.output, &run.denials).is_some() => {
                Err(Flaw::Broken(failure))
            }
            Some((_, Reason::Crash)) if !self.means(&QUESTIONS["crash"]).await? => {
                Err(Flaw::Broken(failure))
            }
            Some((test, reason)) => Ok(FailingTest { test, reason, failure, command, run }),
            None => Err(Flaw::Broken(failure)),
        })
    }

    /// What the project's checker has against a failing test's file, with `pending` in place, apart
    /// from the name that is still to come. The test could not be mended later.
    pub async fn type_error_in(
        &self,
        failing: &FailingTest,
        pending: &[Change],
    ) -> Result<Option<String>, Problem> {
        let mut errors = self.new_errors(pending).await?.into_iter();
        let is_expected = |message: &str| matches!(&failing.reason, Reason::Missing(name) if message.contains(name));
        let own = errors.find(|error| {
            error.path == failing.test.path
                && failing.test.symbol.holds_line(error.line)
                && !is_expected(&error.message)
        });
        Ok(own.map(|error| error.to_string()))
    }
}
