//! Asking a person before an action.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    /// What would happen and why that needs approval, in one line.
    pub title: String,
    /// The exact diff or command.
    pub detail: String,
    /// What [`Answer::Always`] would allow from then on; empty if it cannot be offered.
    pub kind: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum Answer {
    Once,
    Always,
    /// The reason, which may be empty, goes to the model.
    No {
        reason: String,
    },
}
