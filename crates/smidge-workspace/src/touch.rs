//! How a running command tells the undo history which changes are its own, and not the user's.

use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Touch {
    /// The command is about to write, create, remove, rename or change the mode of this path,
    /// relative to the workspace's root. Renaming a folder touches all that is in it.
    Path(PathBuf),
    /// The command's writes cannot be observed, so any change may be its own.
    Unknown,
}

/// Called before the write takes effect, from any thread.
pub type Witness = Arc<dyn Fn(Touch) + Send + Sync>;
