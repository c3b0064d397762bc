//! What a front end can ask of a live conversation.

use serde::{Deserialize, Serialize};

use crate::Answer;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Command {
    /// What the user typed: a request, a `/command` or a `!command`. Each `@path` in a request is
    /// attached to it, and so are `files`.
    Submit {
        text: String,
        #[serde(default)]
        files: Vec<String>,
        /// Wait for the running request to end, instead of steering it.
        #[serde(default)]
        queue: bool,
    },
    /// Ends the running request, and keeps its work so far. What was queued comes back unsent.
    Stop,
    /// Drops a message that waits.
    Unqueue {
        id: u64,
    },
    Answer {
        id: u64,
        answer: Answer,
    },
    /// Goes back to just before the user's message that `item` is or follows, and sends `text` in its place.
    Edit {
        item: u64,
        text: String,
        restore_files: bool,
    },
    /// The same, with the message's own text.
    Regenerate {
        item: u64,
        restore_files: bool,
    },
    /// Removes that message, and all that came after it.
    Delete {
        item: u64,
        restore_files: bool,
    },
    New,
    Open {
        conversation: String,
    },
    Forget {
        conversation: String,
    },
    ClearShell {
        name: String,
    },
    KillShell {
        name: String,
    },
    /// Kills a shell, and takes its tab away.
    CloseShell {
        name: String,
    },
}
