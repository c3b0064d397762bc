//! The process that owns a shell's user, network, process and IPC namespaces.
//!
//! It is process 1 in them, so when a socket from smidge closes and it exits, the kernel kills all
//! that is left. It keeps its capabilities, which is what stops commands from inspecting it.

use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::{fs, thread};

use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{Pid, PidfdFlags, WaitOptions, getegid, geteuid, pidfd_open, waitpid};

use super::sys;

pub(super) const NAMESPACES: libc::c_int =
    libc::CLONE_NEWUSER | libc::CLONE_NEWNET | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;

pub(super) struct Holder {
    pid: Pid,
    lifeline: UnixStream,
}

impl Holder {
    pub(super) fn start() -> io::Result<Self> {
        let refused = |error| io::Error::other(format!("user namespaces are not allowed: {error}"));
        let (lifeline, theirs) = UnixStream::pair()?;
        // SAFETY: `hold` makes only system calls, and exits.
        let Some(pid) = unsafe { sys::fork(NAMESPACES) }.map_err(refused)? else { hold(&theirs) };
        drop(theirs);
        let mut holder = Self { pid, lifeline };
        let mut errno = [0];
        holder.lifeline.read_exact(&mut errno)?;
        match errno {
            [0] => holder.map_ids().map_err(refused).map(|()| holder),
            [errno] => Err(refused(io::Error::from_raw_os_error(errno.into()))),
        }
    }

    /// A descriptor for `setns`.
    pub(super) fn handle(&self) -> io::Result<OwnedFd> {
        Ok(pidfd_open(self.pid, PidfdFlags::empty())?)
    }

    /// Everyone stays who they are. Only root may keep other users' files within reach too.
    fn map_ids(&self) -> io::Result<()> {
        let file = |name| format!("/proc/{}/{name}", self.pid.as_raw_pid());
        fs::write(file("setgroups"), "deny")?;
        for (map, id) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
            fs::write(file(map), format!("0 0 {}", u32::MAX))
                .or_else(|_| fs::write(file(map), format!("{id} {id} 1")))?;
        }
        Ok(())
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        drop(self.lifeline.shutdown(std::net::Shutdown::Both));
        let pid = self.pid;
        drop(thread::Builder::new().spawn(move || waitpid(Some(pid), WaitOptions::empty())));
    }
}

fn hold(mut lifeline: &UnixStream) -> ! {
    sys::mask_signals(libc::SIG_BLOCK);
    // SAFETY: this function never returns to the descriptors' owners. Ignoring `SIGCHLD` has the
    // kernel reap orphans.
    unsafe {
        sys::close_all_but(&[lifeline.as_raw_fd(); 2]);
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
    }
    let _ = rustix::thread::set_name(c"sandbox-holder");
    let errno = raise_loopback().err().and_then(|error| error.raw_os_error()).unwrap_or(0);
    let _ = rustix::io::write(lifeline, &[errno as u8]);
    drop(lifeline.read(&mut [0]));
    sys::exit()
}

fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeros is a valid `ifreq`, which is what this request reads.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    sys::check(result.into()).map(drop)
}
