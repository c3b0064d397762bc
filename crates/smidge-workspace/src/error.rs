use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

/// A cause, worded for a person and for a model alike. [`Error::hint`] gives the next step.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is outside the workspace")]
    Outside(PathBuf),
    #[error("{0} does not exist")]
    Missing(PathBuf),
    #[error("{0} is not a regular file")]
    NotAFile(PathBuf),
    #[error("{0} is larger than {limit} MiB", limit = crate::MAX_FILE_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("{0} is read-only")]
    ReadOnly(PathBuf),
    #[error("{0} changed after it was read")]
    Stale(PathBuf),
    #[error("an earlier trial of a change has not been taken back")]
    TrialUnderWay,
    #[error("{0} was written by a newer smidge")]
    NewerFormat(PathBuf),
    #[error("there is nothing to undo")]
    NothingToUndo,
    #[error("there is no checkpoint {0}")]
    NoCheckpoint(u64),
    #[error("the request has ended")]
    CheckpointClosed,
    #[error("{path}: {source}")]
    Io { path: PathBuf, source: io::Error },
}

impl Error {
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Outside(_) => {
                "use a path inside the workspace, relative to its root and through no link that leads out; outside it, `read` takes dependencies and granted folders"
            }
            Self::Missing(_) => "check the path against a listing of its folder",
            Self::NotAFile(_) => "name a file; a folder can be listed",
            Self::TooLarge(_) => "search it, or work on it with a command",
            Self::ReadOnly(_) => "leave it alone, or have its owner make it writable",
            Self::Stale(_) => "read it again, then redo the change",
            Self::TrialUnderWay => "start smidge again, which restores the files",
            Self::NewerFormat(_) => "upgrade smidge",
            Self::NothingToUndo | Self::NoCheckpoint(_) => {
                "see what is recorded with `smidge undo --list`"
            }
            Self::CheckpointClosed => "send a new request",
            Self::Io { source, .. } if is_lack_of_space(source) => {
                "free some disk space and try again"
            }
            Self::Io { .. } => "check the path and its permissions",
        }
    }
}

pub(crate) fn is_lack_of_space(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

/// Names the path in an I/O error.
pub trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.to_owned(), source })
    }
}
