//! Dating a written file, so that no tool takes it for its predecessor.
//!
//! Most tools compare exact times, and the present will do. Python's bytecode and mypy's cache know
//! a source by its size and whole second. A write that they would mistake waits for the next
//! second, because a date in the future upsets `make`.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, MetadataExt};

use super::lock;
use crate::dependencies::BYTECODE;

/// Holds the Python sources that were replaced or removed within a second of being written, each
/// with that second and its size.
#[derive(Default)]
pub(super) struct Clock(Mutex<HashSet<(PathBuf, u64, u64)>>);

impl Clock {
    /// Call before the file at `path` is replaced or removed.
    pub(super) fn retire(&self, dir: &Dir, path: &Path) {
        if is_python(path)
            && let Ok(old) = dir.symlink_metadata(path)
        {
            let (mut retired, now) = (lock(&self.0), since_epoch().as_secs());
            retired.insert((path.to_owned(), old.mtime() as u64, old.len()));
            retired.retain(|(_, second, _)| *second >= now);
        }
    }

    /// The date for `len` new bytes at `path`.
    pub(super) fn date(&self, dir: &Dir, path: &Path, len: u64) -> SystemTime {
        loop {
            let now = since_epoch();
            let second = now.as_secs();
            let fools_mypy = || {
                lock(&self.0).contains(&(path.to_owned(), second, len)) && dir.exists(".mypy_cache")
            };
            if !(is_python(path) && (fools_mypy() || fools_bytecode(dir, path, second, len))) {
                return SystemTime::UNIX_EPOCH + now;
            }
            std::thread::sleep(Duration::from_secs(second + 1) - now);
        }
    }
}

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py" || extension == "pyi")
}

/// Each interpreter, and pytest, keeps a file of its own. Bytes 8 to 16 describe the source.
fn fools_bytecode(dir: &Dir, source: &Path, second: u64, len: u64) -> bool {
    let stem = source.file_stem().unwrap_or_default().as_encoded_bytes();
    let wanted = [second as u32, len as u32].map(u32::to_le_bytes);
    let caches = dir.read_dir(source.with_file_name(BYTECODE)).into_iter().flatten().flatten();
    let mut own = caches.filter(|cache| {
        cache.file_name().as_encoded_bytes().starts_with(stem)
            && cache.file_type().is_ok_and(|kind| kind.is_file())
    });
    own.any(|cache| {
        let mut header = [0; 16];
        cache.open().and_then(|mut file| file.read_exact(&mut header)).is_ok()
            && header[8..] == *wanted.as_flattened()
    })
}
