//! What is asked of the sandbox, and what this machine can give.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Grant;

#[derive(Debug, Clone)]
pub struct Policy {
    /// smidge's settings, sessions and history: hidden and unwritable, whatever is granted.
    pub own_folders: Vec<PathBuf>,
    /// Where commands keep build caches between runs. It may lie in one of `own_folders`. Any
    /// folder in it that goes unused for 30 days is removed. Without it, caches last as long as the
    /// shell.
    pub cache: Option<PathBuf>,
    pub grants: Vec<Grant>,
    /// No better tier than this is tried.
    pub max_level: Level,
    /// Bytes of memory in use by all of a command's processes; by default, half the machine's.
    pub memory: Option<u64>,
    /// Processes and threads of one command.
    pub processes: u64,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            own_folders: Vec::new(),
            cache: None,
            grants: Vec::new(),
            max_level: Level::Namespaces,
            memory: None,
            processes: 4096,
        }
    }
}

/// The ways to confine a command, weakest first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    #[default]
    None,
    Seatbelt,
    Landlock,
    Namespaces,
}

impl Level {
    /// Whether a command's witness is told of each path that it changes.
    pub fn observes_writes(self) -> bool {
        self >= Self::Landlock
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::None => "none",
            Self::Seatbelt => "Seatbelt",
            Self::Landlock => "Landlock",
            Self::Namespaces => "namespaces",
        })
    }
}

/// The sandbox in force. It displays as a few lines on what is enforced.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tier {
    pub level: Level,
    /// The better levels, each with the reason that it is not in use.
    pub missed: Vec<(Level, String)>,
}

impl Tier {
    pub fn is_sandboxed(&self) -> bool {
        self.level != Level::None
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const FILES: &str = "writes: the workspace and a private temporary folder; in .git, only what everyday git needs\n\
            reads in the home folder: the repository, toolchains and package caches\n\
            environment: keys are withheld";
        const LIMITS: &str = "limits: memory and processes";
        writeln!(f, "sandbox: {}", self.level)?;
        match self.level {
            Level::None => write!(f, "commands can read, write and reach all that you can"),
            Level::Seatbelt => write!(f, "{FILES}\nnetwork: none unless allowed\nlimits: none"),
            Level::Landlock => write!(
                f,
                "{FILES}\nnetwork: none unless allowed, not even the commands' own servers\n{LIMITS}"
            ),
            Level::Namespaces => {
                write!(f, "{FILES}\nnetwork: the commands' own servers only\n{LIMITS}")
            }
        }?;
        self.missed.iter().try_for_each(|(level, why)| write!(f, "\nnot using {level}: {why}"))
    }
}
