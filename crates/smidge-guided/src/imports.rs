//! Where a file has its imports, by the look of its lines.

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

#[cfg(test)]
mod tests {
    use super::*;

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
