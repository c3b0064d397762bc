//! What callers ask of a search: a fix that is applied, or the candidates that pass.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use smidge_code::{source_paths, suspects};
use smidge_protocol::Problem;
use smidge_sandbox::Ending;
use smidge_verify::{Baseline, TestRun, limit_after};
use smidge_workspace::{Change, Workspace};

use super::{Candidate, Doubt, Found};
use crate::unit::Unit;
use crate::{Finding, Guide};

impl Guide<'_> {
    /// Looks for a change that makes the failing `baseline` pass, and applies it. The run that comes
    /// with it may still have the failures that are [unrelated](Baseline::unrelated).
    ///
    /// A first run that was stopped for its silence may be an endless loop or a slow suite. It is
    /// taken for a loop at first, and `baseline` is corrected if it was not. `None` means that the
    /// tests passed all along.
    pub async fn fix(&self, baseline: &mut Baseline) -> Result<Option<Finding>, Problem> {
        if let Err(refusal) = self.ticket.permit_search(&baseline.command).await {
            return Ok(Some(Finding::GaveUp(refusal.0)));
        }
        let began = SystemTime::now();
        loop {
            let found = self.search(baseline, 1).await?;
            if !matches!(&found, Found::Winners(any) if !any.is_empty())
                && let Some(path) = self.edited_since(began).await
            {
                return Ok(Some(Finding::GaveUp(format!(
                    "No fix was kept, but {} was edited during the search, which may have spoiled its trials. Run it again.",
                    path.display()
                ))));
            }
            let Found::Winners(winners) = found else {
                let advice = "The tests are flaky: with no change, they sometimes pass. A pass would \
                              prove nothing, so the files are as they were. Give a --test that always fails.";
                return Ok(Some(Finding::GaveUp(advice.into())));
            };
            let found = winners.into_iter().next();
            if baseline.run.ending == Ending::Stalled {
                let tester = self.ticket.tester(&baseline.command);
                baseline.run = match &found {
                    Some((_, run)) => tester.try_within(limit_after(run.elapsed)).await?,
                    None => tester.run(None).await?,
                };
                if baseline.run.passed() {
                    return Ok(None);
                }
                if found.is_none() && baseline.run.finished() {
                    continue;
                }
            }
            return Ok(Some(match found {
                Some((winner, run)) => self.keep_fix(baseline, winner, run).await?,
                None => Finding::Stuck(match self.iterations.load(Ordering::Relaxed) {
                    0 => {
                        "Found no code to suspect. Name the file in the task, or use --mode tools."
                            .into()
                    }
                    count => format!(
                        "None of {count} candidates passed the tests. The files are as they were; raise --max-turns to search longer."
                    ),
                }),
            }));
        }
    }

    /// Some code that the user has saved since `time`. Trials in their own files leave no way to tell.
    async fn edited_since(&self, time: SystemTime) -> Option<PathBuf> {
        let first = move |workspace: &Workspace| {
            let date = |path: &PathBuf| workspace.root().join(path).metadata()?.modified();
            let is_newer =
                |path: &PathBuf| date(path).is_ok_and(|it| it > time && it <= SystemTime::now());
            source_paths(workspace).into_iter().find(is_newer)
        };
        self.ticket.toolkit().blocking(first).await.filter(|_| !self.ticket.has_tried_in_place())
    }

    /// Applies `winner`, which gave `run`. With an edit of the user's in its files, it is tested again.
    async fn keep_fix(
        &self,
        baseline: &Baseline,
        winner: Candidate,
        mut run: TestRun,
    ) -> Result<Finding, Problem> {
        let Some(changes) = self.merged(&winner.changes) else {
            return Ok(self.hand_over(winner.changes));
        };
        if changes != winner.changes {
            run = self.ticket.tester(&baseline.command).with_changes(&changes).run(None).await?;
            if !(run.passed() || baseline.has_only_unrelated_failures(&run)) {
                return Ok(self.hand_over(changes));
            }
        }
        let mut summary = format!("Fixed {}.", winner.target);
        if !winner.doubts.is_empty() {
            let doubts: Vec<_> = winner.doubts.iter().map(Doubt::to_string).collect();
            summary += &format!(" Check it: {}.", doubts.join("; "));
        }
        self.keep("edit", changes, Finding::Done { summary, test: Some(run) }).await
    }

    /// Whether the likeliest suspect of the failing `baseline` is a stub that waits for its body.
    pub async fn suspects_a_stub(&self, baseline: &Baseline) -> bool {
        let Baseline { task, command, run, .. } = baseline.clone();
        let is_stub = move |workspace: &Workspace| {
            let first = suspects(workspace, &task, &command, &run.report).into_iter().next()?;
            let source = workspace.read(&first.path).ok()?;
            Some(Unit::new(&first.path, source, Some(first.symbol)).is_unfinished())
        };
        self.ticket.toolkit().blocking(is_stub).await == Some(true)
    }

    /// Up to `wanted` different changes that make the failing `baseline` pass, smallest first. None
    /// is applied, and the caller must have had the search permitted.
    pub(crate) async fn passing(
        &self,
        baseline: &Baseline,
        wanted: usize,
    ) -> Result<Vec<Vec<Change>>, Problem> {
        Ok(match self.search(baseline, wanted).await? {
            Found::Winners(winners) => winners.into_iter().map(|(it, _)| it.changes).collect(),
            Found::Flaky => Vec::new(),
        })
    }
}
