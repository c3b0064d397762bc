//! A copy of the workspace as it last was, for changes that come with no warning path by path.
//!
//! It is a cache. Whatever an entry needs of it is copied into that entry.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bstr::{BStr, BString};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::exempt::{self, is_build_folder, is_in_build_folder};
use super::log::{Log, open_private};
use super::look::{Looker, Seen, Stamp, now};
use super::pack::Pack;
use super::scan::Scan;
use super::state::{State, as_path, folders_above, inside};
use super::{Limits, create_private};
use crate::error::At;
use crate::workspace::lock;
use crate::{Error, Result, Workspace};

/// Outdated contents may take this much, plus as much as the current ones.
const SLACK_BYTES: u64 = 64 << 20;

pub(super) struct Snapshot {
    workspace: Arc<Workspace>,
    limits: Limits,
    folder: PathBuf,
    nodes: BTreeMap<BString, Node>,
    index: Log,
    /// How many records the index holds, outdated ones included.
    records: usize,
    pub pack: Pack,
    saved_bytes: u64,
    uncommitted: Vec<BString>,
    /// The files by their inodes. Made when a hard link is first met.
    names: Option<HashMap<u64, Vec<BString>>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Node {
    state: State,
    stamp: Option<Stamp>,
    /// Whether an equal stamp proves equal content.
    reliable: bool,
    #[serde(skip)]
    seen: AtomicBool,
}

impl Node {
    /// Marks the node as seen, and says whether it is up to date.
    pub(super) fn meet(&self, stamp: &Stamp) -> bool {
        self.seen.store(true, Relaxed);
        self.matches(stamp)
    }

    fn matches(&self, stamp: &Stamp) -> bool {
        match self.state {
            State::Folder { .. } => self.stamp.is_some_and(|own| own.mode == stamp.mode),
            // There may be room for it by now.
            State::Unsaved { .. } => false,
            _ => self.reliable && self.stamp == Some(*stamp),
        }
    }

    fn saved_bytes(&self) -> u64 {
        self.state.content().map_or(0, |content| content.len)
    }
}

/// Contents are in the snapshot's pack.
pub(super) struct Difference {
    pub path: BString,
    pub before: State,
    pub after: Seen,
}

impl Snapshot {
    pub(super) fn load(workspace: Arc<Workspace>, limits: Limits, folder: PathBuf) -> Result<Self> {
        create_private(&folder)?;
        let pack = Pack::open(folder.join("pack"))?;
        let (index, records) = Log::open::<(BString, Option<Node>)>(folder.join("index"))?;
        let count = records.len();
        // Most of the index is one sorted batch, from which a map is built far faster at once.
        let sorted = 1 + records.windows(2).take_while(|pair| pair[0].0 < pair[1].0).count();
        let mut records = records.into_iter();
        let mut nodes: BTreeMap<_, _> =
            records.by_ref().take(sorted).filter_map(|(path, node)| Some((path, node?))).collect();
        for (path, node) in records {
            match node {
                Some(node) => nodes.insert(path, node),
                None => nodes.remove(&path),
            };
        }
        let saved_bytes = nodes.values().map(Node::saved_bytes).sum();
        let uncommitted = Vec::new();
        Ok(Self {
            workspace,
            limits,
            folder,
            nodes,
            index,
            records: count,
            pack,
            saved_bytes,
            uncommitted,
            names: None,
        })
    }

    /// Whether no other process has changed the snapshot since it was loaded.
    pub(super) fn is_current(&self) -> bool {
        self.index.is_current()
    }

    /// Sheds what is outdated. Only for when no command is being watched.
    pub(super) fn tidy(&mut self) -> Result<()> {
        let index = self.folder.join("index");
        if self.pack.len() > 2 * self.saved_bytes + SLACK_BYTES {
            // The index goes first, so that a crash leaves no record without its content.
            fs::remove_file(&index).and_then(|()| fs::remove_file(self.pack.path())).at(&index)?;
            *self = Self::load(Arc::clone(&self.workspace), self.limits, self.folder.clone())?;
        } else if self.records > self.nodes.len() + self.nodes.len() / 8 + 100 {
            self.pack.sync()?;
            let draft = self.folder.join("index.draft");
            open_private(&draft)?.set_len(0).at(&draft)?;
            let (mut log, _) = Log::open::<u8>(draft.clone())?;
            let records: Vec<_> =
                self.nodes.iter().map(|(path, node)| (path, Some(node))).collect();
            log.append(&records)?;
            fs::rename(draft, &index).at(&index)?;
            (self.index, self.records) = (log, self.nodes.len());
        }
        Ok(())
    }

    pub(super) fn contains(&self, path: &BStr) -> bool {
        self.nodes.contains_key(path)
    }

    pub(super) fn has_copy(&self, path: &BStr) -> bool {
        self.nodes.get(path).is_some_and(|node| node.state.content().is_some())
    }

    /// The paths that a file had when it was last seen.
    pub(super) fn names_of(&mut self, inode: u64) -> Vec<BString> {
        let names = self.names.get_or_insert_with(|| {
            let mut names = HashMap::<_, Vec<_>>::new();
            for (path, node) in &self.nodes {
                if let Some(stamp) = node.stamp {
                    names.entry(stamp.inode).or_default().push(path.clone());
                }
            }
            names
        });
        names.get(&inode).cloned().unwrap_or_default()
    }

    pub(super) fn has_anything_in(&self, folder: &[u8]) -> bool {
        inside(&self.nodes, folder).next().is_some()
    }

    /// The regular files of which there is no copy.
    pub(super) fn unsaved(&self) -> Vec<PathBuf> {
        let is_file = |stamp: Stamp| FileType::from_raw_mode(stamp.mode as _).is_file();
        let unsaved = |node: &Node| node.state.is_unsaved() && node.stamp.is_some_and(is_file);
        let nodes = self.nodes.iter().filter(|(_, node)| unsaved(node));
        nodes.map(|(path, _)| as_path(path).to_owned()).collect()
    }

    /// Catches up with the whole workspace, and with what git tracks. If `stop` is set meanwhile,
    /// the work so far is kept for the next time.
    pub(super) fn catch_up(&mut self, stop: &AtomicBool) -> Result<()> {
        let suspects = self.suspects(b"", true, stop);
        self.read(suspects, stop, drop)?;
        self.commit()?;
        if stop.load(Relaxed) { Err(Error::CheckpointClosed) } else { Ok(()) }
    }

    /// Catches up with what is inside `folder`, in memory until [`Snapshot::commit`].
    pub(super) fn compare(&mut self, folder: &[u8]) -> Result<Vec<Difference>> {
        let (never, mut differences) = (AtomicBool::new(false), Vec::new());
        // A file that git has just begun to track would look like a new one, so git is not asked.
        let suspects = self.suspects(folder, false, &never);
        self.read(suspects, &never, |difference| differences.push(difference))?;
        Ok(differences)
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        if self.uncommitted.is_empty() {
            return Ok(());
        }
        self.pack.sync()?;
        self.uncommitted.sort_unstable();
        let records: Vec<_> =
            self.uncommitted.iter().map(|path| (path, self.nodes.get(path))).collect();
        self.index.append(&records)?;
        self.records += records.len();
        self.uncommitted.clear();
        Ok(())
    }

    /// The paths inside `folder` that may have changed, with their sizes.
    fn suspects(&self, folder: &[u8], ask_git: bool, stop: &AtomicBool) -> Vec<(BString, u64)> {
        let workspace = &*self.workspace;
        let mut looker = Looker::new(workspace);
        let scan = Scan { workspace, nodes: &self.nodes, stop };
        let exempt = is_build_folder(workspace, folder) || is_in_build_folder(workspace, folder);
        let walkable = !exempt && looker.folder(folder).is_some();
        let mut found = if walkable { scan.run(folder) } else { Default::default() };

        // The walk cannot meet a file that a trial has deleted.
        let trial = lock(&workspace.trial).clone();
        let tried = trial.iter().flat_map(|journal| journal.paths());
        let within =
            |path: &&BString| folder.is_empty() || folders_above(path).any(|up| up == folder);
        let mut by_name: Vec<_> = tried.filter(within).cloned().collect();
        if ask_git && !stop.load(Relaxed) {
            let tracked = exempt::tracked(workspace, &found.build_folders);
            by_name.extend(tracked.paths.into_iter().filter(|path| !self.nodes.contains_key(path)));
            for folder in tracked.unknown {
                found.suspects.extend(scan.run(&folder).suspects);
                by_name.push(folder);
            }
        }
        // What the walk did not meet is gone, or else in a build folder, where it stays covered.
        let unseen =
            inside(&self.nodes, folder).filter(|(_, node)| !node.seen.swap(false, Relaxed));
        by_name.extend(unseen.map(|(path, _)| path.clone()));
        for path in by_name.into_iter().take_while(|_| !stop.load(Relaxed)) {
            let stamp = looker.metadata(&path).ok().flatten().map(|metadata| Stamp::of(&metadata));
            let node = self.nodes.get(&path);
            if !node.zip(stamp).is_some_and(|(node, stamp)| node.matches(&stamp)) {
                found.suspects.push((path, stamp.map_or(0, |stamp| stamp.len)));
            }
        }
        found.suspects.sort_unstable();
        found.suspects.dedup();
        found.suspects
    }

    fn read(
        &mut self,
        mut suspects: Vec<(BString, u64)>,
        stop: &AtomicBool,
        mut report: impl FnMut(Difference),
    ) -> Result<()> {
        let Limits { file_bytes, snapshot_bytes, free_bytes, .. } = self.limits;
        // Each file counts twice, since a command that deletes it has it copied into an entry.
        let spare =
            free_space(&self.folder)?.saturating_sub(free_bytes).saturating_sub(self.saved_bytes);
        let pack_limit = self.pack.len() + spare / 2;
        let wanted: u64 =
            suspects.iter().map(|(_, len)| *len).filter(|len| *len <= file_bytes).sum();
        if self.saved_bytes + wanted > snapshot_bytes || self.pack.len() + wanted > pack_limit {
            // Small files first: the room then covers the most files.
            suspects.sort_by_key(|(_, len)| *len);
        }

        let workspace = Arc::clone(&self.workspace);
        let mut looker = Looker::new(&workspace);
        for (path, _) in suspects.into_iter().take_while(|_| !stop.load(Relaxed)) {
            let old = self.nodes.get(&path);
            if let Some(content) = old.and_then(|old| old.state.content()) {
                self.pack.remember(content);
            }
            let others = self.saved_bytes - old.map_or(0, Node::saved_bytes);
            let room = snapshot_bytes.saturating_sub(others);
            let limit = file_bytes.min(room).min(pack_limit.saturating_sub(self.pack.len()));
            let time = now();
            let Some(seen) = looker.look(&path, limit, Some(&mut self.pack))? else { continue };

            let before = old.map_or(State::Absent, |old| old.state.clone());
            let same_stamp = old.map_or(seen.stamp.is_none(), |old| old.stamp == seen.stamp);
            let reliable = seen.stamp.is_some_and(|stamp| stamp.is_reliable_at(time));
            if same_stamp && before == seen.state && old.is_none_or(|old| old.reliable == reliable)
            {
                continue;
            }
            let (state, stamp) = (seen.state.clone(), seen.stamp);
            let node = Node { state, stamp, reliable, seen: AtomicBool::new(false) };
            self.saved_bytes = others + node.saved_bytes();
            match node.state {
                State::Absent => self.nodes.remove(&path),
                _ => self.nodes.insert(path.clone(), node),
            };
            self.uncommitted.push(path.clone());
            self.names = None;
            let only_room_changed = same_stamp && (before.is_unsaved() || seen.state.is_unsaved());
            if before != seen.state && !only_room_changed {
                report(Difference { path, before, after: seen });
            }
        }
        Ok(())
    }
}

pub(super) fn free_space(folder: &Path) -> Result<u64> {
    let disk = rustix::fs::statvfs(folder).map_err(Into::into).at(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}
