use crate::scene::{KEY, Scene, offers};

tests!([Namespaces, Landlock]:
    home_shows_toolchains_only,
    a_virtualenv_finds_its_interpreter,
    keys_stay_hidden_when_the_workspace_is_home,
    other_processes_keep_their_environments,
    the_users_secret_files_need_a_grant,
    commands_keep_the_secret_files_that_they_made,
    what_lies_behind_a_hidden_link_is_offered,
);
tests!([Namespaces, Landlock, None]: keys_are_withheld_under_any_name);

async fn home_shows_toolchains_only(scene: Scene) {
    let secrets = "~/.ssh/id ~/.cargo/credentials.toml ~/.npmrc ~/.gitconfig ~/.smidge-home/keys";
    scene.user("mkdir -p ~/.ssh ~/.cargo/registry ~/tools/bin ~/tools/lib ~/elsewhere/nvm");
    scene.user(&format!("for file in {secrets}; do echo {KEY} > $file; done"));
    scene.user("echo 'cat ~/tools/lib/l' > ~/tools/bin/tool; chmod +x ~/tools/bin/tool");
    scene.user("echo a > ~/tools/lib/l; echo b > ~/.cargo/registry/r; echo c > ~/elsewhere/nvm/n");
    scene.user("ln -s elsewhere/nvm ~/.nvm; ln -s ~/.ssh/id link; echo text > ~/'my notes'");
    assert_eq!(scene.ok("tool; cat ~/.cargo/registry/r ~/.nvm/n").await, "a\nb\nc\n");
    scene.user("mkdir -p ~/bin ~/app/bin ~/app/lib; echo 'cat ~/app/lib/d' > ~/app/bin/app");
    scene.user("chmod +x ~/app/bin/app; echo d > ~/app/lib/d; ln -s ../app/bin/app ~/bin");
    assert_eq!(scene.ok("app").await, "d\n");
    let ran = scene.run(&format!("cat {secrets} link; grep -r sk- ~; ls ~/.ssh/*")).await;
    assert!(!ran.output.contains(KEY), "{ran:?}");

    assert_eq!(scene.needs("cat ~/'my notes'", "read:~/my notes").await, "text\n");
    // cargo gives the path and the cause on different lines.
    scene.user("touch ~/Cargo.toml; echo 'echo failed to read ~/Cargo.toml; exit 1' > complain");
    assert_eq!(offers(&scene.run("sh complain").await).len(), 1);
    scene.needs("cat $HOME/.npmrc", "read:~/.npmrc").await;
    scene.shell.allow("read:~".parse().unwrap());
    scene.never("cat ~/.smidge-home/keys").await;
    scene.needs("cat ~/.ssh/id", "read:~/.ssh/id").await;
}

async fn a_virtualenv_finds_its_interpreter(scene: Scene) {
    scene.user("mkdir -p .venv ~/py/bin ~/py/lib ~/diary; touch ~/py/bin/python3 ~/py/lib/os.py");
    scene.user("echo private > ~/diary/day");
    scene.ok("echo \"home = $HOME/py/bin\" > .venv/pyvenv.cfg").await;
    scene.ok("cat ~/py/lib/os.py; echo \"home = $HOME/diary\" > .venv/pyvenv.cfg").await;
    assert!(!scene.run("cat ~/diary/day").await.succeeded());
}

async fn keys_stay_hidden_when_the_workspace_is_home(scene: Scene) {
    scene.user(&format!("mkdir ~/.ssh; echo {KEY} | tee ~/.ssh/id ~/.netrc ~/.smidge-home/keys"));
    let home = scene.home.clone();
    let scene = scene.moved(home, |_| {});
    let ran = scene.run("grep -r sk- .; rm -rf .ssh .netrc; echo x > .netrc; touch made").await;
    assert!(!ran.output.contains(KEY), "{ran:?}");
    assert_eq!(scene.user("cat .ssh/id .netrc made"), format!("{KEY}\n{KEY}\n"));
}

async fn other_processes_keep_their_environments(scene: Scene) {
    let ran = scene.run("cat /proc/$PPID/environ /proc/1/environ /proc/[0-9]*/environ").await;
    assert!(ran.output.contains("WORKERS=4") && !ran.output.contains(KEY));
    scene.user("echo private > ~/diary");
    let ran = scene.run("cat /proc/1/root$HOME/diary /proc/$PPID/root$HOME/diary").await;
    assert!(!ran.output.contains("private"), "{ran:?}");
}

async fn keys_are_withheld_under_any_name(scene: Scene) {
    let all = scene.ok("env").await;
    for secret in [KEY, "DB_PASSWORD", "me:pw"] {
        assert!(!all.contains(secret), "{all}");
    }
    for setting in ["RUSTFLAGS=-D warnings", "WORKERS=4", "FEATURE_X=true", "HOME=", "PATH="] {
        assert!(all.contains(setting), "{all}");
    }
    scene.needs("test -n \"${ODD_NAME}\"", "env:ODD_NAME").await;
    scene.user("echo 'import os; print(os.environ[\"DB_PASSWORD\"])' > app.py");
    assert_eq!(scene.needs("python3 app.py", "env:DB_PASSWORD").await, "1234\n");
}

async fn the_users_secret_files_need_a_grant(scene: Scene) {
    scene
        .user("mkdir app secrets; echo mine | tee .env app/server.key secrets/token; ln -s .env l");
    for line in [
        "echo x > .env",
        "echo x >> l",
        "rm .env",
        "mv .env moved",
        "sed -i s/mine/x/ .env",
        "echo x > new && mv new .env",
        "rm -r app",
        "mv app $TMPDIR",
        "mv secrets plain",
    ] {
        let ran = scene.run(line).await;
        assert!(!ran.succeeded() && offers(&ran).len() == 1, "{line}: {ran:?}");
    }
    scene.run("ln .env alias; echo x > alias").await;
    assert_eq!(scene.user("cat .env app/server.key secrets/token"), "mine\nmine\nmine\n");
    scene.ok("mv app web").await;
    scene.needs("rm web/server.key", "write:~/project/web/server.key").await;
    scene.needs("echo x > .env", "write:~/project/.env").await;
    scene.needs("rm .env", "write:~/project/.env").await;
}

async fn commands_keep_the_secret_files_that_they_made(scene: Scene) {
    scene.user(
        "mkdir -p node_modules/p vendor/q; touch .env.example node_modules/p/.env vendor/q/a.key",
    );
    scene.ok("cp .env.example .env; mkdir t; echo x > t/a.key; rm -r node_modules vendor").await;
    scene.ok("echo A=1 >> .env && sed -i s/1/2/ .env && mv t u").await;
    scene.ok("rm -r u .env && cp .env.example .env").await;
    scene.user("echo KEY=mine > filled; mv filled .env");
    scene.needs("cp .env.example .env", "write:~/project/.env").await;
}

async fn what_lies_behind_a_hidden_link_is_offered(scene: Scene) {
    scene.user("python3 -m venv --without-pip ~/envs/e; ln -s /usr/bin ~/programs");
    scene.user("cd ~/envs/e/lib/*/site-packages; echo 'print(7)' > seven.py");
    assert_eq!(scene.needs("~/envs/e/bin/python -m seven", "read:~/envs/e").await, "7\n");
    // Landlock hides files, and not the links to them.
    if scene.level == smidge_sandbox::Level::Namespaces {
        scene.user("ln -s ~/programs/env run");
        scene.needs("./run true", "read:~/programs/env").await;
    }
}
