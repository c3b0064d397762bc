//! The contents of many files in one file, which is far cheaper than a copy of each.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::log::open_private;
use crate::Result;
use crate::error::At;

const CHUNK_BYTES: usize = 64 << 10;
/// Syncing this often keeps every wait for the disk short enough for Ctrl-C.
const SYNC_BYTES: u64 = 32 << 20;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Content {
    pub hash: [u8; 32],
    pub len: u64,
    /// Where the bytes are in their pack, if they were kept.
    pub offset: Option<u64>,
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Content {
    /// Identifies the bytes of `source` without keeping them.
    pub(super) fn of(source: impl Read) -> io::Result<Self> {
        Self::streaming(source, |_, _| Ok(()))
    }

    /// Hashes `source`, handing each chunk and its position to `sink`.
    fn streaming(
        mut source: impl Read,
        mut sink: impl FnMut(&[u8], u64) -> io::Result<()>,
    ) -> io::Result<Self> {
        let (mut hasher, mut len, mut chunk) = (Sha256::new(), 0, [0; CHUNK_BYTES]);
        loop {
            let read = source.read(&mut chunk)?;
            if read == 0 {
                return Ok(Self { hash: hasher.finalize().into(), len, offset: None });
            }
            hasher.update(&chunk[..read]);
            sink(&chunk[..read], len)?;
            len += read as u64;
        }
    }
}

pub(super) struct Pack {
    path: PathBuf,
    file: File,
    end: u64,
    synced: u64,
    offsets: HashMap<[u8; 32], u64>,
}

impl Pack {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let file = open_private(&path)?;
        let end = file.metadata().at(&path)?.len();
        Ok(Self { path, file, end, synced: end, offsets: HashMap::new() })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn len(&self) -> u64 {
        self.end
    }

    /// Notes bytes that an earlier process put here, so that they are not added again.
    pub(super) fn remember(&mut self, content: &Content) {
        self.offsets.extend(content.offset.map(|offset| (content.hash, offset)));
    }

    pub(super) fn add(&mut self, source: impl Read) -> io::Result<Content> {
        let (file, start) = (&self.file, self.end);
        let content = Content::streaming(source, |chunk, position| {
            if start + position >= self.synced + SYNC_BYTES {
                file.sync_data()?;
                self.synced = start + position;
            }
            file.write_all_at(chunk, start + position)
        });
        let content = content.inspect_err(|_| drop(file.set_len(start)))?;
        let offset = *self.offsets.entry(content.hash).or_insert_with(|| {
            self.end += content.len;
            start
        });
        if self.end == start {
            file.set_len(start)?;
            self.synced = self.synced.min(start);
        }
        Ok(Content { offset: Some(offset), ..content })
    }

    /// Copies `content` here from another pack.
    pub(super) fn import(&mut self, from: &Pack, content: &Content) -> Result<Content> {
        if let Some(&offset) = self.offsets.get(&content.hash) {
            return Ok(Content { offset: Some(offset), ..*content });
        }
        let copy = self.add(from.reader(content).at(&from.path)?).at(&self.path)?;
        // A damaged copy keeps the true hash, so that it is refused and never restored.
        Ok(Content { offset: copy.offset, ..*content })
    }

    /// Writes out `content`, and fails if the bytes are not the ones that were put in.
    pub(super) fn extract(&self, content: &Content, mut to: impl Write) -> io::Result<()> {
        let found = Content::streaming(self.reader(content)?, |chunk, _| to.write_all(chunk))?;
        if found == *content { Ok(()) } else { Err(damaged()) }
    }

    pub(super) fn sync(&mut self) -> Result<()> {
        if self.synced != self.end {
            self.file.sync_data().at(&self.path)?;
            self.synced = self.end;
        }
        Ok(())
    }

    fn reader(&self, content: &Content) -> io::Result<impl Read> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(content.offset.ok_or_else(damaged)?))?;
        Ok(file.take(content.len))
    }
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the saved copy is damaged")
}
