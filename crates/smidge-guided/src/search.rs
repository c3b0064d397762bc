//! Tries candidates against a failing test command until one passes.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::SelectAll;
use smidge_protocol::{Location, Problem, Verdict};
use smidge_tools::{Baseline, TestRun, Tester, adds_exit, problem};
use smidge_workspace::{Change, Ending, Trial};

use crate::drafts::{Draft, essence};
use crate::plan::{Attempt, Plan};
use crate::{Finding, Guide};

/// Two requests at a time keep the batch full while one of them runs out.
const REQUESTS_IN_FLIGHT: usize = 2;
/// If the first run was stopped for its silence and this many candidates in a row time out too,
/// the suite is more likely slow than stuck.
const SLOW_SUITE_SIGN: usize = 6;
/// Timed-out candidates are tried again, for longer, in at most this share of the search's time.
const SECOND_CHANCE_SHARE: f64 = 0.1;

/// A candidate's time limit, from how long the tests took before. Many candidates loop for ever.
fn limit_after(elapsed: Duration) -> Duration {
    Duration::from_secs(1) + elapsed * 4
}

struct Candidate {
    target: Location,
    /// From the files on disk, so it includes any progress that the search has made.
    changes: Vec<Change>,
    limit: Duration,
}

struct Search<'a> {
    guide: &'a Guide<'a>,
    baseline: &'a Baseline,
    tester: Tester<'a>,
    /// Partial progress, which exists only during trials, and its test run.
    progress: Vec<Change>,
    best: TestRun,
    plan: Plan,
    tried: HashSet<Vec<Vec<u8>>>,
    timed_out: Vec<Candidate>,
    timeouts_in_a_row: usize,
    began: Instant,
    second_chances: Duration,
}

impl Guide<'_> {
    /// Looks for a change that makes the failing `baseline` pass, and applies it.
    ///
    /// A first run that was stopped for its silence may be an endless loop or a slow suite. It is
    /// taken for a loop at first, and `baseline` is corrected if it was not. `None` means that the
    /// tests passed all along.
    pub async fn fix(&self, baseline: &mut Baseline) -> Result<Option<Finding>, Problem> {
        if let Err(refusal) = self.bench.permit_search(&baseline.command).await {
            return Ok(Some(Finding::GaveUp(refusal.0)));
        }
        loop {
            let found = Search::new(self, baseline).await?.run().await?;
            if baseline.run.ending == Ending::Stalled {
                let tester = self.bench.tester(&baseline.command).await?;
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
                Some((winner, run)) => {
                    let done = Finding::Done { summary: format!("Fixed {}.", winner.target), test: Some(run) };
                    self.keep("edit", winner.changes, done).await?
                }
                None => Finding::GaveUp(match self.iterations.load(std::sync::atomic::Ordering::Relaxed) {
                    0 => "Found no code to suspect. Name the file in the task, or use --mode tools.".into(),
                    count => format!("None of {count} candidates passed the tests. The files are as they were."),
                }),
            }));
        }
    }
}

impl<'a> Search<'a> {
    async fn new(guide: &'a Guide<'a>, baseline: &'a Baseline) -> Result<Self, Problem> {
        let tester = guide.bench.tester(&baseline.command).await?;
        Ok(Self {
            plan: Plan::new(guide, &tester, baseline, &baseline.run).await?,
            guide,
            baseline,
            tester,
            progress: Vec::new(),
            best: baseline.run.clone(),
            tried: HashSet::new(),
            timed_out: Vec::new(),
            timeouts_in_a_row: 0,
            began: Instant::now(),
            second_chances: Duration::ZERO,
        })
    }

    async fn run(mut self) -> Result<Option<(Candidate, TestRun)>, Problem> {
        // Each batch is followed by a `None`, on which the next request is made.
        let mut batches = SelectAll::new();
        let (mut requests, mut in_flight) = (0, 0);
        loop {
            while in_flight < REQUESTS_IN_FLIGHT
                && requests < self.guide.max_requests
                && let Some(Attempt { unit, question, thinks }) = self.plan.next()
            {
                let request = self.guide.draft_request(&unit, &question, thinks);
                let drafts = self.guide.drafts(unit, request);
                batches.push(drafts.map(Some).chain(futures_util::stream::iter([None])));
                (requests, in_flight) = (requests + 1, in_flight + 1);
            }
            let candidate = match self.second_chance() {
                Some(candidate) => candidate,
                None => match batches.next().await {
                    None => return Ok(None),
                    Some(None) => {
                        in_flight -= 1;
                        continue;
                    }
                    Some(Some(draft)) => match self.screen(draft?) {
                        Some(candidate) => candidate,
                        None => continue,
                    },
                },
            };

            let (verdict, run) = self.try_out(&candidate).await?;
            self.guide.announce(&candidate.target, verdict);
            self.timeouts_in_a_row =
                if verdict == Verdict::TimedOut { self.timeouts_in_a_row + 1 } else { 0 };
            match verdict {
                Verdict::Passed => return Ok(Some((candidate, run))),
                Verdict::Improved => {
                    // What is being sampled was asked of the old code.
                    batches.clear();
                    in_flight = 0;
                    self.timed_out.clear();
                    (self.progress, self.best) = (candidate.changes, run);
                }
                Verdict::TimedOut
                    if self.baseline.run.ending == Ending::Stalled
                        && self.timeouts_in_a_row >= SLOW_SUITE_SIGN =>
                {
                    return Ok(None);
                }
                Verdict::TimedOut => {
                    self.timed_out.push(Candidate { limit: candidate.limit * 4, ..candidate })
                }
                _ => {}
            }
        }
    }

    /// Drops a draft that is not worth a test run.
    fn screen(&mut self, draft: Draft) -> Option<Candidate> {
        let unit = &draft.unit;
        let verdict = match draft.change() {
            Err(verdict) => verdict,
            Ok(change) if adds_exit(&change) => Verdict::Dishonest,
            Ok(change) => {
                let changes = self.on_top_of_progress(change);
                if self.tried.insert(changes.iter().map(|change| essence(&change.after)).collect())
                {
                    let limit = limit_after(if self.best.finished() {
                        self.best.elapsed
                    } else {
                        Duration::ZERO
                    });
                    return Some(Candidate { target: unit.location(), changes, limit });
                }
                Verdict::Duplicate
            }
        };
        self.guide.announce(&unit.location(), verdict);
        None
    }

    fn on_top_of_progress(&self, change: Change) -> Vec<Change> {
        let mut changes = self.progress.clone();
        match changes.iter_mut().find(|earlier| earlier.path == change.path) {
            Some(earlier) => earlier.after = change.after,
            None => changes.push(change),
        }
        changes
    }

    /// A right candidate can be slower than the first run, which may have failed at once.
    fn second_chance(&mut self) -> Option<Candidate> {
        let (index, limit) = self
            .timed_out
            .iter()
            .map(|candidate| candidate.limit)
            .enumerate()
            .min_by_key(|(_, limit)| *limit)?;
        let affordable =
            self.second_chances + limit <= self.began.elapsed().mul_f64(SECOND_CHANCE_SHARE);
        affordable.then(|| {
            self.second_chances += limit;
            self.timed_out.remove(index)
        })
    }

    async fn try_out(&mut self, candidate: &Candidate) -> Result<(Verdict, TestRun), Problem> {
        let bench = self.guide.bench;
        let trial = Trial::begin(bench.workspace(), candidate.changes.clone()).map_err(problem)?;
        let mut run = self.tester.try_within(candidate.limit).await?;
        if run.passed() {
            // Once more, so that a flaky test cannot fake a fix.
            run = self.tester.run(None).await?;
        }
        let verdict = match () {
            () if !run.finished() => Verdict::TimedOut,
            () if !run.passed() && !self.is_progress(&run) => Verdict::Failed,
            () if self.baseline.objection(&candidate.changes, &run).is_some() => Verdict::Dishonest,
            () if run.passed() => Verdict::Passed,
            () => Verdict::Improved,
        };
        if verdict == Verdict::Improved {
            self.plan = Plan::new(self.guide, &self.tester, self.baseline, &run).await?;
        }
        bench.toolkit().report_originals(trial.restore().map_err(problem)?);
        Ok((verdict, run))
    }

    /// Some of the failing tests pass now, and none that passed has begun to fail.
    fn is_progress(&self, run: &TestRun) -> bool {
        let (before, now) = (&self.best.report, &run.report);
        let fewer_fail = before
            .counts
            .zip(now.counts)
            .is_some_and(|(before, now)| now.failed < before.failed && now.passed > before.passed);
        fewer_fail && now.failing.iter().all(|test| before.failing.contains(test))
    }
}
