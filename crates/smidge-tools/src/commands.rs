//! Runs the model's commands: in the sandbox, watched for undo, redacted.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;
use smidge_code::without_colour;
use smidge_protocol::{Event, Occupation, Permissions, Problem, ToolCall};
use smidge_sandbox::{Command, Ending, Ran, Viewer};
use smidge_workspace::Change;
use smidge_workspace::history::{Author, Watch};

use crate::{Access, Effect, Ticket, ToolError, clip_end, clip_middle, problem};

/// The name under which rules speak of a guided search.
pub(crate) const SEARCH_TOOL: &str = "guided";
/// How much of a running command's output is shown.
const VIEW_BYTES: usize = 4000;

/// A command's output, with what the sandbox denied it.
pub(crate) struct Finished {
    pub output: String,
    pub ending: Ending,
}

impl Ticket<'_> {
    /// Asks once for a whole guided search, which runs `command` on the model's candidates.
    pub async fn permit_search(&self, command: &str) -> Result<(), ToolError> {
        let call = ToolCall::new(SEARCH_TOOL, json!({ "test": command }));
        if !self.checks.lock().unwrap().may_search {
            self.permit(&call, &Effect::Trials(command.to_owned())).await?;
            self.checks.lock().unwrap().may_search = true;
        }
        Ok(())
    }

    /// Call before a command of the model's starts.
    pub(crate) async fn watch_for_model(&self, line: &str) -> Result<Watch, ToolError> {
        let (toolkit, watch) = (self.toolkit, self.watch(Author::Model).await?);
        if let Some(first) = watch.unsaved().first()
            && !toolkit.sandbox().is_sandboxed()
        {
            let title = format!(
                "run a command without a sandbox, though undo could not bring back {}",
                first.display()
            );
            toolkit.gate.permit_once(title, line.to_owned(), &self.refusals).await?;
        }
        Ok(watch)
    }

    /// Runs a command that is part of an effect which the gate has allowed.
    pub async fn run_permitted(&self, command: Command) -> Result<String, ToolError> {
        let limit = command.limit;
        self.tell(self.run_to_end(command).await?, limit)
    }

    pub(crate) async fn run_to_end(&self, command: Command) -> Result<Finished, ToolError> {
        let watch = match self.only_looks() {
            true => None,
            false => Some(self.watch_for_model(&command.line).await?),
        };
        let command = Command { viewer: Some(self.viewer()), ..command };
        let known = self.seen_as_they_are();
        let mut ran = self.redacted(&command, self.run_watched(&command, watch.as_ref())).await?;
        self.explain_denials_to_model(&mut ran).await;
        watch.map(Watch::finish).transpose()?;
        // What its own command has done to a file is no news to the model.
        if !self.is_typed.load(Ordering::Relaxed) && known != self.seen_as_they_are() {
            for Change { path, after, .. } in
                self.changes()?.iter().filter(|it| known.contains(&it.path))
            {
                self.seen.lock().unwrap().note(path, after.as_deref().unwrap_or_default());
            }
        }

        Ok(Finished { output: ran.output, ending: ran.ending })
    }

    /// The result for the model, of a command that had `limit`.
    pub(crate) fn tell(&self, ran: Finished, limit: Duration) -> Result<String, ToolError> {
        let output = clip_middle(without_colour(&ran.output).trim_end(), self.output_bytes());
        let failure = match ran.ending {
            Ending::Exited(0) => {
                return Ok(if output.is_empty() { "(no output)".into() } else { output });
            }
            Ending::Exited(status) => format!("[exit status {status}]"),
            Ending::TimedOut | Ending::Stalled => {
                format!(
                    "[timed out after {} s and was stopped; start a long command with shell_start, in the toolset shells]",
                    limit.as_secs_f64()
                )
            }
        };
        Err(ToolError(format!("{output}\n{failure}").trim_start().to_owned()))
    }

    fn viewer(&self) -> Viewer {
        let (events, redactor) = (self.events().clone(), Arc::clone(&self.toolkit.redactor));
        Arc::new(move |lines| {
            let latest = clip_end(&redactor.redact(lines), VIEW_BYTES).to_owned();
            events.send(Event::Printed { latest });
        })
    }

    pub(crate) async fn explain_denials_to_model(&self, ran: &mut Ran) {
        if self.explain_denials(ran).await {
            ran.output += "\nThe user has now allowed this; run the command again.";
        }
    }

    pub(crate) async fn watch(&self, author: Author) -> Result<Watch, Problem> {
        self.hold_workspace().await?;
        let checkpoint = Arc::clone(self.checkpoint());
        self.toolkit.blocking(move |_| checkpoint.watch(author)).await.map_err(problem)
    }

    /// Whether the sandbox keeps commands from changing the workspace.
    pub(crate) fn only_looks(&self) -> bool {
        self.access() != Access::Usual && self.toolkit.sandbox().is_sandboxed()
    }

    pub(crate) async fn run_watched(
        &self,
        command: &Command,
        watch: Option<&Watch>,
    ) -> Result<Ran, Problem> {
        let command = Command {
            protected: watch.map(|it| it.unsaved().to_vec()).unwrap_or_default(),
            witness: watch.map(Watch::witness),
            ..command.clone()
        };
        self.toolkit.shell.run(&command).await.map_err(problem)
    }

    /// Waits for a run of `command`, and takes the secrets out of its output.
    pub(crate) async fn redacted(
        &self,
        command: &Command,
        run: impl Future<Output = Result<Ran, Problem>>,
    ) -> Result<Ran, Problem> {
        // A command may move a secret file, so its values are learned first.
        self.learn_secrets_once();
        let _busy = self.events().busy(Occupation::Command);
        let mut ran = run.await?;
        tracing::debug!(ending = ?ran.ending, elapsed = ?ran.elapsed, "ran {:.200}", self.redact(&command.line));
        ran.output = self.redact(&ran.output);
        Ok(ran)
    }

    /// Adds what the sandbox denied to a failed command's output. True if the user allowed any of it.
    pub(crate) async fn explain_denials(&self, ran: &mut Ran) -> bool {
        let mut allowed = false;
        for denial in ran.denials.clone() {
            ran.output = format!("{}\n{denial}", ran.output.trim_end());
            if !ran.succeeded() && self.toolkit.gate.permissions() != Permissions::ReadOnly {
                allowed |= self.toolkit.gate.offer(&denial, &self.refusals).await;
            }
        }
        allowed
    }
}
