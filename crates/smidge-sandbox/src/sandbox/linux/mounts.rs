//! Turns a view into mounts: planned in smidge, then applied in the keeper's own namespace.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};

use super::sys;
use crate::sandbox::view::{Access, View};

enum Step {
    /// Makes a folder or file to mount on, or a link. It may well exist.
    Folder(CString),
    File(CString),
    Link {
        path: CString,
        target: CString,
    },
    /// Puts an empty folder on top.
    Cover(CString),
    /// `tree` is a copy of `source`, taken before anything is covered.
    Bind {
        source: CString,
        target: CString,
        is_writable: bool,
        tree: Option<OwnedFd>,
    },
}

pub(super) struct Mounts {
    steps: Vec<Step>,
    is_all_writable: bool,
    root: CString,
}

impl Mounts {
    pub(super) fn plan(view: &View) -> io::Result<Self> {
        let mut steps = Vec::new();
        let mut made = BTreeSet::new();
        let mut make_way = |steps: &mut Vec<Step>, folder: &Path| {
            let unseen = |it: &&Path| !view.is_visible(it) && !view.rules.contains_key(*it);
            let missing: Vec<_> = folder.ancestors().take_while(unseen).collect();
            for folder in missing.into_iter().rev().filter(|it| made.insert(it.to_path_buf())) {
                steps.push(Step::Folder(c_path(folder)?));
            }
            io::Result::Ok(())
        };
        for (path, access) in &view.rules {
            let Some(parent) = path.parent() else { continue };
            let (target, is_folder) = (c_path(path)?, path.is_dir());
            if !view.is_visible(parent) {
                make_way(&mut steps, parent)?;
                steps.push(if is_folder { Step::Folder } else { Step::File }(target.clone()));
            }
            let (source, is_writable) = match access {
                Access::Hidden if is_folder => {
                    steps.push(Step::Cover(target));
                    continue;
                }
                Access::Hidden => (c"/dev/null".to_owned(), false),
                Access::Replaced(private) => (c_path(private)?, true),
                Access::Read => (target.clone(), false),
                Access::Write => (target.clone(), true),
            };
            steps.push(Step::Bind { source, target, is_writable, tree: None });
        }
        for (path, target) in view.links.iter().filter(|(path, _)| !view.is_visible(path)) {
            make_way(&mut steps, path.parent().unwrap_or(path))?;
            steps.push(Step::Link { path: c_path(path)?, target: c_path(target)? });
        }
        let is_all_writable = *view.access(Path::new("/")) == Access::Write;
        Ok(Self { steps, is_all_writable, root: c_path(&view.places.root)? })
    }

    /// Runs after `fork`.
    pub(super) fn apply(&mut self) -> io::Result<()> {
        mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        for step in &mut self.steps {
            if let Step::Bind { source, is_writable, tree, .. } = step {
                let flags = OpenTreeFlags::OPEN_TREE_CLONE
                    | OpenTreeFlags::OPEN_TREE_CLOEXEC
                    | OpenTreeFlags::AT_RECURSIVE;
                let copy = tree.insert(mount::open_tree(CWD, &**source, flags)?);
                if !*is_writable {
                    seal(std::os::fd::AsFd::as_fd(copy), c"", libc::AT_RECURSIVE)?;
                }
            }
        }
        if !self.is_all_writable {
            seal(CWD, c"/", libc::AT_RECURSIVE)?;
        }
        let inert = MountFlags::NOSUID | MountFlags::NODEV;
        for step in &self.steps {
            match step {
                Step::Folder(path) => _ = rustix::fs::mkdir(&**path, Mode::RWXU),
                Step::File(path) => {
                    let _ = rustix::fs::mknodat(CWD, &**path, FileType::RegularFile, Mode::RUSR, 0);
                }
                Step::Link { path, target } => _ = rustix::fs::symlink(&**target, &**path),
                Step::Cover(path) => mount::mount(c"tmpfs", &**path, c"tmpfs", inert, c"mode=755")?,
                Step::Bind { target, tree, .. } => {
                    let tree = tree.as_ref().ok_or(Errno::BADF)?;
                    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
                    mount::move_mount(tree, c"", CWD, &**target, flags)?;
                }
            }
        }
        for step in &self.steps {
            if let Step::Cover(path) = step {
                seal(CWD, path, 0)?;
            }
        }
        // The keeper, whose command line is smidge's, and the user's terminals go out of sight.
        let sealed = inert | MountFlags::NOEXEC | MountFlags::RDONLY;
        mount::mount(c"proc", c"/proc", c"proc", sealed, c"hidepid=ptraceable")?;
        mount::mount(c"devpts", c"/dev/pts", c"devpts", MountFlags::NOSUID, c"ptmxmode=666")?;
        Ok(rustix::process::chdir(&*self.root)?)
    }
}

/// Makes a mount read-only.
fn seal(folder: BorrowedFd, path: &CStr, flags: libc::c_int) -> io::Result<()> {
    // The fields of `mount_attr`: what to set, what to clear, propagation and a user namespace.
    let attributes = [u64::from(mount::MountAttrFlags::MOUNT_ATTR_RDONLY.bits()), 0, 0, 0];
    let (fd, flags, size) =
        (folder.as_raw_fd(), flags | libc::AT_EMPTY_PATH, size_of_val(&attributes));
    // SAFETY: both pointers are valid for the call, and `size` is that of `attributes`.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, path.as_ptr(), flags, &attributes, size)
    };
    sys::check(result).map(drop)
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
