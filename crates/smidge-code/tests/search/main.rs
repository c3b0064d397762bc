//! Searching, listing, finding and mapping, on projects in scratch folders.

mod grep;

use std::fs;

use smidge_workspace::Workspace;
use tempfile::TempDir;

struct Project {
    workspace: Workspace,
    _folder: TempDir,
}

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join("project");
        fs::create_dir(&root).unwrap();
        let workspace = Workspace::open(&root, &folder.path().join("state")).unwrap();
        let project = Self { workspace, _folder: folder };
        for (path, text) in files {
            project.write(path, text);
        }
        project
    }

    fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.workspace.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}
