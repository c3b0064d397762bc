//! The model's changes with their modes and links, exactly enough for a patch.

use std::collections::BTreeMap;

use super::Checkpoint;
use crate::Result;
use crate::error::At;
use crate::history::pack::Pack;
use crate::history::state::{State, as_path};
use crate::history::{Author, DIFF_TOTAL_BYTES};
use crate::patch::{EXECUTABLE, PLAIN, Revision, SYMLINK, Version};
use crate::workspace::lock;

impl Checkpoint {
    /// Each path that the model changed, from how the request found it to how the model left it.
    pub fn revisions(&self) -> Result<Vec<Revision>> {
        self.shared.settle_if_needed()?;
        let progress = lock(&self.shared.progress);
        let Some(entry) = &progress.entry else { return Ok(Vec::new()) };
        let mut spans = BTreeMap::new();
        for step in progress.standing_steps() {
            let (_, after) = spans.entry(&step.path).or_insert((&step.before, None));
            if step.author == Author::Model {
                *after = Some(&step.after);
            }
        }
        let (mut revisions, mut room) = (Vec::new(), DIFF_TOTAL_BYTES);
        for (path, (before, after)) in spans {
            let Some(after) = after.filter(|after| *after != before) else { continue };
            let revision = Revision {
                path: as_path(path).to_owned(),
                before: version(before, &entry.pack, &mut room)?,
                after: version(after, &entry.pack, &mut room)?,
            };
            let is_unknown = revision.after.as_ref().is_some_and(|it| it.bytes.is_none());
            if revision.before != revision.after || is_unknown {
                revisions.push(revision);
            }
        }
        Ok(revisions)
    }
}

pub(in crate::history) fn version(
    state: &State,
    pack: &Pack,
    room: &mut u64,
) -> Result<Option<Version>> {
    Ok(match state {
        State::Absent | State::Folder { .. } => None,
        State::Symlink(target) => Some(Version { mode: SYMLINK, bytes: Some(target.to_vec()) }),
        State::Unsaved { .. } => Some(Version { mode: PLAIN, bytes: None }),
        State::File { mode, content } => {
            let mut bytes = (content.offset.is_some() && content.len <= *room).then(Vec::new);
            if let Some(bytes) = &mut bytes {
                *room -= content.len;
                pack.extract(content, bytes).at(pack.path())?;
            }
            Some(Version { mode: if mode & 0o100 == 0 { PLAIN } else { EXECUTABLE }, bytes })
        }
    })
}
