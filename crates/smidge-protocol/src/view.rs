//! What a front end draws: the conversation as items, and the state around it.
//!
//! Sessions store each [`Body`] as it is serialised here, so what was stored must still be read.
//!
//! All text here is redacted, but otherwise as its author wrote it. Keeping markup and escape
//! sequences harmless is the front end's job.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Activity, Location, Mode, Outcome, Permissions, Question, TrialResult, Usage};

/// What has changed since a follower last looked.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Update {
    /// `items` is the whole conversation, in place of what was shown. The first update always is.
    pub reset: bool,
    /// New and changed items, in order. Ids rise, and a new item comes after all others.
    pub items: Vec<Arc<Item>>,
    pub status: Status,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Item {
    pub id: u64,
    /// It will not change again, unless it is [taken back](Body::Gone).
    pub settled: bool,
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Body {
    /// `files` are the paths that were attached. One that `steers` adds to the request before it.
    User {
        text: String,
        files: Vec<String>,
        steers: bool,
    },
    /// Markdown. Until it is settled, it only grows.
    Reply {
        text: String,
    },
    Thinking {
        text: String,
    },
    Call(Call),
    Search(Search),
    Plan {
        steps: Vec<Step>,
    },
    /// A unified diff. Its `files` in whole are not stored, so nothing may depend on them.
    Diff {
        patch: String,
        #[serde(skip)]
        files: Vec<FileChange>,
    },
    /// A picture in the workspace, by its relative path.
    Image {
        path: String,
    },
    /// Plain text from smidge itself.
    Note {
        tone: Tone,
        text: String,
    },
    /// Markdown from smidge itself, such as a slash command's answer.
    Report {
        text: String,
    },
    /// Ends a request. `says` is the part of the outcome that no earlier item has shown, as Markdown.
    Result {
        outcome: Box<Outcome>,
        says: String,
        figures: Figures,
    },
    /// In place of an item that is no longer true, such as half of a reply that began again. It is
    /// drawn as nothing, and only ever comes as a change.
    Gone,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub tool: String,
    /// The argument that says most, in one line.
    pub subject: String,
    pub args: serde_json::Value,
    /// `None` while it runs.
    pub ok: Option<bool>,
    /// Capped in size. While a command runs, its latest lines.
    pub output: String,
    /// What it changed in text files, as a unified diff.
    pub patch: String,
    /// The same files in whole. They are not stored, so nothing may depend on them.
    #[serde(skip)]
    pub files: Vec<FileChange>,
}

impl Call {
    /// Its arguments as texts, without the one that is its subject.
    pub fn other_arguments(&self) -> impl Iterator<Item = (&str, String)> {
        let arguments = self.args.as_object().into_iter().flatten();
        arguments
            .map(|(name, it)| (&**name, it.as_str().map_or_else(|| it.to_string(), String::from)))
            .filter(|(_, text)| *text != self.subject)
    }
}

/// Guided search, as far as it has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    pub suspects: Vec<Location>,
    /// How many candidates have ended in each way.
    pub tally: Vec<(TrialResult, usize)>,
    /// Where the latest candidate was.
    pub at: Option<Location>,
    /// Candidates a second, once that can be told.
    pub rate: Option<f32>,
    /// The number and place of the one that has got furthest.
    pub best: Option<(usize, Location)>,
    /// The same for the one that passed.
    pub passed: Option<(usize, Location)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub text: String,
    pub done: bool,
}

/// A text file's content on both sides; `None` where it does not exist.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Good,
    Bad,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Status {
    /// Empty until a conversation is stored.
    pub conversation: String,
    pub folder: String,
    pub model: String,
    /// Where the model runs, if that is not this machine.
    pub host: Option<String>,
    pub mode: Mode,
    pub permissions: Option<Permissions>,
    pub test: Option<String>,
    /// Each request gets a plan before anything changes.
    pub plans_first: bool,
    pub is_working: bool,
    /// What is going on, also between requests, as while the model loads.
    pub doing: Option<Doing>,
    /// Of the running request, or else the last.
    pub figures: Figures,
    pub asking: Option<Asking>,
    /// Messages that wait for their turn.
    pub queue: Vec<Waiting>,
    /// It rises when a message comes back unsent, which is when to fetch it for the draft.
    pub returned: u64,
    pub shells: Vec<ShellTab>,
    /// It rises when a turn ends or a question waits, which is when to ring or notify.
    pub calls_for_attention: u64,
    /// It rises when a stored conversation is deleted, which outdates a list of them.
    pub forgotten: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Waiting {
    pub id: u64,
    pub text: String,
    pub files: Vec<String>,
    /// The running request is to take it up.
    pub steers: bool,
}

/// A message that was not carried out, for the user to change or send again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsent {
    pub text: String,
    pub files: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Doing {
    /// `None` while the model generates.
    pub activity: Option<Activity>,
    /// In one line, with the counts and the time left.
    pub text: String,
    /// From 0 to 1, if it is known.
    pub share: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    pub usage: Usage,
    pub tokens_per_second: Option<f64>,
    pub seconds: f64,
    pub context_used: usize,
    /// 0 until the model is loaded.
    pub window: usize,
}

/// A question that waits for [`Command::Answer`](crate::Command::Answer).
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Asking {
    pub id: u64,
    pub question: Question,
    /// The files that a yes would change. If there are any, the question's detail is their diff.
    pub files: Vec<FileChange>,
    /// A model would hear why the answer is no.
    pub takes_reason: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ShellTab {
    pub name: String,
    pub command: String,
    pub is_running: bool,
    /// In a few words, such as "exit status 1".
    pub state: String,
    /// It rises when the output is cleared.
    pub clearings: u64,
    /// It rises as the shell prints.
    pub printed: u64,
}
