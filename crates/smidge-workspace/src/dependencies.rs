//! The folders of a project that are not its owner's work, by their names.

use std::ffi::OsStr;

const PACKAGES: [&str; 2] = ["node_modules", "site-packages"];
const FETCHED_OR_BUILT: &str = ".cache .gradle .next .nox .nuxt .pnpm-store .tox .venv .yarn Pods \
    bower_components target vendor venv";

pub fn holds_packages(folder: &OsStr) -> bool {
    PACKAGES.iter().any(|known| folder == *known)
}

/// Other people's code and build output, where a key is test data or a copy.
pub fn is_replaceable(folder: &OsStr) -> bool {
    holds_packages(folder) || FETCHED_OR_BUILT.split(' ').any(|known| folder == known)
}
