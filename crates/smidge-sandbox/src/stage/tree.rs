//! One stage's files: putting changes in, and taking a run's writes out.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use smidge_workspace::dependencies::{BYTECODE, ToolFolder};
use smidge_workspace::{Change, Touch, Witness};

use super::mirror::{Mirror, Tally, discard, tool_folder};
use super::{Kind, Placement, Series};
use crate::sandbox::{Cache, Scratch};

/// It is there while the stage is closed, and is dated when that last caught up.
const STAMP: &str = "caught-up";
/// It marks a stage as worth keeping, since a run with nothing to build does not show that.
const KEPT: &str = "kept";
/// How far a file's time can lag behind the clock.
const TICK: Duration = Duration::from_millis(20);
/// A copy of fewer files is made again sooner than kept.
const WORTH_KEEPING: u64 = 2000;
/// Of a folder above the workspace, this many entries are linked into a copy.
const MAX_NEIGHBOURS: usize = 1000;
/// Test runners' caches in the temporary folder, which go by content.
const TEMPORARY_CACHES: [&str; 2] = ["jest", "node-compile-cache"];

pub(super) struct Stage {
    pub kind: Kind,
    /// The last one that ran here to its end.
    pub series: Option<Series>,
    /// Where the overlay is while a resident has it mounted.
    pub mount: Option<PathBuf>,
    /// It has seen a compiler at work.
    pub has_output: bool,
    pub files: u64,
    real: PathBuf,
    tree: PathBuf,
    folder: Cache,
    scratch: Scratch,
    caught_up: SystemTime,
    placed: Vec<PathBuf>,
    touched: Arc<Mutex<Vec<Touch>>>,
    is_unobserved: bool,
    secrets: Vec<PathBuf>,
    /// What the temporary folder held before the run.
    temporary: BTreeSet<PathBuf>,
    python_date: SystemTime,
}

impl Stage {
    pub(super) fn open(real: &Path, folder: Cache, kind: Kind) -> io::Result<Self> {
        let stamp = folder.path.join(STAMP);
        let caught_up = fs::metadata(&stamp).and_then(|it| it.modified()).ok();
        // After a kill, nothing says which candidate its build output came from.
        for entry in fs::read_dir(&folder.path)?.flatten() {
            if caught_up.is_none() || entry.path() == stamp {
                discard(&entry.path())?;
            }
        }
        let tree = match kind {
            Kind::Overlay => folder.path.join("upper"),
            // Whatever is looked for above the workspace is then found as it is there.
            Kind::Copy => folder.path.join("copy").join(real.strip_prefix("/").unwrap_or(real)),
        };
        fs::create_dir_all(&tree)?;
        fs::create_dir_all(folder.path.join("build"))?;
        Ok(Self {
            kind,
            series: None,
            mount: None,
            has_output: false,
            files: 0,
            real: real.to_owned(),
            tree,
            folder,
            scratch: Scratch::new()?,
            caught_up: caught_up.unwrap_or(SystemTime::UNIX_EPOCH),
            placed: Vec::new(),
            touched: Arc::default(),
            is_unobserved: false,
            secrets: Vec::new(),
            temporary: BTreeSet::new(),
            python_date: SystemTime::now(),
        })
    }

    /// For one start of a command.
    pub(super) fn placement(&self) -> io::Result<Placement> {
        let work = self.folder.path.join("work");
        if self.kind == Kind::Overlay {
            // A mount that never waits for the disk leaves a mark here which forbids the next.
            discard(&work)?;
            fs::create_dir(&work)?;
        }
        Ok(Placement {
            real: self.real.clone(),
            tree: self.tree.clone(),
            work: (self.kind == Kind::Overlay).then_some(work),
            folder: self.folder.path.clone(),
            scratch: self.scratch.path().to_owned(),
        })
    }

    pub(super) fn witness(&self) -> Witness {
        let touched = Arc::clone(&self.touched);
        Arc::new(move |touch| touched.lock().unwrap().push(touch))
    }

    /// Catches up with all of the workspace.
    pub(super) fn refresh(&mut self, stop: &AtomicBool) -> io::Result<()> {
        self.take_touched();
        self.clear_temporary()?;
        self.place(&[])?;
        let began = SystemTime::now() - TICK;
        let mirror = Mirror { is_refresh: true, stop, ..self.mirror() };
        mirror.sync(Path::new(""))?;
        let Tally { files, secrets, .. } = mirror.tally;
        (self.files, self.secrets) = (files.load(Relaxed), secrets.into_inner().unwrap());
        self.caught_up = began;
        if self.kind == Kind::Copy {
            for (real, copy) in self.real.ancestors().zip(self.tree.ancestors()).skip(1) {
                for entry in fs::read_dir(real).into_iter().flatten().flatten().take(MAX_NEIGHBOURS)
                {
                    // It is there already, or is the way down to the copy.
                    drop(symlink(entry.path(), copy.join(entry.file_name())));
                }
            }
        }
        Ok(())
    }

    /// Leaves `changes`, and no others, on top of the workspace.
    pub(super) fn place(&mut self, changes: &[Change]) -> io::Result<()> {
        let now = changes.iter().map(|change| change.path.clone()).collect();
        for path in std::mem::replace(&mut self.placed, now) {
            if !self.placed.contains(&path) {
                // It gets a new date, so that what was built from the change is built again.
                self.put(&path, fs::read(self.real.join(&path)).ok().as_deref())?;
                let made = path.ancestors().take_while(|it| !self.real.join(it).exists()).last();
                made.map_or(Ok(()), |made| discard(&self.root().join(made)))?;
            }
        }
        self.temporary = self.temporary_entries().collect();
        changes.iter().try_for_each(|change| self.put(&change.path, change.after.as_deref()))
    }

    /// Lets what has been written so far stay until the stage next catches up.
    pub(super) fn keep_writes(&mut self) {
        self.take_touched();
        self.temporary = self.temporary_entries().collect();
    }

    /// Takes back what has been written since the last time, but for build output.
    pub(super) fn clear(&mut self) -> io::Result<()> {
        self.clear_temporary()?;
        let mut paths = self.take_touched();
        if self.is_unobserved {
            // Or else the changes would go with their old dates.
            self.place(&[])?;
            return Mirror { skips_packages: true, ..self.mirror() }.sync(Path::new(""));
        }
        // tsc writes this last, and then takes all that it has emitted to be there.
        let is_build_info = |path: &PathBuf| path.extension().is_some_and(|it| it == "tsbuildinfo");
        if let Some(last) = paths.iter().rposition(is_build_info) {
            paths.drain(..=last);
            self.has_output = true;
        }
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        for path in paths {
            let is_output = |folder: &&Path| {
                let kind = tool_folder(&self.real.join(folder), &self.root().join(folder));
                folder.parent().is_some() && kind == Some(ToolFolder::Output)
            };
            match path.ancestors().find(is_output) {
                Some(output) => self.has_output |= !output.ends_with(BYTECODE),
                None => self.mirror().sync(&path)?,
            }
        }
        Ok(())
    }

    /// In the order in which they were written.
    fn take_touched(&mut self) -> Vec<PathBuf> {
        let touched = std::mem::take(&mut *self.touched.lock().unwrap());
        self.is_unobserved |= touched.contains(&Touch::Unknown);
        let path = |touch| if let Touch::Path(path) = touch { Some(path) } else { None };
        touched.into_iter().filter_map(path).collect()
    }

    fn clear_temporary(&self) -> io::Result<()> {
        let is_cache = |entry: &Path| {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            TEMPORARY_CACHES.iter().any(|cache| name.starts_with(cache))
        };
        let new = self.temporary_entries().filter(|it| !self.temporary.contains(it));
        new.filter(|entry| !is_cache(entry)).try_for_each(|entry| discard(&entry))
    }

    fn put(&mut self, path: &Path, content: Option<&[u8]>) -> io::Result<()> {
        let (real, ours) = (self.real.join(path), self.root().join(path));
        let folders: Vec<_> = path.ancestors().skip(1).collect();
        for folder in folders.into_iter().rev().skip(1) {
            let made = self.root().join(folder);
            if !fs::symlink_metadata(&made).is_ok_and(|it| it.is_dir()) {
                discard(&made)?;
                fs::create_dir(&made)?;
                if let Ok(theirs) = fs::metadata(self.real.join(folder)) {
                    fs::set_permissions(made, fs::Permissions::from_mode(theirs.mode() | 0o700))?;
                }
            }
        }
        let is_file = fs::symlink_metadata(&ours).is_ok_and(|it| it.is_file());
        if is_file && fs::read(&ours).ok().as_deref() == content {
            return Ok(());
        }
        discard(&ours)?;
        let Some(content) = content else {
            return if self.is_sparse() && real.exists() { white_out(&ours) } else { Ok(()) };
        };
        let mut file = File::create_new(&ours)?;
        file.write_all(content)?;
        if let Ok(theirs) = fs::metadata(&real) {
            file.set_permissions(theirs.permissions())?;
        }
        let mut date = SystemTime::now();
        // Bytecode and mypy's cache know a source by its size and whole second.
        if path.extension().is_some_and(|it| it == "py" || it == "pyi") {
            self.python_date = self.python_date.max(date) + Duration::from_secs(1);
            date = self.python_date;
        }
        file.set_modified(date)
    }

    fn mirror(&self) -> Mirror<'_> {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Mirror {
            real: &self.real,
            tree: self.root(),
            is_sparse: self.is_sparse(),
            since: self.caught_up,
            is_refresh: false,
            skips_packages: false,
            stop: &NEVER,
            tally: Tally::default(),
        }
    }

    /// An overlay's layers must not be changed behind its back.
    fn root(&self) -> &Path {
        self.mount.as_ref().unwrap_or(&self.tree)
    }

    fn is_sparse(&self) -> bool {
        self.kind == Kind::Overlay && self.mount.is_none()
    }

    fn temporary_entries(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(self.scratch.path().join("tmp"));
        entries.into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// Leaves what is dear to make again for the next smidge.
    fn close(&mut self) -> io::Result<bool> {
        self.mount = None;
        self.clear()?;
        self.place(&[])?;
        self.secrets.iter().try_for_each(|secret| discard(secret))?;
        let built_outside = fs::read_dir(self.folder.path.join("build"))?.next().is_some();
        let was_kept = self.folder.path.join(KEPT).exists();
        if !(self.has_output || built_outside || was_kept || self.files > WORTH_KEEPING) {
            return Ok(false);
        }
        File::create(self.folder.path.join(KEPT))?;
        File::create(self.folder.path.join(STAMP))?.set_modified(self.caught_up).map(|()| true)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if !self.close().unwrap_or(false) {
            drop(discard(&self.folder.path));
        }
    }
}

/// Hides the workspace's file from an overlay.
#[cfg(target_os = "linux")]
fn white_out(path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, FileType, Mode, mknodat};
    Ok(mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

#[cfg(not(target_os = "linux"))]
fn white_out(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
