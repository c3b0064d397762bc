//! Gradle writes locks and logs all over its home folder, so it gets one of its own.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::toolchains;
use super::view::{Access, View, real};

/// What it downloads and then only reads, each with the depth at which its locks lie.
const DOWNLOADS: [(&str, usize); 2] = [("wrapper/dists", 2), ("jdks", 0)];

/// The variables that lead it there, and to the dependencies that the user has fetched.
pub(super) fn variables(view: &View) -> Vec<(&'static str, PathBuf)> {
    let (usual, own) =
        (toolchains::gradle_home(&view.places.home), view.places.cache.join("gradle"));
    if *view.access(&real(&usual)) == Access::Write {
        return Vec::new();
    }
    if view.places.root.ancestors().any(|folder| folder.join("gradlew").exists()) {
        DOWNLOADS
            .iter()
            .for_each(|(name, depth)| mirror(&usual.join(name), &own.join(name), *depth));
    }
    let fetched = Some(usual.join("caches")).filter(|it| it.join("modules-2").exists());
    [("GRADLE_USER_HOME", own)]
        .into_iter()
        .chain(fetched.map(|it| ("GRADLE_RO_DEP_CACHE", it)))
        .collect()
}

/// Makes folders as far as `depth`, and links below that. What fails here, Gradle reports.
fn mirror(from: &Path, to: &Path, depth: usize) {
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if depth > 0 {
            mirror(&source, &target, depth - 1);
        } else if source.extension().is_none_or(|it| it != "lck" && it != "lock") {
            drop(fs::create_dir_all(to).and_then(|()| symlink(source, target)));
        }
    }
}
