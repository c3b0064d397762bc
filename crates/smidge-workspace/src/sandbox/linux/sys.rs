//! System calls that are safe between `fork` and `exec`: none allocates or takes a lock.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use libc::{c_int, c_long};
use rustix::process::Pid;

pub(super) fn check(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Forks, into the new namespaces in `flags`. Returns `None` in the child.
///
/// # Safety
/// The child must not allocate, lock or unwind, and must end in `exec` or [`exit`].
pub(super) unsafe fn fork(flags: c_int) -> io::Result<Option<Pid>> {
    let flags = c_long::from(flags | libc::SIGCHLD);
    // SAFETY: with no new stack, `clone` behaves as `fork`, without running libc's fork handlers.
    let pid = check(unsafe {
        libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize)
    })?;
    Ok(Pid::from_raw(pid as i32))
}

pub(super) fn exit() -> ! {
    // SAFETY: `_exit` runs no handlers.
    unsafe { libc::_exit(0) }
}

/// Drops every descriptor that came from smidge but `kept`, so that no lock or pipe stays open.
///
/// # Safety
/// Their owners must never be used or dropped afterwards.
pub(super) unsafe fn close_all_but(kept: &[RawFd; 2]) {
    let (low, high) = (kept[0].min(kept[1]), kept[0].max(kept[1]));
    for (first, last) in [(0, low - 1), (low + 1, high - 1), (high + 1, RawFd::MAX)] {
        if first <= last {
            // SAFETY: the caller gives these descriptors up.
            unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
        }
    }
}

/// Keeps descriptors that smidge itself inherited, such as a socket, from reaching a command.
pub(super) fn close_on_exec() -> io::Result<()> {
    let flags = libc::CLOSE_RANGE_CLOEXEC;
    // SAFETY: it only sets a flag on descriptors.
    check(unsafe { libc::syscall(libc::SYS_close_range, 3, RawFd::MAX, flags) }).map(drop)
}

/// Blocks or unblocks all signals. smidge's handlers must not run in its forks.
pub(super) fn mask_signals(how: c_int) {
    let mut all = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(how, all.as_ptr(), std::ptr::null_mut());
    }
}

/// A descriptor that is readable once a child has ended. Signals must be blocked.
pub(super) fn child_signals() -> io::Result<OwnedFd> {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set, and the new descriptor has no other owner.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), libc::SIGCHLD);
        let fd = check(libc::signalfd(-1, set.as_ptr(), libc::SFD_CLOEXEC).into())?;
        Ok(OwnedFd::from_raw_fd(fd as RawFd))
    }
}
