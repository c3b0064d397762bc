//! What changed lately, by git and by modification times.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use rayon::prelude::*;
use smidge_workspace::Workspace;

use super::corpus::{Corpus, Id};
use crate::program;

/// A checkout or copy writes all its files within about this time.
const ONE_COPY: Duration = Duration::from_secs(60);
const MAX_TOUCHED: usize = 10;
const REVISIONS: [&str; 2] = ["HEAD", "HEAD~1"];

/// The newest of the files that were written well after most others.
pub(super) fn touched(workspace: &Workspace, paths: &[PathBuf]) -> Vec<PathBuf> {
    let modified = |path| workspace.root().join(path).metadata().and_then(|it| it.modified()).ok();
    let mut times: Vec<(SystemTime, _)> =
        paths.par_iter().filter_map(|path| Some((modified(path)?, path))).collect();
    times.sort_by(|a, b| b.cmp(a));
    let Some(&(median, _)) = times.get(times.len() / 2) else { return Vec::new() };
    let newer = times.iter().take_while(|(time, _)| *time > median + ONE_COPY);
    newer.take(MAX_TOUCHED).map(|(_, path)| (*path).clone()).collect()
}

/// For those of `ids` whose text changed lately: 0 if since the last commit, 1 if in it.
pub(super) fn commits_since_change(
    workspace: &Workspace,
    corpus: &Corpus,
    ids: &[Id],
) -> HashMap<Id, usize> {
    let mut paths: Vec<_> = ids.iter().map(|id| corpus.file_of(*id).path.as_path()).collect();
    paths.sort();
    paths.dedup();
    let versions = committed(workspace, &paths).unwrap_or_default();
    let age = |id: &Id| {
        let (file, symbol) = (corpus.file_of(*id), &corpus.units[*id].symbol);
        let text = file.source[symbol.range.clone()].replace("\r\n", "\n");
        let age = versions.iter().position(|files| {
            files.get(file.path.as_path()).is_none_or(|old| !old.contains_str(&text))
        });
        Some((*id, age?))
    };
    ids.iter().filter_map(age).collect()
}

/// The files' contents in each of the [`REVISIONS`] that has the workspace's folder.
///
/// `git diff` and `git status` would run the repository's filters and monitors. `cat-file` runs
/// none, and with no protocol allowed it cannot fetch either.
fn committed<'p>(
    workspace: &Workspace,
    paths: &[&'p Path],
) -> Option<Vec<HashMap<&'p Path, Vec<u8>>>> {
    let paths: Vec<_> =
        paths.iter().filter_map(|it| it.to_str()).filter(|it| !it.contains('\n')).collect();
    let requests = REVISIONS.iter().flat_map(|revision| {
        [""].iter().chain(&paths).map(move |path| format!("{revision}:./{path}\n"))
    });
    let mut git = program::installed(workspace, "git")?;
    git.arg("-C").arg(workspace.root()).env("GIT_ALLOW_PROTOCOL", "").env("GIT_NO_LAZY_FETCH", "1");
    git.args(["-c", "core.fsmonitor=false", "--no-pager", "cat-file", "--batch=%(objectsize)"]);
    let answer = program::ask(&mut git, requests.collect::<String>().as_bytes())?;

    let mut rest = Some(&answer.output[..]).filter(|_| answer.succeeded)?;
    let mut next_object = || {
        let header;
        (header, rest) = rest.split_once_str("\n")?;
        let object;
        (object, rest) = rest.split_at_checked(header.to_str().ok()?.parse::<usize>().ok()? + 1)?;
        Some(object.replace("\r\n", "\n"))
    };
    let mut versions = Vec::new();
    while versions.len() < REVISIONS.len() && next_object().is_some() {
        versions.push(
            paths.iter().filter_map(|path| Some((Path::new(*path), next_object()?))).collect(),
        );
    }
    Some(versions)
}
