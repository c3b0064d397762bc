//! A scratch workspace, with a shell that stands in for both the user and the sandbox.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use bstr::BString;
use smidge_workspace::history::{Author, Checkpoint, History, Limits, Report, Which};
use smidge_workspace::{Change, Touch, Workspace};
use tempfile::TempDir;

/// Every path with its mode, and its content or target.
pub(crate) type Tree = BTreeMap<PathBuf, (u32, BString)>;

/// In place of a list of paths: the sandbox cannot observe the command.
pub(crate) const BLIND: &str = "?";

pub(crate) struct Project {
    pub home: TempDir,
    pub workspace: Arc<Workspace>,
    pub history: History,
}

impl Project {
    pub(crate) fn new(script: &str) -> Self {
        Self::with(Limits::default(), script)
    }

    pub(crate) fn with(limits: Limits, script: &str) -> Self {
        let home = TempDir::new().unwrap();
        fs::create_dir(home.path().join("project")).unwrap();
        let (workspace, history) = open(home.path(), limits);
        sh(workspace.root(), script);
        Self { home, workspace, history }
    }

    pub(crate) fn sh(&self, script: &str) {
        sh(self.workspace.root(), script);
    }

    pub(crate) fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.workspace.root().join(path)).ok()
    }

    pub(crate) fn tree(&self) -> Tree {
        let root = self.workspace.root();
        let walk = ignore::WalkBuilder::new(root).standard_filters(false).build().skip(1);
        let describe = |path: PathBuf| {
            let content = match fs::read_link(&path) {
                Ok(target) => target.into_os_string().into_encoded_bytes(),
                Err(_) => fs::read(&path).unwrap_or_default(),
            };
            let mode = path.symlink_metadata().unwrap().mode();
            (path.strip_prefix(root).unwrap().to_owned(), (mode, content.into()))
        };
        walk.map(|entry| describe(entry.unwrap().into_path())).collect()
    }

    /// Runs one command of the model's. Each part is the paths that it touches, then its script.
    pub(crate) fn command(&self, checkpoint: &Checkpoint, parts: &[(&str, &str)]) {
        let watch = checkpoint.watch(Author::Model).unwrap();
        for (paths, script) in parts {
            touches(paths).for_each(&*watch.witness());
            self.sh(script);
        }
        watch.finish().unwrap();
    }

    /// A whole request that consists of one command.
    pub(crate) fn request(&self, parts: &[(&str, &str)]) -> u64 {
        let checkpoint = self.history.begin("request", "session");
        self.command(&checkpoint, parts);
        checkpoint.close().unwrap();
        checkpoint.id()
    }

    pub(crate) fn undo(&self) -> Report {
        self.history.undo(Which::Latest, false).unwrap()
    }
}

pub(crate) fn open(home: &Path, limits: Limits) -> (Arc<Workspace>, History) {
    let workspace = Arc::new(Workspace::open(&home.join("project"), &home.join("state")).unwrap());
    (Arc::clone(&workspace), History::open(workspace, limits).unwrap())
}

pub(crate) fn sh(folder: &Path, script: &str) {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", BString::from(output.stderr));
}

pub(crate) fn touches(paths: &str) -> impl Iterator<Item = Touch> {
    let touch = |path: &str| if path == BLIND { Touch::Unknown } else { Touch::Path(path.into()) };
    paths.split_whitespace().map(touch)
}

pub(crate) fn change(path: &str, before: Option<&str>, after: Option<&str>) -> Change {
    Change { path: path.into(), before: before.map(Vec::from), after: after.map(Vec::from) }
}
