//! Where in the workspace the failures were.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::corpus::{Corpus, Id};
use super::hints::identifiers;
use super::reach::Start;
use crate::files::{Locator, is_test_path};
use crate::{TestReport, command};

/// More failures than this add time and no information.
const MAX_FAILURES: usize = 24;

/// The failures' frames that lie in the workspace, innermost first. Empty stacks are left out.
pub(super) fn stacks(locator: &Locator, report: &TestReport) -> Vec<Vec<(PathBuf, usize)>> {
    let mut located = HashMap::new();
    let with_frames: Vec<_> = report.failures.iter().filter(|it| !it.frames.is_empty()).collect();
    let mut stacks = Vec::new();
    for failure in sample(&with_frames) {
        let stack = failure.frames.iter().filter_map(|frame| {
            let path = located.entry(&frame.path).or_insert_with(|| locator.locate(&frame.path));
            Some((path.clone()?, frame.line))
        });
        stacks.push(stack.collect::<Vec<_>>());
    }
    stacks.retain(|stack| !stack.is_empty());
    stacks
}

/// Up to [`MAX_FAILURES`] items, evenly spread.
pub(super) fn sample<T>(items: &[T]) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(MAX_FAILURES).max(1))
}

/// The source files that a command names, itself or by a folder or dotted module.
pub(super) fn named_files(locator: &Locator, command_line: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for word in command::words(command_line) {
        let word = word.split("::").next().unwrap_or_default().trim_start_matches("./");
        let as_module = format!("/{}", word.replace('.', "/"));
        let is_named = |path: &&PathBuf| {
            let module = format!("/{}", path.with_extension("").display());
            let holds =
                |outer: &str, inner: &str| format!("{inner}/").contains(&format!("{outer}/"));
            path.as_path() == Path::new(word)
                || is_test_path(path)
                    && (path.starts_with(word)
                        || holds(&as_module, &module)
                        || holds(&module, &as_module))
        };
        files.extend(locator.paths().iter().filter(|_| !word.is_empty()).filter(is_named).cloned());
    }
    files
}

/// One list of starts for each stack. Outer frames count for less, except the test's own.
pub(super) fn of_stack(corpus: &Corpus, stack: &[(PathBuf, usize)]) -> Vec<Start> {
    let is_in_library = |start: &Start| !start.is_in_test(corpus);
    let mut starts: Vec<_> = (stack.iter())
        .filter_map(|(path, line)| {
            let file = corpus.file(path)?;
            Some(Start { file, unit: corpus.at(file, *line), line: Some(*line), weight: 1.0 })
        })
        .collect();
    let raised_in_library = starts.first().is_some_and(is_in_library);
    for (depth, start) in starts.iter_mut().enumerate() {
        start.weight = match start.is_in_test(corpus) {
            true if raised_in_library => 0.6,
            true => 1.0,
            false => 0.6 * 0.8_f64.powi(depth as i32),
        };
    }
    starts
}

/// The test that a runner calls `name`.
pub(super) fn test_named(corpus: &Corpus, name: &str) -> Option<Id> {
    let name = name.split('[').next()?;
    let parts: Vec<_> = identifiers(name).collect();
    let is_test = |id: &Id| corpus.units[*id].is_test;
    let by_identifier = parts.iter().flat_map(|part| corpus.named(part)).copied();
    let title = name.rsplit(['>', '›']).next()?.rsplit('.').next()?.trim();
    let agreement = |id: &Id| {
        let own =
            format!("{} {}", corpus.file_of(*id).path.display(), corpus.units[*id].symbol.name);
        let symbol = &corpus.units[*id].symbol;
        (identifiers(&own).filter(|word| parts.contains(word)).count(), symbol.is_test)
    };
    by_identifier.chain(corpus.named(title).iter().copied()).filter(is_test).max_by_key(agreement)
}

/// With no failure to go by, any test in `files` may be the one. Without any, any test at all.
pub(super) fn of_files(corpus: &Corpus, files: &[PathBuf]) -> Vec<Start> {
    let mut files: Vec<_> = files.iter().filter_map(|path| corpus.file(path)).collect();
    let is_named = !files.is_empty();
    if !is_named {
        files.extend(0..corpus.files.len());
    }
    let start = |file, unit| Start { file, unit, line: None, weight: 1.0 };
    let mut starts = Vec::new();
    for file in files {
        let tests = corpus.files[file].units.clone().filter(|id| corpus.units[*id].is_test);
        starts.extend(tests.map(|id| start(file, Some(id))));
        starts.extend((is_named || corpus.files[file].is_test).then(|| start(file, None)));
    }
    starts
}

impl Start {
    pub(super) fn is_in_test(&self, corpus: &Corpus) -> bool {
        self.unit.map_or(corpus.files[self.file].is_test, |id| corpus.units[id].is_test)
    }
}
