//! A workspace's build cache. It is locked while in use, and removed after long disuse.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::scratch::{open_folder, remove};
use smidge_workspace::folder_name;

const MAX_IDLE: Duration = Duration::from_hours(30 * 24);
/// A cache gets this extension before it is emptied, so that no tool ever finds half of one.
const DISCARDED: &str = "discarded";

pub(crate) struct Cache {
    pub(crate) path: PathBuf,
    _lock: File,
}

impl Cache {
    /// One for each workspace, so that no project can poison the builds of another.
    pub(super) fn open(caches: &Path, root: &Path) -> io::Result<Self> {
        let path = caches.join(folder_name(root));
        fs::create_dir_all(&path)?;
        let path = path.canonicalize()?;
        let folder = open_folder(&path)?;
        // Where nothing can be locked, nothing is swept either.
        drop(folder.try_lock_shared());
        drop(folder.set_modified(SystemTime::now()));
        Ok(Self { path, _lock: folder })
    }

    /// A folder in the caches for one user at a time. `None` if it has one.
    pub(crate) fn claim(path: &Path) -> io::Result<Option<Self>> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let Ok(folder) = open_folder(path) else { return Ok(None) };
        let is_taken = matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
        // Its last user may have removed it before letting go.
        if is_taken || folder.metadata()?.nlink() == 0 {
            return Ok(None);
        }
        drop(folder.set_modified(SystemTime::now()));
        Ok(Some(Self { path: path.to_owned(), _lock: folder }))
    }
}

pub(super) fn sweep_idle(caches: &Path) {
    for path in fs::read_dir(caches).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let discarded = path.with_extension(DISCARDED);
        if let Ok(folder) = open_folder(&path)
            && (path == discarded || is_idle(&folder))
            && folder.try_lock().is_ok()
            && fs::rename(&path, &discarded).is_ok()
        {
            remove(&discarded);
        }
    }
}

fn is_idle(folder: &File) -> bool {
    let used = folder.metadata().and_then(|it| it.modified());
    used.is_ok_and(|used| used.elapsed().is_ok_and(|idle| idle > MAX_IDLE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cache_that_is_old_and_unused_is_removed() {
        let caches = tempfile::tempdir().unwrap();
        let open = |root: &str| Cache::open(caches.path(), root.as_ref()).unwrap();
        let (recent, in_use) = (open("/recent").path, open("/in-use"));
        let [old, half_removed] = ["old", "other.discarded"].map(|name| caches.path().join(name));
        for folder in [&old, &half_removed] {
            fs::create_dir_all(folder.join("pip")).unwrap();
        }
        for folder in [&old, &in_use.path] {
            File::open(folder).unwrap().set_modified(SystemTime::now() - 2 * MAX_IDLE).unwrap();
        }
        sweep_idle(caches.path());
        assert!(recent.exists() && in_use.path.exists());
        assert_eq!(fs::read_dir(caches.path()).unwrap().count(), 2);
    }
}
