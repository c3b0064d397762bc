use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Child;

/// A process group that dies with this value, or with smidge, even by `kill -9`: its leader waits
/// for a pipe from us to close.
pub(crate) struct Group {
    id: Pid,
    pub(super) shell: Child,
    _leader: Child,
}

impl Group {
    pub(crate) fn start(mut shell: std::process::Command) -> io::Result<Self> {
        let leader = tokio::process::Command::new("/bin/sh")
            .args(["-c", "trap '' INT HUP TERM; read _; kill -KILL 0"])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let id =
            leader.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;
        shell.process_group(id.as_raw_pid());
        Ok(Self { id, shell: tokio::process::Command::from(shell).spawn()?, _leader: leader })
    }

    pub(super) async fn wait(&mut self) -> io::Result<i32> {
        let status = self.shell.wait().await?;
        Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
    }

    pub(super) fn signal(&self, signal: Signal) {
        // It fails only if the group is gone already.
        let _ = kill_process_group(self.id, signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
