//! Small changes to a unit, at the tokens that the model would not have written.
//!
//! Most bugs are in one line. Such a candidate costs a few tokens, where a new body costs dozens.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use smidge_model::{Background, Delta, Doubt, Meter, Model, Request, Samples};
use smidge_protocol::Problem;
use tokio::sync::OnceCell;

use super::lead::Lead;
use super::splice::splices;
use super::{Arrival, Arrivals, BATCH};
use crate::Guide;
use crate::drafts::Draft;
use crate::unit::{FENCE, Unit};

const MAX_DEPARTURES: usize = 12 * BATCH;
const BRANCH_TOKENS: usize = 40;

/// A token that the model might write in place of the one at bytes `at..at + length` of a body.
#[derive(Debug, Clone, PartialEq)]
struct Departure {
    at: usize,
    length: usize,
    text: String,
    score: f32,
}

impl Departure {
    /// A short function has few real doubts, and a long one many idle ones. So this goes by both the
    /// rank and the score.
    fn chance(&self, rank: usize) -> f64 {
        chance_at(rank) * f64::from(0.15 * (self.score.min(5.0) + 2.0)).exp()
    }
}

/// It falls steeply: a slip that the model notices at all is mostly among its first few doubts.
fn chance_at(rank: usize) -> f64 {
    3.0 / (rank as f64 + 8.0).powf(1.7)
}

/// A unit's departures, likeliest first. They are found when the first batch needs them.
pub(super) struct Variations {
    departures: Arc<OnceCell<Vec<Departure>>>,
    /// Of each line of the unit.
    suspicion: Arc<[f64]>,
}

impl Variations {
    pub(super) fn new(suspicion: Vec<f64>) -> Self {
        Self { departures: Arc::default(), suspicion: suspicion.into() }
    }

    /// The mean chance in a batch, or `None` if no departure is left for it.
    pub(super) fn chance(&self, weight: f64, batch: usize) -> Option<f64> {
        let Some(departures) = self.departures.get() else {
            return Some(weight * chance_at(batch * BATCH + BATCH / 3));
        };
        let chosen = departures.chunks(BATCH).nth(batch)?.iter().zip(batch * BATCH..);
        Some(chosen.map(|(it, rank)| weight * it.chance(rank)).sum::<f64>() / BATCH as f64)
    }

    /// The `requests` ask for the unit without showing its old body, and with it.
    pub(super) fn start(
        &self,
        guide: &Guide,
        unit: Arc<Unit>,
        lead: Arc<Lead>,
        requests: [Request; 2],
        weight: f64,
        batch: usize,
    ) -> Arrivals {
        let (model, meter) = (Arc::clone(&guide.model), guide.meter.clone());
        let (departures, suspicion) = (Arc::clone(&self.departures), Arc::clone(&self.suspicion));
        let body = guide.ticket.redact(&unit.body());
        let work = Background::start(move |sender| async move {
            let _busy = meter.busy();
            // The closing fence is reviewed too, since something may be missing before it.
            let reviewed = format!("{body}\n{FENCE}");
            let departures = departures.get_or_try_init(|| async {
                let fresh = review(&model, &meter, &requests[0], &reviewed).await?;
                let shown = review(&model, &meter, &requests[1], &reviewed).await?;
                Ok::<_, Problem>(rank(&unit, &suspicion, &body, &fresh, &shown))
            });
            let chosen = departures.await?.chunks(BATCH).nth(batch).unwrap_or_default();
            let propose = |index: usize, body: String, share: f64| {
                let text = Some(unit.opening() + &body);
                let draft = Draft { text, unit: Arc::clone(&unit), imports: Vec::new() };
                let chance = share * weight * chosen[index].chance(batch * BATCH + index);
                sender.send(Arrival::Draft {
                    draft,
                    lead: Arc::clone(&lead),
                    chance,
                    is_rewrite: false,
                });
            };
            for (index, Departure { at, length, text, .. }) in chosen.iter().enumerate() {
                let (old, rest) = body[*at..].split_at_checked(*length).unwrap_or_default();
                if kind(old) == kind(text) {
                    propose(index, format!("{}{text}{rest}", &body[..*at]), 1.0);
                }
            }

            let [_, shown] = requests;
            let stem = shown.prefill.clone();
            let branch = |it: &Departure| format!("{stem}{}{}", &body[..it.at], it.text);
            let request = Request {
                prefill: format!("{stem}{reviewed}"),
                branches: chosen.iter().map(branch).collect(),
                candidates: chosen.len(),
                max_tokens: BRANCH_TOKENS,
                temperature: Some(0.0),
                ..shown
            };
            let mut samples = Samples::start(&model, request);
            // Each branch's text so far; `None` once it has given all that it can.
            let mut open = vec![Some(String::new()); chosen.len()];
            sender.send(Arrival::Ended(BATCH - chosen.len()));
            while let Some(delta) = samples.try_next().await? {
                meter.record(&delta);
                let (candidate, text, has_ended) = match delta {
                    Delta::Text { candidate, text } => (candidate, text, false),
                    Delta::Done { candidate, .. } => (candidate, String::new(), true),
                    Delta::Restarted => {
                        open.iter_mut().flatten().for_each(String::clear);
                        continue;
                    }
                    _ => continue,
                };
                let Some(so_far) = &mut open[candidate] else { continue };
                so_far.push_str(&text);
                let bodies = splices(&body, so_far.get(stem.len()..).unwrap_or_default());
                if bodies.is_some() || has_ended {
                    bodies.into_iter().flatten().for_each(|body| propose(candidate, body, 0.7));
                    samples.cancel(candidate);
                    open[candidate] = None;
                    sender.send(Arrival::Ended(1));
                }
            }
            Ok(())
        });
        work.boxed()
    }
}

async fn review(
    model: &Arc<dyn Model>,
    meter: &Meter,
    request: &Request,
    text: &str,
) -> Result<Vec<Doubt>, Problem> {
    let (mut deltas, mut doubts) =
        (Samples::review(model, request.clone(), text.into()), Vec::new());
    while let Some(delta) = deltas.try_next().await? {
        meter.record(&delta);
        match delta {
            Delta::Doubt(doubt) => doubts.push(doubt),
            Delta::Restarted => doubts.clear(),
            _ => {}
        }
    }
    Ok(doubts)
}

/// Weighs two reviews of `body`. In the `fresh` one the model doubts whatever is unusual, a name as
/// much as a bug. In the other it has been `shown` all of the code, and doubts what does not fit.
fn rank(
    unit: &Unit,
    suspicion: &[f64],
    body: &str,
    fresh: &[Doubt],
    shown: &[Doubt],
) -> Vec<Departure> {
    let comment = unit.language.map_or("\0", |language| language.line_comment);
    let opening = unit.opening();
    let first_line = opening.matches('\n').count();
    let mut departures = Vec::new();
    for fresh in fresh.iter().filter(|doubt| body.is_char_boundary(doubt.at)) {
        let Some(shown) = shown.iter().find(|shown| shown.at == fresh.at) else { continue };
        let (before, rest) = body.split_at(fresh.at);
        let old = rest.get(..fresh.length).unwrap_or("\n");
        let line = before.rsplit('\n').next().unwrap_or_default();
        if format!("{line}{old}").split_whitespace().any(|word| word.starts_with(comment)) {
            continue;
        }
        // Another name for a new variable changes nothing, and breaks the lines that use it.
        let word = rest.trim_start().split(|c: char| !is_word(c)).next().unwrap_or_default();
        let whole_word = format!(
            "{}{word}",
            before
                .rsplit(|c| !is_word(c))
                .next()
                .filter(|_| old.starts_with(is_word))
                .unwrap_or_default()
        );
        let count = |text: &str| text.split(|c| !is_word(c)).filter(|it| *it == whole_word).count();
        let is_introduced =
            kind(old) == Kind::Word && count(&opening) + count(before) == 0 && count(rest) > 1;

        // A token that ends a line may begin the next one.
        let number = first_line + before.matches('\n').count();
        let lines = suspicion.iter().skip(number).take(1 + old.matches('\n').count());
        let suspect = lines.fold(0.05_f64, |most, it| most.max(*it)).ln() as f32 + 0.5;

        let texts: BTreeSet<_> =
            fresh.alternatives.iter().chain(&shown.alternatives).map(|it| &it.text).collect();
        let mut here: Vec<_> = (texts.into_iter())
            .filter(|text| {
                !text.trim_start().starts_with(comment)
                    && !text.contains("\"\"\"")
                    && !text.contains("'''")
            })
            .filter(|text| layout(text) != layout(old))
            .map(|text| {
                let slip = match (kind(old), kind(text)) {
                    (Kind::Word, Kind::Word) if is_introduced => -2.0,
                    (Kind::Symbol, Kind::Symbol) | (Kind::Number, Kind::Number) => 1.0,
                    _ => 0.0,
                };
                let score = slip + suspect + log_probability(fresh, text)
                    - 0.5 * fresh.probability.ln()
                    + 0.5 * (log_probability(shown, text) - shown.probability.ln());
                Departure { at: fresh.at, length: fresh.length, text: text.clone(), score }
            })
            .collect();
        // One odd spot should not crowd out all others.
        here.sort_by(|a, b| b.score.total_cmp(&a.score));
        for (place, departure) in here.iter_mut().enumerate() {
            departure.score -= 0.4 * place as f32;
        }
        departures.extend(here);
    }
    departures.sort_by(|a, b| b.score.total_cmp(&a.score));
    departures.truncate(MAX_DEPARTURES);
    departures
}

/// A token that is not among the alternatives is less likely than the last of them.
fn log_probability(doubt: &Doubt, text: &str) -> f32 {
    let least = doubt.alternatives.last().map_or(0.0, |last| last.probability / 3.0);
    let listed = doubt.alternatives.iter().find(|it| it.text == text);
    listed.map_or(least, |it| it.probability).max(f32::MIN_POSITIVE).ln()
}

/// A token less its spacing and its kind of quotes: its code, and the indentation that it ends in.
fn layout(token: &str) -> (String, Option<&str>) {
    (token.trim().replace('\'', "\""), token.rsplit_once('\n').map(|(_, indentation)| indentation))
}

#[derive(PartialEq)]
enum Kind {
    Word,
    Number,
    Symbol,
    Space,
}

fn kind(token: &str) -> Kind {
    match token.trim_start().chars().next() {
        None => Kind::Space,
        Some(first) if first.is_numeric() => Kind::Number,
        Some(first) if is_word(first) => Kind::Word,
        Some(_) => Kind::Symbol,
    }
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
