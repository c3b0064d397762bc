use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a [`Problem`] lies, which decides the exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// The work could not be done.
    Task,
    /// The command line or the settings are wrong.
    Usage,
    /// The model could not be reached or loaded.
    Model,
    /// The prompt does not fit the model's window; a shorter one may.
    Overflow,
}

/// An error for a person: what went wrong, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub fault: Fault,
    pub cause: String,
    pub hint: String,
}

impl Problem {
    pub fn new(fault: Fault, cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self { fault, cause: cause.to_string(), hint: hint.to_string() }
    }

    pub fn task(cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self::new(Fault::Task, cause, hint)
    }

    pub fn usage(cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self::new(Fault::Usage, cause, hint)
    }

    pub fn model(cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self::new(Fault::Model, cause, hint)
    }

    /// A prompt that leaves no room for a reply.
    pub fn window_exceeded(tokens: usize, window: usize) -> Self {
        Self::new(
            Fault::Overflow,
            format!("the prompt takes {tokens} tokens, but the model's window holds {window}"),
            "shorten the task, its piped input or AGENTS.md, raise --context, or use a model with a larger window",
        )
    }

    pub fn exit_status(&self) -> u8 {
        match self.fault {
            Fault::Task | Fault::Overflow => 1,
            Fault::Usage => 2,
            Fault::Model => 3,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nhint: {}", self.cause, self.hint)
    }
}

impl std::error::Error for Problem {}
