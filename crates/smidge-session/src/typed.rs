//! What the user has typed at a terminal, across sessions. The file has a JSON object on each line.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::appender::Appender;
use crate::format::parse_line;

const VERSION: u32 = 1;
/// At this size the file becomes the older of two.
const MAX_FILE_BYTES: u64 = 512 << 10;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    text: String,
    #[serde(default)]
    session: String,
}

#[derive(Debug, Clone)]
pub struct TypedHistory {
    file: PathBuf,
}

impl TypedHistory {
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into() }
    }

    /// Oldest first.
    pub fn read(&self) -> Vec<String> {
        let files = [&self.older(), &self.file].map(|file| fs::read(file).unwrap_or_default());
        let entries = files.iter().flat_map(|bytes| lines(bytes)).filter_map(parse);
        entries.map(|entry| entry.text).collect()
    }

    pub fn add(&self, text: String, session: String) -> io::Result<()> {
        let path = &self.file;
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
        if fs::metadata(path).is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
            fs::rename(path, self.older())?;
        }
        let file = File::options().append(true).create(true).mode(0o600).open(path)?;
        file.lock()?;
        let mut appender = Appender::new(file, &fs::read(path)?);
        appender.queue(&serde_json::to_vec(&Entry { version: VERSION, text, session })?);
        appender.flush()
    }

    /// Removes what was typed in `session`. An error comes with the file that it is about.
    pub(crate) fn forget(&self, session: &str) -> Result<(), (PathBuf, io::Error)> {
        let forget = |path: PathBuf| forget_in(&path, session).map_err(|error| (path, error));
        [self.file.clone(), self.older()].into_iter().try_for_each(forget)
    }

    fn older(&self) -> PathBuf {
        self.file.with_extension("old.jsonl")
    }
}

/// In place and under the lock, so that a line which another smidge adds meanwhile is not lost.
fn forget_in(path: &Path, session: &str) -> io::Result<()> {
    let mut file = match File::options().read(true).append(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    file.lock()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let stays = |line: &&[u8]| parse(line).is_none_or(|entry| entry.session != session);
    let kept = lines(&bytes).filter(stays).collect::<Vec<_>>().concat();
    if kept.len() < bytes.len() {
        file.set_len(0)?;
        file.write_all(&kept)?;
    }
    Ok(())
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

fn parse(line: &[u8]) -> Option<Entry> {
    parse_line(line)
}

#[test]
fn the_files_stay_small_and_lose_only_a_damaged_line_or_a_forgotten_session() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("history.jsonl");
    fs::write(&file, b"{\"version\":1,\"te\xff\n{\"version\":1,\"text\":\"a\\nb\"}\r\n").unwrap();
    let history = TypedHistory::new(file);
    assert_eq!(history.read(), ["a\nb"]);

    for number in 0..200 {
        history.add(format!("{number:<10000}"), (number == 150).to_string()).unwrap();
    }
    assert!((52..=106).contains(&history.read().len()));
    assert_eq!(history.read().last().unwrap().trim(), "199");
    history.forget("false").unwrap();
    assert_eq!(history.read().concat().trim(), "150");
}

#[test]
fn a_file_with_a_bom_and_no_final_newline_loses_nothing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}{\"version\":1,\"text\":\"a\"}").unwrap();
    let history = TypedHistory::new(file.path());
    history.add("b".into(), String::new()).unwrap();
    assert_eq!(history.read(), ["a", "b"]);
}
