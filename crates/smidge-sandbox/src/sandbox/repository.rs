//! Finds the git repository around a workspace, without running git.

use std::fs;
use std::path::{Path, PathBuf};

/// What lies in git's folder during each operation.
const OPERATIONS: [(&str, &str); 5] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

/// What a working tree is in the middle of.
pub struct Checkout {
    pub branch: Option<String>,
    /// The merge, rebase or the like that is half done.
    pub operation: Option<&'static str>,
}

impl Checkout {
    pub fn around(root: &Path) -> Option<Self> {
        let Repository { git, .. } = Repository::around(root)?;
        let own = git.get(1).unwrap_or(&git[0]);
        let head = fs::read_to_string(own.join("HEAD")).ok()?;
        let operation = OPERATIONS.iter().find(|(file, _)| own.join(file).exists());
        Some(Self {
            branch: head.trim().strip_prefix("ref: refs/heads/").map(String::from),
            operation: operation.map(|(_, name)| *name),
        })
    }
}

pub(super) struct Repository {
    /// The top of the working tree.
    pub(super) top: PathBuf,
    /// `.git`, and in a worktree or submodule the folders that it leads to. The last one holds the
    /// hooks and the configuration.
    pub(super) git: Vec<PathBuf>,
}

impl Repository {
    pub(super) fn around(root: &Path) -> Option<Self> {
        let top = root.ancestors().find(|folder| folder.join(".git").exists())?;
        let mut git = vec![top.join(".git").canonicalize().ok()?];
        if let Some(own) = follow(top, ".git", "gitdir:") {
            let common = follow(&own, "commondir", "");
            git.push(own);
            git.extend(common);
        }
        Some(Self { top: top.to_owned(), git })
    }

    /// Where the hooks really are: `core.hooksPath`, what links in `hooks` lead to, and included
    /// settings, which can name programs too.
    pub(super) fn hooks(&self) -> Vec<PathBuf> {
        let Some(common) = self.git.last() else { return Vec::new() };
        let config = fs::read_to_string(common.join("config")).unwrap_or_default();
        let place = |(key, value): (&str, &str)| {
            let base = match &*key.trim().to_lowercase() {
                "hookspath" => &self.top,
                "path" => common,
                _ => return None,
            };
            Some(super::view::real(&base.join(value.trim().trim_matches('"'))))
        };
        let configured = config.lines().filter_map(|line| place(line.split_once('=')?));
        let folder = common.join("hooks");
        let links = (fs::read_dir(&folder).into_iter().flatten().flatten())
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
            .map(|entry| entry.path());
        let linked = links.chain([folder.clone()]).flat_map(fs::canonicalize);
        configured.chain(linked).collect()
    }
}

/// Whether git runs or obeys the file at this real path, by the settings of the repository at `root`.
pub fn is_obeyed_by_git(root: &Path, path: &Path) -> bool {
    let hooks = Repository::around(root).map(|repository| repository.hooks()).unwrap_or_default();
    hooks.iter().any(|hook| path.starts_with(hook) && !root.starts_with(hook))
}

/// The git folder that `file` names after `prefix`.
fn follow(folder: &Path, file: &str, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(folder.join(file)).ok()?;
    let target = folder.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()?;
    target.join("HEAD").exists().then_some(target)
}
