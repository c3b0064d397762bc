//! Guided work without a failing test: an answer, a command, a new file or an edit.

use std::path::Path;

use serde_json::{Value, json};
use smidge_code::{Language, usual_test_command};
use smidge_model::{Constraint, Finish, Request};
use smidge_protocol::{Message, Problem, ToolCall};
use smidge_tools::{Intent, ToolOutput, location};
use smidge_verify::Baseline;

use crate::phrases::asks_for_test_run;
use crate::starting::literal_command;
use crate::target::paths_in;
use crate::unit::{FENCE, after_fence, until_fence};
use crate::{Excerpt, Finding, Guide, PROMPTS};

/// What follows this in an answer comes from the index, and not from the model.
pub const PLACES_HEADING: &str = "The most relevant code:";
const MAP_TOKENS: usize = 200;
const CODE_BYTES: usize = 1800;

impl Guide<'_> {
    /// Carries out `task` in one step. A `guard` is a test run that passed and must go on passing.
    pub async fn step(&self, task: &str, guard: Option<&Baseline>) -> Result<Finding, Problem> {
        let intent = self.workbench.intent();
        if let Some(finding) = self.by_toolset().await {
            return Ok(finding);
        }
        // With something attached, "what changed?" is about that.
        if task == self.workbench.redact(self.workbench.request()) {
            if let Some(finding) = self.shells(task, guard).await? {
                return Ok(finding);
            }
            if !intent.wants_change()
                && let Some(finding) = self.git(task).await?
            {
                return Ok(finding);
            }
        }
        match intent {
            Intent::Command => self.command(task, &self.folders_in(task)).await,
            _ if intent.wants_change() => self.edit(task, guard).await,
            _ => self.answer(task).await,
        }
    }

    /// Without this, a model takes the "docs" of "the largest files under docs" for a plain word.
    fn folders_in(&self, task: &str) -> String {
        let workspace = self.workbench.workspace();
        let names =
            task.split_whitespace().map(|word| word.trim_matches(['`', '"', '\'', ',', '.', '?']));
        let is_folder = |name: &&str| {
            !name.is_empty()
                && workspace.resolve(name).is_ok_and(|path| workspace.root().join(path).is_dir())
        };
        names
            .filter(is_folder)
            .map(|name| PROMPTS.fill("folder", &[("name", name)]) + "\n")
            .collect()
    }

    async fn by_toolset(&self) -> Option<Finding> {
        Some(match self.workbench.leave_to_toolset().await? {
            Ok(summary) => Finding::Done { summary, test: None },
            Err(error) => Finding::GaveUp(error.0),
        })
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
        self.workbench.events().decision(format!(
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
                Message::user(self.workbench.redact(question)),
            ])
        }
    }

    /// Answers a question from the code that a search finds for it. It only reads.
    pub async fn answer(&self, task: &str) -> Result<Finding, Problem> {
        let found = self.places_for(&self.context.query_for_answer(task)).await?;
        if found.is_empty() && task.to_lowercase().contains("where") && !self.context.bears_on_task
        {
            return Ok(Finding::Stuck(
                "Found no code with those words. Try others, or set a model for the embed role."
                    .into(),
            ));
        }
        let code = match &found[..] {
            [] if !self.workbench.toolkit().hides_files() => {
                self.workbench.toolkit().map(task, MAP_TOKENS).await?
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
        if self.cites_missing_place(&summary) && !found.is_empty() {
            summary.clear();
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

    fn cites_missing_place(&self, text: &str) -> bool {
        paths_in(text).filter(|word| Language::of(Path::new(word)).is_some()).any(|path| {
            let after = text.split_once(&format!("{path}:")).map_or("", |(_, after)| after);
            let line = after
                .split(|c: char| !c.is_ascii_digit())
                .next()
                .and_then(|digits| digits.parse().ok());
            let content = self
                .workbench
                .workspace()
                .resolve(path)
                .and_then(|path| self.workbench.workspace().read(&path));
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
        if let Some(command) =
            literal_command(task).filter(|it| self.workbench.request().contains(it))
        {
            return Ok(Some(command));
        }
        if asks_for_test_run(task) {
            let toolkit = self.workbench.toolkit();
            let known = match &toolkit.settings().test {
                Some(command) => Some(command.clone()),
                None => toolkit.blocking(usual_test_command).await,
            };
            if known.is_some() {
                return Ok(known);
            }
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

    pub(crate) async fn call(&self, tool: &str, mut args: Value) -> ToolOutput {
        args.as_object_mut().into_iter().for_each(|args| args.retain(|_, value| !value.is_null()));
        self.workbench.call_own(ToolCall::new(tool, args)).await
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
