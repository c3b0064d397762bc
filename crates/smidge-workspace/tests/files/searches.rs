//! Trials inside a watch: no candidate may get into the history.

use smidge_workspace::Trial;
use smidge_workspace::history::Author;

use crate::project::{BLIND, Project, change, touches};

#[test]
fn only_the_winner_is_in_the_diff_and_everything_is_undone() {
    for paths in ["a log", BLIND] {
        let project = Project::new("printf 0 > a");
        let before = project.tree();
        let checkpoint = project.history.begin("search", "session");
        let watch = checkpoint.watch(Author::Test).unwrap();
        let candidate =
            |text| vec![change("a", Some("0"), Some(text)), change("new/b", None, Some(text))];
        for text in ["1", "2", "3"] {
            let trial = Trial::begin(&project.workspace, candidate(text)).unwrap();
            touches(paths).for_each(&*watch.witness());
            project.sh("echo ran >> log");
            assert_eq!(checkpoint.changes().unwrap(), []);
            if text == "3" {
                checkpoint.record(&candidate(text)).unwrap();
                trial.keep().unwrap();
            }
        }
        watch.finish().unwrap();
        assert_eq!(checkpoint.changes().unwrap(), candidate("3"));
        drop(checkpoint);
        assert_eq!(project.undo().conflicts, []);
        assert_eq!(project.tree(), before);
    }
}

#[test]
fn a_snapshot_taken_during_a_trial_holds_the_original() {
    let project = Project::new("printf 0 > a; printf 0 > b");
    let changes = vec![change("a", Some("0"), Some("candidate")), change("b", Some("0"), None)];
    let trial = Trial::begin(&project.workspace, changes).unwrap();
    let checkpoint = project.history.begin("search", "session");
    let watch = checkpoint.watch(Author::Test).unwrap();
    touches(BLIND).for_each(&*watch.witness());
    drop(trial);
    drop((watch, checkpoint));
    assert_eq!(project.history.list().unwrap(), []);
}

#[test]
fn an_edit_before_the_first_blind_run_counts_once() {
    let project = Project::new("printf 0 > a");
    let checkpoint = project.history.begin("search", "session");
    let watch = checkpoint.watch(Author::Model).unwrap();
    checkpoint.apply(vec![change("a", Some("0"), Some("1"))]).unwrap();
    project.sh("printf mine > a");
    touches(BLIND).for_each(&*watch.witness());
    drop((watch, checkpoint));
    project.undo();
    assert_eq!(project.read("a").unwrap(), "mine");
}
