use std::fs::File;
use std::time::Duration;
use std::{env, process};

use smidge_sandbox::{Ending, Level};

use crate::scene::{Scene, appears, eventually, python};

tests!([Namespaces, Landlock, None]:
    the_exit_code_and_output_come_back,
    the_time_limit_keeps_the_last_words,
    silence_ends_a_command_that_has_no_patience,
    a_flood_keeps_its_start_and_end,
    background_children_die_unless_kept,
    a_dropped_run_kills_its_command,
    commands_die_with_a_killed_parent,
);
tests!([Namespaces, Landlock]:
    a_daemon_dies_with_its_command,
    signals_reach_siblings_and_not_the_user,
    a_runaway_is_ended,
);
tests!([Landlock]: the_tier_says_why_it_is_not_better);

/// Holds a lock on `held` for as long as it lives, and makes `up` once it does.
const HOLD: &str = "flock held sh -c 'touch up; exec sleep 600'";
const UNTIL_UP: &str = "until [ -e up ]; do sleep 0.01; done";

fn is_dead(root: &std::path::Path) -> bool {
    File::open(root.join("held")).unwrap().try_lock().is_ok()
}

async fn the_exit_code_and_output_come_back(scene: Scene) {
    let ran = scene.run("cat; echo out; echo err >&2; test -t 1 || exit 3").await;
    assert_eq!((ran.ending, &*ran.output), (Ending::Exited(3), "out\nerr\n"));
    assert_eq!(scene.run("kill -9 $$").await.ending, Ending::Exited(137));
    assert_eq!(scene.ok("yes | head -1").await, "y\n");
    let too_long = smidge_sandbox::Command::new(" ".repeat(4 << 20), crate::scene::LIMIT);
    assert!(scene.shell.run(&too_long).await.unwrap_err().to_string().contains("too long"));
}

async fn the_time_limit_keeps_the_last_words(scene: Scene) {
    let line = "trap 'echo interrupted' INT; echo started; while :; do sleep 0.01; done";
    let ran = scene.run_with(line, |command| command.limit = Duration::from_secs(1)).await;
    assert_eq!((ran.ending, &*ran.output), (Ending::TimedOut, "started\ninterrupted\n"));
}

async fn silence_ends_a_command_that_has_no_patience(scene: Scene) {
    let patient =
        |command: &mut smidge_sandbox::Command| command.patience = Some(Duration::from_secs(1));
    assert_eq!(scene.run_with("sleep 600", patient).await.ending, Ending::Stalled);
    let talks = "for i in $(seq 25); do echo $i; sleep 0.05; done";
    assert!(scene.run_with(talks, patient).await.succeeded());
}

async fn a_flood_keeps_its_start_and_end(scene: Scene) {
    let output = scene.ok("echo first; yes | head -c 6000000; echo last").await;
    assert!(output.starts_with("first\n") && output.ends_with("last\n"));
    assert!(output.len() < 2_200_000 && output.contains("bytes omitted"));
}

async fn background_children_die_unless_kept(scene: Scene) {
    let (root, line) = (scene.root.clone(), format!("rm -f up; {HOLD} & {UNTIL_UP}"));
    scene.ok(&line).await;
    eventually("the child dies", || is_dead(&root)).await;
    scene.run_with(&line, |command| command.keeps_background = true).await;
    scene.ok("true").await;
    assert!(!is_dead(&root));
    drop(scene);
    eventually("the child dies with the shell", || is_dead(&root)).await;
}

async fn a_dropped_run_kills_its_command(scene: Scene) {
    let up = scene.root.join("up");
    tokio::select! {
        ran = scene.run(HOLD) => panic!("{ran:?}"),
        () = appears(&up) => {}
    }
    eventually("the command dies", || is_dead(&scene.root)).await;
}

/// The test runs once more, as the parent that gets killed.
async fn commands_die_with_a_killed_parent(scene: Scene) {
    if env::var_os("IS_PARENT").is_some() {
        let detach = if scene.level == Level::None { "" } else { "setsid" };
        scene.run(&format!("{detach} {HOLD} & sleep 600")).await;
        return;
    }
    let mut parent = process::Command::new("/proc/self/exe");
    let mut parent = parent.args(env::args().skip(1)).env("IS_PARENT", "1").spawn().unwrap();
    appears(&scene.root.join("up")).await;
    assert!(!is_dead(&scene.root));
    parent.kill().unwrap();
    parent.wait().unwrap();
    eventually("the command dies", || is_dead(&scene.root)).await;
}

async fn a_daemon_dies_with_its_command(scene: Scene) {
    scene.ok(&format!("(setsid {HOLD} &); {UNTIL_UP}")).await;
    assert!(is_dead(&scene.root));
}

async fn signals_reach_siblings_and_not_the_user(scene: Scene) {
    let mut users = process::Command::new("sleep").arg("600").spawn().unwrap();
    let ran = scene.run(&format!("kill -9 {}", users.id())).await;
    let survived = users.try_wait().unwrap().is_none();
    users.kill().unwrap();
    users.wait().unwrap();
    assert!(!ran.succeeded() && survived, "{ran:?}");

    let line = format!("{HOLD} & echo $$ > group; {UNTIL_UP}");
    scene.run_with(&line, |command| command.keeps_background = true).await;
    // Apart, because the first one's SIGCHLD can interrupt a second `kill` in the same shell.
    scene.ok("sleep 600 & kill $!").await;
    scene.ok("kill -TERM -$(cat group)").await;
    eventually("the sibling dies", || is_dead(&scene.root)).await;
}

async fn a_runaway_is_ended(scene: Scene) {
    let root = scene.root.clone();
    let scene =
        scene.moved(root, |policy| (policy.memory, policy.processes) = (Some(64 << 20), 20));
    scene.ok(&python("import mmap, time; m = mmap.mmap(-1, 1 << 30); time.sleep(0.3)")).await;
    for (line, limit) in [
        (&*python("import time; x = b'x' * (100 << 20); time.sleep(600)"), "64 MiB of memory"),
        ("for i in $(seq 25); do sleep 600 & done; wait", "20 processes"),
    ] {
        let ran = scene.run(line).await;
        assert_eq!(ran.ending, Ending::Exited(137), "{ran:?}");
        assert!(ran.denials[0].what.contains(limit), "{ran:?}");
    }
}

async fn the_tier_says_why_it_is_not_better(scene: Scene) {
    let text = scene.shell.tier().to_string();
    assert!(
        text.starts_with("sandbox: Landlock") && text.contains("not using namespaces"),
        "{text}"
    );
}
