//! Data files that hold what the tests expect.

use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::files::is_installed;
use crate::{Language, command};

static EXPECTED: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"(^|[/_.-])(expected|goldens?|approved)([/_.\d-]|$)";
    let folder = r"(^|/)_*(snapshots|fixtures|baselines|test[_-]data)_*/";
    let name = r"(^|/)(want|expect|snapshot)\.(txt|json|out)$|\.(snap|snapshot|ambr)$";
    Regex::new(&format!("(?i-u){word}|{folder}|{name}")).unwrap()
});

/// What a run writes next to the expected file, to be compared with it.
static RECEIVED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)[/_.-](actual|received)([/_.-]|$)|\.(new|pending-snap)$").unwrap()
});

/// Whether the file's path says so, or the command compares some output with it.
pub(super) fn is_expected(test_command: &str, path: &Path) -> bool {
    let text = path.as_os_str().as_encoded_bytes();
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
        && (EXPECTED.is_match(text) && !RECEIVED.is_match(text) || is_compared())
}
