use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use smidge_agent::{Agent, Model, Outcome, Task, Toolkit};
use smidge_protocol::{Answer, Question};
use smidge_tools::{Approver, ToolOutput};

use crate::scene::*;

const INIT: &str =
    "git init -qb main; git config user.name Ada; git config user.email ada@example.test
    git config commit.gpgSign false; git config core.hooksPath \"$PWD/.git/hooks\"";

/// What the user does.
pub(crate) fn sh(folder: &std::path::Path, line: &str) -> String {
    let output = Command::new("sh").args(["-ec", line]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn repository(then: &str) -> Scene {
    let scene = Scene::new(&[("calc.py", BUGGY), ("a", "1\n"), ("b", "1\n"), ("sub/c", "1\n")]);
    sh(&scene.root, &format!("{INIT}; git add .; git commit -qm First; {then}"));
    scene
}

pub(crate) fn toolkit(scene: &Scene) -> Toolkit {
    scene.toolkit().with_registry(smidge_toolsets::registry())
}

/// As `smidge tool` calls it.
async fn git(scene: &Scene, tool: &str, args: Value) -> ToolOutput {
    toolkit(scene).begin("test", "").await.unwrap().direct().call(tool_call(tool, args)).await
}

async fn commit(scene: &Scene, paths: &[&str]) -> ToolOutput {
    git(scene, "git_commit", json!({ "message": "Second", "paths": paths })).await
}

pub(crate) async fn run(
    scene: &Scene,
    request: &str,
    replies: impl IntoIterator<Item = Value>,
) -> Outcome {
    Agent::new(toolkit(scene), mock(replies) as Arc<dyn Model>).run(Task::new(request)).await
}

/// The last commit's subject and files, and then the status.
fn state(scene: &Scene) -> String {
    sh(&scene.root, "git show --format=%s --name-only; git status --short").replace("\n\n", "\n")
}

pub(crate) fn hook(scene: &Scene, name: &str, script: &str) {
    let path = format!(".git/hooks/{name}");
    scene.write(&path, &format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(scene.root.join(path), PermissionsExt::from_mode(0o755)).unwrap();
}

/// Goes on working while the question is open, and then says yes.
struct Busy(PathBuf, &'static str, Mutex<String>);

#[async_trait::async_trait]
impl Approver for Busy {
    async fn ask(&self, question: Question) -> Answer {
        sh(&self.0, self.1);
        *self.2.lock().unwrap() = question.detail;
        Answer::Once
    }
}

async fn commit_a_while(scene: &Scene, meanwhile: &'static str) -> (ToolOutput, String) {
    let person = Arc::new(Busy(scene.root.clone(), meanwhile, Mutex::default()));
    let args = json!({ "message": "Second", "paths": ["a"] });
    let output = call_once(&toolkit(scene).with_approver(person.clone()), "git_commit", args).await;
    (output, person.2.lock().unwrap().clone())
}

#[tokio::test]
async fn status_diff_log_and_blame_are_short_and_keep_secrets() {
    let scene = repository(
        "echo A=old > .env; git add .env; git commit -qm Env; echo A=new > .env
        echo 2 >> a; git add a; echo 3 >> a; rm b; touch new",
    );
    let text = async |tool, args| git(&scene, tool, args).await.text;
    assert_eq!(
        text("git_status", json!({})).await,
        "On branch main.\nmodified .env\nmodified a (partly staged)\ndeleted b\nuntracked new"
    );
    let diff = text("git_diff", json!({})).await;
    assert!(diff.starts_with(".env (+1 -1)\n[its content is not shown]\na (+2 -0)\n@@"), "{diff}");
    assert!(diff.ends_with("-1\nUntracked: new"), "{diff}");
    assert_eq!(
        text("git_diff", json!({ "staged": true })).await,
        "a (+1 -0)\n@@ -1 +1,2 @@\n 1\n+2"
    );
    assert!(!text("git_diff", json!({ "commit": "HEAD" })).await.contains("A=old"));
    assert!(text("git_diff", json!({ "commit": "--output=x" })).await.contains("no revision"));
    assert!(text("git_log", json!({ "path": "a" })).await.ends_with(" Ada: First"));
    assert!(!text("git_log", json!({ "since": "HEAD" })).await.contains("First"));
    assert!(text("git_log", json!({ "until": "v9" })).await.contains("no revision `v9`"));
    let blame = text("git_blame", json!({ "path": "a" })).await;
    assert!(
        blame.starts_with("not committed (lines 2-3)\n") && blame.ends_with("First (lines 1)"),
        "{blame}"
    );
}

#[tokio::test]
async fn a_large_file_leaves_room_for_the_others() {
    let scene = repository("seq 5000 > a; echo last > sub/c");
    let toolkit = toolkit(&scene);
    let ticket = toolkit.begin("test", "").await.unwrap();
    ticket.limit_output(1000);
    let diff = ticket.call(tool_call("git_diff", json!({}))).await.text;
    assert!(diff.len() < 1200 && diff.contains("more lines") && diff.ends_with("+last"), "{diff}");
}

#[tokio::test]
async fn a_commit_holds_the_diff_that_was_shown_and_nothing_else() {
    let scene =
        repository("echo 2 > a; echo staged > b; git add b; echo 'a -diff' > .gitattributes");
    let (output, shown) =
        commit_a_while(&scene, "echo later > a; echo x > sub/c; git add sub").await;
    assert!(output.ok, "{output:?}");
    assert_eq!(shown, "Commit on branch main: Second\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n");
    assert_eq!(sh(&scene.root, "git fsck; git show HEAD:a"), "2\n");
    assert_eq!(state(&scene), "Second\na\n M a\nM  b\nM  sub/c\n?? .gitattributes\n");

    assert!(commit_a_while(&scene, "echo restaged > a; git add a").await.0.ok);
    assert_eq!(sh(&scene.root, "git show HEAD:a :a"), "later\nrestaged\n");
    for meanwhile in ["git commit -qm Mine b", "git switch -qc other"] {
        assert!(commit_a_while(&scene, meanwhile).await.0.text.contains("has moved"));
    }
}

#[tokio::test]
async fn a_commit_that_is_refused_leaves_no_trace() {
    for settings in [
        "permissions = 'ask'",
        "permissions = 'read-only'",
        "[[rules]]\naction = 'deny'\ntool = 'shell'\npattern = 'git commit *'",
        "[[rules]]\naction = 'deny'\ntool = 'git_commit'\npattern = 'a'",
    ] {
        let scene = repository("echo 2 > a").settings(settings);
        let listing = || sh(&scene.root, "find .git -type f | sort | xargs cksum");
        let before = listing();
        assert!(commit(&scene, &[]).await.text.contains("hint: do without it"), "{settings}");
        assert_eq!(listing(), before);
    }
}

#[tokio::test]
async fn secrets_stay_out_and_the_staged_version_can_be_chosen() {
    let scene = repository(
        "echo API_KEY=q8Zr2LwT5vXk91mBq8Zr > .env; cp .env notes; git add .env
        echo 2 > a; git add a; echo 3 > a; ln -s a link; chmod +x b",
    );
    assert!(git(&scene, "git_commit", json!({ "message": "Staged", "staged": true })).await.ok);
    assert_eq!(sh(&scene.root, "git show HEAD:a"), "2\n");
    let text = commit(&scene, &["."]).await.text;
    assert!(
        text.ends_with("Left out: .env (it holds secrets), notes (it gains a secret)"),
        "{text}"
    );
    assert_eq!(state(&scene), "Second\na\nb\nlink\nA  .env\n?? notes\n");
}

#[tokio::test]
async fn unattended_a_commit_needs_the_users_words_for_all_that_it_holds() {
    let all = || call("git_commit", json!({ "message": "Second", "paths": ["."] }));
    let usual = || call("git_commit", json!({ "message": "Second" }));
    let cases = [
        ("Fix calc.py", "calc.py", usual(), None),
        ("Fix calc.py and commit", "calc.py", usual(), Some("calc.py\n M a\n?? new")),
        ("Fix calc.py and commit", "calc.py", all(), None),
        ("Fix it and commit", "a", usual(), None),
        ("Fix it, then commit my changes", "calc.py", all(), None),
        ("Fix it, then commit my changes to the parser", "a", usual(), None),
        ("Fix it, then commit my changes to main", "a", usual(), Some("a\n?? new")),
        ("Fix it, then commit everything except new", "calc.py", all(), None),
        ("Fix it, then commit everything", "calc.py", all(), Some("a\ncalc.py\nnew")),
    ];
    for (request, path, commit, expected) in cases {
        let scene = repository("echo mine > a; touch new");
        let outcome = run(&scene, request, [write(path, FIXED), commit, json!("Done.")]).await;
        assert_eq!(outcome.success, expected.is_some() || !request.contains("commit"), "{request}");
        match expected {
            Some(files) => assert_eq!(state(&scene), format!("Second\n{files}\n"), "{request}"),
            None => assert!(
                state(&scene).starts_with("First") && outcome.refused.len() == 1,
                "{request}"
            ),
        }
    }
}

#[tokio::test]
async fn a_run_that_makes_a_patch_or_a_plan_commits_nothing() {
    for is_plan in [false, true] {
        let mut task = Task::new("commit my changes");
        (task.plan, task.as_patch) = (is_plan, !is_plan);
        let scene = repository("echo 2 > a");
        let model = mock([call("git_commit", json!({ "message": "Second" })), json!("Done.")]);
        Agent::new(toolkit(&scene), model.clone() as Arc<dyn Model>).run(task).await;
        assert!(last_message(&model, 1).starts_with("not allowed"));
        assert!(state(&scene).starts_with("First"));
    }
}

#[tokio::test]
async fn git_runs_none_of_the_programs_that_its_settings_name() {
    let scene = repository(
        r#"printf '#!/bin/sh\ntouch "$0.ran"\n' > ../prog; chmod +x ../prog; prog="$PWD/../prog"
        for name in post-commit post-index-change reference-transaction; do cp ../prog .git/hooks/$name; done
        for key in core.fsmonitor diff.external diff.x.textconv filter.x.clean filter.x.process; do
            git config $key "$prog"
        done
        printf 'a diff=x\nb filter=x\n' > .gitattributes; echo 2 > a; echo 2 > b"#,
    );
    for (tool, args) in [
        ("git_status", json!({})),
        ("git_diff", json!({})),
        ("git_blame", json!({ "path": "a" })),
        ("git_blame", json!({ "path": "b" })),
        ("git_branch", json!({ "name": "wip" })),
    ] {
        assert!(git(&scene, tool, args).await.ok, "{tool}");
    }
    assert!(
        commit(&scene, &[]).await.text.contains("Files: a\nLeft out: b (it needs a git filter")
    );
    assert_eq!(sh(&scene.root, "find .. -name '*.ran'"), "");

    for setting in ["include.path ../shared", "gpg.program ./a"] {
        let scene =
            repository(&format!("echo '[core]x' > shared; git config {setting}; echo 2 > a"));
        assert!(commit(&scene, &[]).await.text.contains("which commands can change"), "{setting}");
    }
}

#[tokio::test]
async fn hooks_see_the_commit_and_can_stop_it_but_not_alter_it_unseen() {
    let scene = repository("echo 2 > a; echo 2 > b; git add b");
    hook(&scene, "pre-commit", "git diff --cached --name-only; exit 1");
    assert!(commit(&scene, &["a"]).await.text.starts_with("a\n[exit status 1]\nnot committed"));
    hook(&scene, "pre-commit", "echo 3 >> a; git add a");
    assert!(commit(&scene, &["a"]).await.text.contains("changed what the commit would hold"));

    hook(&scene, "pre-commit", "touch .git/planted; true");
    hook(&scene, "commit-msg", "printf '\\nChecked: yes\\n' >> \"$1\"");
    let output = commit(&scene, &["a"]).await;
    assert!(output.ok, "{output:?}");
    assert_eq!(sh(&scene.root, "git log -1 --format=%B"), "Second\n\nChecked: yes\n\n");
    assert_eq!(scene.read(".git/planted"), "(missing)");
}

#[tokio::test]
async fn a_subfolder_of_a_linked_worktree_sees_and_commits_only_itself() {
    let mut scene =
        repository("git worktree add -q ../linked; cd ../linked; echo 2 | tee a > sub/c");
    hook(&scene, "pre-commit", "test -f calc.py && git diff --cached --name-only | grep -qx sub/c");
    scene.root = scene.root.with_file_name("linked/sub");
    assert_eq!(git(&scene, "git_status", json!({})).await.text, "On branch linked.\nmodified c");
    assert!(git(&scene, "git_diff", json!({})).await.text.starts_with("c (+1 -1)"));
    assert!(commit(&scene, &["../a"]).await.text.contains("outside"));
    let output = commit(&scene, &[]).await;
    assert!(output.ok, "{output:?}");
    assert_eq!(state(&scene), "Second\nsub/c\n M ../a\n");
}

#[tokio::test]
async fn a_first_commit_works_and_a_merge_is_left_to_the_user() {
    let scene = Scene::new(&[("a", "1\n")]);
    assert!(git(&scene, "git_status", json!({})).await.text.contains("no git repository"));
    sh(&scene.root, INIT);
    assert_eq!(git(&scene, "git_log", json!({})).await.text, "There is no commit yet.");
    assert!(git(&scene, "git_branch", json!({ "name": "trunk" })).await.ok);
    assert!(commit(&scene, &[]).await.text.contains("a (untracked, and not named)"));
    assert!(commit(&scene, &["a"]).await.text.contains("on branch trunk: Second"));

    sh(
        &scene.root,
        "git switch -qc side; echo 2 > a; git commit -qam Side; git switch -q trunk
        echo 3 > a; git commit -qam Trunk; git merge side || true",
    );
    let status = git(&scene, "git_status", json!({})).await.text;
    assert_eq!(status, "On branch trunk. A merge is in progress.\nconflict a");
    sh(&scene.root, "git add a");
    assert!(commit(&scene, &["a"]).await.text.contains("a merge is in progress"));
}

#[tokio::test]
async fn guided_mode_answers_from_git_and_commits_with_a_drafted_message() {
    let scene = repository("echo 2 > a; touch new").settings("mode = 'guided'");
    assert!(run(&scene, "What changed?", []).await.summary.starts_with("a (+1 -1)"));
    let blame = run(&scene, "who changed double?", []).await.summary;
    assert!(blame.starts_with("calc.py, lines 1-2:") && blame.contains("Ada: First"), "{blame}");

    let reply = json!("Here it is:\n\"Raise a to 2.\"");
    let outcome = run(&scene, "commit my changes to a new branch fix/a", [reply]).await;
    assert!(outcome.success && outcome.usage.output_tokens > 0, "{outcome:?}");
    assert_eq!(state(&scene), "Raise a to 2\na\n?? new\n");
    assert!(run(&scene, "list branches", []).await.summary.starts_with("* fix/a "));
    assert!(run(&scene, "create a branch main", []).await.summary.contains("exists"));

    scene.write("b", "mine");
    assert!(
        run(&scene, "commit my changes to main", []).await.summary.contains("`git switch` first")
    );
    let outcome = run(&scene, "Fix calc.py and commit it as \"Multiply\"", [code(FIXED)]).await;
    assert_eq!(state(&scene), "Multiply\ncalc.py\n M b\n?? new\n", "{outcome:?}");
}

#[tokio::test]
async fn a_commit_waits_for_the_tests_and_must_hold_the_final_work() {
    let commit = || call("use", json!({ "tool": "git_commit", "args": { "message": "Second" } }));
    let tested = async |scene: &Scene, request: &str, replies: Vec<Value>| {
        let task = Task::new(request).with_test("grep -q '[*]' calc.py");
        Agent::new(toolkit(scene), mock(replies) as Arc<dyn Model>).run(task).await
    };
    let wrong = write("calc.py", "def double(x):\n    return 0\n");
    let scene = repository("");
    let replies = vec![wrong, commit(), write("calc.py", FIXED), json!("Done.")];
    let outcome = tested(&scene, "Fix the failing test and commit", replies).await;
    assert!(!outcome.success && state(&scene).starts_with("First"), "{outcome:?}");

    let scene = repository("");
    let replies = vec![write("calc.py", FIXED), commit(), write("a", "2\n"), json!("Done.")];
    let outcome = tested(&scene, "Fix the failing test and commit", replies).await;
    assert!(!outcome.success && outcome.summary.contains("after the commit"), "{outcome:?}");

    let scene = repository("echo 2 > a").settings("mode = 'guided'");
    let request = "Commit my changes if the tests pass";
    assert!(run(&scene, request, [json!("Second")]).await.summary.contains("--test"));
    assert!(!tested(&scene, request, vec![code(FIXED)]).await.success);
    assert!(state(&scene).starts_with("First") && scene.read("calc.py") == BUGGY);
}

#[tokio::test]
async fn revisions_in_a_request_bound_the_log_and_their_digits_are_no_count() {
    let scene = repository("git tag v0.1; for name in Second Third Fourth; do git commit -qm $name --allow-empty; git tag v1.$name; done").settings("mode = 'guided'");
    for (request, wanted) in [
        ("list the commits between v0.1 and v1.Third", ["Third", "Second"]),
        ("list the last 2 commits", ["Fourth", "Third"]),
        ("list the commits since v1.Second", ["Fourth", "Third"]),
    ] {
        let sides = [side("toolset", "git"), side("git", "log")];
        let log = run(&scene, request, sides).await.summary;
        let subjects: Vec<_> =
            log.lines().filter_map(|it| Some(it.split_once("Ada: ")?.1)).collect();
        assert_eq!(subjects, wanted, "{log}");
    }
}
