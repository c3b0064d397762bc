//! One folder, and access to the files in it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions};
use sha2::{Digest, Sha256};

use crate::error::At;
use crate::{Change, Error, Result, Trial};

/// Larger files are neither read whole nor edited.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_SYMLINKS: usize = 40;

pub struct Workspace {
    root: PathBuf,
    /// Reads and writes go through this handle, which no symlink can lead out of.
    dir: Dir,
    state: PathBuf,
}

/// The right to change a workspace, held by one process at a time.
pub struct Lock {
    _folder: File,
}

impl Workspace {
    /// Opens `root`. What smidge keeps about it goes into a folder of its own under `state_home`.
    pub fn open(root: &Path, state_home: &Path) -> Result<Self> {
        let root = root.canonicalize().at(root)?;
        let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority()).at(&root)?;
        let digest = Sha256::digest(root.as_os_str().as_encoded_bytes());
        let name: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let state = state_home.join(name);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&state).at(&state)?;
        Ok(Self { root, dir, state })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// An owner-only folder, outside the workspace, for what is kept about it.
    pub fn state_dir(&self) -> &Path {
        &self.state
    }

    /// `None` while another smidge is working here.
    pub fn try_lock(&self) -> Result<Option<Lock>> {
        let folder = File::open(&self.root).at(&self.root)?;
        match folder.try_lock() {
            Ok(()) => Ok(Some(Lock { _folder: folder })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at(&self.root),
        }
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
    /// It includes hidden files, leaves out `.git`, follows no symlink and yields absolute paths.
    pub fn walk(&self, start: &Path) -> ignore::WalkBuilder {
        let mut walk = ignore::WalkBuilder::new(self.root.join(start).components().as_path());
        walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
        walk
    }

    /// Carries out one change, unless the file no longer holds `change.before`.
    pub(crate) fn write(&self, change: &Change) -> Result<()> {
        let path = &change.path;
        if self.read_if_present(path)? != change.before {
            return Err(Error::Stale(path.clone()));
        }
        let Some(bytes) = &change.after else { return self.dir.remove_file(path).at(path) };
        let old = self.metadata(path)?;
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(Error::ReadOnly(path.clone()));
        }
        let written = self.write_atomically(path, bytes, old.as_ref());
        if written.is_err() {
            self.discard_draft(path);
        }
        written.at(path)
    }

    /// Removes what an interrupted write to `path` left behind, if anything.
    pub(crate) fn discard_draft(&self, path: &Path) {
        drop(self.dir.remove_file(draft_of(path)));
    }

    fn write_atomically(
        &self,
        path: &Path,
        bytes: &[u8],
        old: Option<&Metadata>,
    ) -> io::Result<()> {
        if let Some(parent) = path.parent() {
            self.dir.create_dir_all(parent)?;
        }
        self.discard_draft(path);
        let draft = draft_of(path);
        let mut file =
            self.dir.open_with(&draft, OpenOptions::new().write(true).create_new(true))?.into_std();
        if let Some(old) = old {
            // Only root may give a file away, and only root needs to.
            drop(std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid())));
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(old.mode()))?;
        }
        file.write_all(bytes)?;
        if let Some(old) = old {
            // Python's bytecode cache goes by whole seconds, and would serve the previous content.
            let next_second =
                SystemTime::UNIX_EPOCH + Duration::from_secs(old.mtime().max(0) as u64 + 1);
            file.set_modified(SystemTime::now().max(next_second))?;
        }
        file.sync_data()?;
        self.dir.rename(&draft, &self.dir, path)
    }

    fn metadata(&self, path: &Path) -> Result<Option<Metadata>> {
        match self.dir.metadata(Path::new(".").join(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some).at(path),
        }
    }
}

fn draft_of(path: &Path) -> PathBuf {
    path.with_file_name(".smidge-draft")
}

/// Walks `path` from `real`, as the kernel would, but goes on through names that do not exist.
fn follow(real: &mut PathBuf, path: &Path, symlinks: &mut usize) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            _ => real.push(component),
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
