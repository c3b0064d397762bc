//! Checkpoints and undo.
//!
//! Each request of the user's is a [`Checkpoint`]. File tools edit through it, and each command
//! runs under a [`Watch`], whose witness hears from the sandbox which paths are the command's.
//! [`History::undo`] takes back those changes and no others.
//!
//! All calls block. The caller holds the workspace's [`Lock`](crate::Lock) for everything but
//! [`History::list`], and runs [`Trial::recover`](crate::Trial::recover) and then
//! [`History::recover`] each time it has taken it.

mod checkpoint;
mod entry;
mod exempt;
mod git;
mod labels;
mod ledger;
mod log;
mod look;
mod pack;
mod provisional;
mod report;
mod root;
mod scan;
mod since;
mod snapshot;
mod state;
mod undo;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub use self::checkpoint::{Aside, Checkpoint, GitWatch, Watch};
use self::entry::{CLOSED, Header, OpenEntry, Record, Story};
use self::git::GitChange;
pub use self::labels::erase_labels;
use self::ledger::Ledger;
use self::look::Looker;

pub use self::report::{Action, Conflict, Reason, Report, Restored};
use self::snapshot::Snapshot;
use self::state::{as_path, net, shown};
use self::undo::Reversal;
use crate::error::At;
use crate::workspace::lock;
use crate::{Error, Result, Workspace};

const FORMATS: &str = "history";
/// The name of the folder that holds this format, inside [`FORMATS`].
const FORMAT: u64 = 1;
/// Stands for all of git's state among the paths that an undo left.
const GIT: &str = ".git";
const COUNTER: &str = "last-id";

const MAX_ENTRIES: usize = 500;
const DIFF_FILE_BYTES: u64 = 4 << 20;
const DIFF_TOTAL_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// Larger files are not saved.
    pub file_bytes: u64,
    /// The snapshot holds this much, smallest files first.
    pub snapshot_bytes: u64,
    /// Past this, the oldest entries are dropped.
    pub history_bytes: u64,
    /// Files are left unsaved sooner than leave less of the disk free.
    pub free_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            file_bytes: 128 << 20,
            snapshot_bytes: 2 << 30,
            history_bytes: 1 << 30,
            free_bytes: 256 << 20,
        }
    }
}

/// Whose command is running. Where both touch a path, the greater counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Author {
    /// A test command that has no private view. What it leaves behind is no part of the diff.
    Test,
    Model,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Which {
    /// The latest request that is not undone.
    Latest,
    /// The latest undo of a request, unless it is undone itself.
    Redo,
    /// A request or an undo.
    Id(u64),
    /// The session's requests from checkpoint `id` on. That one need not have changed anything.
    Since { id: u64, session: String },
    /// What a request did to files after its first few steps. Taking that back is a change of its own,
    /// and the request stands.
    Tail { id: u64, steps: usize },
}

/// A request that changed something, or an undo.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub id: u64,
    pub label: String,
    pub session: String,
    pub time: SystemTime,
    pub is_undo: bool,
    /// An undo that a request made of its own work. Undoing it brings that work back.
    pub is_aside: bool,
    /// The entries that this one took back, or tried to.
    pub undid: Vec<u64>,
    /// Whether undo has done all that it can for this entry, and so passes over it.
    pub undone: bool,
    /// The paths that its latest undo did not restore.
    pub unrestored: Vec<PathBuf>,
    pub paths: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct History {
    store: Arc<Store>,
}

struct Store {
    workspace: Arc<Workspace>,
    limits: Limits,
    folder: PathBuf,
    /// Loaded when first needed.
    snapshot: Mutex<Option<Snapshot>>,
}

impl History {
    pub fn open(workspace: Arc<Workspace>, limits: Limits) -> Result<Self> {
        let formats = workspace.state_dir().join(FORMATS);
        let folder = formats.join(FORMAT.to_string());
        create_private(&folder)?;
        if numbers_in(&formats)?.last() > Some(&FORMAT) {
            return Err(Error::NewerFormat(formats));
        }
        Ok(Self {
            store: Arc::new(Store { workspace, limits, folder, snapshot: Mutex::default() }),
        })
    }

    /// Closes what a killed process left open. No checkpoint of this process may be open.
    pub fn recover(&self) -> Result<()> {
        let store = &*self.store;
        for folder in numbers_in(&store.folder)?.into_iter().map(|id| store.entry(id)) {
            if !folder.join(CLOSED).exists() {
                store.recover(folder)?;
            }
        }
        Ok(())
    }

    /// Returns at once, while the snapshot catches up in the background.
    pub fn begin(&self, label: impl Into<String>, session: impl Into<String>) -> Checkpoint {
        let (label, session) = (label.into(), session.into());
        let header = Header { label, session, time: SystemTime::now(), is_undo: false };
        Checkpoint::begin(Arc::clone(&self.store), self.store.next_id(), header)
    }

    /// Every entry from now on has this id or a higher one.
    pub fn upcoming_id(&self) -> u64 {
        self.store.last_id() + 1
    }

    /// Uses up an id, for a request that makes no entry. It needs no lock.
    pub fn skip_id(&self) {
        self.store.next_id();
    }

    /// Newest first.
    pub fn list(&self) -> Result<Vec<Entry>> {
        let (mut entries, mut undone) = (Vec::new(), HashSet::<u64>::new());
        // For each entry, what its latest standing undo left.
        let mut leftovers = HashMap::<u64, HashSet<bstr::BString>>::new();
        for id in self.store.closed()?.into_iter().rev() {
            let Story { header, steps, undid, attempted, left, is_aside, git, .. } =
                Story::read(&self.store.entry(id))?;
            let Some(Header { label, session, time, is_undo }) = header else { continue };
            let nets = net(steps.iter().map(|step| (step, ())));
            let in_git = GitChange::of(&git).paths();
            let paths = nets.keys().map(|path| shown(path)).chain(in_git.clone()).collect();
            let own_left = leftovers.remove(&id).unwrap_or_default();
            let unrestored = nets
                .keys()
                .filter(|path| own_left.contains(**path))
                .map(|path| shown(path))
                .chain(in_git.into_iter().filter(|_| own_left.contains(GIT.as_bytes())))
                .collect();
            if !undone.contains(&id) {
                undone.extend(&undid);
                for target in &attempted {
                    leftovers.entry(*target).or_insert_with(|| left.iter().cloned().collect());
                }
            }
            let undid = if attempted.is_empty() { undid } else { attempted };
            let undone = undone.contains(&id);
            entries.push(Entry {
                id,
                label: labels::readable(label),
                session,
                time,
                is_undo,
                is_aside,
                undid,
                undone,
                unrestored,
                paths,
            });
        }
        Ok(entries)
    }

    pub fn undo(&self, which: Which, dry_run: bool) -> Result<Report> {
        let store = &*self.store;
        let entries = self.list()?;
        let chosen = choose(&entries, &which)?;
        let ids: Vec<u64> = chosen.iter().rev().map(|entry| entry.id).collect();
        let stories = ids.iter().map(|&id| Ok((id, Story::read(&store.entry(id))?)));
        let mut stories = stories.collect::<Result<Vec<_>>>()?;
        let is_undo = !matches!(which, Which::Tail { .. });
        if let Which::Tail { steps, .. } = which {
            stories.iter_mut().for_each(|(_, story)| story.forget_first(steps));
        }
        let git = GitChange::of(stories.iter().flat_map(|(_, story)| &story.git));
        let (root, mut git_steps) = (store.workspace.root(), Vec::new());
        // The files of one branch make no sense on another.
        let is_stuck = git.switches() && git.undo(root, true, &mut git_steps).is_err();
        let stories = if is_stuck { Vec::new() } else { stories };
        let Some(first) = chosen.last().filter(|_| !dry_run) else {
            let report = Reversal::new(store, &stories, true)?.report(ids, None);
            return Ok(report.with(git.undo(root, true, &mut git_steps)));
        };

        let (id, label, session) = (store.next_id(), first.label.clone(), first.session.clone());
        let header = Header { label, session, time: SystemTime::now(), is_undo };
        let mut entry = OpenEntry::create(store.entry(id), header)?;
        let mut plan = Reversal::new(store, &stories, false)?;
        plan.carry_out(&mut entry)?;
        let in_git = git.undo(root, false, &mut git_steps);
        let has_failed =
            plan.has_failed() || matches!(in_git, Err(Conflict { reason: Reason::Failed(_), .. }));
        let mut records = vec![Record::Attempted(
            ids.clone(),
            plan.left().into_iter().chain(in_git.is_err().then(|| GIT.into())).collect(),
        )];
        records.extend((!git_steps.is_empty()).then_some(Record::Git(git_steps)));
        // After a failure, the next undo is to try the same entries again.
        records.extend((!has_failed).then(|| Record::Undid(ids.clone())));
        if is_undo {
            entry.write(records)?;
        }
        entry.close()?;
        let report = plan.report(ids, Some(id)).with(in_git);
        Ok(Report { id: report.id.filter(|id| store.entry(*id).exists()), ..report })
    }
}

/// `entries` and the result are newest first.
fn choose<'a>(entries: &'a [Entry], which: &Which) -> Result<Vec<&'a Entry>> {
    let standing = entries.iter().filter(|entry| !entry.undone);
    let mut requests = standing.clone().filter(|entry| !entry.is_undo);
    let is_request = |id: &u64| entries.iter().any(|entry| entry.id == *id && !entry.is_undo);
    let one = match which {
        Which::Latest => requests.next().ok_or(Error::NothingToUndo),
        Which::Redo => standing
            .clone()
            .find(|entry| entry.undid.iter().any(is_request))
            .ok_or(Error::NothingToUndo),
        Which::Id(id) => {
            entries.iter().find(|entry| entry.id == *id).ok_or(Error::NoCheckpoint(*id))
        }
        Which::Tail { id, .. } => return Ok(requests.filter(|entry| entry.id == *id).collect()),
        Which::Since { id, session } => {
            return Ok(requests
                .filter(|entry| entry.id >= *id && entry.session == *session)
                .collect());
        }
    };
    Ok(vec![one?])
}

impl Store {
    fn entry(&self, id: u64) -> PathBuf {
        self.folder.join(id.to_string())
    }

    /// How much more an entry may save.
    fn room(&self) -> Result<u64> {
        Ok(snapshot::free_space(&self.folder)?.saturating_sub(self.limits.free_bytes))
    }

    fn closed(&self) -> Result<Vec<u64>> {
        let mut ids = numbers_in(&self.folder)?;
        ids.retain(|id| self.entry(*id).join(CLOSED).exists());
        Ok(ids)
    }

    fn last_id(&self) -> u64 {
        let counted = fs::read_to_string(self.folder.join(COUNTER)).ok();
        let counted = counted.and_then(|text| text.parse().ok());
        counted.max(numbers_in(&self.folder).unwrap_or_default().pop()).unwrap_or(0)
    }

    /// Sessions keep ids, so a counter ensures that even one which left no entry is not used again.
    fn next_id(&self) -> u64 {
        let (counter, id) = (self.folder.join(COUNTER), self.last_id() + 1);
        // On a full disk the request may still go ahead, until it has something to record.
        drop(
            log::open_private(&counter).map(|file| file.write_all_at(id.to_string().as_bytes(), 0)),
        );
        id
    }

    fn load_snapshot<'a>(&self, slot: &'a mut Option<Snapshot>) -> Result<&'a mut Snapshot> {
        let snapshot = match slot.take().filter(Snapshot::is_current) {
            Some(snapshot) => snapshot,
            None => Snapshot::load(
                Arc::clone(&self.workspace),
                self.limits,
                self.folder.join("snapshot"),
            )?,
        };
        Ok(slot.insert(snapshot))
    }

    fn with_snapshot<T>(&self, work: impl FnOnce(&mut Snapshot) -> Result<T>) -> Result<T> {
        let mut slot = lock(&self.snapshot);
        let result = work(self.load_snapshot(&mut slot)?);
        if matches!(result, Err(Error::Io { .. })) {
            // It may have moved past changes that were not recorded; the one on disk has not.
            *slot = None;
        }
        result
    }

    fn recover(&self, folder: PathBuf) -> Result<()> {
        let until = OpenEntry::time_of_death(&folder);
        let mut entry = OpenEntry::resume(folder)?;
        let Story { steps, unconfirmed, claims, .. } = &mut entry.story;
        claims.values_mut().for_each(|claim| claim.last_touch = until);

        let (mut looker, mut unmade) = (Looker::new(&self.workspace), Vec::new());
        for step in &steps[steps.len() - *unconfirmed..] {
            self.workspace.discard_draft(as_path(&step.path));
            let seen = looker.look(&step.path, self.limits.file_bytes, None)?;
            // Where there is a claim, settling it will record the same.
            if seen.is_some_and(|seen| seen.state == step.before)
                && !claims.contains_key(&step.path)
            {
                unmade.push(Record::Step(step.reversed()));
            }
        }
        if !entry.story.is_settled() {
            self.with_snapshot(|snapshot| {
                Ledger { store: self, entry: &mut entry, snapshot, until }.settle(&[], None)
            })?;
        }
        entry.write(unmade)?;
        entry.close()
    }

    /// Drops the oldest entries that are over the limits. Those from `latest` on always stay.
    fn prune(&self, latest: u64) -> Result<()> {
        let mut total = 0;
        for (newer, id) in self.closed()?.into_iter().rev().enumerate() {
            let folder = self.entry(id);
            let files = ignore::WalkBuilder::new(&folder).standard_filters(false).build();
            total += files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum::<u64>();
            if id < latest && (newer >= MAX_ENTRIES || total > self.limits.history_bytes) {
                // The log goes first, so that a crash leaves no entry without its contents.
                fs::remove_file(folder.join(CLOSED))
                    .and_then(|()| fs::remove_dir_all(&folder))
                    .at(&folder)?;
            }
        }
        Ok(())
    }
}

fn create_private(folder: &Path) -> Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).at(folder)
}

/// The names in `folder` that are numbers, in rising order.
fn numbers_in(folder: &Path) -> Result<Vec<u64>> {
    let entries = fs::read_dir(folder).at(folder)?;
    let mut numbers: Vec<u64> =
        entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}
