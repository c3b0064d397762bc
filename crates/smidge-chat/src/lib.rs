//! A live conversation as every front end sees it: commands in, a view out.
//!
//! A front end sends [`Command`]s to a [`Chat`] and draws what a [`Follower`] gives it. All
//! behaviour is here, so that every front end has the same.
//!
//! One thread, the runner, owns the agent and carries out one job after another. Everything that a
//! front end can see is in one shared state, which the runner and the engine's events write to.

mod board;
mod complete;
pub mod diff;
mod files;
mod inbox;
mod inferred;
mod model;
mod person;
mod prose;
mod recorder;
mod replay;
mod rewind;
mod runner;
mod scribe;
mod setup;
mod slash;
mod state;
mod unsent;

use std::sync::Arc;

use smidge_protocol::view::{Item, Status, Unsent, Update};
use smidge_protocol::{Command, Problem};
use smidge_sandbox::Printed;
use smidge_session::Summary;
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use board::{Board, Position};
pub use complete::Completion;
pub use files::{MAX_UPLOAD_BYTES, UPLOADS, mention};
use inbox::Message;
pub use prose::markdown;
pub use recorder::recording;
pub use setup::{Download, Measurement, ModelOffer, Setup, Wiring};
pub use slash::{SlashCommand, slash_command, slash_commands};
use state::{Shared, State};

/// A cheap handle. The conversation closes when the last one is dropped.
#[derive(Clone)]
pub struct Chat {
    shared: Arc<Shared>,
    _closer: Arc<DropGuard>,
}

impl Chat {
    /// Returns at once. Call it inside a multi-threaded tokio runtime.
    pub fn start(setup: Setup) -> Self {
        let shared = runner::start(setup);
        Self { _closer: Arc::new(shared.closing.clone().drop_guard()), shared }
    }

    /// Never waits, and works from any thread. A failure comes back as a note.
    pub fn send(&self, command: Command) {
        self.shared.receive(command);
    }

    /// Queues a request with `material` that goes to the model as it is, such as an editor's selection.
    /// It never comes back unsent.
    pub fn submit_with(&self, text: &str, files: Vec<String>, material: Option<String>) {
        self.shared
            .submit(Message { id: None, material, ..self.shared.message(text, files) }, true);
    }

    /// The messages that have come back, also from an earlier smidge in this folder. Each is given
    /// once, so ask at the start and whenever [`Status::returned`] rises, and keep them in the draft.
    pub fn take_unsent(&self) -> Vec<Unsent> {
        self.shared.take_unsent()
    }

    /// A stored conversation, to read while this one goes on. The ids are its own.
    pub fn read(&self, conversation: &str) -> Result<Vec<Arc<Item>>, Problem> {
        let (transcript, mut board) = (self.shared.sessions.read(conversation)?, Board::default());
        transcript.require_workspace(self.shared.workspace.root())?;
        let pack = self.shared.read().scribe.pack.clone();
        replay::replay(&transcript, &mut board, &self.shared.workspace, pack.as_ref());
        Ok(board.items().cloned().collect())
    }

    /// The conversation's id, which it has before it is stored.
    pub fn id(&self) -> String {
        self.shared.read().session_id.clone()
    }

    pub fn follow(&self) -> Follower {
        let mut changed = self.shared.changed.subscribe();
        changed.mark_changed();
        Follower { shared: Arc::clone(&self.shared), changed, position: None, has_ended: false }
    }

    pub fn status(&self) -> Status {
        self.shared.read().status()
    }

    /// What could finish the word before `cursor`, a byte offset. The best comes first.
    pub async fn complete(&self, text: &str, cursor: usize) -> Vec<Completion> {
        let (shared, text) = (Arc::clone(&self.shared), text.to_owned());
        let found = self.shared.runtime.spawn_blocking(move || shared.complete(&text, cursor));
        found.await.unwrap_or_default()
    }

    /// This folder's stored conversations, newest first.
    pub fn conversations(&self) -> Result<Vec<Summary>, Problem> {
        self.shared.conversations()
    }

    pub fn shell_output(&self, name: &str, since: u64, max_bytes: usize) -> Option<Printed> {
        let shells = self.shared.read().shells.clone()?;
        shells.output(name, since, max_bytes)
    }

    /// `text` without the secrets that are known here, for a front end that stores it.
    pub fn redact(&self, text: &str) -> String {
        self.shared.read().redact(text)
    }

    /// The files that `restore_files` would put back for `item`.
    pub fn restorable(&self, item: u64) -> Vec<String> {
        self.shared.restorable(item)
    }

    /// Stores a file under [`UPLOADS`] and returns its relative path. It never replaces one.
    pub async fn upload(&self, name: &str, bytes: Vec<u8>) -> Result<String, Problem> {
        let (shared, name) = (Arc::clone(&self.shared), name.to_owned());
        let store = move || files::store_upload(&shared.workspace, &name, &bytes);
        let stored = self.shared.runtime.spawn_blocking(store).await;
        stored.map_err(|error| Problem::task(error, "upload it again"))?
    }

    /// The bytes and media type of a PNG, JPEG, GIF or WebP file in the workspace.
    pub fn image(&self, path: &str) -> Result<(Vec<u8>, &'static str), Problem> {
        files::image(&self.shared.workspace, path)
    }

    /// Completes when everything sent so far has been carried out, and nothing runs.
    pub async fn idle(&self) {
        self.shared.wait_until(State::is_idle).await;
    }

    /// Stops the work and the shells, and waits until the files are in order.
    pub async fn close(&self) {
        self.shared.closing.cancel();
        self.shared.wait_until(|state| state.is_closed).await;
    }
}

pub struct Follower {
    shared: Arc<Shared>,
    changed: watch::Receiver<()>,
    position: Option<Position>,
    has_ended: bool,
}

impl Follower {
    /// All that has changed since the last call, so a slow reader holds nothing up. It is safe to
    /// cancel, and gives `None` once the conversation is closed.
    pub async fn next(&mut self) -> Option<Update> {
        if self.has_ended {
            return None;
        }
        self.changed.changed().await.ok()?;
        Some(self.now())
    }

    /// As [`Follower::next`], without waiting for a change.
    pub fn now(&mut self) -> Update {
        let state = self.shared.read();
        let (reset, items) = state.board.since(&mut self.position);
        self.has_ended = state.is_closed;
        Update { reset, items, status: state.status() }
    }
}
