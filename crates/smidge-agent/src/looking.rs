//! Has a request's images looked at before any model works on it, since a model that was only told
//! their names would make up what they show.

use std::ops::ControlFlow::{self, Break, Continue};

use serde_json::json;
use smidge_protocol::{Mode, Stop, ToolCall};
use smidge_tools::{IMAGE_ASK, IMAGES_TOOLSET, ToolOutput};

use crate::PROMPTS;
use crate::images::Images;
use crate::run::{Ending, Run};

const MAX_IMAGES: usize = 8;

impl Run<'_> {
    pub(crate) async fn find_images(&mut self) {
        let (toolkit, task) = (self.workbench.toolkit(), self.task);
        if toolkit.registry().in_toolset(IMAGES_TOOLSET).next().is_none() {
            return;
        }
        // In a request to draw a picture, a file's name says where to save it.
        if task.files.is_empty() && self.workbench.wanted().contains(&IMAGES_TOOLSET) {
            return;
        }
        let (request, files) = (self.request(), task.files.clone());
        self.images =
            toolkit.blocking(move |workspace| Images::of(&request, &files, workspace)).await;
        if task.attachment.is_some() || task.test.is_some() || task.plan {
            self.images.question = None;
        }
    }

    /// What the images show, for the model that does the work. The request ends here if the vision
    /// model answers it alone, or if it cannot be done unseen.
    pub(crate) async fn look_at_images(&self, mode: Mode) -> ControlFlow<Ending, Vec<String>> {
        let Images { paths, are_needed, .. } = &self.images;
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
            if !ok && *are_needed && !self.workbench.intent().wants_change() {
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
        self.workbench.call_own(call).await
    }
}
