//! A merge that is under way: what git has failed to merge, and what has been staged since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use bstr::ByteSlice;

use crate::Workspace;
use crate::programs::plain_git;

pub struct Unmerged {
    pub path: PathBuf,
    /// What both sides began with. `None` if one of them has no such file any more.
    pub base: Option<Vec<u8>>,
}

impl Workspace {
    pub fn unmerged(&self) -> Vec<Unmerged> {
        let git = |words: &[&str]| self.ask_git(words);
        let mut stages = BTreeMap::<_, BTreeMap<_, _>>::new();
        let listing = git(&["ls-files", "--unmerged", "-z"]);
        for (entry, path) in listing.split_str("\0").filter_map(|it| it.split_once_str("\t")) {
            if let [_, id, stage] = entry.split_str(" ").collect::<Vec<_>>()[..] {
                stages
                    .entry(path.to_path_lossy().into_owned())
                    .or_default()
                    .insert(stage[0], id.to_str_lossy());
            }
        }
        let unmerged = stages.into_iter().map(|(path, ids)| {
            let base =
                || ids.get(&b'1').map(|id| git(&["cat-file", "blob", id])).unwrap_or_default();
            Unmerged { path, base: (ids.contains_key(&b'2') && ids.contains_key(&b'3')).then(base) }
        });
        unmerged.collect()
    }

    /// The staged files that are neither side's, each with its lines that neither has.
    pub fn staged_anew(&self) -> Vec<(PathBuf, String)> {
        let text = |words: &[&str]| String::from_utf8_lossy(&self.ask_git(words)).into_owned();
        let mut sides = vec!["HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD"];
        sides.retain(|side| !text(&["rev-parse", "-q", "--verify", side]).is_empty());
        let differing = |side: &&str| -> BTreeSet<_> {
            let names = text(&[
                "diff-index",
                "--cached",
                "--relative",
                "--name-only",
                "--diff-filter=d",
                "-z",
                side,
            ]);
            names.split_terminator('\0').map(String::from).collect()
        };
        let paths = sides.iter().map(differing).reduce(|a, b| &a & &b).unwrap_or_default();
        let anew = |path: String| {
            let version = |side: &&str| text(&["cat-file", "blob", &format!("{side}:./{path}")]);
            let (known, staged) =
                (sides.iter().map(version).collect::<Vec<_>>().join("\n"), version(&""));
            let known: BTreeSet<_> = known.lines().collect();
            let lines: Vec<_> = staged.lines().filter(|line| !known.contains(line)).collect();
            (PathBuf::from(&path), lines.join("\n"))
        };
        paths.into_iter().map(anew).collect()
    }

    fn ask_git(&self, words: &[&str]) -> Vec<u8> {
        let output = plain_git(self.root(), self.root()).args(words).output();
        output.map(|it| it.stdout).unwrap_or_default()
    }
}
