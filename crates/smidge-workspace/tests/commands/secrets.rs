use crate::scene::{KEY, Scene};

tests!([Namespaces, Landlock]:
    home_shows_toolchains_only,
    a_virtualenv_finds_its_interpreter,
    keys_stay_hidden_when_the_workspace_is_home,
    other_processes_keep_their_environments,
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
