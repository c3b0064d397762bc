//! Takes a front end's commands: some act at once, and the rest become jobs for the runner.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smidge_agent::Steering;
use smidge_protocol::view::Body;
use smidge_protocol::{Command, Event, Events, Problem};
use smidge_session::Timing;
use tokio_util::sync::CancellationToken;

use crate::rewind::Replacement;
use crate::slash::{self, Action};
use crate::state::{Occupation, Shared, State};
use crate::{files, scribe};

const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_WAITING: usize = 200;

/// What the user submitted.
#[derive(Clone)]
pub(crate) struct Message {
    /// `None` for one that is not to come back unsent.
    pub id: Option<u64>,
    pub text: String,
    /// All that it attaches, by `@path` or otherwise.
    pub files: Vec<String>,
    pub material: Option<String>,
}

impl Message {
    pub(crate) fn new(text: String, files: Vec<String>) -> Self {
        Self { id: None, text, files, material: None }
    }

    fn check_size(&self) -> Result<(), Problem> {
        if self.text.len() + self.material.as_ref().map_or(0, String::len) <= MAX_MESSAGE_BYTES {
            return Ok(());
        }
        let cause = format!("the message is larger than {} MiB", MAX_MESSAGE_BYTES >> 20);
        Err(Problem::usage(cause, "save it in a file, and name that"))
    }

    /// Whether a model would get its files.
    fn takes_files(&self) -> bool {
        match slash::parse(&self.text) {
            Some(Ok((command, arguments))) => {
                ["plan", "skill"].contains(&command.name) && !arguments.is_empty()
            }
            _ => self.is_request(),
        }
    }

    /// As opposed to a `/command` or a `!command`.
    pub(crate) fn is_request(&self) -> bool {
        !self.text.starts_with('!') && slash::parse(&self.text).is_none()
    }
}

pub(crate) enum Job {
    /// With `steers`, a running tool loop takes it up before its next turn.
    Submit {
        message: Message,
        steers: bool,
    },
    Rewind {
        item: u64,
        restores_files: bool,
        then: Replacement,
    },
    New,
    Open(String),
    Forget(String),
}

impl Job {
    pub(crate) fn message(&self) -> Option<&Message> {
        match self {
            Self::Submit { message, .. } => Some(message),
            _ => None,
        }
    }

    pub(crate) fn steers(&self) -> bool {
        matches!(self, Self::Submit { steers: true, .. })
    }

    pub(crate) fn chooses_model(&self) -> bool {
        let command = self.message().and_then(|message| slash::parse(&message.text)?.ok());
        command.is_some_and(|(command, _)| command.name == "model")
    }
}

impl Shared {
    pub(crate) fn receive(self: &Arc<Self>, command: Command) {
        let rewind = |item, restores_files, then| {
            self.interrupt_with(Job::Rewind { item, restores_files, then })
        };
        match command {
            Command::Submit { text, mut files, queue } => {
                if !files.is_empty() && !Message::new(text.trim().into(), Vec::new()).takes_files()
                {
                    let kept = self.message("", std::mem::take(&mut files));
                    self.change(|state| state.give_back(kept));
                }
                self.submit(self.message(&text, files), queue);
            }
            Command::Stop => self.change(|state| self.stop(state)),
            Command::Unqueue { id } => self.change(|state| {
                state.jobs.retain(|job| job.message().is_none_or(|it| it.id != Some(id)))
            }),
            Command::Answer { id, answer } => self.change(|state| state.answer(id, answer)),
            Command::Edit { text, .. } if text.trim().is_empty() => {
                self.warn(&Problem::usage("the message is empty", "delete it instead"))
            }
            Command::Edit { item, text, restore_files } => {
                let message = self.message(&text, Vec::new());
                match message.check_size() {
                    Ok(()) => rewind(item, restore_files, Replacement::Text(message)),
                    Err(problem) => self.refuse(message, &problem),
                }
            }
            Command::Regenerate { item, restore_files } => {
                rewind(item, restore_files, Replacement::Same)
            }
            Command::Delete { item, restore_files } => {
                rewind(item, restore_files, Replacement::Nothing)
            }
            Command::New => self.interrupt_with(Job::New),
            Command::Open { conversation } if conversation == self.read().session_id => {}
            Command::Open { conversation } => self.interrupt_with(Job::Open(conversation)),
            Command::Forget { conversation } if conversation == self.read().session_id => {
                self.interrupt_with(Job::Forget(conversation))
            }
            Command::Forget { conversation } => {
                self.forget(&conversation).unwrap_or_else(|problem| self.warn(&problem))
            }
            Command::ClearShell { name } => self.change(|state| {
                state.shells.as_ref().inspect(|shells| shells.clear(&name));
                *state.clearings.entry(name.to_lowercase()).or_default() += 1;
            }),
            Command::KillShell { name } => {
                let Some(shells) = self.read().shells.clone() else { return };
                self.aside(async move { shells.stop(&name).await });
            }
            Command::CloseShell { name } => {
                let Some(shells) = self.read().shells.clone() else { return };
                self.aside(async move { shells.close(&name).await });
            }
        }
    }

    pub(crate) fn message(&self, text: &str, mut files: Vec<String>) -> Message {
        let text = text.replace("\r\n", "\n").trim().to_owned();
        if !text.starts_with('!') {
            files = files::with_mentioned(&self.workspace, &text, files);
        }
        Message {
            id: Some(self.last_message.fetch_add(1, Ordering::Relaxed)),
            ..Message::new(text, files)
        }
    }

    /// The messages that steer, taken from the queue whenever the tool loop looks.
    pub(crate) fn steering(self: &Arc<Self>, stop: CancellationToken) -> Steering {
        let shared = Arc::clone(self);
        Steering::new(move || {
            shared.change(|state| {
                let steers = |job: &Job| !stop.is_cancelled() && job.steers();
                let (taken, left) = state.jobs.drain(..).partition::<Vec<_>, _>(steers);
                state.jobs = left.into();
                let messages = taken.iter().filter_map(Job::message);
                let shown = messages.inspect(|&it| state.begin_turn(it.clone(), Timing::Steer));
                shown.map(|message| message.text.clone()).collect()
            })
        })
    }

    /// Answers from the shells' output, beside whatever else goes on.
    pub(crate) fn ask_about_shells(self: &Arc<Self>, question: &str) -> Result<(), Problem> {
        let (onlooker, stop) = self.change(|state| (state.onlooker.clone(), state.stop.clone()));
        let onlooker = onlooker.filter(|_| !self.read().status().shells.is_empty());
        let onlooker = onlooker.ok_or_else(|| {
            Problem::usage("no shell is open to ask about", "ask it as an ordinary request")
        })?;
        let reply = self.change(|state| state.board.open(Body::Reply { text: String::new() }));
        let (shared, question) = (Arc::clone(self), question.to_owned());
        let reply = Arc::new(AtomicU64::new(reply));
        let events = Events::new({
            let (shared, reply) = (Arc::clone(self), Arc::clone(&reply));
            move |event| {
                shared.change(|State { board, .. }| match event {
                    Event::Text { text } => {
                        board.edit(reply.load(Ordering::Relaxed), |it| scribe::grow(it, &text))
                    }
                    Event::Retracted => {
                        let anew = board.open(Body::Reply { text: String::new() });
                        board.take_back(reply.swap(anew, Ordering::Relaxed));
                    }
                    _ => {}
                })
            }
        });
        self.aside(async move {
            if let Some(Err(problem)) =
                stop.run_until_cancelled(onlooker.ask(&question, events)).await
            {
                shared.complain(&problem);
            }
            shared.change(|state| state.board.settle(reply.load(Ordering::Relaxed)));
        });
        Ok(())
    }

    pub(crate) fn submit(self: &Arc<Self>, message: Message, queue: bool) {
        if message.text.is_empty() && message.files.is_empty() {
            return;
        }
        let state = self.read();
        let (waiting, stop) = (state.jobs.len(), state.stop.clone());
        let is_busy = state.runner != Occupation::Free || waiting > 0;
        let onlooker = state.onlooker.clone().filter(|it| it.may_answer(&message.text));
        drop(state);
        if let Err(problem) = message.check_size() {
            return self.refuse(message, &problem);
        }
        if let Some(Ok((command, arguments))) = slash::parse(&message.text)
            && let Action::AtOnce(act) = command.action
        {
            if !command.leaves(arguments) {
                self.change(|state| state.say_aside(message.clone()));
            }
            return act(self, arguments).unwrap_or_else(|problem| self.complain(&problem));
        }
        if waiting >= MAX_WAITING {
            let cause = format!("{MAX_WAITING} messages are waiting already");
            return self.refuse(message, &Problem::usage(cause, "send it when some are done"));
        }
        let steers = is_busy && !queue && message.is_request() && message.files.is_empty();
        let Some(onlooker) = onlooker.filter(|_| steers) else {
            return self.change(|state| state.jobs.push_back(Job::Submit { message, steers }));
        };
        let shared = Arc::clone(self);
        self.aside(async move {
            match stop.run_until_cancelled(onlooker.can_answer(&message.text)).await {
                None => shared.change(|state| state.give_back(message)),
                Some(false) => {
                    shared.change(|state| state.jobs.push_back(Job::Submit { message, steers }))
                }
                Some(true) => {
                    shared.change(|state| state.say_aside(message.clone()));
                    shared
                        .ask_about_shells(&message.text)
                        .unwrap_or_else(|problem| shared.complain(&problem));
                }
            }
        });
    }

    fn refuse(&self, message: Message, problem: &Problem) {
        self.change(|state| state.give_back(message));
        self.warn(problem);
    }

    fn interrupt_with(&self, job: Job) {
        self.change(|state| {
            // One that is about to fail is no reason to stop the work.
            if !matches!(job, Job::Rewind { item, .. } if state.turn_of(item).is_none()) {
                self.stop(state);
            }
            state.jobs.push_back(job);
        });
    }

    fn stop(&self, state: &mut State) {
        std::mem::replace(&mut state.stop, self.closing.child_token()).cancel();
        state.give_back_waiting(|_| true);
        state.questions.clear();
    }
}

impl State {
    pub(crate) fn give_back_waiting(&mut self, is_wanted: impl Fn(&Message) -> bool) {
        for job in std::mem::take(&mut self.jobs) {
            match job {
                Job::Submit { message, .. } if is_wanted(&message) => self.give_back(message),
                job => self.jobs.push_back(job),
            }
        }
    }

    /// Shows a message that is answered beside the runner.
    fn say_aside(&mut self, message: Message) {
        if self.runner == Occupation::Working {
            return self.begin_turn(message, Timing::Aside);
        }
        self.begin_turn(message, Timing::Next);
        self.board.end_turn();
    }
}
