//! Finding out what is at a path, without following symlinks and as if no trial were under way.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::SystemTime;

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::pack::{Content, Pack};
use super::state::{State, as_key, as_path, folders_above};
use crate::error::At;
use crate::trial::Original;
use crate::workspace::lock;
use crate::{Result, Workspace};

pub(super) const MILLISECOND: i64 = 1_000_000;
const SECOND: i64 = 1000 * MILLISECOND;

/// What `stat` says of a file. No program can set `changed`, so it gives away a faked `modified`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub inode: u64,
    pub len: u64,
    pub mode: u32,
    pub modified: i64,
    pub changed: i64,
}

impl Stamp {
    pub(super) fn of(metadata: &Metadata) -> Self {
        let nanos = |seconds: i64, nanos| seconds.saturating_mul(SECOND).saturating_add(nanos);
        Self {
            inode: metadata.ino(),
            len: metadata.len(),
            mode: metadata.mode(),
            modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether any write after `time` must alter the stamp. File systems tick coarsely: every few
    /// milliseconds, or every second or two where they keep no fractions.
    pub(super) fn is_reliable_at(&self, time: i64) -> bool {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { 0 };
        self.changed.saturating_add(tick + 50 * MILLISECOND) < time
    }
}

/// The time in nanoseconds, as in a [`Stamp`].
pub(super) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

pub(super) struct Seen {
    pub state: State,
    /// `None` if there is nothing, or if the state is not what is on disk.
    pub stamp: Option<Stamp>,
}

/// Good for one pass over files, since it remembers which folders are not symlinks.
pub(super) struct Looker<'a> {
    workspace: &'a Workspace,
    real_folder: BString,
}

impl<'a> Looker<'a> {
    pub(super) fn new(workspace: &'a Workspace) -> Self {
        Self { workspace, real_folder: BString::default() }
    }

    /// What is on disk, trial or not. Nothing is ever behind a symlink.
    pub(super) fn metadata(&mut self, path: &[u8]) -> io::Result<Option<Metadata>> {
        let lstat = |path| match fs::symlink_metadata(self.workspace.root().join(as_path(path))) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        };
        let parent = &path[..path.rfind_byte(b'/').unwrap_or(0)];
        if self.real_folder != parent {
            for folder in folders_above(path) {
                if !lstat(folder)?.is_some_and(|metadata| metadata.is_dir()) {
                    return Ok(None);
                }
            }
            self.real_folder = parent.into();
        }
        lstat(path)
    }

    /// The inode of the folder at `path`, if one is there.
    pub(super) fn folder(&mut self, path: &[u8]) -> Option<u64> {
        self.metadata(path).ok()?.filter(Metadata::is_dir).map(|metadata| metadata.ino())
    }

    /// Reads a file of up to `limit` bytes, into `pack` if given. `None` means that the path is in
    /// a folder which cannot be entered.
    pub(super) fn look(
        &mut self,
        path: &[u8],
        limit: u64,
        pack: Option<&mut Pack>,
    ) -> Result<Option<Seen>> {
        let absolute = self.workspace.root().join(as_path(path));
        // A trial replaces files by renaming, so it may go ahead once this one is open.
        let trial = lock(&self.workspace.trial);
        if let Some(original) = trial.as_ref().and_then(|journal| journal.original(path)) {
            let state = match original {
                Original::Absent => State::Absent,
                Original::File { bytes, mode } => {
                    State::File { mode, content: take_in(bytes, pack).at(&absolute)? }
                }
            };
            return Ok(Some(Seen { state, stamp: None }));
        }
        let metadata = match self.metadata(path) {
            Ok(Some(metadata)) => metadata,
            Ok(None) => return Ok(Some(Seen { state: State::Absent, stamp: None })),
            Err(_) => return Ok(None),
        };
        let (stamp, mode) = (Stamp::of(&metadata), metadata.mode() & 0o7777);
        let file = (metadata.is_file() && stamp.len <= limit).then(|| {
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
            File::options().read(true).custom_flags(flags).open(&absolute)
        });
        drop(trial);

        let state = if let Some(Ok(file)) = file {
            // A file that keeps growing must not be read for ever.
            State::File { mode, content: take_in(file.take(stamp.len), pack).at(&absolute)? }
        } else if metadata.is_dir() {
            State::Folder { mode }
        } else if let Some(Ok(target)) = metadata.is_symlink().then(|| fs::read_link(&absolute)) {
            State::Symlink(as_key(&target).to_owned())
        } else {
            State::Unsaved { len: stamp.len, modified: stamp.modified }
        };
        Ok(Some(Seen { state, stamp: Some(stamp) }))
    }
}

fn take_in(source: impl Read, pack: Option<&mut Pack>) -> io::Result<Content> {
    match pack {
        Some(pack) => pack.add(source),
        None => Content::of(source),
    }
}
