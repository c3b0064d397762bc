//! A pseudo-terminal. On one, programs print each line at once and show their prompts.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Wide, so that programs do not fold a line, and with it a secret, in two.
const COLUMNS: u16 = 250;

/// Our end. It is no process's controlling terminal, so `/dev/tty` never leads to it.
pub(super) struct Terminal(AsyncFd<OwnedFd>);

impl Terminal {
    /// Returns the command's end too.
    pub(super) fn open() -> io::Result<(Self, OwnedFd)> {
        let mut size = libc::winsize { ws_row: 50, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: each pointer is valid or null, and the new descriptors have no other owner.
        let (ours, theirs) = unsafe {
            check(libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), &raw mut size))?;
            (OwnedFd::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
        };
        fcntl_setfd(&ours, FdFlags::CLOEXEC)?;
        fcntl_setfd(&theirs, FdFlags::CLOEXEC)?;
        fcntl_setfl(&ours, OFlags::NONBLOCK)?;
        // SAFETY: all zeros is a valid `termios`, which is what both calls take.
        unsafe {
            let mut modes: libc::termios = std::mem::zeroed();
            check(libc::tcgetattr(theirs.as_raw_fd(), &mut modes))?;
            // Otherwise the kernel looks at each byte, to put a carriage return before line breaks.
            modes.c_oflag &= !libc::OPOST;
            check(libc::tcsetattr(theirs.as_raw_fd(), libc::TCSANOW, &modes))?;
        }
        // SAFETY: an owned descriptor stays open, and the same, until it is dropped.
        Ok((Self(unsafe { AsyncFd::register(ours) }?), theirs))
    }

    /// Waits for output. There is none, for good, once no process has the other end.
    pub(super) async fn read(&self, buffer: &mut [u8]) -> usize {
        let read = |fd: &OwnedFd| Ok(rustix::io::read(fd, &mut *buffer)?);
        self.0.async_io(Interest::READABLE, read).await.unwrap_or(0)
    }

    /// As [`Terminal::read`], but `None` instead of a wait.
    pub(super) fn read_now(&self, buffer: &mut [u8]) -> Option<usize> {
        match rustix::io::read(&self.0, buffer) {
            Err(Errno::AGAIN) => None,
            read => Some(read.unwrap_or(0)),
        }
    }

    /// It never waits: a program that does not read its input must not hold up smidge.
    pub(super) fn write(&self, keys: &[u8]) -> io::Result<()> {
        match rustix::io::write(&self.0, keys)? {
            count if count == keys.len() => Ok(()),
            _ => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
