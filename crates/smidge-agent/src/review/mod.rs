//! Reviews attached text a part at a time, which suits a small model and fits any window.

mod parts;

use std::path::Path;
use std::sync::atomic::Ordering;

use smidge_model::{BYTES_PER_TOKEN, Finish, Request};
use smidge_protocol::{Message, Mode, Problem, Stop};
use smidge_tools::Intent;

use self::parts::{Company, Piece, pack, pieces, title};
use crate::run::{Chosen, Ending, Run};
use crate::{PROMPTS, QUESTIONS};

/// A small model misses less in a part of this size.
const NARROW_BYTES: usize = 2400;
pub(crate) const NOTHING: &str =
    "There is nothing to review. Pipe in the text, as from `git diff HEAD`.";
/// A longer request has room to say what is to be reviewed.
const BARE_REQUEST_BYTES: usize = 30;
const REPLY_TOKENS: usize = 120;
const LOCK_FILES: [&str; 5] = [".lock", "-lock.json", "-lock.yaml", "go.sum", ".min.js"];

/// How the text that came with a request is reviewed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Review {
    /// In the tool loop, which can look around.
    Whole,
    InParts,
}

impl Run<'_> {
    /// Whether the request is to review what should have come with it, and nothing did.
    pub(crate) async fn has_nothing_to_review(&self) -> Result<bool, Problem> {
        let (ticket, task) = (self.ticket, self.task);
        let words = ticket.request().trim_end_matches(['.', ' ']);
        let names_nothing =
            words.len() <= BARE_REQUEST_BYTES && !words.contains(['.', '/', '_', '`']);
        Ok(task.attachment.is_none()
            && task.files.is_empty()
            && names_nothing
            && ticket.intent() == Intent::Question
            && self.follow_up().await?.is_none()
            && ticket.means(&QUESTIONS["bare_review"]).await?)
    }

    /// `None` unless the request is to review its attachment.
    pub(crate) async fn review_asked(&self, chosen: &Chosen) -> Result<Option<Review>, Problem> {
        let Some(text) = self.ticket.attachment() else { return Ok(None) };
        // The tool loop needs room to look around, and guided mode has no loop.
        let room = chosen.model.capabilities().window * BYTES_PER_TOKEN / 4;
        let is_whole = chosen.mode == Mode::Tools && text.len() <= room;
        let is_asked = self.task.test.is_none()
            && !self.ticket.intent().wants_change()
            && self.ticket.means(&QUESTIONS["review"]).await?;
        Ok(is_asked.then_some(if is_whole { Review::Whole } else { Review::InParts }))
    }

    pub(crate) async fn review_in_parts(&mut self, chosen: &Chosen) -> Result<Ending, Problem> {
        let (ticket, window) = (self.ticket, chosen.model.capabilities().window);
        let max_parts = ticket.toolkit().settings().max_turns;
        let (mut pieces, mut left_out) = pieces(ticket.attachment().unwrap_or_default());
        pieces.retain(|Piece { path, .. }| {
            let is_left_out = LOCK_FILES.iter().any(|name| path.ends_with(name))
                || !path.is_empty() && ticket.hides(Path::new(path));
            left_out.extend(is_left_out.then(|| path.clone()));
            !is_left_out
        });
        // A changed line can be in the question twice, and the reply needs room too.
        let widest = window * BYTES_PER_TOKEN / 4;
        let narrow = NARROW_BYTES.min(widest);
        let narrowly =
            [Company::None, Company::SameFile].into_iter().filter(|_| chosen.mode == Mode::Guided);
        let parts = (narrowly.map(|company| pack(&pieces, narrow, company)))
            .find(|parts| parts.len() <= max_parts)
            .unwrap_or_else(|| pack(&pieces, widest, Company::Any));

        let mut sections = Vec::new();
        for part in parts.iter().take(max_parts) {
            let remarks = self.remarks(chosen, part).await?;
            if remarks.is_empty() {
                let summary = format!("The model gave no review of {}.", title(part));
                sections.push(summary);
                return Ok(Ending::failed(Stop::Stalled, sections.join("\n\n")));
            }
            let is_whole = parts.len() == 1 && part[0].path.is_empty();
            sections.push(if is_whole { remarks } else { format!("{}\n{remarks}", title(part)) });
        }
        left_out.dedup();
        if !left_out.is_empty() {
            let files = left_out.join(", ");
            sections.push(format!(
                "Not reviewed, being binary, generated, secret or without changed lines: {files}"
            ));
        }
        let mut stop = Stop::Done;
        if let Some(next) = parts.get(max_parts) {
            stop = Stop::MaxTurns;
            sections.push(format!(
                "Not reviewed: everything from {} on. Raise --max-turns to {}.",
                title(&next[..1]),
                parts.len()
            ));
        }
        let ending = Ending::failed(stop, sections.join("\n\n"));
        self.record_reply(&smidge_tools::clip_middle(&ending.summary, ticket.output_bytes()))?;
        Ok(ending)
    }

    async fn remarks(&self, chosen: &Chosen, part: &[Piece]) -> Result<String, Problem> {
        let capabilities = chosen.model.capabilities();
        let (question, prefill) = question(&self.request(), part);
        let usual = REPLY_TOKENS * if capabilities.leads() { 8 } else { 1 };
        let request = Request {
            prefill: if capabilities.prefill { prefill } else { String::new() },
            max_tokens: chosen.max_tokens.unwrap_or(usual).min(capabilities.window / 4),
            thinking_tokens: chosen.thinking_tokens,
            temperature: chosen.temperature.or(capabilities.greedy_temperature()),
            ..Request::new(vec![
                Message::system(PROMPTS.fill("reviewer", &[])),
                Message::user(question),
            ])
        };
        self.iterations.fetch_add(1, Ordering::Relaxed);
        let response = self.meter.ask(&chosen.model, request).await?;
        let remarks = response.reply.text.trim();
        Ok(if response.finish == Finish::Length { whole_sentences(remarks) } else { remarks }
            .into())
    }
}

/// The question about `part`, and how its answer is to begin.
fn question(request: &str, part: &[Piece]) -> (String, String) {
    let ask = |prompt, text: &str| {
        (PROMPTS.fill(prompt, &[("text", text.trim_end()), ("request", request)]), String::new())
    };
    match part {
        [piece] if piece.path.is_empty() => ask("review_text", &piece.text),
        // A small model cannot read a diff, but it can compare two versions.
        [hunk] => match (hunk.lines(&['-']), hunk.lines(&['+']), hunk.lines(&[' ', '+'])) {
            (old, _, code) if old.trim().is_empty() => ask("review_text", &code),
            (old, new, code) => {
                let slots = [("code", &*code), ("old", &old), ("new", &new), ("request", request)];
                (PROMPTS.fill("review_hunk", &slots), PROMPTS.fill("review_opening", &[]))
            }
        },
        _ => {
            let mut text = String::new();
            for pieces in part.chunk_by(|a, b| a.path == b.path) {
                text.extend(
                    (!pieces[0].path.is_empty()).then(|| format!("File {}\n", pieces[0].path)),
                );
                text.extend(pieces.iter().map(|piece| &*piece.text));
            }
            ask(if part[0].path.is_empty() { "review_text" } else { "review_diff" }, &text)
        }
    }
}

/// A reply that ran out of tokens, up to the end of its last whole sentence.
fn whole_sentences(text: &str) -> &str {
    [". ", ".\n"].iter().filter_map(|end| text.rfind(end)).max().map_or(text, |at| &text[..=at])
}
