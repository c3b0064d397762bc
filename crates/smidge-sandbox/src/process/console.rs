//! A shell that lasts, whose commands run while other work goes on.
//!
//! Each command is a process of its own, on a terminal of its own, and inherits the folder and
//! variables of the one before. So each is sandboxed under the grants of its time, and input that
//! one leaves unread can never be taken for the next command.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::sync::watch;

use super::scrollback::{Printed, Scrollback};
use super::surroundings::Surroundings;
use super::terminal::Terminal;
use super::{Command, Ending, Job, Ran, Shell};
use crate::sandbox::{Denial, Hints};
use smidge_workspace::At;
use smidge_workspace::Result;
use smidge_workspace::lock;
use smidge_workspace::secrets::Redactor;

/// How long an interrupted server gets to shut down.
const GRACE: Duration = Duration::from_secs(2);
/// Output that has paused for this long does not end in the middle of a word.
const PAUSE: Duration = Duration::from_millis(100);
/// How much of the output is searched for signs of a denial.
const EXPLAINED_BYTES: usize = 32 << 10;
/// More than a terminal holds, so that only a child that prints on can reach it.
const MAX_LEFT_OVER_BYTES: usize = 1 << 20;
const BUFFER_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Running,
    Exited(i32),
    #[default]
    Stopped,
}

/// A console and its latest command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Status {
    pub command: String,
    pub phase: Phase,
    /// A command has ended, and what it put into the background has not.
    pub has_background: bool,
    /// How long the command has run, or ran.
    pub elapsed: Duration,
    /// Where the next command starts: absolute, or `.` for the workspace's root.
    pub folder: PathBuf,
}

/// Dropping it kills all that its commands started.
pub struct Console {
    shared: Arc<Shared>,
    /// Each job listens to this. A message stops it gently, and closing kills it.
    stop: Mutex<watch::Sender<()>>,
}

struct Shared {
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

struct State {
    line: String,
    phase: Phase,
    started: Instant,
    ended: Option<Instant>,
    printed: Instant,
    screen: Scrollback,
    surroundings: Surroundings,
    /// The running command's terminal.
    keyboard: Option<Arc<Terminal>>,
    open_terminals: usize,
    /// The commands that have ended, and are known to have left something running.
    lingering: usize,
    denials: Vec<Denial>,
}

impl Console {
    /// `changed` is told of all output, and of each command's start and end.
    pub fn new(changed: watch::Sender<()>) -> Self {
        let state = State {
            line: String::new(),
            phase: Phase::default(),
            started: Instant::now(),
            ended: Some(Instant::now()),
            printed: Instant::now(),
            screen: Scrollback::default(),
            surroundings: Surroundings::default(),
            keyboard: None,
            open_terminals: 0,
            lingering: 0,
            denials: Vec::new(),
        };
        Self {
            shared: Arc::new(Shared { state: Mutex::new(state), changed }),
            stop: Mutex::default(),
        }
    }

    /// Starts `command` with no limit on its time. It is an error if one is running.
    pub fn start(&self, shell: &Shell, command: &Command) -> Result<()> {
        self.try_start(shell, command).at(&shell.root)
    }

    fn try_start(&self, shell: &Shell, command: &Command) -> io::Result<()> {
        let mut state = self.shared.change();
        if state.phase == Phase::Running {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        let ((terminal, theirs), report) = (Terminal::open()?, tempfile::tempfile()?);
        let (job, hints) = shell.start(command, None, |shell| {
            shell.envs([("TERM", "dumb"), ("GIT_PAGER", "cat")]);
            state.surroundings.enter(shell, &command.line, report.try_clone()?);
            shell.stdin(std::process::Stdio::null()).stdout(theirs);
            Ok(())
        })?;
        let terminal = Arc::new(terminal);
        state.screen.finish_line();
        state.screen.push(format!("$ {}\n", command.line).as_bytes());
        state.line.clone_from(&command.line);
        (state.phase, state.started, state.ended) = (Phase::Running, Instant::now(), None);
        state.keyboard = Some(Arc::clone(&terminal));
        state.open_terminals += 1;
        let (shared, stop) = (Arc::clone(&self.shared), lock(&self.stop).subscribe());
        let began_at = state.screen.end();
        let attendant = Attendant { shared, job, stop, terminal: Some(terminal), began_at };
        tokio::spawn(attendant.attend(report, hints));
        Ok(())
    }

    /// Types `keys` for the running command.
    pub fn send(&self, keys: &[u8]) -> io::Result<()> {
        lock(&self.shared.state).keyboard.as_ref().ok_or(io::ErrorKind::BrokenPipe)?.write(keys)
    }

    /// Interrupts the command, and then kills all that is left of it and of earlier ones.
    pub async fn stop(&self) {
        let stop = std::mem::take(&mut *lock(&self.stop));
        stop.send_replace(());
        stop.closed().await;
    }

    pub fn status(&self) -> Status {
        let state = lock(&self.shared.state);
        Status {
            command: state.line.clone(),
            phase: state.phase,
            has_background: state.lingering > 0
                || state.phase != Phase::Running && state.open_terminals > 0,
            elapsed: state.ended.unwrap_or_else(Instant::now).duration_since(state.started),
            folder: state.surroundings.folder().to_owned(),
        }
    }

    /// Whether a command runs, or something that one left in the background can still print.
    pub fn is_active(&self) -> bool {
        let state = lock(&self.shared.state);
        state.phase == Phase::Running || state.open_terminals > 0
    }

    /// The position after the last byte printed.
    pub fn position(&self) -> u64 {
        lock(&self.shared.state).screen.end()
    }

    /// What was printed after the position `since`, or the last `max_bytes` of that.
    pub fn read(&self, since: u64, max_bytes: usize, redactor: &Redactor) -> Printed {
        let state = lock(&self.shared.state);
        let excerpt = state.screen.excerpt(since, max_bytes);
        let is_flowing = state.printed.elapsed() < PAUSE;
        drop(state);
        excerpt.printed(redactor, is_flowing)
    }

    /// Leaves what has been printed so far out of all readings.
    pub fn clear(&self) {
        self.shared.change().screen.clear();
    }

    /// What the sandbox refused the latest command. It is known once that has ended.
    pub fn take_denials(&self) -> Vec<Denial> {
        std::mem::take(&mut lock(&self.shared.state).denials)
    }
}

impl Shared {
    /// Whoever is woken by this finds the state locked until the change is made.
    fn change(&self) -> MutexGuard<'_, State> {
        let state = lock(&self.state);
        self.changed.send_replace(());
        state
    }
}

/// Looks after one command, and then after what it left in the background.
struct Attendant {
    shared: Arc<Shared>,
    job: Job,
    stop: watch::Receiver<()>,
    /// `None` once no process has it open.
    terminal: Option<Arc<Terminal>>,
    began_at: u64,
}

impl Attendant {
    async fn attend(mut self, report: File, hints: Option<Hints>) {
        let phase = self.run().await;
        if phase == Phase::Stopped {
            self.job.kill().await;
        }
        self.conclude(phase, report, hints);
        if phase != Phase::Stopped {
            let mut lingers = false;
            let watch = async {
                // Even with nothing left, the end of the job takes a moment to be known.
                tokio::time::sleep(PAUSE).await;
                self.shared.change().lingering += 1;
                lingers = true;
                std::future::pending().await
            };
            tokio::select! {
                () = listen(&mut self.terminal, &self.shared) => {}
                () = watch, if !matches!(self.job, Job::Group(_)) => {}
                () = self.job.wait_for_all() => {}
                _ = self.stop.changed() => {}
            }
            self.shared.change().lingering -= usize::from(lingers);
            self.job.kill().await;
            self.drain();
        }
        hang_up(&mut self.terminal, &self.shared);
    }

    async fn run(&mut self) -> Phase {
        let Self { shared, job, stop, terminal, .. } = self;
        let ending = async {
            let is_gentle = tokio::select! {
                code = job.wait() => return code.map_or(Phase::Stopped, Phase::Exited),
                told = stop.changed() => told.is_ok(),
            };
            if is_gentle {
                job.interrupt();
                drop(tokio::time::timeout(GRACE, job.wait()).await);
            }
            Phase::Stopped
        };
        tokio::select! {
            phase = ending => phase,
            () = listen(terminal, shared) => unreachable!("listening never ends"),
        }
    }

    fn conclude(&mut self, phase: Phase, report: File, hints: Option<Hints>) {
        self.drain();
        let excerpt = lock(&self.shared.state).screen.excerpt(self.began_at, EXPLAINED_BYTES);
        let Printed { lines, unfinished, .. } = excerpt.printed(&Redactor::default(), false);
        let output = lines + &unfinished;
        let ending = if let Phase::Exited(code) = phase { code } else { 0 };
        let (ending, denials) = (Ending::Exited(ending), self.job.denials(&output));
        let mut ran = Ran { ending, denials, output, elapsed: Duration::ZERO };
        hints.inspect(|hints| hints.explain(&mut ran));

        let mut state = self.shared.change();
        state.screen.finish_line();
        if let Err(error) = state.surroundings.update(report) {
            state
                .screen
                .push(format!("The folder and variables were not kept: {error}\n").as_ref());
        }
        (state.phase, state.ended) = (phase, Some(Instant::now()));
        (state.keyboard, state.denials) = (None, ran.denials);
    }

    /// Takes what the terminal holds now.
    fn drain(&mut self) {
        let (mut buffer, mut taken) = (vec![0; BUFFER_BYTES], 0);
        while taken < MAX_LEFT_OVER_BYTES
            && let Some(count) = self.terminal.as_ref().and_then(|it| it.read_now(&mut buffer))
        {
            keep(&buffer[..count], &mut self.terminal, &self.shared);
            taken += count;
        }
    }
}

/// Copies output to the scrollback, and never returns.
async fn listen(terminal: &mut Option<Arc<Terminal>>, shared: &Shared) {
    let mut buffer = vec![0; BUFFER_BYTES];
    while let Some(open) = terminal {
        let count = open.read(&mut buffer).await;
        keep(&buffer[..count], terminal, shared);
        tokio::task::coop::consume_budget().await;
    }
    std::future::pending().await
}

fn keep(bytes: &[u8], terminal: &mut Option<Arc<Terminal>>, shared: &Shared) {
    if bytes.is_empty() {
        return hang_up(terminal, shared);
    }
    let mut state = shared.change();
    state.screen.push(bytes);
    state.printed = Instant::now();
}

fn hang_up(terminal: &mut Option<Arc<Terminal>>, shared: &Shared) {
    if terminal.take().is_some() {
        shared.change().open_terminals -= 1;
    }
}
