//! One folder, and access to the files in it.

mod clock;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions};
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

use self::clock::Clock;
use crate::dependencies::BYTECODE;
use crate::edit::ProjectEncoding;
use crate::error::At;
use crate::trial::Journal;
use crate::{Change, Error, Result, Trial};

/// Larger files are neither read whole nor edited.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_SYMLINKS: usize = 40;
/// The name that a file has while it is being written.
pub(crate) const DRAFT: &str = ".smidge-draft";

pub struct Workspace {
    root: PathBuf,
    /// Reads and writes go through this handle, which no symlink can lead out of.
    pub(crate) dir: Arc<Dir>,
    state: PathBuf,
    /// Read in place of what is on disk.
    supposed: Vec<Change>,
    /// The trial under way, by which the undo history tells a candidate from the user's file.
    pub(crate) trial: Mutex<Option<Arc<Journal>>>,
    clock: Clock,
    pub encoding: Option<ProjectEncoding>,
}

/// The right to change a workspace, held by one process at a time.
pub struct Lock {
    folders: Vec<File>,
}

impl Drop for Lock {
    /// Closing is not enough while a child that another thread has just forked shares the files.
    fn drop(&mut self) {
        self.folders.iter().for_each(|folder| drop(folder.unlock()));
    }
}

impl Workspace {
    /// Opens `root`. What smidge keeps about it goes into a folder of its own under `state_home`.
    pub fn open(root: &Path, state_home: &Path) -> Result<Self> {
        let root = root.canonicalize().at(root)?;
        let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority()).at(&root)?;
        let state = state_home.join(folder_name(&root));
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&state).at(&state)?;
        let state = state.canonicalize().at(&state)?;
        Ok(Self::new(root, dir.into(), state, Vec::new()))
    }

    /// For reading: the workspace as it would be with `changes`.
    pub fn supposing(&self, changes: &[Change]) -> Self {
        let (root, dir, state) = (self.root.clone(), Arc::clone(&self.dir), self.state.clone());
        Self { encoding: self.encoding, ..Self::new(root, dir, state, changes.to_vec()) }
    }

    fn new(root: PathBuf, dir: Arc<Dir>, state: PathBuf, supposed: Vec<Change>) -> Self {
        Self {
            root,
            dir,
            state,
            supposed,
            trial: Mutex::default(),
            clock: Clock::default(),
            encoding: None,
        }
    }

    pub fn supposed(&self) -> &[Change] {
        &self.supposed
    }

    /// The size of the regular file at a resolved `path`, if there is one.
    pub fn file_size(&self, path: &Path) -> Option<u64> {
        match self.supposed.iter().find(|change| change.path == path) {
            Some(change) => change.after.as_ref().map(|bytes| bytes.len() as u64),
            None => self.metadata(path).ok()?.filter(Metadata::is_file).map(|file| file.len()),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// An owner-only folder, outside the workspace, for what is kept about it.
    pub fn state_dir(&self) -> &Path {
        &self.state
    }

    /// The [`Workspace::state_dir`] of another workspace, whose canonical `root` may be gone by now.
    pub fn state_dir_of(&self, root: &Path) -> PathBuf {
        self.state.with_file_name(folder_name(root))
    }

    /// `None` while another smidge is changing files here, in a folder below, or in one above
    /// that is in the same repository.
    pub fn try_lock(&self) -> Result<Option<Lock>> {
        let mut lock = Lock { folders: Vec::new() };
        for path in self.root.ancestors().take(1 + self.depth_in_repository()) {
            let folder = File::open(path).at(path)?;
            match if path == self.root { folder.try_lock() } else { folder.try_lock_shared() } {
                Ok(()) => lock.folders.push(folder),
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error).at(path),
            }
        }
        Ok(Some(lock))
    }

    /// How many folders above the root belong to the repositories around it. One of dotfiles does
    /// not make a single project of all that is in the home folder.
    pub fn depth_in_repository(&self) -> usize {
        let home = std::env::home_dir();
        let folders = self.root.ancestors().take_while(|it| Some(*it) != home.as_deref());
        let tops = folders.enumerate().filter(|(_, folder)| folder.join(".git").exists());
        tops.last().map_or(0, |(depth, _)| depth)
    }

    /// Where `path` really leads, relative to the root. The file need not exist.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let path = path.as_ref();
        let mut real = self.root.clone();
        follow(&mut real, path, &mut 0).at(path)?;
        let inside = real.strip_prefix(&self.root).map_err(|_| Error::Outside(path.to_owned()))?;
        Ok(inside.to_owned())
    }

    /// The bytes of the file at a resolved `path`.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>> {
        self.read_if_present(path)?.ok_or_else(|| Error::Missing(path.to_owned()))
    }

    pub fn read_if_present(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        if let Some(change) = self.supposed.iter().find(|change| change.path == path) {
            return Ok(change.after.clone());
        }
        match self.metadata(path)? {
            None => Ok(None),
            Some(metadata) if !metadata.is_file() => Err(Error::NotAFile(path.to_owned())),
            Some(metadata) if metadata.len() > MAX_FILE_BYTES => {
                Err(Error::TooLarge(path.to_owned()))
            }
            Some(_) => self.dir.read(path).map(Some).at(path),
        }
    }

    /// Makes all of `changes` or none.
    pub fn apply(&self, changes: Vec<Change>) -> Result<()> {
        Trial::begin(self, changes)?.keep()
    }

    /// A walk from the resolved `start` over what the project's ignore files do not exclude.
    /// It includes hidden files, leaves out `.git` and secret files, follows no symlink and yields
    /// absolute paths.
    pub fn walk(&self, start: &Path) -> ignore::WalkBuilder {
        self.walk_where(start, |_| true)
    }

    /// As [`Workspace::walk`], over only the entries that `wanted` accepts. A filter set on the
    /// builder would replace ours, and let secret files in.
    pub fn walk_where(
        &self,
        start: &Path,
        wanted: fn(&ignore::DirEntry) -> bool,
    ) -> ignore::WalkBuilder {
        let mut walk = ignore::WalkBuilder::new(self.root.join(start).components().as_path());
        walk.hidden(false).require_git(false).filter_entry(move |entry| {
            // A folder named `.env` is a virtualenv, and one named `secrets` may hold source.
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            entry.file_name() != ".git"
                && wanted(entry)
                && (is_folder || !crate::secrets::is_secret(entry.path()))
        });
        walk
    }

    /// Carries out one change, unless the file no longer holds `change.before`. A file that does
    /// not exist yet gets `mode`, or else the default.
    pub(crate) fn write(&self, change: &Change, mode: Option<u32>) -> Result<()> {
        let path = &change.path;
        if self.read_if_present(path)? != change.before {
            return Err(Error::Stale(path.clone()));
        }
        let Some(bytes) = &change.after else { return self.remove_file(path).at(path) };
        let mode = self.mode(path)?.or(mode);
        self.dir.create_dir_all(path.parent().unwrap_or(path)).at(path)?;
        self.replace_file(path, mode, |file| file.write_all(bytes)).at(path)
    }

    /// Puts a file at `path` in one step, in place of any file or symlink that is there.
    pub(crate) fn replace_file(
        &self,
        path: &Path,
        mode: Option<u32>,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let old = self.dir.symlink_metadata(path).ok();
        self.replace(path, |draft| {
            let options = OpenOptions::new().write(true).create_new(true).clone();
            let mut file = self.dir.open_with(draft, &options)?.into_std();
            if let Some(old) = &old {
                // Only root may give a file away, and only root needs to.
                drop(std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid())));
            }
            if let Some(mode) = mode {
                file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
            }
            fill(&mut file)?;
            self.clock.retire(&self.dir, path);
            file.set_modified(self.clock.date(&self.dir, path, file.metadata()?.len()))?;
            file.sync_data()
        })
    }

    /// Has `make` create a draft beside `path`, then moves it there.
    pub(crate) fn replace(
        &self,
        path: &Path,
        make: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        self.discard_draft(path);
        let draft = path.with_file_name(DRAFT);
        make(&draft)
            .and_then(|()| self.dir.rename(&draft, &self.dir, path))
            .inspect_err(|_| self.discard_draft(path))
    }

    /// Removes what an interrupted write to `path` left behind, if anything.
    pub(crate) fn discard_draft(&self, path: &Path) {
        drop(self.dir.remove_file(path.with_file_name(DRAFT)));
    }

    pub(crate) fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.clock.retire(&self.dir, path);
        self.dir.remove_file(path)
    }

    /// Removes a folder that is empty, but for the bytecode of files that were in it.
    pub(crate) fn remove_folder(&self, path: &Path) -> io::Result<()> {
        let names = self.dir.read_dir(path)?.map(|entry| Ok(entry?.file_name()));
        if names.take(2).collect::<io::Result<Vec<_>>>()? == [BYTECODE] {
            let cache = path.join(BYTECODE);
            for entry in self.dir.read_dir(&cache)? {
                let entry = entry?;
                if entry.file_name().as_encoded_bytes().ends_with(b".pyc") {
                    entry.remove_file()?;
                }
            }
            self.dir.remove_dir(cache)?;
        }
        self.dir.remove_dir(path)
    }

    /// The permission bits of what is at `path`, if anything is.
    pub(crate) fn mode(&self, path: &Path) -> Result<Option<u32>> {
        Ok(self.metadata(path)?.map(|metadata| metadata.mode() & 0o7777))
    }

    fn metadata(&self, path: &Path) -> Result<Option<Metadata>> {
        match self.dir.metadata(Path::new(".").join(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some).at(path),
        }
    }
}

/// Locks even after a panic elsewhere, so that files are still put back while it unwinds.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the folders that are kept for the workspace at a canonical `root` are called.
pub fn folder_name(root: &Path) -> String {
    hex_digest(root.as_os_str().as_encoded_bytes())[..16].to_owned()
}

/// The SHA-256 of `bytes`, as `sha256sum` prints it.
pub fn hex_digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Walks `path` from `real`, as the kernel would, but goes on through names that do not exist.
fn follow(real: &mut PathBuf, path: &Path, symlinks: &mut usize) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            _ => real.push(as_spelt_in(real, component.as_os_str())),
        }
        if let Ok(target) = fs::read_link(&real) {
            *symlinks += 1;
            if *symlinks > MAX_SYMLINKS {
                return Err(rustix::io::Errno::LOOP.into());
            }
            real.pop();
            follow(real, &target, symlinks)?;
        }
    }
    Ok(())
}

/// The entry of `folder` that looks like `name`. One from a Mac has its accents as characters of their own.
fn as_spelt_in(folder: &Path, name: &OsStr) -> OsString {
    let missing =
        name.to_str().filter(|it| !it.is_ascii() && folder.join(it).symlink_metadata().is_err());
    let twin = missing.and_then(|name| {
        let mut entries = folder.read_dir().ok()?.flatten().map(|entry| entry.file_name());
        entries.find(|entry| entry.to_str().is_some_and(|it| it.nfc().eq(name.nfc())))
    });
    twin.unwrap_or_else(|| name.to_owned())
}
