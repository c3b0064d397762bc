//! Files that hold what the tests expect, though they are no tests.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use regex::bytes::regex;

use smidge_code::{Kind, Language, command, is_installed, is_test_path, source_paths};
use smidge_workspace::{Change, Workspace};

/// Whether the file's path says so, or the command compares some output with it.
pub(crate) fn is_expected(test_command: &str, path: &Path) -> bool {
    let text = path.as_os_str().as_encoded_bytes();
    let expected = regex!(
        r"(?ix-u)
        (^|[/_.-]) (expected|goldens?|approved) ([/_.\d-]|$)
        | (^|/) _*(snapshots|fixtures|baselines|test[_-]data)_* /
        | (^|/) (want|expect|snapshot)\.(txt|json|out)$
        | \.(snap|snapshot|ambr)$"
    );
    // What a run writes next to the expected file, to be compared with it.
    let received = regex!(r"(?i-u)[/_.-](actual|received)([/_.-]|$)|\.(new|pending-snap)$");
    let is_compared = || {
        let mut piped =
            test_command.split('|').skip(1).filter_map(|it| it.split([';', '&', '>']).next());
        piped.any(|step| {
            matches!(command::words(step).next(), Some("diff" | "cmp"))
                && command::names(step, path)
        })
    };
    Language::of(path).is_none()
        && !is_installed(path)
        && (expected.is_match(text) && !received.is_match(text) || is_compared())
}

/// Whether `change` alters only data or constants that tests alone read, to set them against what
/// the project's functions give. A value that a test checks by itself is the code under test.
pub(crate) fn only_tests_read(workspace: &Workspace, change: &Change) -> bool {
    let Some(names) = changed_values(change) else { return false };
    let is_read = |text: &[u8]| names.iter().any(|name| text.contains_str(name));
    let read = |path: PathBuf| Some((workspace.read(&path).ok()?, path));
    let (tests, code): (Vec<_>, Vec<_>) = (source_paths(workspace).into_iter())
        .filter(|path| *path != change.path)
        .filter_map(read)
        .partition(|(_, path)| is_test_path(path));
    let is_a_function = |name: &str| {
        code.iter().filter(|(text, _)| text.contains_str(name)).any(|(text, path)| {
            Language::of(path).is_some_and(|it| !it.symbols_named(text, name).is_empty())
        })
    };
    let compares = |(text, path): &(Vec<u8>, PathBuf)| {
        let lines: Vec<_> = text.lines().collect();
        let references = Language::of(path).map(|it| it.references(text)).unwrap_or_default();
        let is_near =
            |line: usize| lines[line.saturating_sub(2)..].iter().take(3).any(|it| is_read(it));
        references.iter().any(|it| it.is_call && is_near(it.line) && is_a_function(it.name))
    };
    !code.iter().any(|(text, _)| is_read(text))
        && tests.iter().filter(|(text, _)| is_read(text)).any(compares)
}

/// The name of a data file, or of the constants that are all that changed in a source file and that
/// nothing else there uses.
fn changed_values(change: &Change) -> Option<Vec<String>> {
    let (before, after) = (change.before.as_deref()?, change.after.as_deref()?);
    let Some(language) = Language::of(&change.path) else {
        return Some(vec![change.path.file_name()?.to_str()?.to_owned()]);
    };
    let (mut symbols, references) = language.analyse(before);
    symbols.retain(|it| !after.contains_str(&before[it.range.clone()]));
    let is_value = |it: &smidge_code::Symbol| {
        it.kind == Kind::Constant && references.iter().all(|used| used.name != it.name)
    };
    (!symbols.is_empty() && symbols.iter().all(is_value))
        .then(|| symbols.into_iter().map(|it| it.name).collect())
}
