//! Reads a text as if the model had written it, and notes what else it might have written.

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use smidge_model::{Alternative, Doubt};

const ALTERNATIVES: usize = 8;

/// Takes the tokens of the last `bytes` bytes off `prompt`.
pub(super) fn take_from(
    prompt: &mut Vec<LlamaToken>,
    model: &LlamaModel,
    bytes: usize,
) -> Vec<LlamaToken> {
    let (mut start, mut taken) = (prompt.len(), 0);
    while taken < bytes && start > 1 {
        start -= 1;
        taken += piece(model, prompt[start]).len();
    }
    prompt.split_off(start)
}

pub(super) fn piece(model: &LlamaModel, token: LlamaToken) -> Vec<u8> {
    model.vocab().token_to_piece(token, false, None)
}

/// What the model makes of `token`, given the `logits` before it. `at` is left to the caller.
pub(super) fn doubt(model: &LlamaModel, token: LlamaToken, logits: &[f32]) -> Doubt {
    let mut ranked: Vec<_> = logits.iter().copied().zip((0..).map(LlamaToken)).collect();
    let by_logit = |a: &(f32, _), b: &(f32, _)| b.0.total_cmp(&a.0);
    ranked.select_nth_unstable_by(ALTERNATIVES, by_logit);
    ranked.truncate(ALTERNATIVES + 1);
    ranked.sort_by(by_logit);
    let highest = ranked[0].0;
    let total: f32 = logits.iter().map(|logit| (logit - highest).exp()).sum();
    let probability = |logit: f32| (logit - highest).exp() / total;

    let alternative = |(logit, other)| {
        let text = String::from_utf8(piece(model, other)).ok()?;
        let probability = probability(logit);
        (other != token && !text.is_empty()).then_some(Alternative { text, probability })
    };
    Doubt {
        at: 0,
        length: piece(model, token).len(),
        probability: probability(logits[token.0 as usize]),
        alternatives: ranked.into_iter().filter_map(alternative).collect(),
    }
}
