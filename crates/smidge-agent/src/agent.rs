//! One conversation, and the frame around each task in it: limits, cancelling and the result.

use std::time::Instant;

use smidge_guided::Intent;
use smidge_protocol::{Event, Outcome, Plan, Problem, Stop, Usage};
use smidge_session::Session;
use smidge_tools::{Access, TestRun, Toolkit};
use tokio_util::sync::CancellationToken;

use crate::conversation::Conversation;
use crate::plan::{self, Ruling};
use crate::run::{Ending, Run};
use crate::{Models, Onlooker, Steering, follow_up, patch};

/// A request of the user's.
#[derive(Debug, Clone, Default)]
pub struct Task {
    pub text: String,
    /// Material that goes with it, such as piped input. It is never read as an instruction to smidge.
    pub attachment: Option<String>,
    /// Those of the files and folders named in `text` that the model is to be shown.
    pub files: Vec<String>,
    pub steering: Steering,
    /// The command that decides whether the task is done; by default, the one in the settings.
    pub test: Option<String>,
    /// Only look, and make a plan. The toolkit's approver is asked about it; without one, the plan is
    /// the outcome, and the next task's text accepts it ("yes"), drops it ("no") or asks for another.
    pub plan: bool,
    /// Leave every file as it was, and send the changes as an [`Event::Patch`].
    pub as_patch: bool,
    pub cancel: CancellationToken,
}

impl Task {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn with_test(self, command: impl Into<String>) -> Self {
        Self { test: Some(command.into()), ..self }
    }
}

pub struct Agent {
    pub(crate) toolkit: Toolkit,
    pub(crate) models: Models,
    pub(crate) conversation: Conversation,
}

impl Agent {
    pub fn new(toolkit: Toolkit, models: impl Into<Models>) -> Self {
        let models = models.into();
        Self { toolkit: models.equip(toolkit), models, conversation: Conversation::default() }
    }

    /// Goes on from where `session` ends, and records everything in it.
    pub fn with_session(self, session: Session) -> Self {
        Self { conversation: Conversation::resume(session), ..self }
    }

    pub fn toolkit(&self) -> &Toolkit {
        &self.toolkit
    }

    /// For questions about the shells, also while [`Agent::run`] is at work.
    pub fn onlooker(&self) -> Onlooker {
        Onlooker { shells: self.toolkit.shells().clone(), models: self.models.clone() }
    }

    /// Works until the task is done, given up, cancelled or out of time. The outcome is also sent
    /// as the last event.
    pub async fn run(&mut self, task: Task) -> Outcome {
        let (began, task) = (Instant::now(), self.spelled_out(task));
        let mut ruling = self.conversation.plan().map(|_| Ruling::of(&task.text));
        let mut usage = Usage::default();
        // Each answer to a plan is a request of its own, as it would be in a later run.
        let outcome = loop {
            let mut outcome = match self.conversation.plan().cloned().zip(ruling) {
                Some((plan, ruling)) => self.answer_plan(plan, ruling, &task, began).await,
                None => self.work(&task, None, began).await,
            };
            usage += outcome.usage;
            outcome.session_id = self.conversation.id().to_owned();
            outcome.seconds = (began.elapsed().as_secs_f64() * 100.0).round() / 100.0;
            if let Err(problem) = self.conversation.close_request(&outcome) {
                self.toolkit.events().notice(format!("the session is incomplete: {problem}"));
            }
            let Some(plan) = outcome.plan.as_ref().filter(|_| outcome.stop == Stop::Planned) else {
                break outcome;
            };
            ruling = tokio::select! {
                biased;
                Ending { stop, .. } = self.interruption(&task, began) => {
                    break Outcome { success: false, stop, ..outcome };
                }
                answer = self.toolkit.offer_plan(&plan.text) => match answer {
                    Some(answer) => Some(answer.into()),
                    None => break outcome,
                },
            };
        };
        let outcome = Outcome { usage, ..outcome };
        self.toolkit.events().send(Event::Result(outcome.clone()));
        outcome
    }

    /// "Try again" stands for the request that failed, whose wording decides how it is worked on
    /// and when it is done.
    fn spelled_out(&self, task: Task) -> Task {
        let failed = self.conversation.unfinished().filter(|_| self.conversation.plan().is_none());
        // Words such as the "yes" to a plan mean nothing by themselves.
        let stands_alone = |text: &&str| Intent::by_rules(text).is_some();
        let retried = failed.filter(|_| follow_up::asks_for_retry(&task.text)).filter(stands_alone);
        let Some(text) = retried else { return task };
        self.toolkit
            .events()
            .notice(format!("trying again: {}", text.lines().next().unwrap_or_default()));
        Task { text: text.to_owned(), ..task }
    }

    async fn answer_plan(
        &mut self,
        plan: Plan,
        ruling: Ruling,
        reply: &Task,
        began: Instant,
    ) -> Outcome {
        let mut outcome = self.work(&ruling.task(plan.clone(), reply), Some(&ruling), began).await;
        let could_not_start = outcome.error.is_some() && outcome.changed_files.is_empty();
        if could_not_start || matches!(ruling, Ruling::Revise(_)) {
            outcome.plan.get_or_insert(Box::new(plan));
        }
        outcome
    }

    async fn work(&mut self, task: &Task, ruling: Option<&Ruling>, began: Instant) -> Outcome {
        let bench = tokio::select! {
            biased;
            Ending { stop, summary } = self.interruption(task, began) => {
                return Outcome { stop, summary, ..Outcome::default() };
            }
            bench = self.toolkit.begin(&task.text, self.conversation.id()) => match bench {
                Ok(bench) => bench,
                Err(problem) => return problem.into(),
            },
        };
        if task.plan {
            bench.restrict(Access::Plan);
        }
        if let Some(Err(problem)) = task.as_patch.then(|| bench.make_provisional()) {
            return problem.into();
        }
        let interruption = self.interruption(task, began);
        let mut run = Run::new(&bench, &self.models, &mut self.conversation, task, began);
        // Dropping the work stops the model, kills its commands and restores any trial.
        let ending: Result<Ending, Problem> = tokio::select! {
            biased;
            ending = interruption => Ok(ending),
            ending = run.work(ruling) => ending,
        };
        if task.as_patch {
            bench.stop_processes().await;
        }
        let (ending, plan) = (run.settle_attempts(ending).await, run.plan.take());
        // With a test command, success always means that it passes.
        let has_no_failure =
            run.users_test().is_none() || run.last_test.as_ref().is_some_and(TestRun::passed);
        let mut outcome = run.conclude(ending);
        if outcome.stop == Stop::Planned {
            let advice = plan::how_to_accept(!self.conversation.id().is_empty());
            let summary = format!("{}\n\n{advice}", outcome.summary);
            outcome = Outcome { success: has_no_failure, summary, plan, ..outcome };
        }
        if task.as_patch {
            patch::deliver(&bench, &mut self.conversation, outcome)
        } else {
            outcome
        }
    }

    /// Completes when the task is cancelled or out of time.
    fn interruption<'t>(
        &self,
        task: &'t Task,
        began: Instant,
    ) -> impl Future<Output = Ending> + use<'t> {
        let time_limit = self.toolkit.settings().time_limit;
        async move {
            let out_of_time = async {
                match time_limit {
                    Some(limit) => tokio::time::sleep_until((began + limit).into()).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = task.cancel.cancelled() => Ending::failed(Stop::Cancelled, "Cancelled."),
                () = out_of_time => Ending::failed(Stop::TimeLimit, "Stopped at the time limit."),
            }
        }
    }
}
