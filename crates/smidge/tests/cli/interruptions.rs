use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::scene::*;

#[test]
fn no_signal_leaves_a_command_running() {
    for (signal, status, seconds) in
        [(Signal::INT, 130, 7001), (Signal::TERM, 130, 7002), (Signal::KILL, -1, 7003)]
    {
        let scene = Scene::new();
        let sleep = format!("sleep {seconds}.{}", std::process::id());
        let lasting = json!({ "name": "job", "command": format!("echo up; {sleep} & {sleep}") });
        scene.script([
            call("shell_start", lasting),
            shell(&format!("{sleep} & touch started; {sleep}")),
        ]);
        let child = scene.start(&["-p", "Wait", "--output", "json"]);
        wait_until(|| scene.root.join("started").exists());
        send(child.id(), signal);
        let ran = Ran::of(child);
        assert!(
            ran.status == status && (signal == Signal::KILL || ran.json()["stop"] == "cancelled"),
            "{ran:?}"
        );
        wait_until(|| processes(&sleep).is_empty());
    }
}

#[test]
fn cancelling_a_search_stops_its_candidate() {
    let scene = Scene::new();
    let sleep = format!("sleep 7041.{}", std::process::id());
    scene.script([json!(format!("def double(x):\n    __import__('os').system('{sleep}')\n"))]);
    let child = scene.start(&[&FIX[..], &["--mode", "guided"]].concat());
    wait_until(|| !processes(&sleep).is_empty());
    assert_eq!(scene.read("calc.py"), BUGGY);
    send(child.id(), Signal::INT);
    assert_eq!((Ran::of(child).status, scene.read("calc.py")), (130, BUGGY.into()));
    wait_until(|| processes(&sleep).is_empty());
}

#[test]
fn two_hundred_kills_lose_nothing_and_leave_no_candidate() {
    let scene = Scene::new();
    scene.write("notes.txt", "the user's notes");
    let wrong = (0..30).map(|n| json!(format!("def double(x):\n    return -{n}\n")));
    let modes = [
        ("guided", wrong.chain([json!(FIXED)]).collect()),
        (
            "tools",
            vec![
                write("calc.py", FIXED),
                shell("mv notes.txt moved.txt; sleep 0.02"),
                write("new/file.txt", "x"),
                shell("rm moved.txt"),
                json!("Done."),
            ],
        ),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (mode, script) in modes {
        let start = || {
            scene.script(Vec::clone(&script));
            scene.start(&["-p", "Fix it", "--test", "grep -q '[*]' calc.py", "--mode", mode])
        };
        let began = Instant::now();
        Ran::of(start()).ok();
        let whole_run = began.elapsed();
        scene.run(&["undo"]).ok();

        for kill in 0..100 {
            let mut child = start();
            std::thread::sleep(whole_run.mul_f64(random.f64()) + Duration::from_millis(1));
            child.kill().unwrap();
            child.wait().unwrap();

            let entries = scene.run(&["undo", "--list", "--output", "json"]).ok().json();
            assert!([BUGGY, FIXED].contains(&&*scene.read("calc.py")), "{mode} {kill}");
            if entries[0]["is_undo"] == false {
                scene.run(&["undo"]).ok();
            }
            let mut names: Vec<_> = std::fs::read_dir(&scene.root)
                .unwrap()
                .map(|entry| entry.unwrap().file_name())
                .collect();
            names.sort();
            assert_eq!(names, ["calc.py", "notes.txt", "test_calc.py"], "{mode} {kill}");
            assert_eq!(
                [scene.read("calc.py"), scene.read("notes.txt")],
                [BUGGY, "the user's notes"],
                "{mode} {kill}"
            );
            scene.script([json!("Still here.")]);
            scene.run(&["-p", "Are you there?", "--continue"]).ok();
        }
    }
}
