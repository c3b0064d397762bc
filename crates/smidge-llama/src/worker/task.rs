//! A client's job, tokenised and checked, ready for the scheduler.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use smidge_protocol::Problem;

use super::healing::Healing;
use super::review;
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

    /// [`Cancellations::are_all_set`], for another thread to ask.
    pub(super) fn watcher(&self) -> impl Fn() -> bool + use<> {
        let flags = self.clone();
        move || flags.are_all_set()
    }

    pub(super) fn contains(&self, candidate: usize) -> bool {
        self.0[candidate].load(Ordering::Relaxed)
    }
}

/// A candidate's own prompt: so many tokens of the task's, and then at least one more.
pub(super) struct Branch {
    pub shared: usize,
    pub rest: Vec<LlamaToken>,
}

pub(super) struct Task {
    pub prompt: Vec<LlamaToken>,
    pub checkpoints: Vec<usize>,
    pub healing: Healing,
    pub grammar: Option<LlamaSampler>,
    pub stop: Vec<String>,
    pub avoid: Vec<String>,
    pub branches: Vec<Branch>,
    /// Tokens after the prompt that are to be reviewed, in place of any sampling.
    pub reviewed: Vec<LlamaToken>,
    pub candidates: usize,
    pub max_tokens: usize,
    pub sampling: Sampling,
    pub is_aside: bool,
    pub is_timed: bool,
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
            checkpoints.extend((*piece == Piece::Checkpoint).then_some(prompt.len()));
            prompt.extend(tokens_of(model, piece));
        }
        let stem = checkpoints.last().copied().unwrap_or(0);
        let branch = |pieces: &Vec<Piece>| {
            let own = pieces.iter().flat_map(|piece| tokens_of(model, piece));
            let mut whole: Vec<_> = prompt[..stem].iter().copied().chain(own).collect();
            let shared = whole.iter().zip(&prompt).take_while(|(ours, theirs)| ours == theirs);
            let shared = shared.count().min(whole.len().saturating_sub(1));
            Branch { shared, rest: whole.split_off(shared) }
        };
        let branches: Vec<_> = job.branches.iter().map(branch).collect();
        let longest = prompt.len() + branches.iter().map(|it| it.rest.len()).max().unwrap_or(0);
        if longest >= window {
            return Err(Problem::window_exceeded(longest, window));
        }
        if prompt.is_empty() {
            return Err(Problem::task("the prompt is empty", "give the model some text"));
        }
        let reviewed = review::take_from(&mut prompt, model, job.review);
        let healing =
            if job.heal { Healing::take_from(&mut prompt, model) } else { Healing::default() };
        let grammar =
            job.grammar.map(|grammar| LlamaSampler::grammar(model, &grammar, "root")).transpose();
        Ok(Self {
            max_tokens: job
                .max_tokens
                .max(reviewed.len())
                .clamp(1, window - longest + reviewed.len()),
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
            avoid: job.avoid,
            branches,
            reviewed,
            candidates: job.candidates,
            sampling: job.sampling,
            is_aside: job.is_aside,
            is_timed: job.is_timed,
            cancelled: Cancellations::new(job.candidates),
            reports,
        })
    }

    /// The cells that a candidate may need beside the prompt.
    pub(super) fn cells_for(&self, candidate: usize) -> usize {
        self.max_tokens + self.branches.get(candidate).map_or(0, |branch| branch.rest.len())
    }

    pub(super) fn report(&self, report: Report) {
        // A client that has gone has cancelled its candidates, too.
        drop(self.reports.send(report));
    }
}

pub(super) fn tokens_of(model: &LlamaModel, piece: &Piece) -> Vec<LlamaToken> {
    match piece {
        Piece::Text(text) => tokenise(model, text),
        Piece::Tokens(ids) => ids
            .iter()
            .filter(|id| (0..model.n_vocab()).contains(id))
            .map(|&id| LlamaToken(id))
            .collect(),
        Piece::Checkpoint => Vec::new(),
    }
}

pub(super) fn tokenise(model: &LlamaModel, text: &str) -> Vec<LlamaToken> {
    model.vocab().tokenize(text.as_bytes(), false, true)
}
