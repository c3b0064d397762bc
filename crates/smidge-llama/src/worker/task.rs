//! A client's job, tokenised and checked, ready for the scheduler.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use smidge_protocol::Problem;

use super::healing::Healing;
use crate::Sampling;
use crate::wire::{Job, Piece, Report};

/// One flag a candidate, shared with the thread that listens to the client.
#[derive(Clone, Default)]
pub(super) struct Cancellations(Arc<[AtomicBool]>);

impl Cancellations {
    pub(super) fn new(candidates: usize) -> Self {
        Self((0..candidates).map(|_| AtomicBool::new(false)).collect())
    }

    pub(super) fn cancel(&self, candidate: usize) {
        if let Some(flag) = self.0.get(candidate) {
            flag.store(true, Ordering::Relaxed);
        }
    }

    pub(super) fn cancel_all(&self) {
        (0..self.0.len()).for_each(|candidate| self.cancel(candidate));
    }

    pub(super) fn are_all_set(&self) -> bool {
        (0..self.0.len()).all(|candidate| self.contains(candidate))
    }

    pub(super) fn contains(&self, candidate: usize) -> bool {
        self.0[candidate].load(Ordering::Relaxed)
    }
}

pub(super) struct Task {
    pub prompt: Vec<LlamaToken>,
    pub checkpoints: Vec<usize>,
    pub healing: Healing,
    pub grammar: Option<LlamaSampler>,
    pub stop: Vec<String>,
    pub candidates: usize,
    pub max_tokens: usize,
    pub sampling: Sampling,
    pub cancelled: Cancellations,
    reports: Sender<Report>,
}

impl Task {
    pub(super) fn new(
        model: &LlamaModel,
        window: usize,
        job: Job,
        reports: Sender<Report>,
    ) -> Result<Self, Problem> {
        let (mut prompt, mut checkpoints) = (Vec::new(), Vec::new());
        for piece in &job.prompt {
            match piece {
                Piece::Text(text) => prompt.extend(tokenise(model, text)),
                Piece::Tokens(tokens) => {
                    let known = tokens.iter().filter(|id| (0..model.n_vocab()).contains(id));
                    prompt.extend(known.copied().map(LlamaToken));
                }
                Piece::Checkpoint => checkpoints.push(prompt.len()),
            }
        }
        if prompt.len() >= window {
            return Err(Problem::window_exceeded(prompt.len(), window));
        }
        if prompt.is_empty() {
            return Err(Problem::task("the prompt is empty", "give the model some text"));
        }
        let healing =
            if job.heal { Healing::take_from(&mut prompt, model) } else { Healing::default() };
        let grammar =
            job.grammar.map(|grammar| LlamaSampler::grammar(model, &grammar, "root")).transpose();
        Ok(Self {
            max_tokens: job.max_tokens.clamp(1, window - prompt.len()),
            prompt,
            checkpoints,
            healing,
            grammar: grammar.map_err(|error| {
                Problem::task(
                    format!("the reply's grammar is invalid: {error}"),
                    "check the tools' schemas",
                )
            })?,
            stop: job.stop,
            candidates: job.candidates,
            sampling: job.sampling,
            cancelled: Cancellations::new(job.candidates),
            reports,
        })
    }

    pub(super) fn report(&self, report: Report) {
        // A client that has gone has cancelled its candidates, too.
        drop(self.reports.send(report));
    }
}

pub(super) fn tokenise(model: &LlamaModel, text: &str) -> Vec<LlamaToken> {
    model.vocab().tokenize(text.as_bytes(), false, true)
}
