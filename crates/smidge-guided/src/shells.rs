//! Guided work with lasting shells: start something, use it, ask about it and stop it.

use regex::regex;
use serde_json::json;
use smidge_model::Request;
use smidge_protocol::{Message, Problem};
use smidge_sandbox::Phase;
use smidge_tools::{ShellStep, Shells, find_quote};
use smidge_verify::Baseline;

use crate::{Finding, Guide, PROMPTS};

/// A model on a CPU reads this in a few seconds.
const DIGEST_BYTES: usize = 1600;
const ANSWER_TOKENS: usize = 120;

/// The request for an answer to `question` from what the shells have printed.
pub fn question_about_shells(shells: &Shells, question: &str) -> Request {
    let digest =
        if shells.is_empty() { "No shell is open.".into() } else { shells.digest(DIGEST_BYTES) };
    let question = PROMPTS
        .fill("about_shells", &[("shells", &digest), ("question", &shells.redact(question))]);
    let messages = vec![Message::system(PROMPTS.fill("assistant", &[])), Message::user(question)];
    Request { max_tokens: ANSWER_TOKENS, ..Request::new(messages) }
}

impl Guide<'_> {
    /// Carries out the request step by step. `None` if it has nothing to do with shells.
    pub(crate) async fn shells(
        &self,
        guard: Option<&Baseline>,
    ) -> Result<Option<Finding>, Problem> {
        let (shells, steps) = (self.ticket.toolkit().shells(), self.ticket.shell_steps().await?);
        if steps.is_empty() {
            return Ok(None);
        }
        let (mut done, mut last_test) = (String::new(), None);
        for (step, words) in steps {
            match self.shell_step(step, words, guard).await? {
                Finding::Done { summary, test } => {
                    (done, last_test) = (done + &summary + "\n", test)
                }
                failed => return Ok(Some(failed.after(&done))),
            }
        }
        if shells.list().iter().any(|shell| shell.status.phase == Phase::Running) {
            done += "What is still running ends when smidge does.";
        }
        Ok(Some(Finding::Done { summary: done.trim_end().to_owned(), test: last_test }))
    }

    async fn shell_step(
        &self,
        step: ShellStep,
        words: &str,
        guard: Option<&Baseline>,
    ) -> Result<Finding, Problem> {
        let shells = self.ticket.toolkit().shells();
        // The one that is named, or else the one whose command began last.
        let shell = shells.list().into_iter().min_by_key(|shell| {
            (
                find_quote(words, &shell.name).is_none(),
                shell.status.phase != Phase::Running,
                shell.status.elapsed,
            )
        });
        let printed = shell
            .as_ref()
            .and_then(|it| shells.output(&it.name, 0, usize::MAX))
            .unwrap_or_default();
        let (tool, args) = match (step, shell) {
            (ShellStep::Edit, _) => return self.edit(words, guard).await,
            (ShellStep::Ask, _) => return self.answer_from_shells(words).await,
            (ShellStep::Stop, Some(shell)) => ("shell_stop", json!({ "name": shell.name })),
            (ShellStep::Restart, Some(shell)) => {
                self.call("shell_stop", json!({ "name": shell.name })).await;
                ("shell_start", json!({ "name": shell.name, "command": shell.status.command }))
            }
            (ShellStep::StartServer | ShellStep::StartJob | ShellStep::Restart, _) => {
                let is_server = step != ShellStep::StartJob;
                let Some(command) = self.starting_command(words, is_server).await? else {
                    return Ok(Finding::Stuck("The model gave no whole command.".into()));
                };
                let name = shells.free_name(if is_server { "server" } else { "job" });
                // The shell is the background.
                (
                    "shell_start",
                    json!({ "name": name, "command": command.trim_end_matches([' ', '&']) }),
                )
            }
            (ShellStep::Type, Some(shell)) if let Some(text) = words.split(['`', '"']).nth(1) => {
                ("shell_input", json!({ "name": shell.name, "text": text }))
            }
            (ShellStep::Fetch, _)
                if let Some(command) = fetching_command(words, &printed.lines) =>
            {
                return Ok(self.run_command(&command).await);
            }
            _ => {
                let running =
                    PROMPTS.fill("running", &[("shells", &shells.digest(DIGEST_BYTES / 2))]);
                return self.command(words, &running).await;
            }
        };
        Ok(self.call(tool, args).await.into())
    }

    async fn answer_from_shells(&self, question: &str) -> Result<Finding, Problem> {
        self.next_iteration();
        let request = question_about_shells(self.ticket.toolkit().shells(), question);
        let request = Request { temperature: self.plain_request("").temperature, ..request };
        Ok(match self.meter.ask(&self.model, request).await?.reply.text.trim() {
            "" => Finding::Stuck("The model gave no answer.".into()),
            answer => Finding::Done { summary: answer.to_owned(), test: None },
        })
    }
}

/// The command that fetches the path in `words`, or else the front page, if the server has said where it listens.
fn fetching_command(words: &str, printed: &str) -> Option<String> {
    let address = regex!(r"(?i)http://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):(\d+)");
    let port = address.captures_iter(printed).last()?[1].to_owned();
    let path = regex!(r"\B/([\w./?=&%-]*[\w/])?").find(words).map_or("/", |path| path.as_str());
    Some(format!("curl -sS --fail-with-body 'http://localhost:{port}{path}'"))
}

#[test]
fn a_page_is_fetched_from_where_the_server_says_it_is() {
    let command = |words| fetching_command(words, "Serving on http://0.0.0.0:8000/\n").unwrap();
    assert!(command("fetch /a?b=1.").ends_with(" 'http://localhost:8000/a?b=1'"));
    assert!(command("request its front page").ends_with(" 'http://localhost:8000/'"));
}
