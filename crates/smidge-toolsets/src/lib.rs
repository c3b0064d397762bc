//! Tools that reach beyond the workspace's files. Each set costs no tokens until it is asked for.

mod git;
mod guiding;
mod images;
mod mcp;
mod python;
mod sql;
mod ssh;
mod web;

use std::path::{Path, PathBuf};

use smidge_tools::Registry;

pub use git::uncommitted;

/// The built-in tools and every toolset of this crate.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    git::register(&mut registry);
    python::register(&mut registry);
    sql::register(&mut registry);
    ssh::register(&mut registry);
    web::register(&mut registry);
    images::register(&mut registry);
    mcp::register(&mut registry);
    registry
}

/// A path from the settings, which starts at `folder` or at `~`.
fn locate(path: impl AsRef<Path>, folder: &Path) -> PathBuf {
    match path.as_ref().strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => folder.join(path),
    }
}
