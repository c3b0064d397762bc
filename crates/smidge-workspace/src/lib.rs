//! The user's files: paths, edits, trials and undo.
//!
//! A [`Workspace`] confines every path to one folder. Files change only through a [`Trial`], which
//! is journalled first and taken back unless it is kept.

mod change;
pub mod dependencies;
pub mod edit;
mod error;
pub mod history;
pub mod patch;
mod programs;
pub mod secrets;
mod touch;
mod trial;
mod unmerged;
mod workspace;

pub use change::{Change, Moves};
pub use error::{At, Error, Result};
pub use programs::search_path_outside;
pub use touch::{Touch, Witness};
pub use trial::Trial;
pub use unmerged::Unmerged;
pub use workspace::{Lock, MAX_FILE_BYTES, Workspace, folder_name, hex_digest, lock};
