//! The state of the screen, and the loop that keeps it up to date.

mod actions;
mod keys;
mod layout;

use std::io;
use std::time::Duration;

use ratatui::style::Stylize;
use smidge_chat::{Chat, mention};
use smidge_protocol::view::{Status, Unsent, Update};
use smidge_session::TypedHistory;
use tokio::time::{Instant, sleep, sleep_until};

use crate::canvas::{Frame, Size};
use crate::composer::Composer;
use crate::history::History;
use crate::menu::Menu;
use crate::pager::Pager;
use crate::picker::Picker;
use crate::question::Question;
use crate::shells::ShellView;
use crate::status::{SPINNER_STEP, is_busy};
use crate::terminal::{self, Terminal};
use crate::text::Row;
use crate::transcript::Transcript;

/// Updates are drawn at most this often. Keys are drawn at once.
const FRAME: Duration = Duration::from_millis(25);
/// How much of an opened conversation is printed.
const REPLAYED_ROWS: usize = 500;

pub(crate) struct Ui {
    chat: Chat,
    terminal: Terminal,
    size: Size,
    status: Status,
    transcript: Transcript,
    /// The scrollback does not end as the transcript does.
    replay: Option<Replay>,
    composer: Composer,
    history: History,
    menu: Menu,
    editing: Option<Editing>,
    question: Option<Question>,
    /// The next message is dropped if it is this.
    rest_of_answer: &'static str,
    picker: Option<Picker>,
    shell: Option<ShellView>,
    pager: Option<Pager>,
    /// Stands in the last line until the next key.
    hint: Option<String>,
    is_leaving: bool,
}

/// The composer's text is to replace a message.
struct Editing {
    item: u64,
    original: String,
    /// What has made room for it.
    draft: Composer,
}

#[derive(Clone, Copy, PartialEq)]
enum Replay {
    /// Below what is on the screen.
    Conversation,
    OtherConversation,
    Screen,
}

impl Ui {
    pub(crate) fn new(chat: Chat, history: Option<TypedHistory>) -> io::Result<Self> {
        Ok(Self {
            terminal: Terminal::open()?,
            size: Size::default(),
            status: chat.status(),
            chat,
            transcript: Transcript::default(),
            replay: None,
            composer: Composer::default(),
            history: History::new(history),
            menu: Menu::default(),
            editing: None,
            question: None,
            rest_of_answer: "",
            picker: None,
            shell: None,
            pager: None,
            hint: None,
            is_leaving: false,
        })
    }

    pub(crate) async fn run(&mut self) -> io::Result<()> {
        self.fetch_unsent();
        self.greet()?;
        let (mut follower, mut next_frame) = (self.chat.follow(), Instant::now());
        while !self.is_leaving {
            self.settle_question();
            let began = Instant::now();
            self.draw()?;
            // However slow the drawing or the line, half of the time is left for keys.
            next_frame = next_frame.max(Instant::now() + began.elapsed());
            let update = async {
                sleep_until(next_frame).await;
                follower.next().await
            };
            let moves = is_busy(&self.status) || self.question.is_some() || self.shell.is_some();
            tokio::select! {
                update = update => {
                    let Some(update) = update else { break };
                    self.apply(update)?;
                    next_frame = Instant::now() + FRAME;
                }
                Some(event) = self.terminal.events.recv() => {
                    self.handle(event?).await?;
                    while !self.is_leaving && let Ok(event) = self.terminal.events.try_recv() {
                        self.handle(event?).await?;
                    }
                }
                () = self.menu.catch_up(), if self.menu.is_searching() => {}
                () = sleep(SPINNER_STEP), if moves => {}
            }
        }
        self.part()
    }

    fn apply(&mut self, Update { reset, items, status }: Update) -> io::Result<()> {
        if reset {
            let is_first = self.transcript.items().is_empty();
            self.replay =
                Some(if is_first { Replay::Conversation } else { Replay::OtherConversation });
            self.transcript = Transcript::default();
        }
        let erased = self.transcript.apply(items, self.terminal.in_reach());
        self.terminal.erase(erased)?;
        if status.calls_for_attention > self.status.calls_for_attention {
            terminal::write("\x07")?;
        }
        if self.question.as_ref().map(|it| it.asking.id) != status.asking.as_ref().map(|it| it.id) {
            let reason = self.question.as_mut().map(Question::take_reason);
            self.put_back(&reason.unwrap_or_default());
            self.question = status.asking.clone().map(Question::new);
        }
        if status.returned > self.status.returned {
            self.fetch_unsent();
        }
        if status.forgotten > self.status.forgotten {
            self.history.reload();
        }
        self.shell.take_if(|open| status.shells.iter().all(|tab| tab.name != open.name));
        self.status = status;
        Ok(())
    }

    fn fetch_unsent(&mut self) {
        for Unsent { text, files } in self.chat.take_unsent().into_iter().rev() {
            self.put_back(&with_mentions(text, &files));
        }
    }

    /// Adds to the draft what was written but not carried out.
    fn put_back(&mut self, text: &str) {
        self.editing.as_mut().map_or(&mut self.composer, |it| &mut it.draft).put_back(text);
    }

    fn draw(&mut self) -> io::Result<()> {
        let (size, is_unknown) = self.terminal.measure()?;
        self.size = size;
        if is_unknown {
            self.replay.get_or_insert(Replay::Screen);
        }
        if let Some(pager) = &mut self.pager {
            return self.terminal.draw_page(pager.draw(size, self.question.is_some()));
        }
        let finished = self.finished_rows()?;
        let frame = self.frame();
        self.terminal.draw(&finished, frame)
    }

    fn finished_rows(&mut self) -> io::Result<Vec<Row>> {
        let Size { width, height } = self.size;
        let Some(replay) = self.replay.take() else { return Ok(self.transcript.advance(width)) };
        if replay == Replay::Screen {
            // What is new must reach the scrollback, however much it is.
            self.terminal.draw(&self.transcript.advance(width), Self::blank())?;
        }
        if replay != Replay::Conversation {
            self.terminal.start_afresh()?;
        }
        Ok(self
            .transcript
            .replay(width, if replay == Replay::Screen { height } else { REPLAYED_ROWS }))
    }

    fn blank() -> Frame {
        Frame { rows: vec![Row::default()], cursor: None }
    }

    fn greet(&mut self) -> io::Result<()> {
        (self.size, _) = self.terminal.measure()?;
        let place = format!(" {} in {}", env!("CARGO_PKG_VERSION"), self.status.folder);
        let greeting = Row::clipped(["smidge".bold(), place.dim()], self.size.width);
        let frame = self.frame();
        self.terminal.draw(&[greeting], frame)
    }

    /// Leaves the whole conversation in the scrollback, and says how to come back to it.
    fn part(&mut self) -> io::Result<()> {
        let mut rows = self.finished_rows()?;
        rows.extend_from_slice(self.transcript.live());
        if !self.status.conversation.is_empty() {
            let hint = format!("To go on: smidge --resume {}", self.status.conversation);
            rows.extend([Row::default(), Row::clipped([hint.dim()], self.size.width)]);
        }
        self.terminal.draw(&rows, Self::blank())
    }
}

/// A message as it is typed here, where only `@` attaches a file.
fn with_mentions(text: String, files: &[String]) -> String {
    let unnamed = files.iter().map(|path| mention(path)).filter(|it| !text.contains(it));
    unnamed.fold(text.clone(), |text, mention| format!("{text} {mention}")).trim_start().to_owned()
}
