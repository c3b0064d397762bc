//! A parallel walk that finds the paths whose `stat` no longer matches the snapshot.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bstr::BString;

use super::exempt::{is_build_folder, is_off_limits};
use super::look::Stamp;
use super::snapshot::Node;
use super::state::as_path;
use crate::Workspace;
use crate::workspace::lock;

pub(super) struct Scan<'a> {
    pub workspace: &'a Workspace,
    /// Those that are met get marked as seen.
    pub nodes: &'a BTreeMap<BString, Node>,
    pub stop: &'a AtomicBool,
}

#[derive(Default)]
pub(super) struct Found {
    /// Paths that have to be read, with their sizes.
    pub suspects: Vec<(BString, u64)>,
    pub build_folders: Vec<BString>,
}

impl Scan<'_> {
    pub(super) fn run(&self, folder: &[u8]) -> Found {
        let found = Mutex::default();
        rayon::scope(|scope| self.visit(folder.into(), scope, &found));
        std::mem::take(&mut lock(&found))
    }

    fn visit<'s>(&'s self, mut path: BString, scope: &rayon::Scope<'s>, found: &'s Mutex<Found>) {
        // What was in a folder that cannot be listed stays unseen, and is then tried by name.
        let Ok(entries) = fs::read_dir(self.workspace.root().join(as_path(&path))) else { return };
        if !path.is_empty() {
            path.push(b'/');
        }
        let name_start = path.len();
        for entry in entries.map_while(Result::ok).take_while(|_| !self.stop.load(Relaxed)) {
            path.truncate(name_start);
            path.extend_from_slice(entry.file_name().as_bytes());
            if is_off_limits(self.workspace, &path) {
                continue;
            }
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.is_dir() {
                let folder = path.clone();
                if is_build_folder(self.workspace, &folder) {
                    lock(found).build_folders.push(folder);
                    continue;
                }
                scope.spawn(move |scope| self.visit(folder, scope, found));
            }
            if !self.nodes.get(&path).is_some_and(|node| node.meet(&Stamp::of(&metadata))) {
                lock(found).suspects.push((path.clone(), metadata.len()));
            }
        }
    }
}
