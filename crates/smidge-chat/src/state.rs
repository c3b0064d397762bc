//! All that the runner and the front ends share.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smidge_agent::Onlooker;
use smidge_protocol::view::{Body, ShellTab, Status, Tone, Waiting};
use smidge_protocol::{Event, Events, Permissions, Problem};
use smidge_sandbox::Phase;
use smidge_session::{Store, Summary};
use smidge_settings::Settings;
use smidge_tools::{Level, ShellStatus, Shells, forget_conversation};
use smidge_workspace::Workspace;
use smidge_workspace::history::History;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::board::Board;
use crate::complete::FileList;
use crate::inbox::Job;
use crate::person::Pending;
use crate::rewind::Turn;
use crate::scribe::Scribe;
use crate::unsent::Outbox;
use crate::{ModelOffer, prose};

pub(crate) struct Shared {
    pub state: Mutex<State>,
    pub changed: watch::Sender<()>,
    pub closing: CancellationToken,
    pub runtime: Handle,
    pub workspace: Workspace,
    pub sessions: Store,
    pub suites: Vec<(String, String)>,
    pub offers: Box<dyn Fn() -> Vec<ModelOffer> + Send + Sync>,
    pub file_list: Mutex<FileList>,
    pub last_message: AtomicU64,
}

#[derive(Default)]
pub(crate) struct State {
    pub board: Board,
    pub turns: Vec<Turn>,
    pub scribe: Scribe,
    /// The parts of the status that are not worked out from other fields.
    pub shown: Status,
    pub jobs: VecDeque<Job>,
    pub outbox: Outbox,
    /// What `/permissions` has set. The gate has it at once, and the settings before the next job.
    pub chosen_permissions: Option<Permissions>,
    pub runner: Occupation,
    /// How many things run beside the runner's job.
    pub asides: usize,
    /// Ends whatever runs now.
    pub stop: CancellationToken,
    pub questions: VecDeque<Pending>,
    pub last_question: u64,
    /// The conversation's id, also before it is stored.
    pub session_id: String,
    /// These four come with the toolkit.
    pub level: Option<Level>,
    pub shells: Option<Shells>,
    pub history: Option<History>,
    pub onlooker: Option<Onlooker>,
    /// Each skill's name and description, as they were after the last job.
    pub skills: Vec<(String, String)>,
    pub clearings: HashMap<String, u64>,
    pub is_closed: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Occupation {
    #[default]
    Opening,
    Free,
    Working,
}

impl Shared {
    /// A panic elsewhere must not keep a front end from closing in order.
    pub(crate) fn read(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.read();
        let result = change(&mut state);
        state.store_unsent();
        drop(state);
        self.changed.send_replace(());
        result
    }

    pub(crate) async fn wait_until(&self, holds: impl Fn(&State) -> bool) {
        drop(self.changed.subscribe().wait_for(|()| holds(&self.read())).await);
    }

    pub(crate) fn add(&self, body: Body) {
        self.change(|state| state.board.add(body));
    }

    pub(crate) fn say(&self, text: impl Into<String>) {
        self.add(Body::Note { tone: Tone::Plain, text: text.into() });
    }

    pub(crate) fn report(&self, markdown: String) {
        self.add(Body::Report { text: markdown });
    }

    /// Tells how a turn has failed.
    pub(crate) fn complain(&self, problem: &Problem) {
        self.add(complaint(problem));
    }

    /// Tells of a failure that belongs to no turn, until the user's next message.
    pub(crate) fn warn(&self, problem: &Problem) {
        self.change(|state| state.board.add_in_passing(complaint(problem)));
    }

    /// Where the engine reports.
    pub(crate) fn events(self: &Arc<Self>) -> Events {
        let shared = Arc::downgrade(self);
        Events::new(move |event| {
            if let Some(shared) = shared.upgrade() {
                shared.change(|state| {
                    state.outbox.starting.take_if(|_| matches!(event, Event::Started { .. }));
                    state.scribe.record(event, &mut state.board, &mut state.shown)
                });
            }
        })
    }

    /// Runs `work` beside the runner's job.
    pub(crate) fn aside(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        self.change(|state| state.asides += 1);
        let (shared, running) = (Arc::clone(self), self.runtime.spawn(work));
        self.runtime.spawn(async move {
            drop(running.await);
            shared.change(|state| state.asides -= 1);
        });
    }

    pub(crate) fn forget(&self, conversation: &str) -> Result<(), Problem> {
        let id = self.sessions.delete(conversation)?;
        self.change(|state| state.shown.forgotten += 1);
        forget_conversation(self.workspace.state_dir(), &id)
    }

    pub(crate) fn conversations(&self) -> Result<Vec<Summary>, Problem> {
        let mut all = self.sessions.list(Some(self.workspace.root()))?;
        all.retain(|summary| summary.first_request.is_some() && summary.requests > 0);
        Ok(all)
    }
}

fn complaint(problem: &Problem) -> Body {
    Body::Note { tone: Tone::Bad, text: prose::for_chat(&problem.to_string()) }
}

impl State {
    pub(crate) fn status(&self) -> Status {
        // A free runner is about to take the first job, which therefore does not wait.
        let waiting = self.jobs.iter().skip(usize::from(self.runner == Occupation::Free));
        let waits = |job: &Job| {
            let (message, steers) = (job.message()?.clone(), job.steers());
            Some(Waiting { id: message.id?, text: message.text, files: message.files, steers })
        };
        Status {
            is_working: self.runner == Occupation::Working || !self.jobs.is_empty(),
            figures: self.scribe.figures(),
            asking: self.questions.front().map(|pending| pending.asking.clone()),
            queue: waiting.filter_map(waits).collect(),
            permissions: self.chosen_permissions.or(self.shown.permissions),
            shells: self.shells.iter().flat_map(|shells| self.tabs(shells)).collect(),
            ..self.shown.clone()
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.is_closed
            || (self.runner == Occupation::Free && self.jobs.is_empty() && self.asides == 0)
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.shells.as_ref().map_or_else(|| text.to_owned(), |shells| shells.redact(text))
    }

    pub(crate) fn pass_on_permissions(&self) {
        self.level.as_ref().zip(self.chosen_permissions).inspect(|(level, it)| level.set(*it));
    }

    pub(crate) fn show_settings(&mut self, settings: &Settings) {
        self.shown.mode = settings.mode;
        self.shown.permissions = settings.permissions;
        self.shown.test = settings.test.as_deref().map(|command| self.redact(command));
    }

    pub(crate) fn note_session(&mut self) {
        let Some(session) = self.board.session.as_ref().map(|it| it.lock()) else { return };
        session.id().clone_into(&mut self.session_id);
        self.shown.conversation = session.path().map_or("", |_| session.id()).to_owned();
    }

    fn tabs(&self, shells: &Shells) -> Vec<ShellTab> {
        let tab = |ShellStatus { name, status }| ShellTab {
            command: status.command,
            is_running: status.phase == Phase::Running || status.has_background,
            state: match status.phase {
                Phase::Running => "running".into(),
                Phase::Exited(_) if status.has_background => "running in the background".into(),
                Phase::Exited(code) => format!("exit status {code}"),
                Phase::Stopped => "stopped".into(),
            },
            clearings: self.clearings.get(&name.to_lowercase()).copied().unwrap_or(0),
            printed: shells.position(&name),
            name,
        };
        shells.list().into_iter().map(tab).collect()
    }
}
