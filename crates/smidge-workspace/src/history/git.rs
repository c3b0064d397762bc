//! git's own state as undo sees it: HEAD, the refs, the stash, the index, and a merge or the like
//! that is under way.
//!
//! It is read and written through git, whose files change without a change of meaning, and which
//! refuses a ref whose commit has since been pruned.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use bstr::{BStr, BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::report::{Action, Conflict, Reason, Restored};
use super::state::{as_key, as_path};
use crate::programs::plain_git;
use crate::secrets::is_secret;

const HEAD: &str = "HEAD";
const STASH: &str = "refs/stash";
/// Before the path of a file in the index.
const INDEX: &str = "index/";
/// How the files and folders begin in which git keeps an operation that is under way.
const UNDER_WAY: [&str; 8] = [
    "BISECT_",
    "CHERRY_PICK_HEAD",
    "MERGE_",
    "REBASE_HEAD",
    "REVERT_HEAD",
    "SQUASH_MSG",
    "rebase-",
    "sequencer",
];

/// By the name that each has, or would have, in git's folder.
pub(super) type Parts = BTreeMap<BString, BString>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct GitStep {
    part: BString,
    before: Option<BString>,
    after: Option<BString>,
}

pub(super) struct Repository {
    root: PathBuf,
    top: PathBuf,
    own: PathBuf,
}

impl Repository {
    pub(super) fn around(root: &Path) -> Option<Self> {
        let top = root.ancestors().find(|folder| folder.join(".git").exists())?;
        let mut repository = Self { root: root.into(), top: top.into(), own: PathBuf::new() };
        let own = repository.run(&["rev-parse", "--absolute-git-dir"], b"").ok()?;
        repository.own = as_path(own.strip_suffix(b"\n")?).into();
        Some(repository)
    }

    pub(super) fn read(&self) -> io::Result<Parts> {
        let mut parts = Parts::new();
        let format = "--format=%(refname) %(objectname) %(symref)";
        for line in self.run(&["for-each-ref", format], b"")?.lines() {
            // What a remote has is no work of ours.
            if let [name, id] =
                line.split_str(" ").filter(|it| !it.is_empty()).collect::<Vec<_>>()[..]
                && !name.starts_with(b"refs/remotes/")
            {
                parts.insert(name.into(), id.into());
            }
        }
        if let Some(stash) = parts.get_mut(STASH.as_bytes()) {
            *stash = self
                .run(&["log", "-g", "--no-show-signature", "--format=%H %gs", STASH, "--"], b"")?;
        }
        let head = (self.run(&["symbolic-ref", "-q", HEAD], b""))
            .or_else(|_| self.run(&["rev-parse", HEAD], b""))?;
        parts.insert(HEAD.into(), head.trim_ascii_end().into());
        for entry in
            self.run(&["ls-files", "--stage", "-z"], b"")?.split_inclusive(|&byte| byte == 0)
        {
            if let Some((_, path)) = entry[..entry.len() - 1].split_once_str("\t") {
                let part = [INDEX.as_bytes(), path].concat();
                parts.entry(part.into()).or_default().extend(entry);
            }
        }
        let entries = fs::read_dir(&self.own)?.flatten();
        for start in entries.filter(|it| is_under_way(as_key(it.file_name().as_ref()))) {
            let files =
                ignore::WalkBuilder::new(start.path()).standard_filters(false).build().flatten();
            for file in files.filter(|it| it.file_type().is_some_and(|it| it.is_file())) {
                let name = file.path().strip_prefix(&self.own).map_err(io::Error::other)?;
                parts.insert(as_key(name).into(), fs::read(file.path())?.into());
            }
        }
        Ok(parts)
    }

    /// Takes the secret files that have entered the index since `then` out again, and names them.
    pub(super) fn unstage_secrets(&self, then: &Parts) -> io::Result<Vec<PathBuf>> {
        let path =
            |step: &GitStep| Some(as_path(step.part.strip_prefix(INDEX.as_bytes())?).to_owned());
        let mut added = steps_between(then, &self.read()?);
        added.retain(|it| {
            it.before.is_none() && path(it).is_some_and(|it| is_secret(&self.top.join(it)))
        });
        self.take_back(&added)?;
        Ok(added.iter().filter_map(path).collect())
    }

    /// The index goes first, since it is what another git is likeliest to have locked.
    fn take_back(&self, steps: &[GitStep]) -> io::Result<()> {
        let (mut index, mut refs, mut others) = (Vec::<u8>::new(), Vec::<u8>::new(), Vec::new());
        for step @ GitStep { part, before, after } in steps {
            if let Some(path) = part.strip_prefix(INDEX.as_bytes()) {
                // Mode 0 removes every stage of the path, but still needs an id.
                let id = after.as_ref().and_then(|it| it.split_str(" ").nth(1));
                index
                    .extend(id.into_iter().flat_map(|id| [b"0 ", id, b"\t", path, b"\0"].concat()));
                index.extend(before.iter().flat_map(|it| it.iter()));
            } else if part.starts_with(b"refs/") && part != STASH {
                refs.extend(match before {
                    Some(id) => [b"update ", &part[..], b" ", id, b"\n"].concat(),
                    None => [b"delete ", &part[..], b"\n"].concat(),
                });
            } else {
                others.push(step);
            }
        }
        if !index.is_empty() {
            self.run(&["update-index", "-z", "--index-info"], &index)?;
        }
        self.run(&["update-ref", "-m", "smidge undo", "--no-deref", "--stdin"], &refs)?;
        others.into_iter().try_for_each(|step| self.set(step.part.as_bstr(), step.before.as_ref()))
    }

    fn set(&self, part: &BStr, value: Option<&BString>) -> io::Result<()> {
        let text = value.map(|it| it.to_str_lossy()).unwrap_or_default();
        let git = |words: &[&str]| self.run(words, b"").map(drop);
        let file = self.own.join(as_path(part));
        match value {
            _ if part == HEAD && text.starts_with("refs/") => git(&["symbolic-ref", HEAD, &text]),
            _ if part == HEAD => git(&["update-ref", "--no-deref", HEAD, &text]),
            _ if part == STASH => {
                let entries: Vec<_> =
                    text.lines().rev().filter_map(|it| it.split_once(' ')).collect();
                entries.iter().try_for_each(|(id, _)| git(&["cat-file", "commit", id]))?;
                git(&["update-ref", "-d", STASH])?;
                let store =
                    |(id, label)| git(&["update-ref", "--create-reflog", "-m", label, STASH, id]);
                entries.into_iter().try_for_each(store)
            }
            Some(bytes) => {
                fs::create_dir_all(file.with_file_name("")).and_then(|()| fs::write(file, bytes))
            }
            // To git, even an empty folder is a rebase.
            None => fs::remove_file(&file).map(|()| drop(fs::remove_dir(file.with_file_name("")))),
        }
    }

    fn run(&self, words: &[&str], input: &[u8]) -> io::Result<BString> {
        let mut git = plain_git(&self.root, &self.top);
        git.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = git.spawn()?;
        // If git has given up early, its complaint says why.
        drop(child.stdin.take().map(|mut pipe| pipe.write_all(input)));
        let output = child.wait_with_output()?;
        let complaint = output.stderr.lines().next().unwrap_or_default().to_str_lossy();
        match output.status.success() {
            true => Ok(output.stdout.into()),
            false => Err(io::Error::other(format!("git {} failed: {complaint}", words[0]))),
        }
    }
}

fn is_under_way(name: &[u8]) -> bool {
    UNDER_WAY.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// If anything differs, HEAD and its branch are among the steps, since the rest means little
/// once they have moved.
pub(super) fn steps_between(then: &Parts, now: &Parts) -> Vec<GitStep> {
    let is_anchor = |part: &BString| part == HEAD || now.get(HEAD.as_bytes()) == Some(part);
    let has_changed = then != now;
    let parts: BTreeSet<_> = then.keys().chain(now.keys()).filter(|_| has_changed).collect();
    (parts.into_iter())
        .filter(|part| then.get(*part) != now.get(*part) || is_anchor(part))
        .map(|part| GitStep {
            part: part.clone(),
            before: then.get(part).cloned(),
            after: now.get(part).cloned(),
        })
        .collect()
}

/// What some steps add up to, and whether the user has been at one of their parts in between.
#[derive(Default)]
pub(super) struct GitChange {
    steps: Vec<GitStep>,
    is_mixed: bool,
}

impl GitChange {
    pub(super) fn of<'a>(steps: impl IntoIterator<Item = &'a GitStep>) -> Self {
        let (mut parts, mut is_mixed) = (BTreeMap::<_, GitStep>::new(), false);
        for step in steps {
            let known =
                parts.entry(&step.part).and_modify(|it| is_mixed |= it.after != step.before);
            known.or_insert_with(|| step.clone()).after.clone_from(&step.after);
        }
        Self { steps: parts.into_values().collect(), is_mixed }
    }

    pub(super) fn switches(&self) -> bool {
        self.steps.iter().any(|it| it.part == HEAD && it.before != it.after)
    }

    /// For showing: the index is one path, and so is each folder of an operation.
    pub(super) fn paths(&self) -> BTreeSet<PathBuf> {
        let path = |GitStep { part, .. }: &GitStep| {
            let depth = if part.starts_with(b"refs/") { usize::MAX } else { 1 };
            Path::new(".git").iter().chain(as_path(part).iter().take(depth)).collect()
        };
        self.steps.iter().filter(|it| it.before != it.after).map(path).collect()
    }

    /// Takes back all of it or none, and gives `made` the steps that this took.
    pub(super) fn undo(
        &self,
        root: &Path,
        dry_run: bool,
        made: &mut Vec<GitStep>,
    ) -> Result<Vec<Restored>, Conflict> {
        let conflict = |reason| Conflict { path: ".git".into(), reason, earlier: None };
        let failure = |error: io::Error| conflict(Reason::Failed(error.to_string()));
        if self.paths().is_empty() {
            return Ok(Vec::new());
        }
        let repository = Repository::around(root).ok_or_else(|| conflict(Reason::ChangedSince))?;
        let now = repository.read().map_err(failure)?;
        let mut open = self.steps.clone();
        open.retain(|it| now.get(&it.part) != it.before.as_ref());
        if self.is_mixed || open.iter().any(|it| now.get(&it.part) != it.after.as_ref()) {
            return Err(conflict(Reason::ChangedSince));
        }
        if !dry_run {
            let result = repository.take_back(&open);
            *made = steps_between(&now, &repository.read().map_err(failure)?);
            result.map_err(failure)?;
        }
        let paths = Self::of(&open).paths().into_iter();
        Ok(paths.map(|path| Restored { path, action: Action::Reverted }).collect())
    }
}
