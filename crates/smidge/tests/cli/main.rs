//! The real binary, in scratch folders.

mod bench;
mod commands;
#[cfg(feature = "embedded")]
mod embedded;
mod interruptions;
mod scene;
mod sessions;
mod tasks;
