//! What the history leaves out: `.git`, smidge's own files, and folders that a build makes again.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::process::{Command, Stdio};

use bstr::{BStr, BString, ByteSlice};

use super::state::{as_key, as_path, folders_above};
use crate::Workspace;
use crate::search_path_outside;
use crate::workspace::{BYTECODE, DRAFT};

/// Names that only tools give to a folder.
const TOOL_FOLDERS: &[&str] = &[
    "node_modules",
    BYTECODE,
    ".venv",
    ".tox",
    ".nox",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".zig-cache",
];

/// Names that people use too, with the files by which a tool marks such a folder as its own.
const MARKED_FOLDERS: &[(&str, &[&str])] = &[
    ("target", &["CACHEDIR.TAG", ".rustc_info.json", "maven-status"]),
    ("build", &["CMakeCache.txt", "meson-private"]),
    ("venv", &["pyvenv.cfg"]),
    ("env", &["pyvenv.cfg"]),
];

fn name_of(path: &[u8]) -> &[u8] {
    &path[path.rfind_byte(b'/').map_or(0, |slash| slash + 1)..]
}

/// Whether `path` itself is never to be recorded or restored.
pub(super) fn is_off_limits(workspace: &Workspace, path: &[u8]) -> bool {
    let name = name_of(path);
    let state = workspace.state_dir();
    name.eq_ignore_ascii_case(b".git")
        || name == DRAFT.as_bytes()
        || as_key(state).ends_with(path) && workspace.root().join(as_path(path)) == state
}

pub(super) fn is_within_off_limits(workspace: &Workspace, path: &[u8]) -> bool {
    is_off_limits(workspace, path) || folders_above(path).any(|up| is_off_limits(workspace, up))
}

pub(super) fn is_build_folder(workspace: &Workspace, folder: &[u8]) -> bool {
    let name = name_of(folder);
    let has = |marker: &&str| workspace.root().join(as_path(folder)).join(marker).exists();
    TOOL_FOLDERS.iter().any(|tool| tool.as_bytes() == name)
        || MARKED_FOLDERS
            .iter()
            .any(|(it, markers)| it.as_bytes() == name && markers.iter().any(has))
}

pub(super) fn is_in_build_folder(workspace: &Workspace, path: &[u8]) -> bool {
    folders_above(path).any(|folder| is_build_folder(workspace, folder))
}

#[derive(Default)]
pub(super) struct Tracked {
    /// The files that git tracks in build folders, and the folders that lead to them.
    pub paths: Vec<BString>,
    /// Build folders in a repository that git could not read.
    pub unknown: Vec<BString>,
}

pub(super) fn tracked(workspace: &Workspace, build_folders: &[BString]) -> Tracked {
    let root = workspace.root();
    let has_git = |folder: &Path| folder.join(".git").exists();
    let outer = root.ancestors().any(has_git).then_some(BStr::new(""));
    let mut by_repository: BTreeMap<&BStr, HashSet<&BStr>> = BTreeMap::new();
    for folder in build_folders {
        let nested = folders_above(folder).filter(|up| has_git(&root.join(as_path(up)))).last();
        if let Some(repository) = nested.or(outer) {
            by_repository.entry(repository).or_default().insert(folder.as_bstr());
        }
    }

    let mut tracked = Tracked::default();
    for (repository, folders) in by_repository {
        let Some(listing) = list_index(root, &root.join(as_path(repository))) else {
            tracked.unknown.extend(folders.into_iter().map(BStr::to_owned));
            continue;
        };
        for file in listing.split_str("\0") {
            let path = as_path(repository).join(as_path(file));
            let path = as_key(&path);
            if folders_above(path).any(|folder| folders.contains(folder)) {
                let paths = folders_above(path).chain([path]);
                let allowed = paths.take_while(|path| !is_off_limits(workspace, path));
                let plain = allowed.take_while(|path| !matches!(name_of(path), b"" | b"." | b".."));
                tracked.paths.extend(plain.map(BStr::to_owned));
            }
        }
    }
    tracked
}

/// The index's paths below `folder`. The options turn off the two ways in which listing them can
/// run a program that the repository names: the file system monitor, and a fetch of missing trees.
fn list_index(root: &Path, folder: &Path) -> Option<Vec<u8>> {
    let output = Command::new("git")
        .args(["-c", "core.fsmonitor=", "-c", "safe.directory=*", "ls-files", "-z"])
        .env_clear()
        .env("PATH", search_path_outside(root))
        .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")])
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then_some(output.stdout)
}
