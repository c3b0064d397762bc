//! Changes that are made in place, and taken back unless they are kept.
//!
//! The journal is written first, so that [`Trial::recover`] can put the files back after a crash.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use crate::error::At;
use crate::workspace::lock;
use crate::{Change, Error, Lock, Moves, Result, Workspace};

const FORMAT: u8 = 1;

/// Dropping a trial restores the files. Only one can be under way in a workspace.
pub struct Trial<'a> {
    workspace: &'a Workspace,
    /// `None` once the trial is kept or taken back.
    journal: Option<Arc<Journal>>,
    /// How many of the journal's files may have been written.
    written: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Journal {
    files: Vec<Tried>,
    /// The folders that the trial creates.
    folders: BTreeSet<BString>,
}

#[derive(Serialize, Deserialize)]
struct Tried {
    path: BString,
    before: Option<BString>,
    after: Option<BString>,
    mode: Option<u32>,
}

/// What was at a path before the trial.
pub(crate) enum Original<'a> {
    Absent,
    File { bytes: &'a [u8], mode: u32 },
}

impl<'a> Trial<'a> {
    pub fn begin(workspace: &'a Workspace, changes: Vec<Change>) -> Result<Self> {
        Self::begin_moving(workspace, changes, &Moves::new())
    }

    pub(crate) fn begin_moving(
        workspace: &'a Workspace,
        changes: Vec<Change>,
        moves: &Moves,
    ) -> Result<Self> {
        let mode_of = |change: &Change| match moves.get(&change.path) {
            Some(source) => workspace.mode(source),
            None => Ok(None),
        };
        let modes = changes.iter().map(mode_of).collect::<Result<Vec<_>>>()?;
        let journal = Arc::new(Journal::plan(workspace, &changes)?);
        journal.open(workspace)?;

        let mut trial = Self { workspace, journal: Some(journal), written: 0 };
        for (change, mode) in changes.iter().zip(modes) {
            if let Err(error) = workspace.write(change, mode) {
                trial.restore()?;
                return Err(error);
            }
            trial.written += 1;
        }
        Ok(trial)
    }

    pub fn keep(mut self) -> Result<()> {
        self.close_journal()?;
        self.journal = None;
        Ok(())
    }

    /// Takes the changes back. What someone has changed meanwhile stays; for each file
    /// in which the two meet, this returns where its content from before the trial was saved.
    pub fn restore(mut self) -> Result<Vec<PathBuf>> {
        self.take_back()
    }

    /// Restores the trial that a killed process left behind, if any, as [`Trial::restore`] does.
    pub fn recover(workspace: &'a Workspace, _lock: &Lock) -> Result<Vec<PathBuf>> {
        let Some(journal) = Journal::load(workspace)? else { return Ok(Vec::new()) };
        Self { workspace, written: journal.files.len(), journal: Some(Arc::new(journal)) }.restore()
    }

    fn take_back(&mut self) -> Result<Vec<PathBuf>> {
        let Some(journal) = self.journal.take() else { return Ok(Vec::new()) };
        let (mut saved, mut failure) = (Vec::new(), None);
        for tried in journal.files[..self.written].iter().rev() {
            // One file that cannot be written is no reason to leave candidates in the others.
            match self.put_back(tried) {
                Ok(copy) => saved.extend(copy),
                Err(error) => failure = Some(error),
            }
        }
        for folder in journal.folders.iter().rev() {
            // It stays if someone has put a file in it.
            drop(self.workspace.remove_folder(&folder.to_path_lossy()));
        }
        failure.map_or_else(|| self.close_journal(), Err)?;
        Ok(saved)
    }

    fn put_back(&self, tried: &Tried) -> Result<Option<PathBuf>> {
        let change = Change {
            path: tried.path.to_path_lossy().into_owned(),
            before: tried.after.clone().map(Vec::from),
            after: tried.before.clone().map(Vec::from),
        };
        self.workspace.discard_draft(&change.path);
        let current = self.workspace.read_if_present(&change.path).ok();
        let back = match current {
            // The tried code may have deleted its own file.
            Some(None) => Some(Change { before: None, ..change.clone() }),
            Some(current) => change.merged_with(current),
            None => None,
        };
        match back {
            Some(back) if back.before == back.after => return Ok(None),
            Some(back) => return self.workspace.write(&back, tried.mode).map(|()| None),
            None => {}
        }
        change.after.map(|original| self.save_original(&change.path, &original)).transpose()
    }

    fn save_original(&self, path: &Path, original: &[u8]) -> Result<PathBuf> {
        let state = self.workspace.state_dir();
        let folder = tempfile::TempDir::with_prefix_in("original-", state).at(state)?.keep();
        let copy = folder.join(path.file_name().unwrap_or_default());
        fs::write(&copy, original).at(&copy)?;
        Ok(copy)
    }

    fn close_journal(&self) -> Result<()> {
        let path = journal_of(self.workspace);
        let mut trial = lock(&self.workspace.trial);
        fs::remove_file(&path).at(&path)?;
        *trial = None;
        Ok(())
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.take_back() {
            tracing::warn!(%error, "a trial stays in the files until the next start");
        }
    }
}

impl Journal {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &BString> {
        self.files.iter().map(|tried| &tried.path)
    }

    pub(crate) fn original(&self, path: &[u8]) -> Option<Original<'_>> {
        match self.files.iter().find(|tried| tried.path == path) {
            Some(Tried { before: Some(bytes), mode: Some(mode), .. }) => {
                Some(Original::File { bytes, mode: *mode })
            }
            Some(_) => Some(Original::Absent),
            None => self.folders.contains(path.as_bstr()).then_some(Original::Absent),
        }
    }

    fn plan(workspace: &Workspace, changes: &[Change]) -> Result<Self> {
        let mut journal = Self { files: Vec::new(), folders: BTreeSet::new() };
        for Change { path, before, after } in changes {
            let mode = workspace.mode(path)?;
            if mode.is_some_and(|mode| mode & 0o222 == 0) {
                return Err(Error::ReadOnly(path.clone()));
            }
            for folder in path.ancestors().skip(1) {
                if workspace.mode(folder)?.is_none() {
                    journal.folders.insert(folder.as_os_str().as_bytes().into());
                }
            }
            journal.files.push(Tried {
                path: path.as_os_str().as_bytes().into(),
                before: before.clone().map(BString::from),
                after: after.clone().map(BString::from),
                mode,
            });
        }
        Ok(journal)
    }

    fn open(self: &Arc<Self>, workspace: &Workspace) -> Result<()> {
        let path = journal_of(workspace);
        let mut trial = lock(&workspace.trial);
        if path.exists() {
            return Err(Error::TrialUnderWay);
        }
        let bytes =
            postcard::to_extend(&**self, vec![FORMAT]).map_err(io::Error::other).at(&path)?;
        let draft = path.with_extension("draft");
        File::create(&draft)
            .and_then(|mut file| file.write_all(&bytes).and_then(|()| file.sync_data()))
            .and_then(|()| fs::rename(&draft, &path))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
            .at(&path)?;
        *trial = Some(Arc::clone(self));
        Ok(())
    }

    fn load(workspace: &Workspace) -> Result<Option<Self>> {
        let path = journal_of(workspace);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.at(&path)?,
        };
        let Some(body) = bytes.strip_prefix(&[FORMAT]) else {
            return Err(Error::NewerFormat(path));
        };
        postcard::from_bytes(body).map(Some).map_err(io::Error::other).at(&path)
    }
}

fn journal_of(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("trial")
}
