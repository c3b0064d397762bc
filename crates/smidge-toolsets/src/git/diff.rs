//! Diffs that fit a small window: every file's totals, and a fair share of each one's lines.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::Deserialize;
use smidge_tools::{Action, Effect, Tool, Workbench, take_lines};

use super::history::ONE_LINE;
use super::repository::{Call, Git, fields, path};
use super::status::{Kind, State};
use super::{Result, locate, shown, some_of};

/// With less room than this for each, the files are only listed.
const MIN_SHARE_BYTES: usize = 300;
/// A file with more changed lines is only listed.
const MAX_LINES: usize = 100_000;

pub(super) struct Diff;

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct DiffArgs {
    path: Option<String>,
    staged: Option<bool>,
    since: Option<String>,
    commit: Option<String>,
}

impl Tool for Diff {
    const NAME: &str = "git_diff";
    const DESCRIPTION: &str =
        "Show the uncommitted changes, all changes since a revision, or those of one commit";
    type Args = DiffArgs;

    fn prepare<'a>(&'a self, args: DiffArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        let start = locate(args.path.as_deref().unwrap_or_default(), workbench)?;
        Ok(Action::new(Effect::Read(start.clone()), async move {
            let git = Git::open(workbench).await?;
            let comparison = Comparison::of(&git, &args).await?;
            let mut parts = Vec::new();
            if let Some(commit) = &comparison.commit {
                parts.push(git.call("log -1").args(ONE_LINE).args([commit, "--"]).line().await?);
            }
            let shows_files = comparison.commit.is_none() && !comparison.is_staged;
            let mut diffs = Vec::from_iter(comparison.show(&start, workbench).await?);
            for module in git.submodules(workbench).await?.iter().filter(|_| shows_files) {
                let whole = module.submodule.starts_with(&start).then_some(Path::new(""));
                if let Some(inside) = start.strip_prefix(&module.submodule).ok().or(whole) {
                    let comparison = Comparison::of(module, &DiffArgs::default()).await?;
                    diffs.extend(comparison.show(inside, workbench).await?);
                }
            }
            parts.push(if diffs.is_empty() { "No changes.".into() } else { diffs.join("\n") });
            if shows_files {
                parts.extend(untracked(&git, &start).await?);
            }
            Ok(parts.join("\n"))
        }))
    }
}

struct Comparison<'a> {
    git: &'a Git,
    base: String,
    /// The other side, if that is not the index or the files.
    commit: Option<String>,
    is_staged: bool,
}

struct File {
    /// Relative to the workspace.
    path: PathBuf,
    /// Added and removed lines, unless it is binary.
    counts: Option<(usize, usize)>,
}

impl<'a> Comparison<'a> {
    async fn of(git: &'a Git, args: &DiffArgs) -> Result<Self> {
        let (commit, since) = (git.revision(&args.commit).await?, git.revision(&args.since).await?);
        let base = match (since, &commit) {
            (Some(since), _) => Some(since),
            (None, Some(commit)) => git.commit(&format!("{commit}^")).await,
            (None, None) => git.commit("HEAD").await,
        };
        Ok(Self { git, base: git.base(base).await?, commit, is_staged: args.staged == Some(true) })
    }

    /// A rename would show a hidden file's lines under its new name.
    fn call(&self, format: &str) -> Call<'a> {
        let command = match self.commit {
            Some(_) => "diff-tree -r",
            None if self.is_staged => "diff-index --cached",
            None => "diff-index",
        };
        let options = "--no-renames --no-ext-diff --no-textconv --ignore-submodules=dirty";
        self.git.call(&format!("{command} {options} {format}")).arg(&self.base).args(&self.commit)
    }

    async fn files(&self, start: &Path) -> Result<Vec<File>> {
        let file = |record: &[u8]| {
            let mut parts = record.splitn_str(3, "\t");
            let mut count = || parts.next()?.to_str().ok()?.parse().ok();
            let (added, removed) = (count(), count());
            let path = self.git.submodule.join(self.git.local(path(parts.next()?)));
            Some(File { path, counts: added.zip(removed) })
        };
        let listing = self.call("--numstat -z").within(start).bytes().await?;
        Ok(fields(&listing).filter_map(file).collect())
    }

    async fn show(&self, start: &Path, workbench: &Workbench<'_>) -> Result<Option<String>> {
        let (files, mut room) = (self.files(start).await?, workbench.output_bytes());
        if files.is_empty() {
            return Ok(None);
        }
        if files.len() > 1 && room / files.len() < MIN_SHARE_BYTES {
            let (listed, count) = take_lines(files.iter().map(File::headline), room);
            let more = files.len() - count;
            let more = if more > 0 { format!("{more} more files; ") } else { String::new() };
            return Ok(Some(format!("{listed}[{more}for the lines, use git_diff with a path]")));
        }
        // Small files go first, and leave what they do not need to the large ones.
        let mut order: Vec<_> = (0..files.len()).collect();
        order.sort_by_key(|&index| files[index].lines());
        let mut sections = vec![String::new(); files.len()];
        for (done, index) in order.into_iter().enumerate() {
            let file = &files[index];
            // A path stands for a folder of that name too.
            let is_hidden =
                |other: &File| other.path.starts_with(&file.path) && workbench.hides(&other.path);
            let body = match () {
                () if files.iter().any(is_hidden) => "[its content is not shown]".to_owned(),
                () if file.lines() > MAX_LINES => "[too large to show]".to_owned(),
                () => self.hunks(file, room / (files.len() - done), workbench).await?,
            };
            sections[index] = format!("{}\n{body}", file.headline()).trim_end().to_owned();
            room = room.saturating_sub(sections[index].len());
        }
        Ok(Some(sections.join("\n")))
    }

    async fn hunks(&self, file: &File, room: usize, workbench: &Workbench<'_>) -> Result<String> {
        let path = file.path.strip_prefix(&self.git.submodule).unwrap_or(&file.path);
        let patch = workbench.redact(&self.call("-p -U2").within(path).text().await?);
        let is_header = |line: &&str| !line.starts_with("@@");
        let remarks = patch.lines().take_while(is_header).filter(|line| line.contains(" mode "));
        let lines: Vec<_> = remarks.chain(patch.lines().skip_while(is_header)).collect();
        let (text, count) = take_lines(lines.iter().map(|&line| line.to_owned()), room);
        Ok(match lines.len() - count {
            0 => text,
            more => {
                format!("{text}[{more} more lines; use git_diff with this path, or read the file]")
            }
        })
    }
}

impl File {
    fn lines(&self) -> usize {
        self.counts.map_or(0, |(added, removed)| added + removed)
    }

    fn headline(&self) -> String {
        let counts = self.counts.map(|(added, removed)| format!("+{added} -{removed}"));
        format!("{} ({})", shown(&self.path), counts.as_deref().unwrap_or("binary"))
    }
}

async fn untracked(git: &Git, start: &Path) -> Result<Option<String>> {
    let state = State::read(git, "normal").await?;
    let paths = state.entries.iter().filter(|entry| entry.kind == Kind::Untracked);
    let paths = paths.map(|entry| git.local(&entry.path));
    let names: Vec<_> = paths
        .filter(|path| path.starts_with(start) || start.starts_with(path))
        .map(shown)
        .collect();
    Ok((!names.is_empty()).then(|| format!("Untracked: {}", some_of(names.into_iter()))))
}
