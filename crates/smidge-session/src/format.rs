//! The lines of a session's file. Whatever changes here, files of earlier versions must still open.

use std::path::Path;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smidge_protocol::{Message, Outcome, Problem, view};

/// Version 2 only adds kinds of entry and optional fields, so one reader serves both.
pub(crate) const VERSION: u64 = 2;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) version: u64,
    pub(crate) id: String,
    pub(crate) workspace: String,
    pub(crate) time: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// Rises through the file, so a parent's is lower than its child's.
    pub(crate) id: u64,
    pub(crate) parent: Option<u64>,
    pub(crate) time: Timestamp,
    /// The requests on the branch up to here, so that a listing need only read the last line.
    pub(crate) requests: usize,
    /// For a listing too: how the branch's first request begins, if it is not the file's first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) title: Option<String>,
    #[serde(flatten)]
    pub(crate) body: Body,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Body {
    Request {
        text: String,
        /// What the model was given, if that is more than the user's words.
        #[serde(skip_serializing_if = "Option::is_none")]
        sent: Option<String>,
        checkpoint: Option<String>,
        /// The command that was to decide it.
        #[serde(skip_serializing_if = "Option::is_none")]
        test: Option<String>,
    },
    Message {
        message: Message,
    },
    Outcome {
        outcome: Outcome,
    },
    /// Replaces the history before it.
    Compaction {
        messages: Vec<Message>,
    },
    /// Makes its parent the end of the current branch.
    Back,
    /// Unless it is an aside, it opens a turn, of which all that was shown is stored.
    Said(Said),
    /// An item of the view, or with `of`, what became of the one in that entry.
    Shown {
        #[serde(skip_serializing_if = "Option::is_none")]
        of: Option<u64>,
        settled: bool,
        item: view::Body,
    },
    /// Closes the turn.
    Ended {
        was_killed: bool,
    },
}

/// A message as the user sent it: a request, a command, or a word in between.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Said {
    pub text: String,
    pub files: Vec<String>,
    pub timing: Timing,
    /// Undo's history from here on: the first entry that can hold a later change, and how many of
    /// its steps came before.
    pub mark: Option<(u64, usize)>,
}

/// How a message stands to the one before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    /// It came after that one's end.
    Next,
    /// It adds to that request.
    Steer,
    /// It was answered while that one ran.
    Aside,
}

impl Header {
    pub(crate) fn new(workspace: &Path) -> Self {
        let id = format!("{:012x}", fastrand::u64(..1 << 48));
        Self { version: VERSION, id, workspace: workspace_name(workspace), time: Timestamp::now() }
    }

    pub(crate) fn parse(line: &[u8], path: &Path) -> Result<Self, Problem> {
        let json: serde_json::Value = parse_line(line).unwrap_or_default();
        if let Some(version) = json["version"].as_u64().filter(|version| *version > VERSION) {
            return Err(Problem::usage(
                format!(
                    "{} has format version {version}, and this smidge reads up to {VERSION}",
                    path.display()
                ),
                "upgrade smidge to open it",
            ));
        }
        Self::parse_any_version(line).ok_or_else(|| {
            let cause = format!("{} does not begin with a session's header", path.display());
            Problem::task(cause, "start a new session, and delete this one")
        })
    }

    pub(crate) fn parse_any_version(line: &[u8]) -> Option<Self> {
        parse_line(line)
    }
}

/// An editor may have put a BOM before the first line.
pub(crate) fn parse_line<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)).ok()
}

impl Entry {
    /// `None` for a line that was cut off.
    pub(crate) fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}

/// A workspace as headers name it.
pub(crate) fn workspace_name(workspace: &Path) -> String {
    workspace.canonicalize().as_deref().unwrap_or(workspace).display().to_string()
}
