//! Suites that need the hub, GitHub or Docker. Stand-ins play all three.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::scene::*;

/// Two questions of our own in GAIA's columns, as pyarrow writes them with Snappy.
const QUESTIONS: &[u8] = include_bytes!("questions.parquet");

/// Answers in place of the Python package: a patch resolves the issue if it multiplies.
const HARNESS: &str = r#"
import json, sys
given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
[row] = json.load(open(given["--dataset_name"]))
prediction = json.load(open(given["--predictions_path"]))
assert row["instance_id"] == prediction["instance_id"] and row["FAIL_TO_PASS"]
report = {"resolved_ids": [], "unresolved_ids": []}
report["resolved_ids" if "*" in prediction["model_patch"] else "unresolved_ids"].append(row["instance_id"])
json.dump(report, open(f"{prediction['model_name_or_path']}.{given['--run_id']}.json", "w"))
"#;

async fn gated_hub(uri: Uri, headers: HeaderMap) -> impl IntoResponse {
    let file = uri.path().strip_prefix("/datasets/gaia-benchmark/GAIA/resolve/");
    let (etag, bytes) = match file.and_then(|it| it.split_once("/2023/validation/")) {
        _ if headers.get("authorization").is_none_or(|it| it != "Bearer mine") => {
            return Err(StatusCode::UNAUTHORIZED);
        }
        Some((_, "metadata.parquet")) => ("aa", QUESTIONS),
        Some((_, "colour.txt")) => ("bb", &b"teal"[..]),
        _ => return Err(StatusCode::NOT_FOUND),
    };
    Ok(([("x-repo-commit", "abc123"), ("etag", etag)], bytes))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gated_suite_comes_from_the_hub_once() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(gated_hub)).into_future());
    let scene = Scene::new();
    let run = |action, token, offline| {
        let mut command = scene.command(&["bench", action, "gaia"]);
        command.envs([
            ("HF_ENDPOINT", &*endpoint),
            ("HF_TOKEN", token),
            ("HF_HUB_OFFLINE", offline),
        ]);
        Ran::of(command.spawn().unwrap())
    };
    run("check", "mine", "1").fails(2, "is not on disk");
    run("check", "stale", "0").fails(2, "accept its terms");
    assert!(run("check", "mine", "0").ok().stdout.contains("2 of 2 tasks pass"));
    scene.script([shell("cat colour.txt"), json!("FINAL ANSWER: Teal"), json!("FINAL ANSWER: 41")]);
    assert!(run("run", "stale", "1").ok().stdout.contains("1 of 2 (50%)"));
}

fn git(scene: &Scene, line: &str) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=a", "-c", "user.email=a@localhost"]).args(line.split(' '));
    let ran = git.current_dir(scene.root.join("mirror/me/calc")).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    String::from_utf8(ran.stdout).unwrap().trim().to_owned()
}

/// Two issues of a repository whose later history has the solution.
fn with_issues(docker_status: u8) -> Scene {
    let scene = Scene::new();
    scene.write("mirror/me/calc/calc.py", BUGGY);
    for line in ["init", "add .", "commit -m bug", "tag bug", "commit --allow-empty -m solution"] {
        git(&scene, line);
    }
    let row = |id| {
        json!({
            "instance_id": id,
            "repo": "me/calc",
            "base_commit": git(&scene, "rev-parse bug"),
            "problem_statement": "It adds.",
            "patch": "x * 2",
            "FAIL_TO_PASS": ["test_it"],
        })
    };
    scene.write("rows.jsonl", &format!("{}\n{}\n", row("calc-1"), row("calc-2")));
    scene.write("stand-ins/swebench/__init__.py", "");
    scene.write("stand-ins/swebench/harness/run_evaluation.py", HARNESS);
    scene.write("stand-ins/docker", &format!("#!/bin/sh\nexit {docker_status}\n"));
    fs::set_permissions(scene.root.join("stand-ins/docker"), Permissions::from_mode(0o755))
        .unwrap();
    let done = json!("Done.");
    let history = shell("git log --all --format=%s > log.txt");
    scene.script([write("calc.py", FIXED), done.clone(), history, done]);
    scene
}

fn swebench(scene: &Scene, action: &str) -> Ran {
    let root = scene.root.display();
    let arguments = ["bench", action, "swebench-lite", "--data", "rows.jsonl", "--output", "json"];
    let mut command = scene.command(&arguments);
    command.env("PATH", format!("{root}/stand-ins:{}", std::env::var("PATH").unwrap()));
    command.env("PYTHONPATH", format!("{root}/stand-ins"));
    let mirror = format!("[url \"file://{root}/mirror/\"]\ninsteadOf = https://github.com/\n");
    scene.write("stand-ins/gitconfig", &mirror);
    Ran::of(
        command.env("GIT_CONFIG_GLOBAL", format!("{root}/stand-ins/gitconfig")).spawn().unwrap(),
    )
}

#[test]
fn without_docker_swebench_writes_patches_that_apply() {
    let scene = with_issues(1);
    let summary = swebench(&scene, "run").ok().json();
    assert_eq!([&summary["solved"], &summary["ungraded"], &summary["false_successes"]], [0, 2, 0]);
    for line in scene.read("swebench-lite.predictions.jsonl").lines() {
        let prediction: Value = serde_json::from_str(line).unwrap();
        assert_eq!(prediction["model_name_or_path"], "smidge-mock-script.json");
        scene.write("mirror/me/patch", prediction["model_patch"].as_str().unwrap());
        git(&scene, "apply ../patch");
    }
    assert_eq!(scene.read("mirror/me/calc/calc.py"), FIXED);
    assert_eq!(scene.read("mirror/me/calc/log.txt"), "bug\n");
    assert_eq!(swebench(&scene, "check").status, 1);
}

#[test]
fn with_docker_swebenchs_harness_grades_each_patch() {
    let scene = with_issues(0);
    assert_eq!(swebench(&scene, "check").ok().json()["sound"], 2);
    let summary = swebench(&scene, "run").ok().json();
    assert_eq!([&summary["solved"], &summary["ungraded"], &summary["false_successes"]], [1, 0, 1]);
}

#[test]
fn a_folder_of_shards_is_one_run() {
    let scene = Scene::new();
    scene.script([json!("21 days, by `amount_owed`.")]);
    for shard in 1..=2 {
        let line = format!(
            "bench run golden --first 2 --shard {shard}/2 --results all/{shard}.results.jsonl"
        );
        scene.run(&Vec::from_iter(line.split(' '))).ok();
    }
    scene.write("all/1.predictions.jsonl", "{}");
    assert!(scene.run(&["bench", "compare", "all"]).ok().stdout.contains("2 of 2 (100%)"));
    assert!(scene.run(&["bench", "list"]).ok().stdout.contains("swebench-lite"));
}
