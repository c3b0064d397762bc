//! What a session's requests have changed since some point. None of it needs the workspace's lock.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::checkpoint::{changes_of, version};
use super::entry::{CLOSED, PACK, Story};
use super::git::GitChange;
use super::pack::Pack;
use super::state::{as_path, net, shown};
use super::{Author, DIFF_TOTAL_BYTES, History, numbers_in};
use crate::patch::{EXECUTABLE, PLAIN, Revision, SYMLINK, Version};
use crate::{Change, Result};

const RECENT_REQUESTS: usize = 20;

impl History {
    /// The present, in a turn of `session` that began at entry `first`: the first entry that can
    /// hold a later change, and how many steps it has now.
    pub fn mark(&self, session: &str, first: u64) -> (u64, usize) {
        match self.requests_of(session, first).unwrap_or_default().pop() {
            Some((id, _)) if self.store.entry(id).join(CLOSED).exists() => (id + 1, 0),
            Some((id, story)) => (id, story.steps.len()),
            None => (first, 0),
        }
    }

    /// The paths that `session` has changed since a [mark](Self::mark), also in a request that still runs.
    pub fn paths_since(
        &self,
        session: &str,
        (first, steps): (u64, usize),
    ) -> Result<BTreeSet<PathBuf>> {
        let mut paths = BTreeSet::new();
        for (id, mut story) in self.requests_of(session, first)? {
            if id == first && steps > 0 {
                story.forget_first(steps);
            }
            paths.extend(net(story.steps.iter().map(|step| (step, ()))).keys().map(|it| shown(it)));
            paths.extend(story.claims.keys().map(|it| shown(it.as_ref())));
            paths.extend(GitChange::of(&story.git).paths());
        }
        Ok(paths)
    }

    /// What the latest finished requests of `session` from entry `first` on have changed, newest first.
    pub fn changes_in(&self, session: &str, first: u64) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for (id, story) in self.requests_of(session, first)?.iter().rev().take(RECENT_REQUESTS) {
            let folder = self.store.entry(*id);
            if folder.join(CLOSED).exists() {
                changes.extend(changes_of(&story.steps, &Pack::open(folder.join(PACK))?)?);
            }
        }
        Ok(changes)
    }

    /// Each path that `session` has changed, from how it found it to how it is on disk now.
    pub fn revisions_in(&self, session: &str) -> Result<Vec<Revision>> {
        let (mut originals, mut room) = (BTreeMap::new(), DIFF_TOTAL_BYTES);
        for (id, story) in self.requests_of(session, 0)? {
            let pack = Pack::open(self.store.entry(id).join(PACK))?;
            for step in story.steps.iter().filter(|step| step.author == Author::Model) {
                let path = as_path(&step.path);
                if !originals.contains_key(path) {
                    originals.insert(path.to_owned(), version(&step.before, &pack, &mut room)?);
                }
            }
        }
        let (root, mut room) = (self.store.workspace.root(), DIFF_TOTAL_BYTES);
        let revise = |(path, before): (PathBuf, _)| Revision {
            after: on_disk(&root.join(&path), &mut room),
            before,
            path,
        };
        let is_unknown = |it: &Revision| it.after.as_ref().is_some_and(|it| it.bytes.is_none());
        Ok(originals
            .into_iter()
            .map(revise)
            .filter(|it| it.before != it.after || is_unknown(it))
            .collect())
    }

    /// Those from entry `first` on that are not undone, oldest first.
    fn requests_of(&self, session: &str, first: u64) -> Result<Vec<(u64, Story)>> {
        let (mut requests, mut undone) = (Vec::new(), BTreeSet::new());
        for id in numbers_in(&self.store.folder)?.into_iter().rev().take_while(|id| *id >= first) {
            // A request that changed nothing takes its entry away as it ends.
            let Ok(story) = Story::so_far(&self.store.entry(id)) else { continue };
            if undone.contains(&id) {
                continue;
            }
            undone.extend(story.undid.iter().copied());
            if story
                .header
                .as_ref()
                .is_some_and(|it| !it.is_undo && it.session == session && !session.is_empty())
            {
                requests.push((id, story));
            }
        }
        requests.reverse();
        Ok(requests)
    }
}

fn on_disk(path: &Path, room: &mut u64) -> Option<Version> {
    let file = path.symlink_metadata().ok()?;
    if file.is_symlink() {
        let target = fs::read_link(path).ok().map(|it| it.into_os_string().into_vec());
        return Some(Version { mode: SYMLINK, bytes: target });
    }
    file.is_file().then(|| {
        let left = room.checked_sub(file.len()).inspect(|left| *room = *left);
        let mode = if file.permissions().mode() & 0o100 == 0 { PLAIN } else { EXECUTABLE };
        Version { mode, bytes: left.and_then(|_| fs::read(path).ok()) }
    })
}
