//! `smidge map`, `find`, `complete` and `lsp`.

use std::path::Path;

use serde_json::json;
use smidge_protocol::{Location, Problem, Role};
use smidge_tools::{Toolkit, location, problem};

use super::Status;
use crate::app::App;

pub(super) async fn map(app: &App, toolkit: &Toolkit, task: &str, tokens: usize) -> Status {
    let map = toolkit.map(task, tokens).await?;
    app.output.result(&json!({ "map": map }), &map);
    Ok(0)
}

pub(super) async fn find(
    app: &App,
    toolkit: &Toolkit,
    query: &str,
    test: Option<&str>,
    limit: usize,
) -> Status {
    let places = places(toolkit, query, test, limit).await?;
    if places.is_empty() {
        app.output.events().notice("found nothing");
    }
    app.output
        .result(&places, &places.iter().map(|place| format!("{place}\n")).collect::<String>());
    Ok(0)
}

/// The code that `query` is about, or with a `test` command the suspects of its failure.
pub(super) async fn places(
    toolkit: &Toolkit,
    query: &str,
    test: Option<&str>,
    limit: usize,
) -> Result<Vec<Location>, Problem> {
    Ok(match test {
        None if query.trim().is_empty() => {
            let usual = toolkit.blocking(smidge_code::usual_test_command).await;
            let proposal =
                usual.map_or("--test CMD".to_owned(), |command| format!("--test '{command}'"));
            return Err(Problem::usage(
                "there is nothing to find",
                format!("give a query, or {proposal} for the suspects of a failing run"),
            ));
        }
        None => toolkit.find(query, limit).await?.iter().map(location).collect(),
        Some(command) => {
            let bench = toolkit.begin(&format!("find --test {command}"), "").await?;
            let tester = bench.tester(command);
            let run = tester.run(None).await?;
            let suspects =
                if run.passed() { Vec::new() } else { tester.suspects(query, &run).await? };
            let place = |suspect: smidge_code::Suspect| Location {
                path: suspect.path.display().to_string(),
                line: suspect.symbol.line,
                symbol: suspect.symbol.name,
            };
            suspects.into_iter().take(limit).map(place).collect()
        }
    })
}

pub(super) async fn complete(
    app: &App,
    toolkit: &Toolkit,
    file: &Path,
    line: usize,
    column: usize,
) -> Status {
    let path = toolkit.workspace().resolve(file).map_err(problem)?;
    let bytes = toolkit.workspace().read(&path).map_err(problem)?;
    let text = smidge_workspace::edit::decode(&bytes);
    let (before, after) = text.split_at(offset(&text, line, column).ok_or_else(|| {
        Problem::usage(
            format!("{} has no line {line}, column {column}", file.display()),
            "lines and columns count from 1",
        )
    })?);
    let models = app.models();
    let completion = smidge_agent::complete(
        &models.get(models.serving(Role::Complete)).await?,
        &path,
        before,
        after,
    )
    .await?;
    app.output.result(&json!({ "text": completion }), &completion);
    Ok(0)
}

/// The column after a line's last character is its end.
fn offset(text: &str, line: usize, column: usize) -> Option<usize> {
    let starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1));
    let start = starts.into_iter().nth(line.checked_sub(1)?)?;
    let content = text[start..].lines().next().unwrap_or_default();
    let columns = content.char_indices().map(|(at, _)| at).chain([content.len()]);
    Some(start + columns.into_iter().nth(column.checked_sub(1)?)?)
}

pub(super) async fn lsp(app: &App) -> Status {
    let (connection, threads) = smidge_editor::Connection::stdio();
    let was_shut_down = smidge_editor::serve(connection, app.models()).await;
    // The last response may still be on its way out.
    drop(threads.join());
    Ok(u8::from(!was_shut_down))
}
