//! The thread that decides a command's stopped calls and watches its limits.
//!
//! A call that is let through is read again by the kernel, so a program that swaps an argument in
//! between can mislead the supervisor. It cannot pass the mounts or Landlock that way.

use std::collections::{BTreeSet, HashSet};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::calls::{self, Call};
use super::family::Limits;
use super::git_guard::GitGuard;
use super::secret_files::MadeSecrets;
use super::target::Target;
use super::{sockets, sys};
use crate::sandbox::view::View;
use crate::sandbox::{Denial, Grant, Level, MAX_DENIALS};
use smidge_workspace::Witness;

const CENSUS_INTERVAL: Duration = Duration::from_millis(100);
/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: from Linux 6.6, a stopped thread hands us its processor.
const SYNC_WAKE_UP: u64 = 1;

/// What the commands of one shell have in common.
#[derive(Default)]
pub(super) struct Shared {
    /// The keepers: every process of the shell descends from one.
    pub(super) keepers: Mutex<HashSet<u32>>,
    /// Unix sockets, and entries in folders that the whole machine shares, that commands made.
    pub(super) made: Mutex<HashSet<PathBuf>>,
    pub(super) secrets: Mutex<MadeSecrets>,
    /// The inodes of the sockets that commands listen on.
    pub(super) listeners: Mutex<HashSet<u64>>,
    /// Ports that commands bound in their own network.
    pub(super) bound: Mutex<HashSet<u16>>,
}

#[derive(Default)]
pub(super) struct Findings {
    denials: Vec<Denial>,
    /// Attempts that tools make and get over. One counts if the output has its word.
    routine: Vec<(String, Denial)>,
    /// Ports that were tried in the commands' own network, where nothing had bound them.
    pub(super) vacant_ports: BTreeSet<u16>,
    pub(super) git: GitGuard,
}

impl Findings {
    pub(super) fn deny(&mut self, denial: Denial) {
        if self.denials.len() < MAX_DENIALS && !self.denials.iter().any(|it| it.covers(&denial)) {
            self.denials.push(denial);
        }
    }

    pub(super) fn deny_quietly(&mut self, word: &str, denial: Denial) {
        if !self.routine.iter().any(|(known, _)| known == word) {
            self.routine.push((word.to_owned(), denial));
        }
    }

    pub(super) fn conclude(&mut self, output: &str) -> Vec<Denial> {
        let restored = self.git.restore();
        for (word, denial) in std::mem::take(&mut self.routine) {
            if output.contains(&word) {
                self.deny(denial);
            }
        }
        if !self.vacant_ports.is_empty() {
            let outside: BTreeSet<_> = sockets::listening().map(|(port, _)| port).collect();
            for port in &outside & &self.vacant_ports {
                self.deny(Denial::new(format!("connecting to port {port}"), Grant::Port(port)));
            }
        }
        [restored, std::mem::take(&mut self.denials)].concat()
    }
}

/// An error is the call's result too.
pub(super) enum Response {
    Proceed,
    /// The call succeeds without running.
    Done,
}

pub(super) struct Supervisor {
    pub(super) view: Arc<View>,
    pub(super) shared: Arc<Shared>,
    pub(super) witness: Option<Witness>,
    pub(super) findings: Arc<Mutex<Findings>>,
    listener: OwnedFd,
    /// The call that is being decided.
    call: u64,
}

impl Supervisor {
    pub(super) fn new(
        view: Arc<View>,
        shared: Arc<Shared>,
        witness: Option<Witness>,
        listener: OwnedFd,
    ) -> Self {
        Self { view, shared, witness, findings: Arc::default(), listener, call: 0 }
    }

    pub(super) fn spawn(
        mut self,
        mut keeper: Child,
        control: UnixStream,
        limits: Limits,
    ) -> io::Result<()> {
        self.shared.keepers.lock().unwrap().insert(keeper.id());
        let watch = move || {
            self.watch(keeper.id(), &control, limits);
            self.shared.keepers.lock().unwrap().remove(&keeper.id());
            keeper.wait()
        };
        thread::Builder::new().name("supervisor".to_owned()).spawn(watch).map(drop)
    }

    /// Records a denial, and returns the error for the call.
    pub(super) fn deny(&self, denial: Denial) -> io::Error {
        self.findings.lock().unwrap().deny(denial);
        Errno::ACCESS.into()
    }

    /// Puts `ours` in the place of a descriptor of the stopped thread.
    pub(super) fn replace_descriptor(
        &self,
        theirs: i32,
        ours: &impl AsRawFd,
        flags: i32,
    ) -> io::Result<()> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.call,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: ours.as_raw_fd() as u32,
            newfd: theirs as u32,
            newfd_flags: (flags & libc::O_CLOEXEC) as u32,
        };
        // SAFETY: the request takes this type.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
    }

    /// Returns when the command's last process has gone.
    fn watch(&mut self, keeper: u32, control: &UnixStream, limits: Limits) {
        let fd = self.listener.as_raw_fd();
        // SAFETY: this request takes its flags by value.
        unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        let mut census = Instant::now() + CENSUS_INTERVAL;
        loop {
            let wait = Timespec::try_from(census.saturating_duration_since(Instant::now())).ok();
            let mut fds = [PollFd::new(&self.listener, PollFlags::IN)];
            let _ = poll(&mut fds, wait.as_ref());
            let events = fds[0].revents();
            if events.contains(PollFlags::IN) {
                // It fails only if the thread was killed or interrupted meanwhile.
                drop(self.answer());
            } else if events.contains(PollFlags::HUP) {
                return;
            }
            let now = Instant::now();
            if now >= census {
                if let Some(excess) = limits.excess(keeper) {
                    self.findings.lock().unwrap().deny(Denial::new(excess, None));
                    drop(control.shutdown(Shutdown::Write));
                }
                // Counting a large family must not starve its calls.
                census = Instant::now() + CENSUS_INTERVAL.max(now.elapsed() * 4);
            }
        }
    }

    fn answer(&mut self) -> io::Result<()> {
        // SAFETY: all zeros is a valid notification, and the request takes that type.
        let stopped = unsafe {
            let mut stopped: libc::seccomp_notif = std::mem::zeroed();
            self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut stopped)?;
            stopped
        };
        self.call = stopped.id;
        let has_mounts = self.view.level == Level::Namespaces;
        let root = has_mounts.then(|| format!("/proc/{}/root", stopped.pid).into());
        let target = Target { thread: stopped.pid, arguments: stopped.data.args, root };
        let verdict = match calls::all().find(|(number, _)| *number as i32 == stopped.data.nr) {
            Some((_, call)) => self.decide(call, &target),
            None => Err(Errno::NOSYS.into()),
        };
        let (error, flags) = match verdict {
            Ok(Response::Proceed) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Response::Done) => (0, 0),
            Err(error) => (-error.raw_os_error().unwrap_or(libc::EACCES), 0),
        };
        let mut response = libc::seccomp_notif_resp { id: stopped.id, val: 0, error, flags };
        // SAFETY: the request takes this type.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }
    }

    fn decide(&self, call: Call, target: &Target) -> io::Result<Response> {
        match call {
            Call::Open { name, flags } => self.open(target, name, target.int(flags)),
            Call::Overwrite(name) => self.open(target, name, libc::O_WRONLY | libc::O_CREAT),
            Call::MakeFolder(name) => self.make_folder(target, &target.find(name, false)?),
            Call::Make(name) => self.make(target, &target.find(name, false)?),
            Call::Remove(name) => self.remove(target, &target.find(name, false)?),
            Call::Rename(from, to, flags) => {
                self.rename(target, from, to, flags.map_or(0, |it| target.int(it) as u32))
            }
            Call::Link(from, to) => self.link(target, from, to),
            Call::Alter(name, follow) => self.alter(target, name, follow, true),
            Call::SetTimes(name, follow) => self.alter(target, name, follow, false),
            Call::Connect => self.connect(target, 1),
            Call::SendTo => self.send_to(target),
            Call::Bind => self.bind(target),
            Call::Listen => self.listen(target),
            Call::Signal => self.signal(target, target.int(0)),
            Call::SignalByDescriptor => {
                let pid = target.field(format_args!("fdinfo/{}", target.int(0)), "Pid")?;
                self.signal(target, pid.parse().ok().filter(|&pid| pid > 0).ok_or(Errno::SRCH)?)
            }
        }
    }

    /// # Safety
    /// `T` must be the type that `request` reads or writes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        // SAFETY: the caller vouches for the type.
        let result = unsafe { libc::ioctl(self.listener.as_raw_fd(), request, &raw mut *argument) };
        sys::check(result.into()).map(drop)
    }
}
