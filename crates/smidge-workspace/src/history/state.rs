//! What can be at a path, and how a series of changes to it adds up.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::{BStr, BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::Author;
use super::pack::Content;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum State {
    Absent,
    File {
        mode: u32,
        content: Content,
    },
    Folder {
        mode: u32,
    },
    Symlink(BString),
    /// Too large, unreadable, or something like a socket.
    Unsaved {
        len: u64,
        modified: i64,
    },
}

impl State {
    pub(super) fn content(&self) -> Option<&Content> {
        match self {
            Self::File { content, .. } => Some(content),
            _ => None,
        }
    }

    pub(super) fn file_len(&self) -> Option<u64> {
        match self {
            Self::File { content, .. } => Some(content.len),
            Self::Unsaved { len, .. } => Some(*len),
            _ => None,
        }
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub(super) fn can_be_restored(&self) -> bool {
        !self.is_unsaved() && self.content().is_none_or(|content| content.offset.is_some())
    }

    pub(super) fn is_unsaved(&self) -> bool {
        matches!(self, Self::Unsaved { .. })
    }
}

/// One change to one path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Step {
    pub path: BString,
    pub author: Author,
    pub before: State,
    pub after: State,
}

impl Step {
    pub(super) fn reversed(&self) -> Self {
        Self { before: self.after.clone(), after: self.before.clone(), ..self.clone() }
    }
}

/// What a series of steps did to one path. `T` says where the content of `base` is kept.
pub(super) struct Net<'a, T> {
    /// As far back as undo can go without losing something of the user's.
    pub base: (&'a State, T),
    /// Where it all began, if the user changed the path between two of the steps.
    pub first: Option<(&'a State, T)>,
    pub after: &'a State,
}

/// Adds up steps, oldest first, leaving out the paths that ended as they began.
pub(super) fn net<'a, T: Copy>(
    steps: impl IntoIterator<Item = (&'a Step, T)>,
) -> BTreeMap<&'a BStr, Net<'a, T>> {
    let mut nets = BTreeMap::new();
    for (step, source) in steps {
        let base = (&step.before, source);
        let net =
            nets.entry(step.path.as_bstr()).or_insert(Net { base, first: None, after: base.0 });
        if *net.after != step.before {
            let first = net.first.or(Some(net.base).filter(|old| old.0 != net.after));
            net.first = first.filter(|first| first.0 != base.0);
            net.base = base;
        }
        net.after = &step.after;
    }
    nets.retain(|_, net| net.base.0 != net.after || net.first.is_some());
    nets
}

// Paths are kept as bytes, relative to the root: they compare faster, and need not be UTF-8.

pub(super) fn as_path(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

/// `path` as the user is shown it.
pub(super) fn shown(path: &[u8]) -> PathBuf {
    as_path(if path.is_empty() { b"." } else { path }).to_owned()
}

pub(super) fn as_key(path: &Path) -> &BStr {
    path.as_os_str().as_bytes().as_bstr()
}

/// The folders that lead to `path`, outermost first and without the root.
pub(super) fn folders_above(path: &[u8]) -> impl Iterator<Item = &BStr> {
    path.find_iter("/").map(|slash| path[..slash].as_bstr())
}

/// The items of `map` that lie inside `folder`. The root is the empty path.
pub(super) fn inside<'a, V>(
    map: &'a BTreeMap<BString, V>,
    folder: &[u8],
) -> std::collections::btree_map::Range<'a, BString, V> {
    let followed_by = |byte: u8| BString::from([folder, &[byte]].concat());
    match folder {
        [] => map.range::<BString, _>(..),
        _ => map.range(followed_by(b'/')..followed_by(b'/' + 1)),
    }
}
