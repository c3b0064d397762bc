//! Where smidge keeps the user's settings, data and caches.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use smidge_protocol::Problem;
use tempfile::NamedTempFile;

use crate::describe_keys;

pub(crate) const SETTINGS_FILE: &str = "settings.toml";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home {
    /// What the user writes: `settings.toml` and `AGENTS.md`.
    pub config: PathBuf,
    /// What cannot be made again, such as sessions and undo history.
    pub data: PathBuf,
    /// What can be made or downloaded again.
    pub cache: PathBuf,
    /// `SMIDGE_HOME` chose the place, so nothing is to be kept outside it.
    pub relocated: bool,
}

impl Home {
    /// `SMIDGE_HOME` if it is set, or else the XDG folders. Nothing is created.
    pub fn locate() -> Result<Self, Problem> {
        let lost = |error: &dyn std::error::Error| {
            let cause = format!("cannot find a folder for smidge's own files: {error}");
            Problem::usage(cause, "set SMIDGE_HOME to the absolute path of a folder")
        };
        if let Some(folder) = std::env::var_os("SMIDGE_HOME").filter(|folder| !folder.is_empty()) {
            return std::path::absolute(folder).map(Self::at).map_err(|error| lost(&error));
        }
        let base = etcetera::choose_base_strategy().map_err(|error| lost(&error))?;
        Ok(Self {
            config: base.config_dir().join("smidge"),
            data: base.data_dir().join("smidge"),
            cache: base.cache_dir().join("smidge"),
            relocated: false,
        })
    }

    /// Everything in one folder, as with `SMIDGE_HOME`.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { config: folder.clone(), data: folder.clone(), cache: folder, relocated: true }
    }

    pub fn settings_file(&self) -> PathBuf {
        self.config.join(SETTINGS_FILE)
    }

    pub fn skills(&self) -> PathBuf {
        self.config.join("skills")
    }

    /// What a model has made of each session's text.
    pub fn snapshots(&self) -> PathBuf {
        self.cache.join("snapshots")
    }

    /// Gives a new user a settings file to start from.
    pub(crate) fn write_first_settings(&self) -> io::Result<()> {
        if self.settings_file().symlink_metadata().is_err() {
            let draft = draft(&self.config, &first_settings())?;
            draft.persist_noclobber(self.settings_file())?;
        }
        Ok(())
    }
}

/// An example of each key as a comment, under that key's description.
fn first_settings() -> String {
    let keys = describe_keys();
    let (mut text, mut table) = (String::new(), String::new());
    for line in include_str!("first_settings.toml").lines() {
        let example = line.strip_prefix("# ").unwrap_or_default();
        if example.starts_with('[') {
            table = format!("{}.", example.trim_matches(['[', ']']));
        }
        let name = example.split_once(" = ").map(|(name, _)| format!("{table}{name}"));
        if let Some(key) = keys.iter().find(|key| Some(key.name) == name.as_deref()) {
            text += &format!("## {}\n", key.meaning);
        }
        text += &format!("{line}\n");
    }
    text
}

pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// An owner-only file in `folder` that holds `text`, ready to be renamed into place.
pub(crate) fn draft(folder: &Path, text: &str) -> io::Result<NamedTempFile> {
    create_private(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_data()?;
    Ok(draft)
}
