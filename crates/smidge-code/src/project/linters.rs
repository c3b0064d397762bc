//! Which linter a project uses for a file, and how that mends things by itself.

use std::fs;
use std::path::Path;

use regex::regex;

use super::formatters::RUFF;
use super::{Checker, Project, extension, holds, on_path};

const ESLINT: [&str; 7] = [
    "eslint.config.js",
    "eslint.config.mjs",
    "eslint.config.cjs",
    "eslint.config.ts",
    ".eslintrc.js",
    ".eslintrc.json",
    ".eslintrc.yml",
];
const CLIPPY: &[(&str, &str)] =
    &[("clippy.toml", ""), (".clippy.toml", ""), ("Cargo.toml", "lints.clippy")];

impl Project<'_> {
    /// The installed linter that is set up for `file`.
    pub fn linter(&self, file: &Path) -> Option<Checker> {
        let (folder, command) = match &*extension(file) {
            "py" | "pyi" => {
                let folder = self.configured(file, RUFF)?;
                let ruff = self.python_program(&folder, "ruff")?;
                (folder, format!("{ruff} check --no-cache --no-fix --output-format concise"))
            }
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" | "vue" | "svelte" => {
                let folder = self.configured(file, &ESLINT.map(|name| (name, "")))?;
                let eslint = self.node_program(&folder, "eslint").or_else(|| on_path("eslint"))?;
                (folder, format!("{eslint} ."))
            }
            "rs" if self.configured(file, CLIPPY).is_some() || self.has_workflow_with("clippy") => {
                let options =
                    "--workspace --all-targets --keep-going --offline -q --message-format short";
                let folder = self
                    .configured(file, &[("Cargo.lock", "")])
                    .or_else(|| self.configured(file, &[("Cargo.toml", "")]))?;
                (folder, format!("{} clippy {options} -- -D warnings", on_path("cargo")?))
            }
            _ => return None,
        };
        Some(self.checker(folder, &command))
    }

    fn has_workflow_with(&self, word: &str) -> bool {
        let workflows = fs::read_dir(self.repository.join(".github/workflows"));
        workflows.into_iter().flatten().flatten().any(|file| holds(&file.path(), word))
    }
}

/// The line with which a linter makes its own safe fixes, in all that it checks.
pub fn own_fixes(checker: &Checker) -> Option<String> {
    let line = regex!(r" --no-(cache|fix)\b").replace_all(&checker.line, "");
    let linter = regex!(r"\b(ruff check|eslint|cargo clippy)( |$)").captures(&line)?;
    let options = match &linter[1] {
        "cargo clippy" => "--fix --allow-dirty --allow-staged --allow-no-vcs",
        "ruff check" => "--no-cache --fix --no-unsafe-fixes",
        _ => "--fix",
    };
    Some(line.replacen(&linter[0], &format!("{} {options}{}", &linter[1], &linter[2]), 1))
}

#[test]
fn no_option_is_given_twice() {
    let checker =
        Checker { line: "ruff check --select F --no-cache src".into(), folder: ".".into() };
    assert_eq!(
        own_fixes(&checker).unwrap(),
        "ruff check --no-cache --fix --no-unsafe-fixes --select F src"
    );
}
