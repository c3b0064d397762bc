//! Understanding code: symbols, search, test output and suspects. Nothing here needs a model.
//!
//! A [`Language`] finds the [`Symbol`]s and [`Reference`]s in a file's bytes. A [`TestReport`] reads
//! a test run's output, and [`suspects()`] ranks the functions that may be to blame.

pub mod command;
mod files;
mod gate;
pub mod grep;
pub mod index;
mod language;
mod lookup;
pub mod merge;
mod names;
pub mod new_test;
mod program;
pub mod project;
mod report;
mod suspects;
mod usual;

pub use files::{MAX_SOURCE_BYTES, is_hand_written, is_installed, is_test_path, source_paths};
pub use gate::{Unparsable, check_edit, check_syntax};
pub use language::{
    Kind, Language, Reference, Retyping, RunsAfter, ShellStep, Statement, Symbol, SyntaxError,
    Token, adds_dead_code, highlight, retyping, shell_steps, unknown_name,
};
pub use lookup::{Definition, Lookup, Mention, lookup};
pub use names::code_names;
pub use report::{
    Breakage, Counts, Coverage, Frame, Probe, TestReport, breakage, focused_command,
    widened_command, without_colour, without_launcher,
};
pub use suspects::{Suspect, is_unfinished_body, suspects};
pub use usual::usual_test_command;
