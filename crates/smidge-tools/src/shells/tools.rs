//! The `shells` toolset: commands that run on while the model works.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smidge_sandbox::{Command, Ending, Phase, Printed, Ran, package_manager_grants};
use tokio::time::{Instant, sleep};

use super::Tab;
use crate::{Action, Effect, Registry, Tool, ToolError, Workbench, clip_middle};

pub const SHELLS_TOOLSET: &str = "shells";
const MAX_NAME_LETTERS: usize = 24;
/// A terminal drops what goes beyond 1,024 bytes on macOS.
const MAX_INPUT_BYTES: usize = 1000;
/// A call returns when its command has printed and then been quiet for this long, or at `SETTLING`.
const QUIET: Duration = Duration::from_secs(1);
const SETTLING: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);
const READ_BYTES: usize = 256 << 10;

pub(crate) fn register(registry: &mut Registry) {
    registry.add(SHELLS_TOOLSET, Start);
    registry.add(SHELLS_TOOLSET, Read);
    registry.add(SHELLS_TOOLSET, Input);
    registry.add(SHELLS_TOOLSET, Stop);
    registry.add_toolset(SHELLS_TOOLSET, super::order::Orders);
}

struct Start;

#[derive(Deserialize, JsonSchema)]
struct StartArgs {
    name: String,
    command: String,
}

impl Tool for Start {
    const NAME: &str = "shell_start";
    const DESCRIPTION: &str = "Start a server or any command in the shell that you name, and go on \
        working. Each shell keeps its folder and exported variables";
    type Args = StartArgs;

    fn prepare<'a>(
        &'a self,
        StartArgs { name, command }: StartArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let letters = name.trim().chars().count();
        if !(1..=MAX_NAME_LETTERS).contains(&letters) || name.contains(char::is_control) {
            return Err(ToolError::new(
                format!("a shell's name has 1 to {MAX_NAME_LETTERS} letters"),
                "choose one such as server or build",
            ));
        }
        let shells = workbench.ticket.toolkit.shells();
        shells.check_room(&name)?;
        Ok(Action::new(Effect::Typed(command.clone()), async move {
            let watch = workbench.ticket.watch_for_model(&command).await?;
            workbench.ticket.learn_secrets_once();
            let tab = shells.open(&name)?;
            let command = Command {
                grants: package_manager_grants(&command).unwrap_or_default(),
                protected: watch.unsaved().to_vec(),
                witness: Some(tab.witness()),
                serves: workbench.ticket.toolkit.gate.approver.is_some(),
                ..Command::new(command, Duration::MAX)
            };
            tab.follow(watch, true);
            tab.console.start(&workbench.ticket.toolkit.shell, &command)?;
            await_response(&tab, tab.console.position()).await;
            report(&tab, workbench).await
        }))
    }
}

struct Read;

#[derive(Deserialize, JsonSchema)]
struct ReadArgs {
    name: Option<String>,
    wait: Option<u64>,
}

impl Tool for Read {
    const NAME: &str = "shell_read";
    const DESCRIPTION: &str = "Get a shell's new output, after waiting up to `wait` seconds for \
        its command to end. With no name, list the shells";
    type Args = ReadArgs;

    fn prepare<'a>(
        &'a self,
        ReadArgs { name, wait }: ReadArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let shells = workbench.ticket.toolkit.shells();
        let tab = match (name, &shells.tabs()[..]) {
            (Some(name), _) => named(&name, workbench)?,
            (None, [only]) => Arc::clone(only),
            (None, _) => return Ok(Action::new(Effect::None, async { Ok(shells.summary()) })),
        };
        Ok(Action::new(Effect::None, async move {
            let wait = Duration::from_secs(wait.unwrap_or(0));
            let end = Instant::now() + wait.min(workbench.settings().shell_timeout);
            while is_running(&tab) && Instant::now() < end {
                sleep(POLL).await;
            }
            report(&tab, workbench).await
        }))
    }
}

struct Input;

#[derive(Deserialize, JsonSchema)]
struct InputArgs {
    name: String,
    text: String,
}

impl Tool for Input {
    const NAME: &str = "shell_input";
    const DESCRIPTION: &str = "Type a line for a shell's running command; ^D ends the input";
    type Args = InputArgs;

    fn prepare<'a>(
        &'a self,
        InputArgs { name, text }: InputArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let (tab, text) = (named(&name, workbench)?, text.replace("\r\n", "\n"));
        let keys = keys(&text)?;
        let has_ended = move |tab: &Tab| {
            let status = workbench.ticket.toolkit.shells().status_of(tab);
            ToolError::new(status, "run the next command with shell_start")
        };
        if !is_running(&tab) {
            return Err(has_ended(&tab));
        }
        Ok(Action::new(Effect::Typed(text), async move {
            // The terminal echoes what is typed, which is no response yet.
            let echoed = tab.console.position() + keys.len() as u64;
            tab.console.send(keys.as_bytes()).map_err(|error| match is_running(&tab) {
                true => ToolError::new(
                    format!("the command did not take all of the input: {error}"),
                    "see with shell_read whether it is waiting for any",
                ),
                false => has_ended(&tab),
            })?;
            await_response(&tab, echoed).await;
            report(&tab, workbench).await
        }))
    }
}

/// The keys that type `text`. The program reads whole lines, just as the gate saw them: none is
/// edited by control keys, or continued by the next call.
fn keys(text: &str) -> Result<String, ToolError> {
    let text = text.strip_suffix('\n').unwrap_or(text);
    let (cause, hint): (String, _) = match text {
        "^D" | "\x04" => return Ok("\x04".into()),
        "^C" | "\x03" => ("Ctrl-C cannot be typed".into(), "use shell_stop"),
        _ if text.contains(|key: char| key.is_control() && key != '\n') => {
            ("control keys and tabs cannot be typed".into(), "send plain text")
        }
        _ if text.ends_with('\\') => {
            ("the last line ends in a backslash".into(), "send what follows in the same call")
        }
        _ if text.len() > MAX_INPUT_BYTES => (
            format!("the input is longer than {MAX_INPUT_BYTES} bytes"),
            "write it to a file, and have the command read that",
        ),
        _ => return Ok(text.replace('\n', "\r") + "\r"),
    };
    Err(ToolError::new(cause, hint))
}

struct Stop;

#[derive(Deserialize, JsonSchema)]
struct StopArgs {
    name: String,
}

impl Tool for Stop {
    const NAME: &str = "shell_stop";
    const DESCRIPTION: &str = "Stop all that runs in a shell";
    type Args = StopArgs;

    fn prepare<'a>(
        &'a self,
        args: StopArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let tab = named(&args.name, workbench)?;
        Ok(Action::new(Effect::None, async move {
            tab.console.stop().await;
            // That the command had failed does not make this call a failure.
            report(&tab, workbench).await.or_else(|ToolError(text)| Ok(text))
        }))
    }
}

fn named(name: &str, workbench: &Workbench) -> Result<Arc<Tab>, ToolError> {
    let shells = workbench.ticket.toolkit.shells();
    shells.find(name).ok_or_else(|| {
        ToolError::new(
            format!("there is no shell called `{name}`\n{}", shells.summary()),
            "name an open shell, or open one with shell_start",
        )
    })
}

fn is_running(tab: &Tab) -> bool {
    tab.console.status().phase == Phase::Running
}

/// Waits until the command ends, or has printed beyond the position `seen` and then paused.
async fn await_response(tab: &Tab, mut seen: u64) {
    let latest = Instant::now() + SETTLING;
    let mut end = latest;
    while is_running(tab) && Instant::now() < end {
        sleep(POLL).await;
        if tab.console.position() > seen {
            (seen, end) = (tab.console.position(), latest.min(Instant::now() + QUIET));
        }
    }
}

/// What the model has not read yet, and the shell's state. An error if its command failed.
async fn report(tab: &Tab, workbench: &Workbench<'_>) -> Result<String, ToolError> {
    let shells = workbench.ticket.toolkit.shells();
    // The state comes first, so that a command that has ended has all of its output here.
    let shell = shells.status_of(tab);
    let Printed { skipped, lines, unfinished, next } =
        tab.console.read(tab.read.load(Ordering::Relaxed), READ_BYTES, &shells.redactor);
    tab.read.store(next, Ordering::Relaxed);
    tab.settle()?;

    let mut output = clip_middle((lines + &unfinished).trim_end(), workbench.output_bytes());
    if skipped > 0 {
        output = format!("[{skipped} earlier bytes left out]\n{output}");
    } else if output.is_empty() {
        output = "(no new output)".into();
    }
    let status = if let Phase::Exited(status) = shell.status.phase { status } else { 0 };
    let (ending, denials) = (Ending::Exited(status), tab.console.take_denials());
    let mut ran = Ran { ending, denials, output, elapsed: shell.status.elapsed };
    workbench.ticket.explain_denials_to_model(&mut ran).await;
    let place = match shell.status.folder.strip_prefix(workbench.workspace().root()) {
        Ok(inside) if inside.as_os_str().is_empty() => ".".as_ref(),
        inside => inside.unwrap_or(&shell.status.folder),
    };
    let place = if place == "." { String::new() } else { format!("; now in {}", place.display()) };
    let text = format!("{}\n[{shell}{place}]", ran.output);
    if ran.succeeded() { Ok(text) } else { Err(ToolError(text)) }
}
