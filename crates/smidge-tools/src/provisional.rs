//! Work that ends as a patch, with every file as it was.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use smidge_code::is_installed;
use smidge_protocol::Problem;
use smidge_workspace::Workspace;
use smidge_workspace::patch::{Revision, Unpatchable, patch};

use crate::{Ticket, Toolkit, problem};

impl Ticket<'_> {
    /// All that the request changes is taken back when it ends, however it ends.
    pub async fn make_provisional(&self) -> Result<(), Problem> {
        self.hold_workspace().await?;
        self.is_provisional.store(true, Ordering::Relaxed);
        self.toolkit.history.make_provisional(self.checkpoint()).map_err(problem)
    }

    /// The model's changes so far, without new files that git would ignore.
    pub fn patch(&self) -> Result<String, Problem> {
        let mut revisions = self.checkpoint().revisions().map_err(problem)?;
        let is_new =
            |revision: &Revision| revision.before.is_none() && !self.is_secret(&revision.path);
        if revisions.iter().any(is_new) {
            let wanted = unignored(self.workspace());
            revisions.retain(|revision| {
                let is_left_out = is_new(revision) && !wanted.contains(&revision.path);
                if is_left_out {
                    let path = revision.path.display();
                    self.events().notice(format!("the patch leaves out {path}, which is ignored"));
                }
                !is_left_out
            });
        }
        let text = match revisions.iter().find(|revision| self.is_secret(&revision.path)) {
            Some(secret) => Err(Unpatchable { path: secret.path.clone(), reason: "holds secrets" }),
            None => patch(self.workspace().root(), &revisions, |text| self.redact(text)),
        };
        text.map_err(|cause| {
            Problem::task(
                self.redact(&format!("the changes cannot be printed as a patch: {cause}")),
                "`smidge undo --redo` puts them into the files",
            )
        })
    }

    /// Ends a provisional request. False if some file could not be put back.
    pub fn withdraw(&self) -> Result<bool, Problem> {
        self.checkpoint().close().map_err(problem)?;
        self.toolkit.withdraw(false)
    }
}

impl Toolkit {
    /// Takes back a provisional request that has ended. False if some file could not be put back.
    pub(crate) fn withdraw(&self, was_killed: bool) -> Result<bool, Problem> {
        let Some(report) = self.history.withdraw().map_err(problem)? else { return Ok(true) };
        if was_killed {
            self.events().notice("took back the changes of a killed run that was to make a patch");
        }
        for conflict in &report.conflicts {
            let copy = conflict.earlier.iter().map(|it| format!("; it was {}", it.display()));
            let (path, reason) = (conflict.path.display(), &conflict.reason);
            self.events().notice(format!("{path}: {reason}{}", copy.collect::<String>()));
        }
        Ok(report.conflicts.is_empty())
    }
}

fn unignored(workspace: &Workspace) -> HashSet<PathBuf> {
    let walk = workspace.walk_where(Path::new(""), |entry| {
        entry.depth() == 0 || !is_installed(entry.file_name().as_ref())
    });
    let relative = |path: &Path| Some(path.strip_prefix(workspace.root()).ok()?.to_owned());
    walk.build().flatten().filter_map(|entry| relative(entry.path())).collect()
}
