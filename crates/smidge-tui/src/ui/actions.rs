//! Carries out what is chosen in a picker.

use std::io;

use crossterm::clipboard::CopyToClipboard;
use smidge_protocol::Command;

use super::{Editing, Ui};
use crate::choices::{self, Action};
use crate::pager::Pager;

impl Ui {
    pub(super) fn act(&mut self, action: Action) -> io::Result<()> {
        self.picker = None;
        match action {
            Action::Nothing => {}
            Action::Send(command) => self.chat.send(command),
            Action::Message(id) => {
                self.picker = choices::message_actions(self.transcript.items(), id)
            }
            Action::Copy(text) => {
                crossterm::execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))?;
                self.hint = Some("Sent to the terminal's clipboard".into());
            }
            Action::Recall(text) => {
                self.discard_draft();
                self.composer.set(&text);
            }
            Action::PutBack(text) => self.put_back(&text),
            Action::Edit(item, original) => {
                let draft = std::mem::take(&mut self.composer);
                self.composer.set(&original);
                self.editing = Some(Editing { item, original, draft });
            }
            Action::GoBack(item, then) => match self.chat.restorable(item) {
                // What a running request changes at the last moment goes with it.
                files if files.is_empty() => self.chat.send(then.command(item, true)),
                files => self.picker = Some(choices::restoring(&files, item, &then)),
            },
            Action::Decide { item, then, offered, restores } => {
                if self.chat.restorable(item).iter().any(|path| !offered.contains(path)) {
                    self.chat.send(Command::Stop);
                    return self.act(Action::GoBack(item, then));
                }
                self.chat.send(then.command(item, restores));
            }
            Action::Resume(id) if self.status.is_working && id != self.status.conversation => {
                self.picker = Some(choices::resuming(id))
            }
            Action::Resume(conversation) => self.chat.send(Command::Open { conversation }),
            Action::Read(conversation) => match self.chat.read(&conversation) {
                Ok(items) => self.pager = Some(Pager::new(&items, self.size)),
                Err(problem) => self.hint = Some(problem.to_string()),
            },
            Action::Forget(conversation) => self.picker = Some(choices::forgetting(conversation)),
        }
        Ok(())
    }
}
