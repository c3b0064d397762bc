//! The real binary, in scratch folders.

mod acp;
#[cfg(feature = "embedded")]
mod architectures;
mod bench;
mod commands;
#[cfg(feature = "embedded")]
mod embedded;
mod install;
mod interruptions;
mod links;
mod mcp;
#[path = "../../../../tests/needs.rs"]
mod needs;
mod outside;
mod patches;
mod scene;
mod scripts;
mod sessions;
mod stored;
mod suites;
mod tasks;
mod terminal;
