//! Whole runs on a tiny model of each architecture. Random weights fix nothing, but must end cleanly.

use serde_json::{Value, json};
use smidge_llama::tiny;

use crate::embedded::{read_by_mock, scene, tokens};
use crate::scene::*;

/// Tries to fix the failing test on each model, and passes the results to `check`.
fn run_on_each(mode: &str, check: impl Fn(&Value) -> bool) {
    for model in tiny::ALL {
        let (_turn, scene) = scene();
        let path = scene.home.join(format!("{}.gguf", model.name));
        model.write(&path, tiny::TEMPLATE).unwrap();
        let flags = ["--mode", mode, "--max-turns", "2", "--output", "json", &read_by_mock(&scene)];
        let ran = scene.run(&[&FIX[..], &flags, &["-m", path.to_str().unwrap()]].concat());

        let result = ran.json();
        let is_clean = ran.status == 1 && !ran.stderr.contains("worker died");
        assert!(is_clean && check(&result), "{}: {ran:?}", model.name);
        assert!(tokens(&result, "cached") > 0, "{}: {ran:?}", model.name);
        assert_eq!((&result["changed_files"], scene.read("calc.py")), (&json!([]), BUGGY.into()));
    }
}

#[test]
fn a_search_ends_cleanly() {
    // It has many candidates, and random text seldom ends a line.
    run_on_each("guided", |result| result["stop"] == "gave_up" && tokens(result, "output") > 128);
}

#[test]
fn a_tool_loop_ends_cleanly() {
    run_on_each("tools", |result| result["stop"] == "max_turns" && tokens(result, "output") > 0);
}
