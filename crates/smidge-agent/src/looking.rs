//! Has a request's images looked at before any model works on it, since a model that was only told
//! their names would make up what they show.

use std::ops::ControlFlow::{self, Break, Continue};

use serde_json::json;
use smidge_protocol::{Image, Mode, Problem, Stop, ToolCall};
use smidge_tools::{IMAGE_ASK, IMAGES_TOOLSET, Intent, ToolOutput};

use crate::images::{Images, Interest, names_in, question};
use crate::run::{Ending, Run};
use crate::{PROMPTS, QUESTIONS};

const MAX_IMAGES: usize = 8;

impl Run<'_> {
    pub(crate) async fn find_images(&mut self) -> Result<(), Problem> {
        let (ticket, task, request) = (self.ticket, self.task, self.request());
        let names = names_in(&request, ticket.workspace().root());
        let has_attached = task.files.iter().any(|path| Image::is_named_by(path));
        let can_look = ticket.toolkit().registry().in_toolset(IMAGES_TOOLSET).next().is_some();
        // In a request to draw a picture, a file's name says where to save it.
        let is_to_be_drawn =
            ticket.topic() == Some(IMAGES_TOOLSET) && ticket.intent() != Intent::Question;
        if !can_look || !has_attached && (names.is_empty() || is_to_be_drawn) {
            return Ok(());
        }
        let choices = [
            ("look", Interest::OnlyThePicture),
            ("work", Interest::ItsContent),
            ("file", Interest::TheFile),
        ];
        let interest = match question(&request, &names).is_empty() {
            true => Interest::OnlyThePicture,
            false => {
                ticket.choose(&QUESTIONS["image"], &choices).await?.unwrap_or(Interest::TheFile)
            }
        };
        let files = task.files.clone();
        let find = move |workspace: &_| Images::of(&request, &names, &files, interest, workspace);
        self.images = ticket.toolkit().blocking(find).await;
        if task.attachment.is_some() || task.test.is_some() || task.plan {
            self.images.question = None;
        }
        Ok(())
    }

    /// What the images show, for the model that does the work. The request ends here if the vision
    /// model answers it alone, or if it cannot be done unseen.
    pub(crate) async fn look_at_images(&self, mode: Mode) -> ControlFlow<Ending, Vec<String>> {
        let paths = &self.images.paths;
        if mode == Mode::Guided && self.images.are_all_it_asks_about() {
            return Break(self.look_at(&paths[0]).await.into());
        }
        if paths.len() > MAX_IMAGES {
            let reason =
                format!("A request can be about {MAX_IMAGES} images at most. Split it up.");
            return Break(Ending::failed(Stop::GaveUp, reason));
        }
        let mut parts = Vec::new();
        for path in paths {
            let ToolOutput { ok, text } = self.look_at(path).await;
            if !ok && !self.ticket.intent().wants_change() {
                return Break(Ending::failed(Stop::GaveUp, text));
            }
            let prompt = if ok { "image_seen" } else { "image_unseen" };
            parts.push(PROMPTS.fill(prompt, &[("path", path), ("text", &text)]));
        }
        Continue(parts)
    }

    async fn look_at(&self, path: &str) -> ToolOutput {
        let mut call = ToolCall::new(IMAGE_ASK, json!({ "path": path }));
        if let Some(question) = &self.images.question {
            call.args["question"] = question.as_str().into();
        }
        self.ticket.call_own(call).await
    }
}
