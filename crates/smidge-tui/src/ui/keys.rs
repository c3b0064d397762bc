//! What each key does. The innermost thing that is open gets it first.

use std::io;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use rustix::process::{Signal, kill_current_process_group};
use smidge_protocol::view::Waiting;
use smidge_protocol::{Answer, Command, Permissions};

use super::{Editing, Replay, Ui, with_mentions};
use crate::choices::{self, Action, Then};
use crate::editor;
use crate::list::{self, LIST_ROWS};
use crate::menu::Menu;
use crate::pager::Pager;
use crate::question::{Pressed, Question, rest_of_word};
use crate::shells::ShellView;

const QUIT_HINT: &str = "Ctrl+C again quits";
const MESSAGES_HINT: &str = "Esc again lists the messages";
/// A window that is being dragged has many sizes, and only the last is worth drawing.
const RESIZE_PAUSE: Duration = Duration::from_millis(60);

impl Ui {
    pub(super) async fn handle(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::Key(key) => return self.press(key).await,
            Event::Paste(text) => self.paste(&text),
            Event::Resize(..) if self.terminal.events.is_empty() => {
                tokio::time::sleep(RESIZE_PAUSE).await
            }
            _ => {}
        }
        Ok(())
    }

    fn paste(&mut self, text: &str) {
        if let Some(picker) = &mut self.picker {
            picker.narrow(text);
        } else if let Some(reason) = self.question.as_mut().and_then(Question::reason) {
            reason.paste(text);
        } else if self.pager.is_none() {
            self.question.iter_mut().for_each(Question::stand_back);
            self.composer.paste(text);
            self.menu = Menu::default();
        }
    }

    async fn press(&mut self, key: KeyEvent) -> io::Result<()> {
        let hint = self.hint.take();
        let control = key.code.as_char().filter(|_| key.modifiers == KeyModifiers::CONTROL);
        let closes = key.code == KeyCode::Esc || control == Some('c');
        if control == Some('z') {
            self.terminal.lend()?;
            kill_current_process_group(Signal::TSTP)?;
            return self.terminal.take();
        }
        if let Some(pager) = &mut self.pager {
            pager.press(key);
            self.pager.take_if(|_| closes || control == Some('o') || key.code.is_char('q'));
            self.question.iter_mut().for_each(Question::stand_back);
            return Ok(());
        }
        if let Some(picker) = &mut self.picker {
            return match picker.press(key).or(closes.then(|| picker.on_close.clone())) {
                Some(action) => self.act(action),
                None => Ok(()),
            };
        }
        if control != Some('c') && self.question_takes(key) {
            return Ok(());
        }
        match (control, key.code) {
            (Some('c'), _) => self.interrupt(hint.as_deref() == Some(QUIT_HINT)),
            (Some('d'), _) if self.composer.is_empty() => self.is_leaving = true,
            (Some('g'), _) => self.use_editor().await?,
            (Some('o'), _) => self.pager = Some(Pager::new(self.transcript.items(), self.size)),
            (Some('r'), _) => self.picker = Some(choices::history(self.history.entries())),
            (Some('t'), _) => {
                self.shell = ShellView::next(self.shell.as_ref(), &self.status.shells)
            }
            _ if self.shell_takes(key, control) => {}
            (Some('l'), _) => drop(self.replay.get_or_insert(Replay::Screen)),
            (_, KeyCode::Esc) => self.escape(hint.as_deref() == Some(MESSAGES_HINT)),
            (_, KeyCode::BackTab) => self.next_permissions(),
            _ => self.compose(key).await?,
        }
        Ok(())
    }

    fn question_takes(&mut self, key: KeyEvent) -> bool {
        let Some(question) = &mut self.question else { return false };
        let is_for_menu = self.menu.is_open();
        match if is_for_menu { Pressed::Unused(String::new()) } else { question.press(key) } {
            Pressed::Answered(answer) => self.answer(answer),
            Pressed::Used => {}
            Pressed::Withheld(reason) => self.put_back(&reason),
            Pressed::Unused(earlier) => {
                question.stand_back();
                earlier.chars().for_each(|letter| self.composer.edit(KeyCode::Char(letter).into()));
                return false;
            }
        }
        true
    }

    /// Takes a lone letter as the answer, once it is clear that no word follows.
    pub(super) fn settle_question(&mut self) {
        let question = self.question.as_mut().filter(|_| self.terminal.events.is_empty());
        if let Some(answer) = question.and_then(Question::settle) {
            self.rest_of_answer = rest_of_word(&answer);
            self.answer(answer);
        }
    }

    fn answer(&mut self, answer: Answer) {
        if let Some(question) = &mut self.question {
            question.stand_back();
            self.chat.send(Command::Answer { id: question.asking.id, answer });
        }
    }

    fn shell_takes(&mut self, key: KeyEvent, control: Option<char>) -> bool {
        let Some(shell) = &mut self.shell else { return false };
        let (name, page) = (shell.name.clone(), shell.page as isize);
        match (control, key.code) {
            (Some('l'), _) => {
                shell.follow();
                self.chat.send(Command::ClearShell { name });
            }
            (Some('x'), _) => {
                let runs = self.status.shells.iter().any(|tab| tab.name == name && tab.is_running);
                self.chat.send(match runs {
                    true => Command::KillShell { name },
                    false => Command::CloseShell { name },
                });
            }
            (_, KeyCode::PageUp) => shell.scroll(-page, &self.chat),
            (_, KeyCode::PageDown) => shell.scroll(page, &self.chat),
            (_, KeyCode::Esc) if !self.menu.is_open() => self.shell = None,
            _ => return false,
        }
        true
    }

    async fn compose(&mut self, key: KeyEvent) -> io::Result<()> {
        match (key.code, list::motion(key, LIST_ROWS)) {
            (_, Some(by)) if self.menu.is_open() => self.menu.step(by),
            (_, Some(-1)) if self.composer.is_empty() && self.unqueue() => {}
            (_, Some(by @ (-1 | 1))) => self.composer.step(by < 0, self.history.entries()),
            (_, Some(_)) => {}
            (KeyCode::Tab, _) => {
                if !self.menu.is_open() {
                    self.menu.refresh(&self.chat, &self.composer);
                }
                self.menu.accept(&mut self.composer).await;
                self.menu.refresh(&self.chat, &self.composer);
            }
            (KeyCode::Enter, _) if key.modifiers != KeyModifiers::SHIFT => {
                if !self.menu.wants_enter(&self.composer).await {
                    return self.submit(key.modifiers == KeyModifiers::ALT);
                }
                self.menu.accept(&mut self.composer).await;
            }
            _ => {
                self.composer.edit(key);
                self.menu.refresh(&self.chat, &self.composer);
            }
        }
        Ok(())
    }

    fn submit(&mut self, queue: bool) -> io::Result<()> {
        self.menu = Menu::default();
        let text = self.composer.take();
        if text.trim().is_empty() || text == std::mem::take(&mut self.rest_of_answer) {
            return Ok(());
        }
        if let Err(error) = self.history.store(&text, &self.chat) {
            self.hint = Some(format!("cannot save the history: {error}"));
        }
        if let Some(Editing { item, draft, .. }) = self.editing.take() {
            self.composer = draft;
            return self.act(Action::GoBack(item, Then::Ask(text)));
        }
        if text.trim() != "/resume" {
            self.chat.send(Command::Submit { text, files: Vec::new(), queue });
            return Ok(());
        }
        match choices::conversations(&self.chat) {
            Ok(picker) => self.picker = Some(picker),
            Err(problem) => self.hint = Some(problem.to_string()),
        }
        Ok(())
    }

    /// Takes the last message that waits out of the queue, and into the draft.
    fn unqueue(&mut self) -> bool {
        let Some(Waiting { id, text, files, .. }) = self.chat.status().queue.pop() else {
            return false;
        };
        self.chat.send(Command::Unqueue { id });
        self.put_back(&with_mentions(text, &files));
        true
    }

    fn escape(&mut self, is_second: bool) {
        if std::mem::take(&mut self.menu).is_open() {
            return;
        }
        if let Some(Editing { original, draft, .. }) = self.editing.take() {
            let rewrite = std::mem::replace(&mut self.composer, draft).text();
            return self.put_back(if rewrite == original { "" } else { &rewrite });
        }
        if self.stop() {
            return;
        }
        if is_second {
            self.picker = Some(choices::messages(self.transcript.items()));
        } else {
            self.hint = Some(MESSAGES_HINT.into());
        }
    }

    fn interrupt(&mut self, is_second: bool) {
        self.menu = Menu::default();
        if !self.composer.is_empty() {
            self.discard_draft();
            if !is_second {
                return;
            }
        }
        self.stop();
        self.is_leaving = is_second;
        self.hint = Some(QUIT_HINT.into());
    }

    /// Returns whether anything ran.
    fn stop(&self) -> bool {
        let status = self.chat.status();
        self.chat.send(Command::Stop);
        status.is_working || status.asking.is_some()
    }

    /// Up brings it back.
    pub(super) fn discard_draft(&mut self) {
        if !self.composer.is_empty() {
            self.history.remember(&self.composer.take());
        }
    }

    /// Only `/permissions` leads out of the sandbox.
    fn next_permissions(&self) {
        let next = match self.chat.status().permissions {
            Some(Permissions::Ask) => Permissions::Workspace,
            Some(Permissions::Workspace) => Permissions::ReadOnly,
            _ => Permissions::Ask,
        };
        let text = format!("/permissions {next}");
        self.chat.send(Command::Submit { text, files: Vec::new(), queue: false });
    }

    async fn use_editor(&mut self) -> io::Result<()> {
        self.menu = Menu::default();
        self.terminal.lend()?;
        match editor::edit(&self.composer.text()).await {
            Ok(text) => self.composer.set(&text),
            Err(error) => self.hint = Some(format!("{error}; set EDITOR to your editor")),
        }
        self.terminal.take()
    }
}
