//! AGENTS.md files: what the team, the user and the project want the model to know.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use smidge_workspace::secrets::is_secret;

use crate::listing::spelt_out;

/// No more than this is read of one file.
pub const MAX_INSTRUCTION_BYTES: usize = 32 << 10;

const MAX_IMPORTS: usize = 16;
const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Instructions {
    /// The most general first.
    pub files: Vec<InstructionFile>,
    /// For the user: each file that was cut short or left out, and why.
    pub notices: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InstructionFile {
    pub path: PathBuf,
    pub text: String,
}

impl Instructions {
    /// Each folder comes with the repository that its files may not lead out of. A file is followed by
    /// those that it imports, if they are open to the model.
    pub(crate) fn read<'a>(
        folders: impl Iterator<Item = (&'a Path, Option<&'a Path>)>,
        is_open: impl Fn(&Path) -> bool,
    ) -> Self {
        let (mut instructions, mut seen) = (Self::default(), Vec::new());
        for (folder, confined_to) in folders {
            let (mut waiting, start) = (Vec::from_iter(file_in(folder)), seen.len());
            while let Some(path) = waiting.pop() {
                let added = resolve(&path, confined_to).and_then(|real| match () {
                    () if seen.contains(&real) => Ok(()),
                    () if seen.len() > start + MAX_IMPORTS => {
                        Err(io::Error::other(format!("at most {MAX_IMPORTS} files are imported")))
                    }
                    () if seen.len() > start && !is_open(&real) => {
                        Err(io::Error::other("a rule keeps it from being read"))
                    }
                    () => {
                        let text = instructions.add(&path, &real)?;
                        waiting.extend(
                            imports(&text)
                                .map(|name| path.with_file_name(name))
                                .filter(|it| it.is_file())
                                .rev(),
                        );
                        seen.push(real);
                        Ok(())
                    }
                });
                if let Err(error) = added {
                    instructions.notice(&path, &format!("was not read: {error}"));
                }
            }
        }
        instructions
    }

    fn add(&mut self, path: &Path, real: &Path) -> io::Result<String> {
        let mut bytes = Vec::new();
        File::open(real)?.take(MAX_INSTRUCTION_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let mut text = text.replace("\r\n", "\n");
        if bytes.len() > MAX_INSTRUCTION_BYTES {
            text.truncate(
                text.rfind('\n').unwrap_or(text.floor_char_boundary(MAX_INSTRUCTION_BYTES)),
            );
            let limit = MAX_INSTRUCTION_BYTES >> 10;
            self.notice(path, &format!("is longer than {limit} KiB; the rest was left out"));
        }
        let text = text.trim();
        if !text.is_empty() {
            self.files.push(InstructionFile { path: path.to_owned(), text: text.to_owned() });
        }
        Ok(text.to_owned())
    }

    fn notice(&mut self, path: &Path, what: &str) {
        self.notices.push(format!("{} {what}", spelt_out(path.display())));
    }
}

/// The words that begin with `@`, outside code.
fn imports(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    // A fence has an odd number of backquotes too.
    let prose: Vec<_> = text.split('`').step_by(2).collect();
    let names =
        prose.into_iter().flat_map(str::split_whitespace).filter_map(|word| word.strip_prefix('@'));
    names.map(|name| name.trim_end_matches(['.', ',', ';', ':', ')']))
}

/// The first of the names that `folder` has. Any letter case will do, as it would on macOS.
fn file_in(folder: &Path) -> Option<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    NAMES.iter().find_map(|wanted| {
        let fitting = names.iter().filter(|name| name.eq_ignore_ascii_case(wanted));
        fitting.map(|name| folder.join(name)).filter(|path| path.is_file()).min()
    })
}

/// Where `path` leads, unless a clone could use that to send the user's files to a model.
pub(crate) fn resolve(path: &Path, repository: Option<&Path>) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    if is_secret(&real) {
        return Err(io::Error::other("it links to a secret file"));
    }
    // `.git/config` and `.smidge/settings.local.toml` can hold keys.
    let is_private = |name: &std::ffi::OsStr| name == ".git" || name == "settings.local.toml";
    match repository.map(|root| real.strip_prefix(root)) {
        Some(Err(_)) => Err(io::Error::other("it links out of the repository")),
        Some(Ok(inside)) if inside.iter().any(is_private) => {
            Err(io::Error::other("it links to a private file"))
        }
        _ => Ok(real),
    }
}
