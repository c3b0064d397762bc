//! Who changed what: the log and blame, a line for each commit.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;
use smidge_tools::{Action, Effect, Tool, ToolError, Workbench, listing, take_lines};

use super::repository::Git;
use super::{Result, locate, shown, some_of};

/// A commit on one line.
pub(super) const ONE_LINE: [&str; 2] = ["--date=short", "--format=%h %ad %aN: %s"];
const USUAL_COUNT: usize = 10;
/// More than any result holds.
const MAX_COUNT: usize = 1000;

pub(super) struct Log;

#[derive(Deserialize, JsonSchema)]
pub(super) struct LogArgs {
    path: Option<String>,
    count: Option<usize>,
    since: Option<String>,
    until: Option<String>,
}

impl Tool for Log {
    const NAME: &str = "git_log";
    const DESCRIPTION: &str = "List the latest commits, or those that changed a path";
    type Args = LogArgs;

    fn prepare<'a>(&'a self, args: LogArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        let path = locate(args.path.as_deref().unwrap_or_default(), workbench)?;
        Ok(Action::new(Effect::Read(path.clone()), async move {
            let git = Git::open(workbench).await?;
            let Some(head) = git.commit("HEAD").await else {
                return Ok("There is no commit yet.".into());
            };
            let last = git.revision(&args.until).await?.unwrap_or(head);
            let before = git.revision(&args.since).await?.map(|it| format!("^{it}"));
            let usual = if before.is_some() { MAX_COUNT } else { USUAL_COUNT };
            let count = args.count.unwrap_or(usual).clamp(1, MAX_COUNT);
            let follow = workbench.workspace().root().join(&path).is_file().then_some("--follow");
            let call = git
                .call("log -n")
                .arg(count.to_string())
                .args(ONE_LINE)
                .args(follow)
                .arg(last)
                .args(before);
            // Any path would leave out merges and empty commits.
            let is_whole = git.scope.join(&path).as_os_str().is_empty();
            let call = if is_whole { call.arg("--") } else { call.within(&path) };
            let log = workbench.redact(&call.text().await?);
            let lines = log.lines().map(String::from);
            Ok(listing(lines, log.lines().count(), workbench.output_bytes(), "name a path"))
        }))
    }
}

pub(super) struct Blame;

#[derive(Deserialize, JsonSchema)]
pub(super) struct BlameArgs {
    path: String,
    start: Option<usize>,
    end: Option<usize>,
}

impl Tool for Blame {
    const NAME: &str = "git_blame";
    const DESCRIPTION: &str = "Show who last changed a file's lines";
    type Args = BlameArgs;

    fn prepare<'a>(&'a self, args: BlameArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        let path = workbench.workspace().resolve(&args.path)?;
        let start = args.start.unwrap_or(1).max(1);
        if args.end.is_some_and(|end| end < start) {
            return Err(ToolError::new("end is before start", "swap them"));
        }
        let end = args.end.map(|end| end.to_string()).unwrap_or_default();
        let range =
            (args.start.is_some() || args.end.is_some()).then(|| format!("-L{start},{end}"));
        Ok(Action::new(Effect::Read(path.clone()), async move {
            let git = Git::open(workbench).await?;
            // git quotes a line of the ignore file that it cannot read, and that could be any file.
            let call = git.call("blame --incremental --no-textconv --no-ignore-revs-file");
            let blame = call.args(range).within(&path).text().await?;
            let lines = describe(&git, spans(&blame)).await?;
            let (text, count) =
                take_lines(lines.iter().map(|it| workbench.redact(it)), workbench.output_bytes());
            Ok(match lines.len() - count {
                _ if lines.is_empty() => format!("{} is empty.", shown(&path)),
                0 => text.trim_end().to_owned(),
                more => format!("{text}[{more} older commits; give start and end]"),
            })
        }))
    }
}

/// Each commit's runs of lines, as their first and last numbers.
fn spans(blame: &str) -> HashMap<&str, Vec<(usize, usize)>> {
    let mut spans = HashMap::<_, Vec<_>>::new();
    for line in blame.lines() {
        if let [id, _, first, count] = line.split(' ').collect::<Vec<_>>()[..]
            && id.bytes().all(|byte| byte.is_ascii_hexdigit())
            && let (Ok(first), Ok(count)) = (first.parse::<usize>(), count.parse::<usize>())
        {
            spans.entry(id).or_default().push((first, first + count - 1));
        }
    }
    spans.values_mut().for_each(|spans| spans.sort_unstable());
    spans
}

/// A line for each commit, newest first.
async fn describe(git: &Git, mut spans: HashMap<&str, Vec<(usize, usize)>>) -> Result<Vec<String>> {
    let numbers = |spans: &[(usize, usize)]| {
        let span = |&(first, last): &(usize, usize)| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        };
        some_of(spans.iter().map(span))
    };
    let uncommitted = spans.extract_if(|id, _| id.bytes().all(|digit| digit == b'0'));
    let mut lines: Vec<_> = uncommitted
        .map(|(_, spans)| format!("not committed (lines {})", numbers(&spans)))
        .collect();
    if spans.is_empty() {
        return Ok(lines);
    }
    let ids: String = spans.keys().map(|id| format!("{id}\n")).collect();
    let [date, format] = ONE_LINE;
    let call = git.call("log --no-walk --stdin").arg(date).arg(format.replacen("%h", "%H %h", 1));
    let log = call.input(ids).text().await?;
    lines.extend(log.lines().filter_map(|line| {
        let (id, commit) = line.split_once(' ')?;
        Some(format!("{commit} (lines {})", numbers(spans.get(id)?)))
    }));
    Ok(lines)
}
