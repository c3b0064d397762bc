//! Where a file has its imports, by the look of its lines.

use smidge_workspace::{Change, edit};

use crate::words::words;

const IMPORT_WORDS: [&str; 6] = ["import ", "from ", "use ", "#include ", "using ", "require "];

/// Whether a line is a whole import at the top level.
pub(crate) fn is_import(line: &str) -> bool {
    starts_import(line) && !line.trim_end().ends_with(['(', '{', ',', '\\'])
}

fn starts_import(line: &str) -> bool {
    IMPORT_WORDS.iter().any(|word| line.starts_with(word))
        || line.contains("= require(") && !line.starts_with([' ', '\t'])
}

/// The end of the imports at the top of a file or, without any, of what must stay above them.
pub(crate) fn end_of_imports(source: &[u8]) -> usize {
    let start = if source.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let (mut at, mut end, mut closer) = (start, start, None);
    for bytes in source[start..].split_inclusive(|&byte| byte == b'\n') {
        at += bytes.len();
        let line = String::from_utf8_lossy(bytes);
        let line = line.trim_end();
        let begins = |marks: &[&str]| marks.iter().any(|mark| line.starts_with(mark));
        let is_head = closer.is_some()
            || starts_import(line)
            || begins(&[
                "#!", "//!", "\"\"\"", "'''", "package ", "'use ", "\"use ", "<?php", "# -*-",
            ]);
        if !(is_head || line.is_empty() || begins(&["#", "//", "/*", " *"])) {
            break;
        }
        closer = match closer {
            Some(closer) => Some(closer).filter(|closer| !line.contains(closer)),
            None => [("\"\"\"", "\"\"\""), ("'''", "'''"), ("(", ")"), ("{", "}")]
                .into_iter()
                .find(|(open, close)| {
                    is_head && line.split_once(open).is_some_and(|(_, rest)| !rest.contains(close))
                })
                .map(|(_, close)| close),
        };
        if is_head && bytes.ends_with(b"\n") {
            end = at;
        }
    }
    end
}

/// `change` with those of `imports` that bring in a name which it is the first to use.
pub(crate) fn with_imports(change: Change, imports: &[String]) -> Change {
    let (Some(before), Some(after)) = (&change.before, &change.after) else { return change };
    let (old, new) = (edit::decode(before), edit::decode(after));
    let is_new = |name: &str| words(&new).any(|it| it == name) && words(&old).all(|it| it != name);
    let is_needed = |line: &&String| !new.contains(*line) && words(line).skip(1).any(is_new);
    let needed: String = imports.iter().filter(is_needed).flat_map(|line| [line, "\n"]).collect();
    let (head, rest) = after.split_at(end_of_imports(after));
    let after = [head, edit::in_line_endings_of(before, &needed).as_bytes(), rest].concat();
    Change { after: Some(after), ..change }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replys_import_is_taken_over_if_the_change_needs_it() {
        let (before, after) =
            (Some("import a\r\nf(a)\r\n".into()), Some("import a\r\nf(a, B)\r\n".into()));
        let imports = ["import a", "from m import B", "import unused"].map(String::from);
        let change = with_imports(Change { path: "x.py".into(), before, after }, &imports);
        assert_eq!(change.after.unwrap(), b"import a\r\nfrom m import B\r\nf(a, B)\r\n");
    }

    #[test]
    fn the_imports_end_below_whatever_must_come_first() {
        for (head, rest) in [
            ("", "# About f.\ndef f(): pass\n"),
            ("\u{feff}", "def f(): pass"),
            ("#!/bin/python\n\"\"\"Doc (one\nmore.\n\"\"\"\n", "\ndef f(): pass\n"),
            (
                "# Licence\nimport a\r\nfrom b import (\r\n    c,\r\n)\r\n",
                "\r\nX = 1\r\nimport late\r\n",
            ),
            ("'use strict'\nconst a = require('a')\n", "\nconst b = 1\n"),
            ("//! Doc.\n\nuse a::{\n    b,\n};\n", "\n#[derive(Debug)]\nstruct S;\n"),
        ] {
            assert_eq!(end_of_imports(format!("{head}{rest}").as_bytes()), head.len(), "{head}");
        }
    }
}
