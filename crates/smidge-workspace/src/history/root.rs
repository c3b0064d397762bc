//! The mode of the workspace's own folder, whose path in the history is empty. It is in no snapshot
//! and gets no touch, so it is compared before and after commands.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::Author;
use super::state::{State, Step};
use crate::Workspace;

/// The folder as a command found it.
pub(super) struct RootMode {
    mode: u32,
    author: Author,
}

impl RootMode {
    pub(super) fn of(workspace: &Workspace, author: Author) -> Option<Self> {
        Some(Self { mode: fs::metadata(workspace.root()).ok()?.mode() & 0o7777, author })
    }

    /// The change since the last call, if any.
    pub(super) fn advance(&mut self, workspace: &Workspace) -> Option<Step> {
        let mode = Self::of(workspace, self.author)?.mode;
        let before = std::mem::replace(&mut self.mode, mode);
        (before != mode).then(|| Step {
            path: "".into(),
            author: self.author,
            before: State::Folder { mode: before },
            after: State::Folder { mode },
        })
    }
}
