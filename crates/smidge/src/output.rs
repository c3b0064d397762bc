//! Results on standard output, in the form that was asked for; all else on standard error.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use console::style;
use serde::Serialize;
use smidge_protocol::{Event, Events, Outcome, Problem};
use smidge_tools::Pack;

pub(crate) use smidge_protocol::printable;

use crate::cli::{Cli, Command, Format};
use crate::progress::Progress;

#[derive(Clone)]
pub(crate) struct Output {
    format: Format,
    is_task: bool,
    progress: Arc<Mutex<Progress>>,
    /// A front end that draws the events itself.
    front_end: Option<Events>,
}

impl Output {
    pub(crate) fn new(cli: &Cli) -> Self {
        let is_task =
            matches!(cli.command, None | Some(Command::Fix { .. } | Command::Cover { .. }));
        let shows_calls = is_task || matches!(cli.command, Some(Command::Bench { .. }));
        Self {
            format: cli.options.output,
            is_task,
            progress: Arc::new(Mutex::new(Progress::new(cli.options.debug, shows_calls))),
            front_end: None,
        }
    }

    pub(crate) fn divert_events(&mut self, front_end: Events) {
        self.front_end = Some(front_end);
    }

    /// Has the calls to a pack's tools shown as approvals and rules name them.
    pub(crate) fn set_pack(&self, pack: Option<&Pack>) {
        self.progress.lock().unwrap().pack = pack.cloned();
    }

    pub(crate) fn events(&self) -> Events {
        let output = self.clone();
        self.front_end.clone().unwrap_or_else(|| Events::new(move |event| output.show(&event)))
    }

    pub(crate) fn is_json(&self) -> bool {
        matches!(self.format, Format::Json | Format::StreamJson)
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.format == Format::StreamJson
    }

    /// Prints a command's result: `data` if JSON was asked for, or else `text`.
    pub(crate) fn result(&self, data: &impl Serialize, text: &str) {
        if self.is_json() {
            self.line(&serde_json::json!(data).to_string());
        } else if !text.is_empty() {
            self.line(text.strip_suffix('\n').unwrap_or(text));
        }
    }

    pub(crate) fn line(&self, text: &str) {
        self.finish();
        let text = if std::io::stdout().is_terminal() { printable(text) } else { text.into() };
        print(&format!("{text}\n"));
    }

    /// Reports what ended the command, and returns the exit status.
    pub(crate) fn fail(&self, problem: Problem) -> u8 {
        let status = problem.exit_status();
        if self.is_task {
            self.show(&Event::Result(problem.into()));
        } else {
            self.error(&problem);
        }
        status
    }

    /// Takes any progress line off the terminal.
    pub(crate) fn finish(&self) {
        self.progress.lock().unwrap().clear();
    }

    fn show(&self, event: &Event) {
        self.progress.lock().unwrap().show(event);
        if let Event::Result(Outcome { error: Some(problem), .. }) = event {
            self.error(problem);
        }
        match (self.format, event) {
            // The end of work that was stopped can come after the result, which must be last.
            (
                _,
                Event::Busy { .. }
                | Event::Spent(_)
                | Event::Changed { .. }
                | Event::Printed { .. },
            ) => {}
            (Format::StreamJson, _) | (Format::Json, Event::Result(_)) => {
                print(&format!("{}\n", serde_json::json!(event)))
            }
            (Format::Text, Event::Diff { patch, .. }) | (Format::Patch, Event::Patch { patch }) => {
                self.finish();
                print(&if std::io::stdout().is_terminal() {
                    coloured(patch, false)
                } else {
                    patch.clone()
                });
            }
            (Format::Text, Event::Result(outcome)) if outcome.error.is_none() => {
                self.line(&printable(&report(outcome)))
            }
            (Format::Patch, Event::Result(outcome)) if outcome.error.is_none() => {
                eprint(&format!("{}\n", printable(&report(outcome))))
            }
            _ => {}
        }
    }

    fn error(&self, problem: &Problem) {
        self.finish();
        eprint(&format!(
            "{} {}\n",
            style("error:").for_stderr().red().bold(),
            printable(&problem.to_string())
        ));
    }
}

fn report(outcome: &Outcome) -> String {
    outcome
        .refused
        .iter()
        .fold(outcome.summary.clone(), |text, refusal| format!("{text}\nNot allowed: {refusal}"))
}

pub(crate) fn coloured(diff: &str, for_stderr: bool) -> String {
    let line = |line: &str| {
        let plain = if for_stderr { style(line).for_stderr() } else { style(line) };
        let styled = match line.bytes().next() {
            Some(b'+') => plain.green(),
            Some(b'-') => plain.red(),
            Some(b'@') => plain.cyan(),
            _ => plain,
        };
        format!("{styled}\n")
    };
    printable(diff).lines().map(line).collect()
}

static LOST_OUTPUT: AtomicBool = AtomicBool::new(false);

/// True if a result could not be written.
pub(crate) fn lost_output() -> bool {
    LOST_OUTPUT.load(Ordering::Relaxed)
}

// A failure is no reason to stop halfway through a change, and a reader such as `head` may leave.
fn print(text: &str) {
    let mut stdout = std::io::stdout().lock();
    if let Err(error) = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
        && error.kind() != std::io::ErrorKind::BrokenPipe
        && !LOST_OUTPUT.swap(true, Ordering::Relaxed)
    {
        eprint(&format!(
            "error: cannot write the result: {error}\nhint: check where standard output goes\n"
        ));
    }
}

pub(crate) fn eprint(text: &str) {
    drop(std::io::stderr().write_all(text.as_bytes()));
}
