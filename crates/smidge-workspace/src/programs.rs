//! Finding the programs that smidge itself runs.

use std::env;
use std::ffi::OsString;
use std::path::Path;

/// `PATH` for a program that smidge runs outside the sandbox. It leaves out folders such as
/// `.venv/bin`, where a command could have put a program of the same name.
pub fn search_path_outside(root: &Path) -> OsString {
    let is_outside = |folder: &Path| {
        folder.is_absolute()
            && folder.ancestors().all(|it| it.canonicalize().is_ok_and(|it| !it.starts_with(root)))
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders: Vec<_> = env::split_paths(&path).filter(|it| is_outside(it)).collect();
    // An empty `PATH` would mean the current folder.
    folders.push("/usr/bin".into());
    env::join_paths(folders).expect("they were split at the separator")
}
