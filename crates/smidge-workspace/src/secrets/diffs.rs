//! The lines of secret files in a diff. Their old values are in no file that could be learned from.

use std::ops::Range;
use std::path::Path;

use super::is_secret;

/// Where in `text` such lines are, less the mark that each begins with.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    if !text.contains("\n@@") {
        return Vec::new();
    }
    let (mut found, mut at) = (Vec::new(), 0);
    let (mut is_secret_file, mut is_in_hunk) = (false, false);
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let new_name = lines.peek().and_then(|next| next.strip_prefix("+++ "));
        if let Some(names) = line.strip_prefix("--- ").zip(new_name) {
            let path = |name: &str| {
                let name = name.split('\t').next().unwrap_or_default();
                is_secret(Path::new(name.trim().trim_matches('"')))
            };
            (is_secret_file, is_in_hunk) = (path(names.0) || path(names.1), false);
        } else if line.starts_with("@@") {
            is_in_hunk = true;
            // git repeats an earlier line of the file here.
            let end = line.rfind("@@ ").filter(|&end| end > 0).map_or(line.len(), |end| end + 3);
            found.extend(is_secret_file.then(|| at + end..at + line.trim_end().len()));
        } else if !line.starts_with(['+', '-', ' ', '\\', '\r', '\n']) {
            (is_secret_file, is_in_hunk) = (false, false);
        } else if is_secret_file && is_in_hunk && !line.starts_with('\\') {
            found.push(at + 1..at + line.trim_end().len());
        }
        at += line.len();
    }
    found.retain(|range| !range.is_empty());
    found
}

#[cfg(test)]
mod tests {
    use crate::secrets::{MARKER, Redactor};

    #[test]
    fn only_the_hunks_of_secret_files_are_blanked() {
        let diff = |old: &str, other: &str| {
            format!(
                "diff --git a/.env b/.env\n--- a/.env\n+++ /dev/null\n@@ -5,2 +0,0 @@ {other}\n-{old}\r\n-\n\
                 --- a/a.py\t2020\n+++ b/a.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n"
            )
        };
        let redacted = Redactor::default().redact(&diff("DOOR=sunnyday", "GATE=rainyday"));
        assert_eq!(redacted, diff(MARKER, MARKER));
    }
}
