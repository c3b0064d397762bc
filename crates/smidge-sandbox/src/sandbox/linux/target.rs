//! Reads the arguments of a stopped call, as the thread that made it means them.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use super::calls::Name;
use super::sys;

/// The kernel's own limit on links in one path.
const MAX_LINKS: u32 = 40;
/// No page is smaller, so a read that stays inside one such block succeeds or fails as a whole.
const BLOCK: usize = 4096;

pub(super) struct Target {
    pub(super) thread: u32,
    pub(super) arguments: [u64; 6],
    /// Where the thread's root folder is for us, if it has mounts of its own.
    pub(super) root: Option<PathBuf>,
}

/// A path without links, and what is there now.
pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) metadata: Option<Metadata>,
}

impl Found {
    pub(super) fn is_folder(&self) -> bool {
        self.metadata.as_ref().is_some_and(Metadata::is_dir)
    }
}

impl Target {
    pub(super) fn int(&self, argument: usize) -> i32 {
        self.arguments[argument] as i32
    }

    /// An entry of the thread's folder in `/proc`.
    pub(super) fn proc(&self, entry: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{entry}", self.thread).into()
    }

    /// A field of a file in `/proc` that has lines of the form `name: value`.
    pub(super) fn field(&self, entry: impl std::fmt::Display, name: &str) -> io::Result<String> {
        let text = fs::read_to_string(self.proc(entry))?;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        Ok(value.ok_or(Errno::BADF)?.trim().to_owned())
    }

    pub(super) fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0_u8; length];
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let theirs = libc::iovec { iov_base: address as *mut _, iov_len: length };
        // SAFETY: `ours` describes `bytes`; `theirs` is only read, and in another process.
        let count = unsafe { libc::process_vm_readv(self.thread as _, &ours, 1, &theirs, 1, 0) };
        bytes.truncate(sys::check(count as _)? as usize);
        Ok(bytes)
    }

    /// The file that `name` leads to. A pipe or the like has a path that is not absolute.
    pub(super) fn find(&self, name: Name, follows: bool) -> io::Result<Found> {
        let (folder, address) = match name {
            Name::Path(path) => (libc::AT_FDCWD, self.arguments[path]),
            Name::At(folder) => (self.int(folder), self.arguments[folder + 1]),
            Name::Descriptor => (self.int(0), 0),
        };
        let path = if address == 0 { Vec::new() } else { self.string(address)? };
        self.resolve(folder, Path::new(OsStr::from_bytes(&path)), follows)
    }

    pub(super) fn resolve(&self, folder: i32, path: &Path, follows: bool) -> io::Result<Found> {
        let mut at = match folder {
            _ if path.is_absolute() => PathBuf::new(),
            libc::AT_FDCWD => fs::read_link(self.proc("cwd"))?,
            fd => fs::read_link(self.proc(format_args!("fd/{fd}"))).map_err(|_| Errno::BADF)?,
        };
        // A final slash makes the kernel follow a link too.
        let follows = follows || path.as_os_str().as_bytes().ends_with(b"/");
        self.walk(&mut at, path, follows, &mut 0)?;
        Ok(Found { metadata: fs::symlink_metadata(self.reach(&at)).ok(), path: at })
    }

    fn walk(
        &self,
        at: &mut PathBuf,
        path: &Path,
        follows: bool,
        links: &mut u32,
    ) -> io::Result<()> {
        let mut components = path.components().peekable();
        while let Some(component) = components.next() {
            match component {
                Component::CurDir => continue,
                Component::ParentDir => {
                    at.pop();
                    continue;
                }
                other => at.push(other),
            }
            let is_own_folder =
                at == Path::new("/proc/self") || at == Path::new("/proc/thread-self");
            if component == Component::RootDir
                || is_own_folder
                || !follows && components.peek().is_none()
            {
                continue;
            }
            let Ok(target) = fs::read_link(self.reach(at)) else { continue };
            *links += 1;
            if *links > MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            if at.starts_with("/proc") && target.as_os_str().as_bytes().contains(&b':') {
                *at = target;
            } else {
                at.pop();
                self.walk(at, &target, true, links)?;
            }
        }
        Ok(())
    }

    /// A path by which we get to what the thread sees at `path`.
    pub(super) fn reach(&self, path: &Path) -> PathBuf {
        let own =
            path.strip_prefix("/proc/self").or_else(|_| path.strip_prefix("/proc/thread-self"));
        match (own, &self.root) {
            (Ok(rest), _) => self.proc("").join(rest),
            (_, Some(root)) => root.join(path.strip_prefix("/").unwrap_or(path)),
            (_, None) => path.to_owned(),
        }
    }

    fn string(&self, address: u64) -> io::Result<Vec<u8>> {
        let mut bytes = self.read(address, BLOCK - address as usize % BLOCK)?;
        if !bytes.contains(&0) {
            bytes.extend(self.read(address + bytes.len() as u64, BLOCK)?);
        }
        bytes.truncate(bytes.iter().position(|&byte| byte == 0).ok_or(Errno::NAMETOOLONG)?);
        Ok(bytes)
    }
}
