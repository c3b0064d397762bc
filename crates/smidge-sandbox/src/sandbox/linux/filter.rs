//! The seccomp filter: which calls go to the supervisor, and which never run.

use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET};
use libc::{c_int, c_long, seccomp_data, sock_filter};

use super::calls::{self, Call};
use super::{landlock, sys};
use crate::sandbox::view::View;
use crate::sandbox::{Grant, Level};

pub(super) const WRITING: c_int = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

/// `AUDIT_ARCH_*`. On any other processor every call fails, and with that the probe.
const ARCHITECTURE: u32 = if cfg!(target_arch = "aarch64") { 0xc000_00b7 } else { 0xc000_003e };
/// `setxattrat`. From here on a call may change files in ways that the supervisor does not know.
const FIRST_UNKNOWN: u32 = 463;

/// Ways round the supervisor. Programs fall back on older calls when told that these are missing.
const MISSING: &[c_long] = &[libc::SYS_io_uring_setup, libc::SYS_openat2];
/// These would change what a path means, or reach the user's keyrings.
const FORBIDDEN: &[c_long] = &[
    libc::SYS_add_key,
    libc::SYS_chroot,
    libc::SYS_fsopen,
    libc::SYS_keyctl,
    libc::SYS_mount,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_by_handle_at,
    libc::SYS_open_tree,
    libc::SYS_pivot_root,
    libc::SYS_request_key,
    libc::SYS_setns,
    libc::SYS_umount2,
];

/// Instructions of which every path ends in a verdict.
type Code = Vec<sock_filter>;

pub(super) fn compile(view: &View) -> Code {
    let is_shared = view.level == Level::Landlock;
    let checks_reads = is_shared && landlock::leaves_reads_open(view);
    let fast_open = libc::MSG_FASTOPEN as u32;
    let mut rules: Vec<(c_long, Code)> = Vec::new();
    for (number, call) in calls::all() {
        let code = match call {
            Call::Open { flags, .. } if !checks_reads => {
                on_argument(flags, [(BPF_JSET, WRITING as u32, ask())], allow())
            }
            Call::SendTo => on_argument(5, [(BPF_JEQ, 0, allow())], ask()),
            Call::Listen | Call::Signal | Call::SignalByDescriptor if !is_shared => continue,
            _ => ask(),
        };
        rules.push((number, code));
    }
    // A TCP fast open connects without `connect`.
    for (number, flags) in [(libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        rules.push((number, on_argument(flags, [(BPF_JSET, fast_open, refuse())], allow())));
    }
    let typing =
        [libc::TIOCSTI, libc::TIOCLINUX].map(|request| (BPF_JEQ, request as u32, refuse()));
    rules.push((libc::SYS_ioctl, on_argument(1, typing, allow())));
    rules.push((libc::SYS_socket, sockets(is_shared, view.allows(&Grant::Network))));
    rules.extend(MISSING.iter().map(|&number| (number, fail(libc::ENOSYS))));
    rules.extend(FORBIDDEN.iter().map(|&number| (number, refuse())));

    let cases = rules.into_iter().map(|(number, code)| (BPF_JEQ, number as u32, code));
    let cases = cases.chain([(BPF_JGE, FIRST_UNKNOWN, fail(libc::ENOSYS))]);
    let mut code = vec![load(offset_of!(seccomp_data, arch)), jump(BPF_JEQ, ARCHITECTURE, 1, 0)];
    code.extend(verdict(libc::SECCOMP_RET_KILL_PROCESS));
    code.push(load(offset_of!(seccomp_data, nr)));
    code.extend(switch(cases, allow()));
    code
}

/// Runs after `fork`, and returns the supervisor's end.
pub(super) fn install(code: &[sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_ptr().cast_mut() };
    let install = |flags: libc::c_ulong| {
        // Without `SPEC_ALLOW`, older kernels slow every filtered program down.
        let flags =
            flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: `program` points to `code`, which the kernel only reads.
        sys::check(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) })
    };
    // From Linux 5.19, a signal need not interrupt a call that is being decided.
    let fd = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
    // SAFETY: the descriptor is new, and has no other owner.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// A datagram can carry its address where the supervisor does not look. So where the machine's
/// network and sockets are within reach, only sockets that must connect can be made.
fn sockets(is_shared: bool, has_network: bool) -> Code {
    let of_kind = |kinds: &[c_int], then: Code| {
        let kind = instruction(BPF_ALU | BPF_AND, 0xf);
        let cases = kinds.iter().map(|&kind| (BPF_JEQ, kind as u32, then.clone()));
        [vec![load_argument(1), kind], switch(cases, fail(libc::EACCES))].concat()
    };
    let (mut unix, mut internet) = (allow(), allow());
    if is_shared {
        unix = of_kind(&[libc::SOCK_STREAM, libc::SOCK_SEQPACKET], allow());
    }
    if is_shared && !has_network {
        let tcp = [0, libc::IPPROTO_TCP].map(|protocol| (BPF_JEQ, protocol as u32, allow()));
        internet = of_kind(&[libc::SOCK_STREAM], on_argument(2, tcp, fail(libc::EPROTONOSUPPORT)));
    }
    let routes = on_argument(2, [(BPF_JEQ, libc::NETLINK_ROUTE as u32, allow())], refuse());
    let families = [
        (libc::AF_UNIX, unix),
        (libc::AF_INET, internet.clone()),
        (libc::AF_INET6, internet),
        (libc::AF_NETLINK, routes),
    ];
    let families = families.map(|(family, code)| (BPF_JEQ, family as u32, code));
    on_argument(0, families, fail(libc::EAFNOSUPPORT))
}

fn on_argument(
    index: usize,
    cases: impl IntoIterator<Item = (u32, u32, Code)>,
    otherwise: Code,
) -> Code {
    [vec![load_argument(index)], switch(cases, otherwise)].concat()
}

/// Runs the code of the first case whose test of the loaded value holds.
fn switch(cases: impl IntoIterator<Item = (u32, u32, Code)>, otherwise: Code) -> Code {
    let guarded = cases.into_iter().flat_map(|(test, value, code)| {
        let length = u8::try_from(code.len()).expect("a case is a few instructions");
        [jump(test, value, 0, length)].into_iter().chain(code)
    });
    guarded.chain(otherwise).collect()
}

fn allow() -> Code {
    verdict(libc::SECCOMP_RET_ALLOW)
}

fn ask() -> Code {
    verdict(libc::SECCOMP_RET_USER_NOTIF)
}

fn refuse() -> Code {
    fail(libc::EPERM)
}

fn fail(errno: c_int) -> Code {
    verdict(libc::SECCOMP_RET_ERRNO | errno as u32)
}

fn verdict(action: u32) -> Code {
    vec![instruction(BPF_RET, action)]
}

/// The low half, which on a little-endian processor comes first.
fn load_argument(index: usize) -> sock_filter {
    load(offset_of!(seccomp_data, args) + index * size_of::<u64>())
}

fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_ABS, offset as u32)
}

fn jump(test: u32, value: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { jt, jf, ..instruction(BPF_JMP | test, value) }
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
