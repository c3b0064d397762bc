//! A written file is never dated in the future, and never passes for an earlier version.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use smidge_workspace::Trial;

use crate::project::{Project, change};

fn date(project: &Project, path: &str) -> fs::Metadata {
    let metadata = project.workspace.root().join(path).metadata().unwrap();
    assert!(metadata.modified().unwrap() <= SystemTime::now());
    metadata
}

#[test]
fn dates_rise_and_do_not_drift() {
    let project = Project::new("printf 0 | tee a.c a.py");
    for path in ["a.c", "a.py"] {
        let mut last = SystemTime::UNIX_EPOCH;
        for _ in 0..10 {
            let changes = vec![change(path, Some("0"), Some("1"))];
            let _trial = Trial::begin(&project.workspace, changes).unwrap();
            let modified = date(&project, path).modified().unwrap();
            assert!(std::mem::replace(&mut last, modified) < modified);
        }
    }
}

#[test]
fn a_source_never_matches_the_bytecode_of_its_predecessor() {
    let project = Project::new("mkdir __pycache__; printf 0 > a.py");
    let second = date(&project, "a.py").mtime();
    let header = [0, 0, second as u32, 1].map(u32::to_le_bytes).concat();
    fs::write(project.workspace.root().join("__pycache__/a.cpython-313.pyc"), header).unwrap();
    project.workspace.apply(vec![change("a.py", Some("0"), Some("1"))]).unwrap();
    assert!(date(&project, "a.py").mtime() > second);
}

#[test]
fn under_mypy_two_sources_of_one_size_never_share_a_second() {
    let project = Project::new("mkdir .mypy_cache; printf 0 > a.py");
    let second = date(&project, "a.py").mtime();
    project.workspace.apply(vec![change("a.py", Some("0"), None)]).unwrap();
    project.workspace.apply(vec![change("a.py", None, Some("1"))]).unwrap();
    assert!(date(&project, "a.py").mtime() > second);
}
