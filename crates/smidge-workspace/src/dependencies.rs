//! The folders of a project that are not its owner's work, by their names.

use std::ffi::OsStr;
use std::path::Path;

pub const BYTECODE: &str = "__pycache__";
const PACKAGES: [&str; 2] = ["node_modules", "site-packages"];
const FETCHED_OR_BUILT: &str = ".cache .gradle .next .nox .nuxt .pnpm-store .tox .venv .yarn Pods \
    bower_components target vendor venv";

/// What a tool keeps in a folder of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolFolder {
    Packages,
    /// What it has built, and would build again if the sources changed.
    Output,
    /// What it remembers of its last run.
    State,
}

/// Where people use a name too, it comes with the files by which a tool marks the folder as its own.
const TOOL_FOLDERS: &[(ToolFolder, &str, &[&str])] = &[
    (ToolFolder::Packages, "node_modules .venv .tox .nox", &[]),
    (ToolFolder::Packages, "venv env", &["pyvenv.cfg"]),
    (
        ToolFolder::Output,
        "__pycache__ .mypy_cache .ruff_cache .gradle .next .nuxt .svelte-kit .turbo .parcel-cache .zig-cache",
        &[],
    ),
    (ToolFolder::Output, "target", &["CACHEDIR.TAG", ".rustc_info.json", "maven-status"]),
    (ToolFolder::Output, "build", &["CMakeCache.txt", "meson-private"]),
    (ToolFolder::State, ".pytest_cache", &[]),
];

impl ToolFolder {
    /// What the folder at this absolute path is, if it is a tool's.
    pub fn at(folder: &Path) -> Option<Self> {
        if folder.ends_with("node_modules/.cache") || folder.ends_with("node_modules/.vite") {
            return Some(Self::Output);
        }
        let name = folder.file_name()?;
        let (kind, _, markers) =
            TOOL_FOLDERS.iter().find(|(_, names, _)| names.split(' ').any(|it| name == it))?;
        (markers.is_empty() || markers.iter().any(|it| folder.join(it).exists())).then_some(*kind)
    }
}

pub fn holds_packages(folder: &OsStr) -> bool {
    PACKAGES.iter().any(|known| folder == *known)
}

/// Other people's code and build output, where a key is test data or a copy.
pub fn is_replaceable(folder: &OsStr) -> bool {
    holds_packages(folder) || FETCHED_OR_BUILT.split(' ').any(|known| folder == known)
}

/// Where a Python project keeps its environment, the likeliest first.
pub const VIRTUALENVS: [&str; 3] = [".venv", "venv", "env"];
