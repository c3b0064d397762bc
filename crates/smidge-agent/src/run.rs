//! All that is known of a task while it runs.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use smidge_guided::{Context, Guide};
use smidge_model::{Capabilities, Meter, Model};
use smidge_protocol::{Message, Mode, Plan, Problem, Reply, Role, Stop};
use smidge_tools::{FailingTest, Ticket, ToolOutput};
use smidge_verify::{Baseline, Evidence, TestRun, Verdict};
use smidge_workspace::Change;
use smidge_workspace::history::Aside;

use crate::chores::Chores;
use crate::conversation::{Conversation, last_exchange};
use crate::follow_up::FollowUp;
use crate::images::Images;
use crate::{Models, Task};

/// A search that something else may follow gets this share of the time left, or with no limit, this long.
const SEARCH_SHARE: f64 = 2.0 / 3.0;
const SEARCH_TIME: Duration = Duration::from_secs(300);

/// It outlives the work, which can be dropped at any point.
pub(crate) struct Run<'a> {
    pub ticket: &'a Ticket<'a>,
    pub task: &'a Task,
    pub models: &'a Models,
    pub conversation: &'a mut Conversation,
    pub meter: Meter,
    pub iterations: AtomicUsize,
    pub images: Images,
    pub context: Context,
    /// The check that decides the task.
    pub baseline: Option<Baseline>,
    /// Its last run, and the files' revision at that time.
    last_test: Option<(TestRun, usize)>,
    /// The last that was gathered, and the files' revision at that time.
    pub evidence: Option<(Evidence, usize)>,
    /// The files whose tests or checks the user has let change when asked.
    pub leave: Vec<Change>,
    pub test_first: TestFirst,
    pub earlier: Earlier,
    pub plan: Option<Box<Plan>>,
    /// The model is [slow](smidge_model::Capabilities::is_slow), so it is told no more than it needs.
    pub is_slow: bool,
    /// The tool loop's step is a guess at a wrong line, which stays only if it helps.
    pub is_guessing: bool,
    /// The arguments of the edits that were guessed in this tool loop.
    pub guesses: Vec<serde_json::Value>,
    /// The model's last words say that it changed files.
    pub claims_change: bool,
    pub has_just_compacted: bool,
    pub chores: Chores,
    /// The folders whose AGENTS.md has been looked for.
    pub visited: BTreeSet<PathBuf>,
    /// When the time limit ends the work.
    deadline: Option<Instant>,
}

/// The model that works on a request, with the limits that the settings give it.
#[derive(Clone)]
pub(crate) struct Chosen {
    pub model: Arc<dyn Model>,
    /// Never `Auto`.
    pub mode: Mode,
    pub max_tokens: Option<usize>,
    pub thinking_tokens: usize,
    pub temperature: Option<f32>,
}

impl Chosen {
    /// With the machine that it is on, if that is another.
    pub(crate) fn name(&self) -> String {
        let Capabilities { name, host, .. } = self.model.capabilities();
        host.as_ref().map_or(name.clone(), |host| format!("{name} at {host}"))
    }
}

/// How far the model has come with a test of its own.
#[derive(Default)]
pub(crate) struct TestFirst {
    /// The suite's command and the whole task, once the request is known to call for a test.
    pub wanted: Option<(String, String)>,
    /// How the suite ran before anything changed.
    pub suite: Option<Baseline>,
    pub written: Option<Written>,
    /// The new tests that were last tried in the tool loop.
    pub tried: Vec<String>,
    pub was_reminded: bool,
}

pub(crate) struct Written {
    pub failing: FailingTest,
    /// The test's file when it was seen to fail, if smidge put the test there and so takes it out again.
    pub file: Option<Vec<u8>>,
    /// The task's baseline before the test.
    pub earlier: Option<Baseline>,
}

/// What earlier tries leave to be settled, however the work ends.
#[derive(Default)]
pub(crate) struct Earlier {
    pub iterations: usize,
    /// The tool loop's changes and their test run, while a search tries to do without them.
    pub displaced: Option<(Aside, TestRun)>,
    /// Why guided work was stuck, while the tool loop goes on from there.
    pub stuck: Option<String>,
}

/// How the work stopped, and what to tell the user.
pub(crate) struct Ending {
    pub stop: Stop,
    pub summary: String,
    /// There is none for work that was cut short, or that needs no check.
    pub verdict: Option<Verdict>,
}

impl Ending {
    pub(crate) fn done(summary: impl Into<String>) -> Self {
        Self::failed(Stop::Done, summary)
    }

    pub(crate) fn failed(stop: Stop, summary: impl Into<String>) -> Self {
        Self { stop, summary: summary.into(), verdict: None }
    }
}

impl From<ToolOutput> for Ending {
    fn from(ToolOutput { ok, text }: ToolOutput) -> Self {
        Self::failed(if ok { Stop::Done } else { Stop::GaveUp }, text)
    }
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        ticket: &'a Ticket<'a>,
        models: &'a Models,
        conversation: &'a mut Conversation,
        task: &'a Task,
        began: Instant,
    ) -> Self {
        Self {
            meter: Meter::new(ticket.events().clone()),
            iterations: AtomicUsize::new(0),
            images: Images::default(),
            context: Context::default(),
            baseline: None,
            last_test: None,
            evidence: None,
            leave: Vec::new(),
            test_first: TestFirst::default(),
            earlier: Earlier::default(),
            plan: None,
            is_slow: false,
            is_guessing: false,
            guesses: Vec::new(),
            claims_change: false,
            has_just_compacted: false,
            chores: Chores::default(),
            visited: BTreeSet::new(),
            deadline: ticket.toolkit().settings().time_limit.map(|limit| began + limit),
            ticket,
            conversation,
            models,
            task,
        }
    }

    /// The user's words, safe to show and to store.
    pub(crate) fn request(&self) -> String {
        self.ticket.redact(self.ticket.request())
    }

    pub(crate) async fn follow_up(&self) -> Result<Option<FollowUp>, Problem> {
        match last_exchange(self.conversation.messages()) {
            Some(_) => FollowUp::of(self.ticket.request(), self.ticket.interpreter()).await,
            None => Ok(None),
        }
    }

    /// The test command that the user has named, for this task or in the settings.
    pub(crate) fn users_test(&self) -> Option<&String> {
        self.task.test.as_ref().or(self.ticket.toolkit().settings().test.as_ref())
    }

    pub(crate) fn failing_baseline(&self) -> Option<&Baseline> {
        self.baseline.as_ref().filter(|baseline| !baseline.run.passed())
    }

    pub(crate) fn last_test(&self) -> Option<&TestRun> {
        self.last_test.as_ref().map(|(run, _)| run)
    }

    /// The last run of the task's check, if nothing can have changed since.
    pub(crate) fn current_test(&self) -> Option<&TestRun> {
        self.last_test.as_ref().filter(|(_, at)| *at == self.ticket.revision()).map(|(run, _)| run)
    }

    /// `run` is of the files as they are now.
    pub(crate) fn note_test(&mut self, run: Option<TestRun>) {
        (self.last_test, self.evidence) = (run.map(|run| (run, self.ticket.revision())), None);
    }

    pub(crate) fn guide(&self, chosen: &Chosen) -> Guide<'_> {
        Guide {
            ticket: self.ticket,
            model: Arc::clone(&chosen.model),
            meter: self.meter.clone(),
            max_requests: self.ticket.toolkit().settings().max_turns,
            deadline: None,
            thinking_tokens: chosen.thinking_tokens,
            temperature: chosen.temperature,
            iterations: &self.iterations,
            context: &self.context,
        }
    }

    pub(crate) fn guide_within_share(&self, chosen: &Chosen) -> Guide<'_> {
        let now = Instant::now();
        let share = self.deadline.map_or(SEARCH_TIME, |end| (end - now).mul_f64(SEARCH_SHARE));
        Guide { deadline: Some(now + share), ..self.guide(chosen) }
    }

    /// The guide for a request's first way of working.
    pub(crate) fn first_guide(&self, chosen: &Chosen) -> Guide<'_> {
        // In what a search would leave of a time limit, a slow model's loop gets nowhere.
        let needs_all = self.deadline.is_some() && chosen.model.capabilities().is_slow();
        match self.may_go_on(chosen) && !needs_all || self.models.has(Role::Fallback) {
            true => self.guide_within_share(chosen),
            false => self.guide(chosen),
        }
    }

    /// Whether the tool loop would go on where guided work is stuck.
    pub(crate) fn may_go_on(&self, chosen: &Chosen) -> bool {
        self.ticket.toolkit().settings().mode == Mode::Auto
            && chosen.model.capabilities().drives_tools
            && !self.models.has(Role::Fallback)
    }

    /// A diff that is safe to show and to store.
    pub(crate) fn diff(&self, changes: &[Change]) -> String {
        let diff = |change: &Change| match self.ticket.is_secret(&change.path) {
            true => format!("{} changed; it holds secrets\n", change.path.display()),
            false => change.diff(),
        };
        self.ticket.redact(&changes.iter().map(diff).collect::<String>())
    }

    /// Ends with the summary as the conversation's reply.
    pub(crate) fn reply(&mut self, ending: Ending) -> Result<Ending, Problem> {
        self.record_reply(&ending.summary).map(|()| ending)
    }

    pub(crate) fn record_reply(&mut self, text: &str) -> Result<(), Problem> {
        self.conversation
            .push(Message::Assistant(Reply { text: text.trim().to_owned(), ..Reply::default() }))
    }
}
