//! The checkers and formatters that a project has set up, by its manifests. Nothing of it is run here.

mod checkers;
mod diagnostics;
mod formatters;
mod linters;
mod offers;

use std::fs;
use std::path::{Path, PathBuf};

pub use checkers::{Checker, is_build_input};
pub use diagnostics::{Diagnostic, new_diagnostics};
pub use formatters::{Formatter, formatted_where_changed};
pub use linters::own_fixes;
pub use offers::{Offer, offers_command};

/// A workspace within its repository, since a package's tools are often set up above it.
#[derive(Debug, Clone, Copy)]
pub struct Project<'a> {
    pub root: &'a Path,
    /// `root`, or a folder above it.
    pub repository: &'a Path,
}

impl Project<'_> {
    /// The nearest folder that `fits`, from that of `file` up to the top of the repository.
    fn above(&self, file: &Path, fits: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let file = self.root.join(file);
        let folders = file.ancestors().skip(1);
        let mut folders = folders.take_while(|folder| folder.starts_with(self.repository));
        folders.find(|folder| fits(folder)).map(Path::to_owned)
    }

    /// The nearest folder above `file` in which one of these files holds its text.
    fn configured(&self, file: &Path, signs: &[(&str, &str)]) -> Option<PathBuf> {
        self.above(file, |folder| signs.iter().any(|(name, text)| holds(&folder.join(name), text)))
    }

    /// A program that the project installed, as a word for a command that runs in `folder`.
    fn local(&self, folder: &Path, bins: &[&str], name: &str) -> Option<String> {
        bins.iter().find_map(|bin| {
            let program = Path::new(bin).join(name);
            let home = self.above(&folder.join(name), |home| home.join(&program).is_file())?;
            Some(quoted(&relative(folder, &home.join(program))))
        })
    }

    fn node_program(&self, folder: &Path, name: &str) -> Option<String> {
        self.local(folder, &["node_modules/.bin"], name)
    }

    fn python_program(&self, folder: &Path, name: &str) -> Option<String> {
        self.local(folder, &[".venv/bin", "venv/bin"], name).or_else(|| on_path(name))
    }

    /// `command` as a line for the workspace's shell that runs it in `folder`.
    fn line(&self, folder: &Path, command: &str) -> String {
        match folder == self.root {
            true => command.to_owned(),
            false => format!("cd {} && {command}", quoted(&relative(self.root, folder))),
        }
    }
}

fn on_path(name: &str) -> Option<String> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).any(|folder| folder.join(name).is_file()).then(|| name.to_owned())
}

fn text_of(file: &Path) -> Option<String> {
    file.is_file().then(|| fs::read_to_string(file).ok())?
}

fn holds(file: &Path, text: &str) -> bool {
    text_of(file).is_some_and(|content| content.contains(text))
}

/// The way from one absolute path to another.
fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect()
}

/// One word of a command, which no program takes for an option.
fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    let lead = if path.starts_with('-') { "./" } else { "" };
    shell_words::quote(&format!("{lead}{path}")).into_owned()
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
