//! Deciding which changes are a command's, and which are the user's.
//!
//! A touch makes a claim, which saves what is at the path just then. Settling turns claims into
//! steps. What comes with no touch of its own (the files in a renamed folder, or everything when
//! the sandbox is blind) is found by comparing with the snapshot.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use bstr::{BStr, BString, ByteSlice};

use super::entry::{Claim, OpenEntry, Record};
use super::exempt::{is_at_hand, is_build_folder, is_in_build_folder, is_within_off_limits};
use super::look::{Looker, Seen, now};
use super::snapshot::{Difference, Snapshot};
use super::state::{State, Step, folders_above, inside};
use super::{Author, DIFF_FILE_BYTES, Store};
use crate::Result;

/// Matches no real file, so that undo names the path and leaves it alone.
const UNKNOWN: State = State::Unsaved { len: u64::MAX, modified: 0 };

const UNSAVED_FOLDER: State = State::Unsaved { len: 0, modified: 0 };

pub(super) struct Ledger<'a> {
    pub store: &'a Store,
    pub entry: &'a mut OpenEntry,
    pub snapshot: &'a mut Snapshot,
    /// Changes after this time are the user's: they came after smidge was killed.
    pub until: i64,
}

/// Why a file is read, which decides whether its content is saved.
#[derive(Clone, Copy)]
enum Purpose {
    Compare,
    Show,
    Restore,
}

impl Ledger<'_> {
    pub(super) fn touch(&mut self, path: &BStr, author: Author, watch: usize) -> Result<()> {
        let workspace = &*self.store.workspace;
        if is_within_off_limits(workspace, path) {
            return Ok(());
        }
        if self.is_exempt(path) && !self.may_be_users(path) {
            return self.claim_unsaved(path, author);
        }
        self.claim(path, author, watch)?;
        // A write changes the file under each of its names.
        let file = Looker::new(workspace).metadata(path).ok().flatten();
        if let Some(file) = file.filter(|it| it.is_file() && it.nlink() > 1) {
            for alias in self.snapshot.names_of(file.ino()) {
                self.claim(alias.as_bstr(), author, watch)?;
            }
        }
        Ok(())
    }

    fn claim(&mut self, path: &BStr, author: Author, watch: usize) -> Result<()> {
        let workspace = &*self.store.workspace;
        if self.entry.story.blind.is_some() {
            return self.go_blind(author);
        }
        let mut looker = Looker::new(workspace);
        let mut lineage = folders_above(path).chain([path]);
        if let Some(folder) = lineage.find(|path| self.has_moved(path, &mut looker)) {
            self.reconcile(folder)?;
        }

        let known = self.entry.story.claims.get(path);
        if known.is_none_or(|claim| claim.author < author) {
            let claim = match known {
                Some(claim) => Claim { author, ..claim.clone() },
                None => self.new_claim(path, author)?,
            };
            self.entry.write(vec![Record::Claim(path.to_owned(), claim)])?;
        }
        if let Some(claim) = self.entry.story.claims.get_mut(path) {
            claim.last_touch = now();
            if !claim.watches.contains(&watch) {
                claim.watches.push(watch);
            }
        }
        self.entry.keep_pulse()
    }

    pub(super) fn go_blind(&mut self, author: Author) -> Result<()> {
        if self.entry.story.blind < Some(author) {
            self.entry.write(vec![Record::Blind(author)])?;
        }
        self.entry.keep_pulse()
    }

    /// Turns claims into steps. Those of the `running` watches are renewed, and so is `blind`.
    pub(super) fn settle(&mut self, running: &[usize], blind: Option<Author>) -> Result<()> {
        let mut looker = Looker::new(&self.store.workspace);
        if self.entry.story.blind.is_some() {
            self.reconcile(BStr::new(""))?;
        }
        let paths: Vec<BString> = self.entry.story.claims.keys().cloned().collect();
        for path in &paths {
            if self.has_moved(path.as_bstr(), &mut looker) {
                self.reconcile(path.as_bstr())?;
            }
        }

        let (mut records, mut renewed) = (Vec::new(), Vec::new());
        for (path, claim) in self.entry.story.claims.clone() {
            let renew = claim.watches.iter().any(|watch| running.contains(watch));
            let purpose = match claim.author {
                _ if renew => Purpose::Restore,
                Author::Model => Purpose::Show,
                Author::Test => Purpose::Compare,
            };
            let seen = self.look(&path, &mut looker, purpose)?;
            if renew {
                let claim = Claim { before: seen.state.clone(), ..claim.clone() };
                renewed.push(Record::Claim(path.clone(), claim));
            }
            // A folder can turn out to be a build folder after its first files were claimed.
            let built = claim.before == State::Absent
                && (is_in_build_folder(&self.store.workspace, &path)
                    || seen.state.is_folder() && is_build_folder(&self.store.workspace, &path));
            // Of a folder that was not saved, only the loss is news, and only the outermost.
            let is_within_loss = || {
                let mut above =
                    folders_above(&path).filter_map(|it| self.entry.story.claims.get(it));
                above.any(|folder| folder.before == UNSAVED_FOLDER)
            };
            let is_no_news =
                claim.before == UNSAVED_FOLDER && (seen.state.is_folder() || is_within_loss());
            if seen.state != claim.before && !built && !is_no_news {
                // A folder's date moves with every file in it, so it says little about the folder.
                let in_time = seen.state.is_folder() || changed_by(&seen, self.until);
                let after = if in_time { seen.state } else { UNKNOWN };
                let Claim { author, before, .. } = claim;
                records.push(Record::Step(Step { path, author, before, after }));
            }
        }
        let changed = !records.is_empty();
        records.push(Record::Settled);
        records.extend(renewed.into_iter().chain(blind.map(Record::Blind)));
        self.entry.write(records)?;
        self.entry.keep_pulse()?;
        if changed { self.entry.sync() } else { Ok(()) }
    }

    fn is_exempt(&self, path: &BStr) -> bool {
        let workspace = &*self.store.workspace;
        !self.snapshot.contains(path)
            && (is_in_build_folder(workspace, path)
                || is_build_folder(workspace, path)
                    && Looker::new(workspace).folder(path).is_some())
    }

    /// Whether an exempt path is an older file in a place where a person might have put it.
    fn may_be_users(&self, path: &BStr) -> bool {
        self.older(path).is_some_and(|it| it.is_file()) && is_at_hand(&self.store.workspace, path)
    }

    /// Notes an older folder of packages or output, so that undo can name it if it goes.
    fn claim_unsaved(&mut self, path: &BStr, author: Author) -> Result<()> {
        let folder = self.older(path).filter(Metadata::is_dir).map(|it| it.ino());
        if folder.is_none()
            || self.entry.story.claims.contains_key(path)
            || !is_at_hand(&self.store.workspace, path)
        {
            return Ok(());
        }
        let claim =
            Claim { author, before: UNSAVED_FOLDER, folder, last_touch: 0, watches: Vec::new() };
        self.entry.write(vec![Record::Claim(path.to_owned(), claim)])
    }

    /// What is at `path`, if it was there before the request.
    fn older(&self, path: &BStr) -> Option<Metadata> {
        let found = Looker::new(&self.store.workspace).metadata(path).ok()??;
        let made = found.created().or_else(|_| found.modified()).ok()?;
        // A file's clock lags behind by up to a tick.
        let began = self.entry.story.header.as_ref()?.time - Duration::from_millis(10);
        (made < began).then_some(found)
    }

    fn new_claim(&mut self, path: &BStr, author: Author) -> Result<Claim> {
        let mut looker = Looker::new(&self.store.workspace);
        let folder = looker.folder(path);
        if folder.is_some() || self.snapshot.has_anything_in(path) {
            // In case this is a rename, whose files get no touch of their own.
            self.reconcile(path)?;
        }
        let before = self.look(path, &mut looker, Purpose::Restore)?.state;
        Ok(Claim { author, before, folder, last_touch: 0, watches: Vec::new() })
    }

    /// Whether a folder has come to a claimed path, or left it.
    fn has_moved(&self, path: &BStr, looker: &mut Looker) -> bool {
        self.entry.story.claims.get(path).is_some_and(|claim| claim.folder != looker.folder(path))
    }

    /// Brings the snapshot of `folder` up to date, with a step for each difference that is a
    /// command's and has no claim of its own.
    pub(super) fn reconcile(&mut self, folder: &BStr) -> Result<()> {
        let mut looker = Looker::new(&self.store.workspace);
        let claims = &self.entry.story.claims;
        let within = claims.get_key_value(folder).into_iter().chain(inside(claims, folder));
        let (mut moved, mut renewed) = (HashSet::new(), Vec::new());
        for (path, claim) in within {
            let folder = looker.folder(path);
            if folder != claim.folder {
                moved.insert(path.clone());
                renewed.push(Record::Claim(path.clone(), Claim { folder, ..claim.clone() }));
            }
        }

        let mut records = Vec::new();
        for difference in self.snapshot.compare(folder)? {
            if let Some(author) = self.author_of(&difference, &moved) {
                records.push(Record::Step(self.adopt(difference, author, &mut looker)?));
            }
        }
        let changed = !records.is_empty();
        if changed || !renewed.is_empty() {
            records.extend(renewed);
            self.entry.write(records)?;
        }
        if changed {
            self.entry.sync()?;
        }
        self.snapshot.commit()
    }

    fn author_of(&self, difference: &Difference, moved: &HashSet<BString>) -> Option<Author> {
        let story = &self.entry.story;
        let made_later =
            difference.before == State::Absent && !changed_by(&difference.after, self.until);
        if made_later || story.claims.contains_key(&difference.path) {
            return None;
        }
        // What a rename brings along is older than the rename.
        let carried = folders_above(&difference.path)
            .filter(|folder| moved.contains(*folder))
            .filter_map(|folder| story.claims.get(folder))
            .find(|claim| changed_by(&difference.after, claim.last_touch));
        story.blind.or(carried.map(|claim| claim.author))
    }

    /// Makes a step that no longer depends on the snapshot.
    fn adopt(
        &mut self,
        difference: Difference,
        author: Author,
        looker: &mut Looker,
    ) -> Result<Step> {
        let Difference { path, mut before, after } = difference;
        if let State::File { content, .. } = &mut before {
            *content = self.entry.pack.import(&self.snapshot.pack, content)?;
        }
        let after = match after.state {
            _ if !changed_by(&after, self.until) => UNKNOWN,
            State::File { mode, mut content } => {
                if author == Author::Model && content.len <= DIFF_FILE_BYTES {
                    content = self.entry.pack.import(&self.snapshot.pack, &content)?;
                } else {
                    content.offset = None;
                }
                State::File { mode, content }
            }
            State::Unsaved { .. } => self.look(&path, looker, Purpose::Compare)?.state,
            other => other,
        };
        Ok(Step { path, author, before, after })
    }

    fn look(&mut self, path: &[u8], looker: &mut Looker, purpose: Purpose) -> Result<Seen> {
        let len = looker.metadata(path).ok().flatten().map_or(0, |metadata| metadata.len());
        let save = match purpose {
            Purpose::Compare => false,
            Purpose::Show => len <= DIFF_FILE_BYTES && len <= self.store.room()?,
            // The snapshot has left room for a second copy of what it holds.
            Purpose::Restore => {
                self.snapshot.has_copy(path.as_bstr()) || len <= self.store.room()?
            }
        };
        let seen = looker.look(
            path,
            self.store.limits.file_bytes,
            save.then_some(&mut self.entry.pack),
        )?;
        Ok(seen.unwrap_or(Seen { state: UNKNOWN, stamp: None }))
    }
}

/// Whether the path may have been like this at `time`. A deletion has no date, and gets the
/// benefit of the doubt: undoing one destroys nothing.
fn changed_by(seen: &Seen, time: i64) -> bool {
    seen.stamp.is_none_or(|stamp| stamp.changed <= time)
}
