//! Makes a stage's tree like the workspace again.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;
use smidge_workspace::dependencies::{BYTECODE, ToolFolder};
use smidge_workspace::secrets::is_secret;

use crate::sandbox::remove;

/// More than this is not copied in one go, unless the file system can clone it.
pub(super) const MAX_COPIED_BYTES: u64 = 8 << 30;

pub(super) struct Mirror<'a> {
    pub real: &'a Path,
    pub tree: &'a Path,
    /// The tree is an overlay's upper layer: what it lacks shows through from the workspace.
    pub is_sparse: bool,
    /// When the tree last caught up with the whole workspace.
    pub since: SystemTime,
    /// It is catching up now, and not only taking back what a run wrote.
    pub is_refresh: bool,
    /// They are most of a project's files, and too many to compare after each run.
    pub skips_packages: bool,
    pub stop: &'a AtomicBool,
    pub tally: Tally,
}

#[derive(Default)]
pub(super) struct Tally {
    pub files: AtomicU64,
    pub copied_bytes: AtomicU64,
    pub secrets: Mutex<Vec<PathBuf>>,
}

impl Mirror<'_> {
    pub(super) fn sync(&self, path: &Path) -> io::Result<()> {
        self.visit(path, false)
    }

    /// Build output keeps its dates, by which a tool knows what it was built from.
    fn visit(&self, path: &Path, mut is_output: bool) -> io::Result<()> {
        if self.stop.load(Relaxed) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let (from, to) = (self.real.join(path), self.tree.join(path));
        let mut ours = fs::symlink_metadata(&to).ok();
        if !is_output && path.parent().is_some() && ours.as_ref().is_some_and(Metadata::is_dir) {
            match tool_folder(&from, &to) {
                Some(ToolFolder::Output) if !self.is_outdated(&from) => return Ok(()),
                Some(ToolFolder::Output) if self.is_sparse => return discard(&to),
                Some(ToolFolder::Packages) if self.skips_packages => return Ok(()),
                kind => is_output = kind == Some(ToolFolder::Output),
            }
        }
        let Ok(theirs) = fs::symlink_metadata(&from) else { return discard(&to) };
        let link = (!self.is_sparse).then(|| self.link_for(path, &theirs)).flatten();
        let fits = |ours: &mut Metadata| match &link {
            Some(target) => fs::read_link(&to).is_ok_and(|it| it == *target),
            None if ours.is_dir() => theirs.is_dir() && !(self.is_sparse && is_opaque(&to)),
            None => ours.is_file() && theirs.is_file(),
        };
        if ours.take_if(|ours| !fits(ours)).is_some() {
            discard(&to)?;
        }
        match (ours, link) {
            (None, _) if self.is_sparse => Ok(()),
            (None, Some(target)) => symlink(target, &to),
            (Some(_), Some(_)) => Ok(()),
            (ours, None) if theirs.is_dir() => self.folder(path, &theirs, ours, is_output),
            (ours, None) => self.file(path, &theirs, ours, is_output),
        }
    }

    fn folder(
        &self,
        path: &Path,
        theirs: &Metadata,
        ours: Option<Metadata>,
        is_output: bool,
    ) -> io::Result<()> {
        let (from, to) = (self.real.join(path), self.tree.join(path));
        if ours.is_none() {
            fs::create_dir(&to)?;
        }
        let mode = theirs.mode() | 0o700;
        if ours.is_none_or(|ours| ours.mode() != mode) {
            fs::set_permissions(&to, fs::Permissions::from_mode(mode))?;
        }
        let folders = [&to, &from].into_iter().take(if self.is_sparse { 1 } else { 2 });
        let entries = folders.flat_map(fs::read_dir).flatten().flatten();
        let names: BTreeSet<_> = entries.map(|entry| entry.file_name()).collect();
        names.into_par_iter().try_for_each(|name| self.visit(&path.join(name), is_output))
    }

    fn file(
        &self,
        path: &Path,
        theirs: &Metadata,
        ours: Option<Metadata>,
        is_output: bool,
    ) -> io::Result<()> {
        let (from, to) = (self.real.join(path), self.tree.join(path));
        self.tally.files.fetch_add(1, Relaxed);
        if is_secret(path) {
            self.tally.secrets.lock().unwrap().push(to.clone());
        }
        let mut date = theirs.modified()?;
        if let Some(ours) = ours {
            let is_alike = ours.len() == theirs.len() && ours.mode() == theirs.mode();
            if is_alike && (ours.modified()? == date || !is_output && are_equal(&from, &to)) {
                return Ok(());
            }
            discard(&to)?;
            // The stage may have built from the old content after the user wrote the new.
            if !is_output && self.is_recent(theirs) {
                date = date.max(SystemTime::now());
            } else if self.is_sparse {
                return Ok(());
            }
        }
        match self.copy(&from, &to, theirs.len()) {
            // What the user cannot read, or has just removed, their tests cannot read either.
            Err(_) if File::open(&from).is_err() => Ok(()),
            copied => copied.and_then(|()| File::open(&to)?.set_modified(date)),
        }
    }

    fn copy(&self, from: &Path, to: &Path, len: u64) -> io::Result<()> {
        // Small files are not worth the attempt, and `fs::copy` clones them where it can.
        if len > 1 << 20 && reflink_copy::reflink(from, to).is_ok() {
            return fs::set_permissions(to, fs::metadata(from)?.permissions());
        }
        if self.tally.copied_bytes.fetch_add(len, Relaxed) + len > MAX_COPIED_BYTES {
            let limit = MAX_COPIED_BYTES >> 30;
            return Err(io::Error::other(format!("it holds more than {limit} GiB")));
        }
        fs::copy(from, to).map(drop)
    }

    /// Where a link in the tree should lead, if `path` is to be one.
    fn link_for(&self, path: &Path, theirs: &Metadata) -> Option<PathBuf> {
        let (from, kind) = (self.real.join(path), theirs.file_type());
        if !kind.is_symlink() {
            // A socket works only as itself.
            return (path.ends_with(".git") || !kind.is_dir() && !kind.is_file()).then_some(from);
        }
        let target = fs::read_link(from).ok()?;
        let inside = target.strip_prefix(self.real).ok();
        let inside = inside.filter(|it| !it.components().any(|it| it == Component::ParentDir));
        let up = path.iter().skip(1).map(|_| "..").chain(["."]).collect::<PathBuf>();
        Some(inside.map_or(target.clone(), |inside| up.join(inside)))
    }

    /// Whether the user's own build is newer than the stage's. Parts of two must not be mixed.
    fn is_outdated(&self, output: &Path) -> bool {
        // Bytecode knows its source by whole seconds only.
        let (watched, depth) = match output.parent().filter(|_| output.ends_with(BYTECODE)) {
            Some(sources) => (sources, Some(1)),
            None => (output, None),
        };
        let mut walk = ignore::WalkBuilder::new(watched);
        let mut entries = walk.standard_filters(false).max_depth(depth).build().flatten();
        self.is_refresh && entries.any(|it| it.metadata().is_ok_and(|it| self.is_recent(&it)))
    }

    fn is_recent(&self, file: &Metadata) -> bool {
        let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        SystemTime::UNIX_EPOCH + changed > self.since
    }
}

/// A marker may be in the workspace's folder or in the stage's.
pub(super) fn tool_folder(from: &Path, to: &Path) -> Option<ToolFolder> {
    ToolFolder::at(to).or_else(|| ToolFolder::at(from))
}

/// Removes whatever is at `path`.
pub(super) fn discard(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => remove(path),
        Ok(_) => fs::remove_file(path)?,
        Err(_) => {}
    }
    Ok(())
}

/// Whether an overlay's folder hides all that the workspace has there.
fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    rustix::fs::getxattr(folder, "user.overlay.opaque", &mut value[..]).is_ok() && value == *b"y"
}

fn are_equal(one: &Path, other: &Path) -> bool {
    let (Ok(one), Ok(other)) = (File::open(one), File::open(other)) else { return false };
    let next = |file: &File| {
        let mut block = Vec::new();
        file.take(1 << 20).read_to_end(&mut block).ok().map(|_| block)
    };
    loop {
        match (next(&one), next(&other)) {
            (Some(ours), Some(theirs)) if ours == theirs && ours.is_empty() => return true,
            (Some(ours), Some(theirs)) if ours == theirs => {}
            _ => return false,
        }
    }
}
