use std::fmt;
use std::path::PathBuf;
use std::pin::Pin;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use smidge_protocol::{Problem, ToolCall};
use smidge_workspace::Change;

use crate::Workbench;

/// Something the model can call. The schema that it sees is derived from `Args`.
pub trait Tool: Send + Sync + 'static {
    const NAME: &str;
    /// One short sentence: it is part of every prompt.
    const DESCRIPTION: &str;
    type Args: DeserializeOwned + JsonSchema;

    /// Works out what the call would do, without doing it.
    fn prepare<'a>(
        &'a self,
        args: Self::Args,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError>;
}

/// What the permission gate judges a call by.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// It only computes.
    None,
    /// It reads a file or folder, given as a resolved path.
    Read(PathBuf),
    Change(Vec<Change>),
    /// It runs a command in the sandbox.
    Command(String),
    /// It gives a line to a lasting shell, or to the program that runs in one. Rules for the
    /// `shell` tool hold for it too.
    Typed(String),
    Git(GitWrite),
    /// It changes what later conversations are told. The text shows how, and `is_ordered` says
    /// that these are the user's own words.
    Lasting {
        detail: String,
        is_ordered: bool,
    },
    /// It runs this test command on candidates.
    Trials(String),
    /// It sends these queries, prompts or addresses over the network.
    Send {
        texts: Vec<String>,
        /// The user or a search result supplied them all, so none can hold what the model has read.
        is_vouched: bool,
    },
    /// It runs a command on another machine.
    Remote {
        host: String,
        command: String,
        /// The user wrote the call, with no model in between.
        is_direct: bool,
    },
    /// It acts where neither the sandbox nor undo reaches. The text tells the user how.
    Outside(String),
}

/// An addition to the repository, such as a commit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GitWrite {
    /// The command that it stands for, so that a rule against that holds here too.
    pub command: String,
    /// The files that it records.
    pub paths: Vec<PathBuf>,
    /// All of it, for the person who is asked.
    pub detail: String,
    /// Why the user's request does not amount to approval, unless it does.
    pub doubt: Option<&'static str>,
}

pub(crate) type Work<'a> = Pin<Box<dyn Future<Output = Result<String, ToolError>> + Send + 'a>>;

/// A call that is ready to run.
pub struct Action<'a> {
    pub(crate) effect: Effect,
    /// `None` for a command, which the workbench runs as the gate directs.
    pub(crate) work: Option<Work<'a>>,
    /// The call that the gate is to judge, where that is not the one that was made.
    pub(crate) stands_for: Option<ToolCall>,
}

impl<'a> Action<'a> {
    /// `work` gives the text for the model, and starts only once the gate has allowed `effect`.
    pub fn new(
        effect: Effect,
        work: impl Future<Output = Result<String, ToolError>> + Send + 'a,
    ) -> Self {
        Self { effect, work: Some(Box::pin(work)), stands_for: None }
    }

    /// Changes one file, undoably, unless that would break its syntax or lose a newer version.
    pub fn change(workbench: &'a Workbench, change: Change) -> Result<Self, ToolError> {
        workbench.ticket.vet(&change)?;
        Ok(Self::new(Effect::Change(vec![change.clone()]), async move {
            if change.before == change.after {
                return Ok("No change: the file already has this content.".into());
            }
            let summary = summary(&change);
            workbench.ticket.apply(vec![change])?;
            Ok(summary)
        }))
    }

    /// Runs a line in the sandbox's shell, undoably.
    pub fn command(line: String) -> Self {
        Self { effect: Effect::Command(line), work: None, stands_for: None }
    }

    pub(crate) fn standing_for(self, call: ToolCall) -> Self {
        Self { stands_for: Some(call), ..self }
    }
}

pub(crate) fn summary(change: &Change) -> String {
    let done = match (&change.before, &change.after) {
        (None, _) => "Created",
        (_, None) => "Deleted",
        _ => "Changed",
    };
    format!("{done} {}", change.path.display())
}

/// A failed call. Its text is a prompt too: it says what happened and what to try.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolError(pub String);

impl ToolError {
    pub fn new(cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self(format!("{cause}\nhint: {hint}"))
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for ToolError {}

impl From<smidge_workspace::Error> for ToolError {
    fn from(error: smidge_workspace::Error) -> Self {
        Self::new(&error, error.hint())
    }
}

impl From<Problem> for ToolError {
    fn from(problem: Problem) -> Self {
        Self(problem.to_string())
    }
}
