//! Whether a model can fill in the middle.
//!
//! Its markers do not say: chat models inherit them with a vocabulary, trained on them or not.

use smidge_protocol::Problem;

use super::Embedded;
use crate::Sampling;
use crate::wire::{Job, Order, Report};

/// Only a model that reads the suffix as one can name this function.
const TRIAL: (&str, &str) = ("def", "():\n    return 7\n\n\nprint(lucky_number())\n");
const TRIAL_TOKENS: usize = 3;

impl Embedded {
    /// Tried once, at the first completion.
    pub(super) async fn fills_in(&self) -> Result<bool, Problem> {
        let trial = async {
            if !self.chat.has_infill_markers() {
                return Ok(false);
            }
            let job = self.infill_job(TRIAL.0, Some(TRIAL.1), TRIAL_TOKENS);
            let (mut link, mut reply) = (self.order(&Order::Generate(job)).await?, String::new());
            loop {
                match link.receive().await {
                    Some(Report::Token { text, .. }) => reply += &text,
                    Some(Report::Finished) => return Ok(passes_trial(&reply)),
                    Some(Report::Failed(problem)) => return Err(problem),
                    Some(_) => {}
                    None => return Err(self.launcher.death(&self.config)),
                }
            }
        };
        self.fills_in.get_or_try_init(|| trial).await.copied()
    }

    pub(super) fn infill_job(&self, prefix: &str, suffix: Option<&str>, max_tokens: usize) -> Job {
        let (prompt, heal) = self.chat.infill_prompt(prefix, suffix);
        let sampling = Sampling { temperature: 0.0, ..Sampling::default() };
        Job { prompt, heal, sampling, candidates: 1, max_tokens, ..Job::default() }
    }
}

fn passes_trial(reply: &str) -> bool {
    reply.trim_start_matches(' ').starts_with("luck")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_name_from_the_suffix_passes_the_trial() {
        let replies = [" lucky_number", " lucky", " main():", "\nlucky_number()", "<think>", ""];
        assert_eq!(replies.map(super::passes_trial), [true, true, false, false, false, false]);
    }
}
