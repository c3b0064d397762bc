//! One of the editor's sessions: its prompts, its questions and its mode.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    self as acp, PermissionOptionKind, SessionUpdate, StopReason,
};
use smidge_chat::{Chat, Follower, slash_commands};
use smidge_protocol::view::{Asking, Body, Update};
use smidge_protocol::{Answer, Command, Permissions, Problem, Stop};
use tokio_util::sync::CancellationToken;

use super::prompt::Prompt;
use super::updates::Teller;
use super::{Peer, refusal};

/// The editor has its own way to do each, and would not know that it had been done.
const LEFT_TO_THE_EDITOR: [&str; 3] = ["new", "resume", "quit"];

pub(super) struct Thread {
    pub id: acp::SessionId,
    pub chat: Chat,
    peer: Peer,
    folder: PathBuf,
    reads_buffers: bool,
    /// Held for the length of a prompt, so that prompts take turns.
    feed: tokio::sync::Mutex<(Follower, Teller)>,
    cancelled: Mutex<CancellationToken>,
    /// What the editor shows.
    mode: Mutex<Permissions>,
    /// The latest question that got a yes.
    allowed: Arc<AtomicU64>,
}

impl Thread {
    pub(super) fn new(
        id: acp::SessionId,
        chat: Chat,
        peer: Peer,
        folder: PathBuf,
        reads_buffers: bool,
    ) -> Self {
        let shown = chat.status().permissions.unwrap_or(Permissions::Ask);
        Self {
            feed: (chat.follow(), Teller::new(folder.clone())).into(),
            mode: Mutex::new(shown),
            cancelled: Mutex::default(),
            allowed: Arc::default(),
            id,
            chat,
            peer,
            folder,
            reads_buffers,
        }
    }

    pub(super) fn modes(&self) -> acp::SessionModeState {
        let mode = |it: Permissions| {
            acp::SessionMode::new(it.to_string(), it.to_string()).description(it.meaning())
        };
        let shown = *self.mode.lock().unwrap();
        acp::SessionModeState::new(shown.to_string(), Permissions::ALL.map(mode).into())
    }

    /// It holds at once, also within a prompt.
    pub(super) fn set_mode(&self, name: &str) -> Result<(), Error> {
        let shown =
            name.parse().map_err(|error| refusal(Problem::usage(error, "choose a listed mode")))?;
        *self.mode.lock().unwrap() = shown;
        self.chat.submit_with(&format!("/permissions {shown}"), Vec::new(), None);
        Ok(())
    }

    pub(super) fn announce_commands(&self) -> Result<(), Error> {
        let offered = slash_commands().iter().filter(|it| !LEFT_TO_THE_EDITOR.contains(&it.name));
        let commands = offered.map(|it| {
            let hint = acp::UnstructuredCommandInput::new(it.arguments);
            let input = (!it.arguments.is_empty())
                .then_some(acp::AvailableCommandInput::Unstructured(hint));
            acp::AvailableCommand::new(it.name, it.help).input(input)
        });
        self.send([SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(
            commands.collect(),
        ))])
    }

    /// Sends the whole conversation, with the user's own messages.
    pub(super) async fn replay(&self) -> Result<(), Error> {
        let mut feed = self.feed.lock().await;
        *feed = (self.chat.follow(), Teller::new(self.folder.clone()));
        let (follower, teller) = &mut *feed;
        follower.now().items.iter().try_for_each(|item| self.send(teller.tell(item)))
    }

    pub(super) fn cancellation(&self) -> CancellationToken {
        self.cancelled.lock().unwrap().clone()
    }

    pub(super) fn cancel(&self) {
        std::mem::take(&mut *self.cancelled.lock().unwrap()).cancel();
    }

    pub(super) async fn prompt(
        &self,
        blocks: Vec<acp::ContentBlock>,
        cancelled: CancellationToken,
    ) -> Result<StopReason, Error> {
        let (follower, teller) = &mut *self.feed.lock().await;
        let prompt = Prompt::read(blocks, &self.chat, &self.folder, self.reads_buffers).await;
        if cancelled.is_cancelled() {
            return Ok(StopReason::Cancelled);
        }
        self.submit(prompt.map_err(refusal)?)?;
        teller.begin_prompt();
        let (mut reason, mut is_stopped, mut is_over) = (StopReason::EndTurn, false, false);
        while !is_over {
            let update = tokio::select! {
                biased;
                () = cancelled.cancelled(), if !is_stopped => {
                    is_stopped = true;
                    self.chat.send(Command::Stop);
                    continue;
                }
                () = self.chat.idle() => {
                    is_over = true;
                    follower.now()
                }
                Some(update) = follower.next() => update,
            };
            let is_at_limit = |body: &Body| matches!(body, Body::Result { outcome, .. } if outcome.stop == Stop::MaxTurns);
            if update.items.iter().any(|item| is_at_limit(&item.body)) {
                reason = StopReason::MaxTurnRequests;
            }
            self.pass_on(update, teller, is_over)?;
        }
        self.agree_on_mode()?;
        Ok(if cancelled.is_cancelled() { StopReason::Cancelled } else { reason })
    }

    fn submit(&self, Prompt { text, files, material }: Prompt) -> Result<(), Error> {
        let command = text.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
        let command = command.and_then(smidge_chat::slash_command).map(|it| it.name);
        if let Some(name) = command.filter(|name| LEFT_TO_THE_EDITOR.contains(name)) {
            let cause = format!("/{name} is not for an editor");
            return Err(refusal(Problem::usage(
                cause,
                "use the editor's own list of conversations",
            )));
        }
        self.chat.submit_with(&text, files, material);
        Ok(())
    }

    fn pass_on(
        &self,
        Update { items, status, .. }: Update,
        teller: &mut Teller,
        is_over: bool,
    ) -> Result<(), Error> {
        // The editor shows the user's words itself.
        let mut items = items.iter().filter(|item| !matches!(item.body, Body::User { .. }));
        items.try_for_each(|item| self.send(teller.tell(item)))?;
        self.send(teller.tell_status(&status, self.allowed.load(Ordering::SeqCst), is_over))?;
        if let Some(asking) = status.asking
            && let Some((announcement, call)) = teller.put(&asking)
        {
            self.send(announcement)?;
            self.ask(asking, call)?;
        }
        Ok(())
    }

    fn ask(
        &self,
        Asking { id, question, .. }: Asking,
        call: acp::ToolCallUpdate,
    ) -> Result<(), Error> {
        let always = format!("Always allow {}", question.kind);
        let options = [
            Some(acp::PermissionOption::new("once", "Allow", PermissionOptionKind::AllowOnce)),
            (!question.kind.is_empty()).then(|| {
                acp::PermissionOption::new("always", always, PermissionOptionKind::AllowAlways)
            }),
            Some(acp::PermissionOption::new("no", "Refuse", PermissionOptionKind::RejectOnce)),
        ];
        let request = acp::RequestPermissionRequest::new(
            self.id.clone(),
            call,
            options.into_iter().flatten().collect(),
        );
        let (sent, chat) = (self.peer.send_request(request), self.chat.clone());
        let allowed = Arc::clone(&self.allowed);
        self.peer.spawn(async move {
            let chosen = match sent.block_task().await.map(|response| response.outcome) {
                Ok(acp::RequestPermissionOutcome::Selected(it)) => it.option_id.to_string(),
                _ => String::new(),
            };
            let answer = match &*chosen {
                "once" => Answer::Once,
                "always" => Answer::Always,
                _ => Answer::No { reason: String::new() },
            };
            if !matches!(answer, Answer::No { .. }) {
                allowed.fetch_max(id, Ordering::SeqCst);
            }
            chat.send(Command::Answer { id, answer });
            Ok(())
        })
    }

    /// `/permissions` and a project's settings change the mode too.
    fn agree_on_mode(&self) -> Result<(), Error> {
        let mut mode = self.mode.lock().unwrap();
        let Some(now) = self.chat.status().permissions.filter(|now| *now != *mode) else {
            return Ok(());
        };
        *mode = now;
        self.send([SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(now.to_string()))])
    }

    fn send(&self, updates: impl IntoIterator<Item = SessionUpdate>) -> Result<(), Error> {
        let notice = |update| acp::SessionNotification::new(self.id.clone(), update);
        updates.into_iter().try_for_each(|update| self.peer.send_notification(notice(update)))
    }
}
