//! Tries candidates against a failing test command until one passes.
//!
//! The [`Schedule`] says what to sample next. Each candidate comes with a guess at its chance, and the
//! likeliest is tested first. One that gets further than the rest becomes a [`Lead`], which the plan
//! works on beside the original code.

mod doubt;
mod echo;
mod findings;
mod fix;
mod hunk;
mod lead;
mod lines;
mod paths;
mod schedule;
mod shapes;
mod sites;
mod source;
mod splice;
mod supply;
mod trials;
mod vary;
mod wider;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::{BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use smidge_code::unknown_name;
use smidge_protocol::{Location, Problem, TrialResult};
use smidge_sandbox::Ending;
use smidge_verify::{Baseline, TestRun, adds_exit};
use smidge_workspace::Change;

use crate::Guide;
use crate::drafts::{Draft, essence, on_top_of};
use crate::unit::Unit;
use doubt::Doubt;
use lead::Lead;
use paths::Paths;
pub(crate) use paths::{changed_behaviour, traced};
use schedule::Schedule;
use supply::Supplies;
use trials::{Confirmation, Trials};
use wider::WiderSuite;

/// The most candidates in one request. A smaller batch counts for as much, since a narrow backend
/// tends to serve a better model.
pub(crate) const BATCH: usize = 16;
/// The bug in a file of up to this size is mostly a slip, and in a larger one an oversight.
const SMALL_PROGRAM_BYTES: usize = 2400;
/// If the first run was stopped for its silence and this many candidates in a row time out too,
/// the suite is more likely slow than stuck.
const SLOW_SUITE_SIGN: usize = 12;
/// Timed-out candidates are tried again, for longer, in at most this share of the search's time.
const SECOND_CHANCE_SHARE: f64 = 0.1;
/// A candidate is not tested while its chance in a second is under this share of what sampling gives.
const LONG_SHOT: f64 = 0.5;
/// The numbers of failed runs after which a name that the original lacks is asked for again.
const SUPPLY_AGAIN_AFTER: [usize; 4] = [8, 24, 56, 120];
/// After a pass, waiting candidates that change less are tested for this long.
const TIME_FOR_SMALLER: Duration = Duration::from_secs(1);
/// After a pass, others that are wanted for comparison are sought for at least this long.
const TIME_FOR_RIVALS: Duration = Duration::from_secs(5);
/// After a doubtful pass, a better one is sought for at least this long.
const TIME_AFTER_DOUBT: Duration = Duration::from_secs(20);

#[derive(Clone)]
struct Candidate {
    target: Location,
    /// From the files on disk, so it includes the changes of its lead.
    changes: Vec<Change>,
    /// A guess at how likely it is to pass.
    chance: f64,
    /// The unit, if the model wrote all of it anew.
    rewritten: Option<Arc<Unit>>,
    /// Its time limit, as a multiple of the usual one.
    patience: u32,
    doubts: Vec<Doubt>,
}

/// What the requests in flight send back.
enum Arrival {
    Draft {
        draft: Draft,
        lead: Arc<Lead>,
        chance: f64,
        /// The model wrote all of the unit anew.
        is_rewrite: bool,
    },
    /// Imports or definitions for a name that was missing.
    Supplied(supply::Missing, Vec<String>),
    /// This many of the candidates that were asked for have ended.
    Ended(usize),
}

type Arrivals = BoxStream<'static, Result<Arrival, Problem>>;

enum Found {
    /// Best first, each with the run that confirmed it.
    Winners(Vec<(Candidate, TestRun)>),
    Flaky,
}

struct Search<'a> {
    guide: &'a Guide<'a>,
    baseline: &'a Baseline,
    trials: Trials<'a>,
    schedule: Schedule<'a>,
    supplies: Supplies,
    paths: Paths,
    wider: WiderSuite,
    arrivals: SelectAll<Arrivals>,
    /// Candidates that were asked for and have not ended.
    outstanding: usize,
    /// The likeliest is last.
    waiting: Vec<Candidate>,
    /// Tried beside another, and not yet looked at. The likeliest is last.
    tried: Vec<(Candidate, TestRun)>,
    seen: HashSet<Vec<Vec<u8>>>,
    timed_out: Vec<Candidate>,
    timeouts_in_a_row: usize,
    failed_runs: usize,
    began: Instant,
    second_chances: Duration,
}

impl Guide<'_> {
    async fn search(&self, baseline: &Baseline, wanted: usize) -> Result<Found, Problem> {
        let Some(trials) = Trials::new(self, baseline).await? else { return Ok(Found::Flaky) };
        let mut search = Search {
            guide: self,
            baseline,
            schedule: Schedule::new(self, baseline, &trials).await?,
            trials,
            supplies: Supplies::default(),
            paths: Paths::default(),
            wider: WiderSuite::of(baseline),
            arrivals: SelectAll::new(),
            outstanding: 0,
            waiting: Vec::new(),
            tried: Vec::new(),
            seen: HashSet::new(),
            timed_out: Vec::new(),
            timeouts_in_a_row: 0,
            failed_runs: 0,
            began: Instant::now(),
            second_chances: Duration::ZERO,
        };
        search.supply_missing_name(Vec::new(), &baseline.run).await;
        Box::pin(search.run(wanted)).await
    }
}

impl Search<'_> {
    async fn run(mut self, wanted: usize) -> Result<Found, Problem> {
        let mut winners: Vec<(Candidate, TestRun)> = Vec::new();
        let (mut deadline, mut doubtful) = (self.guide.deadline, Vec::new());
        while winners.len() < wanted && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let Some((candidate, run)) = self.next_trial().await? else { break };
            let passing = match run.passed() {
                true if wanted == 1 => self.with_smaller_rivals(candidate).await?,
                true => vec![candidate],
                false if self.learn_from(candidate, &run).await? => Vec::new(),
                false => break,
            };
            for mut candidate in passing {
                match self.trials.confirm(&mut candidate).await? {
                    Confirmation::Flaky => return Ok(Found::Flaky),
                    Confirmation::Rejected(verdict) => self.announce(&candidate, verdict),
                    Confirmation::Incomplete(run) => self.follow(candidate, &run, true).await?,
                    Confirmation::Passed(run) => {
                        candidate.doubts = self.doubts(&candidate.changes).await?;
                        if let Some(doubt) = candidate.doubts.iter().find(|it| it.is_grave()) {
                            self.announce(&candidate, TrialResult::Dishonest);
                            self.schedule.findings.refused(&candidate.changes, doubt.clone());
                            continue;
                        }
                        if !candidate.doubts.is_empty() {
                            self.announce(&candidate, TrialResult::Improved);
                            self.schedule.findings.got_furthest(&candidate.changes);
                            deadline = Some(self.at_most(deadline, TIME_AFTER_DOUBT));
                            doubtful.push((candidate, run));
                            continue;
                        }
                        self.announce(&candidate, TrialResult::Passed);
                        self.trials.announce(&run);
                        deadline = Some(self.at_most(deadline, TIME_FOR_RIVALS));
                        if winners.iter().all(|(known, _)| known.changes != candidate.changes) {
                            winners.push((candidate, run));
                        }
                        break;
                    }
                }
            }
        }
        let least_doubtful = doubtful.into_iter().min_by_key(|(it, _)| it.doubts.len());
        if let Some((candidate, run)) = least_doubtful.filter(|_| winners.is_empty()) {
            self.announce(&candidate, TrialResult::Passed);
            self.trials.announce(&run);
            winners.push((candidate, run));
        }
        winners.sort_by_cached_key(|(winner, _)| winner.size());
        Ok(Found::Winners(winners))
    }

    async fn doubts(&mut self, changes: &[Change]) -> Result<Vec<Doubt>, Problem> {
        let test = self.schedule.original.test.as_deref().unwrap_or_default();
        let mut doubts: Vec<_> = changes.iter().flat_map(|it| doubt::in_text(it, test)).collect();
        doubts.extend(self.wider.doubt(self.guide, changes).await?);
        if !doubts.iter().any(Doubt::is_grave) {
            let is_doubted = !doubts.is_empty();
            doubts.extend(self.paths.doubts(self.guide, self.baseline, changes, is_doubted).await?);
        }
        Ok(doubts)
    }

    /// The earlier of `deadline` and a time that is as long again as the search so far, or `least`.
    fn at_most(&self, deadline: Option<Instant>, least: Duration) -> Instant {
        // What has been found must still be applied within the time limit.
        let most = self.guide.ticket.time_left().map_or(Duration::MAX, |left| left / 2);
        let enough = Instant::now() + self.began.elapsed().max(least).min(most);
        deadline.map_or(enough, |earlier| earlier.min(enough))
    }

    async fn next_trial(&mut self) -> Result<Option<(Candidate, TestRun)>, Problem> {
        if self.tried.is_empty() {
            let Some(first) = self.next_candidate().await? else { return Ok(None) };
            let others = self.trials.lanes(self.outstanding > 0) - 1;
            let others = self.waiting.split_off(self.waiting.len().saturating_sub(others));
            let candidates = [others, vec![first]].concat();
            let runs = self.trials.try_quickly(&candidates).await?;
            self.tried.extend(candidates.into_iter().zip(runs));
        }
        Ok(self.tried.pop())
    }

    /// Keeps the model busy, unless testing what has come is the better use of the machine.
    async fn next_candidate(&mut self) -> Result<Option<Candidate>, Problem> {
        loop {
            while let Some(Some(arrival)) = self.arrivals.next().now_or_never() {
                self.receive(arrival?).await;
            }
            let seconds = self.trials.usual_time().as_secs_f64();
            let to_beat = self.waiting.last().map_or(0.0, |best| best.chance / seconds);
            let width = self.schedule.width();
            while self.outstanding < width.saturating_sub(BATCH / 2).max(width / 2 + 3)
                && let Some((count, arrivals)) = self.schedule.next(seconds, to_beat)
            {
                self.outstanding += count;
                self.arrivals.push(arrivals);
            }
            // Tests take processor time from the model, so a long shot waits for leaner times.
            let is_worth_it = to_beat >= self.schedule.going_rate * LONG_SHOT;
            let best = |search: &mut Self| search.waiting.pop_if(|_| is_worth_it);
            if let Some(candidate) = self.second_chance().or_else(|| best(self)) {
                return Ok(Some(candidate));
            }
            match self.arrivals.next().await {
                Some(arrival) => self.receive(arrival?).await,
                None => return Ok(None),
            }
        }
    }

    async fn receive(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Ended(count) => self.outstanding -= count,
            Arrival::Supplied(missing, snippets) => {
                let completed = self.supplies.receive(missing, snippets);
                completed.into_iter().for_each(|candidate| self.enqueue(candidate));
            }
            Arrival::Draft { draft, lead, chance, is_rewrite } => {
                let target = draft.unit.location();
                match draft.change() {
                    Err(verdict) => self.guide.announce(&target, verdict),
                    Ok(change) if adds_exit(&change) => {
                        self.guide.announce(&target, TrialResult::Dishonest)
                    }
                    Ok(change) if draft.unit.loses_documentation(&change) => {
                        self.guide.announce(&target, TrialResult::Malformed)
                    }
                    Ok(change) if let Some(name) = unknown_name(&change) => {
                        self.guide.announce(&target, TrialResult::Malformed);
                        if is_rewrite {
                            let missing = (name, change.path.clone());
                            self.supply(on_top_of(&lead.changes, change), missing).await;
                        }
                    }
                    Ok(change) => self.enqueue(Candidate {
                        target,
                        changes: on_top_of(&lead.changes, change),
                        chance,
                        rewritten: is_rewrite.then_some(draft.unit),
                        patience: 1,
                        doubts: Vec::new(),
                    }),
                }
            }
        }
    }

    fn enqueue(&mut self, candidate: Candidate) {
        let is_new = candidate.changes.iter().any(|it| essence(&it.after) != essence(&it.before))
            && self.seen.insert(candidate.changes.iter().map(|it| essence(&it.after)).collect());
        if is_new {
            let at = self.waiting.partition_point(|other| other.chance < candidate.chance);
            self.waiting.insert(at, candidate);
        } else {
            self.announce(&candidate, TrialResult::Duplicate);
        }
    }

    /// A right candidate can be slower than the first run, which may have failed at once.
    fn second_chance(&mut self) -> Option<Candidate> {
        let index = (0..self.timed_out.len()).min_by_key(|&at| self.timed_out[at].patience)?;
        let limit = self.trials.limit(&self.timed_out[index]);
        let affordable =
            self.second_chances + limit <= self.began.elapsed().mul_f64(SECOND_CHANCE_SHARE);
        affordable.then(|| {
            self.second_chances += limit;
            self.timed_out.remove(index)
        })
    }

    /// `passed` and the waiting candidates that pass with a smaller change, smallest first.
    async fn with_smaller_rivals(&mut self, passed: Candidate) -> Result<Vec<Candidate>, Problem> {
        let (size, began) = (passed.size(), Instant::now());
        let mut passing = vec![passed];
        while began.elapsed() + self.trials.usual_time() < TIME_FOR_SMALLER
            && let Some(at) = self.waiting.iter().rposition(|it| it.size() < size * 2 / 3)
        {
            let rival = self.waiting.remove(at);
            if self.trials.try_quickly(std::slice::from_ref(&rival)).await?[0].passed() {
                passing.push(rival);
            } else {
                self.announce(&rival, TrialResult::Failed);
            }
        }
        passing.sort_by_cached_key(Candidate::size);
        Ok(passing)
    }

    /// Takes in a failed run. False if the search should stop, because the suite seems to be slow.
    async fn learn_from(&mut self, candidate: Candidate, run: &TestRun) -> Result<bool, Problem> {
        if !run.finished() {
            self.announce(&candidate, TrialResult::TimedOut);
            self.timed_out.push(Candidate { patience: candidate.patience * 4, ..candidate });
            self.timeouts_in_a_row += 1;
            let is_slow = self.baseline.run.ending == Ending::Stalled
                && self.timeouts_in_a_row >= SLOW_SUITE_SIGN;
            return Ok(!is_slow);
        }
        (self.timeouts_in_a_row, self.failed_runs) = (0, self.failed_runs + 1);
        let original = &self.baseline.run;
        if SUPPLY_AGAIN_AFTER.contains(&self.failed_runs)
            && original.report.undefined_name(self.guide.ticket.workspace()).is_some()
        {
            self.supplies.forget_answers();
            self.supply_missing_name(Vec::new(), original).await;
        }
        if candidate.rewritten.is_some() {
            self.supply_missing_name(candidate.changes.clone(), run).await;
        }
        self.follow(candidate, run, false).await?;
        Ok(true)
    }

    /// Makes a lead of a candidate that failed, if it got far enough.
    async fn follow(
        &mut self,
        candidate: Candidate,
        run: &TestRun,
        is_whole_suite: bool,
    ) -> Result<(), Problem> {
        let progress = self.trials.progress(run, is_whole_suite);
        self.schedule.findings.tried(&candidate.changes, progress.is_some());
        if let [change] = &candidate.changes[..]
            && let Some(echo) = echo::echo(change)
        {
            let chance = if progress.is_some() { 0.5 } else { candidate.chance * 0.1 };
            self.enqueue(Candidate {
                changes: vec![echo],
                chance,
                rewritten: None,
                ..candidate.clone()
            });
        }
        // Bugs in two files are often found apart, each by a candidate that mends some of the tests.
        if progress.is_some_and(|progress| progress.mended > 0) {
            let best = self.guide.ticket.partial_fix();
            if best.iter().all(|ours| candidate.changes.iter().all(|it| it.path != ours.path))
                && !best.is_empty()
            {
                let changes = [best, candidate.changes.clone()].concat();
                self.enqueue(Candidate {
                    changes,
                    chance: 0.5,
                    rewritten: None,
                    ..candidate.clone()
                });
            }
        }
        let is_best = self.schedule.follow(&self.trials, &candidate, run, progress).await?;
        self.announce(
            &candidate,
            if is_best { TrialResult::Improved } else { TrialResult::Failed },
        );
        if is_best {
            self.schedule.findings.got_furthest(&candidate.changes);
            self.supply_missing_name(candidate.changes, run).await;
        }
        Ok(())
    }

    /// If `run` misses a name, has an import or a definition for it added to `changes`.
    async fn supply_missing_name(&mut self, changes: Vec<Change>, run: &TestRun) {
        if let Some(missing) = run.report.undefined_name(self.guide.ticket.workspace()) {
            self.supply(changes, missing).await;
        }
    }

    async fn supply(&mut self, changes: Vec<Change>, missing: supply::Missing) {
        let (completed, request) = self.supplies.complete(self.guide, changes, missing).await;
        completed.into_iter().for_each(|candidate| self.enqueue(candidate));
        if let Some(request) = request {
            // It is answered soonest if it has the model to itself.
            self.outstanding += self.guide.batch_size();
            let ended = Ok(Arrival::Ended(self.guide.batch_size()));
            self.arrivals.push(request.chain(futures_util::stream::iter([ended])).boxed());
        }
    }

    fn announce(&self, candidate: &Candidate, verdict: TrialResult) {
        self.guide.announce(&candidate.target, verdict);
    }
}

impl Candidate {
    /// The bytes on the lines that it adds and removes.
    fn size(&self) -> usize {
        let size = |change: &Change| -> usize {
            let diff = change.diff();
            diff.lines().skip(2).filter(|line| line.starts_with(['+', '-'])).map(str::len).sum()
        };
        self.changes.iter().map(size).sum()
    }
}
