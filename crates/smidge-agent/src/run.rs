//! One task: route it, run the tests first, and work in one mode or the other.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use smidge_code::usual_test_command;
use smidge_guided::{Finding, Guide, Intent, Standing};
use smidge_model::{BYTES_PER_TOKEN, Meter, Model, Request};
use smidge_protocol::{Event, Message, Mode, Plan, Problem, Reply, Role, Stop, ToolCall};
use smidge_tools::{Baseline, Effect, TestRun, Workbench, clip_middle, opens_with_git_order};

use crate::attempts::Earlier;
use crate::conversation::Conversation;
use crate::images::Images;
use crate::plan::Ruling;
use crate::test_first::TestFirst;
use crate::{Models, PROMPTS, Task, review, route};

const CHAT_TOKENS: usize = 200;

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

/// A role's model, with the limits that the settings give it.
pub(crate) struct Chosen {
    pub model: Arc<dyn Model>,
    pub max_tokens: Option<usize>,
    pub thinking_tokens: usize,
    pub temperature: Option<f32>,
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
    models: &'a Models,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        bench: &'a Workbench<'a>,
        models: &'a Models,
        conversation: &'a mut Conversation,
        task: &'a Task,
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
            bench,
            conversation,
            models,
            task,
        }
    }

    pub(crate) async fn work(&mut self, ruling: Option<&Ruling>) -> Result<Ending, Problem> {
        if let Some(refusal @ Ruling::Refused) = ruling {
            self.open_ruling(refusal)?;
            let ending = Ending::failed(Stop::GaveUp, "The plan is dropped. Nothing has changed.");
            return self.record_reply(&ending.summary).map(|()| ending);
        }
        let settings = self.bench.toolkit().settings();
        let test = self.task.test.as_ref().or(settings.test.as_ref());
        // This starts undo's snapshot, which then runs while the model loads.
        self.bench.checkpoint();
        self.find_images().await;
        let (intent, role) = self.route().await?;
        let chosen = self.choose(role).await?;
        self.bench.consult_editor(!matches!(intent, Some(Intent::Question | Intent::Chat))).await?;
        let capabilities = chosen.model.capabilities();
        let mode = if role == Role::Vision {
            Mode::Guided
        } else if settings.mode == Mode::Auto && self.bench.toolkit().registry().pack().is_some() {
            // Guided mode shows a model no tools, so a pack would have no effect there.
            Mode::Tools
        } else {
            route::mode(settings.mode, capabilities)
        };
        let events = self.bench.events();
        events.decision(format!("mode {mode}, as the setting is {}", settings.mode));
        events.send(Event::Started {
            model: capabilities.name.clone(),
            host: capabilities.host.clone(),
            mode,
            window: capabilities.window,
        });
        self.bench.limit_output(capabilities.window * BYTES_PER_TOKEN / 6);

        if mode == Mode::Guided && self.images.are_all_it_asks_about() {
            self.open(&chosen, ruling, None).await?;
            return self.answer_from_image().await;
        }
        let seen = match self.seen_in_images().await {
            Ok(seen) => seen,
            Err(ending) => {
                self.open(&chosen, ruling, None).await?;
                return self.record_reply(&ending.summary).map(|()| ending);
            }
        };

        self.task.attachment.iter().for_each(|text| self.bench.attach(text));
        let attached = self.bench.attachment().map(String::from);
        let is_review = review::is_asked(&self.request) && self.task.test.is_none();
        // The tool loop needs room to look around, and guided mode has no loop.
        let in_parts = attached.as_ref().filter(|text| {
            is_review
                && (mode == Mode::Guided || text.len() > capabilities.window * BYTES_PER_TOKEN / 4)
        });
        let shown = in_parts.map(|text| clip_middle(text, self.bench.output_bytes()));
        let material = [shown.or(attached.clone()), seen, self.attached_files(mode).await];
        let material = material.into_iter().flatten().reduce(|all, more| all + "\n\n" + &more);
        let sent = self.open(&chosen, ruling, material.as_ref()).await?;
        if intent == Some(Intent::Chat) {
            return self.chat(&chosen, sent).await;
        }
        if let Some(ending) = self.follow_keeping_order(mode).await? {
            return Ok(ending);
        }
        if let Some(lack) = self.bench.toolkit().registry().lack(self.bench) {
            if lack.is_vital && mode == Mode::Guided && intent != Some(Intent::Change) {
                self.record_reply(lack.advice)?;
                return Ok(Ending::failed(Stop::GaveUp, lack.advice));
            }
            self.bench.events().notice(lack.advice);
        }
        if let Some(text) = in_parts {
            return self.review(&chosen, mode, text).await;
        }
        if mode == Mode::Guided && self.has_nothing_to_review() {
            return Ok(Ending::failed(Stop::GaveUp, review::NOTHING));
        }
        if is_review && attached.is_some() {
            self.bench.look_only();
        }

        let test = match test {
            // The settings' test command has no say in a review.
            _ if is_review && attached.is_some() => None,
            Some(command) => Some(command.clone()),
            None => self.propose_test().await,
        };
        if let Some(command) = test {
            self.take_baseline(command, &sent, mode).await?;
        }
        if mode == Mode::Guided {
            self.standing = self.gather_standing(&chosen).await?;
        }
        if intent == Some(Intent::Change) && !route::is_about_failing_tests(&self.request) {
            let background = self.bench.read_up().await;
            if !background.is_empty() {
                self.conversation.note(background)?;
            }
        }
        if self.task.plan {
            return self.make_plan(&chosen, mode, &sent, intent).await;
        }
        let ending = self.make_attempts(&chosen, mode, &sent, intent).await?;
        let ending = self.unless_old_failures_remain(ending).await?;
        Ok(self.unless_an_order_is_unmet(ending))
    }

    /// Adds the request to the conversation, and returns it with its attachment.
    async fn open(
        &mut self,
        chosen: &Chosen,
        ruling: Option<&Ruling>,
        attached: Option<&String>,
    ) -> Result<String, Problem> {
        let (mut sent, window) = (self.request.clone(), chosen.model.capabilities().window);
        sent.extend(attached.iter().flat_map(|text| ["\n\n", text]));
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

    /// What the request is taken for, and the role that gets it.
    async fn route(&self) -> Result<(Option<Intent>, Role), Problem> {
        let settings = self.bench.toolkit().settings();
        let is_for_vision = self.images.are_all_it_asks_about();
        let mut intent = if is_for_vision { Some(Intent::Question) } else { self.intent };
        let mut by = "the rules";
        if intent.is_none() && settings.router && self.models.has(Role::Fast) {
            // The task can do without the guess, and goes to `Main` then.
            let guess =
                async { self.guide(&self.choose(Role::Fast).await?).classify(&self.request).await };
            match guess.await {
                Ok(guess) => (intent, by) = (Some(guess), "the fast model"),
                Err(problem) => self
                    .bench
                    .events()
                    .notice(format!("the fast model did not route the request: {}", problem.cause)),
            }
        }
        // Small talk has no tools, so only words that can mean nothing else are taken for it.
        let has_work = self.task.test.is_some()
            || self.task.attachment.is_some()
            || !self.task.files.is_empty()
            || self.conversation.has_task();
        let intent = intent.filter(|&intent| {
            intent != Intent::Chat || (settings.router && self.intent.is_some() && !has_work)
        });
        let role = self.models.serving(match () {
            () if !settings.router => Role::Main,
            // A model that sees need not be one that can drive tools.
            () if is_for_vision && settings.mode != Mode::Tools => Role::Vision,
            () => route::role(intent),
        });
        let kind =
            intent.map_or("unclear".to_owned(), |intent| format!("{intent:?}").to_lowercase());
        self.bench
            .events()
            .decision(format!("role {role}, as {by} found the request to be: {kind}"));
        Ok((intent, role))
    }

    async fn choose(&self, role: Role) -> Result<Chosen, Problem> {
        let settings = self.bench.toolkit().settings();
        let (model, limits) = (self.models.get(role).await?, settings.role(role));
        let thinking_tokens = settings.thinking_tokens.min(model.capabilities().window / 8);
        Ok(Chosen {
            model,
            max_tokens: limits.max_tokens,
            thinking_tokens,
            temperature: limits.temperature,
        })
    }

    fn system_prompt(&self) -> String {
        let instructions = self.bench.toolkit().settings().instructions();
        instructions.notices.into_iter().for_each(|notice| self.bench.events().notice(notice));
        let pack = self.bench.toolkit().registry().pack();
        let files = instructions.files.iter().map(|file| {
            let path = file.path.strip_prefix(self.bench.workspace().root()).unwrap_or(&file.path);
            PROMPTS.fill("instructions", &[("path", &path.to_string_lossy()), ("text", &file.text)])
        });
        self.bench.redact(
            &std::iter::once(
                pack.map_or_else(|| PROMPTS.fill("system", &[]), |it| it.prompt.clone()),
            )
            .chain(files)
            .collect::<Vec<_>>()
            .join("\n\n"),
        )
    }

    /// Names the package's usual test command, and takes it up if the request is about failing tests.
    async fn propose_test(&self) -> Option<String> {
        if let Some(checker) = self.checker_as_test().await {
            return Some(checker);
        }
        let writes_own = self.own_test_command(self.intent, None).await.is_some();
        if self.intent != Some(Intent::Change) || writes_own {
            return None;
        }
        let command = self.bench.toolkit().blocking(usual_test_command).await?;
        // smidge chose it and not the user, so it passes the gate like any command of the model's.
        let call = ToolCall::new("shell", serde_json::json!({ "command": command }));
        if route::is_about_failing_tests(&self.request)
            && self.bench.permit(&call, &Effect::Command(command.clone())).await.is_ok()
        {
            self.bench.events().notice(format!("no --test was given, so `{command}` decides"));
            return Some(command);
        }
        self.bench.events().notice(format!("to have the result checked, add --test '{command}'"));
        None
    }

    async fn chat(&mut self, chosen: &Chosen, text: String) -> Result<Ending, Problem> {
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

    pub(crate) fn guide(&self, chosen: &Chosen) -> Guide<'_> {
        Guide {
            bench: self.bench,
            model: Arc::clone(&chosen.model),
            meter: self.meter.clone(),
            max_requests: self.bench.toolkit().settings().max_turns,
            thinking_tokens: chosen.thinking_tokens,
            temperature: chosen.temperature,
            iterations: &self.iterations,
            standing: &self.standing,
        }
    }

    pub(crate) async fn guided(
        &mut self,
        chosen: &Chosen,
        task: &str,
        intent: Option<Intent>,
    ) -> Result<Ending, Problem> {
        let by_own_test = self.test_then_fix(chosen, task, intent).await?;
        let (guide, mut baseline) = (self.guide(chosen), self.baseline.clone());
        let fixed = match baseline.as_mut().filter(|baseline| !baseline.run.passed()) {
            _ if by_own_test.is_some() => by_own_test,
            Some(failing) if !opens_with_git_order(&self.request) => guide.fix(failing).await?,
            _ => None,
        };
        let finding = match fixed {
            Some(finding) => finding,
            None if baseline.as_ref().is_some_and(|it| it.run.passed())
                && route::is_about_failing_tests(&self.request) =>
            {
                Finding::GaveUp("The tests pass already, so there is no failure to fix.".into())
            }
            None => guide.step(task, intent, baseline.as_ref()).await?,
        };
        let finding = guide.polish(finding, task, baseline.as_ref()).await?;
        self.last_test = baseline.as_ref().map(|baseline| baseline.run.clone());
        self.baseline = baseline;
        self.refresh_test()?;
        let ending = match finding {
            Finding::GaveUp(reason) if self.bench.is_unattended() => {
                Ending::failed(Stop::Unanswered, reason)
            }
            Finding::GaveUp(reason) => Ending::failed(Stop::GaveUp, reason),
            Finding::Done { summary, test: Some(run) } => {
                self.last_test = Some(run);
                Ending::done(summary)
            }
            // A command may have changed files, so a pass from before it says nothing.
            Finding::Done { summary, test: None } => match self.judge().await? {
                None => Ending::done(summary),
                Some(shortfall) => {
                    Ending::failed(Stop::GaveUp, format!("{summary}\n{}", shortfall.summary))
                }
            },
        };
        let ending = self.follow_git_orders(chosen, intent, ending).await;
        self.record_guided(&ending)?;
        Ok(ending)
    }

    /// Guided work has no turns, so the conversation gets its result as one reply.
    pub(crate) fn record_guided(&mut self, ending: &Ending) -> Result<(), Problem> {
        let diff = clip_middle(&self.diff(&self.bench.changes()?), self.bench.output_bytes());
        self.record_reply(&format!("{}\n{diff}", ending.summary))
    }

    pub(crate) fn record_reply(&mut self, text: &str) -> Result<(), Problem> {
        self.conversation
            .push(Message::Assistant(Reply { text: text.trim().to_owned(), ..Reply::default() }))
    }
}
