//! What follows when one way of working fails: a fresh attempt, or the other way.

use std::sync::atomic::Ordering;

use smidge_guided::Finding;
use smidge_protocol::{Mode, Permissions, Problem, Stop};
use smidge_tools::{Baseline, TestRun, clip_middle, problem};
use smidge_workspace::history::Aside;

use crate::route::{Chosen, Route};
use crate::run::{Ending, Run};
use crate::{PROMPTS, tool_loop};

const NEAREST_BYTES: usize = 900;

/// What earlier tries leave to be settled, however the work ends.
#[derive(Default)]
pub(crate) struct Earlier {
    iterations: usize,
    /// The tool loop's changes and their test run, while a search tries to do without them.
    displaced: Option<(Aside, TestRun)>,
    /// Why guided work was stuck, while the tool loop goes on from there.
    pub stuck: Option<String>,
}

impl Run<'_> {
    /// Works on the task until an attempt passes or none is left. The last one's changes stay.
    pub(crate) async fn make_attempts(
        &mut self,
        route: &Route,
        task: &str,
    ) -> Result<Ending, Problem> {
        let &Route { ref chosen, mode, intent } = route;
        let (settings, events) = (self.bench.toolkit().settings(), self.bench.events());
        let mut attempts = settings.attempts;
        if attempts > 1 && self.baseline.is_none() {
            events
                .notice("there is no test to pick an attempt by, so only one is made; add --test");
            attempts = 1;
        }
        let (baseline, opening) = (self.baseline.clone(), self.conversation.messages().to_vec());
        let mut attempt = 1;
        let mut ending = loop {
            let ending = match mode {
                Mode::Guided => self.guided(chosen, task, intent).await?,
                _ => tool_loop::run(self, chosen, None).await?,
            };
            let has_failed = matches!(ending.stop, Stop::GaveUp | Stop::Stalled | Stop::MaxTurns);
            // A commit cannot be taken back, so no later attempt would start afresh.
            let is_last = attempt == attempts || self.bench.has_committed();
            if !has_failed || is_last || self.bench.set_aside().await?.is_none() {
                break ending;
            }
            attempt += 1;
            let why = ending.summary.lines().next().unwrap_or_default();
            events.notice(
                self.bench.redact(&format!("attempt {attempt} of {attempts}. Before: {why}")),
            );
            self.conversation.restart(opening.clone())?;
            self.last_test = baseline.as_ref().map(|baseline| baseline.run.clone());
            self.baseline.clone_from(&baseline);
            self.count_afresh();
        };

        let may_search = (settings.mode, mode) == (Mode::Auto, Mode::Tools)
            && settings.permissions != Some(Permissions::ReadOnly);
        if let Some(failing) = baseline.filter(|baseline| !baseline.run.passed())
            && may_search
            && ending.stop == Stop::Stalled
        {
            ending = self.hand_over(chosen, failing, ending).await?;
        }
        if attempts > 1 {
            ending.summary += &format!("\nThat was attempt {attempt} of {attempts}.");
        }
        Ok(ending)
    }

    /// Runs the tool loop after guided work got stuck, on what that has learned.
    pub(crate) async fn go_on_with_tools(
        &mut self,
        chosen: &Chosen,
        reason: String,
    ) -> Result<Ending, Problem> {
        self.bench.events().notice("guided work is stuck, so the tool loop goes on");
        let count = self.iterations.load(Ordering::Relaxed).to_string();
        let nearest = clip_middle(&self.diff(&self.bench.partial_fix()), NEAREST_BYTES);
        let learned = match () {
            () if !self.has_failing_baseline() => PROMPTS.fill("step_failed", &[]),
            () if nearest.is_empty() => PROMPTS.fill("search_failed", &[("count", &count)]),
            () => PROMPTS.fill("search_got_near", &[("count", &count), ("diff", &nearest)]),
        };
        self.count_afresh();
        self.earlier.stuck = Some(reason);
        tool_loop::run(self, chosen, Some(&learned)).await
    }

    /// Searches for a fix after the tool loop has stalled: on top of its changes if the tests show
    /// them to help, and otherwise without them.
    async fn hand_over(
        &mut self,
        chosen: &Chosen,
        mut failing: Baseline,
        stalled: Ending,
    ) -> Result<Ending, Problem> {
        if self.judge().await?.is_none() {
            return Ok(Ending::done("The model stalled, but its work was done by then."));
        }
        let Some(reached) = self.last_test.clone() else { return Ok(stalled) };
        self.bench.events().notice("the tool loop has stalled, so guided search takes over");
        let changes = self.bench.changes()?;
        if self.gets_further(&failing.run, &reached)
            && failing.objection(&changes, &reached).is_none()
        {
            failing.run = reached;
        } else if !changes.is_empty() {
            let Some(aside) = self.bench.set_aside().await? else { return Ok(stalled) };
            self.earlier.displaced = Some((aside, reached));
        }

        self.count_afresh();
        let ending = match self.guide(chosen).fix(&mut failing).await? {
            Some(Finding::Done { summary, test }) => {
                (self.earlier.displaced, self.last_test) = (None, test);
                // The search has just run the tests, but knows only of its own changes.
                self.bench.take_acted();
                match self.judge().await? {
                    None => Ending::done(summary),
                    Some(shortfall) => Ending::failed(Stop::GaveUp, shortfall.summary),
                }
            }
            _ => Ending::failed(
                if self.bench.is_unattended() { Stop::Unanswered } else { Stop::Stalled },
                format!("{}\nGuided search took over, and made no fix.", stalled.summary),
            ),
        };
        if self.earlier.displaced.is_none() {
            self.record_guided(&ending)?;
        }
        Ok(ending)
    }

    /// Each way of working counts its own iterations from one.
    fn count_afresh(&mut self) {
        self.earlier.iterations += self.iterations.swap(0, Ordering::Relaxed);
    }

    /// Call when the work has ended or been dropped. The way that went second leaves the files as it
    /// found them, unless it did some good.
    pub(crate) async fn settle_attempts(
        &mut self,
        ending: Result<Ending, Problem>,
    ) -> Result<Ending, Problem> {
        let Earlier { iterations, displaced, stuck } = std::mem::take(&mut self.earlier);
        self.iterations.fetch_add(iterations, Ordering::Relaxed);
        if let Some((aside, test)) = displaced {
            self.last_test = Some(test);
            self.bench.checkpoint().bring_back(aside).map_err(problem)?;
        }
        let Ending { stop, summary } = ending?;
        let Some(stuck) = stuck.filter(|_| !matches!(stop, Stop::Done | Stop::Cancelled)) else {
            return Ok(Ending { stop, summary });
        };
        let changes = self.bench.changes()?;
        let has_helped =
            self.baseline.as_ref().zip(self.last_test.as_ref()).is_some_and(|(old, new)| {
                self.gets_further(&old.run, new) && old.objection(&changes, new).is_none()
            });
        let is_untouched = changes.is_empty()
            || !has_helped
                && !self.bench.has_committed()
                && self.bench.set_aside().await?.is_some();
        if !is_untouched {
            return Ok(Ending { stop, summary });
        }
        self.last_test = self.baseline.as_ref().map(|baseline| baseline.run.clone());
        let summary = format!("{stuck}\nThe tool loop went on, and did no better. {summary}");
        Ok(Ending { stop, summary })
    }

    /// Whether the tests get further than `before`, or those that could not even be loaded now run.
    pub(crate) fn gets_further(&self, before: &TestRun, now: &TestRun) -> bool {
        let [old, new] = [before, now].map(|run| run.report.counts.unwrap_or_default());
        let command = self.baseline.as_ref().map_or("", |baseline| &baseline.command);
        now.passed()
            || now.progress_from(before, self.bench.workspace(), command).is_some()
            || old.passed == 0 && new.failed > old.failed.max(1)
    }
}
