//! A candidate in its slot of the cache: what the model has yet to read of it, and guesses at it.

use std::rc::Rc;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;

use super::Failure;
use super::cache::{Cache, Step};
use super::candidate::Candidate;
use super::draft::Drafter;
use super::task::Task;

pub(super) struct Running {
    pub task: Rc<Task>,
    pub line: usize,
    pub number: usize,
    pub is_done: bool,
    pub slot: usize,
    candidate: Candidate,
    drafter: Drafter,
    /// Its prompt and its reply so far.
    text: Vec<LlamaToken>,
    /// How much of `text` is in the slot.
    read: usize,
}

impl Running {
    pub(super) fn start(
        model: &LlamaModel,
        cache: &mut Cache,
        task: &Rc<Task>,
        [line, slot, number]: [usize; 3],
    ) -> Result<Self, Failure> {
        let (shared, rest) = match task.branches.get(number) {
            Some(branch) => (branch.shared, &branch.rest[..]),
            None => (task.prompt.len(), &[][..]),
        };
        let mut running = Self {
            task: Rc::clone(task),
            line,
            number,
            is_done: false,
            slot,
            candidate: Candidate::new(model, task),
            drafter: Drafter::new(),
            text: [&task.prompt[..shared], rest].concat(),
            read: cache.fork(line, slot, shared)?,
        };
        if rest.is_empty() {
            let logits = cache.final_logits(line).ok_or("a prompt ended without a checkpoint")?;
            running.extend(model, &logits);
        }
        Ok(running)
    }

    /// The part of the reply that is in the slot.
    pub(super) fn reply_in_slot(&self) -> &[LlamaToken] {
        &self.text[self.task.prompt.len()..self.read]
    }

    /// Whether the model would read the same for both, and so need read it only once.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        (self.line, self.read, self.text.len()) == (other.line, other.read, other.text.len())
            && !self.task.is_timed
            && self.text.iter().rev().eq(other.text.iter().rev())
    }

    /// At most `limit` tokens that the model has not read yet, and a draft of at most `guesses`.
    pub(super) fn step(&self, limit: usize, guesses: usize) -> Step {
        let unread = &self.text[self.read..];
        let room = guesses.min(self.task.max_tokens - self.candidate.tokens.len() - 1);
        let may_guess = room > 0 && unread.len() == 1 && !self.task.is_timed;
        let draft = if may_guess { self.drafter.draft(&self.text, room) } else { &[] };
        Step {
            slot: self.slot,
            position: self.read,
            tokens: [&unread[..unread.len().min(limit)], draft].concat(),
            outputs: usize::from(unread.len() <= limit) + draft.len(),
        }
    }

    /// Samples from the outputs of a decoded `step`, whose tokens were the batch's from `first` on,
    /// for as long as they bear its draft out. Returns how many tokens of the step stand.
    pub(super) fn sample(
        &mut self,
        model: &LlamaModel,
        cache: &Cache,
        step: &Step,
        first: usize,
    ) -> usize {
        let Some(drafted) = step.outputs.checked_sub(1) else { return step.tokens.len() };
        let certain = step.tokens.len() - drafted;
        let mut standing = certain;
        loop {
            self.extend(model, cache.logits(first + standing - 1));
            if self.is_done || step.tokens.get(standing) != self.text.last() {
                break;
            }
            standing += 1;
        }
        if drafted > 0 {
            self.drafter.learn(standing - certain);
        }
        standing
    }

    pub(super) fn has_read(&mut self, tokens: usize) {
        self.read += tokens;
    }

    /// Samples and reports one token.
    fn extend(&mut self, model: &LlamaModel, logits: &[f32]) {
        let before = self.candidate.tokens.len();
        self.is_done = self.candidate.advance(model, &self.task, self.number, logits);
        self.text.extend(&self.candidate.tokens[before..]);
    }
}
