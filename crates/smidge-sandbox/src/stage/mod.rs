//! Private views of the workspace, in which a command sees some changes on top and all that it
//! writes is thrown away.
//!
//! A stage is an overlay at the workspace's own path where there are namespaces, and else a copy.
//! It is used again and again, so that build output stays warm.

mod mirror;
mod placement;
mod resident;
mod tree;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use smidge_workspace::{Change, folder_name};
use tokio::sync::OwnedMutexGuard;

pub(crate) use self::placement::Placement;
pub use self::resident::Resident;
use self::tree::Stage;
use crate::sandbox::{Cache, Scratch};
use crate::{Command, Level, Ran, Shell};

/// How programs say that a folder could not be renamed, as none of the workspace's own can be in
/// an overlay.
const CROSS_DEVICE: [&str; 2] = ["ross-device link", "EXDEV"];
/// More stages than this, of all smidges in one workspace, are a fault.
const MAX_STAGES: usize = 256;
/// A copy of more files is not made twice for the sake of running two trials at once.
const CHEAP_COPY: u64 = 5000;

/// Runs between which the workspace is taken to stay as it is. A copy catches up with it only at
/// the first of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Series(u64);

impl Series {
    pub fn begin() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self(LAST.fetch_add(1, Relaxed))
    }
}

/// Why commands cannot have a private view here.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct NoStage(String);

impl From<io::Error> for NoStage {
    fn from(error: io::Error) -> Self {
        Self(format!("the workspace cannot be copied: {error}"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Overlay,
    Copy,
}

#[derive(Default)]
pub(crate) struct Stages {
    kind: Mutex<Option<Result<Kind, NoStage>>>,
    slots: Mutex<Vec<Slot>>,
    /// Holds them if the cache cannot.
    scratch: OnceLock<Scratch>,
}

#[derive(Clone)]
struct Slot {
    kind: Kind,
    stage: Arc<tokio::sync::Mutex<Stage>>,
    has_resident: Arc<AtomicBool>,
}

type Lease = OwnedMutexGuard<Stage>;

impl Shell {
    /// Runs `command` in a private view that has `changes`. Dropping the future kills all that it started.
    pub async fn run_staged(
        &self,
        command: &Command,
        changes: &[Change],
        series: Series,
    ) -> Result<Ran, NoStage> {
        let mut kind = self.stage_kind()?;
        loop {
            let run = async {
                let (_, lease) = self.lease(kind, false)?;
                let mut stage = catch_up(lease, series).await?;
                stage.place(changes)?;
                let placement = stage.placement()?;
                let command = Command { witness: Some(stage.witness()), ..command.clone() };
                let mut ran = self.supervise(&command, Some(&placement)).await?;
                stage.clear()?;
                stage.series = Some(series);
                let has_strayed = placement.explain(&mut ran);
                io::Result::Ok((ran, has_strayed))
            };
            let next = match (kind, run.await) {
                (Kind::Overlay, Ok((ran, _)))
                    if ran.succeeded()
                        || !CROSS_DEVICE.iter().any(|it| ran.output.contains(it)) =>
                {
                    return Ok(ran);
                }
                // What one candidate does is no reason to treat the others differently.
                (Kind::Overlay, Ok(_)) if !changes.is_empty() => {
                    kind = Kind::Copy;
                    continue;
                }
                (Kind::Overlay, _) => Ok(Kind::Copy),
                (Kind::Copy, Ok((_, true))) if changes.is_empty() => {
                    Err(NoStage("the tests write to the workspace by its full path".into()))
                }
                (Kind::Copy, Ok((ran, _))) => return Ok(ran),
                (Kind::Copy, Err(error)) => Err(error.into()),
            };
            *self.stages.kind.lock().unwrap() = Some(next);
            self.stages.slots.lock().unwrap().clear();
            kind = self.stage_kind()?;
        }
    }

    /// Whether a private view is at another path, so that a command may get round it and read the
    /// workspace itself.
    pub fn stages_are_copies(&self) -> bool {
        matches!(self.stage_kind(), Ok(Kind::Copy))
    }

    /// Whether runs in several views would neither meet outside them nor cost more than they save.
    pub fn can_stage_side_by_side(&self) -> bool {
        let is_light = |slot: &Slot| {
            slot.stage.try_lock().is_ok_and(|it| !it.has_output && it.files < CHEAP_COPY)
        };
        self.stage_kind().is_ok()
            && self.sandbox.as_ref().is_some_and(|sandbox| sandbox.keeps_commands_apart())
            && self.stages.slots.lock().unwrap().iter().all(is_light)
    }

    fn stage_kind(&self) -> Result<Kind, NoStage> {
        let choose = || {
            let root = std::fs::metadata(&self.root)?;
            let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
            // An overlay cannot take over a file whose owner its namespace does not know.
            let is_ours =
                user.is_root() || (root.uid(), root.gid()) == (user.as_raw(), group.as_raw());
            let has_mounts = self.tier().level == Level::Namespaces;
            Ok(if has_mounts && is_ours { Kind::Overlay } else { Kind::Copy })
        };
        self.stages.kind.lock().unwrap().get_or_insert_with(choose).clone()
    }

    /// A stage that nothing runs in. A resident's overlay is mounted, and so is its alone.
    fn lease(&self, kind: Kind, is_for_resident: bool) -> io::Result<(Slot, Lease)> {
        let mut slots = self.stages.slots.lock().unwrap();
        let is_open = |slot: &&Slot| {
            let is_shared = kind == Kind::Copy && !is_for_resident;
            slot.kind == kind && (is_shared || !slot.has_resident.load(Relaxed))
        };
        let take = |slot: &Slot| Some((slot.clone(), slot.stage.clone().try_lock_owned().ok()?));
        if let Some(found) = slots.iter().filter(is_open).find_map(take) {
            return Ok(found);
        }
        let root = self.root.canonicalize()?;
        let (home, name) = (self.stages_home(&root)?, folder_name(&root));
        let mut folders = (0..MAX_STAGES).map(|it| home.join(format!("{name}-{kind:?}-{it}")));
        let folder = folders.find_map(|path| Cache::claim(&path).transpose());
        let stage = Stage::open(&root, folder.ok_or(io::ErrorKind::ResourceBusy)??, kind)?;
        if kind == Kind::Overlay {
            // Without these attributes an overlay mounts all the same, and fails in odd places.
            let flags = rustix::fs::XattrFlags::empty();
            rustix::fs::setxattr(stage.placement()?.folder, "user.smidge", b"", flags)?;
        }
        let slot = Slot { kind, stage: Arc::new(stage.into()), has_resident: Arc::default() };
        slots.push(slot.clone());
        take(&slot).ok_or(io::ErrorKind::ResourceBusy.into())
    }

    fn stages_home(&self, root: &Path) -> io::Result<PathBuf> {
        let made = |path: &Path| std::fs::create_dir_all(path).and_then(|()| path.canonicalize());
        let cache = self.sandbox.as_ref().and_then(|sandbox| made(sandbox.caches()?).ok());
        if let Some(cache) = cache.filter(|cache| !cache.starts_with(root)) {
            return Ok(cache);
        }
        let fresh = Scratch::new()?;
        let scratch = self.stages.scratch.get_or_init(|| fresh).path();
        match scratch.starts_with(root) {
            true => Err(io::Error::other("it holds the temporary folder")),
            false => Ok(scratch.to_owned()),
        }
    }
}

/// Readies a stage for a run of `series`, and forgets that it is until the run has ended.
async fn catch_up(mut stage: Lease, series: Series) -> io::Result<Lease> {
    struct StopOnDrop(Arc<AtomicBool>);
    impl Drop for StopOnDrop {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    if stage.series.take() == Some(series) {
        return Ok(stage);
    }
    let guard = StopOnDrop(Arc::default());
    let stop = Arc::clone(&guard.0);
    tokio::task::spawn_blocking(move || stage.refresh(&stop).map(|()| stage)).await?
}
