//! Starts a command under a keeper: a fork of smidge that adopts the command's orphans and kills
//! them all when its control socket closes, be it by `kill -9` of smidge.
//!
//! The socket carries, to smidge, the seccomp listener and later the shell's exit code. A byte
//! from smidge interrupts the shell. All but [`Launch::spawn`] runs after `fork`, so it must not
//! allocate.

use std::convert::Infallible;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::{self, CapabilitySet};

use super::mounts::Mounts;
use super::sys::{self, Program, Stack};
use super::{filter, holder, landlock};

/// All that root keeps: enough to work in a folder that belongs to someone else.
const FILE_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID);

pub(super) enum Entry {
    Namespaces { holder: OwnedFd, keeps_network: bool, mounts: Mounts },
    Landlock(OwnedFd),
}

pub(super) struct Launch {
    pub(super) entry: Entry,
    pub(super) filter: Vec<libc::sock_filter>,
    /// For `RLIMIT_NPROC`.
    pub(super) tasks: u64,
}

impl Launch {
    /// Returns the ancestor of all the command's processes, the control socket and the listener.
    pub(super) fn spawn(mut self, mut shell: Command) -> io::Result<(Child, UnixStream, OwnedFd)> {
        let (control, theirs) = UnixStream::pair()?;
        let (program, mut stacks) = (Program::of(&shell)?, [sys::stack(), sys::stack()]);
        // SAFETY: `enter` and all that it calls make only system calls.
        unsafe { shell.pre_exec(move || self.enter(&program, &theirs, &mut stacks).map(drop)) };
        let keeper = shell.spawn().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot start a command in the sandbox: {error}"))
        })?;
        drop(shell);
        let listener = receive(&control)?;
        Ok((keeper, control, listener))
    }

    /// Runs in the one true fork, and returns only if it fails.
    fn enter(
        &mut self,
        shell: &Program,
        control: &UnixStream,
        [outer, inner]: &mut [Stack; 2],
    ) -> io::Result<Infallible> {
        sys::mask_signals(libc::SIG_BLOCK);
        process::setsid()?;
        // Under smidge's own name, `pkill -9 smidge` would leave the command without a keeper.
        thread::set_name(c"sandbox-keeper")?;
        volunteer_for_the_oom_killer();
        let Entry::Namespaces { holder, keeps_network, .. } = &self.entry else {
            return self.become_keeper(shell, control, inner);
        };
        let namespaces = holder::NAMESPACES & !if *keeps_network { libc::CLONE_NEWNET } else { 0 };
        // Only a child enters the process namespace. It closes our descriptors along with its own.
        let flags = libc::CLONE_NEWNS | libc::CLONE_FILES;
        // SAFETY: this process has one thread, and the keeper makes only system calls.
        let keeper = unsafe {
            sys::check(libc::setns(holder.as_raw_fd(), namespaces).into())?;
            sys::vfork(flags, outer, &mut || self.become_keeper(shell, control, inner))?
        };
        let _ = process::waitpid(Some(keeper), WaitOptions::empty());
        sys::exit()
    }

    fn become_keeper(
        &mut self,
        shell: &Program,
        control: &UnixStream,
        stack: &mut Stack,
    ) -> io::Result<Infallible> {
        if let Entry::Namespaces { mounts, .. } = &mut self.entry {
            mounts.apply()?;
        }
        process::set_child_subreaper(Some(process::getpid()))?;
        let endings = sys::child_signals()?;
        let mut become_shell = || self.restrict(control).and_then(|()| shell.exec());
        // SAFETY: this process has one thread, and the child makes only system calls.
        let shell = unsafe { sys::vfork(0, stack, &mut become_shell) }?;
        let has_overlay =
            matches!(&self.entry, Entry::Namespaces { mounts, .. } if mounts.has_overlay());
        keep(shell, control, &endings);
        // smidge need not wait while the kernel takes the mounts apart, unless it will use the
        // overlay's layers again.
        if !has_overlay {
            drop(control.shutdown(std::net::Shutdown::Both));
        }
        sys::exit()
    }

    fn restrict(&self, control: &UnixStream) -> io::Result<()> {
        process::setsid()?;
        sys::mask_signals(libc::SIG_UNBLOCK);
        sys::close_on_exec()?;
        let tasks = process::getrlimit(Resource::Nproc).current.unwrap_or(u64::MAX).min(self.tasks);
        process::setrlimit(Resource::Nproc, Rlimit { current: Some(tasks), maximum: Some(tasks) })?;
        process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;

        let mut capabilities = thread::capabilities(None)?;
        capabilities.effective &= FILE_CAPABILITIES;
        capabilities.permitted &= FILE_CAPABILITIES;
        capabilities.inheritable = CapabilitySet::empty();
        thread::set_capabilities(None, capabilities)?;
        thread::set_no_new_privs(true)?;
        if let Entry::Landlock(ruleset) = &self.entry {
            landlock::enforce(ruleset)?;
        }
        send(control, &filter::install(&self.filter)?)
    }
}

fn volunteer_for_the_oom_killer() {
    let file = rustix::fs::open(c"/proc/self/oom_score_adj", OFlags::WRONLY, Mode::empty());
    let _ = file.and_then(|file| rustix::io::write(file, b"500"));
}

fn keep(shell: Pid, control: &UnixStream, endings: &OwnedFd) {
    // SAFETY: the process exits before it returns to the descriptors' owners.
    unsafe { sys::close_all_but(&[control.as_raw_fd(), endings.as_raw_fd()]) };
    let mut shell = Some(shell);
    let mut is_killing = false;
    loop {
        if is_killing {
            kill_children();
        }
        match process::wait(if is_killing { WaitOptions::empty() } else { WaitOptions::NOHANG }) {
            Ok(Some((pid, status))) if Some(pid) == shell => {
                let signal = status.terminating_signal().unwrap_or(0);
                let _ = rustix::io::write(
                    control,
                    &[status.exit_status().unwrap_or(128 + signal) as u8],
                );
                shell = None;
            }
            Ok(Some(_)) => {}
            Ok(None) => is_killing = idle(shell, control, endings),
            Err(_) => break,
        }
    }
}

/// Waits for a child to end or for smidge to speak. Returns whether all must die.
fn idle(shell: Option<Pid>, control: &UnixStream, endings: &OwnedFd) -> bool {
    let mut fds = [PollFd::new(control, PollFlags::IN), PollFd::new(endings, PollFlags::IN)];
    let _ = poll(&mut fds, None);
    if !fds[1].revents().is_empty() {
        let _ = rustix::io::read(endings, &mut [0; size_of::<libc::signalfd_siginfo>()]);
    }
    if fds[0].revents().is_empty() {
        return false;
    }
    let is_interrupt = rustix::io::read(control, &mut [0]) == Ok(1);
    if let Some(shell) = shell.filter(|_| is_interrupt) {
        let _ = process::kill_process_group(shell, Signal::INT);
    }
    !is_interrupt
}

/// Their children become ours as they die, so this is repeated until none is left.
fn kill_children() {
    let mut list = [0; 4096];
    let file = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut list)).unwrap_or(0);
    let list = str::from_utf8(&list[..length]).unwrap_or_default();
    // A number without its space was cut short, and would name some other process.
    let numbers = list.split_inclusive(' ').filter_map(|number| number.strip_suffix(' '));
    for child in numbers.filter_map(|number| Pid::from_raw(number.parse().ok()?)) {
        // A whole group dies at once, which outruns a fork bomb.
        let group = process::getpgid(Some(child)).unwrap_or(child);
        let _ = process::kill_process_group(group, Signal::KILL);
        let _ = process::kill_process(child, Signal::KILL);
    }
}

fn send(control: &UnixStream, listener: &OwnedFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    let fds = [listener.as_fd()];
    attached.push(SendAncillaryMessage::ScmRights(&fds));
    sendmsg(control, &[IoSlice::new(&[0])], &mut attached, SendFlags::empty())?;
    Ok(())
}

fn receive(control: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    recvmsg(control, &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::CMSG_CLOEXEC)?;
    let listener = attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    listener.ok_or_else(|| io::Error::other("the command was killed as it started"))
}
