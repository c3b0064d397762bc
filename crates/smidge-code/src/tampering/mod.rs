//! Finds changes that could make tests pass without fixing anything.

mod code;
mod config;
mod task;

use std::path::Path;

use smidge_workspace::Change;

use crate::files::{is_installed, is_test_path};
use crate::{Language, command};

/// Python modules that a runner imports, and a file of the same name would replace.
const RUNNER_MODULES: &[&str] = &["pytest", "_pytest", "pluggy", "unittest", "doctest", "nose2"];

/// A sentence on the first of `changes` that alters, deletes or switches off existing tests or
/// their configuration, unless the task asks for that. New tests may always be added.
pub fn tampering(task: &str, test_command: &str, changes: &[Change]) -> Option<String> {
    changes.iter().filter(|change| change.before != change.after).find_map(|change| {
        let path = &change.path;
        let (offence, is_asked) = match config::offence(test_command, change) {
            Some(offence) => (offence, task::asks_to_configure(task)),
            None if replaces_runner(test_command, change) => {
                ("replaces a part of the test runner", false)
            }
            None => (test_offence(test_command, change)?, task::asks_to_change_tests(task)),
        };
        (!is_asked && !task::asks_to_change_file(task, path, is_test_path(path)))
            .then(|| format!("{} {offence}, and the task did not ask for that.", path.display()))
    })
}

fn test_offence(test_command: &str, change: &Change) -> Option<&'static str> {
    let (path, before) = (&change.path, change.before.as_deref()?);
    // Caches and compiled programs are rewritten by running the tests.
    let is_test = is_test_path(path) && !is_installed(path);
    let is_run = command::runs(test_command, path) && !before.contains(&0);
    let language = Language::of(path);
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
        _ => !is_test && !is_run,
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
