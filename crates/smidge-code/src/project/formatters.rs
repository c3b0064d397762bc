//! Which formatter a project uses for a file, and how much of its work to keep.

use std::path::{Path, PathBuf};

use regex::regex;
use similar::{DiffTag, TextDiff};

use super::{Project, extension, on_path, quoted, relative, text_of};

const PRE_COMMIT: &str = ".pre-commit-config.yaml";
const BLACK: &[(&str, &str)] = &[("pyproject.toml", "[tool.black"), (PRE_COMMIT, "id: black")];
const RUFF_FORMAT: &[(&str, &str)] = &[
    ("pyproject.toml", "[tool.ruff.format"),
    ("ruff.toml", "[format"),
    (".ruff.toml", "[format"),
    (PRE_COMMIT, "id: ruff-format"),
];
pub(super) const RUFF: &[(&str, &str)] =
    &[("pyproject.toml", "[tool.ruff"), ("ruff.toml", ""), (".ruff.toml", "")];
const RUSTFMT: &[(&str, &str)] = &[("rustfmt.toml", ""), (".rustfmt.toml", "")];
const BIOME: &[(&str, &str)] = &[("biome.json", ""), ("biome.jsonc", "")];
const PRETTIER_FILES: [&str; 2] = [".prettierrc", "prettier.config."];
/// In a file that was not formatted, a correction may take in this many lines that were not changed.
const SPILL_LINES: usize = 2;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Formatter {
    /// Reads code on its input and prints it formatted. `{file}` stands for the code's path.
    pub command: String,
    pub folder: PathBuf,
    /// The project's settings name it. Otherwise only a file's own look shows that it is in use.
    pub is_declared: bool,
}

impl Project<'_> {
    /// The installed formatter that is set up for `file`.
    pub fn formatter(&self, file: &Path) -> Option<Formatter> {
        match &*extension(file) {
            "rs" => self.rustfmt(file),
            "go" => Some(declared(self.configured(file, &[("go.mod", "")])?, on_path("gofmt")?)),
            "py" | "pyi" => self.python_formatter(file),
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" | "json" | "css" => {
                self.biome(file).or_else(|| self.prettier(file))
            }
            "scss" | "less" | "vue" | "html" | "md" | "yaml" | "yml" => self.prettier(file),
            "c" | "h" | "cc" | "cpp" | "cxx" | "hh" | "hpp" | "hxx" => Some(declared(
                self.configured(file, &[(".clang-format", "")])?,
                format!("{} --assume-filename={{file}}", on_path("clang-format")?),
            )),
            _ => None,
        }
    }

    /// A line for the workspace's shell that prints `file` formatted, and nothing else.
    pub fn format_line(&self, formatter: &Formatter, file: &Path) -> String {
        let from_there = quoted(&relative(&formatter.folder, &self.root.join(file)));
        let line = self.line(&formatter.folder, &formatter.command.replace("{file}", &from_there));
        format!("({line}\n) < {} 2> /dev/null", quoted(file))
    }

    fn rustfmt(&self, file: &Path) -> Option<Formatter> {
        let package = self.configured(file, &[("Cargo.toml", "")])?;
        let edition = |folder: &Path| {
            let manifest = text_of(&folder.join("Cargo.toml"))?;
            Some(regex!(r#"(?m)^edition *= *["']([0-9]{4})"#).captures(&manifest)?[1].to_owned())
        };
        let edition =
            self.above(file, |folder| edition(folder).is_some()).and_then(|it| edition(&it));
        let option = edition.map(|year| format!(" --edition {year}")).unwrap_or_default();
        let settings = self.configured(file, RUSTFMT);
        Some(Formatter {
            command: on_path("rustfmt")? + &option,
            is_declared: settings.is_some(),
            folder: settings.unwrap_or(package),
        })
    }

    fn python_formatter(&self, file: &Path) -> Option<Formatter> {
        let set_up = |signs, name, options: &str| {
            let folder = self.configured(file, signs)?;
            let program = self.python_program(&folder, name)?;
            Some(declared(folder, format!("{program} {options} --stdin-filename {{file}} -")))
        };
        let ruff = |signs| set_up(signs, "ruff", "format --no-cache --force-exclude");
        (ruff(RUFF_FORMAT).or_else(|| set_up(BLACK, "black", "-q")))
            .or_else(|| Some(Formatter { is_declared: false, ..ruff(RUFF)? }))
    }

    fn biome(&self, file: &Path) -> Option<Formatter> {
        let folder = self.configured(file, BIOME)?;
        let program = self.node_program(&folder, "biome")?;
        Some(declared(folder, format!("{program} format --stdin-file-path={{file}}")))
    }

    fn prettier(&self, file: &Path) -> Option<Formatter> {
        let has_settings = |folder: &Path| {
            let names = folder.read_dir().into_iter().flatten().flatten().map(|it| it.file_name());
            let mut names = names.filter_map(|name| name.into_string().ok());
            names.any(|name| PRETTIER_FILES.iter().any(|start| name.starts_with(start)))
        };
        // It looks for its list of files to ignore only where it runs.
        let folder = (self.configured(file, &[(".prettierignore", "")]))
            .or_else(|| self.above(file, has_settings))
            .or_else(|| self.configured(file, &[("package.json", "\"prettier\":")]))?;
        let program = self.node_program(&folder, "prettier")?;
        Some(declared(folder, format!("{program} --stdin-filepath {{file}}")))
    }
}

fn declared(folder: PathBuf, command: String) -> Formatter {
    Formatter { command, folder, is_declared: true }
}

/// `after`, with only those corrections of `formatted` that are to lines changed since `before`.
pub fn formatted_where_changed(before: &str, after: &str, formatted: &str) -> String {
    let [old, new] = [after, formatted].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let before: Vec<_> = before.split_inclusive('\n').collect();
    let diff = |old: &[&str], new: &[&str]| {
        let limit = std::time::Duration::from_secs(1);
        TextDiff::configure().timeout(limit).diff_slices(old, new).ops().to_vec()
    };
    let mut is_changed = vec![false; old.len()];
    for step in diff(&before, &old).iter().filter(|step| step.tag() != DiffTag::Equal) {
        is_changed[step.new_range()].fill(true);
    }
    let mut text = String::new();
    for step in diff(&old, &new) {
        let (from, to) = (step.old_range(), step.new_range());
        let changed = is_changed[from.clone()].iter().filter(|&&changed| changed).count();
        let is_beside =
            || is_changed.iter().skip(from.start.saturating_sub(1)).take(2).any(|&it| it);
        if from.len() == to.len() {
            text.extend(
                from.zip(to).map(|(at, to)| if is_changed[at] { new[to] } else { old[at] }),
            );
        } else if changed > 0 && from.len() - changed <= SPILL_LINES
            || from.is_empty() && is_beside()
        {
            text.extend(new[to].iter().copied());
        } else {
            text.extend(old[from].iter().copied());
        }
    }
    text
}
