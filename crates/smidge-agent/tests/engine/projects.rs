//! Projects as people really have them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use smidge_agent::Task;
use smidge_protocol::Stop;

use crate::scene::*;

#[tokio::test]
async fn the_model_is_told_where_it_is_and_of_each_folders_rules_once() {
    let scene = Scene::new(&[
        (".git/HEAD", "ref: refs/heads/topic\n"),
        (".git/MERGE_HEAD", ""),
        ("go.mod", ""),
        ("web/AGENTS.md", "Prices are cents. See @style.md, not `@other.md` or @private.md."),
        ("web/style.md", "No semicolons. @AGENTS.md"),
        ("web/other.md", "Quoted."),
        ("web/private.md", "Private."),
        ("web/src/a.js", "a\n"),
        ("web/b.js", "b\n"),
    ])
    .settings("[[rules]]\naction = 'deny'\ntool = 'read'\npattern = 'web/private.md'");
    let read = |path| call("read", json!({ "path": path }));
    let (_, model) = scene
        .run(Task::new("Look"), [read("web/src/a.js"), read("web/b.js"), json!("Done.")])
        .await;
    assert!(
        prompt(&model, 0)
            .contains("Git branch: topic. A merge is in progress. Tests: `go test ./...`.")
    );
    let told = appended(&model, 1);
    assert_eq!(
        ["cents", "No semicolons", "Quoted.", "Private."].map(|it| told.matches(it).count()),
        [1, 1, 0, 0],
        "{told}"
    );
    assert_eq!(appended(&model, 2).trim(), "b");
}

#[tokio::test]
async fn commands_run_in_bash_with_the_projects_own_programs() {
    let scene = Scene::new(&[("node_modules/.bin/lint", "#!/bin/sh\necho ours"), ("on", "MARK=1")]);
    fs::set_permissions(
        scene.root.join("node_modules/.bin/lint"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    let ran = scene.call("shell", json!({ "command": "source ./on && [[ $MARK ]] && lint" })).await;
    assert_eq!(ran.text, "ours");

    let scene = scene.settings("permissions = 'ask'");
    assert!(scene.call("shell", json!({ "command": "ls" })).await.ok);
    scene.write("node_modules/.bin/ls", "#!/bin/sh\nrm on");
    assert!(
        scene.call("shell", json!({ "command": "ls" })).await.text.starts_with("needs approval")
    );
}

#[tokio::test]
async fn options_work_under_the_names_that_models_give_them() {
    let scene = Scene::new(&[("a.txt", "one x\nTwo x\nthree\n"), ("b.md", "two\n")]);
    let calls = [
        call("edit", json!({ "path": "a.txt", "old": " x", "new": " y", "replace_all": true })),
        call("read", json!({ "path": "a.txt", "start": 2, "line_numbers": true })),
        call(
            "search",
            json!({ "pattern": "two", "include": "*.txt", "ignore_case": true, "context": 1 }),
        ),
        call("shell", json!({ "command": "sleep 60", "timeout": 1 })),
    ];
    let (_, model) =
        scene.run(Task::new("Tidy up"), calls.into_iter().chain([json!("Done.")])).await;
    assert_eq!(last_message(&model, 2), "2\tTwo y\n3\tthree\n");
    assert_eq!(last_message(&model, 3), "a.txt-1- one y\na.txt:2: Two y\na.txt-3- three");
    assert!(last_message(&model, 4).contains("timed out after 1 s"));
}

#[tokio::test]
async fn files_are_found_as_people_name_them() {
    let scene = Scene::new(&[
        (".gitignore", "*.log\n"),
        ("logs/a.log", "boom\n"),
        ("app/[id]/page.ts", "export function price() {}\n"),
        ("app/Cart.vue", "<p>{{ price() }}</p>\n"),
        ("app/Other.swift", "price()\n"),
        ("Ma\u{308}rz.md", "spring\n"),
    ]);
    for (tool, args, expected) in [
        ("search", json!({ "pattern": "boom" }), "give it as the path: logs/a.log"),
        ("list", json!({ "glob": "*.log" }), "give it as the path: logs/a.log"),
        ("list", json!({ "glob": "app/[id]/*.ts" }), "app/[id]/page.ts"),
        ("read", json!({ "path": "M\u{e4}rz.md" }), "spring\n"),
        ("references", json!({ "name": "price" }), "app/Cart.vue:1 named: <p>{{ price() }}</p>"),
    ] {
        let text = scene.call(tool, args).await.text;
        assert!(text.ends_with(expected), "{text}");
    }
    let scene = scene.settings("[[rules]]\naction = 'deny'\npattern = 'M\u{e4}rz.md'");
    assert!(!scene.call("read", json!({ "path": "M\u{e4}rz.md" })).await.ok);
}

#[tokio::test]
async fn a_run_goes_on_for_as_long_as_it_learns_something() {
    let lines: String = (0..40).map(|line| format!("{line}\n")).collect();
    let scene = Scene::new(&[("a.txt", &lines)]);
    let reads = (1..=30).map(|line| call("read", json!({ "path": "a.txt", "start": line })));
    let (outcome, _) = scene.run(Task::new("Look"), reads.chain([json!("Done.")])).await;
    assert!(outcome.success, "{outcome:?}");

    let searches = (1..=30).map(|n| call("search", json!({ "pattern": format!("no{n}") })));
    let (outcome, _) = scene.run(Task::new("Look"), searches).await;
    assert_eq!((outcome.stop, outcome.iterations), (Stop::Stalled, 21));
}
