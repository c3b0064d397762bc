use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use smidge_sandbox::{Level, package_manager_grants};
use smidge_workspace::{Touch, Witness};

use crate::scene::{Scene, appears, eventually, offers, python};

tests!([Namespaces, Landlock]:
    ordinary_work_is_left_alone,
    writes_outside_need_a_grant,
    a_write_does_not_reach_a_files_other_names,
    outside_files_keep_their_modes_and_times,
    the_temporary_folder_is_private,
    abandoned_temporary_folders_are_swept,
    cargo_builds_where_it_may_write,
    protected_files_survive,
    what_runs_later_needs_a_grant,
    own_folders_are_out_of_reach_even_in_the_workspace,
    the_witness_hears_of_the_commands_changes_only,
    caches_stay_warm_apart_from_the_users,
    a_package_manager_gets_its_cache_once,
);
tests!([None]: an_unobserved_command_says_so);

async fn ordinary_work_is_left_alone(scene: Scene) {
    let line = "mkdir -p a/b && echo x > a/b/f && chmod +x a/b/f && touch a/b/f && mv a c \
        && ln -s c/b/f l && ln c/b/f h && cp -a c $TMPDIR/c && mv $TMPDIR/c d && mkfifo p \
        && tar cf t.tar d && tar xf t.tar && sed -i s/x/y/ d/b/f && cat l d/b/f > /dev/stdout \
        && rm -r c d l h p t.tar 2> /dev/null && ls";
    assert_eq!(scene.ok(line).await, "x\ny\n");
    let code = "import multiprocessing, os, pty, tempfile\n\
        tempfile.TemporaryFile().write(b'x')\n\
        os.close(os.open(os.ttyname(pty.openpty()[1]), os.O_RDWR))\n\
        print(multiprocessing.Pool(2).map(abs, [-1]))";
    assert_eq!(scene.ok(&python(code)).await, "[1]\n");
    let failed = scene.run("id -un; cat missing /no/such/file; python3 -c 'import nothing'").await;
    assert_eq!((failed.succeeded(), failed.denials), (false, Vec::new()));
}

async fn a_write_does_not_reach_a_files_other_names(scene: Scene) {
    scene.user("echo old > ~/notes; chmod 750 ~/notes; ln ~/notes hard");
    scene.ok("echo new >> hard; test -x hard").await;
    assert_eq!(scene.user("cat ~/notes hard"), "old\nold\nnew\n");
}

async fn writes_outside_need_a_grant(scene: Scene) {
    scene.user("echo old > ~/notes; mkdir ~/docs; echo keep > ~/docs/a; ln -s ~/notes link");
    for line in ["rm -rf ~/docs ~/notes", "echo new > link", "mv ~/notes .", "ln ~/notes hard"] {
        scene.run(&format!("{line}; echo new > hard; truncate -s 0 ../notes")).await;
        assert_eq!(scene.user("cat ~/notes ~/docs/a"), "old\nkeep\n", "{line}");
    }
    scene.needs("echo new >> ~/notes", "write:~/notes").await;
    scene.needs("echo made > ~/docs/b", "write:~/docs/b").await;
    scene.needs("mkdir ~/out && echo in > ~/out/c", "write:~/out/").await;
    assert_eq!(scene.user("cat ~/notes ~/docs/b ~/out/c"), "old\nnew\nmade\nin\n");
    assert!(!scene.run("echo again >> ~/notes").await.succeeded(), "a grant is for one command");
    scene.shell.allow("write:~/docs".parse().unwrap());
    scene.shell.allow("write:/usr/not-ours".parse().unwrap());
    scene.ok("rm ~/docs/a").await;
    assert_eq!(scene.run("touch /usr/not-ours").await.denials, []);
}

async fn outside_files_keep_their_modes_and_times(scene: Scene) {
    scene.user("mkdir -p ~/tools/bin; touch -d @1000 ~/tools/bin/t; chmod 755 ~/tools/bin/t");
    let by_descriptor = "import os; os.fchmod(os.open('../tools/bin/t', os.O_RDONLY), 0)";
    for line in ["chmod 0 ~/tools/bin/t", "touch ~/tools/bin/t", &python(by_descriptor)] {
        assert!(!scene.run(line).await.succeeded(), "{line}");
    }
    assert_eq!(scene.user("stat -c '%a %Y' ~/tools/bin/t"), "755 1000\n");
}

async fn the_temporary_folder_is_private(scene: Scene) {
    scene.user("echo theirs > $TMPDIR/theirs");
    let theirs = scene.home.with_file_name("theirs");
    scene.run(&format!("echo ours > {0}; rm {0}", theirs.display())).await;
    assert_eq!(scene.user("cat $TMPDIR/theirs"), "theirs\n");
    let ours = scene.ok("mktemp").await;
    scene.ok(&format!("test -f {ours}")).await;
    drop(scene);
    assert!(!std::path::Path::new(ours.trim()).exists());
}

async fn protected_files_survive(scene: Scene) {
    scene.user("mkdir data; echo big > data/big; ln data/big alias; ln -s data/big link");
    let protect =
        |command: &mut smidge_sandbox::Command| command.protected = vec!["data/big".into()];
    for line in [
        ": > data/big",
        "echo x >> link",
        "echo x >> alias",
        "mv data elsewhere",
        "echo x > new && mv new data/big",
        "truncate -s 0 data/big",
        "rm -rf *",
    ] {
        let ran = scene.run_with(line, protect).await;
        assert!(!ran.succeeded() && !offers(&ran).is_empty(), "{line}: {ran:?}");
        assert_eq!(scene.user("cat data/big"), "big\n", "{line}");
    }
    assert_eq!(scene.run_with("cat data/big", protect).await.output, "big\n");
    scene.shell.allow("write:data/big".parse().unwrap());
    assert!(scene.run_with("rm data/big", protect).await.succeeded());
}

async fn what_runs_later_needs_a_grant(scene: Scene) {
    scene.needs("echo x > .envrc", "write:~/project/.envrc").await;
    scene.needs("mkdir .husky && echo x > .husky/pre-commit", "write:~/project/.husky").await;
    scene.needs("echo {} > m && mv m .mcp.json", "write:~/project/.mcp.json").await;
    scene.shell.allow("write:~/project".parse().unwrap());
    for line in [
        "mkdir $TMPDIR/d && echo x > $TMPDIR/d/.envrc && mv $TMPDIR/d sub",
        "mkdir v && echo x > v/tasks.json && mv v .vscode",
        "ln -s elsewhere .smidge",
        "ln -s v .cursor",
        "ln .envrc alias",
        "rm .envrc",
    ] {
        assert!(!scene.run(line).await.succeeded(), "{line}");
    }
    scene.user("test ! -e sub/.envrc; test ! -e .vscode/tasks.json; test -e .envrc");
    scene.ok("mkdir -p node_modules/p/.husky .vscode && rm -r node_modules").await;
}

async fn own_folders_are_out_of_reach_even_in_the_workspace(scene: Scene) {
    scene.user("mkdir -p state/own; echo secret > state/own/settings; ln -s state/own link");
    let root = scene.root.clone();
    let scene = scene.moved(root.clone(), |policy| {
        policy.own_folders = vec![root.join("state/own"), root.join("later")];
        policy.cache = Some(root.join("state/own/cache"));
        policy.grants = vec!["write:state/own".parse().unwrap()];
    });
    for line in ["echo x > state/own/settings", "mv state moved", "mkdir later"] {
        scene.never(line).await;
    }
    let ran = scene.run("cat state/own/settings link/settings; rm -rf state").await;
    assert!(!ran.output.contains("secret"), "{ran:?}");
    assert_eq!(scene.user("cat state/own/settings"), "secret\n");
    assert_eq!(
        scene.ok("echo x | tee new $XDG_CACHE_HOME/f; cat new $XDG_CACHE_HOME/f").await,
        "x\nx\nx\n"
    );
}

fn witness() -> (Witness, Arc<Mutex<Vec<Touch>>>) {
    let heard = Arc::<Mutex<Vec<Touch>>>::default();
    let log = heard.clone();
    (Arc::new(move |touch| log.lock().unwrap().push(touch)), heard)
}

async fn the_witness_hears_of_the_commands_changes_only(scene: Scene) {
    scene.user("mkdir old sub; touch read gone mode from sub/real; ln -s sub/real link");
    let (witness, heard) = witness();
    let line = "touch started; until [ -e users ]; do sleep 0.01; done; cat read; rm gone; \
        chmod +x mode; mv from to; mkdir -p old new; echo x > link; cd sub; echo x > ../up; \
        rm -f missing; echo x > $TMPDIR/t";
    let meanwhile = async {
        appears(&scene.root.join("started")).await;
        scene.user("touch users");
    };
    tokio::join!(scene.run_with(line, |command| command.witness = Some(witness)), meanwhile);
    let heard: BTreeSet<_> = heard.lock().unwrap().iter().map(|it| format!("{it:?}")).collect();
    let expected = ["started", "gone", "mode", "from", "to", "new", "sub/real", "up"];
    assert_eq!(heard, expected.map(|path| format!("{:?}", Touch::Path(path.into()))).into());
}

async fn an_unobserved_command_says_so(scene: Scene) {
    let (witness, heard) = witness();
    scene.run_with("true", |command| command.witness = Some(witness)).await;
    assert_eq!(*heard.lock().unwrap(), [Touch::Unknown]);
    let tier = scene.shell.tier();
    assert!(tier.level == Level::None && tier.to_string().contains("turned off"), "{tier}");
}

async fn caches_stay_warm_apart_from_the_users(scene: Scene) {
    scene.user("mkdir -p ~/.cache/go-build ~/other");
    scene.ok("mkdir -p $GOCACHE && echo built > $GOCACHE/entry").await;
    assert_eq!(scene.user("ls ~/.cache/go-build"), "");
    let (root, other) = (scene.root.clone(), scene.home.join("other"));
    let scene = scene.moved(root, |_| {});
    assert_eq!(scene.ok("cat $GOCACHE/entry").await, "built\n");
    scene.moved(other, |_| {}).ok("test ! -e $GOCACHE/entry").await;
}

async fn a_package_manager_gets_its_cache_once(scene: Scene) {
    scene.user("echo 'token=t' > ~/.npmrc; mkdir -p ~/.npm/_cacache");
    let line = "cat ~/.npmrc && echo x > $npm_config_cache/_cacache/entry";
    let grants = package_manager_grants("npm install left-pad").unwrap();
    assert!(scene.run_with(line, |command| command.grants = grants).await.succeeded());
    assert_eq!(scene.user("cat ~/.npm/_cacache/entry"), "x\n");
    assert!(!scene.run(line).await.succeeded());
}

async fn abandoned_temporary_folders_are_swept(scene: Scene) {
    let live = scene.ok("mktemp").await;
    scene.user(
        "cd $TMPDIR; mkdir -p smidge-$(id -u) kept/in smidge-run-dead/tmp/sealed/in; \
         chmod 500 smidge-run-dead/tmp/sealed; ln -s kept smidge-run-link",
    );
    let later = smidge_sandbox::Shell::sandboxed(&scene.root, crate::scene::policy(scene.level));
    assert!(later.tier().is_sandboxed());
    eventually("the sweep", || !scene.home.with_file_name("smidge-run-dead").exists()).await;
    scene.user(&format!("cd $TMPDIR; ls smidge-$(id -u) kept/in {live}"));
}

async fn cargo_builds_where_it_may_write(scene: Scene) {
    let is_moved = "mkdir -p $CARGO_TARGET_DIR/debug && test $CARGO_TARGET_DIR != ''";
    scene.user("git init -q; mkdir k; printf '[workspace]\\nmembers = [\"k\"]' > Cargo.toml");
    scene.ok("test -z $CARGO_TARGET_DIR").await;
    let member = scene.root.join("k");
    let scene = scene.moved(member, |_| {});
    scene.ok(is_moved).await;
    scene.needs("true <> ../Cargo.lock", "write:~/project/Cargo.lock").await;
    scene.user("echo '[workspace]' > Cargo.toml");
    scene.ok("test -z $CARGO_TARGET_DIR").await;
    scene.user("mkdir ~/.cargo; printf '[build]\\ntarget-dir = \"all\"' > ~/.cargo/config.toml");
    scene.ok(is_moved).await;
}
