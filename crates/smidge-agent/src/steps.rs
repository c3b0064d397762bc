//! One task from top to bottom: understand, prepare, work and judge. `report` then words the result.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::atomic::Ordering;

use smidge_model::Request;
use smidge_protocol::{Message, Mode, Problem, Stop};
use smidge_tools::{Intent, clip_middle};

use crate::follow_up::FollowUp;
use crate::plan::Ruling;
use crate::review::{self, Review};
use crate::run::{Chosen, Ending, Run};
use crate::{PROMPTS, Task, follow_up};

const CHAT_TOKENS: usize = 200;

impl Run<'_> {
    pub(crate) async fn carry_out(&mut self, ruling: Option<&Ruling>) -> Result<Ending, Problem> {
        if let Some(refusal @ Ruling::Refused) = ruling {
            self.open_ruling(refusal)?;
            let summary = "The plan is dropped. Nothing has changed.";
            return self.reply(Ending::failed(Stop::GaveUp, summary));
        }
        if let Some(chore) = &self.task.chore {
            self.open_as(&self.request(), None)?;
            return Box::pin(self.do_chore(chore)).await;
        }
        self.task.resumes.map_or(Ok(()), |first| self.ticket.inherit_changes(first))?;
        let chosen = &self.understand().await?;
        // What another smidge has half done is no ground for a change. A question does not wait.
        if !matches!(self.ticket.intent(), Intent::Question | Intent::Chat) && !self.task.plan {
            self.ticket.hold_workspace().await?;
            if chosen.mode == Mode::Tools {
                // This starts undo's snapshot, which then runs while the model reads.
                self.ticket.checkpoint();
            }
        }

        let seen = match self.look_at_images(chosen.mode).await {
            Continue(seen) => seen,
            Break(ending) => {
                self.open(chosen, ruling, Vec::new()).await?;
                return self.reply(ending);
            }
        };
        self.task.attachment.iter().for_each(|text| self.ticket.attach(text));
        let review = self.review_asked(chosen).await?;
        let material = self.material(chosen.mode, review, seen).await;
        let task = &self.open(chosen, ruling, material).await?;
        if let Some(ending) = self.settle_directly(chosen, review, task).await? {
            return Ok(ending);
        }

        self.prepare(chosen, review.is_some(), task).await?;
        match self.task.plan {
            true => self.make_plan(chosen, task).await,
            false => self.make_attempts(chosen, task).await,
        }
    }

    /// What goes with the request: its attachment, what was `seen` in its images, and its files.
    async fn material(&self, mode: Mode, review: Option<Review>, seen: Vec<String>) -> Vec<String> {
        let attachment = self.ticket.attachment().map(|text| match review {
            Some(Review::InParts) => clip_middle(text, self.ticket.output_bytes()),
            _ => text.to_owned(),
        });
        attachment.into_iter().chain(seen).chain(self.attached_files(mode).await).collect()
    }

    /// Ends a request that needs neither the tests nor a way of working.
    async fn settle_directly(
        &mut self,
        chosen: &Chosen,
        review: Option<Review>,
        task: &str,
    ) -> Result<Option<Ending>, Problem> {
        if let Some(ending) = self.follow_memory_order(chosen.mode).await? {
            return Ok(Some(ending));
        }
        if self.ticket.intent() == Intent::Chat {
            return self.chat(chosen, task).await.map(Some);
        }
        let is_guided = chosen.mode == Mode::Guided;
        if is_guided
            && self.follow_up().await? == Some(FollowUp::Account)
            && let Some(account) = follow_up::account(self.conversation)
        {
            return self.reply(Ending::done(account)).map(Some);
        }
        if let Some(lack) = self.ticket.lack().await? {
            // Without the toolset, a guided answer would be made up, or come from the wrong place.
            if is_guided && !self.ticket.intent().wants_change() {
                return self.reply(Ending::failed(Stop::GaveUp, lack)).map(Some);
            }
            self.ticket.events().notice(lack);
        }
        if review == Some(Review::InParts) {
            return self.review_in_parts(chosen).await.map(Some);
        }
        let is_futile = is_guided && self.has_nothing_to_review().await?;
        Ok(is_futile.then(|| Ending::failed(Stop::GaveUp, review::NOTHING)))
    }

    /// Adds the request to the conversation, and returns it with its `material`.
    async fn open(
        &mut self,
        chosen: &Chosen,
        ruling: Option<&Ruling>,
        material: Vec<String>,
    ) -> Result<String, Problem> {
        let (mut sent, window) = (self.request(), chosen.model.capabilities().window);
        sent.extend(material.iter().flat_map(|text| ["\n\n", text]));
        if sent.len() >= window {
            let tokens = chosen.model.count(&sent).await?;
            if tokens >= window {
                return Err(Problem::window_exceeded(tokens, window));
            }
        }
        self.open_as(&sent, ruling).map(|()| sent)
    }

    fn open_as(&mut self, sent: &str, ruling: Option<&Ruling>) -> Result<(), Problem> {
        if self.conversation.messages().is_empty() {
            self.conversation.push(Message::system(self.system_prompt()))?;
        }
        match ruling {
            Some(ruling) => self.open_ruling(ruling),
            None => self.open_request(&self.request(), sent),
        }
    }

    pub(crate) fn open_request(&mut self, words: &str, sent: &str) -> Result<(), Problem> {
        let test = self.users_test().filter(|it| self.ticket.redact(it) == **it).cloned();
        let task = Task { text: words.to_owned(), ..self.task.clone() };
        self.conversation.open_request(task, sent, test.as_deref(), self.ticket.first_entry())
    }

    /// Has the conversation hold what the user saw of work that was cut short: the request, even if
    /// no model got it, and the reply as far as it came.
    pub(crate) fn record_interruption(&mut self, ruling: Option<&Ruling>) -> Result<(), Problem> {
        if !self.conversation.request_is_open() && ruling.is_none() {
            self.open_as(&clip_middle(&self.request(), self.ticket.output_bytes()), None)?;
        }
        match self.meter.unfinished_reply() {
            text if text.trim().is_empty() => Ok(()),
            text => self.record_reply(&text),
        }
    }

    fn system_prompt(&self) -> String {
        let instructions = self.ticket.toolkit().settings().instructions();
        instructions.notices.into_iter().for_each(|notice| self.ticket.events().notice(notice));
        let pack = self.ticket.toolkit().registry().pack();
        let files = instructions.files.iter().map(|file| {
            let path = file.path.strip_prefix(self.ticket.workspace().root()).unwrap_or(&file.path);
            PROMPTS.fill("instructions", &[("path", &path.to_string_lossy()), ("text", &file.text)])
        });
        let opening = pack.map_or_else(|| PROMPTS.fill("system", &[]), |it| it.prompt.clone());
        self.ticket.redact(&files.fold(opening, |prompt, file| prompt + "\n\n" + &file))
    }

    async fn chat(&mut self, chosen: &Chosen, text: &str) -> Result<Ending, Problem> {
        let system = PROMPTS.fill("chat", &[("profile", &self.profile_for_chat())]);
        let messages = vec![Message::system(system), Message::user(text)];
        let max_tokens = chosen.max_tokens.unwrap_or(CHAT_TOKENS);
        self.iterations.store(1, Ordering::Relaxed);
        let request =
            Request { max_tokens, temperature: chosen.temperature, ..Request::new(messages) };
        let text = self.meter.ask(&chosen.model, request).await?.reply.text;
        self.record_reply(&text)?;
        Ok(if text.trim().is_empty() {
            Ending::failed(Stop::Stalled, "The model gave an empty reply.")
        } else {
            Ending::done(text.trim())
        })
    }
}
