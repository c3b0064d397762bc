//! One conversation, and the frame around each task in it: limits, cancelling and the result.

use std::time::Instant;

use smidge_protocol::{Event, Outcome, Plan, Problem, Stop, Usage};
use smidge_session::Session;
use smidge_tools::{Access, Toolkit};
use smidge_verify::TestRun;

use crate::conversation::Conversation;
use crate::plan::{self, Ruling};
use crate::run::{Ending, Run};
use crate::{Models, Onlooker, Task, follow_up, patch};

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
        let stands_alone = |text: &&str| matches!(Ruling::of(text), Ruling::Revise(_));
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
        let workbench = tokio::select! {
            biased;
            Ending { stop, summary, .. } = self.interruption(task, began) => {
                return Outcome { stop, summary, ..Outcome::default() };
            }
            workbench = self.toolkit.begin(&task.text, self.conversation.id()) => match workbench {
                Ok(workbench) => workbench,
                Err(problem) => return problem.into(),
            },
        };
        if task.plan {
            workbench.restrict(Access::Plan);
        }
        if let Some(Err(problem)) = task.as_patch.then(|| workbench.make_provisional()) {
            return problem.into();
        }
        let interruption = self.interruption(task, began);
        let mut run = Run::new(&workbench, &self.models, &mut self.conversation, task, began);
        // Dropping the work stops the model, kills its commands and restores any trial.
        let ending: Result<Ending, Problem> = tokio::select! {
            biased;
            ending = interruption => Ok(ending),
            ending = run.carry_out(ruling) => ending,
        };
        if task.as_patch {
            workbench.stop_processes().await;
        }
        let (ending, plan) = (run.settle_attempts(ending).await, run.plan.take());
        // With a test command, success always means that it passes.
        let has_no_failure =
            run.users_test().is_none() || run.last_test().is_some_and(TestRun::passed);
        let mut outcome = run.report(ending);
        if outcome.stop == Stop::Planned {
            let advice = plan::how_to_accept(!self.conversation.id().is_empty());
            let summary = format!("{}\n\n{advice}", outcome.summary);
            outcome = Outcome { success: has_no_failure, summary, plan, ..outcome };
        }
        if task.as_patch {
            patch::deliver(&workbench, &mut self.conversation, outcome)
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
