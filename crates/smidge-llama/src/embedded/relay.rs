//! Turns a worker's reports on one job into the deltas that the caller hears.

use std::collections::BTreeMap;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use smidge_model::{Delta, Doubt, Finish, Sink};
use smidge_protocol::{Problem, Usage};

use super::Embedded;
use crate::wire::{Job, Order, Report};

/// What a job's candidate has produced.
#[derive(Default)]
pub(super) struct Output {
    pub text: String,
    pub tokens: Vec<i32>,
    pub finish: Finish,
}

/// A job's part in a request, which decides what the caller hears of it.
#[derive(Clone, Copy)]
pub(super) enum Phase {
    Thinking,
    /// Of a text of this many bytes.
    Review(usize),
    /// `follows` is true if an earlier job has reported the prompt already.
    Answer {
        follows: bool,
    },
}

impl Embedded {
    /// Runs a job to its end. If the worker dies, a new one gets the unfinished candidates, once.
    /// Each candidate's text begins with the one of `openings` that it has, or else the last.
    pub(super) async fn run(
        &self,
        job: Job,
        phase: Phase,
        openings: &[String],
        sink: &Sink,
        mut done: impl FnMut(usize, Output),
    ) -> Result<(), Problem> {
        let candidates = job.candidates;
        let mut open: BTreeMap<usize, String> =
            (0..candidates).map(|number| (number, String::new())).collect();
        // Calls are shown once parsed, so their markup stays out of the streamed text.
        let trigger = self.chat.dialect().trigger;
        let hides_calls = job.grammar.is_some() || job.stop.iter().any(|stop| stop == trigger);
        let order = Order::Generate(job);

        for _attempt in 0..2 {
            let mut link = self.order(&order).await?;
            for candidate in (0..candidates).filter(|number| !open.contains_key(number)) {
                link.send(&Order::Cancel { candidate }).await;
            }
            let cancelled = |&candidate: &usize| async move {
                sink.cancelled(candidate).await;
                candidate
            };
            let watched = open.keys().filter(|_| matches!(phase, Phase::Answer { .. }));
            let mut cancellations: FuturesUnordered<_> = watched.map(cancelled).collect();
            loop {
                let report = tokio::select! {
                    biased;
                    Some(candidate) = cancellations.next() => {
                        open.remove(&candidate);
                        link.send(&Order::Cancel { candidate }).await;
                        continue;
                    }
                    report = link.receive() => report,
                };
                match (report, phase) {
                    (None, _) => break,
                    (Some(Report::Finished), _) => return Ok(()),
                    (Some(Report::Failed(problem)), _) => return Err(problem),
                    (
                        Some(Report::Accepted { .. } | Report::Reading { .. }),
                        Phase::Answer { follows: true },
                    ) => {}
                    (Some(Report::Accepted { prompt_tokens, cached_tokens }), _) => {
                        sink.send(Delta::Usage(Usage {
                            prompt_tokens,
                            cached_tokens,
                            ..Usage::default()
                        }));
                    }
                    (Some(Report::Reading { done, total }), _) => {
                        sink.send(Delta::Reading { done, total })
                    }
                    (Some(Report::Token { candidate, text }), _) => {
                        sink.send(Delta::Usage(Usage::output(1)));
                        let Some(so_far) = open.get_mut(&candidate) else { continue };
                        let text = match openings.get(candidate).or(openings.last()) {
                            Some(opening) if so_far.is_empty() => format!("{opening}{text}"),
                            _ => text,
                        };
                        let shown = before_call(so_far, trigger).len();
                        so_far.push_str(&text);
                        match phase {
                            Phase::Thinking => sink.send(Delta::Thinking(text)),
                            _ if hides_calls => {
                                let text = before_call(so_far, trigger).get(shown..);
                                let text = text.unwrap_or_default().to_owned();
                                sink.send(Delta::Text { candidate, text })
                            }
                            _ => sink.send(Delta::Text { candidate, text }),
                        }
                    }
                    (Some(Report::Done { candidate, tokens, finish }), _) => {
                        if let Some(text) = open.remove(&candidate) {
                            let held_back = &text[before_call(&text, trigger).len()..];
                            if hides_calls && !held_back.is_empty() && !held_back.contains(trigger)
                            {
                                sink.send(Delta::Text { candidate, text: held_back.into() });
                            }
                            done(candidate, Output { text, tokens, finish });
                        }
                    }
                    (Some(Report::Doubt(doubt)), Phase::Review(length)) => {
                        // The first token may begin before the text does.
                        if let Some(at) = length.checked_sub(doubt.at) {
                            sink.send(Delta::Doubt(Doubt { at, ..doubt }));
                        }
                    }
                    (Some(_), _) => {}
                }
            }
            open.values_mut().for_each(String::clear);
            sink.send(Delta::Notice(self.launcher.note_loss(&self.config).into()));
            sink.send(Delta::Restarted);
        }
        Err(self.launcher.death(&self.config))
    }
}

/// `text` up to the `trigger` of a call, or up to what may yet become one.
fn before_call<'t>(text: &'t str, trigger: &str) -> &'t str {
    let begun =
        || trigger.char_indices().rev().find_map(|(at, _)| text.strip_suffix(&trigger[..at]));
    text.split_once(trigger).map(|(before, _)| before).or_else(begun).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_start_of_a_call_is_held_back() {
        let shown =
            ["a <", "a <cal", "a <call> b", "a <b"].map(|it| super::before_call(it, "<call>"));
        assert_eq!(shown, ["a ", "a ", "a ", "a <b"]);
    }
}
