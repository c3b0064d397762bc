//! Runs shell commands so that none can hang, flood or outlive smidge.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep_until, timeout};

use crate::Result;
use crate::error::At;

/// Of longer output, this much of the start and of the end is kept.
const KEPT_BYTES: usize = 1 << 20;
/// How long an interrupted command gets to say where it was.
const LAST_WORDS: Duration = Duration::from_millis(300);

#[derive(Debug, Clone)]
pub struct Command {
    /// A line for `sh -c`.
    pub line: String,
    pub limit: Duration,
    /// Ends it sooner, if it prints nothing for this long.
    pub patience: Option<Duration>,
    /// What it leaves in the background runs on until the [`Shell`] is dropped.
    pub keeps_background: bool,
}

impl Command {
    pub fn new(line: impl Into<String>, limit: Duration) -> Self {
        Self { line: line.into(), limit, patience: None, keeps_background: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Death by a signal counts as 128 plus its number, as in a shell.
    Exited(i32),
    TimedOut,
    /// It was silent for longer than its patience.
    Stalled,
}

#[derive(Debug, Clone)]
pub struct Ran {
    pub ending: Ending,
    /// Standard output and standard error, as they came.
    pub output: String,
    pub elapsed: Duration,
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(0)
    }
}

/// Runs commands in one folder, with no input and no terminal.
pub struct Shell {
    root: PathBuf,
    background: Mutex<Vec<Group>>,
}

impl Shell {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), background: Mutex::default() }
    }

    /// Returns when the shell exits. Dropping the future kills all that the command started.
    pub async fn run(&self, command: &Command) -> Result<Ran> {
        self.supervise(command).await.at(&self.root)
    }

    async fn supervise(&self, command: &Command) -> io::Result<Ran> {
        let started = Instant::now();
        let group = Group::new()?;
        let (reader, writer) = io::pipe()?;
        let mut child = tokio::process::Command::new("sh")
            .args(["-c", &command.line])
            .current_dir(&self.root)
            .envs([("NO_COLOR", "1"), ("PAGER", "cat"), ("PYTHONDONTWRITEBYTECODE", "1")])
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(group.id.as_raw_pid())
            .spawn()?;
        let mut output = Output::new(reader.into())?;

        let ending = loop {
            let impatient = command.patience.map(|patience| Instant::now() + patience);
            tokio::select! {
                status = child.wait() => {
                    let status = status?;
                    break Ending::Exited(status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
                }
                more = output.read() => more?,
                () = sleep_until(started + command.limit) => break Ending::TimedOut,
                () = sleep_until(impatient.unwrap_or(started)), if impatient.is_some() => break Ending::Stalled,
            }
        };
        let elapsed = started.elapsed();
        let exited = matches!(ending, Ending::Exited(_));
        if !exited {
            // An interrupted interpreter prints a traceback, which shows where it was stuck.
            group.signal(Signal::INT);
            drop(timeout(LAST_WORDS, child.wait()).await);
        }
        output.drain();
        let text = output.text();
        if exited && command.keeps_background {
            self.background.lock().unwrap().push(group);
            tokio::spawn(output.discard());
        }
        Ok(Ran { ending, output: text, elapsed })
    }
}

/// A process group that dies with this value, or with smidge, even by `kill -9`: its leader waits
/// for a pipe from us to close.
struct Group {
    id: Pid,
    _leader: tokio::process::Child,
}

impl Group {
    fn new() -> io::Result<Self> {
        let leader = tokio::process::Command::new("sh")
            .args(["-c", "trap '' INT HUP TERM; read _; kill -KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let id =
            leader.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { id, _leader: leader })
    }

    fn signal(&self, signal: Signal) {
        // It fails only if the group is gone already.
        let _ = kill_process_group(self.id, signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// The start and the end of what a command prints.
struct Output {
    pipe: pipe::Receiver,
    closed: bool,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: usize,
}

impl Output {
    fn new(pipe: OwnedFd) -> io::Result<Self> {
        let pipe = pipe::Receiver::from_owned_fd(pipe)?;
        Ok(Self { pipe, closed: false, head: Vec::new(), tail: VecDeque::new(), omitted: 0 })
    }

    /// Waits for more output; for ever, once there can be none.
    async fn read(&mut self) -> io::Result<()> {
        if self.closed {
            std::future::pending::<()>().await;
        }
        let mut buffer = [0; 16 << 10];
        let count = tokio::io::AsyncReadExt::read(&mut self.pipe, &mut buffer).await?;
        self.keep(&buffer[..count]);
        Ok(())
    }

    /// Takes what the pipe holds now, without waiting for a background child to close it.
    fn drain(&mut self) {
        let mut buffer = vec![0; KEPT_BYTES];
        if let Ok(count) = rustix::io::read(&self.pipe, &mut buffer[..]) {
            self.keep(&buffer[..count]);
        }
    }

    /// Goes on reading, so that a background child neither blocks nor dies of a closed pipe.
    async fn discard(mut self) {
        drop(tokio::io::copy(&mut self.pipe, &mut tokio::io::sink()).await);
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.closed |= bytes.is_empty();
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.omitted += excess;
    }

    fn text(&mut self) -> String {
        let mut bytes = std::mem::take(&mut self.head);
        if self.omitted > 0 {
            bytes.extend(format!("\n[{} bytes omitted]\n", self.omitted).bytes());
        }
        bytes.extend(std::mem::take(&mut self.tail));
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
