//! The system calls that the supervisor decides, and where each keeps its arguments.

use libc::c_long;

/// The numbers of the arguments that name a file.
#[derive(Clone, Copy)]
pub(super) enum Name {
    Path(usize),
    /// A folder's descriptor, with the path in the next argument.
    At(usize),
    Descriptor,
}

/// Whether a link at the end of a path is followed.
#[derive(Clone, Copy)]
pub(super) enum Follow {
    Yes,
    No,
    /// Unless this argument has `AT_SYMLINK_NOFOLLOW`.
    ByFlags(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Call {
    Open {
        name: Name,
        flags: usize,
    },
    Overwrite(Name),
    MakeFolder(Name),
    Make(Name),
    Remove(Name),
    /// With the argument that holds its flags, if it has any.
    Rename(Name, Name, Option<usize>),
    Link(Name, Name),
    /// Changes the mode, owner or extended attributes.
    Alter(Name, Follow),
    SetTimes(Name, Follow),
    Connect,
    SendTo,
    Bind,
    Listen,
    /// The process or group is the first argument.
    Signal,
    SignalByDescriptor,
}

/// `fchmodat2`, which libc does not name on every processor.
const SYS_FCHMODAT2: c_long = 452;
/// On arm64 the kernel has this call, and glibc makes it, but libc does not name it.
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: c_long = 38;
#[cfg(not(target_arch = "aarch64"))]
const SYS_RENAMEAT: c_long = libc::SYS_renameat;

use Call::*;
use Follow::{ByFlags, No, Yes};
use Name::{At, Descriptor, Path};

const CALLS: &[(c_long, Call)] = &[
    (libc::SYS_openat, Open { name: At(0), flags: 2 }),
    (libc::SYS_truncate, Overwrite(Path(0))),
    (libc::SYS_mkdirat, MakeFolder(At(0))),
    (libc::SYS_mknodat, Make(At(0))),
    (libc::SYS_symlinkat, Make(At(1))),
    (libc::SYS_unlinkat, Remove(At(0))),
    (SYS_RENAMEAT, Rename(At(0), At(2), None)),
    (libc::SYS_renameat2, Rename(At(0), At(2), Some(4))),
    (libc::SYS_linkat, Link(At(0), At(2))),
    (libc::SYS_fchmod, Alter(Descriptor, Yes)),
    (libc::SYS_fchmodat, Alter(At(0), Yes)),
    (SYS_FCHMODAT2, Alter(At(0), ByFlags(3))),
    (libc::SYS_fchown, Alter(Descriptor, Yes)),
    (libc::SYS_fchownat, Alter(At(0), ByFlags(4))),
    (libc::SYS_setxattr, Alter(Path(0), Yes)),
    (libc::SYS_lsetxattr, Alter(Path(0), No)),
    (libc::SYS_fsetxattr, Alter(Descriptor, Yes)),
    (libc::SYS_removexattr, Alter(Path(0), Yes)),
    (libc::SYS_lremovexattr, Alter(Path(0), No)),
    (libc::SYS_fremovexattr, Alter(Descriptor, Yes)),
    (libc::SYS_utimensat, SetTimes(At(0), ByFlags(3))),
    (libc::SYS_connect, Connect),
    (libc::SYS_sendto, SendTo),
    (libc::SYS_bind, Bind),
    (libc::SYS_listen, Listen),
    (libc::SYS_kill, Signal),
    (libc::SYS_tkill, Signal),
    (libc::SYS_tgkill, Signal),
    (libc::SYS_rt_sigqueueinfo, Signal),
    (libc::SYS_rt_tgsigqueueinfo, Signal),
    (libc::SYS_pidfd_send_signal, SignalByDescriptor),
];

/// Older forms, which newer processors never had.
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[(c_long, Call)] = &[
    (libc::SYS_open, Open { name: Path(0), flags: 1 }),
    (libc::SYS_creat, Overwrite(Path(0))),
    (libc::SYS_mkdir, MakeFolder(Path(0))),
    (libc::SYS_mknod, Make(Path(0))),
    (libc::SYS_symlink, Make(Path(1))),
    (libc::SYS_unlink, Remove(Path(0))),
    (libc::SYS_rmdir, Remove(Path(0))),
    (libc::SYS_rename, Rename(Path(0), Path(1), None)),
    (libc::SYS_link, Link(Path(0), Path(1))),
    (libc::SYS_chmod, Alter(Path(0), Yes)),
    (libc::SYS_chown, Alter(Path(0), Yes)),
    (libc::SYS_lchown, Alter(Path(0), No)),
    (libc::SYS_utime, SetTimes(Path(0), Yes)),
    (libc::SYS_utimes, SetTimes(Path(0), Yes)),
    (libc::SYS_futimesat, SetTimes(At(0), Yes)),
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[(c_long, Call)] = &[];

pub(super) fn all() -> impl Iterator<Item = (c_long, Call)> {
    CALLS.iter().chain(OLD_CALLS).copied()
}
