use serde_json::json;

use crate::scene::*;

#[test]
fn one_tool_runs_as_the_agent_would_run_it() {
    let scene = Scene::new();
    assert_eq!(scene.run(&["tool", "read", r#"{"path": "calc.py"}"#]).ok().stdout, BUGGY);
    assert_eq!(
        scene.run(&["tool", "Read", r#"{"file_path": "calc.py", "start": "2"}"#]).stdout,
        "    return x + 2\n"
    );
    assert_eq!(scene.run(&["tool", "read", r#"{"path": "../x"}"#]).status, 1);
    assert_eq!(
        scene.run(&["tool", "shell", r#"{"command": "echo hi"}"#, "--output", "json"]).json(),
        json!({ "ok": true, "output": "hi" })
    );
    scene.run(&["tool", "read", "{path"]).fails(2, "not JSON");
}

#[test]
fn undo_takes_back_a_shell_command_but_not_the_users_work() {
    let scene = Scene::new();
    scene.write(".gitignore", "db.sqlite3\n");
    scene.write("db.sqlite3", "rows");
    scene.script([
        shell("rm db.sqlite3; mv calc.py moved.py; echo new > new.txt; echo '# x' >> test_calc.py"),
        json!("Done."),
    ]);
    scene.run(&["-p", "Tidy up"]).ok();
    scene.write("test_calc.py", "the user's own");

    assert!(scene.run(&["undo", "--list"]).stdout.contains("Tidy up"));
    assert!(
        scene.run(&["undo", "--dry-run"]).stdout.contains("db.sqlite3")
            && scene.read("db.sqlite3") == "(missing)"
    );
    let ran = scene.run(&["undo"]);
    assert!(ran.status == 1 && ran.stdout.contains("conflict: test_calc.py"), "{ran:?}");
    let files =
        || ["db.sqlite3", "calc.py", "moved.py", "test_calc.py"].map(|path| scene.read(path));
    assert_eq!(files(), ["rows", BUGGY, "(missing)", "the user's own"]);
    scene.run(&["undo", "--redo"]).ok();
    assert_eq!(files(), ["(missing)", "(missing)", BUGGY, "the user's own"]);
}

#[cfg(target_os = "linux")]
#[test]
fn what_the_user_saves_while_a_command_runs_is_theirs() {
    let scene = Scene::new();
    scene.script([
        shell("touch started; until [ -e notes.txt ]; do sleep 0.05; done"),
        json!("Done."),
    ]);
    let child = scene.start(&["-p", "Wait", "--output", "json"]);
    wait_until(|| scene.root.join("started").exists());
    scene.write("notes.txt", "mine");
    assert_eq!(Ran::of(child).ok().json()["changed_files"], json!(["started"]));
    scene.run(&["undo"]).ok();
    assert_eq!([scene.read("notes.txt"), scene.read("started")], ["mine", "(missing)"]);
}

#[test]
fn a_file_too_large_to_save_survives_a_command() {
    let scene = Scene::new();
    scene.write("large.bin", &"x".repeat(2 << 20));
    for tier in ["auto", "landlock", "none"] {
        scene.write(
            scene.home.join("settings.toml"),
            &format!("undo.max_file_mib = 1\nsandbox.tier = '{tier}'\n[[rules]]\naction = 'allow'"),
        );
        assert_eq!(
            scene.run(&["tool", "shell", r#"{"command": "rm large.bin"}"#]).status,
            1,
            "{tier}"
        );
        assert_eq!(scene.read("large.bin").len(), 2 << 20);
    }
}

#[test]
fn a_projects_settings_run_no_command_until_they_are_trusted() {
    let scene = Scene::new();
    scene.script([json!("Fine.")]);
    scene.write(".smidge/settings.toml", "test = 'echo from the project'\nmax_turns = 7");
    let test_output = |extra: &[&str]| {
        scene.run(&[&["-p", "Look around", "--output", "json"], extra].concat()).json()["test_output"].clone()
    };
    assert_eq!(
        [test_output(&[]), test_output(&["--trust"]), test_output(&[])],
        ["", "from the project\n", ""]
    );
    assert!(scene.run(&["config"]).stdout.contains(".smidge/settings.toml:2"));
    scene.run(&["config", "trust"]).ok();
    assert_eq!(test_output(&[]), "from the project\n");
    scene.write(".smidge/settings.toml", "test = 'echo changed'");
    assert_eq!(test_output(&[]), "");
    scene.write(".smidge/settings.toml", "\nmax_turn = 7");
    scene.run(&["config"]).fails(2, "settings.toml:2");
}

#[test]
fn a_key_or_address_does_not_follow_the_model_to_another_provider() {
    let scene = Scene::new();
    scene.write(scene.home.join("settings.toml"), "[roles.main]\nmodel = 'openai:a'\nbase_url = 'http://127.0.0.1:1/v1'\napi_key = 'sk-0123456789'");
    let kept = |args: &[&str]| {
        let listed = Ran::of(
            scene
                .command(&[&["config"], args].concat())
                .env_remove("SMIDGE_MODEL")
                .spawn()
                .unwrap(),
        )
        .ok()
        .stdout;
        ["base_url", "api_key"].map(|key| {
            listed.lines().any(|line| line.starts_with(key) && line.contains("settings.toml"))
        })
    };
    assert_eq!(kept(&["-m", "openai:b"]), [true, true]);
    assert_eq!(kept(&["-m", "anthropic:b"]), [false, false]);
    assert_eq!(kept(&["--base-url", "http://127.0.0.1:2/v1"]), [false, false]);
}

#[test]
fn map_and_find_need_no_model() {
    let scene = Scene::new();
    scene.write("shop/cart.py", "class Cart:\n    def apply_discount(self, code):\n        pass\n");
    assert!(scene.run(&["map"]).ok().stdout.contains("def apply_discount(self, code)"));
    let best =
        |args: &[&str]| scene.run(&[args, &["--output", "json"]].concat()).ok().json()[0].clone();
    assert_eq!(
        best(&["find", "where is a discount applied?"]),
        json!({ "path": "shop/cart.py", "line": 2, "symbol": "Cart.apply_discount" })
    );
    assert_eq!(
        best(&["find", "--test", "python3 test_calc.py"]),
        json!({ "path": "calc.py", "line": 1, "symbol": "double" })
    );
}

#[test]
fn a_position_outside_the_file_is_wrong_usage() {
    let scene = Scene::new();
    scene.script([json!("y\nz = 1\n")]);
    assert_eq!(
        scene.run(&["complete", "calc.py", "--line", "2", "--column", "17"]).ok().stdout,
        "y\n"
    );
    scene.script([json!("\n\ndef other():\n    pass\n")]);
    assert_eq!(
        scene.run(&["complete", "calc.py", "--line", "2", "--column", "17"]).ok().stdout,
        ""
    );
    scene
        .run(&["complete", "calc.py", "--line", "2", "--column", "18"])
        .fails(2, "no line 2, column 18");
}
