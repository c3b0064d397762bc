//! Values as they are shown to the user, with where they came from.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;
use smidge_protocol::Problem;
use smidge_workspace::secrets::url_credentials;
use toml::Value;

use crate::kinds::Secrecy;

pub(crate) const MASK: &str = "****";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    Default,
    File {
        path: PathBuf,
        line: usize,
    },
    /// An approval that the user gave for good, and the file that keeps it.
    Remembered(PathBuf),
    Variable(&'static str),
    Flag(String),
}

impl Origin {
    /// Whether both are in the same file.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        matches!((self, other), (Self::File { path, .. }, Self::File { path: other, .. }) if path == other)
    }

    /// An error in the value that comes from here.
    pub fn problem(&self, cause: impl fmt::Display, hint: impl fmt::Display) -> Problem {
        Problem::usage(format!("{self}: {cause}"), hint)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File { path, line } => write!(f, "{}:{line}", spelt_out(path.display())),
            Self::Remembered(path) => write!(f, "remembered in {}", spelt_out(path.display())),
            Self::Variable(name) => f.write_str(name),
            Self::Flag(flag) => f.write_str(flag),
        }
    }
}

impl Serialize for Origin {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One setting, fit to show: secrets are masked, and it prints on one line.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Listed {
    pub key: &'static str,
    /// `None` where smidge chooses.
    pub value: Option<Value>,
    pub origin: Origin,
}

impl Listed {
    pub(crate) fn assignment(&self) -> String {
        match &self.value {
            Some(value) => format!("{} = {}", self.key, one_line(value)),
            None => format!("{} is not set", self.key),
        }
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<40}  # {}", self.assignment(), self.origin)
    }
}

/// What `smidge config` shows.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Listing {
    pub settings: Vec<Listed>,
    /// What the project asks for but is not trusted with.
    pub withheld: Vec<Listed>,
    /// Each broken definition of a server or a tool, and what is wrong with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.iter().try_for_each(|setting| writeln!(f, "{setting}"))?;
        self.skipped.iter().try_for_each(|skipped| writeln!(f, "{skipped}"))?;
        if !self.withheld.is_empty() {
            writeln!(f, "\nIgnored until you trust this folder:")?;
        }
        self.withheld.iter().try_for_each(|setting| writeln!(f, "{setting}"))
    }
}

pub(crate) fn mask(text: &str, secrecy: Secrecy) -> String {
    match secrecy {
        Secrecy::None => text.to_owned(),
        Secrecy::Whole => MASK.to_owned(),
        Secrecy::Url => {
            let mut masked = text.to_owned();
            for credential in url_credentials(text).into_iter().rev() {
                masked.replace_range(credential, MASK);
            }
            masked
        }
    }
}

/// Text from a project, for the user to judge. Unlike [`smidge_protocol::printable`], this also spells
/// out line breaks and invisible characters, behind which a setting could hide.
pub(crate) fn spelt_out(text: impl fmt::Display) -> String {
    let spell = |letter: char| match letter {
        '"' | '\'' | '\\' => letter.to_string(),
        _ => letter.escape_debug().to_string(),
    };
    text.to_string().chars().map(spell).collect()
}

fn one_line(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text:?}"),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(one_line).collect::<Vec<_>>().join(", "))
        }
        Value::Table(fields) => {
            let fields = fields
                .iter()
                .map(|(name, value)| format!("{} = {}", spelt_out(name), one_line(value)));
            format!("{{ {} }}", fields.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
