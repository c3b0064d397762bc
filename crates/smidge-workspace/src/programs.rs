//! Finding the programs that smidge itself runs.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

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

/// git in `folder`, for reading and writing its records. It runs no monitor or hook, and fetches
/// nothing, since each of those is a program that the repository names.
pub(crate) fn plain_git(root: &Path, folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", "-c", "safe.directory=*"])
        .env_clear()
        .env("PATH", search_path_outside(root))
        .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")])
        .current_dir(folder)
        .stdin(Stdio::null());
    git
}
