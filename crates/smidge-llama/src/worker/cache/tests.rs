//! After each operation on the cache, the logits must be those of a fresh context.

use super::*;
use crate::worker::tests::cache;

const TOLERANCE: f32 = 1e-4;

pub(in crate::worker) fn noise(seed: u64, length: usize) -> Vec<LlamaToken> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| LlamaToken(random.i32(33..127))).collect()
}

/// Claims a line and reads the rest of `prompt`. Returns the line and how much was reused.
fn read(cache: &mut Cache, prompt: &[LlamaToken]) -> (usize, usize) {
    let line = cache.claim(prompt, 8).unwrap().unwrap();
    let reused = cache.length(line);
    if reused < prompt.len() {
        let mut batches = prompt[reused..].chunks(MAX_BATCH).peekable();
        while let Some(batch) = batches.next() {
            let logits = if batches.peek().is_none() { Logits::Last } else { Logits::None };
            cache.read(line, batch, logits, &Cancellations::new(1)).unwrap();
        }
    }
    (line, reused)
}

fn distance_from_fresh(logits: &[f32], prompt: &[LlamaToken]) -> f32 {
    let mut fresh = cache();
    let (line, _) = read(&mut fresh, prompt);
    let expected = fresh.final_logits(line).unwrap();
    // The other tokens' logits are large by design, and so are their rounding errors.
    (33..127).map(|token| (logits[token] - expected[token]).abs()).fold(0.0, f32::max)
}

#[track_caller]
pub(in crate::worker) fn check(cache: &mut Cache, prompt: &[LlamaToken], expected_reuse: usize) {
    let (line, reused) = read(cache, prompt);
    assert_eq!(reused, expected_reuse);
    let distance = distance_from_fresh(&cache.final_logits(line).unwrap(), prompt);
    assert!(distance < TOLERANCE, "the logits are off by {distance}");
    cache.release(line);
}

#[test]
fn one_wrong_token_far_back_shows_in_the_logits() {
    let (mut cache, mut prompt) = (cache(), noise(1, 90));
    assert!(cache.is_hybrid);
    let (line, _) = read(&mut cache, &prompt);
    prompt[20].0 ^= 1;
    assert!(distance_from_fresh(&cache.final_logits(line).unwrap(), &prompt) > 100.0 * TOLERANCE);
}

#[test]
fn a_longer_prompt_reads_only_its_new_tokens() {
    let (mut cache, prompt) = (cache(), noise(2, 150));
    check(&mut cache, &prompt[..60], 0);
    check(&mut cache, &prompt[..61], 60);
    check(&mut cache, &prompt, 61);
    check(&mut cache, &prompt, 150);
}

#[test]
fn a_branch_goes_back_to_the_checkpoint_before_it_and_spares_the_original() {
    let (mut cache, prompt) = (cache(), noise(3, 150));
    check(&mut cache, &prompt[..40], 0);
    check(&mut cache, &prompt[..100], 40);
    check(&mut cache, &prompt[..140], 100);
    check(&mut cache, &[&prompt[..120], &noise(4, 30)].concat(), 100);
    check(&mut cache, &[&prompt[..70], &noise(5, 30)].concat(), 40);
    check(&mut cache, &[&prompt[..10], &noise(6, 30)].concat(), 0);
    check(&mut cache, &prompt, 140);
}

#[test]
fn candidates_fork_exactly_and_one_can_be_kept_for_the_next_turn() {
    let (mut cache, prompt) = (cache(), noise(7, 80));
    let (line, _) = read(&mut cache, &prompt);
    let replies = [noise(8, 5), noise(9, 5), noise(10, 5)];
    (0..3).for_each(|slot| assert_eq!(cache.fork(line, slot, 80).unwrap(), 80));
    for (at, position) in (80..85).enumerate() {
        let steps: Vec<_> = (0..3)
            .map(|slot| Step { slot, position, tokens: vec![replies[slot][at]], outputs: 1 })
            .collect();
        cache.advance(&steps).unwrap();
    }
    for (slot, reply) in replies.iter().enumerate() {
        assert!(
            distance_from_fresh(cache.logits(slot), &[&prompt[..], reply].concat()) < TOLERANCE
        );
    }

    cache.adopt(line, 1, &replies[1]).unwrap();
    (0..3).for_each(|slot| cache.shorten(slot, 0).unwrap());
    cache.release(line);
    check(&mut cache, &[&prompt[..], &replies[1], &noise(11, 20)].concat(), 85);
    check(&mut cache, &prompt, 80);
}

#[test]
fn an_aborted_read_leaves_the_line_exact() {
    let (mut cache, prompt) = (cache(), noise(13, 150));
    check(&mut cache, &prompt[..50], 0);
    let (line, cancelled) = (cache.claim(&prompt, 8).unwrap().unwrap(), Cancellations::new(1));
    cache.read(line, &prompt[50..100], Logits::None, &cancelled).unwrap();
    cancelled.cancel_all();
    cache.read(line, &prompt[100..], Logits::Last, &cancelled).unwrap();
    cache.release(line);
    check(&mut cache, &prompt, 50);
}

#[test]
fn prompts_on_the_side_take_turns_and_leave_the_conversation_in_the_cache() {
    // First the lines run out, and then the cells.
    for (length, at_once) in [(20, HYBRID_LINES - 1), (cache().cells / 2 - 20, 1)] {
        let (mut cache, conversation) = (cache(), noise(20, 60));
        check(&mut cache, &conversation, 0);
        for round in 0..3 {
            let mut claimed = Vec::new();
            for seed in 0..HYBRID_LINES as u64 {
                let prompt = noise(100 + 10 * round + seed, length);
                let Some(line) = cache.claim_aside(&prompt, 8).unwrap() else { break };
                cache.read(line, &prompt[..10], Logits::Last, &Cancellations::new(1)).unwrap();
                claimed.push(line);
            }
            assert_eq!(claimed.len(), at_once);
            claimed.into_iter().for_each(|line| cache.release(line));
        }
        check(&mut cache, &conversation, 60);
    }
}
