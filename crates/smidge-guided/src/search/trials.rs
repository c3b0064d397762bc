//! Runs the tests on candidates: quickly for each, and thoroughly for one that passes.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_join_all;
use similar::{Algorithm, DiffTag, capture_diff_slices};
use smidge_code::{Language, Suspect, adds_dead_code, focused_command, without_launcher};
use smidge_protocol::{Problem, TrialResult};
use smidge_tools::{Fork, Tester};
use smidge_verify::{Baseline, Progress, SLOW_SUITE, TestRun, limit_after, special_case};
use smidge_workspace::{Change, edit};
use tokio::time::timeout;

use super::Candidate;
use crate::Guide;

/// A suite that is quicker than this is always run whole.
const WORTH_FOCUSING: Duration = Duration::from_millis(250);
const FOCUSED_TESTS: usize = 6;
/// Readying a fork takes about as long as this many trials, and many searches need no more.
const TRIALS_BEFORE_FORKING: usize = 3;
const MAX_LANES: usize = 8;
/// What the tests are taken to need, if they have never been seen to finish.
const UNKNOWN_TIME: Duration = Duration::from_millis(200);
const TIME_FOR_SHRINKING: Duration = Duration::from_secs(2);
/// Among hundreds of candidates, a flaky test lets some pass twice. So the original and the winner
/// are run in turn, up to this often and for about this long.
const RECHECKS: (u32, Duration) = (3, Duration::from_millis(600));

pub(super) enum Confirmation {
    Passed(TestRun),
    /// It passes the focused tests and breaks nothing, but other tests still fail.
    Incomplete(TestRun),
    Rejected(TrialResult),
    /// The original passed, too.
    Flaky,
}

pub(super) struct Trials<'a> {
    guide: &'a Guide<'a>,
    baseline: &'a Baseline,
    whole: Tester<'a>,
    /// Runs some of the failing tests, if that is quicker.
    focused: Option<Tester<'a>>,
    focus: Vec<String>,
    /// The original code's run of the tests that each candidate gets.
    start: TestRun,
    usual_time: Duration,
    /// How many candidates have had that command.
    tried: usize,
    /// One for each candidate that is tried at the same time. `None` where there can be none.
    forks: Vec<Option<Fork<'a>>>,
}

impl<'a> Trials<'a> {
    /// Runs the failure a second time. `None` if it is gone.
    pub(super) async fn new(
        guide: &'a Guide<'a>,
        baseline: &'a Baseline,
    ) -> Result<Option<Self>, Problem> {
        let (whole, start) = (guide.ticket.tester(&baseline.command), baseline.run.clone());
        let mut trials = Self {
            guide,
            baseline,
            whole,
            focused: None,
            focus: Vec::new(),
            start,
            usual_time: UNKNOWN_TIME,
            tried: 0,
            forks: Vec::new(),
        };
        if !baseline.run.finished() {
            return Ok(Some(trials));
        }
        if !trials.focus_on(&baseline.run).await? {
            trials.start = trials.whole.run_unannounced(None).await?;
            trials.usual_time = trials.start.elapsed;
        }
        Ok((!trials.is_pass(&trials.start)).then_some(trials))
    }

    /// Adds some of the tests that fail in `run` to those that each candidate gets, if the runner
    /// can be told so.
    async fn focus_on(&mut self, run: &TestRun) -> Result<bool, Problem> {
        let unrelated = self.baseline.unrelated();
        let mut failing = run.report.failing.clone();
        failing.retain(|test| !unrelated.contains(test) && !self.focus.contains(test));
        let sample = failing.iter().step_by(failing.len().div_ceil(FOCUSED_TESTS).max(1));
        let focus: Vec<_> = self.focus.iter().chain(sample).cloned().collect();
        let is_useful = self.baseline.run.elapsed > WORTH_FOCUSING || !unrelated.is_empty();
        let (workspace, whole) = (self.guide.ticket.workspace(), &self.baseline.command);
        let direct = without_launcher(workspace, whole).unwrap_or_else(|| whole.clone());
        let focused = |command| focused_command(command, &focus).filter(|_| is_useful);
        let lean = |command: &str| run.report.lean_command(workspace, command, &run.output);
        let mut forms = match focused(&direct) {
            Some(command) => vec![lean(&command), Some(command), focused(whole)],
            None if self.focused.is_none() && unrelated.is_empty() => {
                vec![lean(&direct), Some(direct)]
            }
            None => Vec::new(),
        };
        forms.dedup();

        for command in forms.into_iter().flatten().filter(|command| command != whole) {
            let tester = self.whole.with_command(command.clone());
            let start = tester.try_within(limit_after(self.baseline.run.elapsed)).await?;
            // A test may fail only in the company of others, and the runner may take no such option.
            let original = &self.baseline.run;
            let fails_alike = |test: &String| {
                start.report.failing.contains(test) == original.report.failing.contains(test)
            };
            if start.finished()
                && focus.iter().all(fails_alike)
                && (!focus.is_empty() || start.fails_as(original, workspace, whole))
            {
                self.guide
                    .ticket
                    .events()
                    .decision(format!("candidates are tested with: {command}"));
                self.focus = focus;
                self.test_with(Some(tester), start);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn test_with(&mut self, focused: Option<Tester<'a>>, start: TestRun) {
        (self.focused, self.usual_time, self.start) = (focused, start.elapsed, start);
        (self.tried, self.forks) = (0, Vec::new());
    }

    /// What a trial takes.
    pub(super) fn usual_time(&self) -> Duration {
        self.forks.iter().flatten().next().map_or(self.usual_time, Fork::usual_time)
    }

    /// How many candidates to try at once. A model on this machine has first call on its cores.
    pub(super) fn lanes(&self, is_model_busy: bool) -> usize {
        let is_crowded = is_model_busy && self.guide.model.capabilities().host.is_none();
        if is_crowded || self.tried <= TRIALS_BEFORE_FORKING || !self.whole.runs_side_by_side() {
            return 1;
        }
        std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_LANES))
    }

    pub(super) fn limit(&self, candidate: &Candidate) -> Duration {
        limit_after(self.usual_time()) * candidate.patience
    }

    /// Tries all of `candidates` at once.
    pub(super) async fn try_quickly(
        &mut self,
        candidates: &[Candidate],
    ) -> Result<Vec<TestRun>, Problem> {
        let quick = self.quick().clone();
        while self.forks.len() < candidates.len() && self.tried >= TRIALS_BEFORE_FORKING {
            let may_work = self.start.finished() && self.forks.iter().all(Option::is_some);
            let fork = if may_work { Box::pin(quick.fork(&self.start)).await } else { None };
            if fork.is_some() && self.forks.is_empty() {
                self.guide.ticket.events().decision("candidates are tested in forks of the runner");
            }
            self.forks.push(fork);
        }
        self.tried += candidates.len();

        let (limit, quick) = (limit_after(self.usual_time), &quick);
        let forks = self.forks.iter_mut().map(Some).chain(std::iter::repeat_with(|| None));
        let trials: Vec<_> = candidates
            .iter()
            .zip(forks)
            .map(|(candidate, fork)| try_one(quick, fork, candidate, limit))
            .collect();
        let runs = try_join_all(trials).await?;
        // Code that builds takes longer to test than a first run that stopped at a compiler error.
        for run in runs.iter().filter(|run| run.finished() && run.report.counts.is_some()) {
            if self.start.report.counts.is_none() {
                self.usual_time = self.usual_time.max(run.elapsed / 2);
            }
        }
        Ok(runs)
    }

    /// The suspects of the original code, or of the code with `changes` whose tests gave `run`.
    pub(super) async fn suspects(
        &self,
        lead: Option<(&[Change], &TestRun)>,
    ) -> Result<Vec<Suspect>, Problem> {
        let task = &self.baseline.task;
        match lead {
            Some((changes, run)) => self.quick().with_changes(changes).suspects(task, run).await,
            // The tests that pass help to clear the code that they run.
            None if self.baseline.run.elapsed < SLOW_SUITE
                && self.baseline.unrelated().is_empty() =>
            {
                self.whole.suspects(task, &self.baseline.run).await
            }
            None => self.quick().suspects(task, &self.start).await,
        }
    }

    /// The original code's failure.
    pub(super) fn start(&self) -> &TestRun {
        &self.start
    }

    /// `None` if the run is no better than the original's.
    pub(super) fn progress(&self, run: &TestRun, is_whole_suite: bool) -> Option<Progress> {
        let before = if is_whole_suite { &self.baseline.run } else { &self.start };
        run.progress_from(before, self.guide.ticket.workspace(), &self.baseline.command)
    }

    /// Decides on a candidate that has passed once. It may be given its comments back, and shrunk.
    pub(super) async fn confirm(
        &mut self,
        candidate: &mut Candidate,
    ) -> Result<Confirmation, Problem> {
        if self.special_cases(&candidate.changes) || candidate.changes.iter().any(adds_dead_code) {
            return Ok(Confirmation::Rejected(TrialResult::Dishonest));
        }
        candidate.changes.iter_mut().for_each(restore_comments);
        // It may loop for ever in a test that it has not met yet.
        let limit = limit_after(self.baseline.run.elapsed.max(SLOW_SUITE / 4)) * candidate.patience;
        // The user may have edited other files since the search began.
        let whole =
            self.guide.ticket.tester(&self.baseline.command).with_changes(&candidate.changes);
        let run = timeout(limit, whole.run_unannounced(None)).await.ok().transpose()?;
        let Some(run) = run.filter(TestRun::finished) else {
            return Ok(Confirmation::Rejected(TrialResult::TimedOut));
        };
        if self.baseline.objection(&candidate.changes, &run).is_some() {
            return Ok(Confirmation::Rejected(TrialResult::Dishonest));
        }
        if !self.is_pass(&run) {
            if self.focused.is_some() && !self.focus_on(&run).await? {
                self.test_with(None, self.baseline.run.clone());
            }
            return Ok(match run.has_broken(&self.baseline.run) {
                true => Confirmation::Rejected(TrialResult::Failed),
                false => Confirmation::Incomplete(run),
            });
        }
        let run = self.shrink(candidate, run).await?;

        let rounds = RECHECKS.1.div_duration_f64(self.usual_time * 2) as u32;
        for round in 0..rounds.clamp(1, RECHECKS.0) {
            let is_cheap =
                self.start.finished() && (round < rounds || self.usual_time < SLOW_SUITE);
            let limit = limit_after(self.usual_time) * candidate.patience;
            if is_cheap && self.quick().try_within(limit).await?.passed() {
                return Ok(Confirmation::Flaky);
            }
            let again = self.quick().with_changes(&candidate.changes);
            if round < rounds && !self.is_pass(&again.try_within(limit_after(run.elapsed)).await?) {
                return Ok(Confirmation::Rejected(TrialResult::Failed));
            }
        }
        Ok(Confirmation::Passed(run))
    }

    /// Tells the user of the run that confirmed a candidate.
    pub(super) fn announce(&self, run: &TestRun) {
        self.whole.announce(run);
    }

    /// Takes back each part of a passing change that the whole suite can do without.
    async fn shrink(
        &self,
        candidate: &mut Candidate,
        mut run: TestRun,
    ) -> Result<TestRun, Problem> {
        let mut time_left = TIME_FOR_SHRINKING;
        for file in 0..candidate.changes.len() {
            let mut hunk = 0;
            while let Some(left) = time_left.checked_sub(run.elapsed)
                && let Some(smaller) = without_hunk(&candidate.changes, file, hunk)
            {
                time_left = left;
                let smaller_run =
                    self.whole.with_changes(&smaller).try_within(limit_after(run.elapsed)).await?;
                if self.is_pass(&smaller_run)
                    && self.baseline.objection(&smaller, &smaller_run).is_none()
                {
                    (candidate.changes, run) = (smaller, smaller_run);
                } else {
                    hunk += 1;
                }
            }
        }
        candidate.changes.retain(|change| change.before != change.after);
        Ok(run)
    }

    pub(super) fn special_cases(&self, changes: &[Change]) -> bool {
        let workspace = self.guide.ticket.workspace();
        let places = self.baseline.run.report.places_in_tests(workspace, &self.baseline.command);
        let files: BTreeSet<_> = places.into_iter().map(|(path, _)| path).collect();
        let tests: Vec<_> = files.iter().flat_map(|path| workspace.read(path)).flatten().collect();
        special_case(changes, &edit::decode(&tests), &self.baseline.request).is_some()
    }

    fn is_pass(&self, run: &TestRun) -> bool {
        run.passed() || self.baseline.has_only_unrelated_failures(run)
    }

    fn quick(&self) -> &Tester<'a> {
        self.focused.as_ref().unwrap_or(&self.whole)
    }
}

async fn try_one(
    tester: &Tester<'_>,
    fork: Option<&mut Option<Fork<'_>>>,
    Candidate { changes, patience, .. }: &Candidate,
    limit: Duration,
) -> Result<TestRun, Problem> {
    if let Some(lane) = fork
        && let Some(fork) = lane
    {
        match fork.try_out(changes, *patience).await {
            Ok(Some(run)) => return Ok(run),
            Ok(None) => {}
            Err(_) => *lane = None,
        }
    }
    tester.with_changes(changes).try_within(limit * *patience).await
}

fn restore_comments(change: &mut Change) {
    if let (Some(language), Some(before), Some(after)) =
        (Language::of(&change.path), &change.before, &mut change.after)
    {
        *after = language.restore_comments(before, after);
    }
}

/// `changes` with one hunk of one file taken back, unless there is no such hunk or no other.
fn without_hunk(changes: &[Change], file: usize, hunk: usize) -> Option<Vec<Change>> {
    let Change { before, after, .. } = &changes[file];
    let [old, new] = [before.as_deref()?, after.as_deref()?]
        .map(|side| side.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let diff = capture_diff_slices(Algorithm::Myers, &old, &new);
    let unwanted = diff.iter().filter(|op| op.tag() != DiffTag::Equal).nth(hunk)?;
    let (start, end) = (unwanted.new_range().start, unwanted.new_range().end);
    let mut smaller = changes.to_vec();
    smaller[file].after =
        Some([&new[..start], &old[unwanted.old_range()], &new[end..]].concat().concat());
    smaller.iter().any(|change| change.before != change.after).then_some(smaller)
}
