use crate::scene::{Scene, appears};

tests!([Namespaces, Landlock]:
    history_can_be_read_and_never_changed,
    a_nested_repository_cannot_be_moved,
    a_package_sees_its_monorepo,
    a_worktree_keeps_its_repository_safe,
    a_commit_made_meanwhile_stays,
    hooks_cannot_be_changed_by_another_name,
    a_repository_of_dotfiles_stays_hidden,
);

const INIT: &str = "git init -q -b main; echo one > file; git add .; git commit -qm first";
const READING: &str = "git status --short && git diff --stat && git log --format=%s";
const STATE: &str = "cd $(git rev-parse --git-common-dir); find . -type f | sort | xargs cksum";

async fn history_can_be_read_and_never_changed(scene: Scene) {
    scene.user(INIT);
    scene.user("git config --global user.name User; git init -q vendored; touch -d @1 file");
    let before = scene.user(STATE);
    assert!(scene.ok(READING).await.ends_with("first\n"));
    scene.shell.allow("write:.git".parse().unwrap());
    for line in [
        "git commit --allow-empty -m second",
        "git branch other",
        "echo two > file; git stash",
        "git config core.pager evil",
        "echo evil > .git/hooks/pre-commit",
        "ln -s .git/hooks h && echo evil > h/pre-commit",
        "mv .git moved",
        "chmod -R 0 .git",
        "rm -rf vendored",
        "rm -rf .git",
        "find . -delete",
    ] {
        scene.never(line).await;
        assert_eq!(scene.user(STATE), before, "{line}");
    }
    scene.user("test -f vendored/.git/HEAD");
    scene.ok("cd $TMPDIR && git init -q -b main r && git -C r commit -q --allow-empty -m m").await;
}

async fn a_package_sees_its_monorepo(scene: Scene) {
    scene.user("mkdir -p packages/a; touch packages/a/f");
    scene.user(INIT);
    let package = scene.root.join("packages/a");
    let scene = scene.moved(package, |_| {});
    assert_eq!(
        scene.ok(&format!("cat ../../file; touch new; {READING}")).await,
        "one\n?? new\nfirst\n"
    );
    scene.never("rm -rf ../../.git").await;
    scene.needs("echo two >> ../../file", "write:~/project/file").await;
}

async fn a_worktree_keeps_its_repository_safe(scene: Scene) {
    scene.user(INIT);
    scene.user("git worktree add -q ../tree; echo private > untracked");
    let tree = scene.home.join("tree");
    let scene = scene.moved(tree, |_| {});
    let before = scene.user(STATE);
    assert_eq!(scene.ok(READING).await, "first\n");
    for line in ["git commit --allow-empty -m second", "echo 'gitdir: x' > .git", "rm .git"] {
        scene.never(line).await;
    }
    assert_eq!(scene.user(STATE), before);
    scene.needs("cat ../project/untracked", "read:~/project/untracked").await;
}

async fn a_commit_made_meanwhile_stays(scene: Scene) {
    scene.user(INIT);
    let meanwhile = async {
        appears(&scene.root.join("tried")).await;
        scene.user("git commit -q --allow-empty -m mine; git config a.b mine; touch done");
    };
    let line = "rm -rf .git; touch tried; until [ -e done ]; do sleep 0.01; done";
    tokio::join!(scene.run(line), meanwhile);
    assert_eq!(scene.user("git log --format=%s; git config a.b"), "mine\nfirst\nmine\n");
}

async fn hooks_cannot_be_changed_by_another_name(scene: Scene) {
    scene.user(INIT);
    scene.user(
        "echo good > soft; ln -s ../../soft .git/hooks/pre-push; echo good > .git/hooks/pre-commit; \
         ln .git/hooks/pre-commit hook; ln .git/refs/heads/main ref; mkdir checks; \
         git config core.hooksPath checks; ln .git/config config",
    );
    let before = scene.user(STATE);
    scene.ok("echo evil | tee -a hook config ref").await;
    assert_eq!(scene.user(STATE), before);
    scene.needs("echo evil > soft", "write:~/project/soft").await;
    scene.needs("echo evil > checks/pre-commit", "write:~/project/checks/pre-commit").await;
}

async fn a_repository_of_dotfiles_stays_hidden(scene: Scene) {
    scene.user(&format!("cd; echo private > diary; {INIT}"));
    let ran = scene.run("cat ../diary; git show HEAD:diary").await;
    assert!(!ran.output.contains("private"), "{ran:?}");
}

async fn a_nested_repository_cannot_be_moved(scene: Scene) {
    scene.user("git init -q dep; git init -q a/b/c; mkdir sub; touch dep/f sub/.git");
    for line in ["mv dep dep2", "mv a z", "mv a/b b", "mv sub bus", "mv dep $TMPDIR"] {
        scene.never(line).await;
    }
    scene.user("ls dep/f dep/.git a/b/c/.git sub/.git");
    scene
        .ok("mkdir p; ln -s ../dep p/link; mv p q; mv q a; cd $TMPDIR; git init -q r; mv r s")
        .await;
}
