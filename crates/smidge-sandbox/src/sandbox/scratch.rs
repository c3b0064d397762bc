//! A private folder, such as a shell's. It is locked while in use, so that a later run can tell
//! which ones a killed smidge left behind.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

/// No name that starts so can be `smidge-UID`, which holds the model worker's sockets.
const PREFIX: &str = "smidge-run-";
const PRIVATE: u32 = 0o700;

/// A temporary folder that is removed when dropped, or by a later smidge if this one is killed.
pub struct Scratch {
    pub(super) path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let parent = env::temp_dir().canonicalize()?;
        loop {
            let private = fs::Permissions::from_mode(PRIVATE);
            let made =
                tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(&parent)?;
            let locked = open_folder(made.path()).inspect(|folder| {
                // Where nothing can be locked, nothing is swept either.
                drop(folder.lock());
            });
            // Another run may have swept it before it was locked.
            if made.path().exists() {
                return Ok(Self { _lock: locked?, path: made.keep() });
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Removes this user's folders in `parent` that nobody holds.
pub(super) fn sweep_abandoned(parent: &Path) {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && let Ok(folder) = open_folder(&entry.path())
            && folder.metadata().is_ok_and(|it| it.uid() == user)
            && folder.try_lock().is_ok()
        {
            remove(&entry.path());
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

pub(super) fn open_folder(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(path)
}

/// Tools such as `go` leave read-only folders, which cannot be emptied as they are.
pub(crate) fn remove(path: &Path) {
    if fs::remove_dir_all(path).is_ok() {
        return;
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        drop(fs::set_permissions(&folder, fs::Permissions::from_mode(PRIVATE)));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(below.map(|entry| entry.path()));
    }
    drop(fs::remove_dir_all(path));
}
