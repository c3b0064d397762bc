//! The `search` tool. Its own schema has two parameters; the others are for harness packs.

use schemars::JsonSchema;
use serde::Deserialize;
use smidge_code::grep::{self, Hit, Hits};

use crate::clip::listing;
use crate::{Action, Effect, Tool, ToolError, Workbench};

/// More hits than this never fit a tool result.
const MAX_HITS: usize = 500;
const MAX_CONTEXT_LINES: usize = 100;

pub(crate) struct Search;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SearchArgs {
    pattern: String,
    path: Option<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    extra: Extra,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extra {
    glob: Option<String>,
    file_type: Option<String>,
    ignore_case: bool,
    before: Option<usize>,
    after: Option<usize>,
    around: usize,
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
        SearchArgs { pattern, path, extra }: SearchArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let start = workbench.workspace().resolve(path.unwrap_or_default())?;
        let Extra { glob, file_type, ignore_case, before, after, around, show, skip, limit } =
            extra;
        let [before, after] = [before, after].map(|lines| match show {
            Show::Content => lines.unwrap_or(around).min(MAX_CONTEXT_LINES),
            _ => 0,
        });
        let options = grep::Options { glob, file_type, ignore_case, before, after };
        Ok(Action::new(Effect::Read(start.clone()), async move {
            let most = MAX_HITS.saturating_add(skip);
            let search =
                move |workspace: &_| grep::search_with(workspace, &pattern, &start, most, &options);
            let (lines, total) = shown(workbench.blocking(search).await?, show, workbench);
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
