//! Puts git's hooks, config and refs back if a command got at them after all, as it can through a
//! hard link that was there before.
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
    /// Watched files that have a second name. Listed once, when first needed.
    linked: Option<Vec<(PathBuf, Metadata)>>,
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

    /// Watches whatever is the same file as `file`, which the command is about to change.
    pub(super) fn watch_aliases(&mut self, view: &View, file: &Metadata) {
        let linked = self.linked.get_or_insert_with(|| {
            (watched(view)
                .flat_map(|it| ignore::WalkBuilder::new(it).standard_filters(false).build()))
            .filter_map(|entry| entry.ok().and_then(|it| Some((it.metadata().ok()?, it))))
            .filter(|(metadata, _)| metadata.is_file() && metadata.nlink() > 1)
            .map(|(metadata, entry)| (entry.into_path(), metadata))
            .collect()
        });
        let aliases =
            linked.iter().filter(|(_, it)| is_same(it, file)).map(|(path, _)| path.clone());
        for path in aliases.collect::<Vec<_>>() {
            self.watch(view, &path);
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
