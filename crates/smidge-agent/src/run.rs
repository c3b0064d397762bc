//! One task, from its route to its ending.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use smidge_guided::{Intent, Standing, asks_for_undo};
use smidge_model::{Meter, Request};
use smidge_protocol::{Message, Mode, Plan, Problem, Reply, Stop};
use smidge_tools::{Access, Baseline, TestRun, ToolOutput, Workbench, clip_middle};

use crate::attempts::Earlier;
use crate::conversation::Conversation;
use crate::images::Images;
use crate::plan::Ruling;
use crate::review::{self, Review};
use crate::route::{self, Chosen, Route};
use crate::test_first::TestFirst;
use crate::{Models, PROMPTS, Task, follow_up};

const CHAT_TOKENS: usize = 200;
const HOW_TO_UNDO: &str = "Nothing was undone. To take back the latest request, run `smidge undo`, \
    or /undo in a conversation.";

/// How the work stopped, and what to tell the user.
pub(crate) struct Ending {
    pub stop: Stop,
    pub summary: String,
}

impl Ending {
    pub(crate) fn done(summary: impl Into<String>) -> Self {
        Self { stop: Stop::Done, summary: summary.into() }
    }

    pub(crate) fn failed(stop: Stop, summary: impl Into<String>) -> Self {
        Self { stop, summary: summary.into() }
    }
}

impl From<ToolOutput> for Ending {
    fn from(ToolOutput { ok, text }: ToolOutput) -> Self {
        Self { stop: if ok { Stop::Done } else { Stop::GaveUp }, summary: text }
    }
}

/// All that is known of a task. It outlives the work, which can be dropped at any point.
pub(crate) struct Run<'a> {
    pub bench: &'a Workbench<'a>,
    pub conversation: &'a mut Conversation,
    pub meter: Meter,
    pub iterations: AtomicUsize,
    /// The user's words, and what the rules make of them.
    pub request: String,
    pub intent: Option<Intent>,
    pub images: Images,
    pub baseline: Option<Baseline>,
    pub last_test: Option<TestRun>,
    pub earlier: Earlier,
    pub plan: Option<Box<Plan>>,
    pub task: &'a Task,
    pub test_first: TestFirst,
    pub standing: Standing,
    pub models: &'a Models,
    /// The model is [slow](smidge_model::Capabilities::is_slow), so it is told no more than it needs.
    pub is_slow: bool,
    /// The tool loop's step is a guess at a wrong line, which stays only if it helps.
    pub is_guessing: bool,
    /// When the time limit ends the work.
    pub deadline: Option<Instant>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        bench: &'a Workbench<'a>,
        models: &'a Models,
        conversation: &'a mut Conversation,
        task: &'a Task,
        began: Instant,
    ) -> Self {
        Self {
            meter: Meter::new(bench.events().clone()),
            iterations: AtomicUsize::new(0),
            request: bench.redact(&task.text),
            intent: Intent::by_rules(&task.text),
            images: Images::default(),
            baseline: None,
            last_test: None,
            earlier: Earlier::default(),
            plan: None,
            test_first: TestFirst::default(),
            standing: Standing::default(),
            is_slow: false,
            is_guessing: false,
            deadline: bench.toolkit().settings().time_limit.map(|limit| began + limit),
            bench,
            conversation,
            models,
            task,
        }
    }

    pub(crate) async fn work(&mut self, ruling: Option<&Ruling>) -> Result<Ending, Problem> {
        if let Some(refusal @ Ruling::Refused) = ruling {
            self.open_ruling(refusal)?;
            let summary = "The plan is dropped. Nothing has changed.";
            return self.reply(Ending::failed(Stop::GaveUp, summary));
        }
        // This starts undo's snapshot, which then runs while the model loads.
        self.bench.checkpoint();
        self.find_images().await;
        let route = &self.route().await?;
        let seen = match self.look_at_images(route.mode).await {
            Continue(seen) => seen,
            Break(ending) => {
                self.open(&route.chosen, ruling, Vec::new()).await?;
                return self.reply(ending);
            }
        };
        self.task.attachment.iter().for_each(|text| self.bench.attach(text));
        let review = self.review_asked(route);
        let material = self.material(route.mode, review, seen).await;
        let task = &self.open(&route.chosen, ruling, material).await?;

        if let Some(ending) = self.settle_directly(route, review, task).await? {
            return Ok(ending);
        }
        self.prepare(route, review, task).await?;
        if self.task.plan {
            return self.make_plan(route, task).await;
        }
        let ending = self.make_attempts(route, task).await?;
        let ending = self.unless_old_failures_remain(ending).await?;
        Ok(self.unless_an_order_is_unmet(ending))
    }

    /// What goes with the request: its attachment, what was `seen` in its images, and its files.
    async fn material(&self, mode: Mode, review: Option<Review>, seen: Vec<String>) -> Vec<String> {
        let attachment = self.bench.attachment().map(|text| match review {
            Some(Review::InParts) => clip_middle(text, self.bench.output_bytes()),
            _ => text.to_owned(),
        });
        attachment.into_iter().chain(seen).chain(self.attached_files(mode).await).collect()
    }

    /// Ends a request that needs neither the tests nor a way of working.
    async fn settle_directly(
        &mut self,
        route: &Route,
        review: Option<Review>,
        task: &str,
    ) -> Result<Option<Ending>, Problem> {
        if route.intent == Some(Intent::Chat) {
            return self.chat(&route.chosen, task).await.map(Some);
        }
        if let Some(ending) = self.follow_keeping_order(route.mode).await? {
            return Ok(Some(ending));
        }
        let is_guided = route.mode == Mode::Guided;
        if is_guided && asks_for_undo(&self.request) {
            return self.reply(Ending::failed(Stop::GaveUp, HOW_TO_UNDO)).map(Some);
        }
        if is_guided
            && let Some(account) = follow_up::account(&self.request, self.conversation.messages())
        {
            return self.reply(Ending::done(account)).map(Some);
        }
        if let Some(lack) = self.bench.toolkit().registry().lack(self.bench) {
            if lack.is_vital && is_guided && route.intent != Some(Intent::Change) {
                return self.reply(Ending::failed(Stop::GaveUp, lack.advice)).map(Some);
            }
            self.bench.events().notice(lack.advice);
        }
        if review == Some(Review::InParts) {
            return self.review_in_parts(route).await.map(Some);
        }
        let is_futile = is_guided && self.has_nothing_to_review();
        Ok(is_futile.then(|| Ending::failed(Stop::GaveUp, review::NOTHING)))
    }

    /// Runs the tests, and gathers what the model should know before it begins.
    async fn prepare(
        &mut self,
        route: &Route,
        review: Option<Review>,
        task: &str,
    ) -> Result<(), Problem> {
        if review.is_some() {
            // The settings' test command has no say in a review.
            self.bench.restrict(Access::Review);
        } else if let Some(command) = self.test_command().await {
            self.take_baseline(command, task, route.mode).await?;
        }
        if route.mode == Mode::Guided {
            self.standing = self.gather_standing(&route.chosen).await?;
        }
        if route.intent == Some(Intent::Change) && !route::is_about_failing_tests(&self.request) {
            let background = self.bench.read_up().await;
            if !background.is_empty() {
                self.conversation.note(background)?;
            }
        }
        Ok(())
    }

    /// Adds the request to the conversation, and returns it with its `material`.
    async fn open(
        &mut self,
        chosen: &Chosen,
        ruling: Option<&Ruling>,
        material: Vec<String>,
    ) -> Result<String, Problem> {
        let (mut sent, window) = (self.request.clone(), chosen.model.capabilities().window);
        sent.extend(material.iter().flat_map(|text| ["\n\n", text]));
        if sent.len() >= window {
            let tokens = chosen.model.count(&sent).await?;
            if tokens >= window {
                return Err(Problem::window_exceeded(tokens, window));
            }
        }
        if self.conversation.messages().is_empty() {
            self.conversation.push(Message::system(self.system_prompt()))?;
        }
        match ruling {
            Some(ruling) => self.open_ruling(ruling)?,
            None => {
                let checkpoint = self.bench.checkpoint().id();
                self.conversation.open_request(&self.request, &sent, checkpoint)?
            }
        }
        Ok(sent)
    }

    fn system_prompt(&self) -> String {
        let instructions = self.bench.toolkit().settings().instructions();
        instructions.notices.into_iter().for_each(|notice| self.bench.events().notice(notice));
        let pack = self.bench.toolkit().registry().pack();
        let files = instructions.files.iter().map(|file| {
            let path = file.path.strip_prefix(self.bench.workspace().root()).unwrap_or(&file.path);
            PROMPTS.fill("instructions", &[("path", &path.to_string_lossy()), ("text", &file.text)])
        });
        let opening = pack.map_or_else(|| PROMPTS.fill("system", &[]), |it| it.prompt.clone());
        self.bench.redact(&files.fold(opening, |prompt, file| prompt + "\n\n" + &file))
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

    /// Ends with the summary as the conversation's reply.
    pub(crate) fn reply(&mut self, ending: Ending) -> Result<Ending, Problem> {
        self.record_reply(&ending.summary).map(|()| ending)
    }

    pub(crate) fn record_reply(&mut self, text: &str) -> Result<(), Problem> {
        self.conversation
            .push(Message::Assistant(Reply { text: text.trim().to_owned(), ..Reply::default() }))
    }
}
