use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::scene::*;

const AS_PATCH: [&str; 4] = ["-p", "Tidy up", "--output", "patch"];
const KEY: &str = "sk-live-from-file-0a1b2c3d";

/// Each file or link, with its content and whether it can be run.
fn files(root: &Path) -> BTreeMap<PathBuf, (Vec<u8>, bool)> {
    let entries = walkdir::WalkDir::new(root).into_iter().flatten();
    let describe = |entry: walkdir::DirEntry| {
        let link = fs::read_link(entry.path()).map(|to| format!("-> {to:?}").into_bytes());
        let content = link.or_else(|_| fs::read(entry.path())).ok()?;
        let mode = entry.metadata().unwrap().permissions().mode();
        Some((entry.into_path(), (content, mode & 0o100 != 0)))
    };
    entries.filter_map(describe).collect()
}

/// Has the model run `command`, and checks that the patch does to the files just what that does.
#[track_caller]
fn patch_for(scene: &Scene, command: &str) -> String {
    let before = files(&scene.root);
    scene.script([shell(command), json!("Done.")]);
    let patch = scene.run(&AS_PATCH).ok().stdout;
    assert_eq!(files(&scene.root), before);

    scene.run(&["undo", "--redo"]).ok();
    let wanted = files(&scene.root);
    scene.run(&["undo"]).ok();
    scene.write(scene.home.join("patch"), &patch);
    let mut apply = Command::new("git");
    let applied = apply.arg("apply").arg(scene.home.join("patch")).current_dir(&scene.root);
    let applied = applied.output().unwrap();
    assert!(applied.status.success() && files(&scene.root) == wanted, "{applied:?}\n{patch}");
    patch
}

#[test]
fn git_applies_the_patch_to_the_byte() {
    let scene = Scene::new();
    let top = scene.root.parent().unwrap();
    assert!(Command::new("git").args(["init", "-q"]).arg(top).status().unwrap().success());
    scene.write("dos.txt", "\u{feff}one\r\ntwo\r\nlone\rreturn\r\n");
    scene.write("open end é.txt", "one\ntwo");
    fs::write(scene.root.join("latin.txt"), b"caf\xe9\none\ntwo\n").unwrap();
    patch_for(
        &scene,
        "for f in *.txt; do LC_ALL=C sed s/two/2/ \"$f\" > t && mv t \"$f\"; done; \
         rm calc.py; mkdir new; printf text > new/file",
    );
    patch_for(
        &scene,
        "chmod +x dos.txt; touch 'an empty'; ln -s dos.txt link; rm test_calc.py; ln -s link test_calc.py; \
         echo >> open*; rm -r new; echo now a file > new",
    );
}

#[test]
fn a_secret_is_left_out_of_the_context_and_a_change_that_needs_it_is_refused() {
    let scene = Scene::new();
    scene.write(".env", &format!("STRIPE_KEY={KEY}\n"));
    scene.write("pay.py", &format!("a = 1\nkey = '{KEY}'\nb = 2\nc = 3\nd = '{KEY}'\n"));
    assert!(!patch_for(&scene, "sed s/'b = 2'/'b = 4'/ pay.py > t; mv t pay.py").contains(KEY));

    let before = files(&scene.root);
    for (command, cause) in [
        ("cp .env copy.txt", "copy.txt has a secret"),
        ("echo A=b > .env.local", ".env.local holds secrets"),
        ("printf 'a\\0b' > logo.png", "logo.png is binary"),
    ] {
        scene.script([write("calc.py", FIXED), shell(command), json!("Done.")]);
        let ran = scene.run(&AS_PATCH);
        assert!(ran.stdout.is_empty() && !ran.stderr.contains(KEY) && files(&scene.root) == before);
        ran.fails(1, cause);
    }
}

#[test]
fn what_git_ignores_stays_out_and_a_failed_task_leaves_no_trace() {
    let scene = Scene::new();
    scene.write(".gitignore", "*.o\n");
    let before = files(&scene.root);
    scene.script([shell("printf 'a\\0b' > calc.o; echo '# tried' >> calc.py")]);
    let ran = scene.run(&[&FIX[..], &AS_PATCH[2..]].concat());
    assert!(ran.status == 1 && ran.stdout.ends_with("+# tried\n"), "{ran:?}");
    assert_eq!(files(&scene.root), before);
}

#[test]
fn the_files_are_as_they_were_after_ctrl_c_and_after_a_kill() {
    for signal in [Signal::INT, Signal::KILL] {
        let scene = Scene::new();
        let before = files(&scene.root);
        let writer = "(while :; do echo x >> log; sleep 0.01; done) &";
        let mut steps =
            vec![write("calc.py", FIXED), shell("rm test_calc.py; touch ready; sleep 600")];
        steps.splice(..0, (signal == Signal::INT).then(|| shell(writer)));
        scene.script(steps);
        let child = scene.start(&AS_PATCH);
        wait_until(|| scene.root.join("ready").exists());
        send(child.id(), signal);
        // On a loaded machine, Ctrl-C can run out of time and leave the rest to the next start.
        if !Ran::of(child).stderr.contains("The files are as they were") {
            scene.run(&["undo", "--list"]).ok();
        }
        assert_eq!(files(&scene.root), before, "{signal:?}");
    }
}
