//! Asks the person at the terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal};
use std::sync::OnceLock;

use async_trait::async_trait;
use smidge_protocol::{Answer, Question};
use smidge_tools::Approver;
use tokio::sync::{Mutex, mpsc};

use crate::output::{Output, coloured, eprint, printable};

pub(crate) struct Terminal {
    output: Output,
    /// Read from the first question on, so that a run with none leaves what is typed to the shell.
    lines: OnceLock<Mutex<mpsc::UnboundedReceiver<String>>>,
}

impl Terminal {
    /// `None` if there is nobody to see a question.
    pub(crate) fn open(output: Output) -> Option<Self> {
        std::io::stderr().is_terminal().then(|| Self { output, lines: OnceLock::new() })
    }
}

#[async_trait]
impl Approver for Terminal {
    async fn ask(&self, question: Question) -> Answer {
        let mut lines = self.lines.get_or_init(|| Mutex::new(typed_lines())).lock().await;
        // What was typed before the question is no answer to it.
        while lines.try_recv().is_ok() {}
        self.output.finish();
        let always = if question.kind.is_empty() {
            String::new()
        } else {
            format!(", a always allow {}", question.kind)
        };
        eprint(&format!("{}\n{}", printable(&question.title), coloured(&question.detail, true)));
        loop {
            eprint(&format!(
                "Allow? y once{}, n no (add a reason if you like): ",
                printable(&always)
            ));
            let Some(line) = lines.recv().await else {
                return Answer::No { reason: String::new() };
            };
            let (word, reason) = line.trim().split_once([' ', ',']).unwrap_or((line.trim(), ""));
            match word.to_lowercase().as_str() {
                "y" | "yes" if reason.is_empty() => return Answer::Once,
                "a" | "always" if reason.is_empty() => return Answer::Always,
                "n" | "no" => return Answer::No { reason: reason.trim().to_owned() },
                _ => {}
            }
        }
    }
}

fn typed_lines() -> mpsc::UnboundedReceiver<String> {
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        // Standard input may be a pipe that holds the task's attachment.
        let keyboard: Box<dyn BufRead> = match File::open("/dev/tty") {
            _ if std::io::stdin().is_terminal() => Box::new(std::io::stdin().lock()),
            Ok(terminal) => Box::new(BufReader::new(terminal)),
            Err(_) => return,
        };
        drop(keyboard.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    });
    lines
}
