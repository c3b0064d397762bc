//! Undo takes back every kind of change, and can be undone.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use smidge_workspace::Touch;
use smidge_workspace::history::{Action, Author, Which};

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

#[test]
fn a_file_and_a_folder_made_unreadable() {
    let project = Project::new(START);
    let before = project.tree();
    project.request(&[("a src", "chmod 0 a src")]);
    assert_eq!(project.undo().conflicts, []);
    assert_eq!(project.tree(), before);
}

// Apple's file systems refuse such names.
#[cfg(target_os = "linux")]
#[test]
fn names_that_are_not_utf8() {
    use std::os::unix::ffi::OsStrExt;

    let project = Project::new(r"printf x > $(printf 'caf\351')");
    let before = project.tree();
    let checkpoint = project.history.begin("edit", "session");
    let mut edit = change("", Some("x"), Some("y"));
    edit.path = std::ffi::OsStr::from_bytes(b"caf\xe9").into();
    checkpoint.apply(vec![edit]).unwrap();
    project.command(&checkpoint, &[(BLIND, r"mv caf* $(printf '\377')")]);
    drop(checkpoint);
    assert_eq!(project.undo().restored.len(), 2);
    assert_eq!(project.tree(), before);
}

#[test]
fn a_write_that_keeps_size_and_mtime_is_seen() {
    let project = Project::new("printf 1 > a; touch -t 202001010000 a");
    // Long enough for the snapshot to rely on the file's stamp.
    for pause in [0, 80] {
        std::thread::sleep(std::time::Duration::from_millis(pause));
        project.request(&[(BLIND, "cp -p a ../date; printf 2 > a; touch -r ../date a")]);
        project.undo();
        assert_eq!(project.read("a").unwrap(), "1");
    }
}

#[test]
fn the_report_says_what_happened_to_each_path() {
    let project = Project::new("echo > a; echo > b; echo > c");
    project.request(&[("a b c d", "echo x > a; rm b; chmod +x c; echo > d")]);
    let actions: Vec<_> = project.undo().restored.iter().map(|it| it.action).collect();
    assert_eq!(
        actions,
        [Action::Reverted, Action::Recreated, Action::ModeReverted, Action::Removed]
    );
}

#[test]
fn a_request_that_changes_nothing_leaves_no_entry_and_its_id_is_not_reused() {
    let project = Project::new("echo 1 > a");
    let first = project.request(&[("a", "echo 1 > a"), ("b", ": > b; rm b")]);
    assert_eq!(project.history.list().unwrap(), []);
    assert!(project.request(&[("a", "rm a")]) > first);
}

#[test]
fn going_back_to_a_message_undoes_the_rest_of_its_session_only() {
    let project = Project::new("printf 0 > a");
    project.request(&[("a", "printf 1 > a")]);
    let id = project.request(&[]);
    let mut later = vec![project.request(&[("a", "printf 2 > a")])];
    let other = project.history.begin("elsewhere", "other session");
    other.apply(vec![change("b", None, Some("b"))]).unwrap();
    drop(other);
    later.push(project.request(&[("a", "printf 3 > a")]));

    let report =
        project.history.undo(Which::Since { id, session: "session".into() }, false).unwrap();
    assert_eq!(report.undone, later);
    assert_eq!((project.read("a").unwrap(), project.read("b").unwrap()), ("1".into(), "b".into()));
    let undone: Vec<_> = project.history.list().unwrap().iter().map(|it| it.undone).collect();
    assert_eq!(undone, [false, true, false, true, false]);
    project.history.undo(Which::Id(report.id.unwrap()), false).unwrap();
    assert_eq!(project.read("a").unwrap(), "3");
}

#[test]
fn a_background_child_is_covered_until_the_checkpoint_closes() {
    for touch in [Touch::Path("a".into()), Touch::Unknown] {
        let project = Project::new("printf 0 > a");
        let checkpoint = project.history.begin("serve", "session");
        let witness = checkpoint.watch(Author::Model).unwrap().witness();
        project.sh("printf mine > notes");
        witness(touch);
        project.sh("printf 1 > a");
        drop(checkpoint);
        witness(Touch::Path("notes".into()));
        assert_eq!(project.undo().restored.len(), 1);
        assert_eq!(project.read("a").unwrap(), "0");
    }
}

#[test]
fn commands_may_overlap() {
    for touch in [Touch::Path("a".into()), Touch::Unknown] {
        let project = Project::new("printf 0 > a");
        let before = project.tree();
        let checkpoint = project.history.begin("two at once", "session");
        let slow = checkpoint.watch(Author::Model).unwrap();
        slow.witness()(touch);
        project.sh("printf 1 > a");
        project.command(&checkpoint, &[("b", ": > b")]);
        project.sh("printf 2 > a");
        drop((slow, checkpoint));
        assert_eq!(project.undo().conflicts, []);
        assert_eq!(project.tree(), before);
    }
}

#[test]
fn another_process_may_use_the_history_between_requests() {
    let project = Project::new("printf 0 > a");
    project.request(&[(BLIND, "printf 1 > a")]);
    let other = crate::project::open(project.home.path(), Default::default()).1;
    project.command(&other.begin("other", "other"), &[(BLIND, "printf 22 > a")]);
    project.request(&[(BLIND, "printf 333 > a")]);
    for expected in ["22", "1", "0"] {
        project.undo();
        assert_eq!(project.read("a").unwrap(), expected);
    }
}

const PATHS: &[&str] =
    &["a", "link", "src", "src/b", "src/deep", "src/deep/c", "x", "x/b", "x/deep"];

/// One system call on real paths, which may well fail.
fn act(root: &std::path::Path, action: u8, from: &str, to: &str) -> std::io::Result<()> {
    use std::fs;
    let (path, other) = (root.join(from), root.join(to));
    match action {
        0 if !path.is_symlink() => fs::write(path, to),
        1 => fs::remove_file(&path).or_else(|_| fs::remove_dir(path)),
        2 => fs::create_dir(path),
        3 => std::os::unix::fs::symlink(to, path),
        _ => fs::rename(path, other),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_series_of_changes_is_undone_and_redone(
        calls in prop::collection::vec((0..7u8, prop::sample::select(PATHS), prop::sample::select(PATHS), 0..8u8), 1..25),
    ) {
        let project = Project::new(START);
        let (root, before) = (project.workspace.root(), project.tree());
        let checkpoint = project.history.begin("anything", "session");
        let mut watch = checkpoint.watch(Author::Model).unwrap();
        for (action, from, to, event) in calls {
            match event {
                0 => watch = checkpoint.watch(Author::Model).unwrap(),
                1 => drop(checkpoint.changes().unwrap()),
                2 if action == 0 => watch.witness()(Touch::Unknown),
                _ => {}
            }
            // The sandbox names the path that a symlinked folder leads to.
            let real = |path: &str| {
                let path = std::path::Path::new(path);
                Some(project.workspace.resolve(path.parent()?).ok()?.join(path.file_name()?))
            };
            [from, to].into_iter().filter_map(real).map(Touch::Path).for_each(&*watch.witness());
            drop(act(root, action, from, to));
        }
        drop((watch, checkpoint));
        let after = project.tree();
        if after == before {
            prop_assert_eq!(project.history.list().unwrap(), []);
        } else {
            prop_assert_eq!(project.undo().conflicts, []);
            prop_assert_eq!(project.tree(), before);
            project.history.undo(Which::Redo, false).unwrap();
            prop_assert_eq!(project.tree(), after);
        }
    }
}
