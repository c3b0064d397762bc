//! The thread that owns the agent, and carries out one job after another.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use smidge_agent::{Agent, Chore, Models, Task};
use smidge_protocol::view::{Body, Tone};
use smidge_protocol::{Event, Problem, Stop, ToolCall};
use smidge_session::{Session, SharedSession, Timing};
use smidge_settings::{Flags, Home, Settings};
use smidge_tools::{Pack, Shells, Ticket, clip_middle};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::inbox::{Job, Message};
use crate::person::Person;
use crate::slash::{self, Action};
use crate::state::{Occupation, Shared, State};
use crate::{Setup, Wiring, files};

/// As much as a main thread has, which is where a task runs without a front end.
const STACK_BYTES: usize = 8 << 20;
/// How often followers hear of the running clock, and at most of a shell's output.
const CLOCK_TICK: Duration = Duration::from_millis(500);
const SHELL_TICK: Duration = Duration::from_millis(50);
/// The most of a `!command`'s output that goes to the model.
const SHARED_BYTES: usize = 3000;

pub(crate) struct Runner {
    pub shared: Arc<Shared>,
    pub wiring: Box<dyn Wiring>,
    pub home: Home,
    pub first_settings: Settings,
    /// What slash commands have set.
    pub flags: Flags,
    pub agent: Option<Agent>,
    pub session: SharedSession,
    /// The opening of the model, once it has begun.
    pub loading: Option<JoinHandle<()>>,
    /// Ends the present job.
    pub stop: CancellationToken,
    keeps_sessions: bool,
}

/// Marks the conversation as closed, however the runner's thread ends.
struct Closer(Arc<Shared>);

pub(crate) fn start(setup: Setup) -> Arc<Shared> {
    let Setup {
        workspace,
        home,
        settings,
        sessions,
        resumed,
        wiring,
        offers,
        suites,
        keeps_sessions,
        ..
    } = setup;
    let closing = CancellationToken::new();
    let mut state = State { stop: closing.child_token(), ..State::default() };
    state.shown.folder = workspace.root().display().to_string();
    state.shown.model = settings.model.clone().unwrap_or("auto".into());
    state.shown.plans_first = setup.plans_first;
    state.scribe.shows_decisions = setup.shows_decisions;
    // A wrong name is reported when the toolkit is made.
    state.scribe.pack = settings.pack.as_deref().and_then(|name| Pack::named(name).ok()?);
    state.show_settings(&settings);
    state.outbox.folder = keeps_sessions.then(|| workspace.state_dir().join("unsent"));
    let shared = Arc::new(Shared {
        state: Mutex::new(state),
        changed: Default::default(),
        file_list: Mutex::default(),
        last_message: 0.into(),
        runtime: Handle::current(),
        closing,
        workspace,
        sessions,
        offers,
        suites,
    });
    let session = resumed.map_or_else(|| new_session(&shared, keeps_sessions), SharedSession::from);
    shared.show(&session);

    let closer = Closer(Arc::clone(&shared));
    let work = move || {
        let shared = &closer.0;
        let stop = shared.read().stop.clone();
        let runner = Runner {
            shared: Arc::clone(shared),
            first_settings: settings,
            flags: Flags::default(),
            agent: None,
            loading: None,
            session,
            wiring,
            home,
            stop,
            keeps_sessions,
        };
        shared.runtime.block_on(runner.serve());
    };
    let thread = std::thread::Builder::new().name("chat".into()).stack_size(STACK_BYTES);
    thread.spawn(work).expect("threads can be started");
    shared
}

impl Runner {
    pub(crate) fn agent(&mut self) -> &mut Agent {
        self.agent.as_mut().expect("no job runs before the toolkit is open")
    }

    async fn serve(mut self) {
        let closing = self.shared.closing.clone();
        let Some(opened) = closing.run_until_cancelled(self.open()).await else { return };
        self.stop = self.shared.read().stop.clone();
        let mut result = match &opened {
            Ok(()) => self.prepare_model().await,
            failed => failed.clone(),
        };
        loop {
            self.end_job(result);
            let Some(job) = closing.run_until_cancelled(self.next_job()).await else { break };
            result = match &opened {
                Ok(()) => {
                    let result = self.carry_out(job).await;
                    closing.run_until_cancelled(self.agent().toolkit().refresh_editor()).await;
                    result
                }
                Err(problem) => {
                    job.message()
                        .inspect(|&it| self.shared.change(|state| state.give_back(it.clone())));
                    Err(problem.clone())
                }
            };
        }
        self.loading.take().inspect(|loading| loading.abort());
        let Some(shells) = self.shared.read().shells.clone() else { return };
        let open = shells.list();
        futures_util::future::join_all(open.iter().map(|shell| shells.stop(&shell.name))).await;
    }

    async fn open(&mut self) -> Result<(), Problem> {
        let person = Arc::new(Person(Arc::downgrade(&self.shared)));
        let toolkit = self.wiring.open(self.shared.events(), person).await?;
        toolkit.learn_secrets();
        self.first_settings = toolkit.settings().clone();
        self.flags.test.clone_from(&self.first_settings.test);
        self.shared.change(|state| {
            state.shells = Some(toolkit.shells().clone());
            state.level = Some(toolkit.level().clone());
            state.history = Some(toolkit.history().clone());
            state.show_settings(toolkit.settings());
        });
        tokio::spawn(keep_followers_awake(Arc::clone(&self.shared), toolkit.shells().clone()));
        self.agent =
            Some(Agent::new(toolkit, Models::default()).with_session(self.session.clone()));
        self.renew_models();
        Ok(())
    }

    async fn next_job(&mut self) -> Job {
        loop {
            self.shared.wait_until(|state| !state.jobs.is_empty()).await;
            let taken = self.shared.change(|state| {
                let job = state.jobs.pop_front()?;
                state.outbox.starting = job.message().filter(|it| it.is_request()).cloned();
                (state.runner, self.stop) = (Occupation::Working, state.stop.clone());
                Some(job)
            });
            if let Some(job) = taken {
                return job;
            }
        }
    }

    fn end_job(&mut self, result: Result<(), Problem>) {
        let is_in_turn = self.session.lock().is_in_turn();
        match result {
            Err(problem) if !is_in_turn && problem != stopped() => self.shared.warn(&problem),
            // The call is about to say so.
            Err(problem) if problem == stopped() && self.shared.read().scribe.is_in_call() => {}
            Err(problem) if problem == stopped() => self.shared.say(problem.cause),
            Err(problem) => self.shared.complain(&problem),
            Ok(()) => {}
        }
        self.note_skills();
        self.shared.change(|state| {
            state.scribe.finish(&mut state.board);
            state
                .shown
                .doing
                .take_if(|_| self.loading.as_ref().is_none_or(JoinHandle::is_finished));
            state.runner = Occupation::Free;
            state.outbox.starting = None;
            state.board.end_turn();
            state.note_session();
            // What the request did not take up is a request of its own, and steers no other.
            for job in &mut state.jobs {
                if let Job::Submit { steers, .. } = job {
                    *steers = false;
                }
            }
        });
    }

    async fn carry_out(&mut self, job: Job) -> Result<(), Problem> {
        if self.flags.permissions != self.shared.read().chosen_permissions {
            self.adjust(|_| {})?;
        }
        match job {
            Job::Submit { message, .. } => self.submit(message, Timing::Next).await,
            Job::Rewind { item, restores_files, then } => {
                self.rewind(item, restores_files, then).await
            }
            Job::New => self.start_afresh(),
            Job::Open(id) => self.resume(&id),
            Job::Forget(id) => {
                self.start_afresh()?;
                self.shared.forget(&id)
            }
        }
    }

    pub(crate) fn start_afresh(&mut self) -> Result<(), Problem> {
        self.switch_to(new_session(&self.shared, self.keeps_sessions))
    }

    pub(crate) fn resume(&mut self, id: &str) -> Result<(), Problem> {
        if self.shared.read().session_id == id {
            return Ok(());
        }
        self.switch_to(self.shared.sessions.open(id)?.into())
    }

    pub(crate) fn switch_to(&mut self, session: SharedSession) -> Result<(), Problem> {
        session.lock().require_workspace(self.shared.workspace.root())?;
        self.shared.show(&session);
        self.agent().switch_to(session.clone());
        self.session = session;
        Ok(())
    }

    pub(crate) async fn submit(&mut self, message: Message, timing: Timing) -> Result<(), Problem> {
        let command = slash::parse(&message.text);
        if !matches!(&command, Some(Ok((command, arguments))) if command.leaves(arguments)) {
            self.agent().toolkit().learn_secrets();
            self.shared.change(|state| state.begin_turn(message.clone(), timing));
        }
        if let Some(line) = message.text.strip_prefix('!') {
            return self.run_command(line).await;
        }
        if let Some((command, arguments)) = command.transpose()? {
            return match command.action {
                Action::AtOnce(act) => act(&self.shared, arguments),
                Action::InTurn(act) => act(self, arguments).await,
            };
        }
        // A steer that is sent anew has no running request to add to.
        let texts: Vec<_> =
            self.shared.read().present_request().map(|it| it.text.clone()).collect();
        let earlier = self.session.lock().request_count();
        let result = self.request(&texts.join("\n\n"), false).await;
        if self.session.lock().request_count() == earlier {
            self.shared.change(|state| state.give_back(message));
        }
        result
    }

    /// Has the agent work on `text`, with the files of the present turn.
    pub(crate) async fn request(&mut self, text: &str, plans: bool) -> Result<(), Problem> {
        self.work(text, plans, None).await
    }

    pub(crate) async fn chore(&mut self, chore: Chore) -> Result<(), Problem> {
        let Task { text, chore, .. } = chore.into();
        self.work(&text, false, chore).await
    }

    async fn work(&mut self, text: &str, plans: bool, chore: Option<Chore>) -> Result<(), Problem> {
        self.prepare_model().await?;
        for word in files::mistyped(&self.shared.workspace, text) {
            let word = self.shared.read().redact(word);
            self.shared.say(format!("{word} is not attached: the workspace has no such file"));
        }
        let (steering, cancel) = (self.shared.steering(self.stop.clone()), self.stop.clone());
        let task = self.shared.change(|state| {
            // The request is about to store it, and a list of conversations should mark it from then on.
            if self.keeps_sessions {
                state.shown.conversation.clone_from(&state.session_id);
            }
            let (attachment, request) = (state.material(), state.present_request());
            let files: Vec<_> = request.flat_map(|message| message.files.clone()).collect();
            state.scribe.begin_request(files.clone());
            let (text, plan) = (
                files::with_attached(text, &files),
                chore.is_none() && (plans || state.shown.plans_first),
            );
            let mut task = Task::new(text).with_attachment(attachment);
            (task.files, task.plan, task.steering, task.cancel) = (files, plan, steering, cancel);
            task.chore = chore;
            task
        });
        if self.agent().run(task).await.stop == Stop::Cancelled {
            self.agent().drop_plan();
        }
        self.shared.change(|state| state.shown.calls_for_attention += 1);
        Ok(())
    }

    /// Does `work` as a request of the user's own, with no model, which can be stopped and undone.
    pub(crate) async fn directly<T>(
        &mut self,
        work: impl AsyncFnOnce(&Ticket<'_>) -> T,
    ) -> Result<T, Problem> {
        let (label, session_id) = {
            let state = self.shared.read();
            (state.present_request().map(|it| it.text.clone()).last(), state.session_id.clone())
        };
        let stop = self.stop.clone();
        let work = async {
            let toolkit = self.agent().toolkit();
            let ticket = toolkit.begin(&label.unwrap_or_default(), &session_id).await?.direct();
            Ok(work(&ticket).await)
        };
        stop.run_until_cancelled(work).await.ok_or_else(stopped)?
    }

    /// `line` is what follows the first `!`. The user typed it, so nobody is asked to allow it.
    async fn run_command(&mut self, line: &str) -> Result<(), Problem> {
        let line = line.strip_prefix('!').unwrap_or(line).trim();
        if line.is_empty() {
            return Err(Problem::usage("there is no command after the !", "write it as in: !ls"));
        }
        let run = async |ticket: &Ticket<'_>| {
            let shown = ticket.redact(line);
            ticket
                .events()
                .send(Event::ToolCall(ToolCall::new("shell", json!({ "command": shown }))));
            let result = ticket.run_typed(line).await;
            let (ok, output) = (result.is_ok(), result.unwrap_or_else(|error| error.0));
            ticket.events().send(Event::ToolResult { id: String::new(), ok, output });
        };
        self.directly(run).await?;
        if line.split_whitespace().next() == Some("cd") && !line.contains(['&', ';', '\n']) {
            self.shared
                .say("Each command starts in the workspace, so write `!cd FOLDER && COMMAND`.");
        }
        Ok(())
    }
}

impl State {
    /// What goes with the next request: each `!command` since the last, and what an editor has added.
    fn material(&self) -> Option<String> {
        let mut since_last: Vec<_> = self
            .board
            .items()
            .rev()
            .take_while(|it| !matches!(it.body, Body::Result { .. }))
            .collect();
        since_last.reverse();
        let (mut parts, mut is_shared) = (Vec::new(), false);
        for item in since_last {
            match &item.body {
                Body::User { text, .. }
                    if self
                        .turn_of(item.id)
                        .is_some_and(|at| self.turns[at].timing != Timing::Aside) =>
                {
                    is_shared = text.starts_with('!') && !text.starts_with("!!")
                }
                Body::Call(call) if is_shared => {
                    let (line, output) =
                        (call.args["command"].as_str()?, clip_middle(&call.output, SHARED_BYTES));
                    parts.push(format!("I ran `{line}`:\n{output}"));
                }
                _ => {}
            }
        }
        parts.extend(self.present_request().filter_map(|message| message.material.clone()));
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }
}

/// How a job ends that the user has stopped.
pub(crate) fn stopped() -> Problem {
    Problem::task("Stopped.", "")
}

fn new_session(shared: &Shared, is_kept: bool) -> SharedSession {
    let root = shared.workspace.root();
    SharedSession::from(if is_kept { shared.sessions.draft(root) } else { Session::unsaved(root) })
}

/// The clock and the shells change the status without any event.
async fn keep_followers_awake(shared: Arc<Shared>, shells: Shells) {
    let mut changes = shells.changes();
    let wake = async {
        loop {
            let has_printed = tokio::time::timeout(CLOCK_TICK, changes.changed()).await.is_ok();
            if has_printed || shared.read().runner == Occupation::Working {
                shared.changed.send_replace(());
                tokio::time::sleep(SHELL_TICK).await;
            }
        }
    };
    shared.closing.run_until_cancelled(wake).await;
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.closing.cancel();
        self.0.change(|state| {
            if std::thread::panicking() {
                state.board.note(Tone::Bad, "smidge has failed; the conversation so far is saved");
            }
            state.scribe.finish(&mut state.board);
            state.board.end_turn();
            // Another smidge may now have the session.
            state.board.session = None;
            state.give_back_waiting(|_| true);
            state.jobs.clear();
            state.leave_unsent();
            (state.runner, state.is_closed) = (Occupation::Free, true);
            (state.shown.doing, state.onlooker) = (None, None);
        });
    }
}
