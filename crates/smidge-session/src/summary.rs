//! A session's row in a listing, read from the two ends of its file.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use smidge_protocol::one_line;

use crate::format::{Body, Entry, Header, VERSION};

const PREVIEW_LETTERS: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Summary {
    pub id: String,
    /// When it was last written to.
    pub time: Timestamp,
    pub workspace: PathBuf,
    /// Its beginning, as one printable line.
    pub first_request: Option<String>,
    /// How many requests the current branch has.
    pub requests: usize,
}

impl Summary {
    pub(crate) fn read(id: String, time: Timestamp, header: Header, rest: BufReader<File>) -> Self {
        let (requests, first_request) = if header.version > VERSION {
            (0, Some("(written by a newer smidge)".to_owned()))
        } else {
            let (requests, title) =
                last_entry(rest.get_ref()).map(|it| (it.requests, it.title)).unwrap_or_default();
            (requests, title.or_else(|| first_request(rest)))
        };
        Self { id, time, workspace: header.workspace.into(), first_request, requests }
    }
}

pub(crate) fn preview(request: &str) -> String {
    one_line(request).chars().take(PREVIEW_LETTERS).collect()
}

fn first_request(lines: BufReader<File>) -> Option<String> {
    lines.split(b'\n').map_while(Result::ok).find_map(|line| match Entry::parse(&line)?.body {
        Body::Request { text, .. } => Some(preview(&text)),
        _ => None,
    })
}

/// Reads more and more of the file's end, until that holds a whole entry.
fn last_entry(file: &File) -> Option<Entry> {
    let length = file.metadata().ok()?.len();
    let mut wanted = 4096;
    loop {
        let start = length.saturating_sub(wanted);
        let mut end = vec![0; usize::try_from(length - start).ok()?];
        file.read_exact_at(&mut end, start).ok()?;
        let last = end.rsplit(|byte| *byte == b'\n').find_map(Entry::parse);
        if last.is_some() || start == 0 {
            return last;
        }
        wanted *= 4;
    }
}
