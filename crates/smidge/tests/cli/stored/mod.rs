//! What earlier versions have stored opens whole.
//!
//! Each folder was written by the commit that docs/dev/formats.md gives for that version of a session. The user
//! trusted the project, had `double` mended, always allowed `rm notes.txt`, and had one fact remembered.

use std::fs;
use std::path::Path;

use serde_json::json;
use smidge_workspace::hex_digest;

use crate::scene::*;

const WRITTEN_IN: &str = "/tmp/stored/project";

/// Names and trust hold digests of the workspace's path, so they get the new one's.
fn restored(version: &str) -> Scene {
    let (scene, stored) = (
        Scene::new(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/stored").join(version),
    );
    let root = scene.root.canonicalize().unwrap().display().to_string();
    let [old, new] = [WRITTEN_IN, &root].map(|it| hex_digest(it.as_bytes()));
    let [old_trust, new_trust] = [WRITTEN_IN, &root].map(|it| {
        hex_digest(format!(r#""{it}/.smidge/settings.toml" check = "sh -n check.sh""#).as_bytes())
    });
    fs::remove_file(scene.root.join("test_calc.py")).unwrap();
    for file in
        walkdir::WalkDir::new(&stored).into_iter().flatten().filter(|it| it.path().is_file())
    {
        let name = file.path().strip_prefix(&stored).unwrap().display().to_string();
        let name =
            [32, 16, 12].iter().fold(name, |name, &len| name.replace(&old[..len], &new[..len]));
        let mut content = fs::read(file.path()).unwrap();
        if name.ends_with(".jsonl") || name.ends_with(".toml") {
            let text = String::from_utf8(content).unwrap();
            content = text.replace(WRITTEN_IN, &root).replace(&old_trust, &new_trust).into();
        }
        let path = scene.home.with_file_name(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    scene
}

#[test]
fn settings_approvals_memory_undo_and_sessions_of_each_version_open() {
    for version in ["1", "2"] {
        let scene = restored(version);
        let says = |args: &[&str], parts: &[&str]| {
            let ran = scene.run(args).ok();
            assert!(parts.iter().all(|it| ran.stdout.contains(it)), "{version}: {ran:?}");
            assert!(!ran.stderr.contains("trust"), "{version}: {ran:?}");
        };
        says(
            &["config"],
            &["max_turns = 7", "shell_timeout = 45", "migrations/", "sh -n check.sh"],
        );
        says(&["tool", "recall", r#"{"query": "deploy"}"#], &["we deploy on Fridays"]);

        scene.run(&["undo"]).ok();
        scene.run(&["undo"]).ok();
        assert_eq!([scene.read("notes.txt"), scene.read("calc.py")], ["Keep me.\n", BUGGY]);

        scene.script([shell("rm notes.txt"), json!("Gone again.")]);
        let again = [
            "--continue",
            "-p",
            "Delete notes.txt again",
            "--permissions",
            "ask",
            "--output",
            "json",
        ];
        let id = scene.run(&again).ok().json()["session_id"].as_str().unwrap().to_owned();
        assert_eq!(scene.read("notes.txt"), "(missing)");
        says(
            &["sessions", "export", &id],
            &["Change double so", "It doubles now.", "The notes are gone.", "Gone again."],
        );
    }
}
