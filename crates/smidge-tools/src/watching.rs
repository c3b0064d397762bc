//! Changes to files, for those who watch: the user's for the model, and the model's for the user.

use std::path::{Path, PathBuf};

use smidge_protocol::Problem;
use smidge_protocol::view::FileChange;
use smidge_workspace::secrets::is_secret;
use smidge_workspace::{Change, edit};

use crate::Ticket;
use crate::seen::digest;

/// No front end shows a larger file side by side.
const MAX_SHOWN_BYTES: usize = 512 << 10;

/// Those of `changes` that can be shown whole: text of a moderate size, and no secret file.
pub fn file_changes(
    root: &Path,
    changes: &[Change],
    redact: impl Fn(&str) -> String,
) -> Vec<FileChange> {
    let side = |bytes: &Option<Vec<u8>>| match bytes {
        None => Some(None),
        Some(bytes) if bytes.len() > MAX_SHOWN_BYTES => None,
        Some(bytes) => {
            Some(edit::decode(bytes)).filter(|it| !it.contains('\0')).map(|it| Some(redact(&it)))
        }
    };
    let open = changes.iter().filter(|change| !is_secret(&root.join(&change.path)));
    open.filter_map(|Change { path, before, after }| {
        let path = path.display().to_string();
        Some(FileChange { path, before: side(before)?, after: side(after)? })
    })
    .collect()
}

impl Ticket<'_> {
    pub fn file_changes(&self, changes: &[Change]) -> Vec<FileChange> {
        file_changes(self.workspace().root(), changes, |text| self.redact(text))
    }

    /// The files that someone else has changed since the model saw them. Each version is named once.
    pub fn take_changed_meanwhile(&self) -> Result<Vec<PathBuf>, Problem> {
        let seen = self.seen.lock().unwrap();
        let mut told = self.toolkit.told.lock().unwrap();
        let mut changed = Vec::new();
        for path in seen.paths() {
            let Ok(now) = self.read_latest(path) else { continue };
            let content = now.as_deref().unwrap_or_default();
            if !seen.is_stale(path, content) {
                told.remove(path);
            } else if told.insert(path.clone(), digest(content)) != Some(digest(content)) {
                changed.push((path.clone(), now));
            }
        }
        if !changed.is_empty() {
            let own = self.changes()?;
            changed
                .retain(|(path, now)| !own.iter().any(|it| it.path == *path && it.after == *now));
        }
        Ok(changed.into_iter().map(|(path, _)| path).collect())
    }
}
