//! Build folders, sizes, pruning and the stored format.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use smidge_workspace::history::{Author, History, Limits, Reason};
use smidge_workspace::{Error, Workspace};

use crate::project::{BLIND, Project};

/// Which of `files` come back after a command has overwritten them all.
fn covered<'a>(setup: &str, files: &'a str) -> Vec<&'a str> {
    let [observed, blind] = [files, BLIND].map(|paths| {
        let project = Project::new(&format!(
            "for f in {files}; do mkdir -p $(dirname $f); printf 0 > $f; done; {setup}"
        ));
        project.request(&[(paths, &format!("printf 1 | tee {files}"))]);
        project.undo();
        assert_eq!(project.read("ran"), None);
        files.split(' ').filter(|file| project.read(file).unwrap() == "0").collect::<Vec<_>>()
    });
    assert_eq!(observed, blind);
    observed
}

#[test]
fn a_folder_with_a_common_name_is_exempt_only_if_a_tool_marked_it() {
    let files = "node_modules/p/a x/__pycache__/a target/p/a src/target/a build/a env/a venv/lib/a";
    let setup = ": > target/CACHEDIR.TAG; : > venv/pyvenv.cfg";
    assert_eq!(covered(setup, files), ["src/target/a", "build/a", "env/a"]);
}

#[test]
fn tracked_files_are_never_exempt_and_the_repository_runs_nothing() {
    let files = "node_modules/p/ours node_modules/p/theirs sub/.venv/ours";
    let setup = "git init -q; git add -f node_modules/p/ours
        git init -q sub; git -C sub add -f .venv; git config core.fsmonitor 'touch ran; false'";
    assert_eq!(covered(setup, files), ["node_modules/p/ours", "sub/.venv/ours"]);
    let setup = "git init -q ..; git add -f node_modules/p/ours";
    assert_eq!(
        covered(setup, "node_modules/p/ours node_modules/p/theirs"),
        ["node_modules/p/ours"]
    );
}

#[test]
fn nothing_is_exempt_in_a_repository_that_git_cannot_read() {
    let setup = "git init -q; echo damaged > .git/index";
    assert_eq!(covered(setup, "node_modules/a"), ["node_modules/a"]);
}

#[test]
fn a_marker_that_appears_later_uncovers_nothing() {
    let project = Project::new("mkdir build; printf 0 > build/script");
    let checkpoint = project.history.begin("request", "session");
    project.command(&checkpoint, &[("build/CMakeCache.txt", ": > build/CMakeCache.txt")]);
    project.command(&checkpoint, &[("build/script", "rm build/script")]);
    drop(checkpoint);
    project.undo();
    assert_eq!(project.read("build/script").unwrap(), "0");
}

#[test]
fn what_does_not_fit_is_listed_as_unsaved() {
    let unsaved = |limits| {
        let project =
            Project::with(limits, "printf 123456789 > big; printf 12345 > mid; printf 1 > small");
        let checkpoint = project.history.begin("request", "session");
        let watch = checkpoint.watch(Author::Model).unwrap();
        watch.unsaved().iter().map(|path| path.display().to_string()).collect::<Vec<_>>()
    };
    let all = Limits::default();
    assert!(unsaved(all).is_empty());
    assert_eq!(unsaved(Limits { file_bytes: 4, ..all }), ["big", "mid"]);
    assert_eq!(unsaved(Limits { snapshot_bytes: 10, ..all }), ["big"]);
    assert_eq!(unsaved(Limits { free_bytes: u64::MAX, ..all }), ["big", "mid", "small"]);
}

#[test]
fn an_unsaved_file_that_was_renamed_is_not_removed_as_new() {
    let project = Project::with(Limits { file_bytes: 4, ..Limits::default() }, "printf 12345 > a");
    project.request(&[("a b", "mv a b")]);
    let reasons: Vec<_> = project.undo().conflicts.into_iter().map(|it| it.reason).collect();
    assert_eq!(reasons, [Reason::NotSaved, Reason::NotSaved]);
    assert_eq!(project.read("b").unwrap(), "12345");
}

#[test]
fn oversized_output_is_undone_and_can_be_redone() {
    for paths in ["a b", BLIND] {
        let project = Project::with(Limits { file_bytes: 4, ..Limits::default() }, "printf 0 > a");
        let before = project.tree();
        project.request(&[(paths, "printf 12345 | tee a b")]);
        let after = project.tree();
        project.undo();
        assert_eq!(project.tree(), before);
        project.history.undo(smidge_workspace::history::Which::Redo, false).unwrap();
        assert_eq!(project.tree(), after);
    }
}

#[test]
fn a_huge_file_is_in_the_diff_without_its_content() {
    let project = Project::new("head -c 5000000 /dev/zero > a");
    let checkpoint = project.history.begin("request", "session");
    project.command(&checkpoint, &[("a", "echo >> a")]);
    let [change] = &checkpoint.changes().unwrap()[..] else { panic!("one file changed") };
    assert!(change.before.as_ref().unwrap().len() < 100);
    assert_eq!(change.diff(), "Binary files a/a and b/a differ\n");
}

#[test]
fn the_oldest_entries_are_pruned() {
    let project = Project::with(Limits { history_bytes: 250_000, ..Limits::default() }, "");
    let write = |name| project.request(&[(name, &format!("head -c 100000 /dev/zero > {name}"))]);
    let [_, _, third, fourth] = ["a", "b", "c", "d"].map(write);
    let kept: Vec<_> = project.history.list().unwrap().iter().map(|entry| entry.id).collect();
    assert_eq!(kept, [fourth, third]);
}

#[test]
fn the_history_is_private_and_refuses_a_newer_format() {
    let project = Project::new("echo secret > a");
    project.request(&[("a", "rm a")]);
    let folder = project.workspace.state_dir().join("history");
    for entry in ignore::WalkBuilder::new(&folder).standard_filters(false).build() {
        assert_eq!(entry.unwrap().metadata().unwrap().mode() & 0o077, 0);
    }
    fs::create_dir(folder.join("2")).unwrap();
    let opened = History::open(Arc::clone(&project.workspace), Limits::default());
    assert!(matches!(opened, Err(Error::NewerFormat(_))));
}

#[test]
fn a_damaged_copy_is_never_restored() {
    let project = Project::new("printf 0 > a");
    let id = project.request(&[("a", "printf 1 > a")]);
    fs::write(project.workspace.state_dir().join(format!("history/1/{id}/pack")), "xx").unwrap();
    assert!(matches!(project.undo().conflicts[0].reason, Reason::Failed(_)));
    assert_eq!(project.tree().into_keys().collect::<Vec<_>>(), [Path::new("a")]);
    assert_eq!(project.read("a").unwrap(), "1");
    assert_eq!(project.undo().undone, [id], "a failed undo can be tried again");
}

#[test]
fn a_history_inside_the_workspace_does_not_record_itself() {
    let project = Project::new("");
    let root = project.workspace.root();
    let workspace = Arc::new(Workspace::open(root, &root.join("state")).unwrap());
    let history = History::open(workspace, Limits::default()).unwrap();
    project.command(&history.begin("request", "session"), &[(BLIND, ": > a")]);
    assert_eq!(history.list().unwrap()[0].paths, [Path::new("a")]);
}

#[test]
fn a_closed_checkpoint_takes_no_more_work() {
    let project = Project::new("");
    let checkpoint = project.history.begin("request", "session");
    checkpoint.close().unwrap();
    assert!(matches!(checkpoint.watch(Author::Model), Err(Error::CheckpointClosed)));
    let applied = checkpoint.apply(vec![crate::project::change("a", None, Some("a"))]);
    assert!(matches!(applied, Err(Error::CheckpointClosed)));
    assert_eq!(project.read("a"), None);
}
