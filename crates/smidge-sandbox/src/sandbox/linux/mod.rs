//! The two Linux tiers.
//!
//! The kernel draws the outer line: with `mounts` in namespaces that a `holder` owns, or with
//! `landlock`. In both, a seccomp `filter` stops each call that changes a file, reaches a socket
//! or sends a signal, and a `supervisor` thread decides it. Each command runs under a `keeper`
//! process, which kills all that it started.

mod calls;
mod family;
mod files;
mod filter;
mod git_guard;
mod holder;
mod keeper;
mod landlock;
mod mounts;
mod moves;
mod secret_files;
mod sockets;
mod supervisor;
mod sys;
mod target;

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::AsyncReadExt;

use self::family::Limits;
use self::holder::Holder;
use self::keeper::{Entry, Launch};
use self::mounts::Mounts;
use self::supervisor::{Findings, Shared, Supervisor};
use super::view::View;
use super::{Denial, Grant, Level, Policy};
use smidge_workspace::Witness;

/// A process stuck in the kernel cannot be killed, and is not waited for beyond this.
const KILL_PATIENCE: Duration = Duration::from_secs(2);
const KILLED: u8 = 128 + libc::SIGKILL as u8;

pub(super) struct Backend {
    holder: Option<Holder>,
    limits: Limits,
    shared: Arc<Shared>,
}

impl Backend {
    /// Succeeds only if a real command ran in `view`, and its write was supervised.
    pub(super) fn probe(view: View, policy: &Policy) -> io::Result<Self> {
        let holder = (view.level == Level::Namespaces).then(Holder::start).transpose()?;
        let backend = Self { holder, limits: Limits::of(policy), shared: Arc::default() };
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-c", ": < /proc/thread-self/children > /dev/null"]).env_clear();
        shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let (mut control, ..) = backend.launch(shell, &Arc::new(view), None)?;
        let mut code = [KILLED];
        control.read_exact(&mut code)?;
        match code {
            [0] => Ok(backend),
            _ => Err(io::Error::other("this system does not let smidge inspect its own commands")),
        }
    }

    /// Whether a command has ever taken a port.
    pub(super) fn has_served(&self) -> bool {
        // The kernel gives each socket that asks for port 0 another one.
        self.shared.bound.lock().unwrap().iter().any(|&port| port != 0)
    }

    pub(super) fn start(
        &self,
        shell: std::process::Command,
        view: &Arc<View>,
        witness: Option<Witness>,
    ) -> io::Result<Supervised> {
        let (control, findings, keeper) = self.launch(shell, view, witness)?;
        control.set_nonblocking(true)?;
        let replies = tokio::net::UnixStream::from_std(control.try_clone()?)?;
        Ok(Supervised { control, replies, findings, keeper, shared: self.shared.clone() })
    }

    fn launch(
        &self,
        shell: std::process::Command,
        view: &Arc<View>,
        witness: Option<Witness>,
    ) -> io::Result<(UnixStream, Arc<Mutex<Findings>>, u32)> {
        let entry = match &self.holder {
            Some(holder) => Entry::Namespaces {
                holder: holder.handle()?,
                keeps_network: view.allows(&Grant::Network),
                mounts: Mounts::plan(view, &self.shared.made.lock().unwrap())?,
            },
            None => Entry::Landlock(landlock::ruleset(view)?),
        };
        let launch = Launch { entry, filter: filter::compile(view), tasks: self.limits.ceiling() };
        let (keeper, control, listener) = launch.spawn(shell)?;
        let supervisor = Supervisor::new(view.clone(), self.shared.clone(), witness, listener);
        let (findings, id) = (supervisor.findings.clone(), keeper.id());
        supervisor.spawn(keeper, control.try_clone()?, self.limits)?;
        Ok((control, findings, id))
    }
}

/// Our end of a command's keeper.
pub(crate) struct Supervised {
    control: UnixStream,
    replies: tokio::net::UnixStream,
    findings: Arc<Mutex<Findings>>,
    keeper: u32,
    shared: Arc<Shared>,
}

impl Supervised {
    pub(crate) async fn wait(&mut self) -> io::Result<i32> {
        Ok(self.replies.read_u8().await.unwrap_or(KILLED).into())
    }

    pub(crate) async fn wait_for_all(&mut self) {
        drop(self.replies.read_to_end(&mut Vec::new()).await);
    }

    pub(crate) fn root(&self) -> Option<PathBuf> {
        // The first is the keeper proper, and the second the shell.
        let inner = family::descendants(self.keeper).into_iter().nth(1)?;
        Some(format!("/proc/{}/root", inner.pid).into())
    }

    pub(crate) fn interrupt(&self) {
        // It fails only if the keeper is gone already.
        let _ = (&self.control).write(&[0]);
    }

    /// Returns once nothing is left that could write.
    pub(crate) async fn kill(&mut self) {
        drop(self.control.shutdown(Shutdown::Write));
        drop(tokio::time::timeout(KILL_PATIENCE, self.wait_for_all()).await);
    }

    pub(crate) fn denials(&self, output: &str) -> Vec<Denial> {
        self.shared.secrets.lock().unwrap().settle();
        self.findings.lock().unwrap().conclude(output)
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        drop(self.control.shutdown(Shutdown::Write));
        self.shared.secrets.lock().unwrap().settle();
    }
}
