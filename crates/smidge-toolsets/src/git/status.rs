//! The state of the working tree.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::Deserialize;
use smidge_tools::{Action, Effect, Tool, Workbench, listing};

use super::repository::{Git, fields, path};
use super::{Result, shown};

/// A file as the index or a tree has it. The mode `000000` stands for no file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Version {
    pub mode: String,
    pub id: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Conflict,
    Modified,
    Added,
    Deleted,
    Untracked,
}

/// A path that differs from the last commit.
#[derive(Debug, Clone)]
pub(super) struct Entry {
    pub path: PathBuf,
    pub kind: Kind,
    pub staged: Option<Version>,
    /// The file differs from what the index has.
    pub is_unstaged: bool,
}

#[derive(Debug, Default)]
pub(super) struct State {
    /// `None` before the first commit.
    pub head: Option<String>,
    /// `None` if `HEAD` is detached.
    pub branch: Option<String>,
    upstream: String,
    distance: String,
    pub entries: Vec<Entry>,
}

impl State {
    /// `untracked` is git's `no`, `normal` (a line for a whole new folder) or `all`.
    pub(super) async fn read(git: &Git, untracked: &str) -> Result<Self> {
        // To look into a submodule's files, git would run under that repository's settings.
        let call =
            git.call("status --porcelain=v2 -z --branch --no-renames --ignore-submodules=dirty");
        let call = call.arg(format!("--untracked-files={untracked}")).within(Path::new(""));
        let mut state = Self::default();
        for record in fields(&call.bytes().await?) {
            let header = record.strip_prefix(b"# branch.").map(ByteSlice::to_str_lossy);
            match header.as_deref().and_then(|header| header.split_once(' ')) {
                Some(("oid", id)) if id != "(initial)" => state.head = Some(id.into()),
                Some(("head", name)) if name != "(detached)" => state.branch = Some(name.into()),
                Some(("upstream", name)) => state.upstream = name.into(),
                Some(("ab", counts)) => state.distance = counts.into(),
                _ => state.entries.extend(Entry::parse(record)),
            }
        }
        Ok(state)
    }

    pub(super) fn place(&self) -> String {
        match (&self.branch, &self.head) {
            (Some(branch), _) => format!("branch {branch}"),
            (None, head) => format!("no branch, at {:.8}", head.as_deref().unwrap_or_default()),
        }
    }

    fn headline(&self) -> String {
        let remark = match self.distance.trim_start_matches('+').split_once(" -") {
            _ if self.head.is_none() => ", with no commit yet".to_owned(),
            None => String::new(),
            Some(("0", "0")) => format!(", level with {}", self.upstream),
            Some((ahead, behind)) => {
                format!(", {ahead} ahead of {} and {behind} behind", self.upstream)
            }
        };
        format!("On {}{remark}.", self.place())
    }
}

impl Entry {
    fn parse(record: &[u8]) -> Option<Self> {
        let whole = |kind, name: &[u8]| Self {
            path: path(name).into(),
            kind,
            staged: None,
            is_unstaged: true,
        };
        match record.split_once_str(" ")? {
            (b"?", name) => Some(whole(Kind::Untracked, name)),
            (b"u", rest) => Some(whole(Kind::Conflict, rest.splitn_str(10, " ").nth(9)?)),
            (b"1", rest) => {
                let parts: Vec<_> = rest.splitn_str(8, " ").collect();
                let [&[index, file], _, _, mode, _, _, id, name] = parts[..] else { return None };
                let kind = match (index, file) {
                    (b'D', _) | (_, b'D') => Kind::Deleted,
                    (b'A', _) | (_, b'A') => Kind::Added,
                    _ => Kind::Modified,
                };
                let staged = (index != b'.').then(|| Version::new(mode, id));
                Some(Self { staged, is_unstaged: file != b'.', ..whole(kind, name) })
            }
            _ => None,
        }
    }

    fn describe(&self, git: &Git) -> String {
        let stage = match (&self.staged, self.is_unstaged) {
            (None, _) => "",
            (Some(_), true) => " (partly staged)",
            (Some(_), false) => " (staged)",
        };
        let kind = format!("{:?}", self.kind).to_lowercase();
        format!("{kind} {}{stage}", shown(&git.submodule.join(git.local(&self.path))))
    }
}

impl Version {
    pub(super) fn new(mode: &[u8], id: &[u8]) -> Self {
        Self { mode: mode.to_str_lossy().into(), id: id.to_str_lossy().into() }
    }
}

pub(super) struct Status;

#[derive(Deserialize, JsonSchema)]
pub(super) struct NoArgs {}

impl Tool for Status {
    const NAME: &str = "git_status";
    const DESCRIPTION: &str = "Show the branch and the changed files";
    type Args = NoArgs;

    fn prepare<'a>(&'a self, _: NoArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        Ok(Action::new(Effect::Read(PathBuf::new()), async move {
            let git = Git::open(workbench).await?;
            let mut state = State::read(&git, "normal").await?;
            let mut text = state.headline();
            text.extend(git.operation().map(|it| format!(" A {it} is in progress.")));
            state.entries.sort_by_key(|entry| entry.kind != Kind::Conflict);
            let mut lines: Vec<_> =
                state.entries.iter().map(|entry| entry.describe(&git)).collect();
            for module in git.submodules(workbench).await? {
                let entries = State::read(&module, "normal").await?.entries;
                lines.extend(entries.iter().map(|it| it.describe(&module) + ", in a submodule"));
            }
            if lines.is_empty() {
                return Ok(text + "\nNothing has changed.");
            }
            let advice = "use git_diff with a path";
            Ok(text
                + "\n"
                + &listing(lines.iter().cloned(), lines.len(), workbench.output_bytes(), advice))
        }))
    }
}
