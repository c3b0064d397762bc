//! The six tools that every prompt offers. Arguments that their schemas skip are for harness packs.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smidge_code::grep;
use smidge_workspace::{At, Change, edit};

use crate::clip::{listing, take_lines};
use crate::search::{Search, nothing_found};
use crate::{Action, CORE_TOOLSET, Effect, Registry, Tool, ToolError, Workbench};

pub(crate) const NAMES: [&str; 6] =
    [Read::NAME, Write::NAME, Edit::NAME, Search::NAME, List::NAME, Shell::NAME];

/// Arguments that the prompt's schemas leave out, since a slow model would pay for them in every task.
pub(crate) const OPTIONS: [(&str, &str); 7] = [
    (Read::NAME, "numbered"),
    (Edit::NAME, "all"),
    (Search::NAME, "glob"),
    (Search::NAME, "ignore_case"),
    (Search::NAME, "around"),
    (Shell::NAME, "timeout"),
    (Shell::NAME, "unsandboxed"),
];
/// A call may ask for this many times the usual limit, unless the user has set that.
const LONGEST_COMMAND: u32 = 5;

pub(crate) fn register(registry: &mut Registry) {
    registry.add(CORE_TOOLSET, Read);
    registry.add(CORE_TOOLSET, Write);
    registry.add(CORE_TOOLSET, Edit);
    registry.add(CORE_TOOLSET, Search);
    registry.add(CORE_TOOLSET, List);
    registry.add(CORE_TOOLSET, Shell);
}

struct Read;

#[derive(Deserialize, JsonSchema)]
struct ReadArgs {
    path: String,
    start: Option<usize>,
    end: Option<usize>,
    #[serde(default)]
    numbered: bool,
    #[schemars(skip)]
    count: Option<std::num::NonZeroUsize>,
    #[schemars(skip)]
    numbering: Option<Numbering>,
}

#[derive(Deserialize)]
struct Numbering {
    /// The first line shown has its number too.
    every: usize,
    width: usize,
    separator: String,
}

impl Tool for Read {
    const NAME: &str = "read";
    const DESCRIPTION: &str = "Read a file, or lines start to end";
    type Args = ReadArgs;

    fn prepare<'a>(
        &'a self,
        args: ReadArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let (workspace, ticket) = (workbench.workspace(), workbench.ticket);
        let path = workspace
            .resolve(&args.path)
            .or_else(|error| ticket.toolkit.shell.lent_file(args.path.as_ref()).ok_or(error))?;
        Ok(Action::new(Effect::Read(path.clone()), async move {
            let bytes = match path.is_relative() {
                true => ticket.read_bytes(&path)?,
                false => std::fs::read(&path).at(&path)?,
            };
            let text = ticket.as_text(&path, &bytes)?;
            let total = text.lines().count();
            let (start, end) =
                (args.start.unwrap_or(1).max(1), args.end.unwrap_or(total).min(total));
            if total == 0 {
                return Ok("The file is empty.".into());
            }
            if start > end {
                return Err(ToolError::new(
                    format!("{} has no such lines", args.path),
                    format!("choose lines from 1 to {total}"),
                ));
            }
            let numbered = |(number, line): (usize, &str)| match &args.numbering {
                Some(Numbering { every, width, separator })
                    if number == start || number.is_multiple_of(*every) =>
                {
                    format!("{number:width$}{separator}{line}")
                }
                _ if args.numbered => format!("{number}\t{line}"),
                _ => line.to_owned(),
            };
            let wanted = (1..).zip(text.lines()).take(end).skip(start - 1);
            let wanted = wanted.take(args.count.map_or(total, usize::from)).map(numbered);
            let (mut shown, count) = take_lines(wanted, workbench.output_bytes());
            let next = start + count;
            if next <= end {
                shown += &format!(
                    "[lines {start}-{} of {total}; for more, read with start={next}]",
                    next - 1
                );
            }
            if workspace.guesses_encoding(&path, &bytes) {
                shown += "[not UTF-8, so shown as Windows-1252; the user can name another with the setting `encoding`]";
            }
            Ok(shown)
        }))
    }
}

struct Write;

#[derive(Deserialize, JsonSchema)]
struct WriteArgs {
    path: String,
    content: String,
}

impl Tool for Write {
    const NAME: &str = "write";
    const DESCRIPTION: &str = "Create or replace a whole file";
    type Args = WriteArgs;

    fn prepare<'a>(
        &'a self,
        args: WriteArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let path = workbench.workspace().resolve(&args.path)?;
        let before = workbench.workspace().read_if_present(&path)?;
        let write = |old: &[u8]| {
            edit::write_as_shown(&path, before.is_some().then_some(old), &args.content)
        };
        let after =
            (workbench.workspace().recoding(&path, before.as_deref().unwrap_or_default(), write))
                .map_err(|refusal| workbench.ticket.refuse_edit(&path, &refusal))?;
        Action::change(workbench, Change { path, before, after: Some(after) })
    }
}

struct Edit;

#[derive(Deserialize, JsonSchema)]
struct EditArgs {
    path: String,
    old: String,
    new: String,
    #[serde(default)]
    all: bool,
}

impl Tool for Edit {
    const NAME: &str = "edit";
    const DESCRIPTION: &str = "Replace the one place where old occurs with new";
    type Args = EditArgs;

    fn prepare<'a>(
        &'a self,
        args: EditArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let path = workbench.workspace().resolve(&args.path)?;
        let before = workbench.workspace().read(&path)?;
        let replace = if args.all { edit::replace_all } else { edit::replace };
        let change = |old: &[u8]| {
            edit::change_as_shown(&path, old, |shown| replace(shown, &args.old, &args.new))
        };
        let after = (workbench.workspace().recoding(&path, &before, change))
            .map_err(|refusal| workbench.ticket.refuse_edit(&path, &refusal))?;
        Action::change(workbench, Change { path, before: Some(before), after: Some(after) })
    }
}

struct List;

#[derive(Deserialize, JsonSchema)]
struct ListArgs {
    path: Option<String>,
    glob: Option<String>,
    #[schemars(skip)]
    limit: Option<usize>,
}

impl Tool for List {
    const NAME: &str = "list";
    const DESCRIPTION: &str = "List a folder, or files at any depth that match glob";
    type Args = ListArgs;

    fn prepare<'a>(
        &'a self,
        args: ListArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let start = workbench.workspace().resolve(args.path.unwrap_or_default())?;
        Ok(Action::new(Effect::Read(start.clone()), async move {
            let glob = args.glob.filter(|glob| !glob.is_empty());
            let folder = start.clone();
            let paths = workbench
                .blocking(move |workspace| grep::list(workspace, &folder, glob.as_deref()))
                .await?;
            if paths.is_empty() {
                return Ok(nothing_found(start, workbench).await);
            }
            let total = paths.len();
            let paths = paths.into_iter().take(args.limit.unwrap_or(total));
            Ok(listing(
                paths,
                total,
                workbench.output_bytes(),
                "list a subfolder, or narrow the glob",
            ))
        }))
    }
}

struct Shell;

#[derive(Deserialize, JsonSchema)]
struct ShellArgs {
    command: String,
    timeout: Option<f64>,
    #[serde(default)]
    unsandboxed: bool,
}

impl Tool for Shell {
    const NAME: &str = "shell";
    const DESCRIPTION: &str = "Run a command";
    type Args = ShellArgs;

    fn prepare<'a>(
        &'a self,
        ShellArgs { command, timeout, unsandboxed }: ShellArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let asked = timeout.and_then(|it| Duration::try_from_secs_f64(it).ok());
        let (settings, ticket) = (workbench.settings(), workbench.ticket);
        let most = if settings.is_set("shell_timeout") { 1 } else { LONGEST_COMMAND };
        let limit = asked.filter(|it| !it.is_zero()).unwrap_or(settings.shell_timeout);
        let limit = limit.min(settings.shell_timeout.saturating_mul(most));
        Ok(Action::new(Effect::Command(command.clone()), async move {
            match unsandboxed {
                true => ticket.run_unsandboxed(&command, limit).await,
                false => ticket.run_line_within(&command, limit).await,
            }
        }))
    }
}

impl From<grep::Error> for ToolError {
    fn from(error: grep::Error) -> Self {
        Self(error.to_string())
    }
}
