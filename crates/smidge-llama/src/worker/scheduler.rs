//! Runs every client's candidates in one batch, and refills a slot as soon as it is free.

use std::collections::VecDeque;
use std::rc::Rc;

use llama_cpp_2::model::LlamaModel;
use smidge_model::Doubt;

use super::cache::{Cache, Logits, MAX_BATCH};
use super::inbox::Inbox;
use super::running::Running;
use super::task::Task;
use super::{Failure, review};
use crate::wire::Report;

/// Smaller batches read a prompt more slowly; larger ones gain little and show less progress.
const BATCH: usize = MAX_BATCH * 2 / 3;
/// A step waits for memory until it has about this many tokens, so drafts may fill it up for nothing.
const FREE_BATCH: usize = 8;
/// Each reviewed token has logits, which take up to a megabyte.
const REVIEW_BATCH: usize = 128;

/// A task that holds a line of the cache.
struct Active {
    task: Rc<Task>,
    line: usize,
    cached: usize,
    next_candidate: usize,
}

pub(super) struct Scheduler<'m> {
    model: &'m LlamaModel,
    cache: Cache,
    waiting: VecDeque<Task>,
    active: Vec<Active>,
    slots: Vec<Option<Running>>,
}

impl<'m> Scheduler<'m> {
    pub(super) fn new(model: &'m LlamaModel, cache: Cache, width: usize) -> Self {
        let slots = (0..width).map(|_| None).collect();
        Self { model, cache, waiting: VecDeque::new(), active: Vec::new(), slots }
    }

    /// Serves tasks until the inbox has no more.
    pub(super) fn serve(&mut self, mut inbox: Inbox) -> Result<(), Failure> {
        while let Some(task) = inbox.wait(&mut self.cache)? {
            self.waiting.push_back(task);
            while !(inbox.is_stopped || self.waiting.is_empty() && self.active.is_empty()) {
                let reserved = self.reserved();
                self.waiting.extend(inbox.arrived(&mut self.cache, reserved)?);
                self.retire()?;
                self.admit()?;
                self.read_prompt()?;
                self.review()?;
                self.retire()?;
                self.fill_slots()?;
                self.retire()?;
                self.advance()?;
            }
        }
        Ok(())
    }

    /// Ends finished and cancelled candidates, and the tasks that have none left.
    fn retire(&mut self) -> Result<(), Failure> {
        for slot in 0..self.slots.len() {
            let has_ended = |it: &mut Running| it.is_done || it.task.cancelled.contains(it.number);
            let Some(running) = self.slots[slot].take_if(has_ended) else { continue };
            // A task's only candidate stays in the cache, for the next turn.
            if running.task.candidates == 1 && running.task.branches.is_empty() {
                self.cache.adopt(running.line, slot, running.reply_in_slot())?;
            }
            self.cache.shorten(slot, 0)?;
        }
        self.active.retain_mut(|active| {
            let Active { task, line, next_candidate, .. } = active;
            while *next_candidate < task.candidates && task.cancelled.contains(*next_candidate) {
                *next_candidate += 1;
            }
            let goes_on = *next_candidate < task.candidates || running_in(&self.slots, *line) > 0;
            if !goes_on {
                self.cache.release(*line);
                task.report(Report::Finished);
            }
            goes_on
        });
        Ok(())
    }

    /// One prompt is read at a time, so that the next can reuse what they have in common.
    fn admit(&mut self) -> Result<(), Failure> {
        let Some(task) = self.waiting.front().filter(|_| self.reading().is_none()) else {
            return Ok(());
        };
        let claim = if task.is_aside { Cache::claim_aside } else { Cache::claim };
        let reserved = self.reserved() + task.max_tokens;
        if let Some(line) = claim(&mut self.cache, &task.prompt, reserved)?
            && let Some(task) = self.waiting.pop_front()
        {
            let cached = self.cache.length(line);
            let prompt_tokens = task.prompt.len() + task.reviewed.len();
            task.report(Report::Accepted { prompt_tokens, cached_tokens: cached });
            task.report(Report::Reading { done: 0, total: task.prompt.len() - cached });
            self.active.push(Active { task: Rc::new(task), line, cached, next_candidate: 0 });
        }
        Ok(())
    }

    fn reading(&self) -> Option<usize> {
        self.active
            .iter()
            .position(|active| self.cache.length(active.line) < active.task.prompt.len())
    }

    fn read_prompt(&mut self) -> Result<(), Failure> {
        let Some(index) = self.reading() else { return Ok(()) };
        let Active { task, line, cached, .. } = &self.active[index];
        let start = self.cache.length(*line);
        let asked_for =
            task.checkpoints.iter().copied().find(|&at| self.cache.is_hybrid && at > start);
        let checkpoint = asked_for.unwrap_or(usize::MAX).min(task.prompt.len());
        // A short remainder would cost a whole pass over the weights.
        let end = if checkpoint - start <= MAX_BATCH { checkpoint } else { start + BATCH };
        let logits = if end == checkpoint { Logits::Last } else { Logits::None };
        self.cache.read(*line, &task.prompt[start..end], logits, &task.cancelled)?;
        task.report(Report::Reading { done: end - cached, total: task.prompt.len() - cached });
        Ok(())
    }

    /// Carries out the reviews whose prompts have been read.
    fn review(&mut self) -> Result<(), Failure> {
        for Active { task, line, next_candidate, .. } in &mut self.active {
            let is_due = !task.reviewed.is_empty() && self.cache.length(*line) == task.prompt.len();
            let length = |&token| review::piece(self.model, token).len();
            let mut at: usize = task.reviewed.iter().map(length).sum();
            for batch in task.reviewed.chunks(REVIEW_BATCH).filter(|_| is_due) {
                let Some(before) = self.cache.final_logits(*line) else { break };
                self.cache.read(*line, batch, Logits::All, &task.cancelled)?;
                for (index, token) in batch.iter().enumerate() {
                    let logits = match index {
                        _ if task.cancelled.are_all_set() => break,
                        0 => &before,
                        _ => self.cache.logits(index - 1),
                    };
                    task.report(Report::Doubt(Doubt {
                        at,
                        ..review::doubt(self.model, *token, logits)
                    }));
                    at -= length(token);
                }
            }
            if is_due {
                *next_candidate = task.candidates;
            }
        }
        Ok(())
    }

    /// Gives each free slot to the task that has the fewest.
    fn fill_slots(&mut self) -> Result<(), Failure> {
        while let Some(slot) = self.slots.iter().position(Option::is_none) {
            let reserved = self.reserved();
            let mut eager: Vec<_> = self
                .active
                .iter_mut()
                .filter(|active| {
                    active.next_candidate < active.task.candidates
                        && self.cache.length(active.line) == active.task.prompt.len()
                })
                .collect();
            eager.sort_by_key(|active| running_in(&self.slots, active.line));
            let mut chosen = None;
            for active in eager {
                if self.cache.make_room(reserved + active.task.cells_for(active.next_candidate))? {
                    chosen = Some(active);
                    break;
                }
            }
            let Some(Active { task, line, next_candidate, .. }) = chosen else { break };
            let place = [*line, slot, *next_candidate];
            self.slots[slot] = Some(Running::start(self.model, &mut self.cache, task, place)?);
            *next_candidate += 1;
        }
        Ok(())
    }

    /// The running candidates, in groups that agree so far.
    fn groups(&self) -> Vec<Vec<&Running>> {
        let mut groups: Vec<Vec<&Running>> = Vec::new();
        for running in self.slots.iter().flatten() {
            match groups.iter_mut().find(|group| group[0].agrees_with(running)) {
                Some(group) => group.push(running),
                None => groups.push(vec![running]),
            }
        }
        groups
    }

    /// Takes every candidate one step further, with one computation for each group.
    fn advance(&mut self) -> Result<(), Failure> {
        let groups = self.groups();
        if groups.is_empty() {
            return Ok(());
        }
        let is_alone = self.slots.iter().flatten().count() == 1;
        // A running state cannot unread a wrong draft, so it goes back to a copy.
        let spare = self
            .slots
            .iter()
            .position(Option::is_none)
            .filter(|_| is_alone && self.cache.is_hybrid);
        let guesses = match groups.len() {
            _ if self.cache.is_hybrid && spare.is_none() => 0,
            1 => MAX_BATCH,
            count => (FREE_BATCH / count).saturating_sub(1),
        };
        let steps: Vec<_> =
            groups.iter().map(|group| group[0].step(MAX_BATCH / groups.len(), guesses)).collect();
        let groups: Vec<Vec<_>> =
            groups.iter().map(|group| group.iter().map(|it| it.slot).collect()).collect();
        let backup = spare.filter(|_| steps[0].outputs > 1);
        if let Some(backup) = backup {
            self.cache.copy_slot(steps[0].slot, backup)?;
        }
        self.cache.advance(&steps)?;

        let mut first = 0;
        for (step, group) in steps.iter().zip(groups) {
            // The step's own slot comes last, since it may lose a draft that the others keep.
            for slot in group.into_iter().rev() {
                let Some(running) = &mut self.slots[slot] else { continue };
                if slot != step.slot {
                    self.cache.follow(step, slot)?;
                }
                let standing = running.sample(self.model, &self.cache, step, first);
                match backup {
                    _ if standing == step.tokens.len() => running.has_read(standing),
                    Some(backup) => self.cache.copy_slot(backup, slot)?,
                    None => {
                        self.cache.shorten(slot, step.position + standing)?;
                        running.has_read(standing);
                    }
                }
            }
            first += step.tokens.len();
        }
        backup.map_or(Ok(()), |backup| self.cache.shorten(backup, 0))
    }

    /// Cells that the running candidates may come to need.
    fn reserved(&self) -> usize {
        self.slots.iter().flatten().map(|running| running.task.cells_for(running.number)).sum()
    }
}

fn running_in(slots: &[Option<Running>], line: usize) -> usize {
    slots.iter().flatten().filter(|running| running.line == line).count()
}
