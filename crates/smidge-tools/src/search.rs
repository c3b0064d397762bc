//! The `search` tool. The parameters that its schema skips are for harness packs.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use smidge_code::grep::{self, Hit, Hits};

use crate::clip::listing;
use crate::{Action, Effect, Tool, ToolError, Workbench};

/// More hits than this never fit a tool result.
const MAX_HITS: usize = 500;
const MAX_IGNORED: usize = 8;
const MAX_CONTEXT_LINES: usize = 100;

pub(crate) struct Search;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SearchArgs {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    around: usize,
    #[serde(flatten)]
    #[schemars(skip)]
    extra: Extra,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extra {
    file_type: Option<String>,
    before: Option<usize>,
    after: Option<usize>,
    show: Show,
    skip: usize,
    /// 0 for none.
    limit: usize,
}

#[derive(Default, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Show {
    #[default]
    Content,
    FilesWithMatches,
    Count,
}

impl Tool for Search {
    const NAME: &str = "search";
    const DESCRIPTION: &str = "Find lines that match a regex";
    type Args = SearchArgs;

    fn prepare<'a>(
        &'a self,
        SearchArgs { pattern, path, glob, ignore_case, around, extra }: SearchArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let start = workbench.workspace().resolve(path.unwrap_or_default())?;
        let Extra { file_type, before, after, show, skip, limit } = extra;
        let [before, after] = [before, after].map(|lines| match show {
            Show::Content => lines.unwrap_or(around).min(MAX_CONTEXT_LINES),
            _ => 0,
        });
        let options = grep::Options { glob, file_type, ignore_case, before, after };
        Ok(Action::new(Effect::Read(start.clone()), async move {
            let (most, folder) = (MAX_HITS.saturating_add(skip), start.clone());
            let search = move |workspace: &_| {
                grep::search_with(workspace, &pattern, &folder, most, &options)
            };
            let (lines, total) = shown(workbench.blocking(search).await?, show, workbench);
            if total == 0 {
                return Ok(nothing_found(start, workbench).await);
            }
            let lines = lines.into_iter().skip(skip).take(if limit == 0 { total } else { limit });
            Ok(listing(
                lines.map(|line| workbench.redact(&line)),
                total.saturating_sub(skip),
                workbench.output_bytes(),
                "narrow the pattern or the path",
            ))
        }))
    }
}

/// Names what an empty search or listing of `start` has left out.
pub(crate) async fn nothing_found(start: PathBuf, workbench: &Workbench<'_>) -> String {
    let ignored = workbench.blocking(move |workspace| grep::ignored(workspace, &start)).await;
    let more = if ignored.len() > MAX_IGNORED { " and more" } else { "" };
    match &ignored[..ignored.len().min(MAX_IGNORED)] {
        [] => "Nothing found.".into(),
        first => format!(
            "Nothing found. Ignored paths were skipped; to look in one, give it as the path: {}{more}",
            first.join(", ")
        ),
    }
}

/// The first lines of the answer, and how many there are in all.
fn shown(
    Hits { hits, total, files }: Hits,
    show: Show,
    workbench: &Workbench,
) -> (Vec<String>, usize) {
    if show == Show::Content {
        let (hidden, hits): (Vec<_>, Vec<_>) =
            hits.iter().partition(|hit| workbench.hides(&hit.path));
        let line = |Hit { path, line, text, is_context }: &Hit| {
            let mark = if *is_context { '-' } else { ':' };
            format!("{}{mark}{line}{mark} {text}", path.display())
        };
        return (hits.into_iter().map(line).collect(), total - hidden.len());
    }
    let files = files.iter().filter(|(path, _)| !workbench.hides(path));
    let lines: Vec<_> = (files.map(|(path, count)| match show {
        Show::Count => format!("{}:{count}", path.display()),
        _ => path.display().to_string(),
    }))
    .collect();
    let total = lines.len();
    (lines, total)
}
