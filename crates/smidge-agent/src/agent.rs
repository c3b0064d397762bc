//! One conversation, and the frame around each task in it: limits, cancelling and the result.

use std::time::Instant;

use smidge_protocol::{Event, Fault, Outcome, Plan, Problem, Stop, Usage};
use smidge_session::SharedSession;
use smidge_tools::{Access, Toolkit};
use smidge_verify::TestRun;

use crate::conversation::Conversation;
use crate::follow_up::FollowUp;
use crate::plan::{self, Ruling};
use crate::run::{Ending, Run};
use crate::{Models, Onlooker, Task, patch};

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
    pub fn with_session(self, session: impl Into<SharedSession>) -> Self {
        Self { conversation: Conversation::resume(session.into()), ..self }
    }

    pub fn toolkit(&self) -> &Toolkit {
        &self.toolkit
    }

    /// For questions about the shells, also while [`Agent::run`] is at work.
    pub fn onlooker(&self) -> Onlooker {
        Onlooker {
            shells: self.toolkit.shells().clone(),
            models: self.models.clone(),
            interpreter: self.toolkit.interpreter(),
        }
    }

    /// Works until the task is done, given up, cancelled or out of time. The outcome is also sent
    /// as the last event.
    pub async fn run(&mut self, task: Task) -> Outcome {
        let began = Instant::now();
        let in_context = tokio::select! {
            biased;
            // The work notices it again, and ends as it always does.
            _ = self.interruption(&task, began) => Ok((task.clone(), None)),
            read = self.in_context(&task) => read,
        };
        // The largest steps are boxed, or an unoptimised build would overflow a thread's stack.
        let outcome = match in_context {
            Ok((task, ruling)) => Box::pin(self.see_through(&task, ruling, began)).await,
            Err(problem) => problem.into(),
        };
        self.toolkit.events().send(Event::Result(outcome.clone()));
        outcome
    }

    async fn see_through(
        &mut self,
        task: &Task,
        mut ruling: Option<Ruling>,
        began: Instant,
    ) -> Outcome {
        let mut usage = Usage::default();
        // Each answer to a plan is a request of its own, as it would be in a later run.
        let mut outcome = loop {
            let mut outcome = match self.conversation.plan().cloned().zip(ruling) {
                Some((plan, ruling)) => self.answer_plan(plan, ruling, task, began).await,
                None => self.work(task, None, began).await,
            };
            outcome.usage += self.toolkit.interpreter().take_usage();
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
                Ending { stop, .. } = self.interruption(task, began) => {
                    (outcome.success, outcome.stop) = (false, stop); break outcome;
                }
                answer = self.toolkit.offer_plan(&plan.text) => match answer {
                    Some(answer) => Some(answer.into()),
                    None => break outcome,
                },
            };
        };
        outcome.usage = usage;
        outcome
    }

    /// What `task` means after all that came before: an answer to a plan, or "try again", which stands
    /// for the request that failed.
    async fn in_context(&self, task: &Task) -> Result<(Task, Option<Ruling>), Problem> {
        if task.chore.is_some() {
            return Ok((task.clone(), None));
        }
        let interpreter = || {
            self.toolkit.learn_secrets();
            self.toolkit.interpreter()
        };
        if self.conversation.plan().is_some() {
            return Ok((task.clone(), Some(Ruling::of(&task.text, interpreter()).await?)));
        }
        let mut task = task.clone();
        // The answer to a plan means nothing by itself.
        if let Some(failed) =
            self.conversation.unfinished().filter(|it| !["yes", "no"].contains(&&*it.task.text))
            && FollowUp::of(&task.text, interpreter()).await? == Some(FollowUp::Retry)
        {
            let Task { text, attachment, files, test, chore, resumes, .. } = failed.task.clone();
            self.toolkit
                .events()
                .notice(format!("trying again: {}", text.lines().next().unwrap_or_default()));
            (task.text, task.chore) = (text, chore);
            task.files.splice(..0, files);
            task.attachment = task.attachment.or(attachment);
            task.test = task.test.or(test.filter(|_| self.toolkit.settings().test.is_none()));
            task.resumes = resumes.filter(|_| failed.was_cut_short() && !task.as_patch);
        }
        Ok((task, None))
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
        let begin = async {
            let ticket = self.toolkit.begin(&task.text, self.conversation.id()).await?;
            if task.as_patch {
                ticket.make_provisional().await?;
            }
            Ok::<_, Problem>(ticket)
        };
        let ticket = tokio::select! {
            biased;
            Ending { stop, summary, .. } = self.interruption(task, began) => {
                return Outcome::stopped(stop, summary);
            }
            ticket = begin => match ticket {
                Ok(ticket) => ticket,
                Err(problem) => return problem.into(),
            },
        };
        if task.plan {
            ticket.restrict(Access::Plan);
        }
        let interruption = self.interruption(task, began);
        let mut run = Run::new(&ticket, &self.models, &mut self.conversation, task, began);
        // Dropping the work stops the model, kills its commands and restores any trial.
        let ending: Result<Ending, Problem> = tokio::select! {
            biased;
            ending = interruption => Ok(ending),
            ending = Box::pin(run.carry_out(ruling)) => ending,
        };
        let is_cut_short = match &ending {
            Ok(ending) => matches!(ending.stop, Stop::Cancelled | Stop::TimeLimit),
            Err(problem) => problem.fault == Fault::Model,
        };
        if is_cut_short {
            // Closing the request reports a session that cannot be written.
            drop(run.record_interruption(ruling));
        }
        if task.as_patch {
            ticket.stop_processes().await;
        }
        let (ending, plan) = (run.settle_attempts(ending).await, run.plan.take());
        // With a test command, success always means that it passes.
        let has_no_failure =
            run.users_test().is_none() || run.last_test().is_some_and(TestRun::passed);
        let mut outcome = run.report(ending);
        if outcome.stop == Stop::Planned {
            let advice = plan::how_to_accept(!self.conversation.id().is_empty());
            outcome.summary += &format!("\n\n{advice}");
            (outcome.success, outcome.plan) = (has_no_failure, plan);
        }
        if task.as_patch {
            patch::deliver(&ticket, &mut self.conversation, outcome)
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
