//! An append-only file of records. A batch is read back whole or, after a crash, not at all.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::error::At;

pub(super) struct Log {
    path: PathBuf,
    file: File,
    end: u64,
}

impl Log {
    /// Opens or creates the log, with the records that it holds.
    pub(super) fn open<T: DeserializeOwned>(path: PathBuf) -> Result<(Self, Vec<T>)> {
        let file = open_private(&path)?;
        let (records, end) = parse(&fs::read(&path).at(&path)?);
        let log = Self { path, file, end };
        if !log.is_current() {
            log.file.set_len(end).at(&log.path)?;
        }
        Ok((log, records))
    }

    pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
        Ok(parse(&fs::read(path).at(path)?).0)
    }

    pub(super) fn append<T: Serialize>(&mut self, batch: &[T]) -> Result<()> {
        let frame = frame(batch).at(&self.path)?;
        let written = self.file.write_all_at(&frame, self.end);
        written.inspect_err(|_| drop(self.file.set_len(self.end))).at(&self.path)?;
        self.end += frame.len() as u64;
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.file.sync_data().at(&self.path)
    }

    /// Whether no other process has added to the log or replaced it.
    pub(super) fn is_current(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() > 0 && file.len() == self.end)
    }

    pub(super) fn file(&self) -> Result<File> {
        self.file.try_clone().at(&self.path)
    }
}

pub(super) fn open_private(path: &Path) -> Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false).mode(0o600).open(path).at(path)
}

/// Changes the first record, if it is a batch of its own and keeps its length. The log's date
/// stays, since it tells when its writer died.
pub(super) fn amend_first<T: Serialize + DeserializeOwned>(
    path: &Path,
    change: impl FnOnce(&mut T),
) -> Result<()> {
    let bytes = fs::read(path).at(path)?;
    let mut records = parse::<T>(&bytes).0;
    let Some(first) = records.first_chunk_mut::<1>() else { return Ok(()) };
    let old = frame(first).at(path)?;
    change(&mut first[0]);
    let frame = frame(first).at(path)?;
    if frame == old || frame.len() != old.len() || !bytes.starts_with(&old) {
        return Ok(());
    }
    let file = File::options().write(true).open(path).at(path)?;
    let date = file.metadata().and_then(|it| it.modified()).at(path)?;
    file.write_all_at(&frame, 0).and_then(|()| file.set_modified(date)).at(path)
}

fn frame<T: Serialize>(batch: &[T]) -> io::Result<Vec<u8>> {
    let bytes = postcard::to_stdvec(batch).map_err(io::Error::other)?;
    Ok([&(bytes.len() as u64).to_le_bytes()[..], &bytes].concat())
}

/// The records of the whole batches at the start of `bytes`, and where those end.
fn parse<T: DeserializeOwned>(bytes: &[u8]) -> (Vec<T>, u64) {
    let (mut records, mut rest) = (Vec::new(), bytes);
    while let Some((len, tail)) = rest.split_first_chunk()
        && let Some((frame, tail)) = tail.split_at_checked(u64::from_le_bytes(*len) as usize)
        && let Ok(batch) = postcard::from_bytes::<Vec<T>>(frame)
    {
        if records.is_empty() {
            records = batch;
        } else {
            records.extend(batch);
        }
        rest = tail;
    }
    (records, (bytes.len() - rest.len()) as u64)
}
