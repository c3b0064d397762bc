//! The user's files and processes: paths, edits, trials and commands.
//!
//! A [`Workspace`] confines every path to one folder. Files change only through a [`Trial`], which
//! is journalled first and taken back unless it is kept. Commands run through a [`Shell`].

mod change;
mod dependencies;
pub mod edit;
mod error;
pub mod history;
pub mod patch;
mod process;
pub mod sandbox;
pub mod secrets;
mod touch;
mod trial;
mod workspace;

pub use change::{Change, Moves};
pub use error::{Error, Result};
pub use process::{
    Command, Companion, Console, Ending, Phase, Printed, Ran, Shell, Status, Viewer,
};
pub use touch::{Touch, Witness};
pub use trial::Trial;
pub use workspace::{Lock, MAX_FILE_BYTES, Workspace, hex_digest};
