//! Files in a workspace that other programs run, or obey, with all of the user's rights.

use std::path::{Component, Path};

use smidge_workspace::dependencies;

/// Files and folders, at any depth.
pub(super) const RUN_LATER: &[&str] = &[
    ".agents/skills",
    ".claude/hooks",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/skills",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".devcontainer",
    ".devcontainer.json",
    ".direnv",
    ".envrc",
    ".envrc.local",
    ".gemini/settings.json",
    ".git-hooks",
    ".githooks",
    ".hg/hgrc",
    ".husky",
    ".lefthook",
    ".lefthook.yml",
    ".mcp.json",
    ".mise.toml",
    ".pre-commit-config.yaml",
    ".smidge",
    ".vscode/launch.json",
    ".vscode/mcp.json",
    ".vscode/settings.json",
    ".vscode/tasks.json",
    "lefthook-local.yml",
    "lefthook.yml",
    "mise.toml",
];

/// Whether this path, relative to the workspace, is or lies in something that later runs outside
/// the sandbox. Letter case is ignored, as some file systems do.
pub fn runs_outside_later(relative: impl AsRef<Path>) -> bool {
    let mut names = Vec::new();
    for component in relative.as_ref().components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => drop(names.pop()),
            _ => {}
        }
    }
    // Packages often ship their authors' hooks, and nothing runs those.
    let installed = names.iter().position(|name| dependencies::holds_packages(name));
    (0..installed.unwrap_or(names.len())).any(|start| {
        RUN_LATER.iter().any(|entry| {
            let mut rest = names[start..].iter();
            entry.split('/').all(|part| rest.next().is_some_and(|it| it.eq_ignore_ascii_case(part)))
        })
    })
}

/// Whether this is a folder such as `.vscode`, of which only some files run later.
#[cfg(target_os = "linux")]
pub(super) fn holds_what_runs_later(relative: &Path) -> bool {
    let mut folders = RUN_LATER.iter().filter_map(|entry| Some(entry.split_once('/')?.0));
    let is_named = |name: &std::ffi::OsStr| folders.any(|it| name.eq_ignore_ascii_case(it));
    relative.file_name().is_some_and(is_named) && !is_installed(relative)
}

#[cfg(target_os = "linux")]
pub(super) fn is_installed(relative: &Path) -> bool {
    relative.parent().into_iter().flatten().any(dependencies::holds_packages)
}
