//! Times the worker as a client sees it, sampling included.

use std::time::Instant;

use smidge_protocol::Problem;

use super::Embedded;
use crate::wire::{Job, Order, Piece, Report};

/// Ordinary tokens in any vocabulary. Random ones are in no cache.
const TOKENS: std::ops::Range<i32> = 33..127;

/// Tokens a second.
#[derive(Debug, Clone, Copy)]
pub struct Rates {
    /// Reading 512.
    pub prompt: f64,
    /// Writing 128 in one stream.
    pub generation: f64,
    /// Writing 64 for each candidate, on a shared prompt of 500.
    pub candidates: f64,
}

impl Embedded {
    pub fn parameters(&self) -> u64 {
        self.parameters
    }

    pub async fn measure_speed(&self, candidates: usize) -> Result<Rates, Problem> {
        // The first use of each weight takes longer.
        self.time(64, 1, 1).await?;
        Ok(Rates {
            generation: self.time(1, 1, 128).await?[1],
            prompt: self.time(512, 1, 0).await?[0],
            candidates: self.time(500, candidates, 64).await?[1],
        })
    }

    /// The rates of reading a prompt, and of taking `steps` for each candidate.
    async fn time(
        &self,
        prompt: usize,
        candidates: usize,
        steps: usize,
    ) -> Result<[f64; 2], Problem> {
        let job = Job {
            prompt: vec![Piece::Tokens((0..prompt).map(|_| fastrand::i32(TOKENS)).collect())],
            candidates,
            // The first token comes with the prompt.
            max_tokens: steps + 1,
            sampling: self.sampling,
            is_aside: true,
            is_timed: true,
            ..Job::default()
        };
        let (began, mut first_token, mut read, mut written) = (Instant::now(), None, 0, 0);
        let mut link = self.order(&Order::Generate(job)).await?;
        loop {
            match link.receive().await.ok_or_else(|| self.launcher.death(&self.config))? {
                Report::Accepted { prompt_tokens, cached_tokens } => {
                    read = prompt_tokens - cached_tokens
                }
                Report::Token { .. } => {
                    first_token.get_or_insert_with(Instant::now);
                    written += 1;
                }
                Report::Failed(problem) => return Err(problem),
                Report::Finished => break,
                _ => {}
            }
        }
        let first_token = first_token.unwrap_or(began);
        let parts = [(read, first_token - began), (written - candidates, first_token.elapsed())];
        Ok(parts.map(|(tokens, time)| tokens as f64 / time.as_secs_f64()))
    }
}
