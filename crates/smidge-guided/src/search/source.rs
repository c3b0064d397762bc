//! One way of asking for candidates for one unit: its cost, its chance and its prompts.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt, stream};
use smidge_code::{Kind, is_unfinished_body};
use smidge_model::{BYTES_PER_TOKEN, Request};
use smidge_protocol::{Message, Reply};

use super::lead::{FAILURE_BYTES, Lead};
use super::lines::{self, Edits};
use super::shapes::Shapes;
use super::vary::Variations;
use super::{Arrival, Arrivals, BATCH};
use crate::unit::{FENCE, Unit};
use crate::{Guide, PROMPTS};

/// What it takes to see that a candidate's file is sound.
const PARSING_SECONDS: f64 = 0.02;
/// What a body that has yet to be written is taken to need.
const USUAL_BODY_TOKENS: usize = 60;
/// The first batch takes the likeliest replies, and each later one ranges further.
const TEMPERATURES: [f32; 3] = [0.7, 0.8, 0.9];
/// What is added to the temperature if all replies so far were the same.
const HEAT_FOR_REPEATS: f32 = 0.6;
/// What a small model spends tokens on unasked, and the word that asks for it.
const DIGRESSIONS: [(&str, &str); 6] = [
    ("\"\"\"", "\"\"\""),
    ("'''", "'''"),
    ("raise", "rais"),
    ("throw", "throw"),
    ("print", "print"),
    ("console", "console"),
];

pub(super) enum Method {
    /// The old body is hidden, because a small model tends to copy a bug that it is shown.
    Rewrite,
    Repair,
    /// Small changes, where the model doubts the old code.
    Vary(Variations),
    /// A few lines, at the likeliest sites of one stretch.
    Edit(Edits),
    /// The usual shapes of a fix, with no model.
    Shape(Shapes),
}

pub(super) struct Source {
    pub unit: Arc<Unit>,
    pub lead: Arc<Lead>,
    pub method: Method,
    pub weight: f64,
    pub batches: usize,
    /// The task, and any code that the unit makes no sense without.
    task: String,
    /// The tokens of the unit's prompt and of its body, roughly.
    tokens: (usize, usize),
    replies: Arc<Mutex<Replies>>,
}

#[derive(Default)]
struct Replies {
    different: HashSet<String>,
    repeats: usize,
}

impl Replies {
    fn note(&mut self, text: &str) {
        let code = text.split_whitespace().collect();
        self.repeats += usize::from(!self.different.insert(code));
    }

    fn temperature(&self, batch: usize) -> f32 {
        let repeated = self.repeats as f32 / (self.repeats + self.different.len()).max(1) as f32;
        TEMPERATURES[batch.min(TEMPERATURES.len() - 1)] + HEAT_FOR_REPEATS * repeated
    }
}

/// The chance of a whole new unit, once `failed` others have failed.
fn chance(weight: f64, failed: usize) -> f64 {
    weight * 0.4 / (failed + BATCH / 2) as f64
}

impl Source {
    pub(super) fn new(
        unit: Arc<Unit>,
        lead: Arc<Lead>,
        method: Method,
        task: &str,
        weight: f64,
    ) -> Self {
        let prompt = (unit.opening().len() + task.len() + FAILURE_BYTES) / BYTES_PER_TOKEN;
        let tokens = (prompt, body_tokens(&unit));
        Self {
            unit,
            lead,
            method,
            task: task.into(),
            weight,
            tokens,
            batches: 0,
            replies: Arc::default(),
        }
    }

    /// The chance of its next batch, for each second that this will take.
    pub(super) fn rate(&self, tokens_per_second: f64, test_seconds: f64) -> f64 {
        let (prompt, body) = self.tokens;
        let (tokens, tests, first_reading) = match &self.method {
            Method::Edit(edits) => {
                (lines::USUAL_TOKENS, 1.5, edits.shown_tokens() + USUAL_BODY_TOKENS)
            }
            Method::Shape(shapes) => {
                return self.weight * shapes.chance() / (test_seconds + PARSING_SECONDS);
            }
            Method::Vary(_) => (8, 2.0, prompt + 2 * body),
            _ => (body, 1.0, prompt),
        };
        let tokens = tokens + if self.batches == 0 { first_reading / BATCH } else { 0 };
        let seconds = tokens as f64 / tokens_per_second + tests * test_seconds;
        let chance = match &self.method {
            Method::Edit(edits) => self.weight * edits.chance(),
            Method::Vary(variations) => variations.chance(self.weight, self.batches).unwrap_or(0.0),
            _ => chance(self.weight, self.batches * BATCH + BATCH / 2),
        };
        chance / seconds
    }

    pub(super) fn start(&mut self, guide: &Guide, first_failure: &str) -> (usize, Arrivals) {
        let (unit, lead) = (Arc::clone(&self.unit), Arc::clone(&self.lead));
        let (fresh, shown) = self.requests(guide, first_failure);
        let how = match &self.method {
            Method::Vary(_) => "small changes to",
            Method::Edit(_) => "edits to",
            Method::Shape(_) => "usual fixes to",
            Method::Rewrite => "rewrites of",
            Method::Repair => "repairs of",
        };
        let of = if lead.changes.is_empty() { "" } else { ", as an earlier candidate left it" };
        guide.ticket.events().decision(format!("{how} {}{of}", unit.location()));
        let mut request = match &mut self.method {
            Method::Edit(edits) => {
                return (BATCH, edits.start(guide, unit, lead, &self.task, self.weight));
            }
            Method::Vary(variations) => {
                return (
                    BATCH,
                    variations.start(guide, unit, lead, [fresh, shown], self.weight, self.batches),
                );
            }
            Method::Shape(shapes) => return (BATCH, shapes.start(unit, lead, self.weight)),
            Method::Rewrite => fresh,
            Method::Repair => Request { thinking_tokens: guide.thinking_tokens, ..shown },
        };
        if guide.temperature.is_none() && request.temperature.is_some() {
            request.temperature = Some(self.replies.lock().unwrap().temperature(self.batches));
        }
        request.max_tokens += 16 * self.batches.min(8);

        let (count, chance) = (request.candidates, chance(self.weight, self.batches * BATCH));
        let replies = Arc::clone(&self.replies);
        let arrivals = guide.drafts(unit, request).map_ok(move |draft| {
            draft.text.iter().for_each(|text| replies.lock().unwrap().note(text));
            let lead = Arc::clone(&lead);
            let arrival = Arrival::Draft { draft, lead, chance, is_rewrite: true };
            stream::iter([arrival, Arrival::Ended(1)].map(Ok))
        });
        (count, arrivals.try_flatten().boxed())
    }

    /// A request for the unit that hides its old body, and one that shows it. The second goes on
    /// from the first, as if the model had replied with the old code, so they share what is read.
    fn requests(&self, guide: &Guide, first_failure: &str) -> (Request, Request) {
        let unit = &self.unit;
        let (name, code) = (unit.name(), unit.code());
        let ask = |prompt, failure: &str| {
            let slots = [
                ("task", &*self.task),
                ("failure", failure),
                ("name", &name),
                ("code", &code),
                ("language", unit.fence_tag()),
            ];
            PROMPTS.fill(prompt, &slots)
        };
        let prompt = match self.method {
            _ if !unit.keeps_opening => "repair",
            Method::Rewrite if self.batches % 2 == 1 => "rewrite_plainly",
            _ => "rewrite",
        };
        let is_on_lead = unit.keeps_opening && !matches!(self.method, Method::Rewrite);
        let failure = if is_on_lead { first_failure } else { &self.lead.failure };
        // That a stub is a stub is no news, and the model would only echo it.
        let is_news = |line: &&str| {
            !is_unfinished_body(line.as_bytes()) && !line.starts_with("NotImplementedError")
        };
        let question = ask(prompt, &failure.lines().filter(is_news).collect::<Vec<_>>().join("\n"));
        let mut fresh = guide.draft_request(unit, &question, false);
        let mut shown = fresh.clone();
        if unit.keeps_opening {
            // The user's comments are put back later, and the model's own only cost time.
            let comment =
                unit.language.map(|language| (language.line_comment, language.line_comment));
            let avoided = |seen: &str| {
                let marks = DIGRESSIONS.into_iter().chain(comment);
                marks
                    .filter(|(_, sign)| !seen.contains(sign))
                    .map(|(mark, _)| mark.into())
                    .collect()
            };
            let old = if unit.is_unfinished() { "" } else { &code };
            let documentation = unit.prefill().replace(['"', '\'', '#', '/'], "");
            shown.avoid = avoided(&format!("{question}{documentation}{old}").to_lowercase());
            fresh.avoid = shown.avoid.clone();
            fresh.avoid.extend(comment.filter(|it| !question.contains(it.0)).map(|it| it.0.into()));
            let text = guide.ticket.redact(&format!("{}{}\n{FENCE}", unit.prefill(), unit.body()));
            shown.messages.push(Message::Assistant(Reply { text, ..Reply::default() }));
            let prompt = if *failure == self.lead.failure { "again" } else { "again_with_news" };
            shown
                .messages
                .push(Message::user(guide.ticket.redact(&ask(prompt, &self.lead.failure))));
            shown.prefill =
                guide.ticket.redact(&format!("{FENCE}{}\n{}", unit.fence_tag(), unit.header()));
        }
        (fresh, shown)
    }
}

pub(super) fn body_tokens(unit: &Unit) -> usize {
    let tokens = unit.body().len() / BYTES_PER_TOKEN;
    if unit.symbol.as_ref().is_some_and(|symbol| symbol.kind == Kind::Constant) {
        tokens + 4
    } else {
        tokens.max(USUAL_BODY_TOKENS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_that_repeats_itself_is_sampled_more_freely() {
        let after = |texts: [&str; 4]| {
            let mut replies = Replies::default();
            texts.into_iter().for_each(|text| replies.note(text));
            (replies.temperature(1) * 100.0).round()
        };
        assert_eq!(after(["a + b", "a - b", "a * b", "a / b"]), 80.0);
        assert_eq!(after(["a + b", "a+b", "a + b\n", "a * b"]), 110.0);
    }
}
