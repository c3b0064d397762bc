use std::os::unix::fs::symlink;
use std::path::Path;

use smidge_code::grep::{list, search};

use crate::Project;

fn hits(project: &Project, pattern: &str, start: &str) -> Vec<String> {
    let found = search(&project.workspace, pattern, Path::new(start), 50).unwrap();
    found
        .hits
        .iter()
        .map(|hit| format!("{}:{}:{}", hit.path.display(), hit.line, hit.text))
        .collect()
}

#[test]
fn a_pattern_is_a_regex_or_else_plain_text() {
    let project = Project::new(&[("a.py", "def load(path):\n    load2\n"), ("b/c.py", "load(\n")]);
    assert_eq!(hits(&project, r"load\d", ""), ["a.py:2:    load2"]);
    assert_eq!(hits(&project, "load(", ""), ["a.py:1:def load(path):", "b/c.py:1:load("]);
    assert_eq!(hits(&project, "load(", "b"), ["b/c.py:1:load("]);
    assert_eq!(hits(&project, "def", "a.py"), ["a.py:1:def load(path):"]);
}

#[test]
fn anchors_hold_whatever_the_line_ends_and_encoding() {
    let project =
        Project::new(&[("bom", "\u{feff}one\n"), ("crlf", "x\r\none\r\n"), ("end", "one")]);
    project.write("utf16", b"\xff\xfeo\0n\0e\0\n\0");
    assert_eq!(
        hits(&project, "^one$", ""),
        ["bom:1:one", "crlf:2:one", "end:1:one", "utf16:1:one"]
    );
}

#[test]
fn the_first_hits_are_kept_and_all_are_counted() {
    let project = Project::new(&[]);
    for file in 0..40 {
        project.write(&format!("{file:02}/a"), "x\nx\nx\n");
    }
    let found = search(&project.workspace, "x", Path::new(""), 4).unwrap();
    let places: Vec<_> =
        found.hits.iter().map(|hit| (hit.path.to_str().unwrap(), hit.line)).collect();
    assert_eq!(places, [("00/a", 1), ("00/a", 2), ("00/a", 3), ("01/a", 1)]);
    assert_eq!(found.total, 120);
}

#[test]
fn ignored_binary_and_linked_files_are_left_out() {
    let project = Project::new(&[(".gitignore", "out/\n"), ("out/a", "pin"), ("kept", "pin")]);
    project.write("late.bin", format!("pin\n{}\0", "filler\n".repeat(30_000)));
    symlink("kept", project.workspace.root().join("link")).unwrap();
    symlink(".", project.workspace.root().join("cycle")).unwrap();
    assert_eq!(hits(&project, "pin", ""), ["kept:1:pin"]);
}

#[test]
fn a_secret_file_is_not_searched_even_by_name() {
    let project = Project::new(&[(".env", "TOKEN=pin")]);
    assert_eq!(hits(&project, "pin", ""), [""; 0]);
    let refusal = search(&project.workspace, "pin", Path::new(".env"), 1).unwrap_err();
    assert!(refusal.to_string().starts_with(".env holds secrets"));
}

#[test]
fn a_long_line_is_cut_around_the_match() {
    let project = Project::new(&[("a", &format!("{0}xpin{0}", "é".repeat(5000)))]);
    let expected = format!("a:1:…{}xpin{}…", "é".repeat(30), "é".repeat(68));
    assert_eq!(hits(&project, "pin", ""), [expected]);
}

#[test]
fn bad_input_names_the_cause() {
    let Project { workspace, .. } = &Project::new(&[]);
    let missing = search(workspace, "x", Path::new("gone"), 1).unwrap_err();
    assert!(missing.to_string().starts_with("gone does not exist"));
    let two_lines = search(workspace, "a\nb", Path::new(""), 1).unwrap_err();
    assert!(two_lines.to_string().ends_with("one line"));
    let glob = list(workspace, Path::new(""), Some("{a")).unwrap_err();
    assert!(glob.to_string().contains("unclosed"));
}

#[test]
fn a_listing_is_one_folder_or_a_glob_at_any_depth() {
    let files = [".gitignore", "a.py", "src/b.py", "src/c.rs", "src/deep/d.py", "out/e.py"];
    let project = Project::new(&files.map(|path| (path, "out\n")));
    let listed = |start, glob| list(&project.workspace, Path::new(start), glob).unwrap();
    assert_eq!(listed("", None), [".gitignore", "a.py", "src/"]);
    assert_eq!(listed("src", None), ["src/b.py", "src/c.rs", "src/deep/"]);
    assert_eq!(listed("a.py", None), ["a.py"]);
    assert_eq!(listed("", Some("*.py")), ["a.py", "src/b.py", "src/deep/d.py"]);
    assert_eq!(listed("", Some("./src/*.{py,rs}")), ["src/b.py", "src/c.rs"]);
    assert_eq!(listed("src", Some("**/*.py")), ["src/b.py", "src/deep/d.py"]);
}
