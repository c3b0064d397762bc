//! What follows when one way of working fails: a fresh attempt, or the other way.

use std::sync::atomic::Ordering;

use smidge_guided::Finding;
use smidge_protocol::{Mode, Problem, Role, Stop};
use smidge_tools::{Intent, clip_middle, problem};
use smidge_verify::{Baseline, Claim, Shortfall, Verdict};

use crate::run::{Chosen, Earlier, Ending, Run};
use crate::{PROMPTS, tool_loop};

const NEAREST_BYTES: usize = 900;

impl Run<'_> {
    /// Works on the task until an attempt passes or none is left. The last one's changes stay.
    pub(crate) async fn make_attempts(
        &mut self,
        chosen: &Chosen,
        task: &str,
    ) -> Result<Ending, Problem> {
        let (settings, events) = (self.ticket.toolkit().settings(), self.ticket.events());
        let mut attempts = settings.attempts;
        if attempts > 1 && self.baseline.is_none() {
            events
                .notice("there is no test to pick an attempt by, so only one is made; add --test");
            attempts = 1;
        }
        let (baseline, opening) = (self.baseline.clone(), self.conversation.messages().to_vec());
        let mut attempt = 1;
        let mut ending = loop {
            let ending = self.attempt(chosen, task).await?;
            let has_failed = matches!(ending.stop, Stop::GaveUp | Stop::Stalled | Stop::MaxTurns);
            // A commit cannot be taken back, so no later attempt would start afresh.
            let is_last = attempt == attempts || self.ticket.has_committed();
            if !has_failed || is_last || self.ticket.set_aside().await?.is_none() {
                break ending;
            }
            attempt += 1;
            let why = ending.summary.lines().next().unwrap_or_default();
            events.notice(
                self.ticket.redact(&format!("attempt {attempt} of {attempts}. Before: {why}")),
            );
            self.conversation.restart(opening.clone())?;
            self.note_test(baseline.as_ref().map(|baseline| baseline.run.clone()));
            self.baseline.clone_from(&baseline);
            self.count_afresh();
        };

        let may_search = (settings.mode, chosen.mode) == (Mode::Auto, Mode::Tools)
            && matches!(self.ticket.intent(), Intent::Repair | Intent::Bug | Intent::Unclear)
            && self.ticket.may_write();
        let has_stalled = ending.stop == Stop::Stalled
            || ending.verdict == Some(Verdict::NotDone(Shortfall::Claimed(Claim::Failed)));
        if let Some(failing) = baseline.filter(|baseline| !baseline.run.passed())
            && may_search
            && has_stalled
        {
            ending = self.hand_over(chosen, failing, ending).await?;
        }
        let is_given_up = matches!(ending.stop, Stop::GaveUp | Stop::Stalled | Stop::MaxTurns);
        if is_given_up && self.models.has(Role::Fallback) && !self.ticket.ends_refused() {
            ending = Box::pin(self.fall_back(chosen, task, &ending.summary)).await?;
        }
        if attempts > 1 {
            ending.summary += &format!("\nThat was attempt {attempt} of {attempts}.");
        }
        Ok(ending)
    }

    /// Gives what one model has given up on to the user's fallback, with what was learned.
    async fn fall_back(
        &mut self,
        first: &Chosen,
        task: &str,
        why: &str,
    ) -> Result<Ending, Problem> {
        let second = &self.choose(Role::Fallback).await?;
        let [from, to] = [first, second].map(Chosen::name);
        self.ticket.events().notice(format!("{from} gave up, so the task goes to {to}"));
        let mut ending = match second.mode {
            Mode::Guided => self.attempt(second, task).await?,
            _ => {
                let learned = format!("{why}\n{}\n{}", self.ticket.findings(), self.learned());
                self.count_afresh();
                tool_loop::run(self, second, Some(&learned)).await?
            }
        };
        ending.summary += &format!(
            "\n{from} gave up, so the task, what it had tried and the files read since went to {to}."
        );
        Ok(ending)
    }

    pub(crate) async fn attempt(&mut self, chosen: &Chosen, task: &str) -> Result<Ending, Problem> {
        if chosen.mode != Mode::Guided {
            return Box::pin(tool_loop::run(self, chosen, None)).await;
        }
        match Box::pin(self.guided(chosen, task)).await? {
            Finding::Stuck(reason) if self.may_go_on(chosen) && !self.ticket.is_unattended() => {
                self.go_on_with_tools(chosen, reason).await
            }
            finding => self.end_guided(chosen, finding).await,
        }
    }

    /// Runs the tool loop after guided work got stuck, on what that has learned.
    async fn go_on_with_tools(
        &mut self,
        chosen: &Chosen,
        reason: String,
    ) -> Result<Ending, Problem> {
        self.ticket.events().notice("guided work is stuck, so the tool loop goes on");
        let learned = self.learned();
        self.count_afresh();
        self.earlier.stuck = Some(reason);
        tool_loop::run(self, chosen, Some(&learned)).await
    }

    /// What guided work has tried, for a model that goes on from there.
    fn learned(&self) -> String {
        let count = self.iterations.load(Ordering::Relaxed).to_string();
        let nearest = clip_middle(&self.diff(&self.ticket.partial_fix()), NEAREST_BYTES);
        match () {
            () if self.failing_baseline().is_none() => PROMPTS.fill("step_failed", &[]),
            () if nearest.is_empty() => PROMPTS.fill("search_failed", &[("count", &count)]),
            () => PROMPTS.fill("search_got_near", &[("count", &count), ("diff", &nearest)]),
        }
    }

    /// Searches for a fix after the tool loop has stalled: on top of its changes if the tests show
    /// them to help, and otherwise without them.
    async fn hand_over(
        &mut self,
        chosen: &Chosen,
        mut failing: Baseline,
        stalled: Ending,
    ) -> Result<Ending, Problem> {
        let judgment = self.judge(Claim::Done).await?;
        if judgment.is_done() {
            return Ok(judgment.into_ending("The model stalled, but its work was done by then."));
        }
        let Some(reached) = self.last_test().cloned() else { return Ok(stalled) };
        self.ticket.events().notice("the tool loop has stalled, so guided search takes over");
        let changes = self.ticket.changes()?;
        if self.gets_further(&failing.run, &reached)
            && failing.objection(&changes, &reached).is_none()
        {
            failing.run = reached;
        } else if !changes.is_empty() {
            let Some(aside) = self.ticket.set_aside().await? else { return Ok(stalled) };
            self.earlier.displaced = Some((aside, reached));
        }

        self.count_afresh();
        let ending = match self.guide(chosen).fix(&mut failing).await? {
            Some(Finding::Done { summary, test }) => {
                self.earlier.displaced = None;
                self.note_test(test);
                self.judge(Claim::Done).await?.into_ending(&summary)
            }
            _ => Ending::failed(
                if self.ticket.is_unattended() { Stop::Unanswered } else { Stop::Stalled },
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
            self.ticket.checkpoint().bring_back(aside).map_err(problem)?;
            self.note_test(Some(test));
        }
        let ending = ending?;
        let is_open =
            matches!(ending.verdict, Some(Verdict::NotDone(Shortfall::NeedsLeave { .. })));
        let is_settled =
            is_open || matches!(ending.stop, Stop::Done | Stop::Asked | Stop::Cancelled);
        let Some(stuck) = stuck.filter(|_| !is_settled) else { return Ok(ending) };
        let changes = self.ticket.changes()?;
        let has_helped = self.baseline.as_ref().zip(self.last_test()).is_some_and(|(old, new)| {
            !old.run.passed()
                && self.gets_further(&old.run, new)
                && old.objection(&changes, new).is_none()
        });
        let is_untouched = changes.is_empty()
            || !has_helped
                && !self.ticket.has_committed()
                && self.ticket.set_aside().await?.is_some();
        if !is_untouched {
            return Ok(ending);
        }
        self.note_test(self.baseline.as_ref().map(|baseline| baseline.run.clone()));
        let summary =
            format!("{stuck}\nThe tool loop went on, and did no better. {}", ending.summary);
        Ok(Ending { summary, ..ending })
    }
}
