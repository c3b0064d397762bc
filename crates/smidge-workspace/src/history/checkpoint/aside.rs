//! Taking a request's work back while the request goes on.
//!
//! The request's own entry gets the reverse of each step, so that undo later takes back only what
//! remained. What the files held is kept in an entry of its own, which `undo` can bring back: where
//! the sandbox is blind, an edit of the user's can pass for a command's.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::SystemTime;

use super::{Checkpoint, Progress, Watch};
use crate::Result;
use crate::history::entry::{Header, OpenEntry, Record, Story};
use crate::history::state::{State, Step, net, shown};
use crate::history::undo::Reversal;
use crate::history::{Author, Conflict, History, Reason, Report, Which};
use crate::workspace::lock;

/// Work that [`Checkpoint::set_aside`] took out of the files.
pub struct Aside {
    /// Its `id` is the entry that holds the work, if there was any.
    pub report: Report,
    steps: Vec<Step>,
}

impl Checkpoint {
    /// The first of the model's changes that could not be taken back whole, if there is one.
    pub fn obstacle(&self) -> Result<Option<Conflict>> {
        if !self.changed_in_git().is_empty() {
            return Ok(Some(Conflict {
                path: ".git".into(),
                reason: Reason::ChangedSince,
                earlier: None,
            }));
        }
        let stories = self.standing_story()?;
        let by_model = stories[0].1.steps.iter().filter(|step| step.author == Author::Model);
        let by_model: HashSet<_> = by_model.map(|step| shown(&step.path)).collect();
        let report = Reversal::new(&self.shared.store, &stories, true)?.report(Vec::new(), None);
        Ok(report.conflicts.into_iter().find(|conflict| by_model.contains(&conflict.path)))
    }

    /// Puts the files back as they were when the request began. No command may be running.
    pub fn set_aside(&self) -> Result<Aside> {
        let (store, stories) = (&*self.shared.store, self.standing_story()?);
        let id = store.next_id();
        let header =
            Header { time: SystemTime::now(), is_undo: true, ..self.shared.header.clone() };
        let mut entry = OpenEntry::create(store.entry(id), header)?;
        entry.write(vec![Record::Aside])?;
        let mut plan = Reversal::new(store, &stories, false)?;
        plan.carry_out(&mut entry)?;
        entry.close()?;
        let report = plan.report(Vec::new(), Some(id).filter(|id| store.entry(*id).exists()));

        let [(_, Story { steps, .. })] = stories;
        let progress = &mut *lock(&self.shared.progress);
        self.follow(progress, steps.iter().rev().map(Step::reversed), &report)?;
        progress.steps_set_aside = progress.entry.as_ref().map_or(0, |it| it.story.steps.len());
        Ok(Aside { report, steps })
    }

    /// Returns work to the files and to this request, except where they have changed since.
    pub fn bring_back(&self, aside: Aside) -> Result<()> {
        let Some(id) = aside.report.id else { return Ok(()) };
        self.shared.settle_if_needed()?;
        let report = History { store: self.shared.store.clone() }.undo(Which::Id(id), false)?;
        self.follow(&mut lock(&self.shared.progress), aside.steps.into_iter(), &report)
    }

    /// The steps since the work was last set aside.
    fn standing_story(&self) -> Result<[(u64, Story); 1]> {
        self.shared.settle_if_needed()?;
        let steps = lock(&self.shared.progress).standing_steps().to_vec();
        Ok([(self.shared.id, Story { steps, ..Story::default() })])
    }

    /// Records those of `steps` that `report` shows to have been made.
    fn follow(
        &self,
        progress: &mut Progress,
        steps: impl Iterator<Item = Step>,
        report: &Report,
    ) -> Result<()> {
        let restored: HashSet<_> = report.restored.iter().map(|it| &it.path).collect();
        let made = steps.filter(|step| restored.contains(&shown(&step.path)));
        progress.snapshot_is_behind = true;
        let entry = self.shared.entry(progress)?;
        entry.write(made.map(Record::Step).collect())?;
        entry.sync()
    }
}

impl Watch {
    /// Ends the watch and takes back what its command changed. Returns the paths that stay changed.
    ///
    /// An unobserved command's changes may be the user's, so then only deleted files come back.
    pub fn take_back(&self, was_observed: bool) -> Result<Vec<PathBuf>> {
        self.end()?;
        let progress = &mut *lock(&self.shared.progress);
        let Some(entry) = &mut progress.entry else { return Ok(Vec::new()) };
        let own = entry.story.steps[self.first_step..].iter().filter(|it| it.author == self.author);
        let (steps, doubtful): (Vec<_>, Vec<_>) =
            own.cloned().partition(|step| was_observed || step.after == State::Absent);
        let mut left: Vec<_> =
            net(doubtful.iter().map(|step| (step, ()))).into_keys().map(|it| shown(it)).collect();
        if !steps.is_empty() {
            let stories = [(self.shared.id, Story { steps, ..Story::default() })];
            let mut plan = Reversal::new(&self.shared.store, &stories, false)?;
            plan.author = self.author;
            progress.snapshot_is_behind = true;
            plan.carry_out(entry)?;
            left.extend(plan.left().iter().map(|path| shown(path)));
        }
        Ok(left)
    }
}
