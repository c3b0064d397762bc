//! The model's memory of the prompts it has read, so that it reads no token twice.
//!
//! A few *lines* each hold one prompt, and *slots* hold the candidates that fork from them. Plain
//! attention can forget a line's tail at any token. A hybrid model's running state cannot be
//! rewound, so it goes back only to a *checkpoint*, and a sequence is only ever copied whole.
//!
//! llama.cpp may overwrite a cell that has left a sliding window, however many are empty, unless two
//! sequences share it. So there each sequence has a *shadow* with the same cells, and can be rewound.

mod transfer;

use std::num::NonZeroU32;
use std::rc::Rc;

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::context::session::{LlamaStateSeqFlags, SeqState};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use smidge_kernels::{Hooks, Weights};

use super::Failure;
use super::task::Cancellations;
use crate::Plan;
use crate::backend::backend;

/// A search comes back to a prompt or two for each of its suspects. But each line of a hybrid model
/// has running states, which take much memory.
const LINES: usize = 12;
const HYBRID_LINES: usize = 4;
const CHECKPOINTS_PER_LINE: usize = 4;
pub(super) const MAX_BATCH: usize = 384;

fn is_hybrid(model: &LlamaModel) -> bool {
    model.is_hybrid() || model.is_recurrent()
}

pub(super) fn lines(model: &LlamaModel) -> usize {
    if is_hybrid(model) { HYBRID_LINES } else { LINES }
}

/// A point in a line from which sampling or reading can go on.
struct Checkpoint {
    length: usize,
    logits: Rc<[f32]>,
    /// The running state, on a model that has one.
    state: Option<SeqState>,
}

#[derive(Clone, Default)]
struct Line {
    tokens: Vec<LlamaToken>,
    checkpoints: Vec<Rc<Checkpoint>>,
    /// It came from disk with this many tokens, and cannot go back to fewer.
    floor: usize,
    /// While a job holds the line: the length of its prompt.
    claimed: Option<usize>,
    last_used: u64,
    /// Its prompt was made on the side, as a sub-agent's is.
    is_aside: bool,
}

/// Tokens for one candidate's sequence, which is `position` long.
pub(super) struct Step {
    pub slot: usize,
    pub position: usize,
    pub tokens: Vec<LlamaToken>,
    /// How many of the last tokens are to have logits.
    pub outputs: usize,
}

/// The tokens of a read that are to have logits. After any, the line gets a checkpoint.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Logits {
    None,
    Last,
    All,
}

pub(super) struct Cache {
    context: LlamaContext<'static>,
    batch: LlamaBatch<'static>,
    lines: Vec<Line>,
    hooks: &'static Hooks,
    cells: usize,
    /// From a sequence's number to its shadow's, on a model that needs them.
    shadow_offset: Option<usize>,
    pub is_hybrid: bool,
    /// Whether a state that was exported can be cut shorter once it is back. It lacks a hybrid
    /// model's checkpoints, and the keys that have left a sliding window.
    pub can_shorten_imports: bool,
    clock: u64,
}

impl Cache {
    pub(super) fn new(
        weights: Weights,
        plan: Plan,
        parameters: LlamaContextParams,
    ) -> Result<Self, Failure> {
        let (is_hybrid, lines) = (is_hybrid(weights.model()), lines(weights.model()));
        let (sequences, has_window) = (lines + plan.width, weights.has_sliding_window());
        // A hybrid model needs none, since its checkpoints hold the window.
        let shadow_offset = (has_window && !is_hybrid).then_some(sequences);
        let parameters = parameters
            .with_n_ctx(NonZeroU32::new(plan.cells as u32))
            .with_n_batch(MAX_BATCH as u32)
            .with_n_ubatch(MAX_BATCH as u32)
            .with_n_seq_max((sequences + shadow_offset.unwrap_or(0)) as u32)
            // Sequences then share the cells of a common prefix, and copying one is free.
            .with_kv_unified(true)
            .with_swa_full(true);
        let (context, hooks) = weights.new_context(backend(), parameters)?;
        Ok(Self {
            context,
            batch: LlamaBatch::new(MAX_BATCH, 2),
            lines: vec![Line::default(); lines],
            hooks,
            cells: plan.cells,
            shadow_offset,
            is_hybrid,
            can_shorten_imports: !has_window && !is_hybrid,
            clock: 0,
        })
    }

    /// Takes a line that holds as much of `prompt` as can be reused, if one is idle and
    /// `reserved` more cells fit beside the prompt.
    pub(super) fn claim(
        &mut self,
        prompt: &[LlamaToken],
        reserved: usize,
    ) -> Result<Option<usize>, Failure> {
        let Some(oldest) =
            self.oldest_idle(|_| true).filter(|_| self.has_room(prompt.len() + reserved))
        else {
            return Ok(None);
        };
        // Branching in another line leaves the source for whoever comes back to it.
        let reusable = |line| {
            let kept = self.reusable(line, prompt);
            (kept, self.lines[line].claimed.is_none() && kept == self.length(line), line)
        };
        let best = (0..self.lines.len()).map(reusable).max();
        let (kept, extends, source) = best.expect("there are lines");
        let line = if extends { source } else { oldest };
        if line != source {
            self.copy(source, line)?;
            self.lines[line] = self.lines[source].clone();
        }
        self.rewind(line, kept)?;
        self.lines[line].claimed = Some(prompt.len());
        self.lines[line].is_aside = false;
        self.make_room(reserved)?;
        Ok(Some(line))
    }

    /// As [`Cache::claim`], but it waits for other jobs to end, if there are any, rather than
    /// displace the latest conversation.
    pub(super) fn claim_aside(
        &mut self,
        prompt: &[LlamaToken],
        reserved: usize,
    ) -> Result<Option<usize>, Failure> {
        let idle = self.lines.iter().filter(|line| line.claimed.is_none()).count();
        if let Some(latest) = self.latest_conversation()
            && idle < self.lines.len()
            && (idle == 1 || !self.has_room(self.length(latest) + prompt.len() + reserved))
        {
            return Ok(None);
        }
        Ok(self.claim(prompt, reserved)?.inspect(|&line| self.lines[line].is_aside = true))
    }

    pub(super) fn release(&mut self, line: usize) {
        self.clock += 1;
        self.lines[line].claimed = None;
        self.lines[line].last_used = self.clock;
    }

    pub(super) fn length(&self, line: usize) -> usize {
        self.lines[line].tokens.len()
    }

    /// Forgets idle lines until `cells` fit beside the claimed ones. False if they never would.
    pub(super) fn make_room(&mut self, cells: usize) -> Result<bool, Failure> {
        if !self.has_room(cells) {
            return Ok(false);
        }
        let size = |line: &Line| line.claimed.unwrap_or(line.tokens.len());
        while self.lines.iter().map(size).sum::<usize>() + cells > self.cells
            && let Some(line) = self.oldest_idle(|line| !line.tokens.is_empty())
        {
            self.rewind(line, 0)?;
        }
        Ok(true)
    }

    /// Appends at most [`MAX_BATCH`] tokens to a line.
    /// If the job is cancelled meanwhile, the line may end up no longer than it was.
    pub(super) fn read(
        &mut self,
        line: usize,
        tokens: &[LlamaToken],
        logits: Logits,
        cancelled: &Cancellations,
    ) -> Result<(), Failure> {
        let start = self.length(line);
        let last = tokens.len() - 1;
        self.batch.clear();
        self.enqueue(
            line,
            start,
            tokens,
            match logits {
                Logits::None => 0,
                Logits::Last => 1,
                Logits::All => tokens.len(),
            },
        )?;
        let decoded =
            self.hooks.watching(cancelled.watcher(), || self.context.decode(&mut self.batch));
        self.lines[line].tokens.extend(tokens);
        if decoded.is_err() && cancelled.are_all_set() {
            // Some layers have moved their running state on, and some have not.
            let last_checkpoint =
                self.lines[line].checkpoints.last().map_or(0, |point| point.length);
            return self.rewind(line, if self.is_hybrid { last_checkpoint } else { start });
        }
        decoded?;
        if logits != Logits::None {
            let state = self
                .is_hybrid
                .then(|| self.context.state_seq_get(line as i32, LlamaStateSeqFlags::PARTIAL_ONLY));
            let logits = self.logits(last).into();
            let checkpoints = &mut self.lines[line].checkpoints;
            checkpoints.push(Rc::new(Checkpoint {
                length: start + tokens.len(),
                logits,
                state: state.transpose()?,
            }));
            // The first ends the system prompt, which every new conversation starts from.
            if checkpoints.len() > CHECKPOINTS_PER_LINE {
                checkpoints.remove(1);
            }
        }
        Ok(())
    }

    /// The logits that follow a line, if it ends in a checkpoint.
    pub(super) fn final_logits(&self, line: usize) -> Option<Rc<[f32]>> {
        let last =
            self.lines[line].checkpoints.last().filter(|last| last.length == self.length(line))?;
        Some(Rc::clone(&last.logits))
    }

    /// Starts a slot with up to `length` tokens of a line, and returns how many it got.
    pub(super) fn fork(
        &mut self,
        line: usize,
        slot: usize,
        length: usize,
    ) -> Result<usize, Failure> {
        self.copy(line, self.lines.len() + slot)?;
        if length == self.length(line) {
            return Ok(length);
        }
        let checkpoint = self.lines[line].checkpoints.iter().rfind(|point| point.length <= length);
        if let Some(state) = checkpoint.and_then(|point| point.state.as_ref()) {
            self.context.state_seq_set(state, (self.lines.len() + slot) as i32)?;
        }
        let is_reachable = self.can_cut(line, length);
        let kept = if is_reachable { length } else { checkpoint.map_or(0, |point| point.length) };
        self.shorten(slot, kept)?;
        Ok(kept)
    }

    pub(super) fn copy_slot(&mut self, from: usize, to: usize) -> Result<(), Failure> {
        self.copy(self.lines.len() + from, self.lines.len() + to)
    }

    /// Gives a `slot` that had the same text as a decoded `step`'s own what that step has added.
    pub(super) fn follow(&mut self, step: &Step, slot: usize) -> Result<(), Failure> {
        match self.is_hybrid {
            true => self.copy_slot(step.slot, slot),
            false => {
                self.share(self.lines.len() + step.slot, self.lines.len() + slot, step.position)
            }
        }
    }

    /// A hybrid model's slot can only be emptied.
    pub(super) fn shorten(&mut self, slot: usize, length: usize) -> Result<(), Failure> {
        self.forget(self.lines.len() + slot, length)
    }

    /// Decodes all steps at once. Then [`Cache::logits`] counts through their tokens in order.
    pub(super) fn advance(&mut self, steps: &[Step]) -> Result<(), Failure> {
        self.batch.clear();
        for Step { slot, position, tokens, outputs } in steps {
            self.enqueue(self.lines.len() + slot, *position, tokens, *outputs)?;
        }
        Ok(self.context.decode(&mut self.batch)?)
    }

    fn enqueue(
        &mut self,
        sequence: usize,
        position: usize,
        tokens: &[LlamaToken],
        outputs: usize,
    ) -> Result<(), Failure> {
        let holders: Vec<_> = self.with_shadow(sequence).collect();
        for (offset, &token) in tokens.iter().enumerate() {
            let has_logits = offset + outputs >= tokens.len();
            self.batch.add(token, (position + offset) as i32, &holders, has_logits)?;
        }
        Ok(())
    }

    pub(super) fn logits(&self, index: usize) -> &[f32] {
        self.context.get_logits_ith(index as i32)
    }

    /// Extends a line by the `decoded` tokens of the candidate in `slot`, for the next turn.
    pub(super) fn adopt(
        &mut self,
        line: usize,
        slot: usize,
        decoded: &[LlamaToken],
    ) -> Result<(), Failure> {
        self.copy(self.lines.len() + slot, line)?;
        self.lines[line].tokens.extend(decoded);
        Ok(())
    }

    /// How many leading tokens of `prompt` can be had from a line without reading them.
    fn reusable(&self, line: usize, prompt: &[LlamaToken]) -> usize {
        let Line { tokens, checkpoints, .. } = &self.lines[line];
        let shared = tokens.iter().zip(prompt).take_while(|(ours, theirs)| ours == theirs).count();
        let checkpoint =
            checkpoints.iter().map(|point| point.length).rfind(|&length| length <= shared);
        // Away from a checkpoint there are no logits, so at least one token must be read.
        let direct = shared.min(prompt.len() - 1);
        let reachable = self.can_cut(line, direct) || direct == tokens.len();
        checkpoint.unwrap_or(0).max(if reachable { direct } else { 0 })
    }

    /// Whether a line can go back to `length` without a checkpoint.
    fn can_cut(&self, line: usize, length: usize) -> bool {
        !self.is_hybrid && length >= self.lines[line].floor
    }

    fn rewind(&mut self, line: usize, length: usize) -> Result<(), Failure> {
        let Line { tokens, checkpoints, floor, .. } = &mut self.lines[line];
        if length == tokens.len() {
            return Ok(());
        }
        tokens.truncate(length);
        *floor = length.min(*floor);
        checkpoints.retain(|point| point.length <= length);
        if let Some(state) = checkpoints.last().and_then(|point| point.state.as_ref()) {
            self.context.state_seq_set(state, line as i32)?;
        }
        self.forget(line, length)
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<(), Failure> {
        self.forget(to, 0)?;
        self.share(from, to, 0)
    }

    fn share(&mut self, from: usize, to: usize, position: usize) -> Result<(), Failure> {
        for to in self.with_shadow(to).filter(|&to| to != from as i32) {
            self.context.kv_cache_seq_cp(from as i32, to, Some(position as u32), None)?;
        }
        Ok(())
    }

    fn forget(&mut self, sequence: usize, from: usize) -> Result<(), Failure> {
        for sequence in self.with_shadow(sequence) {
            self.context.kv_cache_seq_rm(sequence, Some(from as u32), None)?;
        }
        Ok(())
    }

    fn with_shadow(&self, sequence: usize) -> impl Iterator<Item = i32> + use<> {
        std::iter::once(0).chain(self.shadow_offset).map(move |offset| (sequence + offset) as i32)
    }

    /// Shared prefixes count twice, which errs on the safe side.
    fn has_room(&self, cells: usize) -> bool {
        self.lines.iter().filter_map(|line| line.claimed).sum::<usize>() + cells <= self.cells
    }

    fn oldest_idle(&self, wanted: impl Fn(&Line) -> bool) -> Option<usize> {
        let idle = (0..self.lines.len())
            .filter(|&at| self.lines[at].claimed.is_none() && wanted(&self.lines[at]));
        let latest = self.latest_conversation();
        idle.min_by_key(|&at| (self.length(at) > 0, Some(at) == latest, self.lines[at].last_used))
    }

    /// The idle line that is given up last, however many prompts on the side have come since.
    fn latest_conversation(&self) -> Option<usize> {
        let lines = self.lines.iter().enumerate();
        lines
            .filter(|(_, it)| it.claimed.is_none() && !it.is_aside && !it.tokens.is_empty())
            .max_by_key(|(_, line)| line.last_used)
            .map(|(at, _)| at)
    }
}

#[cfg(test)]
pub(super) mod tests;
