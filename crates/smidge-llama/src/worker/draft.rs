//! Guesses how a reply goes on, from where its last tokens have occurred before.
//!
//! The model checks a whole guess in one step, which costs far less than a step for each token. It
//! samples as it always does, so a guess changes only the speed.

use llama_cpp_2::token::LlamaToken;

/// With the token before it, a draft fills one of these batch sizes.
const BATCHES: [usize; 4] = [48, 16, 8, 4];
const LONGEST_MATCH: usize = 48;
/// A reply that has followed an earlier text for this long is copying it.
const SURE_MATCH: usize = 28;
/// Tokens that must match, before and after any number of useless drafts.
const NEEDED_MATCH: std::ops::RangeInclusive<usize> = 3..=10;

pub(super) struct Drafter {
    needed_match: usize,
}

impl Drafter {
    pub(super) fn new() -> Self {
        Self { needed_match: *NEEDED_MATCH.start() }
    }

    /// What followed the longest earlier occurrence of the end of `text`. The longer that match,
    /// the longer the draft.
    pub(super) fn draft<'t>(&self, text: &'t [LlamaToken], room: usize) -> &'t [LlamaToken] {
        let matching = |end: usize| {
            let backwards = text[..end].iter().rev().zip(text.iter().rev());
            backwards.take(LONGEST_MATCH).take_while(|(earlier, last)| earlier == last).count()
        };
        let best = (1..text.len()).map(|end| (matching(end), end)).max();
        let Some((matched, end)) = best.filter(|best| best.0 >= self.needed_match) else {
            return &[];
        };
        let batch =
            BATCHES.into_iter().find(|&batch| batch.min(SURE_MATCH) <= matched + 1).unwrap_or(1);
        &text[end..text.len().min(end + room.min(batch - 1))]
    }

    /// Prose repeats short phrases and then goes its own way, so misses raise the bar.
    pub(super) fn learn(&mut self, accepted: usize) {
        let needed = match accepted {
            0 => self.needed_match + 2,
            1 => self.needed_match,
            _ => self.needed_match - 1,
        };
        self.needed_match = needed.clamp(*NEEDED_MATCH.start(), *NEEDED_MATCH.end());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draft(drafter: &Drafter, text: &str) -> String {
        let tokens: Vec<_> = text.bytes().map(|byte| LlamaToken(byte.into())).collect();
        drafter.draft(&tokens, 100).iter().map(|token| token.0 as u8 as char).collect()
    }

    #[test]
    fn a_longer_match_gives_a_longer_draft_and_misses_ask_for_more() {
        let mut drafter = Drafter::new();
        assert_eq!(draft(&drafter, "abcdefghijklmnop ab"), "");
        assert_eq!(draft(&drafter, "abcdefghijklmnop abc"), "def");
        assert_eq!(draft(&drafter, "abcdefghijklmnop efgXYZ abcdefg"), "hijklmn");
        drafter.learn(0);
        assert_eq!(draft(&drafter, "abcdefghijklmnop abc"), "");
    }
}
