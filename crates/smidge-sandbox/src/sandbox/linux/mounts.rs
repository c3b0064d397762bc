//! Turns a view into mounts: planned in smidge, then applied in the keeper's own namespace.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};

use super::sys;
use crate::Grant;
use crate::sandbox::view::{Access, View};
use crate::stage::Placement;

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

/// Goes over the workspace before any step.
struct Overlay {
    options: CString,
    /// A socket is dead when seen through an overlay, so each is bound on top.
    sockets: Vec<(CString, Option<OwnedFd>)>,
}

pub(super) struct Mounts {
    overlay: Option<Overlay>,
    steps: Vec<Step>,
    is_all_writable: bool,
    root: CString,
}

impl Mounts {
    /// `made` has the sockets that earlier commands made.
    pub(super) fn plan(view: &View, made: &HashSet<PathBuf>) -> io::Result<Self> {
        let overlay = Overlay::plan(view, made)?;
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
        Ok(Self { overlay, steps, is_all_writable, root: c_path(&view.places.root)? })
    }

    pub(super) fn has_overlay(&self) -> bool {
        self.overlay.is_some()
    }

    /// Runs after `fork`.
    pub(super) fn apply(&mut self) -> io::Result<()> {
        mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        self.overlay.iter_mut().try_for_each(|overlay| overlay.apply(&self.root))?;
        for step in &mut self.steps {
            if let Step::Bind { source, is_writable, tree, .. } = step {
                let copy = tree.insert(clone_tree(source)?);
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
                Step::Bind { target, tree, .. } => attach(tree.as_ref(), target)?,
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

impl Overlay {
    fn plan(view: &View, made: &HashSet<PathBuf>) -> io::Result<Option<Self>> {
        let Some(Placement { real, tree, work: Some(work), .. }) = &view.stage else {
            return Ok(None);
        };
        let mut options = b"userxattr,index=off,volatile".to_vec();
        for (name, path) in [(",lowerdir=", real), (",upperdir=", tree), (",workdir=", work)] {
            options.extend(name.bytes());
            for &byte in path.as_os_str().as_bytes() {
                options.extend(b",:\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
            }
        }
        let granted = view.grants.iter().filter_map(|grant| match grant {
            Grant::Socket(path) => Some(path),
            _ => None,
        });
        let is_socket = |path: &Path| path.metadata().is_ok_and(|it| it.file_type().is_socket());
        let sockets = granted.chain(made).filter(|path| path.starts_with(real) && is_socket(path));
        let sockets = sockets.map(|path| Ok((c_path(path)?, None))).collect::<io::Result<_>>()?;
        Ok(Some(Self { options: CString::new(options)?, sockets }))
    }

    fn apply(&mut self, root: &CStr) -> io::Result<()> {
        for (path, tree) in &mut self.sockets {
            *tree = Some(clone_tree(path)?);
        }
        mount::mount(c"overlay", root, c"overlay", MountFlags::empty(), &*self.options)?;
        self.sockets.iter().try_for_each(|(path, tree)| attach(tree.as_ref(), path))
    }
}

fn clone_tree(source: &CStr) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    Ok(mount::open_tree(CWD, source, flags)?)
}

fn attach(tree: Option<&OwnedFd>, target: &CStr) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
    Ok(mount::move_mount(tree.ok_or(Errno::BADF)?, c"", CWD, target, flags)?)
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
