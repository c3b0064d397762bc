//! Gets a command its private view, and does without one only where it must.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use smidge_code::{TestReport, is_test_path, source_paths};
use smidge_protocol::Problem;
use smidge_sandbox::{Command, Ran};
use smidge_workspace::history::{Author, Watch};
use smidge_workspace::{Change, Error, Trial};
use tokio::sync::RwLock;

use super::Tester;
use crate::{Ticket, listing, problem};

/// No language takes this, and most quote it when they say so.
const BROKEN: &str = "smidge_broke_this_copy ) } ] (";
/// This many of a folder's files are broken at most.
const MAX_BROKEN: usize = 2000;

/// What one request has learned of its views.
#[derive(Default)]
pub(crate) struct Privacy {
    /// For a command and a folder, whether it reads that folder's files in a copy.
    reads_copy: Mutex<HashMap<(Arc<str>, PathBuf), bool>>,
    /// A trial in the files must have them to itself.
    files: RwLock<()>,
    has_used_files: AtomicBool,
}

impl Ticket<'_> {
    /// Whether any trial of this request's has been in the user's own files.
    pub fn has_tried_in_place(&self) -> bool {
        self.privacy.has_used_files.load(Ordering::Relaxed)
    }
}

impl Tester<'_> {
    /// Whether several of these may run at once.
    pub fn runs_side_by_side(&self) -> bool {
        self.ticket.toolkit.shell.can_stage_side_by_side()
            && self.ticket.privacy.reads_copy.lock().unwrap().values().all(|&reads| reads)
    }

    /// The output is not redacted.
    pub(crate) async fn run_in_private(&self, command: &Command) -> Result<Ran, Problem> {
        let Ticket { toolkit, privacy, .. } = self.ticket;
        let shared = privacy.files.read().await;
        let key = (Arc::clone(&self.origin), folder_of(&self.changes));
        let known = privacy.reads_copy.lock().unwrap().get(&key).copied();
        let staged = async |changes: Vec<Change>| {
            toolkit.shell.run_staged(command, &changes, self.series).await
        };
        if known != Some(false) {
            let why = match staged(self.changes.clone()).await {
                Ok(ran) if known.is_some() || self.changes.is_empty() => return Ok(ran),
                Ok(ran) if !toolkit.shell.stages_are_copies() => return Ok(ran),
                Ok(ran) => {
                    let mut reads = false;
                    for changes in [self.changes.clone(), self.with_neighbours()] {
                        reads = reads
                            || staged(broken(changes)).await.is_ok_and(|it| differ(&ran, &it));
                    }
                    privacy.reads_copy.lock().unwrap().insert(key, reads);
                    if reads {
                        return Ok(ran);
                    }
                    format!(
                        "`{}` takes no notice of a copy of {}",
                        self.origin,
                        self.changes[0].path.display()
                    )
                }
                Err(why) => why.to_string(),
            };
            toolkit.notice_once(format!(
                "changes are tried in your own files, so do not edit or commit meanwhile: {why}"
            ));
        }
        drop(shared);
        let _alone = privacy.files.write().await;
        privacy.has_used_files.store(true, Ordering::Relaxed);
        self.run_in_place(command).await
    }

    /// The tests may never load the changed files, wherever they are. So the code around them is
    /// broken too.
    fn with_neighbours(&self) -> Vec<Change> {
        let Some(Change { path: first, .. }) = self.changes.first() else { return Vec::new() };
        let top = |path: &Path| path.parent()?.iter().next().map(PathBuf::from);
        let mut paths = source_paths(self.ticket.workspace());
        paths.retain(|it| {
            it.extension() == first.extension() && top(it) == top(first) && !is_test_path(it)
        });
        paths
            .into_iter()
            .take(MAX_BROKEN)
            .map(|path| Change { path, before: None, after: None })
            .collect()
    }

    async fn run_in_place(&self, command: &Command) -> Result<Ran, Problem> {
        /// It acts when a run is cancelled, too.
        struct TakeBack<'t>(&'t Ticket<'t>, Watch);
        impl Drop for TakeBack<'_> {
            fn drop(&mut self) {
                let toolkit = self.0.toolkit;
                let left = match self.1.take_back(toolkit.sandbox().level.observes_writes()) {
                    Ok(left) if left.is_empty() => return,
                    Ok(left) => {
                        let paths = left.iter().map(|path| path.display().to_string());
                        listing(paths, left.len(), 400, "see `smidge undo --dry-run`")
                            .replace('\n', ", ")
                    }
                    Err(error) => error.to_string(),
                };
                toolkit.notice_once(format!("changed while the tests ran, and left so: {left}"));
            }
        }

        let (ticket, workspace) = (self.ticket, self.ticket.workspace());
        if ticket.only_looks() && self.changes.is_empty() {
            return ticket.run_watched(command, None).await;
        }
        let watched = TakeBack(ticket, ticket.watch(Author::Test).await?);
        let merged = |change: &Change| {
            let merged = change.merged_with(workspace.read_if_present(&change.path)?);
            merged.ok_or_else(|| Error::Stale(change.path.clone()))
        };
        let changes = self.changes.iter().map(merged).collect::<Result<_, _>>().map_err(problem)?;
        let trial = Trial::begin(workspace, changes).map_err(problem)?;
        let ran = ticket.run_watched(command, Some(&watched.1)).await;
        drop(watched);
        ticket.toolkit.report_originals(trial.restore().map_err(problem)?);
        ran
    }
}

/// The folder that stands for a set of changes: of the code among them, if there is any.
pub(super) fn folder_of(changes: &[Change]) -> PathBuf {
    let first = changes.iter().find(|it| !is_test_path(&it.path)).or(changes.first());
    first.and_then(|change| change.path.parent()).map(Path::to_owned).unwrap_or_default()
}

/// Tests are nearly always read where the command runs, and so would prove nothing of the code.
pub(super) fn broken(mut changes: Vec<Change>) -> Vec<Change> {
    let has_code = changes.iter().any(|change| !is_test_path(&change.path));
    for change in changes.iter_mut().filter(|it| !(has_code && is_test_path(&it.path))) {
        change.after = Some(BROKEN.into());
    }
    changes
}

/// Whether breaking the files made a difference. Times and addresses differ in any case.
pub(super) fn differ(ran: &Ran, broken: &Ran) -> bool {
    let gist = |ran: &Ran| {
        let TestReport { counts, failing, frames, .. } = TestReport::parse(&ran.output);
        (ran.ending, counts, failing, frames)
    };
    BROKEN.split(' ').next().is_some_and(|mark| broken.output.contains(mark))
        || gist(ran) != gist(broken)
}
