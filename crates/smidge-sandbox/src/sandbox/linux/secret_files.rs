//! Tells the user's secret files from those that commands made.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The inode and the time of the last write.
type Stamp = (u64, i64, i64);

/// Each file with its state when a command last ended, or none if one has touched it since.
#[derive(Default)]
pub(super) struct MadeSecrets(HashMap<PathBuf, Option<Stamp>>);

impl MadeSecrets {
    /// A file that the user has since filled in is theirs.
    pub(super) fn contains(&self, path: &Path) -> bool {
        self.0.get(path).is_some_and(|left| left.is_none() || *left == stamp(path))
    }

    pub(super) fn claim(&mut self, path: &Path) {
        self.0.insert(path.to_owned(), None);
    }

    /// Notes how a command left the files that it touched.
    pub(super) fn settle(&mut self) {
        self.0.retain(|path, left| {
            *left = left.or_else(|| stamp(path));
            left.is_some()
        });
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    fs::symlink_metadata(path).ok().map(|it| (it.ino(), it.mtime(), it.mtime_nsec()))
}
