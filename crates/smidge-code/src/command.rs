//! What a test command's line names.

use std::path::{Path, PathBuf};

const INTERPRETERS: &[&str] = &[
    "python", "pypy", "node", "tsx", "ts-node", "bun", "deno", "sh", "bash", "ruby", "php", "java",
];

/// The words of a command line, without its quotes and operators.
pub fn words(line: &str) -> impl Iterator<Item = &str> {
    let separates = |c: char| c.is_whitespace() || "\"';&|()<>=".contains(c);
    line.split(separates).filter(|word| !word.is_empty())
}

/// Whether `line` names the file at `path`, from the root or from a folder that it changes to.
pub fn names(line: &str, path: &Path) -> bool {
    words(line).any(|word| is_path(line, word, path))
}

/// Whether `line` runs the file at `path`, itself or as the script of an interpreter.
pub fn runs(line: &str, path: &Path) -> bool {
    line.split([';', '&', '|', '\n', '(']).any(|simple| {
        let words: Vec<_> = (simple.split_whitespace())
            .filter(|word| !word.starts_with('-') && !word.contains('='))
            .map(|word| word.trim_matches(['"', '\'', ')', '@']))
            .collect();
        let is_interpreter = |word: &str| {
            let name = word.rsplit('/').next().unwrap_or(word);
            INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
        };
        let scripts = words.windows(2).filter(|pair| is_interpreter(pair[0])).map(|pair| &pair[1]);
        words.first().into_iter().chain(scripts).any(|word| is_path(line, word, path))
    })
}

fn is_path(line: &str, word: &str, path: &Path) -> bool {
    let all: Vec<_> = words(line).collect();
    let folders = all.windows(2).filter(|pair| pair[0] == "cd").map(|pair| pair[1]);
    let without_dots = |path: PathBuf| path.iter().filter(|it| *it != ".").collect::<PathBuf>();
    folders.chain([""]).any(|folder| without_dots(Path::new(folder).join(word)) == path)
        || word.starts_with('/') && Path::new(word).ends_with(path)
}
