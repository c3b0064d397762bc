//! What a workspace and its trials promise.

use std::fs;
use std::path::Path;

use smidge_workspace::{Error, Trial};

use crate::project::{Project, change};

#[test]
fn no_path_leads_out_of_the_workspace() {
    let project = Project::new(
        "mkdir src; printf 0 > ../outside; ln -s .. up; ln -s ../nothing dangling
        ln -s src inner; ln -s loop loop",
    );
    let workspace = &project.workspace;
    for path in ["../outside", "up/outside", "dangling", "missing/../../outside", "/"] {
        assert!(matches!(workspace.resolve(path), Err(Error::Outside(_))), "{path}");
    }
    assert!(workspace.resolve("loop").is_err());
    assert_eq!(workspace.resolve("up/project/inner/new").unwrap(), Path::new("src/new"));

    // As if the symlink had appeared after the path was resolved.
    assert!(workspace.read(Path::new("up/outside")).is_err());
    assert!(workspace.apply(vec![change("up/outside", Some("0"), Some("1"))]).is_err());
    assert!(workspace.apply(vec![change("up/new", None, Some("1"))]).is_err());
    assert_eq!((project.read("../outside").unwrap(), project.read("../new")), ("0".into(), None));
}

#[test]
fn a_trial_leaves_no_trace() {
    let project = Project::new("printf 0 | tee a b; chmod 750 a; chmod 600 b");
    let before = project.tree();
    let changes = vec![
        change("a", Some("0"), Some("1")),
        change("a", Some("1"), Some("2")),
        change("b", Some("0"), None),
        change("new/deep/c.py", None, Some("1")),
    ];
    let trial = Trial::begin(&project.workspace, changes).unwrap();
    assert_eq!(project.tree()[Path::new("a")], (0o100750, "2".into()));
    project.sh("mkdir new/deep/__pycache__; : > new/deep/__pycache__/c.pyc");
    assert!(trial.restore().unwrap().is_empty());
    assert_eq!(project.tree(), before);
}

#[test]
fn one_stale_or_read_only_file_stops_all_changes() {
    let project = Project::new("printf 0 | tee a b locked; chmod 444 locked");
    let before = project.tree();
    let apply = |second| project.workspace.apply(vec![change("a", Some("0"), Some("1")), second]);
    assert!(matches!(apply(change("b", Some("old"), Some("1"))), Err(Error::Stale(_))));
    assert!(matches!(apply(change("b", None, Some("1"))), Err(Error::Stale(_))));
    assert!(matches!(apply(change("locked", Some("0"), Some("1"))), Err(Error::ReadOnly(_))));
    assert!(matches!(apply(change("locked", Some("0"), None)), Err(Error::ReadOnly(_))));
    assert_eq!(project.tree(), before);
}

#[test]
fn an_edit_during_a_trial_stays_and_the_original_is_saved() {
    let project = Project::new("printf 0 > a");
    let trial = Trial::begin(&project.workspace, vec![change("a", Some("0"), Some("1"))]).unwrap();
    project.sh("printf mine > a");
    let saved = trial.restore().unwrap();
    assert_eq!(project.read("a").unwrap(), "mine");
    assert_eq!(fs::read(&saved[0]).unwrap(), b"0");
}

#[test]
fn a_second_trial_cannot_overwrite_the_journal_of_the_first() {
    let project = Project::new("printf 0 > a");
    let workspace = &project.workspace;
    std::mem::forget(Trial::begin(workspace, vec![change("a", Some("0"), Some("1"))]).unwrap());
    assert!(matches!(
        workspace.apply(vec![change("b", None, Some(""))]),
        Err(Error::TrialUnderWay)
    ));
    Trial::recover(workspace, &workspace.try_lock().unwrap().unwrap()).unwrap();
    assert_eq!(project.read("a").unwrap(), "0");
}

#[test]
fn the_lock_has_one_holder() {
    let project = Project::new("");
    let _lock = project.workspace.try_lock().unwrap().unwrap();
    assert!(project.workspace.try_lock().unwrap().is_none());
}
