//! One function for each subcommand. Each returns the exit status.

mod acp;
pub(crate) mod bench;
mod code;
pub(crate) mod config;
mod doctor;
pub(crate) mod manual;
mod mcp;
pub(crate) mod models;
mod sessions;
mod task;
mod terminal;
mod undo;
pub(crate) mod web;

use smidge_agent::Chore;
use smidge_protocol::Problem;

use crate::CANCELLED;
use crate::app::App;
use crate::cli::Command;

type Status = Result<u8, Problem>;

pub(crate) async fn run(mut app: App) -> Status {
    let command = app.cli.command.take();
    if command.is_some() && app.cli.prompt.is_some() {
        return Err(Problem::usage(
            "-p cannot be combined with a subcommand",
            "put the whole task in quotes",
        ));
    }
    let cancel = app.cancel.clone();
    let Some(command) = command else {
        return match app.cli.prompt.take() {
            Some(text) => task::run(app, text).await,
            None => terminal::run(app).await,
        };
    };
    match command {
        // These have a conversation to close when they are cancelled.
        Command::Acp => acp::run(app).await,
        Command::Fix { paths, check, test } => {
            task::chore(app, Chore::Fix { checks: check, paths }, test).await
        }
        Command::Cover { path, test } => task::chore(app, Chore::Cover(path), test).await,
        Command::Web(options) => web::run(app, options).await,
        command => tokio::select! {
            status = dispatch(app, command) => status,
            () = cancel.cancelled() => Ok(CANCELLED),
        },
    }
}

async fn dispatch(mut app: App, command: Command) -> Status {
    // Its workspaces are scratch folders, and it has no use for this one.
    if let Command::Bench { action } = command {
        return bench::run(app, action).await;
    }
    if !matches!(command, Command::Config { .. }) {
        config::settle_trust(&mut app).await?;
    }
    let mut toolkit = app.toolkit()?;
    if matches!(command, Command::Undo(_)) {
        let root = smidge_tools::last_worked_in(toolkit.workspace().root(), &app.home)?;
        if root != toolkit.workspace().root() {
            app.output.events().notice(format!("the latest work was in {}", root.display()));
            app.cli.options.folder = root;
            toolkit = app.toolkit()?;
        }
    }
    match command {
        Command::Tool { name, json } => task::tool(&app, &toolkit, name, &json).await,
        Command::Undo(options) => undo::run(&app, &toolkit, &options).await,
        Command::Sessions { action } => sessions::run(&app, &toolkit, action).await,
        Command::Models { action } => models::run(&app, action).await,
        Command::Config { action } => config::run(&app, action),
        Command::Map { task, tokens } => code::map(&app, &toolkit, &task.join(" "), tokens).await,
        Command::Find { query, test, limit } => {
            code::find(&app, &toolkit, &query.join(" "), test.as_deref(), limit).await
        }
        Command::Complete { file, line, column } => {
            code::complete(&app, &toolkit, &file, line, column).await
        }
        Command::Lsp { .. } => code::lsp(&app).await,
        Command::Mcp => mcp::serve(&app, toolkit).await,
        Command::Doctor => doctor::run(&app, &toolkit).await,
        Command::Acp
        | Command::Bench { .. }
        | Command::Completions { .. }
        | Command::Cover { .. }
        | Command::Fix { .. }
        | Command::Man { .. }
        | Command::Web(_)
        | Command::Worker { .. } => {
            unreachable!("these never get this far")
        }
    }
}

/// Rows in aligned columns.
fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}
