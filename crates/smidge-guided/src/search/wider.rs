//! Whether a candidate breaks a test that the command leaves out.

use std::time::Duration;

use smidge_code::{focused_command, widened_command};
use smidge_protocol::Problem;
use smidge_verify::{Baseline, TestRun};
use smidge_workspace::Change;

use super::doubt::Doubt;
use crate::Guide;

/// A slower suite may be the very reason why the command is narrow.
const LIMIT: Duration = Duration::from_secs(15);

pub(super) struct WiderSuite {
    /// `None` if there is none, or it is too slow.
    command: Option<String>,
    original: Option<TestRun>,
    /// By earlier candidates. They run first, since candidates tend to go wrong alike.
    broken: Vec<String>,
}

impl WiderSuite {
    pub(super) fn of(baseline: &Baseline) -> Self {
        Self { command: widened_command(&baseline.command), original: None, broken: Vec::new() }
    }

    pub(super) async fn doubt(
        &mut self,
        guide: &Guide<'_>,
        changes: &[Change],
    ) -> Result<Option<Doubt>, Problem> {
        let Some(whole) = self.command.clone() else { return Ok(None) };
        if !guide.ticket.may_run(&whole).await {
            return Ok(None);
        }
        // A fix must still be applied within the time limit.
        let limit = guide.ticket.time_left().map_or(LIMIT, |left| LIMIT.min(left / 4));
        let tester = guide.ticket.tester(&whole);
        for command in focused_command(&whole, &self.broken).into_iter().chain([whole.clone()]) {
            let run = tester.with_command(command).with_changes(changes).try_within(limit).await?;
            if !run.finished() {
                self.command = None;
                break;
            }
            if self.original.is_none() && !run.report.failing.is_empty() {
                self.original = Some(tester.try_within(limit).await?);
            }
            let old = self.original.iter().flat_map(|it| &it.report.failing).collect::<Vec<_>>();
            let Some(test) = run.report.failing.iter().find(|test| !old.contains(test)) else {
                continue;
            };
            // The original's run may have stopped before it.
            if !self.broken.contains(test) {
                let Some(alone) = focused_command(&whole, std::slice::from_ref(test)) else {
                    continue;
                };
                if !tester.with_command(alone).try_within(limit).await?.passed() {
                    continue;
                }
                self.broken.push(test.clone());
            }
            return Ok(Some(Doubt::Breaks(test.clone())));
        }
        Ok(None)
    }
}
