//! A request whose changes are wanted as a patch, and not in the files.
//!
//! A note on disk names it before anything changes, so that it is taken back after a kill too.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use super::log::open_private;
use super::{Checkpoint, History, Report, Which};
use crate::Result;
use crate::error::At;

impl History {
    /// Marks `checkpoint` for [`History::withdraw`].
    pub fn make_provisional(&self, checkpoint: &Checkpoint) -> Result<()> {
        let path = self.provisional_note();
        let mut note = open_private(&path)?;
        write!(note, "{}", checkpoint.id()).and_then(|()| note.sync_data()).at(&path)
    }

    /// Takes back the provisional request, if there is one. Its checkpoint must be closed.
    pub fn withdraw(&self) -> Result<Option<Report>> {
        let path = self.provisional_note();
        let id: Option<u64> = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            note => note.at(&path)?.parse().ok(),
        };
        let standing = self.list()?.into_iter().find(|entry| Some(entry.id) == id && !entry.undone);
        let report = standing.map(|entry| self.undo(Which::Id(entry.id), false)).transpose()?;
        fs::remove_file(&path).at(&path)?;
        Ok(report)
    }

    fn provisional_note(&self) -> PathBuf {
        self.store.folder.join("provisional")
    }
}
