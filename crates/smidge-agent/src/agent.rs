//! One conversation, and the frame around each task in it: limits, cancelling and the result.

use std::time::Instant;

use smidge_protocol::{Event, Outcome, Problem, Stop};
use smidge_session::Session;
use smidge_tools::Toolkit;
use tokio_util::sync::CancellationToken;

use crate::Models;
use crate::conversation::Conversation;
use crate::run::{Ending, Run};

/// A request of the user's.
#[derive(Debug, Clone, Default)]
pub struct Task {
    pub text: String,
    /// Material that goes with it, such as piped input. It is never read as an instruction to smidge.
    pub attachment: Option<String>,
    /// The command that decides whether the task is done; by default, the one in the settings.
    pub test: Option<String>,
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
    toolkit: Toolkit,
    models: Models,
    conversation: Conversation,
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

    /// Works until the task is done, given up, cancelled or out of time. The outcome is also sent
    /// as the last event.
    pub async fn run(&mut self, task: Task) -> Outcome {
        let began = Instant::now();
        let mut outcome = self.attempt(&task, began).await;
        outcome.session_id = self.conversation.id().to_owned();
        outcome.seconds = (began.elapsed().as_secs_f64() * 100.0).round() / 100.0;
        if let Err(problem) = self.conversation.close_request(&outcome) {
            self.toolkit.events().notice(format!("the session is incomplete: {problem}"));
        }
        self.toolkit.events().send(Event::Result(outcome.clone()));
        outcome
    }

    async fn attempt(&mut self, task: &Task, began: Instant) -> Outcome {
        let time_limit = self.toolkit.settings().time_limit;
        let interrupted = async || {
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
        };
        let bench = tokio::select! {
            biased;
            Ending { stop, summary } = interrupted() => return Outcome { stop, summary, ..Outcome::default() },
            bench = self.toolkit.begin(&task.text, self.conversation.id()) => match bench {
                Ok(bench) => bench,
                Err(problem) => return problem.into(),
            },
        };
        let mut run = Run::new(&bench, &self.models, &mut self.conversation, task);
        // Dropping the work stops the model, kills its commands and restores any trial.
        let ending: Result<Ending, Problem> = tokio::select! {
            biased;
            ending = interrupted() => Ok(ending),
            ending = run.work() => ending,
        };
        let ending = run.settle_attempts().and(ending);
        run.conclude(ending)
    }
}
