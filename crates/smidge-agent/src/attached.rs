//! The files that the user attaches to a request.

use serde_json::json;
use smidge_protocol::{Mode, ToolCall};

use crate::PROMPTS;
use crate::run::Run;

const MIN_SHARE_BYTES: usize = 400;

impl Run<'_> {
    /// What the request gains by its files, if anything. They pass the gate like any that is read.
    pub(crate) async fn attached_files(&self, mode: Mode) -> Option<String> {
        let ticket = self.ticket;
        let files: Vec<_> = self.task.files.iter().filter(|it| !self.images.include(it)).collect();
        if mode == Mode::Guided {
            // It reads what it needs of the files that a request names.
            return None;
        }
        // Together they get twice the room of one result.
        let usual = ticket.output_bytes();
        ticket.limit_output((usual * 2).checked_div(files.len())?.max(MIN_SHARE_BYTES).min(usual));
        let mut parts = Vec::new();
        for path in files {
            let tool = if ticket.workspace().root().join(path).is_dir() { "list" } else { "read" };
            let call = ToolCall::new(tool, json!({ "path": path }));
            let text = ticket.call_own(call).await.text;
            parts.push(PROMPTS.fill("attached", &[("path", path), ("text", text.trim_end())]));
        }
        ticket.limit_output(usual);
        Some(parts.join("\n\n"))
    }
}
