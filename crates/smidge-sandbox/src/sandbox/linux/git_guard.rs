//! Puts git's hooks, config and refs back if a command got at them after all.
//!
//! Only a file that the command was seen to aim at is watched. git replaces a file and never writes
//! into it, so what the user commits or configures meanwhile is told apart, and stays.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::sandbox::Denial;
use crate::sandbox::view::View;

const WATCHED: &[&str] = &["HEAD", "config", "config.worktree", "hooks", "packed-refs", "refs"];

#[derive(Default)]
pub(super) struct GitGuard {
    copies: BTreeMap<PathBuf, (Metadata, Vec<u8>)>,
}

impl GitGuard {
    pub(super) fn watch(&mut self, view: &View, path: &Path) {
        if !self.copies.contains_key(path)
            && watched(view).any(|it| path.starts_with(it))
            && let (Ok(metadata), Ok(bytes)) = (fs::symlink_metadata(path), fs::read(path))
            && metadata.is_file()
        {
            self.copies.insert(path.to_owned(), (metadata, bytes));
        }
    }

    pub(super) fn restore(&mut self) -> Vec<Denial> {
        let copies = std::mem::take(&mut self.copies).into_iter();
        let damaged = copies.filter(|(path, (before, bytes))| {
            fs::symlink_metadata(path).is_ok_and(|now| {
                let differs =
                    now.mode() != before.mode() || fs::read(path).is_ok_and(|it| it != *bytes);
                is_same(&now, before) && differs
            })
        });
        let restore = |(path, (before, bytes)): (PathBuf, (Metadata, Vec<u8>))| {
            let outcome = match replace(&path, &before, &bytes) {
                Ok(()) => "was put back".to_owned(),
                Err(error) => format!("could not be put back: {error}"),
            };
            Denial::new(format!("changing {}, which {outcome}", path.display()), None)
        };
        damaged.map(restore).collect()
    }
}

fn watched(view: &View) -> impl Iterator<Item = PathBuf> {
    view.git.iter().flat_map(|git| WATCHED.iter().map(|name| git.join(name)))
}

/// The time of birth tells a new file from an old one whose inode number it took over.
fn is_same(one: &Metadata, other: &Metadata) -> bool {
    let identity = |it: &Metadata| (it.dev(), it.ino(), it.created().ok());
    identity(one) == identity(other)
}

/// A new file, so that the other name keeps what the command wrote.
pub(super) fn replace(path: &Path, before: &Metadata, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(before.permissions())?;
    file.persist(path)?;
    Ok(())
}
