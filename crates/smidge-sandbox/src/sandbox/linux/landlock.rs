//! Turns a view into a Landlock ruleset.
//!
//! Landlock only ever adds rights on the way down. So a readable folder with something hidden in it
//! is granted entry by entry, and what is hidden or read-only under a writable one is left to the
//! supervisor.

use std::ops::Bound;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::{fs, io};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
};

use super::files::{DEVICES, SHARED_FOLDERS};
use super::sys;
use crate::sandbox::Grant;
use crate::sandbox::view::{Access, View};

/// The newest rights that we ask for. An older kernel enforces those that it knows.
const RIGHTS: ABI = ABI::V3;

pub(super) fn ruleset(view: &View) -> io::Result<OwnedFd> {
    let ruleset = build(view).map_err(io::Error::other)?;
    Option::from(ruleset)
        .ok_or_else(|| io::Error::other("this kernel has no Landlock, or has it off"))
}

/// Runs after `fork`.
pub(super) fn enforce(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: the call takes no pointers.
    sys::check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
        .map(drop)
}

/// Whether the supervisor must check reads too.
pub(super) fn leaves_reads_open(view: &View) -> bool {
    view.rules.iter().any(|(path, access)| *access == Access::Write && hides_below(view, path))
}

fn build(view: &View) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(RIGHTS))?;
    let has_fixed_ports = !view.allows(&Grant::Network) && !view.allows(&Grant::OwnServers);
    if has_fixed_ports {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    let mut ruleset = ruleset.create()?;
    for grant in view.grants.iter().filter(|_| has_fixed_ports) {
        if let Grant::Port(port) = grant {
            (&mut ruleset).add_rule(NetPort::new(*port, AccessNet::ConnectTcp))?;
        }
    }
    for (path, access) in &view.rules {
        match access {
            Access::Write => allow(&mut ruleset, path, AccessFs::from_all(RIGHTS))?,
            Access::Read => allow_reading(&mut ruleset, view, path)?,
            Access::Hidden | Access::Replaced(_) => {}
        }
    }
    for path in DEVICES.iter().chain(SHARED_FOLDERS) {
        allow(&mut ruleset, Path::new(path), AccessFs::from_all(RIGHTS))?;
    }
    Ok(ruleset)
}

fn allow_reading(
    ruleset: &mut RulesetCreated,
    view: &View,
    path: &Path,
) -> Result<(), RulesetError> {
    if !hides_below(view, path) {
        return allow(ruleset, path, AccessFs::from_read(RIGHTS));
    }
    (fs::read_dir(path).into_iter().flatten().flatten())
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        .map(|entry| entry.path())
        .filter(|entry| !view.rules.contains_key(entry))
        .try_for_each(|entry| allow_reading(ruleset, view, &entry))
}

fn hides_below(view: &View, folder: &Path) -> bool {
    (view.rules.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded)))
        .take_while(|(path, _)| path.starts_with(folder))
        .any(|(_, access)| *access == Access::Hidden)
}

/// The library leaves out the rights that a file cannot have. A path that is gone needs no rule.
fn allow(
    ruleset: &mut RulesetCreated,
    path: &Path,
    rights: BitFlags<AccessFs>,
) -> Result<(), RulesetError> {
    PathFd::new(path).map_or(Ok(()), |fd| ruleset.add_rule(PathBeneath::new(fd, rights)).map(drop))
}
