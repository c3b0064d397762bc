//! Questions about the running shells, asked beside the conversation.

use smidge_guided::question_about_shells;
use smidge_model::{Meter, Request};
use smidge_protocol::{Events, Problem, Role};
use smidge_tools::{Interpreter, Shells};

use crate::{Models, QUESTIONS};

/// Answers from the shells' live output, between tasks or during one. It is cheap to clone.
///
/// It has no tools and takes no lock, and the conversation learns nothing of it.
#[derive(Clone)]
pub struct Onlooker {
    pub(crate) shells: Shells,
    pub(crate) models: Models,
    pub(crate) interpreter: Interpreter,
}

impl Onlooker {
    /// Whether a shell is open, and `text` asks something.
    pub fn may_answer(&self, text: &str) -> bool {
        !self.shells.is_empty() && text.contains(['?', '？'])
    }

    /// Whether `text` asks about a shell, and wants nothing done.
    pub async fn can_answer(&self, text: &str) -> bool {
        self.may_answer(text)
            && self.interpreter.says_yes(&QUESTIONS["about_shells"], text).await.unwrap_or(false)
    }

    /// The answer streams to `events`, and not to the toolkit's, so that it does not mix with a
    /// task's text. Dropping the future cancels it.
    pub async fn ask(&self, question: &str, events: Events) -> Result<String, Problem> {
        let model = self.models.get(Role::Main).await?;
        let request = Request {
            temperature: model.capabilities().greedy_temperature(),
            ..question_about_shells(&self.shells, question)
        };
        match Meter::new(events).ask(&model, request).await?.reply.text.trim() {
            "" => Err(Problem::task("the model gave no answer", "ask again")),
            answer => Ok(answer.to_owned()),
        }
    }
}
