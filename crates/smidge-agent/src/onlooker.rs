//! Questions about the running shells, asked beside the conversation.

use smidge_guided::{is_question_about_shells, question_about_shells};
use smidge_model::{Meter, Request};
use smidge_protocol::{Events, Problem, Role};
use smidge_tools::Shells;

use crate::Models;

/// Answers from the shells' live output, between tasks or during one. It is cheap to clone.
///
/// It has no tools and takes no lock, and the conversation learns nothing of it.
#[derive(Clone)]
pub struct Onlooker {
    pub(crate) shells: Shells,
    pub(crate) models: Models,
}

impl Onlooker {
    /// Whether a shell is open, and `text` plainly asks about one.
    pub fn can_answer(&self, text: &str) -> bool {
        !self.shells.is_empty() && is_question_about_shells(text)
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
