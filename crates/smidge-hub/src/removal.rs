//! Takes a file out of the cache without breaking any other.

use std::fs;
use std::path::{Path, PathBuf};

use smidge_protocol::Problem;

use crate::{Hub, unwritable};

impl Hub {
    /// Removes one of the [cached](Self::cached) files of `repo`, and returns the bytes that freed.
    ///
    /// Its blob stays while another file of the repository has the same content. The blob may
    /// itself be a link into the store that `hf` keeps for all repositories, which is left to `hf`.
    pub fn remove(&self, repo: &str, path: &Path) -> Result<u64, Problem> {
        let blobs = self.folder(repo).join("blobs");
        let blob = blob_of(path, &blobs);
        let freed = remove_one(path)?;
        let is_used = |blob: &PathBuf| {
            self.cached(repo).iter().any(|(_, other)| blob_of(other, &blobs).as_ref() == Some(blob))
        };
        blob.filter(|blob| !is_used(blob)).map_or(Ok(freed), |blob| remove_one(&blob))
    }
}

/// What `link` points to directly, if that is in `blobs`.
fn blob_of(link: &Path, blobs: &Path) -> Option<PathBuf> {
    let target = link.parent()?.join(fs::read_link(link).ok()?);
    let is_blob = target.parent()?.canonicalize().ok()? == blobs.canonicalize().ok()?;
    Some(blobs.join(target.file_name()?)).filter(|_| is_blob)
}

/// Removes a file or a link, if it is there, but never what a link points to. Returns the bytes
/// that freed.
pub fn remove_one(path: &Path) -> Result<u64, Problem> {
    let Ok(file) = path.symlink_metadata() else { return Ok(0) };
    fs::remove_file(path).map_err(|error| unwritable(path, error))?;
    Ok(if file.is_file() { file.len() } else { 0 })
}
