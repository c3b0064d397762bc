//! What the engine tells its front ends. `--output stream-json` prints these as they are.

use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::view::{FileChange, Step};
use crate::{Mode, Problem, ToolCall};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(
    clippy::large_enum_variant,
    reason = "callers match on the result, and there is one to a task"
)]
pub enum Event {
    /// Something the user should know, whatever the outcome.
    Notice {
        text: String,
    },
    /// A choice that smidge made, and why; for `--debug`.
    Decision {
        text: String,
    },
    /// A long step is under way. `total` is 0 where it is unknown.
    Progress {
        activity: Activity,
        subject: String,
        done: u64,
        total: u64,
    },
    Started {
        kind: RequestKind,
        model: String,
        /// Where the model runs, if that is not this machine.
        host: Option<String>,
        mode: Mode,
        window: usize,
    },
    /// Something that takes time began or ended; several may overlap. It is for measuring, and
    /// `stream-json` leaves it out.
    Busy {
        with: Occupation,
        began: bool,
    },
    /// A model has read or written these tokens since the last such event. `stream-json` leaves it out.
    Spent(Usage),
    /// Output tokens of the current request or search, and their rate.
    Generating {
        tokens: usize,
        per_second: f64,
    },
    Thinking {
        text: String,
    },
    Text {
        text: String,
    },
    /// The reply broke off and begins again: its thinking and text so far are void.
    Retracted,
    ToolCall(ToolCall),
    ToolResult {
        id: String,
        ok: bool,
        output: String,
    },
    /// The latest lines of a tool's command that is still running. `stream-json` leaves it out.
    Printed {
        latest: String,
    },
    /// A tool has just changed these text files. `stream-json` leaves it out.
    Changed {
        files: Vec<FileChange>,
    },
    /// A tool has made or looked at this picture in the workspace.
    Image {
        path: String,
    },
    Tested {
        command: String,
        passed: bool,
        seconds: f64,
    },
    /// The units that a change is to take in, in order. It comes again when errors lead to more.
    Plan {
        steps: Vec<Location>,
    },
    /// The whole to-do list, each time that it changes.
    Todo {
        steps: Vec<Step>,
    },
    /// The project's compiler or type checker ran. Errors that were there before are left out.
    Checked {
        command: String,
        new_errors: Vec<String>,
        seconds: f64,
    },
    Formatted {
        path: String,
    },
    /// The model wrote this test, and it failed for a right reason.
    TestWritten {
        test: Location,
        code: String,
        failure: String,
    },
    Suspects {
        suspects: Vec<Location>,
    },
    Candidate {
        number: usize,
        target: Location,
        verdict: TrialResult,
    },
    /// The conversation was shrunk; the sizes are estimates, in tokens.
    Compacted {
        before: usize,
        after: usize,
    },
    /// Everything that the task changed, as a unified diff.
    Diff {
        patch: String,
        #[serde(skip)]
        files: Vec<FileChange>,
    },
    /// The same for `git apply`, where the task was to leave the files as they were.
    Patch {
        patch: String,
    },
    /// Nothing changes until the user accepts this.
    PlanProposed(Plan),
    Result(Outcome),
}

/// What smidge would do, with the task that it is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub text: String,
    /// The user's words, with their objections to earlier plans.
    pub request: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attachment: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// Counted in bytes.
    Downloading,
    /// Counted in bytes.
    Converting,
    Loading,
    /// Reading the prompt, counted in tokens.
    Reading,
    /// Counted in seconds, against the time that the last run took.
    Testing,
    /// Counted in chunks of code.
    Embedding,
    /// Counted in a chore's items. It goes on through the other activities.
    Chore,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occupation {
    /// A request to a model.
    Model,
    /// A run of the tests, or a command of the model's.
    Command,
}

/// A place in the workspace. A method's symbol is `Class.method`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub path: String,
    pub line: usize,
    pub symbol: String,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path, self.line)?;
        if self.symbol.is_empty() { Ok(()) } else { write!(f, " {}", self.symbol) }
    }
}

/// What became of one candidate in a guided search.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialResult {
    /// Cut off, or not valid code.
    Malformed,
    /// The same as the original or an earlier candidate.
    Duplicate,
    /// It evades the tests instead of satisfying them.
    Dishonest,
    TimedOut,
    Failed,
    /// It gets further in the tests than any before it, so the search works on it too.
    Improved,
    Passed,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// All prompt tokens, the cached ones included.
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    pub output_tokens: usize,
    /// The cost in millionths of a US dollar, where the provider reports one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub microdollars: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Usage {
    pub fn output(tokens: usize) -> Self {
        Self { output_tokens: tokens, ..Self::default() }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.prompt_tokens += other.prompt_tokens;
        self.cached_tokens += other.cached_tokens;
        self.output_tokens += other.output_tokens;
        self.microdollars += other.microdollars;
    }
}

/// What the model took a request for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RequestKind {
    Question,
    /// Making a failing check pass.
    Repair,
    Change,
    Command,
    Chat,
}

/// Why a task ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    Done,
    #[default]
    GaveUp,
    /// The model repeated itself, or would not act.
    Stalled,
    /// A question went unanswered.
    Unanswered,
    /// The model needs an answer from the user.
    Asked,
    /// A plan waits to be accepted.
    Planned,
    MaxTurns,
    TimeLimit,
    Cancelled,
    Error,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    pub success: bool,
    /// A check that failed before passes now.
    pub verified: bool,
    /// The test that decided the task, if the model wrote it. It may ask for the wrong thing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written_test: Option<Box<Location>>,
    pub summary: String,
    pub stop: Stop,
    /// Model turns in tools mode; candidates in guided mode.
    pub iterations: usize,
    /// The end of the last test run's output.
    pub test_output: String,
    pub changed_files: Vec<String>,
    /// Tests that were changed, and would now fail as they were.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_tests: Vec<String>,
    /// What needed an approval that it did not get, or was denied by the sandbox.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<String>,
    /// Tests that failed before the task and have nothing to do with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unrelated_failures: Vec<String>,
    /// The file that holds a failed search's best candidate, as a patch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partial_patch: Option<String>,
    pub session_id: String,
    pub seconds: f64,
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
    /// The plan that the next request is taken to answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Box<Plan>>,
    /// What a chore found to do, and what came of each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Item>,
}

/// One conflict, error, failing test or untested function.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub kind: ItemKind,
    /// A path and a line, or a test's name.
    pub place: String,
    pub what: String,
    pub done: bool,
    /// Who did it, or why it is left.
    pub remark: String,
    pub seconds: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemKind {
    Conflict,
    Type,
    Test,
    Lint,
    Coverage,
}

impl Outcome {
    pub fn stopped(stop: Stop, summary: String) -> Self {
        Self { success: stop == Stop::Done, stop, summary, ..Self::default() }
    }
    pub fn exit_status(&self) -> u8 {
        match (&self.error, self.stop) {
            (Some(problem), _) => problem.exit_status(),
            (None, Stop::Cancelled) => 130,
            (None, _) => u8::from(!self.success),
        }
    }
}

impl From<Problem> for Outcome {
    fn from(problem: Problem) -> Self {
        let summary = problem.cause.clone();
        Self { summary, stop: Stop::Error, error: Some(problem), ..Self::default() }
    }
}

/// Where events go. Cheap to clone; the default discards them.
#[derive(Clone)]
pub struct Events(Arc<dyn Fn(Event) + Send + Sync>);

impl Events {
    pub fn new(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(listener))
    }

    pub fn send(&self, event: Event) {
        (self.0)(event);
    }

    /// The same, without what a model thinks and says.
    pub fn without_text(&self) -> Self {
        let events = self.clone();
        Self::new(move |event| {
            if !matches!(event, Event::Text { .. } | Event::Thinking { .. } | Event::Retracted) {
                events.send(event);
            }
        })
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.send(Event::Notice { text: text.into() });
    }

    pub fn decision(&self, text: impl Into<String>) {
        let text = text.into();
        tracing::info!("{text}");
        self.send(Event::Decision { text });
    }

    pub fn progress(&self, activity: Activity, subject: &str, done: u64, total: u64) {
        self.send(Event::Progress { activity, subject: subject.to_owned(), done, total });
    }

    /// Sends [`Event::Busy`] now, and again when the guard is dropped.
    pub fn busy(&self, with: Occupation) -> Busy {
        self.send(Event::Busy { with, began: true });
        Busy { events: self.clone(), with }
    }
}

#[must_use]
pub struct Busy {
    events: Events,
    with: Occupation,
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.events.send(Event::Busy { with: self.with, began: false });
    }
}

impl Default for Events {
    fn default() -> Self {
        Self::new(|_| {})
    }
}
