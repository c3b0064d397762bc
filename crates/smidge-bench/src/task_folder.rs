//! Tasks kept as folders, which are easier to read and to edit than lines of JSON.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use smidge_protocol::Problem;
use walkdir::{DirEntry, WalkDir};

use crate::{Files, Grader, Task, Withheld, input};

pub(crate) const MANIFEST: &str = "task.toml";
/// What a run of the tests, git or a file manager leaves among a task's files.
const LITTER: [&str; 4] = ["__pycache__", ".pytest_cache", ".git", ".DS_Store"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    prompt: String,
    test: String,
    withheld_test: Option<String>,
    #[serde(default)]
    hidden: bool,
}

pub(crate) fn read_all(parent: &Path) -> Result<Vec<Task>, Problem> {
    if parent.join(MANIFEST).exists() {
        // Its name is its id, which `.` does not give.
        let folder = parent.canonicalize().map_err(|error| unreadable(parent, error))?;
        return Ok(vec![read(&folder)?]);
    }
    let mut tasks = Vec::new();
    for entry in WalkDir::new(parent).min_depth(1).max_depth(1).sort_by_file_name() {
        let folder = entry.map_err(|error| unreadable(parent, error))?.into_path();
        if folder.join(MANIFEST).exists() || folder.join("files").exists() {
            tasks.push(read(&folder)?);
        }
    }
    Ok(tasks)
}

fn read(folder: &Path) -> Result<Task, Problem> {
    let manifest = input::read_text(&folder.join(MANIFEST))?;
    assemble(folder, &manifest, |part| read_files(&folder.join(part)))
}

/// The task of `folder`, wherever that is kept. `part` gives the files of a folder in it.
pub(crate) fn assemble(
    folder: &Path,
    manifest: &str,
    part: impl Fn(&str) -> Result<Files, Problem>,
) -> Result<Task, Problem> {
    let Manifest { prompt, test, withheld_test, hidden } =
        toml::from_str(manifest).map_err(|error| {
            Problem::usage(
                format!("{}: {}", folder.join(MANIFEST).display(), error.to_string().trim_end()),
                "it holds the texts `prompt` and `test`, and may hold `withheld_test` and `hidden`",
            )
        })?;
    let withheld = part("withheld")?;
    let task = Task {
        id: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        tests: part("tests")?,
        withheld: (withheld_test.is_some() || !withheld.is_empty()).then(|| Withheld {
            test: withheld_test.unwrap_or_else(|| test.clone()),
            tests: withheld,
        }),
        grader: if hidden { Grader::hidden_tests() } else { Grader::default() },
        reference: None,
        files: part("files")?,
        prompt,
        test,
    };
    let task = task.with_fix(part("fix")?);
    task.check().map_err(|problem| Problem {
        cause: format!("{}: {}", folder.display(), problem.cause),
        ..problem
    })?;
    Ok(task)
}

/// The text files under `folder`; none if there is no such folder.
fn read_files(folder: &Path) -> Result<Files, Problem> {
    let mut files = Files::new();
    if !folder.exists() {
        return Ok(files);
    }
    let is_wanted = |entry: &DirEntry| LITTER.iter().all(|name| entry.file_name() != *name);
    for entry in WalkDir::new(folder).into_iter().filter_entry(is_wanted) {
        let entry = entry.map_err(|error| unreadable(folder, error))?;
        let path = entry.path();
        if entry.file_type().is_file() {
            let text = fs::read_to_string(path).map_err(|error| unreadable(path, error))?;
            files.insert(path.strip_prefix(folder).unwrap_or(path).to_owned(), text);
        } else if !entry.file_type().is_dir() && entry.depth() > 0 {
            return Err(unreadable(path, "it is not a regular file"));
        }
    }
    Ok(files)
}

fn unreadable(path: &Path, why: impl Display) -> Problem {
    Problem::usage(
        format!("cannot read {}: {why}", path.display()),
        "a task holds only readable files of UTF-8 text; remove or convert any other",
    )
}
