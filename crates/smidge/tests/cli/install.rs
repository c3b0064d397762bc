//! `install.sh` on small stand-ins for the release archives, and the manual that the real ones hold.

use std::fs;
use std::process::{Command, Stdio};

use crate::scene::{Ran, Scene};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../install.sh");
/// Every character that a shell could take for its own.
const PREFIX: &str = "my \"to`ol`s\" $HOME's\\";

fn sh(scene: &Scene, script: &str, args: &[&str]) -> Ran {
    let mut command = Command::new("sh");
    command.args(["-c", script, SCRIPT]).args(args).current_dir(&scene.root);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &scene.root).env("SHELL", "sh");
    Ran::of(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

/// Lays a release out as GitHub does, and makes it the latest. `ending` is its program's last line.
fn publish(scene: &Scene, version: &str, ending: &str) {
    scene.write("smidge/bin/smidge", &format!("#!/bin/sh\necho smidge {version}\n{ending}\n"));
    scene.write("smidge/share/man/man1/smidge.1", version);
    let script = r#"set -e; chmod +x smidge/bin/smidge; mkdir -p "site/download/v$1" site/latest
        name=site/download/v$1/smidge-$(uname -s | tr A-Z a-z)-$(uname -m).tar.gz
        tar -czf "$name" smidge; { sha256sum "$name" || shasum -a 256 "$name"; } >"$name.sha256"
        ln -sfn "../download/v$1" site/latest/download"#;
    sh(scene, script, &[version]).ok();
}

fn install(scene: &Scene, args: &[&str]) -> Ran {
    sh(scene, r#"sh "$0" --from "file://$PWD/site/" "$@""#, &[&["--prefix", PREFIX], args].concat())
}

fn in_a_new_terminal(scene: &Scene) -> String {
    sh(scene, ". ./.profile && smidge", &[]).ok().stdout
}

#[test]
fn a_release_is_installed_and_updated_in_place() {
    let scene = Scene::new();
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        publish(&scene, version, "");
    }
    install(&scene, &["--version", "v1.0.0"]).ok();
    assert_eq!(in_a_new_terminal(&scene), "smidge 1.0.0\n");

    install(&scene, &["--version=1.1.0"]).ok();
    for _ in 0..2 {
        install(&scene, &[]).ok();
    }
    assert_eq!(in_a_new_terminal(&scene), "smidge 1.2.0\n");
    assert_eq!(scene.read(&format!("{PREFIX}/share/man/man1/smidge.1")), "1.2.0");
    assert_eq!(scene.read(".profile").matches("export").count(), 1);
    let kept = fs::read_dir(scene.root.join(PREFIX).join("lib/smidge")).unwrap();
    let mut kept: Vec<_> = kept.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    kept.sort();
    assert_eq!(kept.iter().map(|name| &name[..5]).collect::<Vec<_>>(), ["1.1.0", "1.2.0", "curre"]);
}

#[test]
fn a_bad_release_leaves_the_installed_one() {
    let scene = Scene::new();
    publish(&scene, "1.0.0", "");
    install(&scene, &[]).ok();

    install(&scene, &["--version", "9.9.9"]).fails(1, "cannot download");
    install(&scene, &["--version"]).fails(1, "--version needs a value");
    publish(&scene, "1.1.0", "exit 1");
    install(&scene, &[]).fails(1, "does not run here");
    publish(&scene, "1.2.0", "");
    sh(&scene, "for file in site/download/v1.2.0/*.gz; do echo >>$file; done", &[]).ok();
    install(&scene, &[]).fails(1, "does not match its checksum");
    assert_eq!(in_a_new_terminal(&scene), "smidge 1.0.0\n");
}

#[test]
fn the_manual_and_the_completions_need_no_valid_settings() {
    let scene = Scene::new();
    scene.write("broken.toml", "=");
    scene.run(&["man", "pages", "--settings", "broken.toml"]).ok();
    assert!(scene.read("pages/smidge.1").contains("Exit status"));
    assert!(scene.read("pages/smidge-undo.1").contains(r"\-\-redo"));

    let script = scene.run(&["completions", "bash", "--settings", "broken.toml"]).ok().stdout;
    scene.write("completions", &script);
    let ask = r#"bash -c '. ./completions; COMP_WORDS=(smidge --mode g) COMP_CWORD=2
        _smidge smidge g --mode; echo "${COMPREPLY[@]}"'"#;
    assert_eq!(sh(&scene, ask, &[]).ok().stdout, "guided\n");
    let fish = scene.run(&["completions", "fish"]).ok().stdout;
    assert!(fish.contains("-- $cmd VALUE 2>/dev/null\n    or return"), "{fish}");
}
