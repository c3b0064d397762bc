//! Guided mode: a test of the model's own, a search for a fix, or a single step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use smidge_guided::{Finding, Guide, Intent};
use smidge_protocol::{Mode, Problem, Stop};
use smidge_tools::{Access, clip_middle, opens_with_git_order};

use crate::route::{self, Chosen};
use crate::run::{Ending, Run};

/// A search that something else may follow gets this share of the time left, or with no limit, this long.
const SEARCH_SHARE: f64 = 2.0 / 3.0;
const SEARCH_TIME: Duration = Duration::from_secs(300);

impl Run<'_> {
    pub(crate) fn guide(&self, chosen: &Chosen) -> Guide<'_> {
        Guide {
            bench: self.bench,
            model: Arc::clone(&chosen.model),
            meter: self.meter.clone(),
            max_requests: self.bench.toolkit().settings().max_turns,
            deadline: None,
            thinking_tokens: chosen.thinking_tokens,
            temperature: chosen.temperature,
            iterations: &self.iterations,
            standing: &self.standing,
        }
    }

    pub(crate) fn guide_within_share(&self, chosen: &Chosen) -> Guide<'_> {
        let now = Instant::now();
        let share = self.deadline.map_or(SEARCH_TIME, |end| (end - now).mul_f64(SEARCH_SHARE));
        Guide { deadline: Some(now + share), ..self.guide(chosen) }
    }

    /// The guide for a request's first way of working.
    pub(crate) fn first_guide(&self, chosen: &Chosen) -> Guide<'_> {
        if self.may_go_on(chosen) { self.guide_within_share(chosen) } else { self.guide(chosen) }
    }

    /// Whether the tool loop would go on where guided work is stuck.
    fn may_go_on(&self, chosen: &Chosen) -> bool {
        self.bench.toolkit().settings().mode == Mode::Auto
            && chosen.model.capabilities().drives_tools
    }

    pub(crate) async fn guided(
        &mut self,
        chosen: &Chosen,
        task: &str,
        intent: Option<Intent>,
    ) -> Result<Ending, Problem> {
        let by_own_test = self.test_then_fix(chosen, task, intent).await?;
        let (guide, mut baseline) = (self.first_guide(chosen), self.baseline.clone());
        let fixed = match baseline.as_mut().filter(|baseline| !baseline.run.passed()) {
            _ if by_own_test.is_some() => by_own_test,
            _ if intent == Some(Intent::Question) => None,
            Some(failing) if !opens_with_git_order(&self.request) => guide.fix(failing).await?,
            _ => None,
        };
        let finding = match fixed {
            Some(finding) => finding,
            None if baseline.as_ref().is_some_and(|it| it.run.passed())
                && route::is_about_failing_tests(&self.request) =>
            {
                Finding::GaveUp("The tests pass already, so there is no failure to fix.".into())
            }
            None => guide.step(task, intent, baseline.as_ref()).await?,
        };
        let finding = guide.polish(finding, task, baseline.as_ref()).await?;
        self.last_test = baseline.as_ref().map(|baseline| baseline.run.clone());
        self.baseline = baseline;
        self.refresh_test()?;
        let ending = match finding {
            Finding::GaveUp(reason) | Finding::Stuck(reason) if self.bench.is_unattended() => {
                Ending::failed(Stop::Unanswered, reason)
            }
            Finding::Stuck(reason) if self.may_go_on(chosen) => {
                if intent == Some(Intent::Question) && !self.bench.is_planning() {
                    self.bench.restrict(Access::Answer);
                }
                return self.go_on_with_tools(chosen, reason).await;
            }
            Finding::GaveUp(reason) | Finding::Stuck(reason) => {
                Ending::failed(Stop::GaveUp, reason)
            }
            Finding::Done { summary, test: Some(run) } => {
                self.last_test = Some(run);
                Ending::done(summary)
            }
            // A command may have changed files, so a pass from before it says nothing.
            Finding::Done { summary, test: None } => match self.judge().await? {
                None => Ending::done(summary),
                Some(shortfall) => {
                    Ending::failed(Stop::GaveUp, format!("{summary}\n{}", shortfall.summary))
                }
            },
        };
        let ending = self.follow_git_orders(chosen, intent, ending).await;
        self.record_guided(&ending)?;
        Ok(ending)
    }

    /// Guided work has no turns, so the conversation gets its result as one reply.
    pub(crate) fn record_guided(&mut self, ending: &Ending) -> Result<(), Problem> {
        let diff = clip_middle(&self.diff(&self.bench.changes()?), self.bench.output_bytes());
        self.record_reply(&format!("{}\n{diff}", ending.summary))
    }
}
