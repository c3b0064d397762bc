//! A program that stays in a stage, and is asked to run there again and again.
//!
//! Its standard input is a socket. It says a line there when it is ready, and answers each line
//! with one of its own. What it prints meanwhile is the output of that run.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use smidge_workspace::Change;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::{Kind, Placement, Series, Slot, catch_up};
use crate::process::{Job, Output};
use crate::{Command, Shell};

/// It dies with this value.
pub struct Resident {
    slot: Slot,
    series: Series,
    placement: Placement,
    socket: Lines<BufReader<UnixStream>>,
    output: Output,
    job: Option<Job>,
}

impl Shell {
    /// Starts `command` on the files as they are, and waits within its limit until it is ready.
    pub async fn lodge(&self, command: &Command, series: Series) -> io::Result<Resident> {
        let kind = self.stage_kind().map_err(io::Error::other)?;
        let (slot, lease) = self.lease(kind, true)?;
        let mut stage = catch_up(lease, series).await?;
        stage.place(&[])?;
        let placement = stage.placement()?;
        let command = Command { witness: Some(stage.witness()), ..command.clone() };
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let input = OwnedFd::from(theirs).into();
        let (job, _, output) = self.start_line(&command, Some(&placement), input)?;
        ours.set_nonblocking(true)?;
        let socket = BufReader::new(UnixStream::from_std(ours)?).lines();

        slot.has_resident.store(true, Relaxed);
        let mut resident = Resident { slot, series, placement, socket, output, job: Some(job) };
        resident.hear(command.limit).await?;
        if kind == Kind::Overlay {
            let root = resident.job.as_ref().and_then(Job::root).ok_or(io::ErrorKind::NotFound)?;
            stage.mount =
                Some(root.join(resident.placement.real.strip_prefix("/").unwrap_or(&root)));
        }
        // What it has written so far is part of its state.
        stage.keep_writes();
        stage.series = Some(series);
        Ok(resident)
    }
}

impl Resident {
    /// Says `line` with `changes` in place, and returns the answer and the output. After an error
    /// the resident is of no more use.
    pub async fn ask(
        &mut self,
        line: &str,
        changes: &[Change],
        limit: Duration,
    ) -> io::Result<(String, String)> {
        let mut stage = self.slot.stage.clone().lock_owned().await;
        if stage.mount.is_none() {
            stage = catch_up(stage, self.series).await?;
        }
        stage.place(changes)?;
        self.socket.get_mut().write_all(format!("{line}\n").as_bytes()).await?;
        let heard = self.hear(limit).await?;
        stage.clear()?;
        stage.series = Some(self.series);
        Ok(heard)
    }

    async fn hear(&mut self, limit: Duration) -> io::Result<(String, String)> {
        let listen = async {
            loop {
                tokio::select! {
                    line = self.socket.next_line() => return line,
                    more = self.output.read() => more?,
                }
            }
        };
        let answer = timeout(limit, listen).await??;
        self.output.drain();
        let output = self.placement.outward(self.output.text());
        Ok((answer.ok_or_else(|| io::Error::other(format!("it ended: {output}")))?, output))
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        let (slot, job) = (self.slot.clone(), self.job.take());
        // The stage is free only once its mount is gone.
        let vacate = async move {
            if let Some(mut job) = job {
                job.kill().await;
            }
            let mut stage = slot.stage.lock().await;
            (stage.mount, stage.series) = (None, None);
            slot.has_resident.store(false, Relaxed);
        };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(vacate);
        }
    }
}
