//! Keeps a request's commit in step with its tests and its changes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use smidge_protocol::Problem;
use smidge_verify::Baseline;
use smidge_workspace::Change;

use crate::{Ticket, ToolError};

#[derive(Default)]
pub(crate) struct Commits {
    /// The tests that a commit of the request's work has to pass.
    guard: Option<Baseline>,
    /// The request's changes at its last commit.
    committed: Option<Vec<Change>>,
    /// Files that earlier requests changed.
    adopted: Vec<PathBuf>,
    pub has_pushed: bool,
}

impl Ticket<'_> {
    pub fn guard_commits_with(&self, tests: Baseline) {
        self.commits.lock().unwrap().guard = Some(tests);
    }

    /// Refuses a commit of the model's work, or one that is to wait for the tests, while they fail.
    pub async fn vet_commit(&self, waits_for_tests: bool) -> Result<(), ToolError> {
        let guard = self.commits.lock().unwrap().guard.clone();
        match guard {
            None if waits_for_tests => Err(ToolError::new(
                "the commit is to wait for the tests, and no test command is known",
                "the user can give one with --test",
            )),
            Some(tests) if waits_for_tests || !self.changes()?.is_empty() => {
                let run = self.tester(&tests.command).run(None).await?;
                let is_excused = !waits_for_tests && tests.has_only_unrelated_failures(&run);
                (run.passed() || is_excused).then_some(()).ok_or_else(|| {
                    ToolError::new(format!("`{}` fails", tests.command), "commit once it passes")
                })
            }
            _ => Ok(()),
        }
    }

    /// Has a commit take `paths` for this request's own work.
    pub fn adopt_for_commit(&self, paths: Vec<PathBuf>) {
        self.commits.lock().unwrap().adopted = paths;
    }

    /// What a commit holds by default. An adopted file comes without its contents.
    pub fn work_to_commit(&self) -> Result<Vec<Change>, Problem> {
        let adopted = self.commits.lock().unwrap().adopted.clone();
        let adopted = adopted.into_iter().map(|path| Change { path, before: None, after: None });
        Ok(self.changes()?.into_iter().chain(adopted).collect())
    }

    /// The same, and for each file that the conversation's earlier requests have led up to as it is,
    /// the change from each of its earlier versions.
    pub fn work_of_conversation(&self) -> Result<Vec<Change>, Problem> {
        self.work_since(0)
    }

    /// Counts as this request's own what the conversation has changed from entry `first` on, where
    /// the files still hold it.
    pub fn inherit_changes(&self, first: u64) -> Result<(), Problem> {
        let widest: BTreeMap<_, _> =
            self.work_since(first)?.into_iter().map(|it| (it.path.clone(), it)).collect();
        drop(self.inherited.set(widest.into_values().collect()));
        Ok(())
    }

    fn work_since(&self, first: u64) -> Result<Vec<Change>, Problem> {
        let mut spans = self.changes()?;
        for earlier in
            self.toolkit.history.changes_in(&self.session_id, first).map_err(crate::problem)?
        {
            let later = spans.iter().rfind(|it| it.path == earlier.path);
            let now = || self.workspace().read_if_present(&earlier.path).ok();
            let after = match later {
                Some(later) => Some(later.after.clone()).filter(|_| later.before == earlier.after),
                None => now().filter(|now| *now == earlier.after),
            };
            spans.extend(after.map(|after| Change { after, ..earlier }));
        }
        Ok(spans)
    }

    pub fn note_commit(&self) -> Result<(), Problem> {
        self.commits.lock().unwrap().committed = Some(self.changes()?);
        Ok(())
    }

    pub fn has_committed(&self) -> bool {
        self.commits.lock().unwrap().committed.is_some()
    }

    pub fn has_pushed(&self) -> bool {
        self.commits.lock().unwrap().has_pushed
    }

    pub fn has_changed_since_commit(&self) -> bool {
        let committed = self.commits.lock().unwrap().committed.clone();
        committed.is_some_and(|then| self.changes().is_ok_and(|now| now != then))
    }
}
