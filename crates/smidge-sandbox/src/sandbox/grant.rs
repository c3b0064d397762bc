//! What a user can allow, and what was refused for want of it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A path is absolute, starts with `~/`, or is relative to the workspace's root.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Grant {
    /// A TCP port on this machine's loopback address.
    Port(u16),
    /// A Unix socket; an abstract one is written `@name`.
    Socket(PathBuf),
    Read(PathBuf),
    /// If it is missing it is made first: a folder if it ends in `/`, or else an empty file.
    Write(PathBuf),
    Env(String),
    /// Listening on loopback and connecting there, for tiers without a network of their own.
    OwnServers,
    Network,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not something to allow; write port:NUMBER, socket:PATH, read:PATH, write:PATH, \
     env:NAME, own-servers or network"
)]
pub struct BadGrant(String);

impl Grant {
    /// Whether it lets commands talk to a program outside the sandbox.
    pub fn reaches_a_server(&self) -> bool {
        matches!(self, Self::Port(_) | Self::Socket(_) | Self::Network)
    }
}

impl FromStr for Grant {
    type Err = BadGrant;

    fn from_str(text: &str) -> Result<Self, BadGrant> {
        let (kind, value) = text.split_once(':').unwrap_or((text, ""));
        let grant = match (kind.trim().to_ascii_lowercase().as_str(), value.trim()) {
            ("network", "") => Some(Self::Network),
            ("own-servers", "") => Some(Self::OwnServers),
            (_, "") => None,
            ("port", port) => port.parse().ok().filter(|&port| port != 0).map(Self::Port),
            ("socket", path) => Some(Self::Socket(path.into())),
            ("read", path) => Some(Self::Read(path.into())),
            ("write", path) => Some(Self::Write(path.into())),
            ("env", name) if !name.contains('=') => Some(Self::Env(name.into())),
            _ => None,
        };
        grant.ok_or_else(|| BadGrant(text.to_owned()))
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Port(port) => write!(f, "port:{port}"),
            Self::Socket(path) => write!(f, "socket:{}", path.display()),
            Self::Read(path) => write!(f, "read:{}", path.display()),
            Self::Write(path) => write!(f, "write:{}", path.display()),
            Self::Env(name) => write!(f, "env:{name}"),
            Self::OwnServers => f.write_str("own-servers"),
            Self::Network => f.write_str("network"),
        }
    }
}

impl TryFrom<String> for Grant {
    type Error = BadGrant;

    fn try_from(text: String) -> Result<Self, BadGrant> {
        text.parse()
    }
}

impl From<Grant> for String {
    fn from(grant: Grant) -> Self {
        grant.to_string()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Denial {
    /// Completes "The sandbox denied ...".
    pub what: String,
    /// What would allow it, if anything can.
    pub grant: Option<Grant>,
}

impl Denial {
    pub(super) fn new(what: impl Into<String>, grant: impl Into<Option<Grant>>) -> Self {
        Self { what: what.into(), grant: grant.into() }
    }

    pub(super) fn of_own_folder() -> Self {
        Self::new("access to smidge's own files", None)
    }

    pub(super) fn of_reading(path: &Path) -> Self {
        Self::new(format!("reading {}", path.display()), Grant::Read(path.to_owned()))
    }

    /// Whether `other` would add nothing to this one.
    pub(super) fn covers(&self, other: &Self) -> bool {
        match (&self.grant, &other.grant) {
            (Some(Grant::Write(ours)), Some(Grant::Read(theirs) | Grant::Write(theirs))) => {
                theirs.starts_with(ours)
            }
            (Some(Grant::Socket(ours)), Some(Grant::Read(theirs))) => ours == theirs,
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self == other,
        }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the sandbox denied {}", self.what)?;
        self.grant.iter().try_for_each(|grant| write!(f, " (`{grant}` would allow it)"))
    }
}
