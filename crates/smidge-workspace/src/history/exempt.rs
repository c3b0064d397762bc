//! What the history leaves out: `.git`, smidge's own files, and folders that a build makes again.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};

use super::state::{as_key, as_path, folders_above};
use crate::Workspace;
use crate::dependencies::ToolFolder;
use crate::programs::plain_git;
use crate::workspace::DRAFT;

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
    ToolFolder::at(&workspace.root().join(as_path(folder))).is_some() && !folder.is_empty()
}

pub(super) fn is_in_build_folder(workspace: &Workspace, path: &[u8]) -> bool {
    folders_above(path).any(|folder| is_build_folder(workspace, folder))
}

/// Whether a path in or of a build folder is where a person might keep something: the folder
/// itself, what lies directly in it, or in a virtual environment anything beside its own parts.
/// Caches and a tool's hidden files are not.
pub(super) fn is_at_hand(workspace: &Workspace, path: &[u8]) -> bool {
    const ENVIRONMENT: [&[u8]; 6] = [b"bin", b"etc", b"include", b"lib", b"lib64", b"share"];
    let mut lineage = folders_above(path).chain([path.as_bstr()]);
    let Some(folder) = lineage.find(|it| is_build_folder(workspace, it)) else { return false };
    let name = name_of(folder);
    let is_environment = matches!(name, b"env" | b"venv" | b".venv");
    let inside: Vec<_> = path[folder.len()..].split_str("/").skip(1).collect();
    match inside[..] {
        _ if !is_environment && matches!(name[0], b'.' | b'_') => false,
        [] => true,
        [child] => is_environment || !child.starts_with(b"."),
        [child, ..] => is_environment && !ENVIRONMENT.contains(&child),
    }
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

/// The index's paths below `folder`.
fn list_index(root: &Path, folder: &Path) -> Option<Vec<u8>> {
    let output = plain_git(root, folder).args(["ls-files", "-z"]).output().ok()?;
    output.status.success().then_some(output.stdout)
}
