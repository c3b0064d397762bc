use serde_json::json;

use crate::scene::*;

fn request(scene: &Scene, file: &str, session: &[&str]) -> String {
    scene.script([write(file, "x"), json!("Done.")]);
    let ran =
        scene.run(&[&["-p", &format!("Add {file}"), "--output", "json"], session].concat()).ok();
    ran.json()["session_id"].as_str().unwrap().to_owned()
}

#[test]
fn a_session_is_continued_listed_branched_and_deleted() {
    let scene = Scene::new();
    scene.run(&["-p", "x", "--continue"]).fails(2, "no session");
    let id = request(&scene, "one.txt", &[]);
    assert_eq!(request(&scene, "two.txt", &["--continue"]), id);
    assert_eq!(request(&scene, "private.txt", &["--no-session"]), "");
    assert_eq!(scene.run(&["sessions"]).stdout.lines().count(), 1);

    scene.run(&["sessions", "back", &id, "2", "--restore"]).ok();
    assert_eq!(
        ["one.txt", "two.txt", "private.txt"].map(|path| scene.read(path)),
        ["x", "(missing)", "x"]
    );
    request(&scene, "three.txt", &["--resume", &id[..6]]);
    let shown = scene.run(&["sessions", "show", &id]).stdout;
    assert!(
        shown.contains("Add one.txt")
            && shown.contains("Add three.txt")
            && !shown.contains("two.txt"),
        "{shown}"
    );

    scene.run(&["sessions", "delete", &id]).ok();
    assert_eq!(scene.run(&["-p", "x", "--resume", &id]).status, 2);
    let files = walkdir::WalkDir::new(scene.home.join("workspaces")).into_iter().flatten();
    for file in files.filter(|file| file.file_type().is_file()) {
        let text = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned();
        assert!(
            !text.contains("Add one") && !file.path().to_str().unwrap().contains(&id),
            "{file:?}"
        );
    }
    let history = scene.run(&["undo", "--list"]).stdout;
    assert!(
        history.contains("deleted conversation") && history.contains("Add private"),
        "{history}"
    );
    scene.run(&["undo"]).ok();
    assert_eq!(scene.read("three.txt"), "(missing)");
}

#[test]
fn two_smidges_in_one_folder_take_turns() {
    let scene = Scene::new();
    scene.script([shell("echo in >> log; sleep 0.3; echo out >> log"), json!("Done.")]);
    for child in [scene.start(&["-p", "One"]), scene.start(&["-p", "Two"])] {
        Ran::of(child).ok();
    }
    assert_eq!(scene.read("log"), "in\nout\nin\nout\n");
    scene.run(&["undo"]).ok();
    assert_eq!(scene.read("log"), "in\nout\n");
}
