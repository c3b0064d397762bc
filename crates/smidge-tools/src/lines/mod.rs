//! Runs a line of the model's or the user's.
//!
//! Most lines go to the shell whole. One that installs, commits or pushes is run a step at a time,
//! so that only that step gets what it needs.

mod git;

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;
use smidge_code::{RunsAfter, ShellStep, shell_steps};
use smidge_protocol::ToolCall;
use smidge_sandbox::{Command, Ending, Grant, package_manager_grants};

use crate::commands::Finished;
use crate::{Effect, Ticket, ToolError};

/// What may follow an install in a pipe, and so share its network.
const FILTERS: [&str; 5] = ["cat", "grep", "head", "tail", "tee"];
/// Commands that are there for the sake of later ones.
const SET_UP: [&str; 6] = ["cd", "source", ".", "set", "umask", "pushd"];

impl Ticket<'_> {
    /// Runs a line that the user has typed, which is their approval of its installs too.
    pub async fn run_typed(&self, line: &str) -> Result<String, ToolError> {
        self.is_typed.store(true, Ordering::Relaxed);
        self.run_line(line).await
    }

    fn is_typed(&self) -> bool {
        self.is_typed.load(Ordering::Relaxed)
    }

    /// Runs a line that the gate has allowed.
    pub async fn run_line(&self, line: &str) -> Result<String, ToolError> {
        self.run_line_within(line, self.toolkit.settings().shell_timeout).await
    }

    pub(crate) async fn run_line_within(
        &self,
        line: &str,
        limit: Duration,
    ) -> Result<String, ToolError> {
        if let Some(quoted) = self.toolkit.gate.as_mere_look(line) {
            return self.run_permitted(Command::new(quoted, limit)).await;
        }
        let steps = shell_steps(line);
        let stands_alone = |step| install_in(step).is_some() || git::stands_alone(step);
        let mut command = self.command(line, limit);
        let finished = match package_manager_grants(line) {
            None if self.toolkit.sandbox().is_sandboxed() && steps.iter().any(stands_alone) => {
                self.run_steps(&steps, limit).await
            }
            grants => {
                command.grants = grants.unwrap_or_default();
                self.run_with_git(command, &steps).await?
            }
        };
        self.tell(finished, limit)
    }

    /// Runs a line with all of the user's rights, if they agree.
    pub(crate) async fn run_unsandboxed(
        &self,
        line: &str,
        limit: Duration,
    ) -> Result<String, ToolError> {
        let command = Command { is_unsandboxed: true, ..self.command(line, limit) };
        self.tell(self.run_with_git(command, &shell_steps(line)).await?, limit)
    }

    fn command(&self, line: &str, limit: Duration) -> Command {
        Command { keeps_background: true, serves: self.is_typed(), ..Command::new(line, limit) }
    }

    async fn run_steps(&self, steps: &[ShellStep<'_>], limit: Duration) -> Finished {
        let (mut set_up, mut output, mut status) = (Vec::<&ShellStep>::new(), String::new(), 0);
        for step in steps {
            if step.runs_after == if status == 0 { RunsAfter::Failure } else { RunsAfter::Success }
            {
                continue;
            }
            let mut line: String = set_up.iter().map(|it| format!("{}\n", it.text)).collect();
            line.extend(step.text.contains("$?").then(|| format!("(exit {status})\n")));
            let result =
                self.run_step(step, &set_up, self.command(&(line + step.text), limit)).await;
            let finished = result
                .unwrap_or_else(|error| Finished { output: error.0, ending: Ending::Exited(1) });
            output.extend(finished.output.lines().flat_map(|line| [line, "\n"]));
            let Ending::Exited(latest) = finished.ending else {
                return Finished { output, ..finished };
            };
            status = latest;
            let stops_at_failure = set_up.iter().any(|it| it.text.starts_with("set -e"));
            if step.program == Some("exit") || status != 0 && stops_at_failure {
                break;
            }
            set_up.extend(
                (status == 0 && step.program.is_none_or(|it| SET_UP.contains(&it))).then_some(step),
            );
        }
        Finished { output, ending: Ending::Exited(status) }
    }

    async fn run_step(
        &self,
        step: &ShellStep<'_>,
        set_up: &[&ShellStep<'_>],
        mut command: Command,
    ) -> Result<Finished, ToolError> {
        if let Some(committed) = self.commit_as_tool(step, &command).await? {
            return Ok(Finished { output: committed, ending: Ending::Exited(0) });
        }
        command.is_unsandboxed = git::needs_remote(step);
        if let Some((install, grants)) = install_in(step) {
            self.permit_install(install, set_up, &command.line).await?;
            command.grants = grants;
        }
        self.run_with_git(command, std::slice::from_ref(step)).await
    }

    /// The gate has seen the whole line, but knows an install only if it stands alone.
    async fn permit_install(
        &self,
        install: String,
        set_up: &[&ShellStep<'_>],
        line: &str,
    ) -> Result<(), ToolError> {
        let only_places = |step: &&ShellStep| matches!(&step.commands[..], [words] if words[0] == "cd" || words[words.len() - 1].ends_with("/bin/activate"));
        match () {
            () if self.is_typed() => Ok(()),
            () if set_up.iter().all(only_places) => {
                let call = ToolCall::new("shell", json!({ "command": install }));
                self.permit(&call, &Effect::Command(install)).await
            }
            () => {
                self.ask_leave(
                    format!("give the network to `{install}` and what comes before it"),
                    line.into(),
                )
                .await
            }
        }
    }
}

/// The package manager's command that `step` consists of, filters apart, and what it needs.
fn install_in(step: &ShellStep) -> Option<(String, Vec<Grant>)> {
    let (first, rest) = step.commands.split_first()?;
    let install = first.join(" ");
    let is_plain =
        step.program == Some(&first[0]) && rest.iter().all(|words| FILTERS.contains(&&*words[0]));
    package_manager_grants(&install).filter(|_| is_plain).map(|grants| (install, grants))
}
