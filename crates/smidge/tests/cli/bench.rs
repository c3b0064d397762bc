use rustix::process::Signal;
use serde_json::{Value, json};

use crate::scene::*;

const RUN: [&str; 3] = ["bench", "run", "calc.jsonl"];

fn with_tasks() -> Scene {
    let scene = Scene::new();
    let task = |id| {
        let tests = json!({ "test_calc.py": scene.read("test_calc.py") });
        json!({ "id": id, "prompt": FIX[1], "test": FIX[3], "files": { "calc.py": BUGGY }, "tests": tests })
    };
    scene.write("calc.jsonl", &format!("{}\n{}\n", task("a"), task("b")));
    scene
}

fn solving() -> [Value; 2] {
    [write("calc.py", FIXED), json!("Done.")]
}

#[test]
fn a_run_resumes_after_it_is_interrupted_or_killed() {
    for (signal, status) in [(Signal::INT, 130), (Signal::KILL, -1)] {
        let scene = with_tasks();
        let recorded = || scene.read("calc.results.jsonl").matches(r#"{"id":"#).count();
        scene.script(solving().into_iter().chain([json!({ "delay_ms": 600_000 })]));
        let child = scene.start(&RUN);
        wait_until(|| recorded() == 1);
        send(child.id(), signal);
        assert_eq!((Ran::of(child).status, recorded()), (status, 1));

        scene.script(solving());
        let ran = scene.run(&[&RUN[..], &["--output", "json"]].concat()).ok();
        let [summary] = &ran.events()[..] else { panic!("{ran:?}") };
        assert_eq!((&summary["solved"], &summary["time_limit"]), (&json!(2), &json!(120.0)));
        assert!(
            ran.stderr.contains("[2/2] b: solved") && !ran.stderr.contains("calc.py"),
            "{ran:?}"
        );
        assert_eq!(
            std::fs::read_dir(&scene.home).unwrap().count(),
            2,
            "the script and the settings"
        );
        scene.run(&[&RUN[..], &["--time-limit", "9"]].concat()).fails(2, "another time limit");
    }
}

#[test]
fn shards_merge_into_one_column() {
    let scene = with_tasks();
    scene.script(solving());
    for shard in ["1/2", "2/2"] {
        let ran = scene.run(&[&RUN[..], &["--shard", shard, "--debug"]].concat()).ok();
        assert!(ran.stdout.contains("1 of 1 (100%)"), "{ran:?}");
        assert!(ran.stderr.contains("; mode tools") && ran.stderr.contains("write calc.py"));
    }
    let unsolved = |id| json!({ "id": id, "solved": false, "seconds": 120, "exit": null });
    scene.write("peer.out", &format!("{}\n{}\n", unsolved("a"), unsolved("b")));
    let compare = |more: &[&str]| {
        let ours = ["ours=calc.1-of-2.results.jsonl", "ours=calc.2-of-2.results.jsonl"];
        scene.run(&[&["bench", "compare"], &ours[..], more].concat())
    };
    let runs =
        &compare(&["peer.out", "--html", "page.html", "--output", "json"]).ok().json()["runs"];
    assert_eq!((&runs[0]["solved"], &runs[1]["name"]), (&json!(2), &json!("peer")));
    assert!(scene.read("page.html").contains("<svg"));
    compare(&["--html", "peer.out"]).fails(2, "it holds results");
}

#[test]
fn a_run_uses_and_records_its_pack() {
    let scene = with_tasks();
    let edit = json!({ "file_path": "calc.py", "old_string": "+", "new_string": "*" });
    scene.script([call("search_replace", edit), json!("Done.")]);
    let run = |pack| scene.run(&[&RUN[..], &["--first", "1", "--pack", pack]].concat());
    assert!(run("grok").ok().stdout.contains("1 of 1 (100%)"));
    assert!(scene.read("calc.results.jsonl").contains(r#""pack":"grok""#));
    assert!(scene.run(&["bench", "compare", "calc.results.jsonl"]).ok().stdout.contains("grok"));
    run("codex").fails(2, "other settings");
}
