//! The items of a request that has only the model's messages, as one from a library or from version 1.

use std::collections::VecDeque;

use smidge_agent::NOTE;
use smidge_protocol::view::{Body, Call, Figures};
use smidge_protocol::{Image, Message, Reply, ToolCall};
use smidge_session::{INTERRUPTED, Moment, Said, Timing};
use smidge_tools::{IMAGE_ASK, Pack, Pin, TODO_TOOL, USE, steps_in};
use smidge_workspace::Workspace;

use crate::board::Board;
use crate::{files, prose, scribe};

const MAX_PICTURES: usize = 4;

pub(crate) struct Inference<'a> {
    workspace: &'a Workspace,
    pack: Option<&'a Pack>,
    /// Those of the latest reply that have no result yet.
    calls: VecDeque<&'a ToolCall>,
    last_reply: &'a str,
    attached: Vec<String>,
}

impl<'a> Inference<'a> {
    pub(crate) fn new(workspace: &'a Workspace, pack: Option<&'a Pack>) -> Self {
        Self { workspace, pack, calls: VecDeque::new(), last_reply: "", attached: Vec::new() }
    }

    /// What the user said is returned instead.
    pub(crate) fn show(&mut self, moment: Moment<'a>, board: &mut Board) -> Option<Said> {
        match moment {
            Moment::Request { text, checkpoint } => {
                let (text, attached) = files::without_attached(text);
                self.attached = files::with_mentioned(self.workspace, text, attached);
                let mark = checkpoint.and_then(|id| Some((id.parse().ok()?, 0)));
                return Some(Said {
                    text: text.into(),
                    files: self.attached.clone(),
                    timing: Timing::Next,
                    mark,
                });
            }
            Moment::Message(Message::User { text }) if !text.starts_with(NOTE) => {
                return Some(Said {
                    text: text.clone(),
                    files: Vec::new(),
                    timing: Timing::Steer,
                    mark: None,
                });
            }
            Moment::Message(Message::Assistant(reply)) => {
                self.last_reply = show_reply(board, reply);
                self.calls = reply.calls.iter().collect();
            }
            Moment::Message(Message::Tool { output, .. }) => {
                let call = ended(self.calls.pop_front()?, output, self.pack);
                if let Some(list) = Pin::parse(output).filter(|_| call.tool == TODO_TOOL) {
                    board.add(Body::Plan { steps: steps_in(&list.body) });
                    return None;
                }
                let has_looked = call.tool == IMAGE_ASK
                    && call.ok == Some(true)
                    && !self.attached.contains(&call.subject);
                let picture = has_looked.then(|| call.subject.clone());
                board.add(Body::Call(call));
                self.show_pictures(board, picture.as_slice());
            }
            Moment::Outcome(outcome) => {
                self.show_pictures(board, &outcome.changed_files);
                let (usage, seconds) = (outcome.usage, outcome.seconds);
                board.add(Body::Result {
                    says: prose::news(outcome, &[std::mem::take(&mut self.last_reply)]),
                    figures: Figures { usage, seconds, ..Figures::default() },
                    outcome: Box::new(outcome.clone()),
                });
            }
            _ => {}
        }
        None
    }

    /// Shows the first few of `paths` that are pictures, and are still there.
    fn show_pictures(&self, board: &mut Board, paths: &[String]) {
        let is_picture =
            |path: &&String| Image::is_named_by(path) && self.workspace.root().join(path).is_file();
        for path in paths.iter().filter(is_picture).take(MAX_PICTURES) {
            board.add(Body::Image { path: path.clone() });
        }
    }
}

/// Returns the text that was shown as a reply.
fn show_reply<'r>(board: &mut Board, reply: &'r Reply) -> &'r str {
    if !reply.thinking.trim().is_empty() {
        board.add(Body::Thinking { text: reply.thinking.clone() });
    }
    // Guided work is stored as its summary, followed by its diff.
    let starts = ["\n--- a/", "\n--- /dev/null\n"].into_iter().filter_map(|it| reply.text.find(it));
    let start = starts.min().filter(|&at| !reply.text[..at].contains("```"));
    let (text, patch) = reply.text.split_at(start.unwrap_or(reply.text.len()));
    if !text.trim().is_empty() {
        board.add(Body::Reply { text: text.to_owned() });
    }
    if !patch.is_empty() {
        board.add(Body::Diff { patch: format!("{}\n", patch.trim_start()), files: Vec::new() });
    }
    text
}

/// A message does not tell whether a call failed, but a failure ends in one of a few ways.
fn ended(call: &ToolCall, output: &str, pack: Option<&Pack>) -> Call {
    let last_line = output.lines().next_back().unwrap_or_default();
    let failures =
        ["hint: ", "[exit status ", "[timed out ", "not allowed", "Not run: ", INTERRUPTED];
    let has_failed = failures.iter().any(|start| last_line.starts_with(start));
    let call = match call.args["tool"].as_str().filter(|_| call.tool == USE) {
        Some(tool) => ToolCall::new(tool, call.args["args"].clone()),
        None => call.clone(),
    };
    Call { ok: Some(!has_failed), output: output.to_owned(), ..scribe::running(call, pack) }
}
