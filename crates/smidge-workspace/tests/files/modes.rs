//! The workspace's own mode, and folders that a command closed. Only a user who is not root is
//! really shut out of those.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use smidge_workspace::history::Which;

use crate::project::{BLIND, Project, change};

fn root_mode(project: &Project) -> u32 {
    project.workspace.root().metadata().unwrap().mode() & 0o777
}

#[test]
fn the_mode_of_the_root_is_undone_and_redone() {
    for (paths, script, mode) in [("a", "chmod -R 777 .", 0o777), (BLIND, "chmod 644 .", 0o644)] {
        let project = Project::new("chmod 750 .; : > a");
        let before = project.tree();
        project.request(&[(paths, script)]);
        assert_eq!(project.undo().restored[0].path, Path::new("."));
        assert_eq!((root_mode(&project), project.tree()), (0o750, before));
        project.history.undo(Which::Redo, false).unwrap();
        assert_eq!(root_mode(&project), mode);
        project.undo();
    }
}

#[test]
fn a_mode_that_the_user_sets_between_commands_stays() {
    let project = Project::new("chmod 750 .");
    let checkpoint = project.history.begin("request", "session");
    project.command(&checkpoint, &[("a", ": > a")]);
    project.sh("chmod 700 .");
    project.command(&checkpoint, &[("b", ": > b")]);
    drop(checkpoint);
    project.undo();
    assert_eq!(root_mode(&project), 0o700);
}

#[test]
fn closed_folders_are_opened_before_the_files_in_them_are_restored() {
    let project = Project::new("chmod 750 .; mkdir src; printf 0 > src/a");
    let before = project.tree();
    let checkpoint = project.history.begin("request", "session");
    let changes = vec![change("src/a", Some("0"), Some("1")), change("new/b", None, Some("1"))];
    checkpoint.apply(changes).unwrap();
    project.command(&checkpoint, &[("src new", "chmod 0 src new")]);
    project.command(&checkpoint, &[("", "chmod 644 .")]);
    drop(checkpoint);
    let planned = project.history.undo(Which::Latest, true).unwrap();
    assert_eq!(root_mode(&project), 0o644);
    let report = project.undo();
    assert_eq!((report.restored, report.conflicts), (planned.restored, Vec::new()));
    assert_eq!((root_mode(&project), project.tree()), (0o750, before));
}
