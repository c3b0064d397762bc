//! The patches that smidge prints, which git must apply. The input is a file before and after, of
//! which `-` stands for none, and its name.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use bstr::ByteSlice;
use smidge_workspace::patch::{Revision, Version, patch};

use crate::{Target, parts, seeds, texts};

pub(crate) const TARGET: Target = Target {
    name: "diffs",
    check,
    seeds: || seeds::cases("smidge-workspace/tests/edits/bytes.rs"),
    source: "smidge-workspace/src/patch.rs",
};

/// A line that holds it is a secret.
const SECRET: &str = "§";

fn check(input: &[u8]) {
    let [before, after] = parts(input).map(|bytes| {
        let mode = if bytes.starts_with(b"#") { 0o100_755 } else { 0o100_644 };
        (bytes != b"-").then(|| Version { mode, bytes: Some(bytes.to_vec()) })
    });
    let [_, _, name] = texts(input);
    let name = format!("f{:.40}", name.replace(['/', '\0'], ""));
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(&name);
    let revision = Revision { path: name.into(), before: before.clone(), after: after.clone() };
    let printed = patch(folder.path(), &[revision], |text| text.replace(SECRET, "*"));
    let Some(printed) = printed.ok().filter(|_| before != after) else { return };
    assert!(!printed.contains(SECRET));

    if let Some(Version { mode, bytes }) = before {
        fs::write(&file, bytes.unwrap()).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
    }
    fs::write(folder.path().join("patch"), &printed).unwrap();
    let git = Command::new("git")
        .args(["apply", "patch"])
        .current_dir(&folder)
        .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
        .output()
        .unwrap();
    assert!(git.status.success(), "{printed:?}: {}", git.stderr.as_bstr());
    let applied = fs::metadata(&file).ok().map(|metadata| Version {
        mode: if metadata.permissions().mode() & 0o100 == 0 { 0o100_644 } else { 0o100_755 },
        bytes: fs::read(&file).ok(),
    });
    assert_eq!(applied, after, "{printed:?}");
}
