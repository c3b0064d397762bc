//! Gives a recipe the tab that make insists on.

use std::collections::HashSet;
use std::path::Path;

use bstr::ByteSlice;
use regex::bytes::regex;

/// `after`, in which the new lines of recipes begin with a tab.
pub(super) fn with_tabs(path: &Path, before: &[u8], after: Vec<u8>) -> Vec<u8> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    if !regex!(r"(?i-u)^(gnu)?makefile(\.(am|in))?$|\.mk$").is_match(name)
        || after.contains_str(".RECIPEPREFIX")
    {
        return after;
    }
    let old: HashSet<_> = before.lines().collect();
    let (mut mended, mut in_rule, mut continues) = (Vec::new(), false, false);
    for line in after.lines_with_terminator() {
        let is_neutral = regex!(r"(?-u)^\s*($|#|(ifn?eq|ifn?def|else|endif)\b)").is_match(line);
        let assigns = regex!(r"(?-u)^ *(export )?[\w.]+( *[:?+!]=| +=)").is_match(line);
        let is_new = !old.contains(line.trim_end_with(|it| it == '\r' || it == '\n'));
        let mut rest = line;
        match line[0] {
            _ if continues || is_neutral => {}
            b' ' if in_rule && is_new && !assigns => {
                mended.push(b'\t');
                rest = line.trim_ascii_start();
            }
            b'\t' => {}
            _ => in_rule = !assigns && regex!(r"(?-u)^[^=]*:([^=]|$)").is_match(line),
        }
        mended.extend(rest);
        continues = line.trim_ascii_end().ends_with(b"\\");
    }
    mended
}
