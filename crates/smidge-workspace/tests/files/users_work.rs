//! What the user changed, since or meanwhile, is theirs.

use std::fs;

use smidge_workspace::history::{Author, Reason, Report};

use crate::project::{BLIND, Project, change, touches};

fn conflicts(report: &Report) -> Vec<(&str, Reason)> {
    report.conflicts.iter().map(|it| (it.path.to_str().unwrap(), it.reason.clone())).collect()
}

#[test]
fn a_later_edit_is_a_conflict_and_the_earlier_version_is_handed_over() {
    let project = Project::new("printf 0 > a; printf 0 > b; printf 0 > c");
    project.request(&[("a b c", "printf 1 > a; printf 1 > b; rm c")]);
    project.sh("printf mine > a; printf mine > c");
    let report = project.undo();
    assert_eq!(conflicts(&report), [("a", Reason::ChangedSince), ("c", Reason::ChangedSince)]);
    assert_eq!(["a", "b", "c"].map(|path| project.read(path).unwrap()), ["mine", "0", "mine"]);
    assert_eq!(fs::read(report.conflicts[0].earlier.as_ref().unwrap()).unwrap(), b"0");
    let request = &project.history.list().unwrap()[1];
    assert!(request.undone);
    assert_eq!(request.unrestored, ["a", "c"].map(std::path::PathBuf::from));
}

#[test]
fn edits_during_and_between_commands_stay() {
    let project = Project::new("mkdir src; printf 0 > src/a; printf 0 > b; printf 0 > c");
    let checkpoint = project.history.begin("request", "session");
    project.command(
        &checkpoint,
        &[("src", "mkdir -p src"), ("", "printf mine > src/a"), ("b", "rm b")],
    );
    project.sh("printf mine > c");
    project.command(&checkpoint, &[(BLIND, ": > d")]);
    let changed: Vec<_> = checkpoint.changes().unwrap();
    assert_eq!(changed, [change("b", Some("0"), None), change("d", None, Some(""))]);
    drop(checkpoint);
    assert_eq!(project.undo().conflicts, []);
    assert_eq!(["src/a", "b", "c"].map(|path| project.read(path).unwrap()), ["mine", "0", "mine"]);
}

#[test]
fn an_edit_just_before_the_command_destroys_the_file_comes_back() {
    let project = Project::new("mkdir src; printf 0 > a; printf 0 > src/b");
    project.request(&[("", "printf mine | tee a src/b"), ("a src lib", "rm a; mv src lib")]);
    project.undo();
    assert_eq!(["a", "src/b"].map(|path| project.read(path).unwrap()), ["mine", "mine"]);
}

#[test]
fn an_edit_between_two_of_the_models_is_as_far_back_as_undo_goes() {
    let project = Project::new("printf 0 > a");
    let checkpoint = project.history.begin("request", "session");
    checkpoint.apply(vec![change("a", Some("0"), Some("1"))]).unwrap();
    project.sh("printf +mine >> a");
    checkpoint.apply(vec![change("a", Some("1+mine"), Some("2+mine"))]).unwrap();
    drop(checkpoint);
    assert_eq!(conflicts(&project.undo()), [("a", Reason::ChangedMeanwhile)]);
    assert_eq!(project.read("a").unwrap(), "1+mine");
}

#[test]
fn a_new_folder_stays_while_it_holds_a_file_of_the_users() {
    let project = Project::new("");
    project.request(&[
        ("new", "mkdir new"),
        ("", "sleep 0.05; : > new/mine"),
        ("new/a", ": > new/a"),
    ]);
    assert_eq!(conflicts(&project.undo()), [("new", Reason::NotEmpty)]);
    assert_eq!((project.read("new/mine"), project.read("new/a")), (Some(String::new()), None));
}

#[test]
fn nothing_is_restored_through_a_symlink() {
    let project = Project::new("mkdir src other; printf 0 > src/a");
    project.request(&[("src/a", "rm src/a")]);
    project.sh("rmdir src; ln -s other src");
    assert_eq!(conflicts(&project.undo()), [("src/a", Reason::FolderGone)]);
    assert_eq!(project.read("other/a"), None);
}

#[test]
fn git_folders_are_never_touched() {
    for paths in [".git/HEAD sub/.git a", BLIND] {
        let project = Project::new("mkdir .git sub; printf 0 | tee .git/HEAD sub/.git a");
        project.request(&[(paths, "printf 1 | tee .git/HEAD sub/.git a")]);
        project.undo();
        assert_eq!(
            [".git/HEAD", "sub/.git", "a"].map(|it| project.read(it).unwrap()),
            ["1", "1", "0"]
        );
    }
}

#[test]
fn touches_outside_the_workspace_are_ignored() {
    let project = Project::new("printf 0 > ../outside");
    let checkpoint = project.history.begin("request", "session");
    let watch = checkpoint.watch(Author::Model).unwrap();
    let absolute = project.home.path().join("outside");
    touches(&format!("../outside {} .", absolute.display())).for_each(&*watch.witness());
    project.sh("printf 1 > ../outside");
    drop((watch, checkpoint));
    assert_eq!(project.history.list().unwrap(), []);
}
