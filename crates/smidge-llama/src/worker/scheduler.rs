//! Runs every client's candidates in one batch, and refills a slot as soon as it is free.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use llama_cpp_2::model::LlamaModel;
use smidge_model::Finish;

use super::Failure;
use super::cache::{Cache, MAX_BATCH, Step};
use super::candidate::Candidate;
use super::task::Task;
use crate::wire::Report;

/// Smaller batches read a prompt more slowly; larger ones gain little and show less progress.
const BATCH: usize = MAX_BATCH * 2 / 3;

/// A task that holds a line of the cache.
struct Active {
    task: Rc<Task>,
    line: usize,
    cached: usize,
    next_candidate: usize,
}

struct Running {
    task: Rc<Task>,
    line: usize,
    number: usize,
    candidate: Candidate,
}

pub(super) struct Scheduler<'m> {
    model: &'m LlamaModel,
    cache: Cache<'m>,
    waiting: VecDeque<Task>,
    active: Vec<Active>,
    slots: Vec<Option<Running>>,
}

impl<'m> Scheduler<'m> {
    pub(super) fn new(model: &'m LlamaModel, cache: Cache<'m>, width: usize) -> Self {
        let slots = (0..width).map(|_| None).collect();
        Self { model, cache, waiting: VecDeque::new(), active: Vec::new(), slots }
    }

    /// Serves tasks until none has come for `idle`.
    pub(super) fn serve(&mut self, tasks: &Receiver<Task>, idle: Duration) -> Result<(), Failure> {
        while let Ok(task) = tasks.recv_timeout(idle) {
            self.waiting.push_back(task);
            while !(self.waiting.is_empty() && self.active.is_empty()) {
                self.waiting.extend(tasks.try_iter());
                self.retire()?;
                self.admit()?;
                self.read_prompt()?;
                self.retire()?;
                self.fill_slots()?;
                self.advance()?;
            }
        }
        Ok(())
    }

    /// Ends cancelled candidates, and the tasks that have none left.
    fn retire(&mut self) -> Result<(), Failure> {
        for slot in 0..self.slots.len() {
            if self.slots[slot]
                .as_ref()
                .is_some_and(|running| running.task.cancelled.contains(running.number))
            {
                self.vacate(slot, 1)?;
            }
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
        if let Some(line) = self.cache.claim(&task.prompt, self.reserved() + task.max_tokens)?
            && let Some(task) = self.waiting.pop_front()
        {
            let (prompt_tokens, cached) = (task.prompt.len(), self.cache.length(line));
            task.report(Report::Accepted { prompt_tokens, cached_tokens: cached });
            task.report(Report::Reading { done: 0, total: prompt_tokens - cached });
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
        self.cache.read(*line, &task.prompt[start..end], end == checkpoint, &task.cancelled)?;
        task.report(Report::Reading { done: end - cached, total: task.prompt.len() - cached });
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
                if self.cache.make_room(reserved + active.task.max_tokens)? {
                    chosen = Some(active);
                    break;
                }
            }
            let Some(Active { task, line, next_candidate, .. }) = chosen else { break };

            let logits =
                self.cache.final_logits(*line).ok_or("a prompt ended without a checkpoint")?;
            self.cache.fork(*line, slot)?;
            let candidate = Candidate::new(self.model, task);
            let running = self.slots[slot].insert(Running {
                task: Rc::clone(task),
                line: *line,
                number: *next_candidate,
                candidate,
            });
            *next_candidate += 1;
            if let Some(undecoded) = running.extend(self.model, &logits) {
                self.vacate(slot, undecoded)?;
            }
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<(), Failure> {
        let step = |(slot, running): (usize, &Option<Running>)| {
            let Running { task, candidate, .. } = running.as_ref()?;
            let position = task.prompt.len() + candidate.tokens.len() - 1;
            Some(Step { slot, token: *candidate.tokens.last()?, position })
        };
        let steps: Vec<_> = self.slots.iter().enumerate().filter_map(step).collect();
        if steps.is_empty() {
            return Ok(());
        }
        self.cache.advance(&steps)?;
        for (index, Step { slot, .. }) in steps.into_iter().enumerate() {
            let logits = self.cache.logits(index);
            if let Some(undecoded) =
                self.slots[slot].as_mut().and_then(|running| running.extend(self.model, logits))
            {
                self.vacate(slot, undecoded)?;
            }
        }
        Ok(())
    }

    /// Frees a slot. A task's only candidate stays in the cache, less its `undecoded` last tokens.
    fn vacate(&mut self, slot: usize, undecoded: usize) -> Result<(), Failure> {
        if let Some(Running { task, line, candidate, .. }) = self.slots[slot].take()
            && task.candidates == 1
        {
            self.cache.adopt(
                line,
                slot,
                &candidate.tokens[..candidate.tokens.len() - undecoded],
            )?;
        }
        self.cache.free(slot)
    }

    /// Cells that the running candidates may come to need.
    fn reserved(&self) -> usize {
        self.slots.iter().flatten().map(|running| running.task.max_tokens).sum()
    }
}

impl Running {
    /// Samples and reports one token. If that ends the reply, returns how many of its tokens the
    /// model has not decoded.
    fn extend(&mut self, model: &LlamaModel, logits: &[f32]) -> Option<usize> {
        let decoded = self.candidate.tokens.len();
        let (text, finish) = self.candidate.extend(model, &self.task, logits);
        self.task.report(Report::Token { candidate: self.number, text });
        let finish: Finish = finish?;
        let tokens = self.candidate.tokens.iter().map(|token| token.0).collect();
        self.task.report(Report::Done { candidate: self.number, tokens, finish });
        Some(self.candidate.tokens.len() - decoded)
    }
}

fn running_in(slots: &[Option<Running>], line: usize) -> usize {
    slots.iter().flatten().filter(|running| running.line == line).count()
}
