//! Guided solving: smidge picks the steps and the model fills them in.
//!
//! With a failing check, [`Guide::fix`] ranks the suspects, samples candidates for each, and tries
//! them until one passes. Without one, [`Guide::step`] gets an answer, a command, a file or an edit.

mod across;
mod batch;
mod chores;
mod context;
mod drafts;
mod edit;
mod excerpts;
mod imports;
mod passage;
mod piece;
mod route;
mod search;
mod shape;
mod shells;
mod starting;
mod steps;
mod target;
mod test_first;
mod unit;
mod words;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use serde_json::json;
use smidge_model::{BYTES_PER_TOKEN, Meter, Model, Prompts};
use smidge_protocol::{Event, Location, Problem, ToolCall, TrialResult};
use smidge_tools::{Ticket, Wording, Wordings};
use smidge_verify::TestRun;
use smidge_workspace::Change;

pub use chores::{Covering, Lessons, Proof};
pub use context::{Context, Exchange};
pub use excerpts::Excerpt;
pub use shape::Shape;
pub use shells::question_about_shells;
pub use steps::PLACES_HEADING;
pub use test_first::Reproduction;

static PROMPTS: LazyLock<Prompts> = LazyLock::new(|| Prompts::parse(include_str!("prompts.toml")));

static QUESTIONS: LazyLock<Wordings> =
    LazyLock::new(|| Wording::all_in(include_str!("side_questions.toml")));

pub struct Guide<'a> {
    pub ticket: &'a Ticket<'a>,
    pub model: Arc<dyn Model>,
    pub meter: Meter,
    /// The most requests that a search makes for any one suspect, and for whole units in all.
    pub max_requests: usize,
    /// When a search stops, so that there is time left for another way.
    pub deadline: Option<Instant>,
    pub thinking_tokens: usize,
    /// `None` leaves it to smidge.
    pub temperature: Option<f32>,
    /// Counts candidates, so that the number survives a cancelled search.
    pub iterations: &'a AtomicUsize,
    pub context: &'a Context,
}

/// How guided work ended.
#[derive(Debug, Clone)]
pub enum Finding {
    /// `test` is the run that confirmed it, if there was a test command.
    Done { summary: String, test: Option<TestRun> },
    /// The files are as they were.
    GaveUp(String),
    /// So they are here too, but only for want of an idea: another way of working may do better.
    Stuck(String),
}

impl Guide<'_> {
    fn next_iteration(&self) -> usize {
        let number = self.iterations.fetch_add(1, Ordering::Relaxed) + 1;
        self.ticket.set_step(number, String::new());
        number
    }

    fn announce(&self, target: &Location, verdict: TrialResult) {
        let number = self.next_iteration();
        self.ticket.events().send(Event::Candidate { number, target: target.clone(), verdict });
    }

    fn batch_size(&self) -> usize {
        self.model.capabilities().width.clamp(2, search::BATCH)
    }

    /// A file as `changes` leave it, if candidates may be tried in it.
    fn source_after(&self, changes: &[Change], path: &Path) -> Option<Vec<u8>> {
        match changes.iter().find(|change| change.path == path) {
            Some(change) => change.after.clone(),
            None => {
                self.ticket.workspace().read(path).ok().filter(|_| self.ticket.allows_trial(path))
            }
        }
    }

    /// Whether parts of `code` may be shown. A part of a secret is no longer known for one.
    fn may_cut_up(&self, path: &Path, code: &str) -> bool {
        !self.ticket.hides(path) && self.ticket.redact(code) == code
    }

    /// In bytes. The prompt holds a unit once or twice, and so does the reply.
    fn largest_unit(&self) -> usize {
        self.model.capabilities().window * BYTES_PER_TOKEN / 4
    }

    /// `changes` on top of what the user has saved since they were written. `None` if the two meet.
    fn merged(&self, changes: &[Change]) -> Option<Vec<Change>> {
        let current = |path| self.ticket.workspace().read_if_present(path).ok();
        changes.iter().map(|change| change.merged_with(current(&change.path)?)).collect()
    }

    /// Leaves the files alone, and has `changes` saved as a patch.
    fn hand_over(&self, changes: Vec<Change>) -> Finding {
        self.ticket.note_partial_fix(changes);
        Finding::GaveUp(
            "A change was found, but it does not go with what you have edited meanwhile. \
             Your files are untouched."
                .into(),
        )
    }

    /// Applies the chosen candidate, if the gate allows it as it would a call to `tool`.
    async fn keep(
        &self,
        tool: &str,
        changes: Vec<Change>,
        mut done: Finding,
    ) -> Result<Finding, Problem> {
        let Some(merged) = self.merged(&changes) else { return Ok(self.hand_over(changes)) };
        if let Finding::Done { test, .. } = &mut done {
            test.take_if(|_| merged != changes);
        }
        let changes = merged;
        let paths: Vec<_> = changes.iter().map(|change| change.path.to_string_lossy()).collect();
        let call = ToolCall::new(tool, json!({ "paths": paths }));
        Ok(match self.ticket.change(&call, changes).await {
            Ok(()) => done,
            Err(refusal) => {
                self.ticket.can_go_on()?;
                Finding::GaveUp(format!("The change was not applied: {refusal}"))
            }
        })
    }
}
