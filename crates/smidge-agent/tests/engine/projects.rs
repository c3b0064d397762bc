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
        ("app/Cart.astro", "<p>{{ price() }}</p>\n"),
        ("app/Other.scala", "price()\n"),
        ("Ma\u{308}rz.md", "spring\n"),
    ]);
    for (tool, args, expected) in [
        ("search", json!({ "pattern": "boom" }), "give it as the path: logs/a.log"),
        ("list", json!({ "glob": "*.log" }), "give it as the path: logs/a.log"),
        ("list", json!({ "glob": "app/[id]/*.ts" }), "app/[id]/page.ts"),
        ("read", json!({ "path": "M\u{e4}rz.md" }), "spring\n"),
        ("references", json!({ "name": "price" }), "app/Cart.astro:1 named: <p>{{ price() }}</p>"),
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

#[tokio::test]
async fn in_a_chain_only_the_approved_install_has_its_rights() {
    let pip = "#!/bin/sh\necho \"pip in ${PWD##*/} retries ${PIP_RETRIES:-freely}\"; exit 3\n";
    let rule = "[[rules]]\naction = 'allow'\ntool = 'shell'\npattern = 'pip install six'";
    let scene = Scene::new(&[("node_modules/.bin/pip", pip), ("sub/a", "")]).settings(rule);
    crate::git::sh(&scene.root, "chmod +x node_modules/.bin/pip");
    for (command, told) in [
        (
            "cd sub && pip install six 2>&1 | tail -1 && pip list",
            "pip in sub retries freely\npip in sub retries 0\n[exit status 3]",
        ),
        ("pip install six && echo no; echo $?", "pip in project retries freely\n3"),
        ("pip install other | tail || echo refused", "needs approval"),
        ("export PIP_INDEX_URL=x; pip install six", "needs approval"),
        ("pip install six | sh -c cat", "retries 0"),
    ] {
        let output = scene.call("shell", json!({ "command": command })).await;
        assert!(output.text.contains(told), "{command}: {output:?}");
    }
}

#[tokio::test]
async fn a_command_leaves_the_sandbox_only_with_a_yes() {
    let scene = Scene::new(&[]);
    let args = json!({ "command": "echo 1 > ../outside", "unsandboxed": true });
    assert!(!scene.call("shell", args.clone()).await.ok && scene.read("../outside") == "(missing)");
    let toolkit = scene.toolkit().with_approver(Person::answering([smidge_protocol::Answer::Once]));
    assert!(call_once(&toolkit, "shell", args).await.ok && scene.read("../outside") == "1\n");
}

#[tokio::test]
async fn always_for_a_test_command_covers_its_other_arguments() {
    use smidge_protocol::Answer;
    let scene = Scene::with_bug().settings("permissions = 'ask'");
    let person = Person::answering([Answer::Always, Answer::Once]);
    let toolkit = scene.toolkit().with_approver(person.clone());
    for rest in [" -k two", " -v 2>&1", "", " && rm calc.py"] {
        call_once(&toolkit, "shell", json!({ "command": format!("{UNITTEST}{rest}") })).await;
    }
    let asked = person.asked.lock().unwrap();
    assert_eq!((asked.len(), &*asked[0].kind), (2, "shell `python3 -m unittest *`"));
}

#[tokio::test]
async fn a_server_in_a_shell_is_reached_from_outside_and_inside() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let scene = Scene::new(&[("a.txt", "served")]).settings("sandbox.allow = ['own-servers']");
    let toolkit = scene.toolkit().with_approver(Person::answering([]));
    let command = format!("python3 -m http.server {port}");
    call_once(&toolkit, "shell_start", json!({ "name": "server", "command": command })).await;
    let fetch =
        format!("curl -s --noproxy '*' --retry 9 --retry-connrefused 127.0.0.1:{port}/a.txt");
    assert_eq!(crate::git::sh(&scene.root, &fetch), "served");
    assert_eq!(call_once(&toolkit, "shell", json!({ "command": fetch })).await.text, "served");
}

#[tokio::test]
async fn a_granted_folder_is_read_but_not_its_secrets_or_its_neighbours() {
    let scene = Scene::new(&[("../lent/a", "lent"), ("../lent/.env", "A=1"), ("../other", "")]);
    let scene = scene.settings("sandbox.allow = ['read:../lent']");
    for (path, is_read) in [
        ("../lent/a", true),
        ("../lent/.env", false),
        ("../other", false),
        ("/proc/self/environ", false),
    ] {
        assert_eq!(scene.call("read", json!({ "path": path })).await.ok, is_read, "{path}");
    }
}

#[tokio::test]
async fn the_projects_encoding_is_read_searched_and_written() {
    let scene =
        Scene::new(&[("plain.txt", "a\n"), ("plain.json", "\"a\"\n")]).settings("encoding = 'GBK'");
    std::fs::write(scene.root.join("a.c"), b"// \xbc\xd3\xb7\xa8\n").unwrap();
    assert_eq!(scene.call("read", json!({ "path": "a.c" })).await.text, "// 加法\n");
    assert!(scene.call("search", json!({ "pattern": "加" })).await.text.contains("a.c"));
    for (path, old, bytes) in [
        ("a.c", "加法", &b"// \xba\xcd\n"[..]),
        ("plain.txt", "a", b"\xba\xcd\n"),
        ("plain.json", "a", "\"和\"\n".as_bytes()),
    ] {
        scene.call("edit", json!({ "path": path, "old": old, "new": "和" })).await;
        assert_eq!(std::fs::read(scene.root.join(path)).unwrap(), bytes, "{path}");
    }
}
