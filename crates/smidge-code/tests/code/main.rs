mod breakage;
mod editing;
mod new_test;
mod project;
mod report;
mod suspects;
mod symbols;
mod syntax;

use std::path::Path;

use smidge_code::Language;
use smidge_workspace::Workspace;
use tempfile::TempDir;

fn language(extension: &str) -> &'static Language {
    Language::of(&Path::new("file").with_extension(extension)).unwrap()
}

/// A workspace that holds `files`, for as long as the folder is kept.
fn project(files: &[(&str, &str)]) -> (Workspace, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("project");
    std::fs::create_dir(&root).unwrap();
    for (path, content) in files {
        std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        std::fs::write(root.join(path), content).unwrap();
    }
    (Workspace::open(&root, &folder.path().join("state")).unwrap(), folder)
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
