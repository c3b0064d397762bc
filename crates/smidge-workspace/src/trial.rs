//! Changes that are made in place, and taken back unless they are kept.
//!
//! A candidate is tried in place because editable installs and workspace links would test the
//! wrong code in a copy. The journal is written first, so that [`Trial::recover`] can put the files
//! back after a crash.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use crate::error::At;
use crate::{Change, Error, Lock, Result, Workspace};

/// Dropping a trial restores the files. Only one can be under way in a workspace.
pub struct Trial<'a> {
    workspace: &'a Workspace,
    changes: Vec<Change>,
}

impl<'a> Trial<'a> {
    pub fn begin(workspace: &'a Workspace, changes: Vec<Change>) -> Result<Self> {
        let state = workspace.state_dir();
        let mut draft = tempfile::NamedTempFile::new_in(state).at(state)?;
        let journal = serde_json::to_vec(&changes).map_err(Into::into).at(state)?;
        draft.write_all(&journal).and_then(|()| draft.as_file().sync_data()).at(state)?;
        draft.persist(journal_of(workspace)).map_err(Into::into).at(state)?;

        let mut trial = Self { workspace, changes: Vec::new() };
        for change in changes {
            if let Err(error) = workspace.write(&change) {
                trial.restore()?;
                return Err(error);
            }
            trial.changes.push(change);
        }
        Ok(trial)
    }

    pub fn keep(mut self) -> Result<()> {
        self.close_journal()?;
        self.changes.clear();
        Ok(())
    }

    /// Takes the changes back. A file that someone has changed meanwhile is theirs and stays; for
    /// each of those, this returns where its content from before the trial was saved.
    pub fn restore(mut self) -> Result<Vec<PathBuf>> {
        self.take_back()
    }

    /// Restores the trial that a killed process left behind, if any, as [`Trial::restore`] does.
    pub fn recover(workspace: &'a Workspace, _lock: &Lock) -> Result<Vec<PathBuf>> {
        let path = journal_of(workspace);
        let journal = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.at(&path)?,
        };
        let changes = serde_json::from_slice(&journal).map_err(Into::into).at(&path)?;
        Self { workspace, changes }.restore()
    }

    fn take_back(&mut self) -> Result<Vec<PathBuf>> {
        let mut saved = Vec::new();
        for change in std::mem::take(&mut self.changes).iter().rev() {
            self.workspace.discard_draft(&change.path);
            match self.workspace.write(&change.reversed()) {
                Err(Error::Stale(_) | Error::NotAFile(_) | Error::TooLarge(_)) => {
                    saved.extend(self.save_original(change)?);
                }
                other => other?,
            }
        }
        self.close_journal()?;
        Ok(saved)
    }

    fn save_original(&self, change: &Change) -> Result<Option<PathBuf>> {
        let current = self.workspace.read_if_present(&change.path).ok().flatten();
        let Some(original) = change.before.as_ref().filter(|_| current != change.before) else {
            return Ok(None);
        };
        let state = self.workspace.state_dir();
        let folder = tempfile::TempDir::with_prefix_in("original-", state).at(state)?.keep();
        let path = folder.join(change.path.file_name().unwrap_or_default());
        fs::write(&path, original).at(&path)?;
        Ok(Some(path))
    }

    fn close_journal(&self) -> Result<()> {
        let path = journal_of(self.workspace);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other.at(&path),
        }
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        // If this fails the journal stays, and the next start tries again.
        if !self.changes.is_empty() {
            drop(self.take_back());
        }
    }
}

fn journal_of(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("trial.json")
}
