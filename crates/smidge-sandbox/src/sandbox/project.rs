//! The project's own programs, which commands find before the system's.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use smidge_workspace::dependencies::VIRTUALENVS;

use super::Variables;

/// The folders that go before `PATH`.
pub fn project_programs(root: &Path) -> Vec<PathBuf> {
    let installed = ["node_modules/.bin", "vendor/bin"].map(|name| root.join(name));
    virtualenv(root)
        .map(|it| it.join("bin"))
        .into_iter()
        .chain(installed)
        .filter(|it| it.is_dir())
        .collect()
}

/// One that the user has activated goes first.
fn virtualenv(root: &Path) -> Option<PathBuf> {
    let mut own = VIRTUALENVS.into_iter().map(|name| root.join(name));
    own.find(|folder| folder.join("pyvenv.cfg").is_file())
        .filter(|_| env::var_os("VIRTUAL_ENV").is_none())
}

pub(super) fn activate(root: &Path, variables: &mut Variables) {
    let usual = variables.get(OsStr::new("PATH")).into_iter().flat_map(env::split_paths);
    let folders = project_programs(root);
    if !folders.is_empty()
        && let Ok(path) = env::join_paths(folders.into_iter().chain(usual))
    {
        variables.insert("PATH".into(), path);
        variables.extend(virtualenv(root).map(|it| ("VIRTUAL_ENV".into(), it.into())));
    }
}
