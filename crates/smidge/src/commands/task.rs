//! `smidge -p`, `fix`, `cover` and `tool`.

use std::io::IsTerminal;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use serde_json::json;
use smidge_agent::{Agent, Chore, Task, mended};
use smidge_chat::{recording, slash_command};
use smidge_protocol::{Problem, ToolCall};
use smidge_session::{Session, SharedSession};
use smidge_tools::{ToolOutput, Toolkit};
use tokio::io::AsyncReadExt;

use super::{Status, config};
use crate::CANCELLED;
use crate::app::App;
use crate::cli::{Cli, Format};

/// More than any model's window holds.
const MAX_INPUT_BYTES: u64 = 16 << 20;
const INPUT_NOTICE_AFTER: Duration = Duration::from_secs(2);

pub(super) async fn run(app: App, text: String) -> Status {
    refuse_slash_command(&text)?;
    carry_out(app, Task::new(text)).await
}

pub(super) async fn chore(mut app: App, chore: Chore, test: Option<String>) -> Status {
    app.cli.test = test.or(app.cli.test);
    carry_out(app, chore.into()).await
}

async fn carry_out(mut app: App, task: Task) -> Status {
    let cancel = app.cancel.clone();
    let prepared = cancel.run_until_cancelled(async {
        config::settle_trust(&mut app).await?;
        let toolkit = app.toolkit()?;
        Ok::<_, Problem>((
            toolkit,
            if task.chore.is_none() { piped_input(&app).await? } else { None },
        ))
    });
    let Some((toolkit, attachment)) = prepared.await.transpose()? else { return Ok(CANCELLED) };
    let session = session(&app, &toolkit)?;
    let mut agent = match session.map(SharedSession::from) {
        Some(it) => Agent::new(recording(toolkit, &it, &task), app.models()).with_session(it),
        None => Agent::new(toolkit, app.models()),
    };
    let Cli { test, plan, options, .. } = &app.cli;
    let as_patch = options.output == Format::Patch;
    let (test, plan) = (test.clone(), *plan);
    let mut task = task.with_attachment(attachment);
    (task.test, task.plan, task.as_patch, task.cancel) = (test, plan, as_patch, cancel);
    Ok(agent.run(task).await.exit_status())
}

/// A model would only pretend to carry one out. The words "/skill NAME" work in any request.
fn refuse_slash_command(text: &str) -> Result<(), Problem> {
    let mut words = text.split_whitespace();
    let command = words.next().and_then(|word| slash_command(word.strip_prefix('/')?));
    let has_arguments = words.next().is_some();
    // "/stats returns 500" is about a web page.
    match command.filter(|it| !has_arguments || !(it.arguments.is_empty() || it.name == "skill")) {
        None => Ok(()),
        Some(command) => Err(Problem::usage(
            format!("/{} works only in a conversation", command.name),
            "run `smidge` and type it there, or see `smidge --help` for a flag or command that \
             does the same; to send this to the model, put a word before it",
        )),
    }
}

fn session(app: &App, toolkit: &Toolkit) -> Result<Option<Session>, Problem> {
    let root = toolkit.workspace().root();
    match app.session_to_resume(root)? {
        None if !app.cli.no_session => app.sessions().create(root).map(Some),
        resumed => Ok(resumed),
    }
}

/// Whether the program that started smidge keeps its input open and has nothing to say. A command
/// before it in a pipe is waited for, however silent it is.
fn is_left_open() -> bool {
    let (stdin, patience) = (std::io::stdin(), Timespec::try_from(INPUT_NOTICE_AFTER).ok());
    let Ok(ours) = rustix::fs::fstat(&stdin) else { return false };
    let writes_to_it = |descriptor: std::fs::DirEntry| {
        let is_same = descriptor
            .path()
            .metadata()
            .is_ok_and(|it| it.ino() == ours.st_ino && it.file_type().is_fifo());
        is_same && descriptor.metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
    };
    let parents = std::fs::read_dir(format!("/proc/{}/fd", std::os::unix::process::parent_id()));
    // Node gives its children sockets.
    let is_parents = FileType::from_raw_mode(ours.st_mode) == FileType::Socket
        || parents.into_iter().flatten().flatten().any(writes_to_it);
    is_parents && poll(&mut [PollFd::new(&stdin, PollFlags::IN)], patience.as_ref()) == Ok(0)
}

async fn piped_input(app: &App) -> Result<Option<String>, Problem> {
    if std::io::stdin().is_terminal() {
        return Ok(None);
    }
    if is_left_open() {
        app.output.events().notice("nothing came on standard input, so it is not read");
        return Ok(None);
    }
    let mut bytes = Vec::new();
    let mut input = tokio::io::stdin().take(MAX_INPUT_BYTES + 1);
    let read = {
        let mut reading = std::pin::pin!(input.read_to_end(&mut bytes));
        match tokio::time::timeout(INPUT_NOTICE_AFTER, &mut reading).await {
            Ok(read) => read,
            Err(_) => {
                app.output
                    .events()
                    .notice("waiting for piped input to end; if there is none, add </dev/null");
                let limit = app
                    .settings
                    .time_limit
                    .map_or(Duration::MAX, |limit| limit.saturating_sub(INPUT_NOTICE_AFTER));
                let timed_out = |_| {
                    Problem::task(
                        "the piped input did not end within the time limit",
                        "if there is none, add </dev/null",
                    )
                };
                tokio::time::timeout(limit, reading).await.map_err(timed_out)?
            }
        }
    };
    let cause = match read {
        Err(error) => format!("cannot read standard input: {error}"),
        Ok(count) if count as u64 > MAX_INPUT_BYTES => {
            format!("the piped input is larger than {} MiB", MAX_INPUT_BYTES >> 20)
        }
        Ok(_) => match smidge_workspace::edit::decode(&bytes) {
            text if text.contains('\0') => "the piped input is binary".to_owned(),
            text => return Ok(Some(text.into_owned()).filter(|text| !text.trim().is_empty())),
        },
    };
    Err(Problem::usage(cause, "pipe in only the text that matters, or name a file in the task"))
}

pub(super) async fn tool(app: &App, toolkit: &Toolkit, name: String, json: &str) -> Status {
    let args = serde_json::from_str(json).map_err(|error| {
        Problem::usage(
            format!("the arguments are not JSON: {error}"),
            r#"write them as in: smidge tool read '{"path": "a.py"}'"#,
        )
    })?;
    let bench = toolkit.begin(&format!("tool {name} {json:.60}"), "").await?.direct();
    let ToolOutput { ok, text } =
        bench.call(mended(toolkit.registry(), ToolCall { id: "1".into(), tool: name, args })).await;
    if !app.output.is_stream() {
        app.output.result(&json!({ "ok": ok, "output": text }), &text);
    }
    Ok(u8::from(!ok))
}
