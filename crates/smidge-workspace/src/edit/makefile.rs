//! Gives a recipe the tab that make insists on.

use std::path::Path;

use bstr::ByteSlice;
use regex::bytes::regex;

/// `after`, in which recipes begin with a tab. A file that had such spaces before means them.
pub(super) fn with_tabs(path: &Path, before: &[u8], after: Vec<u8>) -> Vec<u8> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let is_makefile = regex!(r"(?i-u)^(gnu)?makefile(\.(am|in))?$|\.mk$").is_match(name);
    if is_makefile && !after.contains_str(".RECIPEPREFIX") && mended(before) == before {
        mended(&after)
    } else {
        after
    }
}

/// Only a line right under a rule or its recipe is surely meant for one.
fn mended(file: &[u8]) -> Vec<u8> {
    let makes_own = regex!(
        r"(?-u)^\s*($|(ifn?eq|ifn?def|else|endif|-?include|export|override)\s|\$\((error|warning|info) |[\w.-]+( *[:?+!]=| +=|:\s))"
    );
    let (mut mended, mut in_rule, mut in_define, mut continues) = (Vec::new(), false, false, false);
    for line in file.lines_with_terminator() {
        let mut rest = line;
        match line[0] {
            _ if in_define => in_define = line.trim_ascii() != b"endef",
            b'\t' | b'#' => {}
            _ if continues => {}
            _ if regex!(r"(?-u)^ *(export |override )?define ").is_match(line) => {
                (in_define, in_rule) = (true, false)
            }
            b' ' if in_rule && !makes_own.is_match(line) => {
                mended.push(b'\t');
                rest = line.trim_ascii_start();
            }
            _ => in_rule = regex!(r"(?-u)^[^=\s][^=:]*::?([^=:]|$)").is_match(line),
        }
        mended.extend(rest);
        continues = line.trim_ascii_end().ends_with(b"\\");
    }
    mended
}
