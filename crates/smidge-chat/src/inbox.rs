//! Takes a front end's commands: some act at once, and the rest become jobs for the runner.

use std::sync::Arc;

use smidge_agent::Steering;
use smidge_protocol::view::Body;
use smidge_protocol::{Command, Event, Events, Problem};
use tokio_util::sync::CancellationToken;

use crate::rewind::{Replacement, Turn};
use crate::slash::{self, Action};
use crate::state::{Occupation, Shared, State};
use crate::{files, scribe};

const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_WAITING: usize = 200;

/// What the user submitted.
#[derive(Clone)]
pub(crate) struct Message {
    pub text: String,
    /// All that it attaches, by `@path` or otherwise.
    pub files: Vec<String>,
    pub material: Option<String>,
}

impl Message {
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

    pub(crate) fn chooses_model(&self) -> bool {
        let command = self.message().and_then(|message| slash::parse(&message.text)?.ok());
        command.is_some_and(|(command, _)| command.name == "model")
    }
}

impl Shared {
    pub(crate) fn receive(self: &Arc<Self>, command: Command) {
        let rewind = |item, restores_files, then| {
            if self.read().turn_of(item).is_some() {
                self.interrupt_with(Job::Rewind { item, restores_files, then });
            } else {
                self.complain(&crate::rewind::no_request());
            }
        };
        match command {
            Command::Submit { text, files, queue } => self
                .submit(self.message(&text, files), queue)
                .unwrap_or_else(|problem| self.complain(&problem)),
            Command::Stop => self.change(|state| self.stop(state)),
            Command::Answer { id, answer } => self.change(|state| state.answer(id, answer)),
            Command::Edit { text, .. } if text.trim().is_empty() => {
                self.complain(&Problem::usage("the message is empty", "delete it instead"))
            }
            Command::Edit { item, text, restore_files } => {
                rewind(item, restore_files, Replacement::Text(text))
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
                self.forget(&conversation).unwrap_or_else(|problem| self.complain(&problem))
            }
            Command::ClearShell { name } => self.change(|state| {
                state.shells.as_ref().inspect(|shells| shells.clear(&name));
                *state.clearings.entry(name.to_lowercase()).or_default() += 1;
            }),
            Command::KillShell { name } => {
                let Some(shells) = self.read().shells.clone() else { return };
                self.aside(async move { shells.stop(&name).await });
            }
        }
    }

    pub(crate) fn message(&self, text: &str, mut files: Vec<String>) -> Message {
        let text = text.replace("\r\n", "\n").trim().to_owned();
        if !text.starts_with('!') {
            for path in files::mentioned(&self.workspace, &text) {
                if !files.contains(&path) {
                    files.push(path);
                }
            }
        }
        Message { text, files, material: None }
    }

    /// The messages that steer, taken from the queue whenever the tool loop looks.
    pub(crate) fn steering(self: &Arc<Self>, stop: CancellationToken) -> Steering {
        let shared = Arc::clone(self);
        Steering::new(move || {
            shared.change(|state| {
                let steers = |job: &Job| {
                    !stop.is_cancelled() && matches!(job, Job::Submit { steers: true, .. })
                };
                let (taken, left) = state.jobs.drain(..).partition::<Vec<_>, _>(steers);
                state.jobs = left.into();
                let messages = taken.iter().filter_map(Job::message);
                let shown = messages.inspect(|message| state.add_steer(message));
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
        let events = Events::new({
            let shared = Arc::clone(self);
            move |event| {
                if let Event::Text { text } = event {
                    shared.change(|state| state.board.edit(reply, |it| scribe::grow(it, &text)));
                }
            }
        });
        self.aside(async move {
            if let Some(Err(problem)) =
                stop.run_until_cancelled(onlooker.ask(&question, events)).await
            {
                shared.complain(&problem);
            }
            shared.change(|state| state.board.settle(reply));
        });
        Ok(())
    }

    pub(crate) fn submit(self: &Arc<Self>, message: Message, queue: bool) -> Result<(), Problem> {
        if message.text.len() + message.material.as_ref().map_or(0, String::len) > MAX_MESSAGE_BYTES
        {
            let cause = format!("the message is larger than {} MiB", MAX_MESSAGE_BYTES >> 20);
            return Err(Problem::usage(cause, "save it in a file, and name that"));
        }
        if message.text.is_empty() && message.files.is_empty() {
            return Ok(());
        }
        let command = slash::parse(&message.text);
        let (is_busy, onlooker) = {
            let state = self.read();
            if state.jobs.len() >= MAX_WAITING {
                let cause = format!("{MAX_WAITING} messages are waiting already");
                return Err(Problem::usage(cause, "send it when some are done"));
            }
            let onlooker = state.onlooker.clone().filter(|it| it.may_answer(&message.text));
            (state.runner != Occupation::Free || !state.jobs.is_empty(), onlooker)
        };
        let steers = is_busy && !queue && message.is_request() && message.files.is_empty();
        if let Some(Ok((command, arguments))) = command
            && let Action::AtOnce(act) = command.action
            && is_busy
        {
            self.change(|state| state.echo(&message));
            return act(self, arguments);
        }
        let Some(onlooker) = onlooker.filter(|_| steers) else {
            self.change(|state| state.jobs.push_back(Job::Submit { message, steers }));
            return Ok(());
        };
        let shared = Arc::clone(self);
        self.runtime.spawn(async move {
            if onlooker.can_answer(&message.text).await {
                shared.change(|state| state.echo(&message));
                shared
                    .ask_about_shells(&message.text)
                    .unwrap_or_else(|problem| shared.complain(&problem));
            } else {
                shared.change(|state| state.jobs.push_back(Job::Submit { message, steers }));
            }
        });
        Ok(())
    }

    fn interrupt_with(&self, job: Job) {
        self.change(|state| {
            self.stop(state);
            state.jobs.push_back(job);
        });
    }

    fn stop(&self, state: &mut State) {
        std::mem::replace(&mut state.stop, self.closing.child_token()).cancel();
        state.jobs.retain(|job| job.message().is_none());
        state.questions.clear();
    }
}

impl State {
    /// Shows `message` as the start of a new turn.
    pub(crate) fn begin_turn(&mut self, message: Message) {
        let first_item = self.echo(&message);
        self.turns.push(Turn::new(first_item, message));
    }
}
