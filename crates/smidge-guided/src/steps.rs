//! Guided work without a failing test: an answer, a command, a new file or an edit.

use std::path::Path;

use serde_json::{Value, json};
use smidge_code::index::Found;
use smidge_code::{Language, usual_test_command};
use smidge_model::{Constraint, Finish, Request};
use smidge_protocol::{Message, Problem, ToolCall};
use smidge_tools::{Intent, ToolOutput, location};
use smidge_verify::Baseline;

use crate::unit::{FENCE, after_fence, until_fence};
use crate::words::paths_in;
use crate::{Excerpt, Finding, Guide, PROMPTS, QUESTIONS, Shape};

/// What follows this in an answer comes from the index, and not from the model.
pub const PLACES_HEADING: &str = "The most relevant code:";
const MAP_TOKENS: usize = 200;
const CODE_BYTES: usize = 1800;

impl Guide<'_> {
    /// Carries out `task` in one step. A `guard` is a test run that passed and must go on passing.
    pub async fn step(&self, task: &str, guard: Option<&Baseline>) -> Result<Finding, Problem> {
        let intent = self.ticket.intent();
        match self.ticket.leave_to_toolset().await {
            Ok(Some(summary)) => return Ok(Finding::Done { summary, test: None }),
            Err(error) => return Ok(Finding::GaveUp(error.0)),
            Ok(None) => {}
        }
        // With something attached, "is it up?" is about that.
        if self.ticket.attachment().is_none()
            && let Some(finding) = self.shells(guard).await?
        {
            return Ok(finding);
        }
        if self.context.shape == Shape::NewTest
            && let Some(finding) = self.add_test(task).await?
        {
            return Ok(finding);
        }
        match intent {
            _ if intent == Intent::Command || self.context.shape == Shape::WholeFile => {
                self.command(task, &self.folders_in(task)).await
            }
            _ if intent.wants_change() => self.edit(task, guard).await,
            _ => self.answer(task).await,
        }
    }

    /// Without this, a model takes the "docs" of "the largest files under docs" for a plain word.
    fn folders_in(&self, task: &str) -> String {
        let workspace = self.ticket.workspace();
        let names =
            task.split_whitespace().map(|word| word.trim_matches(['`', '"', '\'', ',', '.', '?']));
        let is_folder = |name: &&str| {
            !name.is_empty()
                && workspace.resolve(name).is_ok_and(|path| workspace.root().join(path).is_dir())
        };
        let has_subfolder = |name: &str| {
            workspace
                .walk(name.as_ref())
                .max_depth(Some(2))
                .build()
                .flatten()
                .any(|it| it.depth() == 2)
        };
        names
            .filter(is_folder)
            .map(|name| {
                let prompt = if has_subfolder(name) { "deep_folder" } else { "folder" };
                PROMPTS.fill(prompt, &[("name", name)]) + "\n"
            })
            .collect()
    }

    /// The index of the model's choice; the first if it made none.
    pub async fn choose(&self, question: &str, choices: &[String]) -> Result<usize, Problem> {
        if choices.len() == 1 {
            return Ok(0);
        }
        let request = Request {
            constraint: Constraint::Choice(choices.to_vec()),
            max_tokens: 48,
            ..self.plain_request(question)
        };
        let chosen = self.meter.ask(&self.model, request).await?.reply.text;
        self.ticket.events().decision(format!(
            "{} chose `{chosen}` of {}",
            self.model.capabilities().name,
            choices.join(", ")
        ));
        Ok(choices.iter().position(|choice| *choice == chosen).unwrap_or(0))
    }

    /// A question with one best answer, so the likeliest is taken.
    pub(crate) fn plain_request(&self, question: &str) -> Request {
        let temperature = self.temperature.or(self.model.capabilities().greedy_temperature());
        Request {
            temperature,
            ..Request::new(vec![
                Message::system(PROMPTS.fill("assistant", &[])),
                Message::user(self.ticket.redact(question)),
            ])
        }
    }

    /// Answers a question from the code that a search finds for it. It only reads.
    pub async fn answer(&self, task: &str) -> Result<Finding, Problem> {
        let found = self.places_for(&self.context.query_for_answer(task)).await?;
        let code = match &found[..] {
            [] if !self.ticket.toolkit().hides_files() => {
                self.ticket.toolkit().map(task, MAP_TOKENS).await?
            }
            places => self.show(places.iter().map(Excerpt::from), CODE_BYTES, CODE_BYTES),
        };
        let question = PROMPTS.fill("answer", &[("task", task), ("code", &code)]);
        self.next_iteration();
        let request = Request {
            max_tokens: 160,
            thinking_tokens: self.thinking_tokens,
            ..self.plain_request(&self.context.before(&question))
        };
        let mut summary = self.meter.ask(&self.model, request).await?.reply.text.trim().to_owned();
        // The places below come from the index. One that the model made up spoils its answer.
        if self.cites_missing_place(&summary, &found) && !found.is_empty() {
            summary.clear();
        }
        if found.is_empty() && !self.context.bears_on_task && !summary.is_empty() {
            summary += "\n\nA search of the code found none of these words.";
        }
        if !found.is_empty() {
            summary = found.iter().fold(summary + "\n\n" + PLACES_HEADING, |text, place| {
                format!("{text}\n  {}", location(place))
            });
        }
        Ok(match summary.trim() {
            "" => Finding::Stuck("The model gave no answer.".into()),
            summary => Finding::Done { summary: summary.to_owned(), test: None },
        })
    }

    fn cites_missing_place(&self, text: &str, found: &[Found]) -> bool {
        paths_in(text).filter(|word| Language::of(Path::new(word)).is_some()).any(|path| {
            let after = text.split_once(&format!("{path}:")).map_or("", |(_, after)| after);
            let line = after
                .split(|c: char| !c.is_ascii_digit())
                .next()
                .and_then(|digits| digits.parse().ok());
            // A file that was shown may be called by its name alone.
            let whole = found
                .iter()
                .find(|it| it.path.ends_with(path))
                .map_or(Path::new(path), |it| &it.path);
            let content = self
                .ticket
                .workspace()
                .resolve(whole)
                .and_then(|path| self.ticket.workspace().read(&path));
            !content.is_ok_and(|content| {
                content.split(|&byte| byte == b'\n').count() >= line.unwrap_or(0)
            })
        })
    }

    /// Runs one command. `context` is what the model is told beside the task.
    pub(crate) async fn command(&self, task: &str, context: &str) -> Result<Finding, Problem> {
        let Some(command) = self.command_for(task, context).await? else {
            return Ok(Finding::Stuck("The model gave no whole command.".into()));
        };
        Ok(self.run_command(&command).await)
    }

    pub(crate) async fn run_command(&self, command: &str) -> Finding {
        let output = self.call("shell", json!({ "command": command })).await;
        Finding::from(output).after(&format!("$ {command}\n"))
    }

    pub(crate) async fn command_for(
        &self,
        task: &str,
        context: &str,
    ) -> Result<Option<String>, Problem> {
        // Only the user's own words can spell a command out, and not what is attached to them.
        let (request, toolkit) = (self.ticket.request(), self.ticket.toolkit());
        let words = if request.contains(task) { task } else { request };
        if let Some(command) = self.ticket.spelled_out_command(words).await? {
            return Ok(Some(command.to_owned()));
        }
        let tests = match &toolkit.settings().test {
            None => toolkit.blocking(usual_test_command).await,
            known => known.clone(),
        };
        if tests.is_some()
            && self.ticket.interpreter().says_yes(&QUESTIONS["test_run"], words).await?
        {
            return Ok(tests);
        }
        let slots = [("task", task), ("context", context), ("system", std::env::consts::OS)];
        let request = Request {
            prefill: format!("{FENCE}sh\n"),
            stop: vec![format!("\n{FENCE}")],
            max_tokens: 96,
            ..self.plain_request(&self.context.before(&PROMPTS.fill("command", &slots)))
        };
        self.next_iteration();
        let response = self.meter.ask(&self.model, request).await?;
        let command =
            until_fence(after_fence(&response.reply.text)).trim().trim_start_matches("$ ");
        Ok((!command.is_empty() && response.finish != Finish::Length).then(|| command.to_owned()))
    }

    pub(crate) async fn call(&self, tool: &str, args: Value) -> ToolOutput {
        self.ticket.call_own(ToolCall::new(tool, args)).await
    }
}

impl From<ToolOutput> for Finding {
    fn from(ToolOutput { ok, text }: ToolOutput) -> Self {
        if ok { Self::Done { summary: text, test: None } } else { Self::GaveUp(text) }
    }
}

impl Finding {
    /// With `earlier` at the start of what it says.
    pub(crate) fn after(mut self, earlier: &str) -> Self {
        let (Self::Done { summary: text, .. } | Self::GaveUp(text) | Self::Stuck(text)) = &mut self;
        text.insert_str(0, earlier);
        self
    }
}
