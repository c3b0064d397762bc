//! Choices that the command line, the settings and the engine all name.

use std::fmt;
use std::str::FromStr;

use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

/// Who picks the steps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Decided from what is known of the model.
    #[default]
    Auto,
    /// The model picks each step.
    Tools,
    /// smidge picks the steps and the model fills them in.
    Guided,
}

/// How much the model may do without asking.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Permissions {
    ReadOnly,
    Ask,
    Workspace,
    Full,
}

impl Permissions {
    pub const ALL: [Self; 4] = [Self::ReadOnly, Self::Ask, Self::Workspace, Self::Full];

    pub fn meaning(self) -> &'static str {
        match self {
            Self::ReadOnly => "the model only looks",
            Self::Ask => "each change and command needs your approval",
            Self::Workspace => "the model changes this folder freely, inside the sandbox",
            Self::Full => "commands run without a sandbox, and unasked",
        }
    }
}

/// A job that can have a model of its own. Any that has none falls to `Main`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Main,
    /// Small talk, and routing where the rules are unsure.
    Fast,
    /// Requests to change code.
    Edit,
    /// Completion at a cursor.
    Complete,
    /// Requests about an image.
    Vision,
    /// Vectors for search. It never falls to `Main`.
    Embed,
    /// Takes over what the others give up on. It never falls to `Main`.
    Fallback,
}

impl Role {
    pub const ALL: [Self; 7] = [
        Self::Main,
        Self::Fast,
        Self::Edit,
        Self::Complete,
        Self::Vision,
        Self::Embed,
        Self::Fallback,
    ];
}

/// Reads and prints each choice under the name that serde gives it.
macro_rules! named_by_serde {
    ($($choice:ty),*) => {$(
        impl FromStr for $choice {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self, Error> {
                Self::deserialize(StrDeserializer::new(&name.to_lowercase()))
            }
        }

        impl fmt::Display for $choice {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

named_by_serde!(Mode, Permissions, Role);
