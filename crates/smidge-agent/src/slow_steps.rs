//! What the tool loop does for a slow model, so that each of its few steps counts.

use smidge_guided::Intent;
use smidge_model::Request;
use smidge_protocol::Problem;
use smidge_tools::problem;
use smidge_workspace::Change;

use crate::route::Chosen;
use crate::run::Run;
use crate::{PROMPTS, route};

/// A repair begins with one guess at each of these, since a model left to itself repeats its first.
const TEMPERATURES: [f32; 5] = [0.2, 0.7, 0.8, 0.9, 1.0];

impl Run<'_> {
    fn is_red(&self) -> bool {
        self.baseline.as_ref().is_some_and(|baseline| {
            let last = self.last_test.as_ref().unwrap_or(&baseline.run);
            !last.passed() && !baseline.has_only_unrelated_failures(last)
        })
    }

    /// Whether the failing tests are all that the work is about, and no search has guessed at them.
    pub(crate) fn is_worth_guessing(&self) -> Result<bool, Problem> {
        Ok(self.is_slow
            && self.is_red()
            && self.earlier.stuck.is_none()
            && route::is_about_failing_tests(&self.request)
            && self.needs_call()?
            && !self.bench.seen_texts().is_empty())
    }

    /// Whether there is plainly work left that the model may do, so that words alone are no answer.
    pub(crate) fn needs_call(&self) -> Result<bool, Problem> {
        let is_undone = self.intent == Some(Intent::Change) && self.bench.changes()?.is_empty();
        let may_act = self.bench.may_write() && self.bench.refused().is_empty();
        Ok(may_act && self.intent != Some(Intent::Question) && (self.is_red() || is_undone))
    }

    /// Says how the reply at `turn` begins, and whether it is a guess at a wrong line.
    pub(crate) fn shape_step(
        &mut self,
        request: &mut Request,
        chosen: &Chosen,
        turn: usize,
    ) -> Result<(), Problem> {
        let may_guess = self.is_worth_guessing()?;
        let temperature = TEMPERATURES.get(turn - 1).copied().filter(|_| may_guess);
        self.is_guessing = temperature.is_some();
        let remark = match turn {
            _ if !self.is_guessing => "remark",
            1 => "first_guess",
            _ => "next_guess",
        };
        request.remark = PROMPTS.fill(remark, &[]);
        request.callee = self.is_guessing.then(|| "edit".to_owned());
        request.temperature = chosen.temperature.or(temperature);
        Ok(())
    }

    /// Runs the tests after a step, and says what came of it. A guess that gets no further goes back
    /// to the `earlier` changes, because a small model never undoes a wrong edit by itself.
    pub(crate) async fn try_step(&mut self, earlier: &[Change]) -> Result<String, Problem> {
        let before = self.last_test.clone().filter(|_| self.is_guessing);
        let Some(shortfall) = self.judge_by_tests().await? else {
            return Ok(PROMPTS.fill("passes_now", &[]));
        };
        let has_helped = |before: &_| {
            self.last_test
                .as_ref()
                .is_some_and(|now| !now.passed() && self.gets_further(before, now))
        };
        if before.as_ref().is_none_or(has_helped) {
            return Ok(shortfall.advice);
        }
        let mut back = self.bench.way_back(|_| true)?;
        for change in &mut back {
            if let Some(kept) = earlier.iter().find(|it| it.path == change.path) {
                change.after.clone_from(&kept.after);
            }
        }
        back.retain(|change| change.before != change.after);
        self.bench.apply(back).map_err(problem)?;
        self.bench.events().notice("that edit did not help, so it is taken back");
        self.last_test = before;
        Ok(PROMPTS.fill("taken_back", &[]))
    }
}
