//! Seeds and dictionaries, taken from the other crates as they are now.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::regex;
use walkdir::WalkDir;

use crate::SEPARATOR;

/// libFuzzer takes no longer ones.
const LONGEST_WORD: usize = 64;
/// What trips up any parser.
const AWKWARD: [&str; 9] = [
    SEPARATOR,
    "\r\n",
    "\u{feff}",
    "\u{a0}",
    "\u{2028}",
    "İ",
    "😀",
    "1e30",
    "18446744073709551615",
];

pub(crate) fn in_crates(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates").join(path)
}

/// The text of the file at `path`, or of those below it.
pub(crate) fn files(path: &str) -> Vec<String> {
    let entries = WalkDir::new(in_crates(path)).sort_by_file_name().into_iter();
    entries.filter_map(|entry| std::fs::read_to_string(entry.unwrap().path()).ok()).collect()
}

/// For each line of Rust that has string literals, an input with them as its parts.
pub(crate) fn cases(path: &str) -> Vec<String> {
    let files = files(path);
    let cases = files.iter().flat_map(|file| file.lines());
    let cases = cases.map(|line| literals(line).collect::<Vec<_>>().join(SEPARATOR));
    cases.filter(|case| !case.is_empty()).collect()
}

/// The short string literals at `source` and in `seeds`, in libFuzzer's format.
pub(crate) fn dictionary(source: &str, seeds: &[String]) -> String {
    let files = files(source);
    let lines = files.iter().chain(seeds).flat_map(|text| text.lines());
    let words: BTreeSet<_> = lines.flat_map(literals).chain(AWKWARD.map(String::from)).collect();
    let entry = |word: &String| {
        let escaped: String = word.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
        format!("\"{escaped}\"\n")
    };
    words.iter().filter(|word| (1..=LONGEST_WORD).contains(&word.len())).map(entry).collect()
}

/// Those with an escape that JSON lacks are left out.
fn literals(line: &str) -> impl Iterator<Item = String> {
    let found = regex!(r##"r#"(.*?)"#|r"([^"]*)"|"(?:\\.|[^"\\])*""##).captures_iter(line);
    found.filter_map(|found| match found.get(1).or(found.get(2)) {
        Some(raw) => Some(raw.as_str().to_owned()),
        None => serde_json::from_str(&found[0]).ok(),
    })
}
