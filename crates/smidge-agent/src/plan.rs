//! Plan first: the plan, and what the user's next words mean for it.

use smidge_protocol::{Answer, Event, Mode, Plan, Problem, Stop};
use smidge_tools::{Intent, Interpreter};
use smidge_verify::Baseline;

use crate::run::{Chosen, Ending, Run};
use crate::{PROMPTS, QUESTIONS, Task, tool_loop};

const SUSPECTS_NAMED: usize = 5;

/// What the user says to a plan.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Ruling {
    Accepted,
    Refused,
    /// They want another, for this reason.
    Revise(String),
}

impl Ruling {
    pub(crate) async fn of(text: &str, interpreter: Interpreter) -> Result<Self, Problem> {
        let choices = [("revise", None), ("accept", Some(true)), ("drop", Some(false))];
        let is_accepted = match &*text.trim().to_lowercase() {
            "y" | "yes" => Some(true),
            "n" | "no" => Some(false),
            _ => interpreter.choose(&QUESTIONS["ruling"], text, &choices).await?.flatten(),
        };
        Ok(match is_accepted {
            Some(true) => Self::Accepted,
            Some(false) => Self::Refused,
            None => Self::Revise(text.to_owned()),
        })
    }

    fn words(&self) -> &str {
        match self {
            Self::Accepted => "yes",
            Self::Refused => "no",
            Self::Revise(reason) => reason,
        }
    }

    /// The task that `plan` was for, as this ruling leaves it. `reply` brought the ruling.
    pub(crate) fn task(&self, plan: Plan, reply: &Task) -> Task {
        let text = match self {
            Self::Revise(reason) => format!("{}\n{reason}", plan.request),
            _ => plan.request,
        };
        Task {
            text,
            attachment: reply.attachment.clone().or(plan.attachment),
            test: reply.test.clone().or(plan.test),
            plan: *self != Self::Accepted,
            ..reply.clone()
        }
    }
}

impl From<Answer> for Ruling {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Once | Answer::Always => Self::Accepted,
            Answer::No { reason } if reason.trim().is_empty() => Self::Refused,
            Answer::No { reason } => Self::Revise(reason),
        }
    }
}

impl Run<'_> {
    /// The conversation has the task and the plan already, so it gets only the user's answer.
    pub(crate) fn open_ruling(&mut self, ruling: &Ruling) -> Result<(), Problem> {
        let words = self.ticket.redact(ruling.words());
        self.open_request(&words, &words)?;
        match ruling {
            Ruling::Accepted => self.conversation.note(&PROMPTS.fill("plan_accepted", &[])),
            _ => Ok(()),
        }
    }

    /// Works out what would be done. A question needs no plan, and is answered.
    pub(crate) async fn make_plan(
        &mut self,
        chosen: &Chosen,
        task: &str,
    ) -> Result<Ending, Problem> {
        // Nothing is to pass yet, so the tool loop must not hold out for that.
        let baseline = self.baseline.take();
        let failing = baseline.as_ref().filter(|baseline| !baseline.run.passed());
        let ending = match (chosen.mode, self.ticket.intent()) {
            (_, Intent::Question) => return self.attempt(chosen, task).await,
            (Mode::Guided, Intent::Unclear) if failing.is_none() => {
                return self.attempt(chosen, task).await;
            }
            (Mode::Guided, _) => {
                let ending = self.guided_plan(chosen, task, baseline.as_ref()).await?;
                self.record_guided(&ending)?;
                ending
            }
            _ => {
                let failure =
                    failing.map(|failing| self.test_failure(&failing.command, &failing.run));
                let note = failure.into_iter().chain([PROMPTS.fill("plan", &[])]);
                self.conversation.note(&note.collect::<Vec<_>>().join("\n\n"))?;
                tool_loop::run(self, chosen, None).await?
            }
        };
        if ending.stop != Stop::Done {
            return Ok(ending);
        }
        let plan = Plan {
            text: self.ticket.redact(&ending.summary),
            request: self.request(),
            attachment: self.task.attachment.as_ref().map(|text| self.ticket.redact(text)),
            test: self.task.test.clone().filter(|command| self.ticket.redact(command) == *command),
        };
        self.ticket.events().send(Event::PlanProposed(plan.clone()));
        self.plan = Some(Box::new(plan));
        Ok(Ending { stop: Stop::Planned, ..ending })
    }

    async fn guided_plan(
        &self,
        chosen: &Chosen,
        task: &str,
        baseline: Option<&Baseline>,
    ) -> Result<Ending, Problem> {
        let mut steps = Vec::new();
        match baseline {
            Some(Baseline { command, run, .. })
                if !run.passed()
                    && matches!(
                        self.ticket.intent(),
                        Intent::Repair | Intent::Bug | Intent::Unclear
                    ) =>
            {
                let suspects = self.ticket.tester(command).suspects(task, run).await?;
                let shown = suspects.iter().filter(|suspect| !self.ticket.hides(&suspect.path));
                let places: String = (shown.take(SUSPECTS_NAMED))
                    .map(|it| {
                        format!("\n   {}:{} {}", it.path.display(), it.symbol.line, it.symbol.name)
                    })
                    .collect();
                steps.push(match &*places {
                    "" => {
                        "Have the model rewrite the files that the task or the tests name.".into()
                    }
                    _ => format!(
                        "Have the model rewrite these suspects, the likeliest first:{places}"
                    ),
                });
                steps.push(format!(
                    "Try each candidate with `{command}`, and keep one that passes."
                ));
            }
            None if self.last_test().is_some() || self.users_test().is_some() => {
                steps.push("Run the tests, which had to wait.".into());
                steps.push("If they fail, have the model rewrite the code that they point to; if not, the code that the task names.".into());
                steps.push("Keep a candidate with which they pass.".into());
            }
            _ if self.ticket.intent() == Intent::Command => {
                steps.push("Have the model write one shell command for it, and run that.".into())
            }
            _ => {
                for place in self.guide(chosen).plan_change(task).await? {
                    steps.push(match self.ticket.workspace().root().join(&place.path).exists() {
                        true if place.symbol.is_empty() => format!("Change {}.", place.path),
                        true => format!("Change {place}."),
                        false => format!("Write {}.", place.path),
                    });
                }
                if steps.is_empty() {
                    let advice = "Found no code that the task is about. Name the file.";
                    return Ok(Ending::failed(Stop::GaveUp, advice));
                }
                if self.own_test_command(baseline).await.is_some() {
                    steps.insert(0, "Have the model add a test for it, and see that fail.".into());
                }
                steps.push(
                    "Mend any other place in which the project's checker finds a new error.".into(),
                );
                steps.extend(
                    baseline.map(|it| format!("Keep the change if `{}` passes.", it.command)),
                );
            }
        }
        let numbered = (1..).zip(steps).map(|(number, step)| format!("{number}. {step}"));
        Ok(Ending::done(numbered.collect::<Vec<_>>().join("\n")))
    }
}

/// What the user is told of a plan that waits for them.
pub(crate) fn how_to_accept(has_session: bool) -> &'static str {
    if has_session {
        "Nothing has changed. `smidge --continue -p yes` accepts this plan, and `-p no` drops it; \
         any other words ask for a new one."
    } else {
        "Nothing has changed. No session holds this plan, so ask again without --plan."
    }
}
