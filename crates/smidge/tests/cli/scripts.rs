//! The scripts in `contrib`, and a plan that is accepted in a later run.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::scene::*;

const CONTRIB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../contrib");

/// Runs a line with smidge on the path.
fn sh(scene: &Scene, line: &str) -> Ran {
    let smidge = scene.command(&[]);
    let folder = Path::new(smidge.get_program()).parent().unwrap().display();
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", line])
        .current_dir(&scene.root)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    shell.envs(smidge.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    Ran::of(shell.envs([("CONTRIB", CONTRIB), ("GIT_CONFIG_GLOBAL", "/dev/null")]).spawn().unwrap())
}

#[test]
fn the_hook_reviews_what_is_staged_and_never_blocks() {
    let scene = Scene::new();
    scene.script([write("calc.py", FIXED), json!("It adds where it should multiply.")]);
    let commit = "git -c user.name=a -c user.email=a@example.com commit -qm one";
    let set_up = "git init -q; mkdir -p .git/hooks; cp \"$CONTRIB/pre-commit\" .git/hooks";
    let ran = sh(&scene, &format!("{set_up}; git add calc.py; {commit}")).ok();
    assert!(ran.stderr.contains("should multiply") && scene.read("calc.py") == BUGGY, "{ran:?}");

    let ran = sh(&scene, &format!("git add .; SMIDGE_MODEL=mock:none {commit}")).ok();
    assert!(ran.stderr.contains("committing all the same"), "{ran:?}");
}

#[test]
fn a_fix_is_proposed_only_if_the_tests_pass_with_it() {
    let (scene, propose) = (Scene::new(), "\"$CONTRIB/propose-fix\" ../fix 'python3 test_calc.py'");
    scene.script([write("calc.py", "# wrong\n")]);
    assert_eq!(sh(&scene, propose).status, 1);
    assert!(scene.read("../fix/summary.md").starts_with("## No fix"));
    assert_eq!(scene.read("../fix/fix.patch"), "(missing)");

    scene.script([write("calc.py", FIXED), json!("Done.")]);
    sh(&scene, propose).ok();
    assert!(
        scene.read("calc.py") == BUGGY && scene.read("../fix/summary.md").contains("\n    +  ")
    );
    sh(&scene, "git apply ../fix/fix.patch").ok();
    assert_eq!(scene.read("calc.py"), FIXED);
}

#[test]
fn a_later_run_accepts_the_plan_and_remembers_its_test_command() {
    let scene = Scene::new();
    scene.script([json!("1. Multiply in calc.py.")]);
    let ran = scene.run(&[&FIX[..], &["--plan"]].concat());
    assert!(ran.stdout.starts_with("1. Multiply") && ran.stdout.contains("--continue -p yes"));

    scene.script([write("calc.py", FIXED), json!("Done.")]);
    let result = scene.run(&["--continue", "-p", "yes", "--output", "json"]).ok().json();
    assert_eq!(result["verified"], true);
}
