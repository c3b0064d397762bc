//! Kills and full disks. Each test starts itself again, as the process that suffers them.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, thread};

use smidge_workspace::history::{Author, History, Limits, Reason, Which};
use smidge_workspace::{Error, Trial, Workspace};

use crate::project::{BLIND, Project, change, open, sh, touches};

const READY: &str = "ready to be killed";

/// The project, and the paths that its command touches, if this process is the victim.
fn as_victim() -> Option<(Arc<Workspace>, History, String)> {
    let (workspace, history) = open(&PathBuf::from(env::var_os("VICTIM_HOME")?), Limits::default());
    Some((workspace, history, env::var("VICTIM_PATHS").unwrap()))
}

fn spawn_victim(project: &Project, setup: &str, paths: &str) -> Child {
    Command::new("sh")
        .args(["-c", &format!("{setup}\nexec \"$@\""), "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env("VICTIM_HOME", project.home.path())
        .env("VICTIM_PATHS", paths)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn kill_victim(project: &Project, paths: &str, delay: Duration) {
    let mut victim = spawn_victim(project, "", paths);
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with(READY)));
    thread::sleep(delay);
    assert_eq!(victim.try_wait().unwrap(), None);
    victim.kill().unwrap();
    victim.wait().unwrap();
}

fn restart(project: &Project) {
    let lock = project.workspace.try_lock().unwrap().unwrap();
    assert!(Trial::recover(&project.workspace, &lock).unwrap().is_empty());
    project.history.recover().unwrap();
}

/// Delays that fall on every part of a loop which takes a few milliseconds.
fn delays() -> impl Iterator<Item = Duration> {
    (0..40).map(|round| Duration::from_micros(round * 617))
}

#[test]
fn a_killed_command_is_undone_without_the_users_later_work() {
    if let Some((workspace, history, paths)) = as_victim() {
        let checkpoint = history.begin("killed", "session");
        let watch = checkpoint.watch(Author::Model).unwrap();
        touches(&paths).for_each(&*watch.witness());
        sh(workspace.root(), "printf 1 | tee a b new; rm c; mv src lib");
        // Leaves time for a heartbeat, even on a busy machine.
        thread::sleep(Duration::from_millis(200));
        println!("{READY}");
        loop {
            thread::park();
        }
    }
    for paths in ["a b c new src lib", BLIND] {
        let project = Project::new("mkdir src; printf 0 | tee a b c d src/e");
        kill_victim(&project, paths, Duration::ZERO);
        project.sh("sleep 0.1; printf mine | tee b d notes; mkdir mine");
        restart(&project);
        let report = project.undo();
        assert!(report.conflicts.iter().all(|it| it.reason == Reason::ChangedSince));
        project.sh("test ! -e new; test ! -e lib; test -d mine");
        let contents = ["a", "b", "c", "d", "src/e", "notes"].map(|it| project.read(it).unwrap());
        assert_eq!(contents, ["0", "mine", "0", "mine", "0", "mine"]);
    }
}

#[test]
fn a_search_killed_at_any_moment_leaves_no_candidate() {
    if let Some((workspace, history, paths)) = as_victim() {
        println!("{READY}");
        loop {
            let checkpoint = history.begin("search", "session");
            let watch = checkpoint.watch(Author::Test).unwrap();
            let current = String::from_utf8(workspace.read("a".as_ref()).unwrap()).unwrap();
            for _ in 0..2 {
                let candidate = vec![
                    change("a", Some(&current), Some("candidate")),
                    change("b", Some("0"), None),
                    change("new/c", None, Some("candidate")),
                ];
                let _trial = Trial::begin(&workspace, candidate).unwrap();
                touches(&paths).for_each(&*watch.witness());
                fs::write(workspace.root().join("log"), &current).unwrap();
            }
            let winner = change("a", Some(&current), Some(&format!("{current}+")));
            checkpoint.apply(vec![winner]).unwrap();
        }
    }
    for (delay, paths) in delays().zip(["a b log", BLIND].into_iter().cycle()) {
        let project = Project::new("printf 0 | tee a b; chmod 700 b");
        let before = project.tree();
        kill_victim(&project, paths, delay);
        restart(&project);
        loop {
            assert!(project.tree().values().all(|(_, content)| content != "candidate"));
            match project.history.undo(Which::Latest, false) {
                Err(Error::NothingToUndo) => break,
                report => assert_eq!(report.unwrap().conflicts, []),
            }
        }
        assert_eq!(project.tree(), before);
    }
}

#[test]
fn an_undo_killed_at_any_moment_can_be_run_again() {
    if let Some((_, history, _)) = as_victim() {
        println!("{READY}");
        history.undo(Which::Latest, false).unwrap();
        loop {
            thread::park();
        }
    }
    for delay in delays() {
        let project = Project::new("mkdir -p src/deep; printf 0 | tee a b c d src/e src/deep/f");
        let before = project.tree();
        let script = "rm -r a b src; printf 1 | tee c src; mkdir a; : > a/g; ln -sf c d";
        let id = project.request(&[(BLIND, script)]);
        kill_victim(&project, "", delay / 4);
        restart(&project);
        assert_eq!(project.history.undo(Which::Id(id), false).unwrap().conflicts, []);
        assert_eq!(project.tree(), before);
    }
}

#[test]
fn a_write_that_finds_no_room_leaves_the_old_file_whole() {
    if let Some((workspace, history, _)) = as_victim() {
        let error = workspace.apply(vec![change("a", Some("1"), Some(&"x".repeat(1 << 20)))]);
        assert_eq!(error.unwrap_err().hint(), "free some disk space and try again");
        let report = history.undo(Which::Latest, false).unwrap();
        assert!(matches!(report.conflicts[0].reason, Reason::Failed(_)));
        return;
    }
    let project = Project::new("head -c 1000000 /dev/zero > a");
    let before = project.tree();
    project.request(&[("a", "printf 1 > a")]);
    let after = project.tree();
    // A limit on file size fails a write midway, as a full disk does, and needs no privileges.
    let victim = spawn_victim(&project, "trap '' XFSZ; ulimit -f 64", "");
    assert!(victim.wait_with_output().unwrap().status.success());
    assert_eq!(project.tree(), after);
    project.undo();
    assert_eq!(project.tree(), before);
}
