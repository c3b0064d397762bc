//! The files that the user attaches to a request.

use std::path::Path;

use serde_json::json;
use smidge_code::{Language, source_paths};
use smidge_protocol::{Mode, ToolCall};
use smidge_tools::ToolOutput;

use crate::PROMPTS;
use crate::run::Run;

const MIN_SHARE_BYTES: usize = 400;

impl Run<'_> {
    /// What the request gains by its files, if anything. They pass the gate like any that is read.
    pub(crate) async fn attached_files(&self, mode: Mode) -> Option<String> {
        let ticket = self.ticket;
        let mut files: Vec<_> =
            self.task.files.iter().filter(|it| !self.images.include(it)).collect();
        if mode == Mode::Guided && ticket.intent().wants_change() && !files.is_empty() {
            // It shows the model the project's code itself, a unit at a time.
            let sources = ticket.toolkit().blocking(source_paths).await;
            let is_source =
                |path: &Path| Language::of(path).is_some() && sources.iter().any(|it| it == path);
            files.retain(|path| !is_source(Path::new(path)));
        }
        // Together they get twice the room of one result.
        let usual = ticket.output_bytes();
        ticket.limit_output((usual * 2).checked_div(files.len())?.max(MIN_SHARE_BYTES).min(usual));
        let mut parts = Vec::new();
        for path in files {
            let tool = if ticket.workspace().root().join(path).is_dir() { "list" } else { "read" };
            let ToolOutput { ok, text } =
                ticket.call_own(ToolCall::new(tool, json!({ "path": path }))).await;
            if !ok {
                let cause = text.lines().next().unwrap_or_default();
                ticket.events().notice(format!("{path} is not attached: {cause}"));
            } else if ticket
                .peek_text(Path::new(path))
                .is_some_and(|it| it.len() > ticket.output_bytes())
            {
                ticket.events().notice(format!("{path} is long, so only a part of it is attached"));
            }
            parts.push(PROMPTS.fill("attached", &[("path", path), ("text", text.trim_end())]));
        }
        ticket.limit_output(usual);
        Some(parts.join("\n\n"))
    }
}
