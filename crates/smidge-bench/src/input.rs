//! Reads files of JSON objects, and says where a fault is.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use smidge_protocol::Problem;

const MAX_BYTES: u64 = 512 << 20;

pub(crate) fn read_text(path: &Path) -> Result<String, Problem> {
    read_unpacked(path, |file| file)
}

pub(crate) fn read_unpacked<R: Read>(
    path: &Path,
    unpack: impl FnOnce(File) -> R,
) -> Result<String, Problem> {
    let unreadable = |why: &dyn Display, hint| {
        Problem::usage(format!("cannot read {}: {why}", path.display()), hint)
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| unpack(file).take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(&error, "check the path and its permissions"))?;
    if bytes.len() as u64 > MAX_BYTES {
        let why = format!("it is larger than {} MiB", MAX_BYTES >> 20);
        return Err(unreadable(&why, "split it into several files"));
    }
    // Where files were joined, each may begin with a BOM.
    Ok(smidge_workspace::edit::decode(&bytes).replace("\n\u{feff}", "\n"))
}

/// One of a file's JSON values.
pub(crate) struct Entry<'a> {
    path: &'a Path,
    /// All of the file that comes before it.
    before: &'a str,
    text: &'a str,
}

/// The values that follow one another in `text`, however they are laid out. An array stands for its
/// items.
pub(crate) fn entries<'a>(
    path: &'a Path,
    text: &'a str,
    hint: &str,
) -> Result<Vec<Entry<'a>>, Problem> {
    let mut entries = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.map_err(|error| {
            let cause = format!("{}, at column {}", cause(&error), error.column());
            problem_at(path, error.line(), cause, hint)
        })?;
        let items = serde_json::from_str(value.get()).unwrap_or(vec![value]);
        entries.extend(items.into_iter().map(|item| {
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            Entry { path, before: &text[..start], text: item.get() }
        }));
    }
    Ok(entries)
}

impl Entry<'_> {
    pub(crate) fn parse<T: DeserializeOwned>(&self, hint: &str) -> Result<T, Problem> {
        serde_json::from_str(self.text).map_err(|error| self.problem(cause(&error), hint))
    }

    pub(crate) fn line(&self) -> usize {
        self.before.matches('\n').count() + 1
    }

    pub(crate) fn problem(&self, cause: impl Display, hint: impl Display) -> Problem {
        problem_at(self.path, self.line(), cause, hint)
    }
}

/// Reads a task's id, which people also write as a number.
pub(crate) fn id<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match Value::deserialize(from)? {
        Value::Number(number) => Ok(number.to_string()),
        other => String::deserialize(other).map_err(serde::de::Error::custom),
    }
}

fn problem_at(path: &Path, line: usize, cause: impl Display, hint: impl Display) -> Problem {
    Problem::usage(format!("{}:{line}: {cause}", path.display()), hint)
}

/// Without its place, and cut short, since it may quote a whole file of a task.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    format!("{:.200}", message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause))
}
