use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use smidge_agent::Task;
use smidge_protocol::Message;
use smidge_tools::Pack;

use crate::scene::*;

fn patch(body: &str) -> Value {
    json!({ "input": format!("*** Begin Patch\n{body}\n*** End Patch") })
}

fn packed(pack: &str, files: &[(&str, &str)]) -> Scene {
    Scene::new(files).settings(&format!("pack = '{pack}'"))
}

#[tokio::test]
async fn a_model_fixes_a_bug_with_each_packs_tools() {
    let edit = json!({ "file_path": "calc.py", "old_string": "x + 2", "new_string": "x * 2" });
    let hunk = "*** Update File: calc.py\n@@ def double(x):\n-    return x + 2\n+    return x * 2";
    for (pack, names, fix) in [
        ("claude", "Read Write Edit Glob Grep Bash use", call("Edit", edit.clone())),
        ("codex", "shell_command apply_patch use", call("apply_patch", patch(hunk))),
        (
            "grok",
            "run_terminal_command read_file search_replace list_dir grep use",
            call("search_replace", edit),
        ),
    ] {
        let scene = Scene::with_bug().settings(&format!("pack = '{pack}'"));
        let (outcome, model) = scene.run(fix_task(), [fix, json!("Done.")]).await;
        assert!(outcome.verified && scene.read("calc.py") == FIXED, "{outcome:?}");
        let request = model.requests().remove(0);
        assert!(request.tools.iter().map(|tool| &*tool.name).eq(names.split(' ')));
        let prompt = Pack::named(pack).unwrap().unwrap().prompt;
        assert_eq!(request.messages[0], Message::system(prompt));
    }
    assert!(Pack::named("cursor").unwrap_err().hint.contains("claude, codex, grok"));
}

#[tokio::test]
async fn each_packs_parameters_and_limits_take_effect() {
    let long: String =
        (1..=1500).map(|n| format!("{}\n", if n % 10 == 0 { "t" } else { "u" })).collect();
    let files = [("src/a.py", "one\nTwo\nthree\ntwo\n"), ("b.md", "two\n"), ("long", &long)];
    for (pack, tool, args, expected) in [
        (
            "claude",
            "Read",
            json!({ "file_path": "src/a.py", "offset": 3 }),
            "     3\tthree\n     4\ttwo\n",
        ),
        ("claude", "Glob", json!({ "pattern": "**/*.py" }), "src/a.py"),
        ("claude", "Grep", json!({ "pattern": "two" }), "b.md\nsrc/a.py"),
        ("claude", "Grep", json!({ "pattern": "two", "offset": 1 }), "src/a.py"),
        (
            "claude",
            "Grep",
            json!({ "pattern": "two", "-i": true, "type": "py", "output_mode": "count" }),
            "src/a.py:2",
        ),
        ("claude", "Bash", json!({ "command": "echo hi", "description": "Greet" }), "hi"),
        (
            "grok",
            "grep",
            json!({ "pattern": "two", "glob": "!*.md", "-B": 1 }),
            "src/a.py-3- three\nsrc/a.py:4: two",
        ),
        (
            "grok",
            "grep",
            json!({ "pattern": "two", "head_limit": 1 }),
            "b.md:1: two\n[1 more; narrow the pattern or the path]",
        ),
        (
            "grok",
            "read_file",
            json!({ "target_file": "long", "offset": 8, "limit": 3 }),
            "8→u\nu\n10→t\n[lines 8-10 of 1500; for more, read_file with offset=11]",
        ),
        ("grok", "list_dir", json!({ "target_directory": "src" }), "src/a.py"),
        (
            "grok",
            "search_replace",
            json!({ "file_path": "c", "old_string": "", "new_string": "c" }),
            "Created c",
        ),
        ("codex", "shell_command", json!({ "command": "ls", "workdir": "src" }), "a.py"),
    ] {
        assert_eq!(packed(pack, &files).call(tool, args).await.text, expected);
    }
    let scene = packed("grok", &files);
    let read = scene.call("read_file", json!({ "target_file": "long", "limit": 1400 })).await;
    assert!(read.text.contains("[lines 1-1000 of 1500"));
    let run = |args| scene.call("run_terminal_command", args);
    assert!(run(json!({ "command": "yes | head -c 23000" })).await.text.len() < 20_100);
    assert!(run(json!({ "command": "sleep 60", "timeout": 50 })).await.text.contains("timed out"));
    assert!(run(json!({ "command": "echo up", "background": true })).await.text.contains("job"));

    scene.write("w.txt", "a\r\nb\r\na\r\nb\r\n");
    let edit = |all| json!({ "file_path": "w.txt", "old_string": "a\nb", "new_string": "c\nd", "replace_all": all });
    assert!(
        scene.call("search_replace", edit(false)).await.text.contains("`old_string` occurs more")
    );
    scene.call("search_replace", edit(true)).await;
    assert_eq!(scene.read("w.txt"), "c\r\nd\r\nc\r\nd\r\n");
}

#[tokio::test]
async fn a_patch_is_applied_whole_or_not_at_all() {
    let scene = packed("codex", &[("a", "1\n"), ("b", "2\n"), ("c.py", BUGGY)]);
    std::os::unix::fs::symlink("a", scene.root.join("link")).unwrap();
    let good =
        "*** Add File: new/d\n+4\n*** Update File: a\n*** Move to: e\n-1\n+5\n*** Delete File: b";
    for (bad, cause) in [
        ("*** Update File: c.py\n-nothing\n+x", "not found"),
        ("*** Update File: c.py\n-def double(x):\n+def double(x:", "syntax error"),
        ("*** Update File: c.py\n*** Move to: e", "e exists already"),
        ("*** Delete File: gone", "gone"),
        ("*** Delete File: link", "symbolic link"),
        ("*** Add File: ../out\n+x", "outside"),
    ] {
        let refused = scene.call("apply_patch", patch(&format!("{good}\n{bad}"))).await;
        assert!(!refused.ok && refused.text.contains(cause), "{refused:?}");
        assert_eq!(["a", "b", "e"].map(|path| scene.read(path)), ["1\n", "2\n", "(missing)"]);
    }
    let command = format!("apply_patch <<'EOF'\n{}\nEOF\n", patch(good)["input"].as_str().unwrap());
    let done = scene.call("shell_command", json!({ "command": command })).await;
    assert_eq!(done.text, "Created new/d\nDeleted a\nCreated e\nDeleted b");
    assert_eq!(["new/d", "e", "a"].map(|path| scene.read(path)), ["4\n", "5\n", "(missing)"]);
}

#[tokio::test]
async fn the_users_rules_hold_under_a_packs_names() {
    let rules = r#"rules = [
        { action = "deny", tool = "shell", pattern = "rm *" },
        { action = "deny", tool = "edit", pattern = "kept" },
        { action = "deny", tool = "write", pattern = "*.lock" },
        { action = "deny", tool = "read", pattern = "private" },
    ]"#;
    let edit = |path, old| json!({ "file_path": path, "old_string": old, "new_string": "y" });
    let files = [("kept", "x\n"), ("private", "x\n"), ("dir/free", "x\n")];
    for (pack, tool, args) in [
        ("claude", "Bash", json!({ "command": "rm kept" })),
        ("claude", "Bash", json!({ "command": "rm kept", "run_in_background": true })),
        ("claude", "Edit", edit("kept", "x")),
        ("claude", "Write", json!({ "file_path": "a.lock", "content": "" })),
        ("grok", "read_file", json!({ "target_file": "private" })),
        ("grok", "search_replace", edit("a.lock", "")),
        ("codex", "shell_command", json!({ "command": "rm free", "workdir": "dir" })),
        ("codex", "apply_patch", patch("*** Update File: kept\n-x\n+y")),
        ("codex", "apply_patch", patch("*** Delete File: kept")),
        ("codex", "apply_patch", patch("*** Delete File: dir/free\n*** Add File: a.lock\n+y")),
        ("codex", "apply_patch", patch("*** Update File: private\n*** Move to: public")),
    ] {
        let scene = Scene::new(&files).settings(&format!("pack = '{pack}'\n{rules}"));
        let refused = scene.call(tool, args.clone()).await;
        assert!(refused.text.starts_with("not allowed: a rule"), "{args}: {refused:?}");
        assert!(files.iter().all(|(path, text)| scene.read(path) == *text));
    }
    let scene = Scene::new(&files).settings(&format!("pack = 'claude'\n{rules}"));
    assert_eq!(scene.call("Grep", json!({ "pattern": "x" })).await.text, "dir/free\nkept");
}

#[tokio::test]
async fn a_library_can_bring_a_pack_of_its_own() {
    let pack = "prompt = 'Work.'\n[[tools]]\nname = 'cat'\ndescription = 'Show a file'\ncore = 'read'\n\
        parameters = [{ name = 'file', type = 'string', required = true, to = 'path' }]";
    let scene = Scene::with_bug();
    let toolkit = scene.toolkit().with_pack(Pack::parse(pack).unwrap());
    let toolkit = toolkit.with_registry(smidge_toolsets::registry());
    assert_eq!(call_once(&toolkit, "cat", json!({ "file": "calc.py" })).await.text, BUGGY);
}

#[tokio::test]
async fn a_moved_file_keeps_its_permissions() {
    let scene = packed("codex", &[("run", "1\n"), ("private", "2\n")]);
    for (path, mode) in [("run", 0o755), ("private", 0o600)] {
        fs::set_permissions(scene.root.join(path), Permissions::from_mode(mode)).unwrap();
    }
    let moves = [("run", "go"), ("go", "bin/go"), ("private", "mine")]
        .map(|(from, to)| format!("*** Update File: {from}\n*** Move to: {to}"));
    assert!(scene.call("apply_patch", patch(&moves.join("\n"))).await.ok);
    let mode = |path| scene.root.join(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["bin/go", "mine"].map(mode), [0o755, 0o600]);
}

#[tokio::test]
async fn a_summary_of_earlier_turns_understands_a_packs_calls() {
    let scene = packed("claude", &[("a.txt", &"some words\n".repeat(300))]);
    let path = format!("{}notes.txt", "deep/".repeat(16));
    let write = call("Write", json!({ "content": "text", "file_path": path }));
    let reads =
        (1..5).map(|offset| call("Read", json!({ "file_path": "a.txt", "offset": offset })));
    let model = mock([write].into_iter().chain(reads).chain([json!("Done."), json!("Hm.")]));
    let mut agent = scene.agent(&model);
    agent.run(Task::new("Look around")).await;
    assert!(agent.compact().unwrap());
    agent.run(Task::new("Go on")).await;
    let sent = prompt(&model, 6);
    for kept in [
        &format!("Changed files: {path}"),
        "- Write deep/deep/",
        "- Read a.txt, lines 2 to the end\n",
    ] {
        assert!(sent.contains(kept), "{kept} is missing from {sent}");
    }
}
