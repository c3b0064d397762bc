//! Files, trials and undo, each in a scratch folder.

mod project;
mod undo;
