//! Rejects candidates in milliseconds, in forks of a Python test runner that is already loaded.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::json;
use smidge_sandbox::{Command, Ending, Ran, Resident};
use smidge_verify::{TestRun, limit_after};
use smidge_workspace::Change;

use super::Tester;
use super::private::{broken, differ, folder_of};

/// How far along the runner is when it forks, and how much is run. `forks.py` has the other half.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum Way {
    /// The project is imported anew, and all tests run in their own order.
    Learn,
    /// The tests are collected already. All run, those that failed first.
    Check,
    /// As `Check` where only the bodies of functions change, and it stops at a failure that is no news.
    Try,
    /// As `Learn`, for a project in which `Check` went wrong.
    TryAnew,
}

pub struct Fork<'b> {
    tester: Tester<'b>,
    resident: Resident,
    way: Way,
    /// The original code's run in a fork.
    original: Ran,
    /// What all the tests take once they are collected.
    usual_time: Duration,
    /// Whether a change in a folder reaches the forks, as it would not an installed copy.
    sees: HashMap<PathBuf, bool>,
}

impl<'b> Tester<'b> {
    /// `None` unless a fork fails just as the command did in `plain`, its run on the files as they are.
    pub async fn fork(&self, plain: &TestRun) -> Option<Fork<'b>> {
        let line = plain.report.forking_command(&self.command)?;
        let limit = Duration::from_secs(5) + plain.elapsed * 10;
        let lodged = self.ticket.toolkit.shell.lodge(&Command::new(line, limit), self.series).await;
        let resident = lodged.inspect_err(|error| tracing::debug!(%error, "no forks")).ok()?;
        let original = Ran {
            ending: plain.ending,
            output: String::new(),
            elapsed: limit,
            denials: Vec::new(),
        };
        let mut fork = Fork {
            tester: self.clone(),
            resident,
            way: Way::TryAnew,
            original,
            usual_time: limit,
            sees: HashMap::new(),
        };
        let workspace = self.ticket.workspace();
        let agrees = |ran: &Ran| {
            let run = self.test_run(ran.clone());
            run.report.counts == plain.report.counts
                && run.fails_as(plain, workspace, &self.command)
        };
        fork.original = fork.ask(Way::Learn, &[], 1).await.ok().filter(agrees)?;
        let check = fork.ask(Way::Check, &[], 1).await.ok()?;
        (fork.way, fork.usual_time) = match agrees(&check) {
            true => (Way::Try, check.elapsed),
            false => (Way::TryAnew, fork.original.elapsed),
        };
        Some(fork)
    }
}

impl Fork<'_> {
    pub fn usual_time(&self) -> Duration {
        self.usual_time
    }

    /// Runs the tests on `changes`, for `patience` times their usual limit. `None` if only the real
    /// command can judge these changes. After an error the fork is of no more use.
    pub async fn try_out(
        &mut self,
        changes: &[Change],
        patience: u32,
    ) -> io::Result<Option<TestRun>> {
        if changes.iter().any(|change| change.path.extension().is_none_or(|it| it != "py")) {
            return Ok(None);
        }
        let folder = folder_of(changes);
        if !self.sees.contains_key(&folder) {
            let ran = self.ask(Way::TryAnew, &broken(changes.to_vec()), 1).await?;
            self.sees.insert(folder.clone(), differ(&self.original, &ran));
        }
        if !self.sees[&folder] {
            return Ok(None);
        }
        let ran = self.ask(self.way, changes, patience).await?;
        Ok(Some(self.tester.test_run(ran)))
    }

    async fn ask(&mut self, way: Way, changes: &[Change], patience: u32) -> io::Result<Ran> {
        let [anew, collected] =
            [self.original.elapsed, self.usual_time].map(|time| limit_after(time) * patience);
        let request = json!({
            "way": way,
            "paths": changes.iter().map(|change| change.path.to_string_lossy()).collect::<Vec<_>>(),
            "seconds_anew": anew.as_secs_f64(),
            "seconds": collected.as_secs_f64(),
        });
        let (began, limit) = (Instant::now(), (anew + collected) * 2);
        let (status, output) = self.resident.ask(&request.to_string(), changes, limit).await?;
        let ending = status.parse().map_or(Ending::TimedOut, Ending::Exited);
        let (elapsed, output) = (began.elapsed(), self.tester.ticket.redact(&output));
        tracing::debug!(?ending, ?elapsed, "ran in a fork");
        Ok(Ran { ending, output, elapsed, denials: Vec::new() })
    }
}
