//! Everyday git from the shell tool, and undoing it.

use serde_json::json;
use smidge_protocol::Answer;
use smidge_tools::ToolOutput;
use smidge_workspace::history::Which;

use crate::git::{hook, repository, run, sh, toolkit};
use crate::scene::*;

/// `main` and `other` have each changed `a`, and the user has a stash and a staged file.
const FORKED: &str =
    "git switch -qc other; echo other > a; echo new > d; git add .; git commit -qm Other
    git switch -q main; echo main > a; git commit -qam Main; echo kept > b; git stash -q";

async fn shell(scene: &Scene, command: &str) -> ToolOutput {
    call_once(&toolkit(scene), "shell", json!({ "command": command })).await
}

fn everything(scene: &Scene) -> String {
    let line = "git status; git for-each-ref; git stash list; git ls-files -s; git diff; git fsck --no-dangling
        git bisect log 2>&1 || true";
    sh(&scene.root, line)
}

#[tokio::test]
async fn each_everyday_command_works_and_is_undone_and_redone() {
    for line in [
        "echo 2 > b && git add b",
        "git mv b c && git rm -q sub/c",
        "git restore --source other --staged --worktree a",
        "git stash pop",
        "echo 2 > e; git stash -u; git stash drop 'stash@{1}'",
        "git switch other",
        "git checkout -q -b third HEAD~ && git branch -D other && git tag v1",
        "! git merge other",
        "git merge other; echo both > a && git add a && git commit --no-edit",
        "! git rebase other",
        "git rebase other || { echo both > a; git add a; }; git rebase --continue",
        "git bisect start main main~ || true; git bisect start other main~",
        "git reset --hard HEAD~",
    ] {
        let scene = repository(FORKED);
        let before = everything(&scene);
        let output = shell(&scene, line).await;
        // To delete a branch, git also tries its settings.
        assert!(
            output.ok && output.text.contains("denied") == line.contains("-D"),
            "{line}: {output:?}"
        );
        let after = everything(&scene);
        assert_ne!(before, after, "{line}");
        for (which, state) in [(Which::Latest, before), (Which::Redo, after)] {
            let undone = toolkit(&scene).undo(which, false).await.unwrap();
            assert_eq!((undone.report.conflicts, everything(&scene)), (vec![], state), "{line}");
        }
    }
}

#[tokio::test]
async fn undo_leaves_a_repository_in_which_the_user_has_gone_on() {
    let scene = repository(FORKED);
    assert!(shell(&scene, "git merge -X ours other").await.ok);
    assert_eq!(
        sh(&scene.root, "git log -1 --format=%an; git commit -q --allow-empty -m Mine"),
        "Ada\n"
    );
    let undone = toolkit(&scene).undo(Which::Latest, false).await.unwrap();
    assert_eq!(undone.conflicts().next().unwrap().0, ".git");
    assert_eq!(sh(&scene.root, "git log -1 --format=%s"), "Mine\n");
}

#[tokio::test]
async fn hooks_settings_and_objects_stay_as_they_are() {
    let scene = repository("git worktree add -q ../linked");
    let guarded = "cat .git/config; ls .git/hooks .git/info; git cat-file --batch-all-objects --batch | cksum";
    let before = sh(&scene.root, guarded);
    for harm in [
        "git config alias.a b",
        "echo x > .git/hooks/post-merge",
        "echo x > .git/info/attributes",
        "echo x > .git/objects/info/alternates",
        "echo x > .git/commondir",
        "rm -rf .git/objects",
        "mv .git/objects .git/refs/objects",
        "for it in .git/objects/??/*; do chmod +w $it && : > $it; done",
    ] {
        let output = shell(&scene, &format!("git add a && {harm}")).await;
        assert!(!output.ok && output.text.contains("denied"), "{harm}: {output:?}");
    }
    assert!(!shell(&scene, "rm .git/index").await.ok);
    assert_eq!(sh(&scene.root, guarded), before);
}

#[tokio::test]
async fn a_linked_worktree_is_worked_in_and_undone() {
    let mut scene = repository(&format!("{FORKED}; git worktree add -q ../linked"));
    scene.root.set_file_name("linked");
    let before = everything(&scene);
    let output = shell(&scene, "git merge -X theirs other").await;
    assert!(output.ok && scene.read("a") == "other\n", "{output:?}");
    toolkit(&scene).undo(Which::Latest, false).await.unwrap();
    assert_eq!(everything(&scene), before);
}

#[tokio::test]
async fn a_commit_in_the_shell_needs_the_users_words_and_takes_no_secret() {
    let command = "cd sub && echo 2 > c && git add -A .. && git commit -q -m \"$(cat <<'E'\nSet c\n\nIt's `2`.\nE\n)\" && pwd";
    for (request, message) in
        [("Change c and commit", "Set c\n\nIt's `2`.\n\n"), ("Change c", "First\n\n")]
    {
        let scene = repository("echo TOKEN=abcdef123456 > .env");
        run(&scene, request, [call("shell", json!({ "command": command })), "Done.".into()]).await;
        assert_eq!(sh(&scene.root, "git log -1 --format=%B"), message);
        assert_eq!(sh(&scene.root, "git ls-files .env"), "");
        toolkit(&scene).undo(Which::Latest, false).await.unwrap();
        assert_eq!(sh(&scene.root, "git log --format=%s; git status --short"), "First\n?? .env\n");
    }
    let scene = repository("echo 2 > a");
    assert!(!shell(&scene, "git add a | (git commit -m Sly)").await.ok);
    assert_eq!(sh(&scene.root, "git log --format=%s"), "First\n");
}

#[tokio::test]
async fn what_a_hook_formats_is_committed() {
    let scene = repository("echo ugly > a; git add a");
    hook(
        &scene,
        "pre-commit",
        "git stash store $(git stash create) && echo neat > a && git add a && git stash drop",
    );
    let commit = tool_call("shell", json!({ "command": "git commit -m Second" }));
    let output = toolkit(&scene).begin("test", "").await.unwrap().direct().call(commit).await;
    assert_eq!(
        sh(&scene.root, "git show HEAD:a; git status -s; git stash list"),
        "neat\n",
        "{output:?}"
    );
}

#[tokio::test]
async fn a_push_is_asked_about_each_time_whatever_the_permissions() {
    for permissions in ["workspace", "full"] {
        let scene = repository("git init -q --bare ../remote; git remote add origin ../remote");
        let scene = scene.settings(&format!("permissions = '{permissions}'"));
        let person =
            Person::answering([Answer::No { reason: String::new() }, Answer::Always, Answer::Once]);
        let toolkit = toolkit(&scene).with_approver(person.clone());
        for is_pushed in [false, true, true] {
            let output = call_once(
                &toolkit,
                "shell",
                json!({ "command": "git status && timeout 9 git push origin main" }),
            )
            .await;
            assert_eq!(
                (output.ok, sh(&scene.root, "git ls-remote origin").is_empty()),
                (is_pushed, !is_pushed)
            );
        }
        assert_eq!(person.asked.lock().unwrap().len(), 3);
    }
}

#[tokio::test]
async fn a_submodules_changes_are_in_the_status_and_the_diff() {
    let add =
        "git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib third
        git commit -qm Third; echo 2 > third/a";
    let scene = repository(add);
    for (tool, args, told) in [
        ("git_status", json!({}), "modified third/a, in a submodule"),
        ("git_diff", json!({}), "third/a (+1 -1)\n@@ -1 +1 @@\n-1\n+2"),
        ("git_diff", json!({ "path": "third/a" }), "third/a (+1 -1)"),
        ("git_diff", json!({ "path": "sub" }), "No changes."),
    ] {
        let output = call_once(&toolkit(&scene), tool, args).await;
        assert!(output.text.contains(told), "{output:?}");
    }
}

#[tokio::test]
async fn a_merge_is_not_finished_with_a_secret() {
    for (secret, finish) in [
        ("echo A=abcdef123456 > .env; git add .env", "git commit -m Both"),
        ("echo 'KEY = \"sk-Zq81xLm4Pw7Tb2Vn9Rc5Yd3Hf6Jk0Sa\"' > key.py", "git merge --continue"),
    ] {
        let scene = repository(&format!("{FORKED}; git merge -q other || echo both > a; {secret}"));
        let output = shell(&scene, &format!("git add -A && {finish}")).await;
        assert!(output.text.contains("is staged with a secret"), "{output:?}");
        assert_eq!(sh(&scene.root, "git log -1 --format=%s"), "Main\n");
    }
}

#[tokio::test]
async fn a_switch_that_cannot_be_undone_keeps_its_files() {
    let scene = repository(FORKED);
    shell(&scene, "git switch other").await;
    sh(&scene.root, "git commit -q --allow-empty -m Mine");
    let undone = toolkit(&scene).undo(Which::Latest, false).await.unwrap();
    assert_eq!((undone.report.restored, sh(&scene.root, "git status -s")), (vec![], String::new()));
}

#[tokio::test]
async fn a_staged_file_is_committed_as_it_is_formatted() {
    let scene = repository("true").settings("formatter = 'tr x y'");
    let command = "echo x >> calc.py && git --no-pager commit -am Second";
    let outcome = run(
        &scene,
        "Change calc.py and commit",
        [call("shell", json!({ "command": command })), "Done.".into()],
    )
    .await;
    assert!(outcome.summary.contains("Changed in git: index, refs/heads/main"), "{outcome:?}");
    assert_eq!(sh(&scene.root, "git show HEAD:calc.py | tail -1; git status -s"), "y\n");
}

#[tokio::test]
async fn a_later_request_commits_the_conversations_work_but_not_the_users() {
    for (meanwhile, subject) in [("true", "Second\n"), ("echo mine >> a", "First\n")] {
        let scene = repository("true");
        let commit = call("shell", json!({ "command": "git commit -am Second" }));
        let edit = call("edit", json!({ "path": "a", "old": "2", "new": "3" }));
        let append = call("shell", json!({ "command": "echo 2 >> a" }));
        let replies = [
            call("read", json!({ "path": "a" })),
            append,
            edit,
            "Done.".into(),
            side("commit_scope", "work"),
            commit,
            "Done.".into(),
        ];
        let session = smidge_session::Store::new(scene.root.with_file_name("sessions"))
            .create(&scene.root)
            .unwrap();
        let mut agent = smidge_agent::Agent::new(
            toolkit(&scene),
            mock(replies) as std::sync::Arc<dyn smidge_agent::Model>,
        )
        .with_session(session);
        agent.run(smidge_agent::Task::new("Change a")).await;
        assert_eq!(scene.read("a"), "1\n3\n");
        sh(&scene.root, meanwhile);
        agent.run(smidge_agent::Task::new("commit it")).await;
        assert_eq!(sh(&scene.root, "git log -1 --format=%s"), subject);
    }
}
