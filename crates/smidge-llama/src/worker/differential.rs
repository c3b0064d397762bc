//! Whatever has happened to a cache that is set up as in a worker, its logits must be those of
//! llama.cpp's own context after one plain reading. This holds for each of the tiny models.

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::llama_batch::LlamaBatch;

use super::cache::tests::noise;
use super::cache::{Logits, Step};
use super::snapshots::Conversation;
use super::task::Cancellations;
use super::*;
use crate::tiny::{self, Tiny};
use crate::wire::Piece;

/// For each worker, which starts with only the snapshots of those before it.
const ROUNDS: usize = 20;
const WORKERS: usize = 3;
const LONGEST_PROMPT: usize = 120;
const CANDIDATES: usize = 3;
/// The slot after the candidates' is for going back from a draft.
const BACKUP: usize = CANDIDATES;
/// Two prompts and their candidates just fit, so idle lines are evicted.
const PLAN: Plan = Plan { window: 768, cells: 768, width: 4, suits_kernels: true, memory: 0 };
/// More cells than a candidate adds to its prompt.
const REPLY: usize = 50;

type Text = Vec<LlamaToken>;

/// Three threads, among which no model's heads divide evenly.
fn new_cache(weights: Weights) -> Cache {
    Cache::new(weights, PLAN, parameters(3)).unwrap()
}

fn logits_of_one_reading(context: &mut LlamaContext, text: &[LlamaToken]) -> Vec<f32> {
    let mut batch = LlamaBatch::new(text.len(), 1);
    batch.add_sequence(text, 0, false).unwrap();
    context.clear_kv_cache();
    context.decode(&mut batch).unwrap();
    context.get_logits_ith(text.len() as i32 - 1).to_vec()
}

struct Trial {
    tiny: Tiny,
    weights: Weights,
    cache: Cache,
    stock: LlamaContext<'static>,
    snapshots: Snapshots,
    folder: tempfile::TempDir,
    random: fastrand::Rng,
    /// The prompts and replies so far.
    texts: Vec<Text>,
    reused: usize,
    restored: usize,
}

/// A text of which `read` tokens are in a slot.
struct Fork {
    line: usize,
    text: Text,
    read: usize,
}

impl Trial {
    fn new(tiny: Tiny) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tiny.gguf");
        tiny.write(&path, "").unwrap();
        let weights = weights(&path, PLAN, &Placement::default()).unwrap();
        let stock = Weights::stock(load(&path, &Placement::default()).unwrap());
        let shelf = Shelf::new(folder.path().join("snapshots"), String::new());
        Self {
            tiny,
            weights,
            cache: new_cache(weights),
            stock: stock.new_context(backend(), parameters(1)).unwrap().0,
            snapshots: Snapshots::new(weights.model(), shelf),
            folder,
            random: fastrand::Rng::with_seed(1),
            texts: vec![noise(0, 40)],
            reused: 0,
            restored: 0,
        }
    }

    fn noise(&mut self, lengths: std::ops::Range<usize>) -> Text {
        noise(self.random.u64(..), self.random.usize(lengths))
    }

    fn one_in(&mut self, cases: usize) -> bool {
        self.random.usize(..cases) == 0
    }

    #[track_caller]
    fn compare(&mut self, logits: &[f32], text: &[LlamaToken]) {
        let expected = logits_of_one_reading(&mut self.stock, text);
        // Rounding differs with the batching and the routine. Quantised weights round their inputs too.
        let tolerance = if self.tiny.is_quantised { 0.25 } else { 0.03 };
        // The other tokens' logits are large by design, and so are their rounding errors.
        for token in 33..127 {
            let distance = (logits[token] - expected[token]).abs();
            assert!(distance < tolerance, "{}: a logit is off by {distance}", self.tiny.name);
        }
    }

    /// One or two jobs at once.
    fn round(&mut self) {
        let jobs: Vec<_> = (0..self.random.usize(1..=2)).map(|_| self.read_prompt()).collect();
        let forks = self.generate(&jobs);
        let (Fork { line, text, read }, prompt) = (&forks[0], &jobs[0].1);
        if text[..*read].starts_with(prompt) {
            self.cache.adopt(*line, 0, &text[prompt.len()..*read]).unwrap();
            self.texts.push(text.clone());
        }
        (0..=BACKUP).for_each(|slot| self.cache.shorten(slot, 0).unwrap());
        jobs.iter().for_each(|(line, _)| self.cache.release(*line));
        if self.one_in(3) {
            self.save();
        }
    }

    /// Claims a line for a prompt that keeps all, little or some of a recent text, and reads the rest.
    fn read_prompt(&mut self) -> (usize, Text) {
        let recent = self.texts.len().saturating_sub(16)..self.texts.len();
        let mut prompt = self.texts[self.random.usize(recent)].clone();
        let (kept, added) = match self.random.usize(..8) {
            0 => (prompt.len(), 0..1),
            1 | 2 => (prompt.len(), 1..20),
            3 | 4 => (self.random.usize(..4), 40..LONGEST_PROMPT),
            _ => (self.random.usize(1..=prompt.len()), 0..20),
        };
        prompt.truncate(kept);
        prompt.extend(self.noise(added));
        prompt.truncate(LONGEST_PROMPT);

        let held = self.cache.held(&prompt).0;
        self.snapshots.restore(&prompt, &mut self.cache, 0).unwrap();
        self.restored += self.cache.held(&prompt).0.saturating_sub(held);
        let line = self.cache.claim(&prompt, REPLY).unwrap().unwrap();
        self.reused += self.cache.length(line);
        while let start = self.cache.length(line)
            && start < prompt.len()
        {
            let end = prompt.len().min(start + self.random.usize(1..LONGEST_PROMPT));
            let logits =
                if end == prompt.len() || self.one_in(2) { Logits::Last } else { Logits::None };
            let cancelled = Cancellations::new(1);
            if self.one_in(8) {
                cancelled.cancel_all();
            }
            self.cache.read(line, &prompt[start..end], logits, &cancelled).unwrap();
        }
        self.compare(&self.cache.final_logits(line).unwrap(), &prompt);
        self.texts.push(prompt.clone());
        (line, prompt)
    }

    /// Forks candidates from the jobs' prompts, whole or in part, and takes them on side by side.
    fn generate(&mut self, jobs: &[(usize, Text)]) -> Vec<Fork> {
        let (mut forks, mut reserved) = (Vec::new(), 0);
        for (slot, (line, prompt)) in
            jobs.iter().cycle().enumerate().take(self.random.usize(1..=CANDIDATES))
        {
            let shared =
                if self.one_in(2) { prompt.len() } else { self.random.usize(..prompt.len()) };
            let read = self.cache.fork(*line, slot, shared).unwrap();
            reserved += shared - read + REPLY;
            forks.push(Fork { line: *line, text: prompt[..shared].into(), read });
        }
        assert!(self.cache.make_room(reserved).unwrap());
        for steps_left in (0..self.random.usize(1..5)).rev() {
            self.step(&mut forks, steps_left == 0);
        }
        forks
    }

    /// The first candidate may have a wrong draft, which is taken back.
    fn step(&mut self, forks: &mut [Fork], is_compared: bool) {
        let draft = if self.one_in(2) { self.noise(1..24) } else { Text::new() };
        let mut steps = Vec::new();
        for (slot, fork) in forks.iter_mut().enumerate() {
            let longest = if self.one_in(2) { 2 } else { 7 };
            fork.text.extend(self.noise(1..longest));
            let draft = if slot == 0 { &draft[..] } else { &[] };
            let tokens = [&fork.text[fork.read..], draft].concat();
            steps.push(Step { slot, position: fork.read, tokens, outputs: 1 + draft.len() });
        }
        let needs_backup = self.cache.is_hybrid && !draft.is_empty();
        if needs_backup {
            self.cache.copy_slot(0, BACKUP).unwrap();
        }
        self.cache.advance(&steps).unwrap();

        let mut end = 0;
        for (step, fork) in steps.iter().zip(forks) {
            end += step.tokens.len();
            if is_compared {
                let logits = self.cache.logits(end - step.outputs).to_vec();
                self.compare(&logits, &fork.text);
            }
            if needs_backup && step.slot == 0 {
                self.cache.copy_slot(BACKUP, 0).unwrap();
            } else {
                fork.read = fork.text.len();
                self.cache.shorten(step.slot, fork.read).unwrap();
            }
        }
    }

    /// Saves the last text as a session, whose system prompt ends anywhere.
    fn save(&mut self) {
        let session = self.folder.path().join(self.texts.len().to_string());
        fs::write(&session, "").unwrap();
        let text = self.texts.last().unwrap();
        let (start, rest) = text.split_at(self.random.usize(..text.len()));
        let piece = |part: &[LlamaToken]| Piece::Tokens(part.iter().map(|token| token.0).collect());
        let pieces = vec![piece(start), Piece::Checkpoint, piece(rest)];
        self.snapshots.keep(Conversation { session, pieces });
        self.snapshots.save_all(&mut self.cache).unwrap();
    }

    /// Our attention rounds otherwise than llama.cpp's, which shows whether it has taken over.
    fn has_our_attention(&mut self) -> bool {
        let (mut patched, _) = self.weights.new_context(backend(), parameters(1)).unwrap();
        let text = self.noise(9..10);
        logits_of_one_reading(&mut patched, &text) != logits_of_one_reading(&mut self.stock, &text)
    }
}

#[test]
fn forks_rewinds_evictions_drafts_and_snapshots_leave_the_logits_as_they_are() {
    crate::silence_llama_cpp();
    for tiny in tiny::ALL {
        let mut trial = Trial::new(tiny);
        assert!(backend().supports_gpu_offload() || trial.has_our_attention(), "{}", tiny.name);
        for _ in 0..WORKERS {
            (0..ROUNDS).for_each(|_| trial.round());
            trial.cache = new_cache(trial.weights);
        }
        let Trial { reused, restored, .. } = trial;
        assert!(reused > 0 && restored > 0, "{}: {reused}, {restored}", tiny.name);
    }
}
