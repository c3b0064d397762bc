//! System calls that are safe between `fork` and `exec`: none allocates or takes a lock. Only
//! a [`Stack`] and a [`Program`] must be made beforehand.

use std::convert::Infallible;
use std::ffi::{CString, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use libc::{c_int, c_long};
use rustix::process::{Pid, WaitOptions, waitpid};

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

pub(super) type Stack = Box<[MaybeUninit<u128>]>;

pub(super) fn stack() -> Stack {
    Box::new_uninit_slice((128 << 10) / size_of::<u128>())
}

/// Runs `child` in a new process that shares our memory, which costs nothing however much smidge
/// holds. Returns when it has exited, called `exec` or failed.
///
/// # Safety
/// As for [`fork`], and this process must have one thread.
pub(super) unsafe fn vfork(
    flags: c_int,
    stack: &mut Stack,
    child: &mut dyn FnMut() -> io::Result<Infallible>,
) -> io::Result<Pid> {
    extern "C" fn start(run: *mut c_void) -> c_int {
        // SAFETY: this is the pointer passed below, and its owner is suspended.
        unsafe { (*run.cast::<&mut dyn FnMut()>())() };
        0
    }
    let mut failure = None;
    let mut run: &mut dyn FnMut() = &mut || failure = child().err();
    let flags = flags | libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let top = stack.as_mut_ptr_range().end.cast();
    // SAFETY: the stack is the child's alone, and both it and `run` outlive the suspension.
    let pid = check(unsafe { libc::clone(start, top, flags, (&raw mut run).cast()) }.into())?;
    let pid = Pid::from_raw(pid as i32).ok_or(io::ErrorKind::NotFound)?;
    failure.map_or(Ok(pid), |error| {
        let _ = waitpid(Some(pid), WaitOptions::empty());
        Err(error)
    })
}

/// A command's arguments and whole environment, laid out for `execve`.
pub(super) struct Program {
    _strings: [Vec<CString>; 2],
    /// The addresses of the strings, each list ending in null.
    lists: [Vec<usize>; 2],
}

impl Program {
    pub(super) fn of(command: &Command) -> io::Result<Self> {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let arguments: Result<Vec<_>, _> =
            words.map(|word| CString::new(word.as_bytes())).collect();
        let variables: Result<Vec<_>, _> = (command.get_envs())
            .filter_map(|(name, value)| Some([name.as_bytes(), b"=", value?.as_bytes()].concat()))
            .map(CString::new)
            .collect();
        let strings = [arguments?, variables?];
        let addresses = |list: &Vec<CString>| {
            list.iter().map(|it| it.as_ptr().expose_provenance()).chain([0]).collect()
        };
        Ok(Self { lists: strings.each_ref().map(addresses), _strings: strings })
    }

    pub(super) fn exec(&self) -> io::Result<Infallible> {
        let [arguments, variables] = self.lists.each_ref().map(|list| list.as_ptr().cast());
        // SAFETY: both lists point to our strings and end in null, and the first has the program.
        unsafe { libc::execve(*arguments, arguments, variables) };
        Err(io::Error::last_os_error())
    }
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
