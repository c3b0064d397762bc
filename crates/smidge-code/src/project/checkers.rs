//! Which compiler or type checker has a say on a changed file.

use std::path::{Path, PathBuf};

use regex::regex;

use super::{Project, extension, holds, on_path, quoted, text_of};
use crate::{Language, is_installed};

const MYPY: &[(&str, &str)] = &[
    ("mypy.ini", ""),
    (".mypy.ini", ""),
    ("pyproject.toml", "[tool.mypy"),
    ("setup.cfg", "[mypy"),
];
const PYRIGHT: &[(&str, &str)] = &[("pyrightconfig.json", ""), ("pyproject.toml", "[tool.pyright")];
const NODE_WORKSPACE: &[(&str, &str)] =
    &[("pnpm-workspace.yaml", ""), ("package.json", "\"workspaces\"")];
/// How deep a workspace's packages lie, as in `packages/ui/button/package.json`.
const PACKAGE_DEPTH: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checker {
    /// For the workspace's shell.
    pub line: String,
    /// Where it runs. The paths that it prints start there, or above.
    pub folder: PathBuf,
}

/// Whether a checker's verdict can depend on a file.
pub fn is_build_input(path: &Path) -> bool {
    let is_manifest = ["toml", "json", "ini", "cfg", "mod", "lock"].contains(&&*extension(path));
    (is_manifest || Language::of(path).is_some()) && !is_installed(path)
}

impl Project<'_> {
    /// The installed checkers that are set up for any of `files`, or for code that depends on them.
    pub fn checkers<'p>(&self, files: impl IntoIterator<Item = &'p Path>) -> Vec<Checker> {
        let mut checkers = Vec::new();
        for file in files.into_iter().filter(|file| !is_installed(file)) {
            let found = match &*extension(file) {
                "rs" => Vec::from_iter(self.cargo(file)),
                "toml" if file.ends_with("Cargo.toml") => Vec::from_iter(self.cargo(file)),
                "go" => Vec::from_iter(self.go(file)),
                "py" | "pyi" => Vec::from_iter(self.mypy(file).or_else(|| self.pyright(file))),
                "ts" | "tsx" | "mts" | "cts" => self.typescript(file),
                _ => continue,
            };
            for checker in found {
                if !checkers.contains(&checker) {
                    checkers.push(checker);
                }
            }
        }
        checkers
    }

    pub(super) fn checker(&self, folder: PathBuf, command: &str) -> Checker {
        Checker { line: self.line(&folder, command), folder }
    }

    fn cargo(&self, file: &Path) -> Option<Checker> {
        let package = self.configured(file, &[("Cargo.toml", "")])?;
        let workspace = self.configured(file, &[("Cargo.toml", "[workspace")]);
        let folder = workspace.filter(|folder| folder.starts_with(self.root)).unwrap_or(package);
        let options = "--workspace --all-targets --keep-going --offline -q --message-format short";
        Some(self.checker(folder, &format!("{} check {options}", on_path("cargo")?)))
    }

    fn go(&self, file: &Path) -> Option<Checker> {
        let folder = self.configured(file, &[("go.mod", "")])?;
        Some(self.checker(folder, &format!("{} vet ./...", on_path("go")?)))
    }

    fn mypy(&self, file: &Path) -> Option<Checker> {
        let folder = self.configured(file, MYPY)?;
        let names_targets = MYPY.iter().any(|(name, sign)| {
            let text = text_of(&folder.join(name)).unwrap_or_default();
            let section = text.find(sign).and_then(|at| text[at..].split("\n[").next());
            section
                .is_some_and(|section| regex!("(?m)^(files|packages|modules) *=").is_match(section))
        });
        let (program, target) =
            (self.python_program(&folder, "mypy")?, if names_targets { "" } else { " ." });
        // The cache stays out of the project, part of which the sandbox may not write.
        let command =
            format!("{program} --no-pretty --cache-dir \"${{TMPDIR:-/tmp}}/mypy\"{target}");
        Some(self.checker(folder, &command))
    }

    fn pyright(&self, file: &Path) -> Option<Checker> {
        let folder = self.configured(file, PYRIGHT)?;
        let program = self.node_program(&folder, "pyright");
        let program = program.or_else(|| self.python_program(&folder, "pyright"))?;
        Some(self.checker(folder, &program))
    }

    fn typescript(&self, file: &Path) -> Vec<Checker> {
        let own = self.configured(file, &[("tsconfig.json", "")]);
        let folders = own.into_iter().chain(self.dependents(file).unwrap_or_default());
        folders.filter_map(|folder| self.tsc(&folder)).flatten().collect()
    }

    fn tsc(&self, folder: &Path) -> Option<Vec<Checker>> {
        let config = text_of(&folder.join("tsconfig.json"))?;
        let command = format!("{} --noEmit --pretty false", self.node_program(folder, "tsc")?);
        // A configuration may only point to others.
        let commands = match regex!(r#""files"\s*:\s*\[\s*\]"#).is_match(&config) {
            false => vec![command],
            true => regex!(r#""path"\s*:\s*"([^"]+)""#)
                .captures_iter(&config)
                .map(|other| format!("{command} -p {}", quoted(Path::new(&other[1]))))
                .collect(),
        };
        Some(commands.iter().map(|command| self.checker(folder.to_owned(), command)).collect())
    }

    /// The other packages of a pnpm, npm or yarn workspace that depend on the one with `file`.
    fn dependents(&self, file: &Path) -> Option<Vec<PathBuf>> {
        let package = self.configured(file, &[("package.json", "")])?;
        let manifest = text_of(&package.join("package.json"))?;
        let manifest: serde_json::Value =
            serde_json::from_str(manifest.trim_start_matches('\u{feff}')).ok()?;
        let dependency = format!("{}:", manifest.get("name")?);
        let walk = ignore::WalkBuilder::new(self.configured(file, NODE_WORKSPACE)?)
            .max_depth(Some(PACKAGE_DEPTH))
            .filter_entry(|entry| !is_installed(entry.file_name().as_ref()))
            .sort_by_file_name(Ord::cmp)
            .build();
        let manifests = walk.flatten().filter(|entry| entry.file_name() == "package.json");
        let dependents = manifests.filter(|entry| holds(entry.path(), &dependency));
        Some(dependents.filter_map(|entry| Some(entry.path().parent()?.to_owned())).collect())
    }
}
