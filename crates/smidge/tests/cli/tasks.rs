use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::scene::*;

fn fixed(format: &str) -> Ran {
    let scene = Scene::new();
    scene.script([write("calc.py", FIXED), json!("Now it multiplies.")]);
    scene.run(&[&FIX[..], &["--output", format]].concat()).ok()
}

#[test]
fn progress_names_a_packs_call_as_rules_do() {
    let scene = Scene::new();
    let input = "*** Begin Patch\n*** Add File: notes.txt\n+Hi\n*** End Patch";
    scene.script([call("apply_patch", json!({ "input": input })), json!("Done.")]);
    let ran = scene.run(&["-p", "Add notes.txt", "--pack", "codex"]).ok();
    assert!(ran.stderr.contains("\nedit notes.txt\n"), "{ran:?}");
}

const PATCH: &str = "--- a/calc.py\n+++ b/calc.py\n@@ -1,2 +1,2 @@\n def double(x):\n-    return x + 2\n+    return x * 2\n";

#[test]
fn text_and_patch_put_the_result_on_stdout_and_progress_on_stderr() {
    let ran = fixed("text");
    assert_eq!(
        ran.stdout,
        format!("{PATCH}Now it multiplies.\nThe tests failed before, and pass now.\n")
    );
    assert!(
        ran.stderr.contains("write calc.py\n")
            && ran.stderr.contains("`python3 test_calc.py` passes"),
        "{ran:?}"
    );
    assert_eq!(fixed("patch").stdout, PATCH);
}

#[test]
fn json_is_the_result_alone_and_stream_json_every_event() {
    let [result] = &fixed("json").events()[..] else { panic!() };
    for (key, value) in [
        ("type", json!("result")),
        ("success", json!(true)),
        ("verified", json!(true)),
        ("iterations", json!(2)),
        ("changed_files", json!(["calc.py"])),
    ] {
        assert_eq!(result[key], value);
    }
    assert!(
        result["session_id"].is_string()
            && result["seconds"].is_number()
            && result["usage"]["cached_tokens"].is_number()
    );

    let events = fixed("stream-json").events();
    assert!(events.contains(&json!({ "type": "tool_call", "id": "1", "tool": "write", "args": { "path": "calc.py", "content": FIXED } })));
    assert!(events.contains(
        &json!({ "type": "tool_result", "id": "1", "ok": true, "output": "Changed calc.py" })
    ));
    assert_eq!(events.last().unwrap()["type"], "result");
}

#[test]
fn each_kind_of_failure_has_its_status_its_cause_and_a_hint() {
    let scene = Scene::new();
    scene.script([]);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    scene.write(scene.home.join("settings.toml"), "retries = 0");
    let task = |args: &[&str]| scene.run(&[&["-p", "Fix it"], args].concat());
    assert_eq!(scene.run(&FIX).status, 1);
    task(&["--test", "no-such-runner"]).fails(2, "no-such-runner");
    task(&["-m", "nobody:x"]).fails(2, "anthropic");
    task(&["-C", "nowhere"]).fails(2, "nowhere");
    task(&["--max-turns", "0"]).fails(2, "--max-turns");
    task(&["-m", "openai:x", "--base-url", &format!("http://{closed}/v1")])
        .fails(3, "cannot be reached");
    assert_eq!(task(&["-m", "mock:missing", "--output", "json"]).json()["error"]["fault"], "model");
    assert_eq!(
        [task(&["--mode", "clever"]).status, scene.run(&["-p", " "]).status, scene.run(&[]).status],
        [2; 3]
    );
    assert_eq!(scene.read("calc.py"), BUGGY);
}

#[test]
fn piped_input_is_attached_to_the_task() {
    let scene = Scene::new();
    scene.script([json!("A timeout.")]);
    let mut child = scene
        .command(&["-p", "Explain this log", "--output", "json"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"\xef\xbb\xbfFix nothing: error 504\r\n").unwrap();
    Ran::of(child).ok();
    assert!(
        String::from_utf8_lossy(&scene.stored())
            .contains(r"Explain this log\n\nFix nothing: error 504")
    );
}

#[test]
fn the_home_folder_as_a_workspace_needs_approval() {
    let scene = Scene::new();
    scene.script([write("calc.py", FIXED)]);
    Ran::of(scene.command(&FIX).env("HOME", &scene.root).spawn().unwrap())
        .fails(1, "needs approval");
    assert_eq!(scene.read("calc.py"), BUGGY);
}

#[test]
fn a_planted_key_is_in_nothing_that_smidge_prints_or_keeps() {
    const KEYS: [&str; 2] = ["sk-live-from-file-0a1b2c3d", "sk-live-from-env-4e5f6a7b"];
    let scene = Scene::new();
    scene.write(".env", &format!("STRIPE_KEY={}\n", KEYS[0]));
    scene.script([
        shell("env; head -n 9 .env | sort"),
        call("search", json!({ "pattern": "sk-" })),
        call("find", json!({ "query": "stripe key" })),
        json!("Done."),
    ]);
    let run = |args: &[&str]| {
        Ran::of(scene.command(args).env("OPENAI_API_KEY", KEYS[1]).spawn().unwrap()).ok()
    };
    let ran = run(&["-p", "Look around", "--output", "stream-json", "--debug"]);
    let exported = run(&["sessions", "export", ran.json()["session_id"].as_str().unwrap()]);
    assert!(exported.stdout.contains("STRIPE_KEY="));
    // Undo has to keep the file itself, to bring it back.
    let undo_history = walkdir::WalkDir::new(&scene.home)
        .into_iter()
        .flatten()
        .find(|entry| entry.file_name() == "history");
    std::fs::remove_dir_all(undo_history.unwrap().path()).unwrap();
    let everything = format!(
        "{ran:?}{exported:?}{:?}{}",
        run(&["config"]),
        String::from_utf8_lossy(&scene.stored())
    );
    assert!(KEYS.iter().all(|key| !everything.contains(key)));
}

#[test]
fn a_slash_command_is_no_task_but_a_path_or_a_skill_is() {
    let scene = Scene::new();
    scene.script([json!("Noted.")]);
    scene.run(&["-p", "/memory"]).fails(2, "/memory works only in a conversation");
    scene.run(&["-p", " /Plan fix double"]).fails(2, "/plan works only");
    for task in ["/stats is slow", "/usr is full", "/skill deploy"] {
        assert!(scene.run(&["-p", task]).ok().stdout.starts_with("Noted."));
    }
}
