//! Erasing the user's words from the history, which stays usable without them.

use std::path::Path;

use super::entry::{CLOSED, OPEN, Record};
use super::log::amend_first;
use super::{FORMAT, FORMATS, numbers_in};
use crate::Result;

/// Each byte of an erased label. The length stays, so the log is changed in place and needs no lock.
const ERASED: &str = "\0";

/// Erases the labels of a session's entries, in the history under a workspace's `state_dir`.
pub fn erase_labels(state_dir: &Path, session: &str) -> Result<()> {
    let folder = state_dir.join(FORMATS).join(FORMAT.to_string());
    if !folder.exists() {
        return Ok(());
    }
    let entries = numbers_in(&folder)?.into_iter().map(|id| folder.join(id.to_string()));
    let logs = entries.flat_map(|entry| [OPEN, CLOSED].map(|name| entry.join(name)));
    for log in logs.filter(|log| log.exists()) {
        amend_first(&log, |record| match record {
            Record::Header(header) if header.session == session => {
                header.label = ERASED.repeat(header.label.len());
            }
            _ => {}
        })?;
    }
    Ok(())
}

pub(super) fn readable(label: String) -> String {
    if label.starts_with(ERASED) { "(from a deleted conversation)".to_owned() } else { label }
}
