//! Recording one request: the edits of file tools, and the commands that it runs.

mod aside;
mod repository;
mod revisions;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bstr::BStr;

pub use self::aside::Aside;
pub use self::repository::GitWatch;
pub(super) use self::revisions::version;
use super::entry::{Claim, Header, OpenEntry, Record};
use super::ledger::Ledger;
use super::look::Looker;
use super::pack::Pack;
use super::root::RootMode;
use super::snapshot::Snapshot;
use super::state::{State, Step, as_key, as_path, folders_above};
use super::{Author, DIFF_FILE_BYTES, DIFF_TOTAL_BYTES, Store};
use crate::error::At;
use crate::workspace::lock;
use crate::{Change, Error, Moves, Result, Touch, Trial, Witness};

/// One request of the user's. Dropping it closes it.
pub struct Checkpoint {
    shared: Arc<Shared>,
}

/// One command, or a run of them. Dropping it finishes it.
pub struct Watch {
    shared: Arc<Shared>,
    author: Author,
    number: usize,
    /// How many steps the entry had before.
    first_step: usize,
    unsaved: Vec<PathBuf>,
}

/// The snapshot's lock is always taken before `progress`.
struct Shared {
    store: Arc<Store>,
    id: u64,
    header: Header,
    closing: AtomicBool,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// Created at the first change.
    entry: Option<OpenEntry>,
    /// How many of the entry's first steps are work that was set aside, and the undoing of it.
    steps_set_aside: usize,
    watches_begun: usize,
    /// The unfinished watches, each with its author once it has gone blind.
    running: BTreeMap<usize, Option<Author>>,
    /// Known while a command runs.
    root: Option<RootMode>,
    /// Whether a file tool has made an edit since the snapshot last caught up.
    snapshot_is_behind: bool,
    /// What went wrong in a witness, which has no one to tell.
    failure: Option<Error>,
}

impl Progress {
    fn standing_steps(&self) -> &[Step] {
        self.entry.as_ref().map_or(&[], |entry| &entry.story.steps[self.steps_set_aside..])
    }
}

impl Checkpoint {
    pub(super) fn begin(store: Arc<Store>, id: u64, header: Header) -> Self {
        let (closing, progress) = Default::default();
        let shared = Arc::new(Shared { store, id, header, closing, progress });
        let background = Arc::clone(&shared);
        // A failure here comes up again in the first `watch`, which reports it.
        std::thread::spawn(move || drop(background.prepare_snapshot()));
        Self { shared }
    }

    pub fn id(&self) -> u64 {
        self.shared.id
    }

    /// Makes and records all of `changes` or none. It does not wait for the snapshot.
    pub fn apply(&self, changes: Vec<Change>) -> Result<()> {
        self.apply_moving(changes, &Moves::new())
    }

    /// As [`Checkpoint::apply`], where some of the changes move files.
    pub fn apply_moving(&self, changes: Vec<Change>, moves: &Moves) -> Result<()> {
        let mut progress = lock(&self.shared.progress);
        let trial = Trial::begin_moving(&self.shared.store.workspace, changes.clone(), moves)?;
        self.shared.record(&mut progress, &changes)?;
        trial.keep()
    }

    /// Records the changes of a [`Trial`] that is in place and about to be kept.
    pub fn record(&self, changes: &[Change]) -> Result<()> {
        self.shared.record(&mut lock(&self.shared.progress), changes)
    }

    /// Call before a command starts. Blocks until the snapshot is current, or until another thread
    /// closes the checkpoint.
    pub fn watch(&self, author: Author) -> Result<Watch> {
        let shared = &self.shared;
        shared.store.with_snapshot(|snapshot| {
            shared.settle(snapshot)?;
            // A blind command that is still running has just been compared with everything.
            if lock(&shared.progress).running.values().all(Option::is_none) {
                snapshot.catch_up(&shared.closing)?;
            }
            let mut progress = lock(&shared.progress);
            let number = progress.watches_begun;
            progress.watches_begun += 1;
            progress.snapshot_is_behind = false;
            progress.running.insert(number, None);
            progress.root =
                progress.root.take().or_else(|| RootMode::of(&shared.store.workspace, author));
            let first_step = progress.entry.as_ref().map_or(0, |entry| entry.story.steps.len());
            Ok(Watch {
                shared: Arc::clone(shared),
                author,
                number,
                first_step,
                unsaved: snapshot.unsaved(),
            })
        })
    }

    /// What file tools and the model's commands have done to regular files so far, by path.
    ///
    /// This is for showing, not for applying: past 4 MiB a file or 64 MiB in all, a short binary
    /// stand-in takes the place of the content.
    pub fn changes(&self) -> Result<Vec<Change>> {
        self.shared.settle_if_needed()?;
        let progress = lock(&self.shared.progress);
        let Some(entry) = &progress.entry else { return Ok(Vec::new()) };
        changes_of(progress.standing_steps(), &entry.pack)
    }

    /// Completes the entry, and stops a snapshot that is under way. Further calls do nothing.
    pub fn close(&self) -> Result<()> {
        let shared = &self.shared;
        shared.record_root();
        if shared.closing.swap(true, Relaxed) {
            return Ok(());
        }
        // Nothing may write to the history once the caller gives up the workspace's lock.
        drop(lock(&shared.store.snapshot));
        lock(&shared.progress).running.clear();
        let settled = shared.settle_if_needed();
        let mut progress = lock(&shared.progress);
        // If settling failed the entry stays open on disk, for `History::recover`.
        let entry = progress.entry.take();
        settled?;
        if let Some(entry) = entry {
            entry.close()?;
            shared.store.prune(shared.id)?;
        }
        progress.failure.take().map_or(Ok(()), Err)
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        drop(self.close());
    }
}

impl Watch {
    /// For the sandbox. It works until the checkpoint closes, for the sake of background children.
    pub fn witness(&self) -> Witness {
        let (shared, author, number) = (Arc::clone(&self.shared), self.author, self.number);
        Arc::new(move |touch| match shared.touch(&touch, author, number) {
            Ok(()) | Err(Error::CheckpointClosed) => {}
            Err(error) => drop(lock(&shared.progress).failure.get_or_insert(error)),
        })
    }

    /// The files that undo could not bring back: too large, or unreadable.
    pub fn unsaved(&self) -> &[PathBuf] {
        &self.unsaved
    }

    /// Records what the command changed. An error means that some of it cannot be undone.
    pub fn finish(self) -> Result<()> {
        self.end()?;
        lock(&self.shared.progress).failure.take().map_or(Ok(()), Err)
    }

    fn end(&self) -> Result<()> {
        let running = lock(&self.shared.progress).running.remove(&self.number).is_some();
        self.shared.record_root();
        if running { self.shared.settle_if_needed() } else { Ok(()) }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        drop(self.end());
    }
}

impl Shared {
    fn prepare_snapshot(&self) -> Result<()> {
        let mut slot = lock(&self.store.snapshot);
        if self.closing.load(Relaxed) || lock(&self.progress).watches_begun > 0 {
            return Ok(());
        }
        let snapshot = self.store.load_snapshot(&mut slot)?;
        snapshot.tidy()?;
        snapshot.catch_up(&self.closing)
    }

    fn entry<'a>(&self, progress: &'a mut Progress) -> Result<&'a mut OpenEntry> {
        if self.closing.load(Relaxed) {
            return Err(Error::CheckpointClosed);
        }
        match &mut progress.entry {
            Some(entry) => Ok(entry),
            slot => {
                Ok(slot.insert(OpenEntry::create(self.store.entry(self.id), self.header.clone())?))
            }
        }
    }

    fn record_root(&self) {
        let progress = &mut *lock(&self.progress);
        let step = progress.root.as_mut().and_then(|root| root.advance(&self.store.workspace));
        progress.root.take_if(|_| progress.running.is_empty());
        if let Some(step) = step
            && !self.closing.load(Relaxed)
            && let Err(error) =
                self.entry(progress).and_then(|entry| entry.write(vec![Record::Step(step)]))
        {
            progress.failure.get_or_insert(error);
        }
    }

    fn touch(&self, touch: &Touch, author: Author, watch: usize) -> Result<()> {
        if self.closing.load(Relaxed) {
            return Err(Error::CheckpointClosed);
        }
        self.store.with_snapshot(|snapshot| {
            let mut progress = lock(&self.progress);
            let behind = progress.snapshot_is_behind || !progress.running.contains_key(&watch);
            let entry = self.entry(&mut progress)?;
            let mut ledger = Ledger { store: &self.store, entry, snapshot, until: i64::MAX };
            let result = match touch {
                Touch::Path(path) => {
                    let Some(path) = plain(path) else { return Ok(()) };
                    let Err(error) = ledger.touch(as_key(&path), author, watch) else {
                        return Ok(());
                    };
                    // The write goes ahead regardless, and the snapshot still has the file.
                    Err(error)
                }
                Touch::Unknown if behind && ledger.entry.story.blind.is_none() => {
                    ledger.reconcile(BStr::new(""))
                }
                Touch::Unknown => Ok(()),
            };
            let blinded = ledger.go_blind(author);
            progress.running.entry(watch).and_modify(|blind| *blind = Some(author));
            result.and(blinded)
        })
    }

    /// Does not wait for a first snapshot: nothing can be unsettled before there is one.
    fn settle_if_needed(&self) -> Result<()> {
        if lock(&self.progress).entry.as_ref().is_none_or(|entry| entry.story.is_settled()) {
            return Ok(());
        }
        self.store.with_snapshot(|snapshot| self.settle(snapshot))
    }

    fn settle(&self, snapshot: &mut Snapshot) -> Result<()> {
        let Progress { entry, running, .. } = &mut *lock(&self.progress);
        let Some(entry) = entry.as_mut().filter(|entry| !entry.story.is_settled()) else {
            return Ok(());
        };
        let blind = running.values().copied().max().flatten();
        let running: Vec<_> = running.keys().copied().collect();
        Ledger { store: &self.store, entry, snapshot, until: i64::MAX }.settle(&running, blind)
    }

    fn record(&self, progress: &mut Progress, changes: &[Change]) -> Result<()> {
        let running: Vec<_> = progress.running.keys().copied().collect();
        progress.snapshot_is_behind = true;
        let entry = self.entry(progress)?;
        let steps = self.steps_of(changes, &mut entry.pack)?;

        // A command's claim on the same path ends where the edit starts, and resumes after it.
        let mut records = Vec::new();
        for step in &steps {
            let claim = entry.story.claims.get(&step.path).cloned();
            if let Some(Claim { author, before, .. }) = claim.clone() {
                let (path, after) = (step.path.clone(), step.before.clone());
                records.push(Record::Step(Step { path, author, before, after }));
            }
            let blind = entry.story.blind.map(|author| Claim {
                author,
                before: State::Absent,
                folder: None,
                last_touch: 0,
                watches: running.clone(),
            });
            if let Some(claim) = claim.or(blind) {
                let claim = Claim { before: step.after.clone(), ..claim };
                records.push(Record::Claim(step.path.clone(), claim));
            }
        }
        records.push(Record::Intent(steps));
        entry.write(records)?;
        entry.sync()
    }

    /// The steps of a trial that is in place, with those for the folders that it created.
    fn steps_of(&self, changes: &[Change], pack: &mut Pack) -> Result<Vec<Step>> {
        let workspace = &*self.store.workspace;
        let mut looker = Looker::new(workspace);
        let step = |path: &BStr, before, after| Step {
            path: path.to_owned(),
            author: Author::Model,
            before,
            after,
        };
        let mut steps = Vec::new();
        let folders = changes.iter().flat_map(|change| folders_above(as_key(&change.path)));
        for folder in folders.collect::<BTreeSet<_>>() {
            if looker.look(folder, 0, None)?.is_some_and(|seen| seen.state == State::Absent)
                && let Some(mode) = workspace.mode(as_path(folder))?
            {
                steps.push(step(folder, State::Absent, State::Folder { mode }));
            }
        }
        for Change { path, before, after } in changes {
            let original = looker.look(as_key(path), 0, None)?.map(|seen| seen.state);
            let mode = match original {
                Some(State::File { mode, .. }) => mode,
                _ => workspace.mode(path)?.unwrap_or(0o644),
            };
            let mut state = |bytes: &Option<Vec<u8>>| match bytes {
                Some(bytes) => pack.add(&bytes[..]).map(|content| State::File { mode, content }),
                None => Ok(State::Absent),
            };
            steps.push(step(as_key(path), state(before).at(path)?, state(after).at(path)?));
        }
        Ok(steps)
    }
}

pub(super) fn changes_of(steps: &[Step], pack: &Pack) -> Result<Vec<Change>> {
    let mut spans = BTreeMap::new();
    for step in steps.iter().filter(|step| step.author == Author::Model) {
        spans.entry(&step.path).or_insert((&step.before, &step.after)).1 = &step.after;
    }
    let (mut changes, mut room) = (Vec::new(), DIFF_TOTAL_BYTES);
    for (path, (before, after)) in spans {
        let (before, after) = (show(before, pack, &mut room)?, show(after, pack, &mut room)?);
        if before != after {
            changes.push(Change { path: as_path(path).to_owned(), before, after });
        }
    }
    Ok(changes)
}

/// `path` as the history spells it, if it names something inside the workspace.
fn plain(path: &Path) -> Option<PathBuf> {
    let names =
        path.components().filter(|part| *part != Component::CurDir).map(|part| match part {
            Component::Normal(name) => Some(name),
            _ => None,
        });
    names.collect::<Option<PathBuf>>().filter(|path| !path.as_os_str().is_empty())
}

fn show(state: &State, pack: &Pack, room: &mut u64) -> Result<Option<Vec<u8>>> {
    match state {
        State::File { content, .. }
            if content.offset.is_some() && content.len <= DIFF_FILE_BYTES.min(*room) =>
        {
            *room -= content.len;
            let mut bytes = Vec::with_capacity(content.len as usize);
            pack.extract(content, &mut bytes).at(pack.path())?;
            Ok(Some(bytes))
        }
        State::File { content, .. } => Ok(Some([&[0], &content.hash[..]].concat())),
        State::Unsaved { len, modified } => Ok(Some(format!("\0{len} {modified}").into_bytes())),
        _ => Ok(None),
    }
}
