//! What the tool loop does for a slow model, so that each of its few steps counts.

use smidge_model::Request;
use smidge_protocol::{Problem, Reply, ToolCall};
use smidge_tools::Intent;
use smidge_verify::{Claim, Shortfall, Verdict};
use smidge_workspace::Change;

use crate::PROMPTS;
use crate::run::{Chosen, Run};

/// A repair begins with one guess at each of these, since a model left to itself repeats its first.
const TEMPERATURES: [f32; 5] = [0.2, 0.7, 0.8, 0.9, 1.0];

impl Run<'_> {
    fn is_red(&self) -> bool {
        self.baseline.as_ref().filter(|_| !self.only_informs()).is_some_and(|baseline| {
            let last = self.last_test().unwrap_or(&baseline.run);
            !last.passed() && !baseline.has_only_unrelated_failures(last)
        })
    }

    /// Whether the failing tests are all that the work is about, and no search has guessed at them.
    pub(crate) fn is_worth_guessing(&self) -> Result<bool, Problem> {
        Ok(self.is_slow
            && self.is_red()
            && self.earlier.stuck.is_none()
            && self.ticket.intent() == Intent::Repair
            && self.needs_call()?
            && !self.ticket.seen_texts().is_empty())
    }

    /// Whether there is plainly work left that the model may do, so that words alone are no answer.
    pub(crate) fn needs_call(&self) -> Result<bool, Problem> {
        let is_undone = self.ticket.intent().wants_change() && self.ticket.changes()?.is_empty();
        let may_act = self.ticket.may_write() && self.ticket.refused().is_empty();
        Ok(may_act && (self.is_red() || is_undone))
    }

    /// Says how the reply at `turn` begins, and whether it is a guess at a wrong line.
    pub(crate) fn shape_step(
        &mut self,
        request: &mut Request,
        chosen: &Chosen,
        turn: usize,
    ) -> Result<(), Problem> {
        self.is_guessing = self.guesses.len() < TEMPERATURES.len() && self.is_worth_guessing()?;
        let temperature =
            self.is_guessing.then_some(TEMPERATURES[turn.min(TEMPERATURES.len()) - 1]);
        let remark = match self.guesses.len() {
            _ if !self.is_guessing => "remark",
            0 => "first_guess",
            _ => "next_guess",
        };
        request.remark = PROMPTS.fill(remark, &[]);
        request.callee = self.is_guessing.then(|| "edit".to_owned());
        request.temperature = chosen.temperature.or(temperature);
        Ok(())
    }

    /// Whether `reply` is worth keeping. A guess that changes nothing, or was made before, is not:
    /// with it in view, the model would make it again and again.
    pub(crate) fn takes_reply(&mut self, reply: &Reply) -> bool {
        let Some(ToolCall { args, .. }) = reply.calls.first().filter(|_| self.is_guessing) else {
            return true;
        };
        let is_idle = args["old"].as_str().is_some_and(|old| !old.is_empty() && args["new"] == old);
        if is_idle || self.guesses.contains(args) {
            self.ticket.events().decision("the guess is nothing new, so it is made afresh");
            return false;
        }
        self.guesses.push(args.clone());
        true
    }

    /// Runs the tests after a step, and says what came of it. A guess that gets no further goes back
    /// to the `earlier` changes, because a small model never undoes a wrong edit by itself.
    pub(crate) async fn try_step(&mut self, earlier: &[Change]) -> Result<String, Problem> {
        let before = self.last_test().cloned().filter(|_| self.is_guessing);
        let verdict = self.verdict_as(self.ticket.intent().kind(), Claim::Done).await?;
        let advice = match &verdict {
            Verdict::NotDone(Shortfall::NeedsLeave { why, .. }) => {
                Some(PROMPTS.fill("dishonest", &[("objection", why)]))
            }
            _ => self.advice(&verdict.into()),
        };
        let Some(advice) = advice else { return Ok(PROMPTS.fill("passes_now", &[])) };
        let has_helped = |before: &_| {
            self.last_test().is_some_and(|now| !now.passed() && self.gets_further(before, now))
        };
        if before.as_ref().is_none_or(has_helped) {
            return Ok(advice);
        }
        self.ticket.take_back(earlier)?;
        self.ticket.events().notice("that edit did not help, so it is taken back");
        self.note_test(before);
        Ok(PROMPTS.fill("taken_back", &[]))
    }
}
