//! Tools that reach beyond the workspace's files. Each set costs no tokens until it is asked for.

mod git;
mod guiding;
#[cfg(feature = "images")]
mod images;
#[cfg(feature = "mcp")]
mod mcp;
mod python;
#[cfg(feature = "sql")]
mod sql;
mod ssh;
#[cfg(feature = "web")]
mod web;

#[cfg(any(feature = "sql", feature = "mcp"))]
use std::path::{Path, PathBuf};

use smidge_tools::Registry;

pub use git::uncommitted;

/// The built-in tools and every toolset that this crate was built with.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    git::register(&mut registry);
    python::register(&mut registry);
    #[cfg(feature = "sql")]
    sql::register(&mut registry);
    ssh::register(&mut registry);
    #[cfg(feature = "web")]
    web::register(&mut registry);
    #[cfg(feature = "images")]
    images::register(&mut registry);
    #[cfg(feature = "mcp")]
    mcp::register(&mut registry);
    registry
}

/// A path from the settings, which starts at `folder` or at `~`.
#[cfg(any(feature = "sql", feature = "mcp"))]
fn locate(path: impl AsRef<Path>, folder: &Path) -> PathBuf {
    match path.as_ref().strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => folder.join(path),
    }
}
