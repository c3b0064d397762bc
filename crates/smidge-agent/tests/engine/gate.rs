use std::sync::{Arc, Mutex};

use serde_json::json;
use smidge_agent::{Agent, Model, Task};
use smidge_protocol::{Answer, Stop};

use crate::scene::*;

const KEY: &str = "sk-planted-4f9a8b7c6d5e";

#[tokio::test]
async fn read_only_allows_looking_and_nothing_else() {
    let scene = Scene::new(&[("a.txt", "text\n"), (".env", "A=1")])
        .settings("permissions = 'read-only'\n[[rules]]\naction = 'allow'");
    assert_eq!(scene.call("shell", json!({ "command": "cat a.txt" })).await.text, "text");
    assert!(!scene.call("write", json!({ "path": "b.txt", "content": "x" })).await.ok);
    let commands = [
        "touch b.txt",
        "cat a.txt > b.txt",
        "ls; touch b.txt",
        "cat $(touch b.txt)",
        "cat /etc/passwd",
        "cat ../x",
        "ls ~",
        "cat .env",
        "git diff --output=b.txt",
        "git show HEAD:.env",
        "git -c core.pager=x log",
    ];
    for command in commands {
        assert!(
            scene
                .call("shell", json!({ "command": command }))
                .await
                .text
                .starts_with("not allowed"),
            "{command}"
        );
    }
    assert_eq!(scene.read("b.txt"), "(missing)");
}

#[tokio::test]
async fn ask_shows_the_diff_and_passes_on_a_refusals_reason() {
    let scene = Scene::new(&[("a.txt", "one\n")]).settings("permissions = 'ask'");
    let person =
        Person::answering([Answer::No { reason: "keep it".into() }, Answer::Once, Answer::Always]);
    let toolkit = scene.toolkit().with_approver(person.clone());
    let write = async |content| {
        call_once(&toolkit, "write", json!({ "path": "a.txt", "content": content })).await
    };
    assert!(write("two\n").await.text.contains("the user said no: keep it"));
    assert!(person.asked.lock().unwrap()[0].detail.ends_with("-one\n+two\n"));
    assert!(write("two\n").await.ok && write("three\n").await.ok);

    // "Always" outlasts the run, and covers no other tool.
    assert!(scene.call("write", json!({ "path": "b.txt", "content": "" })).await.ok);
    assert!(
        scene.call("shell", json!({ "command": "touch c" })).await.text.contains("nobody is asked")
    );
}

#[tokio::test]
async fn silence_is_a_no_and_ends_the_turn() {
    let scene = Scene::new(&[]).settings("permissions = 'ask'\napproval_timeout = 0.05");
    let model = mock([write("a.txt", "x"), write("b.txt", "x")]);
    let mut agent = Agent::new(
        scene.toolkit().with_approver(Person::answering([])),
        model.clone() as Arc<dyn Model>,
    );
    let outcome = agent.run(Task::new("Add a file")).await;
    assert_eq!(
        (outcome.stop, model.requests().len(), outcome.refused.len()),
        (Stop::Unanswered, 1, 1)
    );
    assert_eq!(scene.read("a.txt"), "(missing)");
}

#[tokio::test]
async fn rules_turn_the_shell_off_and_hide_files() {
    let rules = "[[rules]]\naction = 'deny'\ntool = 'shell'\n[[rules]]\naction = 'deny'\ntool = 'read'\npattern = 'private/*'";
    let scene =
        Scene::new(&[("private/a.py", "def launch_code():\n    return 7\n")]).settings(rules);
    assert!(!scene.call("shell", json!({ "command": "ls" })).await.ok);
    assert!(!scene.call("read", json!({ "path": "private/a.py" })).await.ok);
    for (tool, args) in [
        ("search", json!({ "pattern": "launch" })),
        ("find", json!({ "query": "launch" })),
        ("symbol", json!({ "name": "launch_code" })),
    ] {
        assert!(!scene.call(tool, args).await.text.contains("private"), "{tool}");
    }
    let (_, model) = scene.run(Task::new("Explain the launch"), [json!("No idea.")]).await;
    assert!(!last_message(&model, 0).contains("launch_code"));
}

#[tokio::test]
async fn some_files_need_approval_at_every_level() {
    let git = "[core]\n\thooksPath = tools/hooks\n[include]\n\tpath = ../team.gitconfig\n";
    let scene = Scene::new(&[(".env", "A=1"), (".git/config", git)])
        .settings("permissions = 'full'\n[[rules]]\naction = 'allow'");
    for path in [
        ".envrc",
        ".husky/pre-commit",
        ".mcp.json",
        ".smidge/settings.toml",
        ".env",
        "tools/hooks/pre-push",
        "team.gitconfig",
    ] {
        assert!(
            scene
                .call("write", json!({ "path": path, "content": "x" }))
                .await
                .text
                .contains("needs approval"),
            "{path}"
        );
    }
    assert!(scene.call("read", json!({ "path": ".env" })).await.text.contains("needs approval"));
    assert!(
        scene
            .call("write", json!({ "path": ".git/config", "content": "x" }))
            .await
            .text
            .starts_with("not allowed")
    );
}

#[tokio::test]
async fn secrets_reach_no_request_and_a_marker_reaches_no_file() {
    let scene = Scene::new(&[(".env", &format!("API_KEY={KEY}\nPORT=5432\n")), ("a.txt", "x")]);
    let replies = [
        call("shell", json!({ "command": "cat < .env | tee copy.txt" })),
        call("read", json!({ "path": "copy.txt" })),
        call("search", json!({ "pattern": "API" })),
        call("edit", json!({ "path": ".env", "old": "API_KEY=sk", "new": "" })),
        write("a.txt", smidge_workspace::secrets::MARKER),
        json!("Done."),
    ];
    let (_, model) =
        scene.run(Task::new("Look around").with_attachment(KEY.to_owned()), replies).await;
    assert!(last_message(&model, 1).contains("PORT=5432"));
    assert!(!format!("{:?}{:?}", model.requests(), scene.events).contains(KEY));
    assert_eq!(scene.read("a.txt"), "x");
}

#[tokio::test]
async fn without_a_sandbox_only_the_users_own_command_runs_unasked() {
    let scene = Scene::with_bug().settings("[sandbox]\ntier = 'none'");
    let (outcome, _) = scene
        .run(
            fix_task(),
            [
                call("shell", json!({ "command": "touch x" })),
                write("calc.py", FIXED),
                json!("Done."),
            ],
        )
        .await;
    assert!(outcome.verified && outcome.refused[0].contains("no sandbox"), "{outcome:?}");
    assert_eq!(scene.read("x"), "(missing)");
}

#[tokio::test]
async fn a_package_manager_needs_its_own_approval() {
    let scene = Scene::new(&[]).settings("[[rules]]\naction = 'allow'\ntool = 'shell'");
    assert!(
        scene
            .call("shell", json!({ "command": "pip install six" }))
            .await
            .text
            .contains("uses the network")
    );
}

#[tokio::test]
async fn a_denial_offers_exactly_what_was_denied() {
    let scene = Scene::new(&[]);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let connect = json!({ "command": format!("python3 -c \"import socket; socket.create_connection(('127.0.0.1', {port}))\"") });
    let person = Person::answering([Answer::Always]);
    let toolkit = scene.toolkit().with_approver(person.clone());
    if !toolkit.sandbox().is_sandboxed() {
        return println!("there is no sandbox on this machine");
    }
    assert!(
        call_once(&toolkit, "shell", connect.clone()).await.text.contains("run the command again")
    );
    assert_eq!(person.asked.lock().unwrap()[0].kind, format!("port:{port}"));
    assert!(scene.call("shell", connect).await.ok);
}

#[tokio::test]
async fn a_supervisor_sees_each_action_with_its_thought_and_can_veto_it() {
    let scene = Scene::new(&[("a.txt", "kept")]);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let toolkit = scene.toolkit().with_supervisor({
        let seen = Arc::clone(&seen);
        move |proposal| {
            seen.lock().unwrap().push(format!(
                "{} {} {}",
                proposal.iteration, proposal.call.tool, proposal.thought
            ));
            if proposal.call.tool == "write" { Err("not today".into()) } else { Ok(()) }
        }
    });
    let mut second = write("a.txt", "x");
    second["thinking"] = json!("I will overwrite it.");
    let model = mock([call("list", json!({})), second, json!("Then I stop.")]);
    Agent::new(toolkit, model.clone() as Arc<dyn Model>).run(Task::new("Look around")).await;
    assert_eq!(*seen.lock().unwrap(), ["1 list ", "2 write I will overwrite it."]);
    assert_eq!(
        (last_message(&model, 2), scene.read("a.txt")),
        ("not allowed: not today".into(), "kept".into())
    );
}

#[tokio::test]
async fn a_rule_against_a_tool_that_does_not_exist_is_an_error() {
    let toolkit = Scene::new(&[]).settings("\n[[rules]]\naction = 'deny'\ntool = 'bash'").toolkit();
    let problem = toolkit.begin("test", "").await.err().unwrap();
    assert!(
        problem.cause.contains("settings.toml:2") && problem.hint.contains("shell"),
        "{problem}"
    );
}

#[tokio::test]
async fn a_rule_in_another_letter_case_keeps_its_files_out_of_the_map() {
    let rules = "[[rules]]\naction = 'deny'\ntool = 'Read'\npattern = 'private/*'";
    let scene =
        Scene::new(&[("private/a.py", "def launch_code():\n    return 7\n")]).settings(rules);
    let (_, model) = scene.run(Task::new("Explain the launch"), [json!("No idea.")]).await;
    assert!(!last_message(&model, 0).contains("launch_code"));
}

#[tokio::test]
async fn a_review_changes_nothing() {
    let scene = Scene::with_bug();
    let task = Task::new("review this").with_attachment(BUGGY.to_owned());
    let (outcome, _) = scene.run(task, [write("calc.py", FIXED), json!("It adds.")]).await;
    assert_eq!((outcome.success, scene.read("calc.py")), (true, BUGGY.into()));
    assert!(!scene.run(Task::new("review this"), [json!("Looks fine.")]).await.0.success);
}
