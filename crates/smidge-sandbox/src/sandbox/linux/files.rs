//! The supervisor's decisions on files.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::io::Errno;

use super::calls::{Follow, Name};
use super::filter::WRITING;
use super::git_guard;
use super::supervisor::{Response, Supervisor};
use super::target::{Found, Target};
use crate::sandbox::guarded::{holds_what_runs_later, is_installed};
use crate::sandbox::view::Access;
use crate::sandbox::{Denial, Grant, Level};
use smidge_workspace::Touch;

pub(super) const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
];
/// Semaphores and terminals have to live here. Without mounts, the whole machine shares them.
pub(super) const SHARED_FOLDERS: &[&str] = &["/dev/shm", "/dev/pts"];
/// Parts of paths that tools write if they can, and do without.
const ROUTINE: &[&str] = &[
    "__pycache__",
    ".global-cache",
    ".package-cache",
    "/.cache",
    "/.config",
    "/proc/",
    "/sys/",
    "/telemetry",
    "CACHEDIR.TAG",
    "hsperfdata",
];
/// git commands that refresh the index if they can, and do without.
const GIT_READERS: &[&str] = &["describe", "diff", "status"];

/// What a call does to a path.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// Writes or alters it, and makes it if it is missing.
    Content,
    MakeFolder,
    /// Removes it, renames it or needs it to be new, which only a grant for its folder can allow.
    Entry,
}

impl Supervisor {
    pub(super) fn open(&self, target: &Target, name: Name, flags: i32) -> io::Result<Response> {
        let has = |wanted| flags & wanted == wanted;
        let is_new = has(libc::O_CREAT | libc::O_EXCL);
        let found = target.find(name, !is_new && !has(libc::O_NOFOLLOW))?;
        if flags & WRITING == 0 || has(libc::O_PATH) {
            let is_hidden = found.metadata.is_some() && found.path.is_absolute();
            let is_hidden = is_hidden && !self.view.is_visible(&found.path) && !has(libc::O_PATH);
            return if is_hidden { Err(Errno::ACCESS.into()) } else { Ok(Response::Proceed) };
        }
        match &found.metadata {
            // An unnamed file in a folder, or an error that the kernel will report.
            Some(metadata) if metadata.is_dir() => Ok(Response::Proceed),
            Some(_) if is_new => Err(Errno::EXIST.into()),
            None if !has(libc::O_CREAT) && !found.path.exists() => Ok(Response::Proceed),
            None if is_new => self.change(target, &found, Change::Entry),
            _ => self.change(target, &found, Change::Content),
        }
    }

    pub(super) fn make_folder(&self, target: &Target, found: &Found) -> io::Result<Response> {
        if found.metadata.is_none() {
            return self.change(target, found, Change::MakeFolder);
        }
        // The grant for a missing folder has made it already.
        let is_granted = self.view.allows(&Grant::Write(found.path.clone()));
        let is_empty = || fs::read_dir(&found.path).is_ok_and(|mut it| it.next().is_none());
        if is_granted && is_empty() { Ok(Response::Done) } else { Err(Errno::EXIST.into()) }
    }

    pub(super) fn make(&self, target: &Target, found: &Found) -> io::Result<Response> {
        match found.metadata {
            Some(_) => Err(Errno::EXIST.into()),
            None if self.holds_what_runs_later(&found.path) => {
                let what = format!("making {} lead elsewhere", found.path.display());
                Err(self.deny(Denial::new(what, Grant::Write(found.path.clone()))))
            }
            None => self.change(target, found, Change::Entry),
        }
    }

    fn holds_what_runs_later(&self, path: &Path) -> bool {
        path.strip_prefix(&self.view.places.root).is_ok_and(holds_what_runs_later)
            && !self.view.is_granted_in_workspace(path)
    }

    pub(super) fn remove(&self, target: &Target, found: &Found) -> io::Result<Response> {
        match found.metadata {
            // After removing a file, git tries the folders above it.
            Some(_)
                if self.view.in_open_git(&found.path) == Some(Path::new(""))
                    && found.is_folder() =>
            {
                Err(Errno::NOTEMPTY.into())
            }
            Some(_) => self.change(target, found, Change::Entry),
            None => Ok(Response::Proceed),
        }
    }

    pub(super) fn rename(
        &self,
        target: &Target,
        from: Name,
        to: Name,
        flags: u32,
    ) -> io::Result<Response> {
        let (from, to) = (target.find(from, false)?, target.find(to, false)?);
        if from.metadata.is_none() {
            return Ok(Response::Proceed);
        }
        // `mv` tries this first, even when it is to move something into a folder.
        if flags & libc::RENAME_NOREPLACE != 0 && to.metadata.is_some() {
            return Err(Errno::EXIST.into());
        }
        self.check(target, &from, Change::Entry)?;
        self.check(target, &to, Change::Entry)?;
        if from.is_folder() {
            self.check_move(&from.path, &to.path)?;
        }
        if to.is_folder() && flags & libc::RENAME_EXCHANGE != 0 {
            self.check_move(&to.path, &from.path)?;
        }
        // `mv` then copies, so each file that comes under other rules is checked.
        let root = &self.view.places.root;
        let region = |found: &Found| found.path.strip_prefix(root).ok().map(is_installed);
        let crosses = region(&from) != region(&to) && (from.is_folder() || to.is_folder());
        if crosses || self.holds_what_runs_later(&to.path) {
            return Err(Errno::XDEV.into());
        }
        self.tell_witness(&from.path);
        self.tell_witness(&to.path);
        Ok(Response::Proceed)
    }

    /// A second name for a guarded file would be a way to write it.
    pub(super) fn link(&self, target: &Target, from: Name, to: Name) -> io::Result<Response> {
        let from = target.find(from, true)?;
        let as_secret = || from.metadata.as_ref().and_then(|_| self.secret_objection(&from.path));
        if self.view.objection(&from.path, false).or_else(as_secret).is_some() {
            return Err(Errno::XDEV.into());
        }
        self.make(target, &target.find(to, false)?)?;
        self.tell_witness(&from.path);
        Ok(Response::Proceed)
    }

    pub(super) fn alter(
        &self,
        target: &Target,
        name: Name,
        follow: Follow,
        is_undone: bool,
    ) -> io::Result<Response> {
        let follows = match follow {
            Follow::Yes => true,
            Follow::No => false,
            Follow::ByFlags(flags) => target.int(flags) & libc::AT_SYMLINK_NOFOLLOW == 0,
        };
        let found = target.find(name, follows)?;
        // git gives an object that it would write again a new date instead.
        if found.metadata.is_some() && (is_undone || self.view.in_open_git(&found.path).is_none()) {
            self.check(target, &found, Change::Content)?;
            if is_undone {
                self.tell_witness(&found.path);
            }
        }
        Ok(Response::Proceed)
    }

    fn change(&self, target: &Target, found: &Found, change: Change) -> io::Result<Response> {
        self.check(target, found, change)?;
        self.tell_witness(&found.path);
        Ok(Response::Proceed)
    }

    fn tell_witness(&self, path: &Path) {
        let relative = path.strip_prefix(&self.view.places.root).ok();
        let relative = relative.filter(|it| !it.as_os_str().is_empty() && !it.starts_with(".git"));
        if let (Some(witness), Some(relative)) = (&self.witness, relative) {
            witness(Touch::Path(relative.to_owned()));
        }
    }

    fn check(&self, target: &Target, found: &Found, change: Change) -> io::Result<()> {
        let (view, path) = (&self.view, &*found.path);
        if !path.is_absolute() {
            return Ok(());
        }
        if let Some(denial) = view.objection(path, change == Change::Entry) {
            self.findings.lock().unwrap().git.watch(view, path);
            if path.ends_with("index.lock") && only_reads_git(target) {
                self.findings.lock().unwrap().deny_quietly("index.lock", denial);
                return Err(Errno::ACCESS.into());
            }
            return Err(self.refuse(path, denial));
        }
        if view.is_secret(path) && !found.is_folder() {
            self.check_secret(found)?;
        }
        let shared = found.metadata.as_ref().filter(|it| it.is_file() && it.nlink() > 1);
        if let Some(file) = shared.filter(|_| change == Change::Content) {
            let is_same = |other: &&std::path::PathBuf| {
                fs::metadata(other).is_ok_and(|it| (it.dev(), it.ino()) == (file.dev(), file.ino()))
            };
            let mut aliases = view.protected.iter().chain(&view.hooks).filter(is_same);
            if let Some(denial) = aliases.find_map(|alias| view.objection(alias, false)) {
                return Err(self.deny(denial));
            }

            // Its other names may be anywhere, as in the store that pnpm or uv shares among all projects.
            if view.in_open_git(path).is_none()
                && view.stage.is_none()
                && *view.access(path) == Access::Write
            {
                git_guard::replace(path, file, &fs::read(path)?)?;
            }
        }

        let parent = path.parent().unwrap_or(path);
        let is_writable =
            |path: &Path| matches!(view.access(path), Access::Write | Access::Replaced(_));
        let mut changed = path;
        if change == Change::Entry {
            let below = view.rules.keys().filter(|it| it.starts_with(path)).map(|it| &**it);
            changed = [parent].into_iter().chain(below).find(|it| !is_writable(it)).unwrap_or(path);
        }
        let is_device = change == Change::Content && DEVICES.iter().any(|it| path == Path::new(it));
        if is_writable(changed) || is_device || self.is_ours_in_shared_folder(target, found) {
            return Ok(());
        }
        if !parent.exists() && change != Change::MakeFolder {
            return Err(Errno::NOENT.into());
        }
        // No grant helps where the user may not write either.
        let nearest = changed.ancestors().find(|it| it.exists()).unwrap_or(changed);
        rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK)?;
        let needed = if change == Change::MakeFolder { path.join("") } else { changed.to_owned() };
        let is_lost = change == Change::Entry && found.metadata.is_some();
        let verb = if is_lost { "removing or replacing" } else { "writing" };
        Err(self
            .refuse(path, Denial::new(format!("{verb} {}", path.display()), Grant::Write(needed))))
    }

    fn check_secret(&self, found: &Found) -> io::Result<()> {
        let mut made = self.shared.secrets.lock().unwrap();
        if found.metadata.is_none() || made.contains(&found.path) {
            made.claim(&found.path);
            return Ok(());
        }
        drop(made);
        self.secret_objection(&found.path).map_or(Ok(()), |denial| Err(self.deny(denial)))
    }

    /// Why the file that is at `path` may not be changed, if it is a secret of the user's.
    pub(super) fn secret_objection(&self, path: &Path) -> Option<Denial> {
        let relative = path.strip_prefix(&self.view.places.root).ok()?;
        let is_guarded = self.view.is_secret(path)
            && !self.view.is_granted_in_workspace(path)
            && !self.shared.secrets.lock().unwrap().contains(path);
        is_guarded.then(|| {
            let what = format!("changing {}, which holds secrets", relative.display());
            Denial::new(what, Grant::Write(path.into()))
        })
    }

    fn is_ours_in_shared_folder(&self, target: &Target, found: &Found) -> bool {
        let path = &found.path;
        if let Ok(number) = path.strip_prefix("/dev/pts") {
            return self.view.level == Level::Namespaces || holds_terminal(target, number);
        }
        let mut made = self.shared.made.lock().unwrap();
        if path.starts_with("/dev/shm") && found.metadata.is_none() {
            made.insert(path.clone());
        }
        path.starts_with("/dev/shm") && made.contains(path)
    }

    fn refuse(&self, path: &Path, denial: Denial) -> io::Error {
        let text = path.to_string_lossy();
        match ROUTINE.iter().find(|word| text.contains(**word)) {
            Some(word) => self.findings.lock().unwrap().deny_quietly(word, denial),
            None => self.findings.lock().unwrap().deny(denial),
        }
        Errno::ACCESS.into()
    }
}

fn only_reads_git(target: &Target) -> bool {
    let line = fs::read(target.proc("cmdline")).unwrap_or_default();
    line.split(|&byte| byte == 0).any(|word| GIT_READERS.iter().any(|it| it.as_bytes() == word))
}

/// Whether the thread has an end of this terminal open, as it never has of one of the user's.
fn holds_terminal(target: &Target, number: &Path) -> bool {
    fs::read_dir(target.proc("fd")).into_iter().flatten().flatten().any(|fd| {
        let index = target.field(format_args!("fdinfo/{}", fd.file_name().display()), "tty-index");
        index.is_ok_and(|index| Path::new(&index) == number)
            || fs::read_link(fd.path()).is_ok_and(|it| it == Path::new("/dev/pts").join(number))
    })
}
