//! One reply in the making: picks its tokens and decides when it has ended.

use std::borrow::Cow;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;
use smidge_model::Finish;

use super::task::Task;
use crate::Sampling;
use crate::wire::Report;

/// A reply ends once this many of its tokens are one passage, three times or more over.
const LOOP_TOKENS: usize = 768;
/// How far back the repeat penalty looks, in tokens.
const PENALTY_SPAN: i32 = 64;
/// If the grammar refuses the model's choice, so many others are tried before the whole vocabulary.
const RUNNERS_UP: usize = 256;

pub(super) struct Candidate {
    pub tokens: Vec<LlamaToken>,
    sampler: LlamaSampler,
    /// How many tokens the sampler chooses from; 0 for all.
    top_k: usize,
    grammar: Option<LlamaSampler>,
    /// How many of the bytes that healing took back have been written again.
    spelled: usize,
    bytes: Vec<u8>,
    /// How many of `bytes` the client has been sent.
    sent: usize,
}

impl Candidate {
    pub(super) fn new(model: &LlamaModel, task: &Task) -> Self {
        let Sampling { temperature, top_p, top_k, repeat_penalty } = task.sampling;
        let sampler = LlamaSampler::chain_simple([
            LlamaSampler::top_k(top_k),
            LlamaSampler::penalties(model.n_vocab(), PENALTY_SPAN, repeat_penalty, 0.0, 0.0),
            LlamaSampler::top_p(top_p, 1),
            LlamaSampler::temp(temperature),
            LlamaSampler::dist(fastrand::u32(..u32::MAX)),
        ]);
        Self {
            tokens: Vec::new(),
            sampler,
            top_k: top_k.try_into().unwrap_or(0),
            grammar: task.grammar.clone(),
            spelled: 0,
            bytes: Vec::new(),
            sent: 0,
        }
    }

    /// Samples a token, and reports it as candidate `number`'s. True once the reply has ended.
    pub(super) fn advance(
        &mut self,
        model: &LlamaModel,
        task: &Task,
        number: usize,
        logits: &[f32],
    ) -> bool {
        let (text, finish) = self.extend(model, task, logits);
        task.report(Report::Token { candidate: number, text });
        if let Some(finish) = finish {
            let tokens = self.tokens.iter().map(|token| token.0).collect();
            task.report(Report::Done { candidate: number, tokens, finish });
        }
        finish.is_some()
    }

    /// Samples a token. Returns the new text, and how the reply ended if it did.
    fn extend(
        &mut self,
        model: &LlamaModel,
        task: &Task,
        logits: &[f32],
    ) -> (String, Option<Finish>) {
        let vocabulary = model.vocab();
        let healing = task.healing.continuations(self.spelled);
        let token = match healing {
            Some(continuations) => self.pick(scored(logits, continuations.iter().copied())),
            None => self.pick_unavoided(model, task, logits),
        };
        let Some(token) = token.filter(|&token| task.is_timed || !vocabulary.is_eog(token)) else {
            return (String::new(), Some(Finish::Stop));
        };
        self.sampler.accept(token);
        if let Some(grammar) = self.grammar.as_mut().filter(|_| healing.is_none()) {
            grammar.accept(token);
        }
        self.tokens.push(token);

        let piece = vocabulary.token_to_piece(token, true, None);
        let (again, fresh) = piece.split_at(piece.len().min(task.healing.bytes() - self.spelled));
        self.spelled += again.len();
        self.bytes.extend(fresh);
        let just_wrote = |stop: &String| {
            let recent = &self.bytes[self.bytes.len().saturating_sub(fresh.len() + stop.len())..];
            String::from_utf8_lossy(recent).contains(stop)
        };
        let finish = if task.stop.iter().any(just_wrote) {
            Some(Finish::Stop)
        } else {
            (self.tokens.len() >= task.max_tokens || is_in_a_loop(&self.tokens))
                .then_some(Finish::Length)
        };
        (self.take_whole_characters(), finish)
    }

    fn pick_unavoided(
        &mut self,
        model: &LlamaModel,
        task: &Task,
        logits: &[f32],
    ) -> Option<LlamaToken> {
        let follows_space = self.bytes.last().is_some_and(u8::is_ascii_whitespace);
        let is_avoided = |token: LlamaToken| {
            let piece = model.vocab().token_to_piece(token, true, None);
            let word = piece.trim_ascii_start();
            (follows_space || word.len() < piece.len())
                && task.avoid.iter().any(|mark| word.starts_with(mark.as_bytes()))
        };
        let mut logits = Cow::Borrowed(logits);
        loop {
            match self.pick_grammatical(&logits)? {
                token if is_avoided(token) && logits[token.0 as usize].is_finite() => {
                    logits.to_mut()[token.0 as usize] = f32::NEG_INFINITY;
                }
                token => return Some(token),
            }
        }
    }

    /// Checking one token against the grammar is far cheaper than checking all of them, and the
    /// model's own choice usually passes.
    fn pick_grammatical(&mut self, logits: &[f32]) -> Option<LlamaToken> {
        let token = self.pick(scored(logits, contenders(logits, self.top_k)))?;
        let Some(grammar) = &mut self.grammar else { return Some(token) };
        if scored(logits, [token]).with_sampler(grammar).data[0].logit().is_finite() {
            return Some(token);
        }
        let allowed = [RUNNERS_UP, 0].into_iter().find_map(|count| {
            let mut allowed = scored(logits, contenders(logits, count)).with_sampler(grammar);
            allowed.data.retain(|choice| choice.logit().is_finite());
            (!allowed.data.is_empty()).then_some(allowed)
        })?;
        self.pick(allowed)
    }

    fn pick(&mut self, choices: LlamaTokenDataArray) -> Option<LlamaToken> {
        if choices.data.is_empty() {
            None
        } else {
            choices.with_sampler(&mut self.sampler).selected_token()
        }
    }

    fn take_whole_characters(&mut self) -> String {
        let unsent = &self.bytes[self.sent..];
        let incomplete = unsent.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let whole = &unsent[..unsent.len() - incomplete];
        self.sent += whole.len();
        String::from_utf8_lossy(whole).into_owned()
    }
}

/// A few tokens that include the `count` likeliest, or all tokens if that is 0. Handing the sampler
/// the whole vocabulary takes longer than a GPU takes for the token.
fn contenders(logits: &[f32], count: usize) -> Vec<LlamaToken> {
    const RUN: usize = 64;
    if count == 0 {
        return (0..logits.len() as i32).map(LlamaToken).collect();
    }
    let (mut kept, mut least) = (Vec::<(LlamaToken, f32)>::new(), f32::NEG_INFINITY);
    for (first, run) in (0..).step_by(RUN).zip(logits.chunks(RUN)) {
        // Counted and not searched, so that it is done in vectors.
        if kept.len() < count || run.iter().map(|&logit| u32::from(logit > least)).sum::<u32>() > 0
        {
            let is_short = kept.len() < count;
            let scored = (first..).map(LlamaToken).zip(run.iter().copied());
            kept.extend(scored.filter(|&(_, logit)| is_short || logit > least));
        }
        if kept.len() >= 4 * count {
            least = kept.select_nth_unstable_by(count - 1, |a, b| b.1.total_cmp(&a.1)).1.1;
            kept.truncate(count);
        }
    }
    kept.into_iter().map(|(token, _)| token).collect()
}

fn scored(logits: &[f32], tokens: impl IntoIterator<Item = LlamaToken>) -> LlamaTokenDataArray {
    let choices =
        tokens.into_iter().map(|token| LlamaTokenData::new(token, logits[token.0 as usize], 0.0));
    LlamaTokenDataArray::from_iter(choices, false)
}

/// A small model that has gone round three times never comes out, and would fill its whole budget.
fn is_in_a_loop<T: PartialEq>(tokens: &[T]) -> bool {
    let repeats = |end: &[T]| {
        (1..=LOOP_TOKENS / 3).any(|period| end[period..] == end[..LOOP_TOKENS - period])
    };
    tokens.last_chunk::<LOOP_TOKENS>().is_some_and(|end| repeats(end))
}

#[test]
fn only_a_long_and_exact_repetition_is_a_loop() {
    let rounds = |count: usize| (0..count).map(|at| at % 200).collect::<Vec<_>>();
    let rows: Vec<_> = (0..2000).map(|at| if at % 10 == 0 { at } else { at % 10 }).collect();
    assert_eq!([rounds(800), rounds(700), rows].map(|it| is_in_a_loop(&it)), [true, false, false]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_contenders_include_the_likeliest_tokens() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let logits: Vec<_> = (0..random.usize(1..900)).map(|_| random.f32() - 0.5).collect();
            let count = random.usize(1..50);
            let best = |tokens: Vec<LlamaToken>| {
                let mut scores: Vec<_> = tokens.iter().map(|it| logits[it.0 as usize]).collect();
                scores.sort_by(|a, b| b.total_cmp(a));
                scores.truncate(count);
                scores
            };
            assert_eq!(best(contenders(&logits, count)), best(contenders(&logits, 0)));
        }
    }
}
