//! Data files that hold what the tests expect.

use std::path::Path;

use regex::bytes::regex;

use crate::files::is_installed;
use crate::{Language, command};

/// Whether the file's path says so, or the command compares some output with it.
pub(super) fn is_expected(test_command: &str, path: &Path) -> bool {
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
