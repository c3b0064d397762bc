//! A session that is open for writing.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use smidge_protocol::{Message, Outcome, Problem, view};

use crate::Transcript;
use crate::appender::Appender;
use crate::format::{Body, Entry, Header, Said, Timing};
use crate::summary::preview;

/// The result given to a call that never got one.
pub const INTERRUPTED: &str = "This call was interrupted. It may or may not have taken effect.";

/// Locked against other processes until it is dropped. It dereferences to its [`Transcript`].
///
/// An entry that cannot be written gives an error but is kept, and is written with the next one.
#[derive(Debug)]
pub struct Session {
    transcript: Transcript,
    /// `None` until the file is made.
    appender: Option<Appender<File>>,
    /// `None` if it lives only in memory.
    path: Option<PathBuf>,
}

/// A session that the agent and the view both write to.
#[derive(Debug, Clone)]
pub struct SharedSession(Arc<Mutex<Session>>);

impl SharedSession {
    pub fn lock(&self) -> MutexGuard<'_, Session> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<Session> for SharedSession {
    fn from(session: Session) -> Self {
        Self(Arc::new(Mutex::new(session)))
    }
}

impl Session {
    /// A session that is never written to disk.
    pub fn unsaved(workspace: &Path) -> Self {
        Self::begin(Header::new(workspace), None)
    }

    pub(crate) fn begin(header: Header, path: Option<PathBuf>) -> Self {
        Self { transcript: Transcript { header, entries: BTreeMap::new() }, appender: None, path }
    }

    /// `file` is locked and holds `bytes`.
    pub(crate) fn resume(file: File, path: PathBuf, bytes: &[u8]) -> Result<Self, Problem> {
        let transcript = Transcript::parse(bytes, &path)?;
        let appender = Some(Appender::new(file, bytes));
        let mut session = Self { transcript, appender, path: Some(path) };
        session.close_turn(true)?;
        session.flush().map(|()| session)
    }

    /// Its file, once it has one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref().filter(|_| self.appender.is_some())
    }

    /// Adds a request of the user's. `text` is their words, for listings; `sent` is the message
    /// that the model gets, which may be the same.
    pub fn push_request(
        &mut self,
        text: &str,
        sent: &str,
        checkpoint: Option<&str>,
        test: Option<&str>,
    ) -> Result<(), Problem> {
        self.answer_open_calls()?;
        let sent = (sent != text).then(|| sent.to_owned());
        self.append(Body::Request {
            text: text.into(),
            sent,
            checkpoint: checkpoint.map(Into::into),
            test: test.map(Into::into),
        })
    }

    /// Adds any other message. Unless it is a result, calls that are still open get
    /// [`INTERRUPTED`] first, since providers refuse a history with an unanswered call.
    pub fn push(&mut self, message: Message) -> Result<(), Problem> {
        if !matches!(message, Message::Tool { .. }) {
            self.answer_open_calls()?;
        }
        self.append(Body::Message { message })
    }

    /// Records how the last request ended.
    pub fn push_outcome(&mut self, outcome: Outcome) -> Result<(), Problem> {
        self.append(Body::Outcome { outcome })
    }

    /// Adds a message as the user sent it, and returns its entry.
    pub fn push_said(&mut self, said: Said) -> Option<u64> {
        self.note(Body::Said(said))
    }

    /// Adds an item of the view, or a new form `of` the one in that entry. Returns its entry.
    pub fn push_shown(&mut self, of: Option<u64>, item: view::Body, settled: bool) -> Option<u64> {
        self.note(Body::Shown { of, settled, item })
    }

    /// Ends the turn that the user's last message opened, if it is still open.
    pub fn end_turn(&mut self) {
        if self.is_in_turn() {
            self.note(Body::Ended { was_killed: false });
        }
    }

    /// From here on, `messages` stand for the whole history so far.
    pub fn compact(&mut self, messages: Vec<Message>) -> Result<(), Problem> {
        self.append(Body::Compaction { messages })
    }

    /// Starts a branch from just before request `number`. Returns the checkpoints of the requests
    /// that are left behind, oldest first.
    pub fn go_back(&mut self, number: usize) -> Result<Vec<String>, Problem> {
        let branch = self.branch();
        let Some(first) = branch.iter().position(|entry| number > 0 && entry.requests == number)
        else {
            let hint = match self.request_count() {
                0 => "there is nothing to go back to yet".to_owned(),
                last => format!("choose a number from 1 to {last}"),
            };
            return Err(Problem::usage(format!("this session has no request {number}"), hint));
        };
        let checkpoints = branch[first..].iter().filter_map(|entry| match &entry.body {
            Body::Request { checkpoint, .. } => checkpoint.clone(),
            _ => None,
        });
        let before = branch[..first].iter().rev();
        let mut same_turn =
            before.take_while(|it| !matches!(it.body, Body::Ended { .. } | Body::Request { .. }));
        let said = same_turn
            .find(|it| matches!(&it.body, Body::Said(said) if said.timing != Timing::Aside));
        let (checkpoints, entry) = (checkpoints.collect(), said.unwrap_or(&branch[first]).id);
        self.go_back_to(entry).map(|()| checkpoints)
    }

    /// Starts a branch from just before `entry`, which may be in the middle of a turn.
    pub fn go_back_to(&mut self, entry: u64) -> Result<(), Problem> {
        let Some(parent) = self.entries.get(&entry).map(|it| it.parent) else { return Ok(()) };
        self.queue(parent, Body::Back)?;
        self.close_turn(false)?;
        if self.appender.is_some() { self.flush() } else { Ok(()) }
    }

    fn close_turn(&mut self, was_killed: bool) -> Result<(), Problem> {
        self.answer_open_calls()?;
        if self.is_in_turn() {
            self.queue(self.head_id(), Body::Ended { was_killed })?;
        }
        Ok(())
    }

    /// The view alone is no reason to make a file. A failure to write comes up with the next message.
    fn note(&mut self, body: Body) -> Option<u64> {
        self.queue(self.head_id(), body).ok()?;
        drop(self.appender.as_mut().map(Appender::flush));
        self.head_id()
    }

    fn answer_open_calls(&mut self) -> Result<(), Problem> {
        for call in self.unanswered_calls() {
            let message =
                Message::Tool { id: call.id, tool: call.tool, output: INTERRUPTED.into() };
            self.queue(self.head_id(), Body::Message { message })?;
        }
        Ok(())
    }

    fn head_id(&self) -> Option<u64> {
        self.head().map(|head| head.id)
    }

    fn append(&mut self, body: Body) -> Result<(), Problem> {
        self.queue(self.head_id(), body)?;
        self.flush()
    }

    fn queue(&mut self, parent: Option<u64>, body: Body) -> Result<(), Problem> {
        let requests = self.requests_through(parent, &body);
        let id = self.head_id().map_or(1, |head| head + 1);
        let title = match &body {
            Body::Request { text, .. } if requests == 1 => {
                self.entries.values().any(|it| it.requests > 0).then(|| preview(text))
            }
            _ => parent.and_then(|parent| self.entries[&parent].title.clone()),
        };
        let entry = Entry { id, parent, time: Timestamp::now(), requests, title, body };
        // A line that could not be read back would orphan every later one.
        let line = serde_json::to_vec(&entry).ok().filter(|line| Entry::parse(line).is_some());
        let line = line.ok_or_else(|| {
            Problem::task("a message is nested too deeply to be stored", "make the request again")
        })?;
        if let Some(appender) = &mut self.appender {
            appender.queue(&line);
        }
        self.transcript.entries.insert(id, entry);
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result<(), Problem> {
        let Some(path) = &self.path else { return Ok(()) };
        match &mut self.appender {
            Some(appender) => appender.flush(),
            None => create(path, &self.transcript).map(|appender| self.appender = Some(appender)),
        }
        .map_err(|error| unsaved(path, error))
    }
}

impl Deref for Session {
    type Target = Transcript;

    fn deref(&self) -> &Transcript {
        &self.transcript
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Closing is not enough while a child that was just forked shares the descriptor.
        drop(self.appender.as_ref().map(|appender| appender.file.unlock()));
    }
}

/// Makes a locked file that holds all of `transcript`, or else none.
fn create(path: &Path, transcript: &Transcript) -> io::Result<Appender<File>> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let file = File::options().append(true).create_new(true).mode(0o600).open(path)?;
    let fill = || {
        file.lock()?;
        let mut appender = Appender::new(file, b"");
        appender.queue(&serde_json::to_vec(&transcript.header)?);
        for entry in transcript.entries.values() {
            appender.queue(&serde_json::to_vec(entry)?);
        }
        appender.flush().map(|()| appender)
    };
    fill().inspect_err(|_| drop(fs::remove_file(path)))
}

fn unsaved(path: &Path, error: io::Error) -> Problem {
    Problem::task(
        format!("cannot save the session in {}: {error}", path.display()),
        "free some space or make the folder writable, or run with --no-session",
    )
}
