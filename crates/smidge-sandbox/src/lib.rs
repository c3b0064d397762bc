//! Runs commands so that none can hang, flood, outlive smidge or reach beyond the workspace.
//!
//! A [`Shell`] runs each [`Command`] under a [`Policy`], and reports what was refused as [`Denial`]s.

mod process;
mod sandbox;
mod stage;

pub use process::{
    Command, Companion, Console, Ending, Phase, Printed, Ran, Shell, Status, Viewer, shell_program,
};
pub use sandbox::*;
pub use stage::{NoStage, Resident, Series};
