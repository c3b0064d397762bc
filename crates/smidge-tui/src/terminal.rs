//! The real terminal: its modes, its keys, and giving it back as it was.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use crossterm::cursor::{MoveTo, Show};
use crossterm::event::{
    self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyboardEnhancementFlags,
    PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::execute;
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::canvas::{Canvas, Frame, Size, up};
use crate::text::Row;

/// The longest that another program waits for the keyboard.
const READER_PATIENCE: Duration = Duration::from_millis(100);
/// For a terminal that gives its size as 0, as a serial line does.
const USUAL_SIZE: Size = Size { width: 80, height: 24 };
const MIN_SIZE: Size = Size { width: 12, height: 4 };

pub(crate) struct Terminal {
    pub events: UnboundedReceiver<io::Result<Event>>,
    sender: UnboundedSender<io::Result<Event>>,
    /// There is one while the terminal is ours.
    reader: Option<Reader>,
    canvas: Canvas,
    size: Size,
    is_on_page: bool,
    /// How many finished rows are known to stand on the screen, above the live area.
    in_reach: usize,
    /// A panic's message would be torn apart by the drawing, so it waits until the end.
    panics: mpsc::Receiver<String>,
}

impl Terminal {
    pub(crate) fn open() -> io::Result<Self> {
        let ((sender, events), (panicked, panics)) = (unbounded_channel(), mpsc::channel());
        let usual_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let trace = Some(Backtrace::capture());
            let trace = trace.filter(|trace| trace.status() == BacktraceStatus::Captured);
            let trace = trace.map(|trace| trace.to_string()).unwrap_or_default();
            if panicked.send(format!("smidge {panic}\n{trace}")).is_err() {
                usual_hook(panic);
            }
        }));
        let (canvas, size) = (Canvas::default(), size());
        let mut terminal = Self {
            events,
            sender,
            reader: None,
            canvas,
            size,
            is_on_page: false,
            in_reach: 0,
            panics,
        };
        terminal.take()?;
        Ok(terminal)
    }

    pub(crate) fn take(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        self.reader = Some(Reader::start(self.sender.clone()));
        // With this flag Shift+Enter differs from Enter. A terminal that lacks it ignores it.
        let flags = KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES;
        execute!(io::stdout(), EnableBracketedPaste, PushKeyboardEnhancementFlags(flags))
    }

    /// Leaves the terminal to another program, until [`take`](Self::take).
    pub(crate) fn lend(&mut self) -> io::Result<()> {
        if let Some(reader) = self.reader.take() {
            reader.stop();
            self.in_reach = 0;
            self.restore()?;
        }
        Ok(())
    }

    fn restore(&mut self) -> io::Result<()> {
        let erased = self.turn_to(false).and_then(|()| write(&self.canvas.erase()));
        let reset =
            execute!(io::stdout(), PopKeyboardEnhancementFlags, DisableBracketedPaste, Show);
        terminal::disable_raw_mode().and(erased).and(reset)
    }

    /// The size to draw for, and whether a resize has left the screen in an unknown state.
    pub(crate) fn measure(&mut self) -> io::Result<(Size, bool)> {
        let size = size();
        if std::mem::replace(&mut self.size, size) == size {
            return Ok((size, false));
        }
        self.in_reach = 0;
        if self.is_on_page {
            self.clear_page()?;
            return Ok((size, false));
        }
        let is_unknown = !self.canvas.survives(size);
        write(&self.canvas.erase())?;
        Ok((size, is_unknown))
    }

    /// Scrolls all finished output off the screen, so that none of it is lost.
    pub(crate) fn start_afresh(&mut self) -> io::Result<()> {
        self.turn_to(false)?;
        self.in_reach = 0;
        let rows = self.size.height - 1;
        write(&format!("{}{}{}", self.canvas.erase(), "\n".repeat(rows), up(rows)))
    }

    pub(crate) fn draw(&mut self, finished: &[Row], frame: Frame) -> io::Result<()> {
        self.turn_to(false)?;
        let room = self.size.height.saturating_sub(frame.rows.len());
        self.in_reach = room.min(self.in_reach + finished.len());
        write(&self.canvas.draw(finished, frame))
    }

    pub(crate) fn in_reach(&self) -> usize {
        self.in_reach
    }

    /// Erases the last finished rows, which must be [in reach](Self::in_reach).
    pub(crate) fn erase(&mut self, rows: usize) -> io::Result<()> {
        if rows == 0 {
            return Ok(());
        }
        self.turn_to(false)?;
        self.in_reach -= rows;
        write(&[self.canvas.erase(), up(rows), self.canvas.erase()].concat())
    }

    /// Fills the alternate screen, which has no scrollback.
    pub(crate) fn draw_page(&mut self, rows: Vec<Row>) -> io::Result<()> {
        self.turn_to(true)?;
        write(&self.canvas.draw(&[], Frame { rows, cursor: None }))
    }

    fn turn_to(&mut self, page: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.is_on_page, page) == page {
            return Ok(());
        }
        write(&self.canvas.erase())?;
        if page {
            execute!(io::stdout(), EnterAlternateScreen)?;
            self.clear_page()
        } else {
            execute!(io::stdout(), LeaveAlternateScreen)
        }
    }

    fn clear_page(&mut self) -> io::Result<()> {
        self.canvas = Canvas::default();
        execute!(io::stdout(), Clear(ClearType::All), MoveTo(0, 0))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // After a hang-up there is no terminal left to restore.
        if let Some(reader) = self.reader.take() {
            reader.is_wanted.store(false, Ordering::Relaxed);
            drop(self.restore());
        }
        self.panics.try_iter().for_each(|panic| drop(io::stderr().write_all(panic.as_bytes())));
    }
}

pub(crate) fn write(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
}

fn size() -> Size {
    match terminal::window_size() {
        Ok(size) if size.columns > 0 && size.rows > 0 => Size {
            width: usize::from(size.columns).max(MIN_SIZE.width),
            height: usize::from(size.rows).max(MIN_SIZE.height),
        },
        _ => USUAL_SIZE,
    }
}

struct Reader {
    is_wanted: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Reader {
    fn start(sender: UnboundedSender<io::Result<Event>>) -> Self {
        let is_wanted = Arc::new(AtomicBool::new(true));
        let goes_on = Arc::clone(&is_wanted);
        let thread = std::thread::spawn(move || {
            while goes_on.load(Ordering::Relaxed) {
                let read = |is_ready: bool| is_ready.then(event::read).transpose();
                if let Some(event) = event::poll(READER_PATIENCE).and_then(read).transpose()
                    && (event.is_err() | sender.send(event).is_err())
                {
                    return;
                }
            }
        });
        Self { is_wanted, thread }
    }

    fn stop(self) {
        self.is_wanted.store(false, Ordering::Relaxed);
        drop(self.thread.join());
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Read;
    use std::process::Command;

    use rustix::fs::{Mode, OFlags, open};
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    use rustix::termios::tcgetattr;

    use super::*;

    /// Runs itself again in a pseudo-terminal, and panics there.
    #[test]
    fn a_panic_restores_the_terminal_and_is_then_shown() {
        const INNER: &str = "SMIDGE_TEST_PANIC";
        if std::env::var_os(INNER).is_some() {
            let mut terminal = Terminal::open().unwrap();
            terminal.draw_page(vec![Row::default()]).unwrap();
            panic!("on purpose");
        }
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let end = || open(&name, flags, Mode::empty()).unwrap();
        let modes = || tcgetattr(&master).unwrap().local_modes;
        let before = modes();
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["a_panic_restores_the_terminal", "--nocapture"])
            .envs([(INNER, "1"), ("RUST_LIB_BACKTRACE", "0")])
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();
        let mut written = Vec::new();
        drop(File::from(master.try_clone().unwrap()).read_to_end(&mut written));
        assert!(!child.wait().unwrap().success());

        let mut emulator = vt100::Parser::default();
        emulator.process(&written);
        let screen = emulator.screen();
        assert!(!screen.alternate_screen() && !screen.bracketed_paste() && !screen.hide_cursor());
        assert!(screen.contents().contains("\non purpose\n"), "{}", screen.contents());
        assert_eq!(modes(), before);
    }
}
