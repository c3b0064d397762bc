//! The command line and its wiring.
//!
//! A program that adds providers or tools gets all of it through [`main_with`]. To run tasks from
//! code instead, use `smidge-agent`.

mod app;
mod chat;
mod cli;
mod commands;
#[cfg_attr(not(feature = "embedded"), path = "local/absent.rs")]
mod local;
mod output;
mod progress;
mod questions;
#[cfg(test)]
mod reference;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use clap::Parser;
use smidge_model::Providers;
use smidge_protocol::Problem;
use smidge_tools::Registry;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use app::App;
use cli::{Cli, Command};
use output::Output;

const CANCELLED: u8 = 130;
/// How long cancelled work gets to put things in order. If that is not enough, the next start does.
const GRACE: Duration = Duration::from_millis(900);

/// What a program adds to smidge. The default is smidge as it comes.
pub struct Extensions {
    pub providers: Providers,
    pub tools: Registry,
}

impl Default for Extensions {
    fn default() -> Self {
        Self { providers: Providers::builtin(), tools: smidge_toolsets::registry() }
    }
}

/// Runs the command line of this process.
pub fn main_with(extensions: Extensions) -> ExitCode {
    let cli = Cli::parse();
    let output = Output::new(&cli);
    let status = match &cli.command {
        // These need no settings, so that broken ones cannot stop them.
        Some(Command::Worker { assignment }) => return local::work(assignment),
        Some(Command::Completions { shell }) => commands::manual::completions(*shell, &output),
        Some(Command::Man { pages }) => commands::manual::pages(pages),
        _ => run(cli, extensions, output.clone()),
    };
    let status = status.unwrap_or_else(|problem| output.fail(problem));
    output.finish();
    status.max(output::lost_output().into()).into()
}

/// Appends the log to the file that `SMIDGE_LOG` names. Other crates' lines could hold secrets.
fn start_log() -> Result<(), Problem> {
    let Some(path) = std::env::var_os("SMIDGE_LOG").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let file =
        File::options().append(true).create(true).mode(0o600).open(path).map_err(|error| {
            Problem::usage(
                format!("cannot open the log: {error}"),
                "set SMIDGE_LOG to a file that can be written",
            )
        })?;
    let log = tracing_subscriber::fmt()
        .with_max_level(Level::DEBUG)
        .with_writer(Mutex::new(file))
        .finish();
    // A program that embeds smidge may have its own.
    drop(tracing::subscriber::set_global_default(
        log.with(Targets::new().with_target("smidge", Level::DEBUG)),
    ));
    Ok(())
}

fn run(cli: Cli, extensions: Extensions, output: Output) -> Result<u8, Problem> {
    start_log()?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .expect("threads can be started");
    let status = runtime.block_on(async {
        commands::run(App::new(cli, extensions, output, cancel_on_signals())?).await
    });
    // Nothing that is still running in the background is wanted.
    runtime.shutdown_background();
    status
}

fn cancel_on_signals() -> CancellationToken {
    let cancel = CancellationToken::new();
    for mut signals in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()]
        .into_iter()
        .flat_map(signal)
    {
        let cancel = cancel.clone();
        tokio::spawn(async move {
            signals.recv().await;
            cancel.cancel();
            tokio::time::sleep(GRACE).await;
            std::process::exit(CANCELLED.into());
        });
    }
    cancel
}
