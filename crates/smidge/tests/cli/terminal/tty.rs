//! A pseudo-terminal with an emulator behind it. It answers no queries.

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Signal, ioctl_tiocsctty, setsid};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::scene::{Scene, send};

pub(super) const ESC: &str = "\x1b[27u";
pub(super) const UP: &str = "\x1b[A";
pub(super) const DOWN: &str = "\x1b[B";
pub(super) const READY: &str = "· mock:script.json\n";
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Tty {
    master: File,
    child: RefCell<Child>,
    /// The emulator, and every byte that it was given.
    output: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

impl Tty {
    /// Returns once the mock model is open.
    pub(super) fn start(scene: &Scene, args: &[&str]) -> Self {
        let tty = Self::run(scene.command(args));
        tty.wait_for(READY);
        tty
    }

    pub(super) fn run(mut command: Command) -> Self {
        let master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        fcntl_setfd(&master, FdFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let end = || open(&name, flags, Mode::empty()).unwrap();
        command.stdin(end()).stdout(end()).stderr(end()).env("TERM", "xterm-256color");
        if !command.get_envs().any(|(name, _)| name == "NO_COLOR") {
            command.env_remove("NO_COLOR");
        }
        tcsetwinsize(&master, size(24, 80)).unwrap();
        let own = end();
        // SAFETY: the closure only makes two system calls.
        unsafe {
            command.pre_exec(move || Ok(setsid().and_then(|_| ioctl_tiocsctty(&own))?));
        }
        let output = Arc::new(Mutex::new((vt100::Parser::new(24, 80, 2000), Vec::new())));
        let (mut source, sink) = (master.try_clone().unwrap(), Arc::clone(&output));
        std::thread::spawn(move || {
            let mut bytes = [0; 1 << 16];
            while let Ok(count @ 1..) = source.read(&mut bytes) {
                let (emulator, all) = &mut *sink.lock().unwrap();
                emulator.process(&bytes[..count]);
                all.extend(&bytes[..count]);
            }
        });
        Self { master, child: command.spawn().unwrap().into(), output }
    }

    pub(super) fn press(&self, keys: &str) -> &Self {
        (&self.master).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub(super) fn resize(&self, rows: u16, columns: u16) {
        let mut output = self.output.lock().unwrap();
        output.0.screen_mut().set_size(rows, columns);
        tcsetwinsize(&self.master, size(rows, columns)).unwrap();
    }

    pub(super) fn signal(&self, signal: Signal) {
        send(self.child.borrow().id(), signal);
    }

    pub(super) fn with_screen<T>(&self, look: impl FnOnce(&vt100::Screen) -> T) -> T {
        look(self.output.lock().unwrap().0.screen())
    }

    /// What is in sight, with what differs from run to run masked.
    pub(super) fn screen(&self) -> String {
        let rows: String = self.with_screen(|screen| screen.rows(0, 500).map(masked).collect());
        format!("{}\n", rows.trim_end())
    }

    /// What has left the screen at its top.
    pub(super) fn scrollback(&self) -> String {
        let mut screen = self.with_screen(Clone::clone);
        screen.set_scrollback(usize::MAX);
        let depth = screen.scrollback();
        let top_row = |back| {
            screen.set_scrollback(back);
            masked(screen.rows(0, 500).next().unwrap())
        };
        (1..=depth).rev().map(top_row).collect()
    }

    pub(super) fn all(&self) -> String {
        self.scrollback() + &self.screen()
    }

    pub(super) fn bytes(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap().1).into_owned()
    }

    #[track_caller]
    pub(super) fn wait_until(&self, wanted: &str, holds: impl Fn(&str) -> bool) -> &Self {
        let began = Instant::now();
        while !holds(&self.screen()) {
            assert!(began.elapsed() < PATIENCE, "wanted:\n{wanted}\nscreen:\n{}", self.screen());
            std::thread::sleep(Duration::from_millis(10));
        }
        self
    }

    #[track_caller]
    pub(super) fn wait_for(&self, text: &str) -> &Self {
        self.wait_until(text, |screen| screen.contains(text))
    }

    /// Waits for the whole screen to be `snapshot`, which begins after its first line break.
    #[track_caller]
    pub(super) fn shows(&self, snapshot: &str) -> &Self {
        self.wait_until(snapshot, |screen| screen == &snapshot[1..])
    }

    #[track_caller]
    pub(super) fn wait_until_restored(&self) {
        self.wait_until("a restored terminal", |_| {
            tcgetattr(&self.master)
                .unwrap()
                .local_modes
                .contains(LocalModes::ICANON | LocalModes::ECHO)
                && self.with_screen(|it| {
                    !(it.alternate_screen() || it.bracketed_paste() || it.hide_cursor())
                })
        });
    }

    #[track_caller]
    pub(super) fn ends_with(&self, status: i32) {
        crate::scene::wait_until(|| self.child.borrow_mut().try_wait().unwrap().is_some());
        assert_eq!(
            self.child.borrow_mut().wait().unwrap().code(),
            Some(status),
            "{}",
            self.screen()
        );
        self.wait_until_restored();
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        if let Ok(None) = self.child.get_mut().try_wait() {
            self.signal(Signal::HUP);
            drop(self.child.get_mut().wait());
        }
    }
}

fn size(ws_row: u16, ws_col: u16) -> Winsize {
    Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }
}

fn masked(row: String) -> String {
    let row = row.trim_end().replace(['◓', '◑', '◒'], "◐");
    let has_figures = row.starts_with(['✓', '✗', '■']) || row.starts_with("smidge 0");
    let row = match (row.split_once(" in "), row.split_once("context ")) {
        (Some((start, _)), _) if has_figures => {
            format!("{} in …", start.trim_end_matches(|it: char| !it.is_alphabetic()))
        }
        (_, Some((start, rest))) => {
            format!("{start}context {}", rest.trim_start_matches(char::is_numeric))
        }
        _ => row,
    };
    row + "\n"
}
