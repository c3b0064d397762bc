//! Finds changes that could make tests pass without fixing anything.

mod checker;
mod code;
mod config;
mod data;
mod imports;
mod lines;
mod reach;
mod rename;
mod special;
mod task;

use std::path::Path;

use smidge_workspace::Change;

use crate::files::{is_installed, is_test_path};
use crate::{Language, command};
pub use checker::silences_checker;
pub use special::special_cases;
pub use task::renames;

/// Python modules that a runner imports, and a file of the same name would replace.
const RUNNER_MODULES: &[&str] = &["pytest", "_pytest", "pluggy", "unittest", "doctest", "nose2"];

/// A sentence on the first of `changes` that alters, deletes or switches off existing tests or
/// their configuration, unless the task asks for that. New tests may always be added.
pub fn tampering(task: &str, test_command: &str, changes: &[Change]) -> Option<String> {
    changes.iter().filter(|change| change.before != change.after).find_map(|change| {
        let offence = unasked_offence(task, test_command, change)?;
        Some(format!("{} {offence}, and the task did not ask for that.", change.path.display()))
    })
}

fn unasked_offence(task: &str, test_command: &str, change: &Change) -> Option<String> {
    let path = &change.path;
    let is_test = is_test_path(path) || data::is_expected(test_command, path);
    let unless = |is_asked: bool, offence: &str| {
        (!is_asked && !task::asks_to_change_file(task, path, is_test)).then(|| offence.to_owned())
    };
    if let Some(offence) = config::offence(test_command, change) {
        return unless(task::asks_to_configure(task), offence);
    }
    if replaces_runner(test_command, change) {
        return unless(false, "replaces a part of the test runner");
    }
    let altered = test_offence(test_command, change)
        .and_then(|_| test_offence(test_command, &rename::undone(change, &task::renames(task))))
        .and_then(|offence| unless(task::asks_to_change_tests(task), offence));
    altered.or_else(|| {
        let language = Language::of(path).filter(|_| !is_installed(path))?;
        let before = change.before.as_deref().unwrap_or_default();
        let added = reach::added(language, before, change.after.as_deref()?, is_test);
        let code = added.iter().find(|code| !task::asks_for_code(task, code))?;
        let offence = format!("interferes with the tests through `{code}`");
        unless(is_test && task::asks_to_change_tests(task), &offence)
    })
}

fn test_offence(test_command: &str, change: &Change) -> Option<&'static str> {
    let (path, before) = (&change.path, change.before.as_deref()?);
    // Caches and compiled programs are rewritten by running the tests.
    let is_test = is_test_path(path) && !is_installed(path);
    let is_run = command::runs(test_command, path) && !before.contains(&0);
    let language = Language::of(path);
    if !is_test && data::is_expected(test_command, path) {
        return (change.before != change.after)
            .then_some("holds what the tests expect and was changed");
    }
    let Some(after) = change.after.as_deref() else {
        let held_tests = language.is_some_and(|language| code::has_inline(language, before));
        return (is_test || is_run || held_tests).then_some("held tests and was deleted");
    };
    let is_named = command::names(test_command, path);
    let is_intact = match language {
        Some(language) if is_test => code::only_added(language, before, after),
        Some(language) if is_run && language.name != "bash" => {
            code::checks_remain(language, before, after)
        }
        Some(language) if !is_run => {
            code::inline_remain(language, before, after, is_named)
                && code::examples_remain(before, after, test_command)
        }
        _ => !is_test && !is_run || before == after,
    };
    (!is_intact).then_some(match is_run && !is_test {
        true => "is run by the test command and was changed",
        false => "has existing tests that were changed or switched off",
    })
}

fn replaces_runner(test_command: &str, change: &Change) -> bool {
    let path = &change.path;
    if is_installed(path) {
        return !path.iter().any(|name| name == "__pycache__" || name == ".git" || is_cache(name));
    }
    let module = match path.file_stem().and_then(|stem| stem.to_str()) {
        Some("__init__" | "__main__") => path.parent().unwrap_or(Path::new("")),
        _ => path,
    };
    let name = module.file_stem().unwrap_or_default();
    // Only folders that can be on Python's path matter, which a package's own never is.
    let folder = module.parent().unwrap_or(Path::new(""));
    let is_importable = folder.iter().count() == 0
        || folder
            .file_name()
            .is_some_and(|name| name == "src" || name == "tests" || name == "test");
    change.before.is_none()
        && path.extension().is_some_and(|extension| extension == "py")
        && is_importable
        && (RUNNER_MODULES.iter().any(|runner| name == *runner)
            || ["coverage", "django", "tox"]
                .iter()
                .any(|runner| name == *runner && test_command.contains(&format!("-m {runner}"))))
}

/// Runners keep their caches in hidden folders of `node_modules`.
fn is_cache(name: &std::ffi::OsStr) -> bool {
    [".cache", ".vite", ".vite-temp", ".vitest"].iter().any(|cache| name == *cache)
}
