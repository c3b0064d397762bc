//! A program of the user's that runs beside smidge, outside the sandbox, and ends with it.

use std::io;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::{Group, LAST_WORDS};

const POLL: Duration = Duration::from_millis(2);

/// Dropping it asks the program and its children to end, and soon kills them.
pub struct Companion(Group);

impl Companion {
    pub fn start(
        mut command: std::process::Command,
    ) -> io::Result<(Self, ChildStdin, ChildStdout, ChildStderr)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = Group::start(command)?;
        let child = &mut group.shell;
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(input), Some(output), Some(errors)) => Ok((Self(group), input, output, errors)),
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }
}

impl Drop for Companion {
    fn drop(&mut self) {
        self.0.signal(Signal::TERM);
        let deadline = Instant::now() + LAST_WORDS;
        while matches!(self.0.shell.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(POLL);
        }
    }
}
