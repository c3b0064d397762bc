//! Taking entries back, wherever the files are still as those entries left them.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bstr::{BStr, BString, ByteSlice};
use cap_std::fs::{Permissions, PermissionsExt};

use super::entry::{OpenEntry, PACK, Record, Story};
use super::exempt::is_within_off_limits;
use super::log::open_private;
use super::look::Looker;
use super::pack::Pack;
use super::report::{Action, Conflict, Reason, Report, Restored};
use super::state::{Net, State, Step, as_key, as_path, folders_above, net, shown};
use super::{Author, Store, create_private};
use crate::dependencies::BYTECODE;
use crate::error::At;
use crate::{Result, Workspace};

/// What an undo is going to do.
pub(super) struct Reversal<'a> {
    store: &'a Store,
    /// Outer paths come before the paths inside them.
    moves: BTreeMap<&'a BStr, Move<'a>>,
    conflicts: Vec<Obstacle<'a>>,
    /// The folders that the request closed to their owner, with those modes. Planning opens them
    /// to see inside, except in a dry run.
    closed: BTreeMap<&'a BStr, u32>,
    dry_run: bool,
    /// Whose steps the moves are recorded as.
    pub author: Author,
}

/// A state, and the entry whose pack has its content.
type Saved<'a> = (&'a State, u64);

struct Move<'a> {
    from: State,
    to: Saved<'a>,
}

struct Obstacle<'a> {
    path: &'a BStr,
    reason: Reason,
    earlier: Saved<'a>,
}

impl<'a> Reversal<'a> {
    /// `stories` come oldest first.
    pub(super) fn new(
        store: &'a Store,
        stories: &'a [(u64, Story)],
        dry_run: bool,
    ) -> Result<Self> {
        let steps =
            stories.iter().flat_map(|(id, story)| story.steps.iter().map(|step| (step, *id)));
        let nets = net(steps);
        // A new file of one of these sizes may be an unsaved one under a new name.
        let lost: HashSet<u64> = (nets.values())
            .filter_map(|net| match (net.base.0, net.after) {
                (base, State::Absent) if !base.can_be_restored() => {
                    base.file_len().filter(|len| *len > 0)
                }
                _ => None,
            })
            .collect();

        let mut plan = Self {
            store,
            moves: BTreeMap::new(),
            conflicts: Vec::new(),
            closed: BTreeMap::new(),
            dry_run,
            author: Author::Model,
        };
        let mut looker = Looker::new(&store.workspace);
        for (path, net) in nets {
            if !is_within_off_limits(&store.workspace, path) {
                plan.consider(path, &net, &lost, &mut looker)?;
            }
        }
        plan.spare_occupied_folders();
        Ok(plan)
    }

    fn consider(
        &mut self,
        path: &'a BStr,
        net: &Net<'a, u64>,
        lost: &HashSet<u64>,
        looker: &mut Looker,
    ) -> Result<()> {
        let (wanted, earlier) = (net.base.0, net.first.unwrap_or(net.base));
        let known_len = [wanted, net.after].map(|state| state.content().map_or(0, |it| it.len));
        let limit = self.store.limits.file_bytes.max(known_len[0]).max(known_len[1]);
        let current = looker.look(path, limit, None)?.map(|seen| seen.state);
        let is_hidden =
            || folders_above(path).chain([BStr::new("")]).any(|up| self.closed.contains_key(up));
        let current = current.or_else(|| (self.dry_run && is_hidden()).then(|| net.after.clone()));
        let reason = match current {
            None => Some(Reason::Failed("its folder cannot be entered".to_owned())),
            Some(current) if current == *earlier.0 => None,
            Some(current) if current == *wanted => Some(Reason::ChangedMeanwhile),
            // A folder that the user has made again will do.
            Some(current)
                if current.is_folder() && wanted.is_folder() && !net.after.is_folder() =>
            {
                None
            }
            Some(current) if current != *net.after && !is_half_restored(&current, net) => {
                Some(Reason::ChangedSince)
            }
            Some(current)
                if !wanted.can_be_restored()
                    || current.file_len().is_some_and(|len| lost.contains(&len))
                    || current.is_unsaved() && !self.can_save_now(path, looker)? =>
            {
                Some(Reason::NotSaved)
            }
            Some(_) if !(self.will_have_folder(path, looker) || self.dry_run && is_hidden()) => {
                Some(Reason::FolderGone)
            }
            Some(from) => {
                if let State::Folder { mode } = from
                    && mode & 0o700 != 0o700
                {
                    self.open(path, mode);
                }
                self.moves.insert(path, Move { from, to: net.base });
                net.first.map(|_| Reason::ChangedMeanwhile)
            }
        };
        self.conflicts.extend(reason.map(|reason| Obstacle { path, reason, earlier }));
        Ok(())
    }

    fn open(&mut self, folder: &'a BStr, mode: u32) {
        if !self.dry_run {
            // If this fails, so does what is inside, and that is reported.
            drop(set_mode(&self.store.workspace, as_path(folder), mode | 0o700));
        }
        self.closed.insert(folder, mode);
    }

    /// Whether a file that a command left too large or unreadable can be kept for a redo.
    fn can_save_now(&self, path: &BStr, looker: &mut Looker) -> Result<bool> {
        let room = self.store.room()?.min(self.store.limits.history_bytes / 2);
        Ok(looker
            .metadata(path)
            .ok()
            .flatten()
            .is_some_and(|file| file.is_file() && file.len() <= room))
    }

    fn will_have_folder(&self, path: &BStr, looker: &mut Looker) -> bool {
        folders_above(path).last().is_none_or(|parent| {
            self.moves.get(parent).is_some_and(|planned| planned.to.0.is_folder())
                || looker.folder(parent).is_some()
        })
    }

    /// Gives up removing the folders that hold something which is to stay.
    fn spare_occupied_folders(&mut self) {
        let doomed =
            self.moves.iter().filter(|(_, it)| it.from.is_folder() && !it.to.0.is_folder());
        for path in doomed.map(|(path, _)| *path).rev().collect::<Vec<_>>() {
            let goes = |name: &Path| {
                let planned = self.moves.get(as_key(&as_path(path).join(name)));
                planned.is_some_and(|planned| *planned.to.0 == State::Absent) || name == BYTECODE
            };
            let mut entries =
                self.store.workspace.dir.read_dir(as_path(path)).into_iter().flatten();
            if !entries.all(|entry| entry.is_ok_and(|entry| goes(entry.file_name().as_ref()))) {
                self.give_up(path, Reason::NotEmpty);
            }
        }
    }

    fn give_up(&mut self, path: &'a BStr, reason: Reason) {
        if let Some(mode) = self.closed.remove(path).filter(|_| !self.dry_run) {
            drop(set_mode(&self.store.workspace, as_path(path), mode));
        }
        let planned = self.moves.remove(path);
        self.conflicts.extend(planned.map(|planned| Obstacle {
            path,
            reason,
            earlier: planned.to,
        }));
    }

    /// Makes the moves, having first saved in `entry` all that they replace.
    pub(super) fn carry_out(&mut self, entry: &mut OpenEntry) -> Result<()> {
        let mut steps = self.write_ahead(entry)?;
        let failures = self.make_moves();
        self.closed.retain(|folder, _| failures.contains_key(folder));
        for (path, error) in failures {
            if let Some(step) = steps.remove(path) {
                entry.write(vec![Record::Step(step.reversed())])?;
            }
            let reason = match error.kind() {
                ErrorKind::DirectoryNotEmpty => Reason::NotEmpty,
                _ => Reason::Failed(error.to_string()),
            };
            self.give_up(path, reason);
        }
        Ok(())
    }

    /// Whether something went wrong that may go right another time.
    pub(super) fn has_failed(&self) -> bool {
        self.conflicts.iter().any(|obstacle| matches!(obstacle.reason, Reason::Failed(_)))
    }

    pub(super) fn left(&self) -> Vec<BString> {
        self.conflicts.iter().map(|obstacle| obstacle.path.to_owned()).collect()
    }

    fn write_ahead(&mut self, entry: &mut OpenEntry) -> Result<BTreeMap<&'a BStr, Step>> {
        let mut looker = Looker::new(&self.store.workspace);
        let (mut steps, mut changed) = (BTreeMap::new(), Vec::new());
        for (&path, planned) in &self.moves {
            match self.save(path, &planned.from, &mut looker, &mut entry.pack)? {
                Some(before) => {
                    let mut after = planned.to.0.clone();
                    if let State::File { content, .. } = &mut after {
                        content.offset = None;
                    }
                    let step = Step { path: path.to_owned(), author: self.author, before, after };
                    steps.insert(path, step);
                }
                None => changed.push(path),
            }
        }
        changed.into_iter().for_each(|path| self.give_up(path, Reason::ChangedSince));
        entry.write(vec![Record::Intent(steps.values().cloned().collect())])?;
        entry.sync()?;
        Ok(steps)
    }

    /// Copies what is at `path` into `pack`, if it is still as `expected`.
    fn save(
        &self,
        path: &BStr,
        expected: &State,
        looker: &mut Looker,
        pack: &mut Pack,
    ) -> Result<Option<State>> {
        let (workspace, limit) = (&*self.store.workspace, expected.file_len().unwrap_or(0));
        if self.closed.contains_key(path) {
            return Ok(Some(expected.clone()));
        }
        if !expected.is_unsaved() {
            let seen = looker.look(path, limit, Some(pack))?;
            return Ok(seen.map(|seen| seen.state).filter(|state| state == expected));
        }
        let Some(mode) = workspace.mode(as_path(path))? else { return Ok(None) };
        // The command may have taken away the right to read it.
        drop(set_mode(workspace, as_path(path), mode | 0o400));
        let seen = looker.look(path, limit, Some(pack));
        drop(set_mode(workspace, as_path(path), mode));
        Ok(seen?
            .and_then(|seen| seen.state.content().map(|&content| State::File { mode, content })))
    }

    fn make_moves(&self) -> BTreeMap<&'a BStr, io::Error> {
        let workspace = &*self.store.workspace;
        let mut failures = BTreeMap::new();
        let mut attempt = |path: &'a BStr, work: &mut dyn FnMut(&Path) -> io::Result<()>| {
            // After a failure, what is at a folder's path may be a symlink to somewhere else.
            let result = match folders_above(path).any(|folder| failures.contains_key(folder)) {
                true => Err(io::Error::other("its folder could not be restored")),
                false if failures.contains_key(path) => Ok(()),
                false => work(as_path(path)),
            };
            failures.extend(result.err().map(|error| (path, error)));
        };

        for (&path, planned) in self.moves.iter().rev() {
            attempt(path, &mut |path| planned.clear(workspace, path));
        }
        for (&path, planned) in &self.moves {
            attempt(path, &mut |path| planned.create(self.store, path));
        }
        // Folders get their true modes last, from the inside out.
        for (&path, planned) in self.moves.iter().rev() {
            if let State::Folder { mode } = planned.to.0 {
                attempt(path, &mut |path| set_mode(workspace, path, *mode));
            }
        }
        failures
    }

    /// `id` is that of the undo's own entry, and `None` for a dry run.
    pub(super) fn report(mut self, undone: Vec<u64>, id: Option<u64>) -> Report {
        let restored = self.moves.iter().map(|(path, planned)| Restored {
            path: shown(path),
            action: Action::between(&planned.from, planned.to.0),
        });
        self.conflicts.sort_by_key(|obstacle| obstacle.path);
        let conflicts = self.conflicts.iter().map(|obstacle| Conflict {
            path: shown(obstacle.path),
            reason: obstacle.reason.clone(),
            earlier: id.and_then(|_| obstacle.copy_out(self.store)),
        });
        Report { undone, id, restored: restored.collect(), conflicts: conflicts.collect() }
    }
}

impl Drop for Reversal<'_> {
    /// An undo that stopped short leaves folders as it found them, so that it can be run again.
    fn drop(&mut self) {
        for (folder, mode) in self.closed.iter().rev().filter(|_| !self.dry_run) {
            drop(set_mode(&self.store.workspace, as_path(folder), *mode));
        }
    }
}

impl Move<'_> {
    /// Removes what cannot be replaced in one step.
    fn clear(&self, workspace: &Workspace, path: &Path) -> io::Result<()> {
        match (&self.from, self.to.0) {
            (State::Absent, _) | (State::Folder { .. }, State::Folder { .. }) => Ok(()),
            (State::Folder { .. }, _) => workspace.remove_folder(path),
            (_, State::Absent | State::Folder { .. }) => workspace.remove_file(path),
            _ => Ok(()),
        }
    }

    fn create(&self, store: &Store, path: &Path) -> io::Result<()> {
        let workspace = &*store.workspace;
        match self.to.0 {
            State::Folder { mode } if !self.from.is_folder() => {
                workspace.dir.create_dir(path)?;
                set_mode(workspace, path, mode | 0o700)
            }
            State::File { mode, content } if self.from.content() == Some(content) => {
                set_mode(workspace, path, *mode)
            }
            State::File { mode, content } => {
                let pack = pack_of(store, self.to.1).map_err(io::Error::other)?;
                workspace.replace_file(path, Some(*mode), |file| pack.extract(content, file))
            }
            State::Symlink(target) => workspace.replace(path, |draft| {
                workspace.dir.symlink_contents(target.to_path_lossy(), draft)
            }),
            _ => Ok(()),
        }
    }
}

impl Obstacle<'_> {
    /// Copies the version that could not be restored to where the user can merge it from.
    fn copy_out(&self, store: &Store) -> Option<PathBuf> {
        let (content, id) = (self.earlier.0.content()?, self.earlier.1);
        let copy = store.entry(id).join("earlier").join(as_path(self.path));
        let write = || -> Result<()> {
            create_private(copy.parent().unwrap_or(&copy))?;
            let file = open_private(&copy)?;
            let pack = pack_of(store, id)?;
            file.set_len(0).and_then(|()| pack.extract(content, &file)).at(&copy)
        };
        write().is_ok().then_some(copy)
    }
}

/// Swapping a file and a folder takes two steps, and an earlier undo may have died between them.
fn is_half_restored(current: &State, net: &Net<u64>) -> bool {
    *current == State::Absent && net.base.0.is_folder() != net.after.is_folder()
}

fn pack_of(store: &Store, id: u64) -> Result<Pack> {
    Pack::open(store.entry(id).join(PACK))
}

fn set_mode(workspace: &Workspace, path: &Path, mode: u32) -> io::Result<()> {
    if path.as_os_str().is_empty() {
        // The handle cannot reach a root that may not be entered.
        let mode = std::os::unix::fs::PermissionsExt::from_mode(mode);
        return std::fs::set_permissions(workspace.root(), mode);
    }
    workspace.dir.set_permissions(path, Permissions::from_mode(mode))
}
