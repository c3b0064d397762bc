//! Undo takes back every kind of change, and can be undone.

use smidge_workspace::history::Which;

use crate::project::{BLIND, Project, change};

const START: &str = "mkdir -p src/deep empty; echo a > a; echo b > src/b; echo c > src/deep/c
    echo db > db.sqlite3; echo '*.sqlite3' > .gitignore; ln -s a link; chmod 750 src/b";

/// Undoes, redoes and undoes a command, both observed and blind.
fn check(parts: &[(&str, &str)]) {
    let blind: Vec<_> = parts.iter().map(|(_, script)| (BLIND, *script)).collect();
    for parts in [parts, &blind] {
        let project = Project::new(START);
        let before = project.tree();
        project.request(parts);
        let after = project.tree();
        assert_ne!(before, after);

        let planned = project.history.undo(Which::Latest, true).unwrap();
        assert_eq!(project.tree(), after);
        let report = project.undo();
        assert_eq!((&report.restored, &report.conflicts), (&planned.restored, &Vec::new()));
        assert_eq!(project.tree(), before, "{parts:?}");
        project.history.undo(Which::Redo, false).unwrap();
        assert_eq!(project.tree(), after, "{parts:?}");
        project.undo();
        assert_eq!(project.tree(), before, "{parts:?}");
    }
}

#[test]
fn edits_deletions_and_new_files() {
    check(&[("a db.sqlite3 new", "echo more >> a; rm db.sqlite3; : > new")]);
}

#[test]
fn modes() {
    check(&[("a src src/b", "chmod 755 a; chmod 700 src; echo x > src/b; chmod 400 src/b")]);
}

#[test]
fn symlinks() {
    check(&[("link a out", "rm link a; echo x > link; ln -s src a; ln -s /nowhere out")]);
}

#[test]
fn empty_and_new_folders() {
    check(&[("empty x", "rmdir empty; mkdir x"), ("x/y", "mkdir x/y"), ("x/y/z", ": > x/y/z")]);
}

#[test]
fn a_folder_removed_with_all_in_it() {
    check(&[("src/deep/c src/b", "rm src/deep/c src/b"), ("src/deep src", "rm -r src")]);
}

#[test]
fn renames() {
    check(&[("a db.sqlite3", "mv a db.sqlite3"), ("src lib", "mv src lib")]);
    check(&[("src lib", "mv src lib"), ("lib/b", "echo x > lib/b"), ("lib src", "mv lib src")]);
    check(&[("src/b", "echo x > src/b"), ("src x", "mv src x"), ("x y", "mv x y")]);
    check(&[("src x", "mv src x"), ("empty src", "mv empty src"), ("x empty", "mv x empty")]);
}

#[test]
fn files_and_folders_swap_places() {
    check(&[("a", "rm a"), ("a", "mkdir a"), ("a/inner", "echo x > a/inner")]);
    check(&[("src/deep/c src/deep", "rm -r src/deep"), ("src/deep", "echo x > src/deep")]);
    check(&[("src lib", "mv src lib"), ("src", "ln -s lib src")]);
}

#[test]
fn edits_by_file_tools() {
    let project = Project::new(START);
    let before = project.tree();
    let checkpoint = project.history.begin("edit", "session");
    let changes =
        vec![change("new/deep/file", None, Some("x")), change("src/b", Some("b\n"), None)];
    checkpoint.apply(changes.clone()).unwrap();
    assert_eq!(checkpoint.changes().unwrap(), changes);
    drop(checkpoint);
    assert_eq!(project.undo().conflicts, []);
    assert_eq!(project.tree(), before);
}

#[test]
fn repeated_undos_walk_further_back() {
    let project = Project::new("printf 0 > a");
    project.request(&[("a", "printf 1 > a")]);
    project.request(&[("a", "printf 2 > a")]);
    for expected in ["1", "0"] {
        project.undo();
        assert_eq!(project.read("a").unwrap(), expected);
    }
    assert!(project.history.undo(Which::Latest, false).is_err());
    for expected in ["1", "2"] {
        project.history.undo(Which::Redo, false).unwrap();
        assert_eq!(project.read("a").unwrap(), expected);
    }
}
