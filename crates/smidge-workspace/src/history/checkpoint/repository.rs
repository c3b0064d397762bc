//! Recording what a command or a tool does to git's own state.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Checkpoint, Shared};
use crate::Result;
use crate::error::At;
use crate::history::entry::Record;
use crate::history::git::{GitChange, Parts, Repository, steps_between};
use crate::workspace::lock;

/// Dropping it records all that has changed since it was made.
pub struct GitWatch {
    shared: Arc<Shared>,
    repository: Repository,
    before: Parts,
}

impl Checkpoint {
    /// `None` outside a repository.
    pub fn watch_git(&self) -> Result<Option<GitWatch>> {
        let root = self.shared.store.workspace.root();
        let Some(repository) = Repository::around(root) else { return Ok(None) };
        let before = repository.read().at(root)?;
        Ok(Some(GitWatch { shared: Arc::clone(&self.shared), repository, before }))
    }

    pub fn changed_in_git(&self) -> Vec<PathBuf> {
        let progress = lock(&self.shared.progress);
        progress.entry.iter().flat_map(|it| GitChange::of(&it.story.git).paths()).collect()
    }
}

impl GitWatch {
    /// Takes the secret files that have been staged meanwhile out of the index, and names them.
    pub fn unstage_secrets(&self) -> Result<Vec<PathBuf>> {
        self.repository.unstage_secrets(&self.before).at(self.shared.store.workspace.root())
    }

    fn record(&self) -> Result<()> {
        let now = self.repository.read().at(self.shared.store.workspace.root())?;
        let steps = steps_between(&self.before, &now);
        if steps.is_empty() {
            return Ok(());
        }
        self.shared.entry(&mut lock(&self.shared.progress))?.write(vec![Record::Git(steps)])
    }
}

impl Drop for GitWatch {
    fn drop(&mut self) {
        if let Err(error) = self.record() {
            lock(&self.shared.progress).failure.get_or_insert(error);
        }
    }
}
