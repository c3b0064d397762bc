//! One request or undo on disk: a folder with a log of what happened and a pack of contents.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, SystemTime};

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::git::{GitChange, GitStep};
use super::log::Log;
use super::look::{MILLISECOND, Stamp};
use super::pack::Pack;
use super::state::{State, Step, net};
use super::{Author, create_private};
use crate::Result;
use crate::error::At;

/// The log's name until the entry is complete, and afterwards.
pub(super) const OPEN: &str = "open";
pub(super) const CLOSED: &str = "log";
pub(super) const PACK: &str = "pack";

const HEARTBEAT: Duration = Duration::from_millis(20);
/// How long after its last heartbeat a process may still have been alive.
const LAST_BREATH: i64 = 50 * MILLISECOND;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Header {
    pub label: String,
    pub session: String,
    pub time: SystemTime,
    pub is_undo: bool,
}

/// A command's notice that it is about to change a path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Claim {
    pub author: Author,
    pub before: State,
    /// The inode of the folder that the snapshot has here. Another one means a rename.
    pub folder: Option<u64>,
    #[serde(skip)]
    pub last_touch: i64,
    #[serde(skip)]
    pub watches: Vec<usize>,
}

/// Stored by position: add variants at the end only.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Record {
    Header(Header),
    Step(Step),
    /// Steps that are about to be made. Any later record confirms them.
    Intent(Vec<Step>),
    Claim(BString, Claim),
    /// Every difference from the snapshot is this author's.
    Blind(Author),
    /// All claims, and any blindness, have been turned into steps.
    Settled,
    /// This entry took those back.
    Undid(Vec<u64>),
    /// This entry set out to take those back, and left these paths unrestored.
    Attempted(Vec<u64>, Vec<BString>),
    /// This entry holds work that a request set aside.
    Aside,
    Git(Vec<GitStep>),
}

/// What the records of an entry add up to.
#[derive(Default)]
pub(super) struct Story {
    pub header: Option<Header>,
    pub steps: Vec<Step>,
    /// How many of the last steps may not have been made.
    pub unconfirmed: usize,
    pub claims: BTreeMap<BString, Claim>,
    pub blind: Option<Author>,
    pub undid: Vec<u64>,
    pub attempted: Vec<u64>,
    pub left: Vec<BString>,
    pub is_aside: bool,
    pub git: Vec<GitStep>,
}

impl Story {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let mut story = Self::default();
        story.extend(Log::read(&folder.join(CLOSED))?);
        Ok(story)
    }

    /// As [`Story::read`], also of an entry that is still being written.
    pub(super) fn so_far(folder: &Path) -> Result<Self> {
        let Ok(records) = Log::read(&folder.join(OPEN)) else { return Self::read(folder) };
        let mut story = Self::default();
        story.extend(records);
        Ok(story)
    }

    /// Git's steps go too, since nothing tells where they stand among the others.
    pub(super) fn forget_first(&mut self, steps: usize) {
        self.steps.drain(..steps.min(self.steps.len()));
        self.git.clear();
    }

    fn extend(&mut self, records: Vec<Record>) {
        for record in records {
            self.unconfirmed = 0;
            match record {
                Record::Header(header) => self.header = Some(header),
                Record::Step(step) => self.steps.push(step),
                Record::Intent(steps) => {
                    self.unconfirmed = steps.len();
                    self.steps.extend(steps);
                }
                Record::Claim(path, claim) => drop(self.claims.insert(path, claim)),
                Record::Blind(author) => self.blind = Some(author),
                Record::Settled => (self.claims, self.blind) = Default::default(),
                Record::Undid(ids) => self.undid = ids,
                Record::Attempted(ids, left) => (self.attempted, self.left) = (ids, left),
                Record::Aside => self.is_aside = true,
                Record::Git(steps) => self.git.extend(steps),
            }
        }
    }

    pub(super) fn is_settled(&self) -> bool {
        self.claims.is_empty() && self.blind.is_none()
    }
}

pub(super) struct OpenEntry {
    folder: PathBuf,
    log: Log,
    pub pack: Pack,
    pub story: Story,
    /// Dropping it stops the heartbeat.
    heartbeat: Option<Sender<()>>,
}

impl OpenEntry {
    pub(super) fn create(folder: PathBuf, header: Header) -> Result<Self> {
        create_private(&folder)?;
        let mut entry = Self::resume(folder)?;
        entry.write(vec![Record::Header(header)])?;
        Ok(entry)
    }

    pub(super) fn resume(folder: PathBuf) -> Result<Self> {
        let (log, records) = Log::open(folder.join(OPEN))?;
        let (pack, mut story) = (Pack::open(folder.join(PACK))?, Story::default());
        story.extend(records);
        Ok(Self { folder, log, pack, story, heartbeat: None })
    }

    /// When the process that had the entry in `folder` open died, at the latest.
    pub(super) fn time_of_death(folder: &Path) -> i64 {
        let log = fs::metadata(folder.join(OPEN));
        log.map_or(0, |log| Stamp::of(&log).modified + LAST_BREATH)
    }

    /// Survives the death of the process, and after [`OpenEntry::sync`] that of the machine.
    pub(super) fn write(&mut self, records: Vec<Record>) -> Result<()> {
        self.log.append(&records)?;
        self.story.extend(records);
        Ok(())
    }

    /// While a command's changes are unsettled, keeps the log's mtime at the present. After a kill
    /// it then tells the command's changes from those that the user made later.
    pub(super) fn keep_pulse(&mut self) -> Result<()> {
        if self.story.is_settled() {
            self.heartbeat = None;
        } else if self.heartbeat.is_none() {
            let (log, (alive, ended)) = (self.log.file()?, mpsc::channel());
            std::thread::spawn(move || {
                while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                    drop(log.set_modified(SystemTime::now()));
                }
            });
            self.heartbeat = Some(alive);
        }
        Ok(())
    }

    pub(super) fn sync(&mut self) -> Result<()> {
        self.pack.sync()?;
        self.log.sync()
    }

    /// Completes the entry, or removes it if it changed nothing.
    pub(super) fn close(mut self) -> Result<()> {
        let Story { steps, undid, git, .. } = &self.story;
        if undid.is_empty()
            && GitChange::of(git).paths().is_empty()
            && net(steps.iter().map(|step| (step, ()))).is_empty()
        {
            return fs::remove_dir_all(&self.folder).at(&self.folder);
        }
        self.sync()?;
        fs::rename(self.folder.join(OPEN), self.folder.join(CLOSED)).at(&self.folder)
    }
}
