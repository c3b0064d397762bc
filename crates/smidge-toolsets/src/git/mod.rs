//! The `git` toolset.
//!
//! The sandbox lets no command begin a commit, and hides the user's git settings. So these tools
//! run git outside it, with every way turned off in which git would start another program.

mod branch;
mod commit;
mod diff;
mod draft;
mod guide;
mod history;
mod hooks;
mod message;
mod order;
mod repository;
mod status;

use std::path::{Path, PathBuf};

use smidge_tools::{Registry, ToolError, Workbench};

pub use commit::uncommitted;

const TOOLSET: &str = "git";

type Result<T> = std::result::Result<T, ToolError>;

pub(crate) fn register(registry: &mut Registry) {
    registry.add(TOOLSET, status::Status);
    registry.add(TOOLSET, diff::Diff);
    registry.add(TOOLSET, history::Log);
    registry.add(TOOLSET, history::Blame);
    registry.add(TOOLSET, branch::Branch);
    registry.add(TOOLSET, commit::Commit);
    registry.add_toolset(TOOLSET, guide::Orders);
}

/// A path in the workspace as git knows it, for which a symlink is a file.
fn locate(path: &str, workbench: &Workbench) -> Result<PathBuf> {
    let (path, workspace) = (Path::new(path), workbench.workspace());
    Ok(match path.parent().zip(path.file_name()) {
        Some((folder, name)) if workspace.root().join(path).is_symlink() => {
            workspace.resolve(folder)?.join(name)
        }
        _ => workspace.resolve(path)?,
    })
}

/// The first few of `names`, and how many more there are.
fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 8;
    let more = names.len().checked_sub(SHOWN).filter(|&more| more > 0);
    let more = more.map(|more| format!("and {more} more"));
    names.take(SHOWN).chain(more).collect::<Vec<_>>().join(", ")
}

/// A path on one line, whatever its name holds.
fn shown(path: &Path) -> String {
    path.to_string_lossy().replace('\n', "\\n")
}

fn io_error(error: std::io::Error) -> ToolError {
    ToolError::new(
        format!("cannot use a temporary file for git: {error}"),
        "check that the temporary folder is writable and has room",
    )
}
