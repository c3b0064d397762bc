//! What an undo did, or would do.

use std::fmt;
use std::path::PathBuf;

use super::state::State;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    /// The entries that were taken back, oldest first.
    pub undone: Vec<u64>,
    /// The undo's own entry. A dry run has none, nor has an undo that failed altogether.
    pub id: Option<u64>,
    pub restored: Vec<Restored>,
    pub conflicts: Vec<Conflict>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Restored {
    pub path: PathBuf,
    pub action: Action,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Reverted,
    Recreated,
    Removed,
    ModeReverted,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Conflict {
    pub path: PathBuf,
    pub reason: Reason,
    /// A copy of the file as it was before the request. A dry run makes none.
    pub earlier: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reason {
    ChangedSince,
    /// The user changed it between two of smidge's changes, so it goes back to their version only.
    ChangedMeanwhile,
    NotSaved,
    NotEmpty,
    FolderGone,
    Failed(String),
}

impl Report {
    pub(super) fn with(mut self, more: Result<Vec<Restored>, Conflict>) -> Self {
        match more {
            Ok(restored) => self.restored.extend(restored),
            Err(conflict) => self.conflicts.push(conflict),
        }
        self
    }
}

impl Action {
    pub(super) fn between(from: &State, to: &State) -> Self {
        match (from, to) {
            (State::Absent, _) => Self::Recreated,
            (_, State::Absent) => Self::Removed,
            (State::Folder { .. }, State::Folder { .. }) => Self::ModeReverted,
            (State::File { content, .. }, _) if to.content() == Some(content) => Self::ModeReverted,
            _ => Self::Reverted,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Reverted => "reverted",
            Self::Recreated => "recreated",
            Self::Removed => "removed",
            Self::ModeReverted => "mode reverted",
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::ChangedSince => "changed since, so left alone",
            Self::ChangedMeanwhile => {
                "changed by you meanwhile, so taken back only to your version"
            }
            Self::NotSaved => {
                "cannot be brought back: it was too large to save, unreadable, or a tool's folder"
            }
            Self::NotEmpty => "holds other files, so left in place",
            Self::FolderGone => "its folder has been removed or replaced since",
            Self::Failed(cause) => cause,
        })
    }
}
