use std::io;

use rustix::process::Signal;

use super::Group;
use crate::sandbox::Denial;
#[cfg(target_os = "linux")]
use crate::sandbox::linux::Supervised;

/// A running shell and all that it started, which dies with this value.
pub(crate) enum Job {
    Group(Box<Group>),
    #[cfg(target_os = "linux")]
    Supervised(Supervised),
}

impl Job {
    /// The shell's exit code.
    pub(super) async fn wait(&mut self) -> io::Result<i32> {
        match self {
            Self::Group(group) => group.wait().await,
            #[cfg(target_os = "linux")]
            Self::Supervised(job) => job.wait().await,
        }
    }

    /// After [`Job::wait`], returns once all that the shell started has ended, if that can be known.
    pub(super) async fn wait_for_all(&mut self) {
        match self {
            Self::Group(_) => std::future::pending().await,
            #[cfg(target_os = "linux")]
            Self::Supervised(job) => job.wait_for_all().await,
        }
    }

    pub(super) fn interrupt(&self) {
        match self {
            Self::Group(group) => group.signal(Signal::INT),
            #[cfg(target_os = "linux")]
            Self::Supervised(job) => job.interrupt(),
        }
    }

    /// Where the root folder of its own mounts is for us.
    pub(crate) fn root(&self) -> Option<std::path::PathBuf> {
        match self {
            Self::Group(_) => None,
            #[cfg(target_os = "linux")]
            Self::Supervised(job) => job.root(),
        }
    }

    pub(crate) async fn kill(&mut self) {
        match self {
            Self::Group(group) => group.signal(Signal::KILL),
            #[cfg(target_os = "linux")]
            Self::Supervised(job) => job.kill().await,
        }
    }

    /// What the job has been seen to try in vain.
    pub(super) fn denials(&self, output: &str) -> Vec<Denial> {
        match (self, output) {
            (Self::Group(_), _) => Vec::new(),
            #[cfg(target_os = "linux")]
            (Self::Supervised(job), output) => job.denials(output),
        }
    }
}
