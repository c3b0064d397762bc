//! A file of checksummed frames that is only appended to or replaced whole.
//!
//! Every frame can be made again from the workspace, and says itself what it was made from. So
//! nothing is locked or synced: a frame that is damaged, or lost to another process, is redone.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Seeds every checksum, so that another version's frames read as damaged. Raise it when the
/// records, or the chunks and terms in them, change.
const VERSION: u64 = 1;
/// The length as a `u32`, then the checksum as a `u64`.
const HEADER_BYTES: usize = 12;

/// Where a frame's content lies in its log.
pub(super) type Frame = Range<usize>;

pub(super) struct Log {
    path: PathBuf,
    bytes: Vec<u8>,
    /// How many of `bytes` are on disk. `None` if the file is missing or damaged.
    saved: Option<usize>,
}

impl Log {
    /// The log at `path` up to its first damage, and its frames, oldest first.
    pub(super) fn read(path: PathBuf) -> (Self, Vec<Frame>) {
        let mut bytes = fs::read(&path).unwrap_or_default();
        let frames: Vec<_> =
            std::iter::successors(frame_at(&bytes, 0), |last| frame_at(&bytes, last.end)).collect();
        let intact = frames.last().map_or(0, |last| last.end);
        let saved = (intact > 0 && intact == bytes.len()).then_some(intact);
        bytes.truncate(intact);
        (Self { path, bytes, saved }, frames)
    }

    pub(super) fn get(&self, frame: &Frame) -> &[u8] {
        &self.bytes[frame.clone()]
    }

    pub(super) fn push(&mut self, content: &[u8]) -> Frame {
        self.bytes.extend((content.len() as u32).to_le_bytes());
        self.bytes.extend(xxh3_64_with_seed(content, VERSION).to_le_bytes());
        self.bytes.extend(content);
        self.bytes.len() - content.len()..self.bytes.len()
    }

    /// Writes what was pushed. Once a third of the log is not `live`, only the live frames stay.
    pub(super) fn save<'f>(&mut self, live: impl Iterator<Item = &'f Frame>) {
        let live: Vec<_> =
            live.map(|frame| &self.bytes[frame.start - HEADER_BYTES..frame.end]).collect();
        let live_bytes: usize = live.iter().map(|frame| frame.len()).sum();
        let written = match self.saved {
            Some(saved) if live_bytes * 3 >= self.bytes.len() * 2 => {
                append(&self.path, &self.bytes[saved..])
            }
            _ => replace(&self.path, &live),
        };
        // A full disk costs time at the next start, and must not cost this answer.
        self.saved = written.ok().map(|()| self.bytes.len());
    }
}

pub(super) fn encode(record: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(record).expect("records hold only plain data")
}

fn frame_at(bytes: &[u8], at: usize) -> Option<Frame> {
    let (length, rest) = bytes[at..].split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let content = rest.get(..u32::from_le_bytes(*length) as usize)?;
    let start = at + HEADER_BYTES;
    (xxh3_64_with_seed(content, VERSION) == u64::from_le_bytes(*checksum))
        .then_some(start..start + content.len())
}

fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    OpenOptions::new().append(true).open(path)?.write_all(bytes)
}

/// The new file is owner-only, as temporary files are.
fn replace(path: &Path, frames: &[&[u8]]) -> io::Result<()> {
    let mut draft = io::BufWriter::new(NamedTempFile::new_in(path.with_file_name(""))?);
    frames.iter().try_for_each(|frame| draft.write_all(frame))?;
    draft.into_inner()?.persist(path)?;
    Ok(())
}
