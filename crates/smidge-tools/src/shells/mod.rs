//! The conversation's lasting shells, as the tools and the front ends share them.

mod order;
mod tools;

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use smidge_protocol::Problem;
use smidge_sandbox::{Console, Phase, Printed, Status};
use smidge_workspace::history::{Author, Watch};
use smidge_workspace::secrets::Redactor;
use smidge_workspace::{Touch, Witness};
use tokio::sync::watch;

pub use self::order::ShellStep;
pub use self::tools::SHELLS_TOOLSET;
pub(crate) use self::tools::register;
use crate::{Ticket, ToolError, clip_end};

const MAX_SHELLS: usize = 5;

/// A handle on a toolkit's shells. It is cheap to clone, and works while a task runs.
#[derive(Clone)]
pub struct Shells {
    tabs: Arc<Mutex<Vec<Arc<Tab>>>>,
    changed: watch::Sender<()>,
    redactor: Arc<Redactor>,
}

/// The toolkit's own handle. The shells end with it, whatever other handles are left.
pub(crate) struct Owner(pub Shells);

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ShellStatus {
    pub name: String,
    #[serde(flatten)]
    pub status: Status,
}

struct Tab {
    name: String,
    console: Console,
    /// How far the model has read.
    read: AtomicU64,
    cover: Arc<Mutex<Cover>>,
}

/// How undo follows a shell. Its commands outlast requests, and each request has its own history.
#[derive(Default)]
struct Cover {
    witness: Option<Witness>,
    watch: Option<Watch>,
    /// This request began the shell's latest command.
    is_own: bool,
}

impl Shells {
    pub(crate) fn new(redactor: Arc<Redactor>) -> Self {
        Self { tabs: Arc::default(), changed: watch::Sender::default(), redactor }
    }

    /// In the order in which they were opened.
    pub fn list(&self) -> Vec<ShellStatus> {
        self.tabs().iter().map(|tab| self.status_of(tab)).collect()
    }

    /// Wakes when any shell prints, starts, ends or closes. A slow reader misses wakings, and never
    /// holds up a command.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// What a shell printed after the position `since`, or the last `max_bytes` of that.
    pub fn output(&self, name: &str, since: u64, max_bytes: usize) -> Option<Printed> {
        Some(self.find(name)?.console.read(since, max_bytes, &self.redactor))
    }

    /// How many bytes a shell has printed in all.
    pub fn position(&self, name: &str) -> u64 {
        self.find(name).map_or(0, |tab| tab.console.position())
    }

    pub fn clear(&self, name: &str) {
        self.find(name).inspect(|tab| tab.console.clear());
    }

    /// Ends all that runs in a shell. Its folder, variables and output stay.
    pub async fn stop(&self, name: &str) {
        if let Some(tab) = self.find(name) {
            tab.console.stop().await;
        }
    }

    /// Stops a shell and forgets it.
    pub async fn close(&self, name: &str) {
        self.stop(name).await;
        self.tabs.lock().unwrap().retain(|tab| !tab.is_called(name));
        self.changed.send_replace(());
    }

    /// Each shell's state and latest output, for a model. The output takes about `max_bytes` in all.
    pub fn digest(&self, max_bytes: usize) -> String {
        let tabs = self.tabs();
        let share = max_bytes / tabs.len().max(1);
        let describe = |tab: &Arc<Tab>| {
            // Escape sequences and overwritten lines can be most of the bytes.
            let Printed { lines, unfinished, .. } = tab.console.read(0, share * 8, &self.redactor);
            let output = lines + &unfinished;
            format!("{}\n[{}]", clip_end(output.trim_end(), share), self.status_of(tab))
        };
        tabs.iter().map(describe).collect::<Vec<_>>().join("\n\n")
    }

    /// For text that goes to a model along with a [`Shells::digest`].
    pub fn redact(&self, text: &str) -> String {
        self.redactor.redact(text)
    }

    pub fn is_empty(&self) -> bool {
        self.tabs.lock().unwrap().is_empty()
    }

    /// A name for a shell in which nothing runs, and that is new if there is room for one.
    pub fn free_name(&self, wanted: &str) -> String {
        let is_free = |tab: &Arc<Tab>| !tab.console.is_active();
        let tabs = self.tabs();
        if let Some(idle) = tabs.iter().find(|tab| tabs.len() == MAX_SHELLS && is_free(tab)) {
            return idle.name.clone();
        }
        let numbered = (2..).map(|number| format!("{wanted}{number}"));
        let mut names = std::iter::once(wanted.to_owned()).chain(numbered);
        names.find(|name| self.find(name).as_ref().is_none_or(is_free)).expect("numbers never end")
    }

    fn tabs(&self) -> Vec<Arc<Tab>> {
        self.tabs.lock().unwrap().clone()
    }

    fn find(&self, name: &str) -> Option<Arc<Tab>> {
        self.tabs().into_iter().find(|tab| tab.is_called(name))
    }

    fn status_of(&self, tab: &Tab) -> ShellStatus {
        let mut status = tab.console.status();
        status.command = self.redactor.redact(&status.command);
        ShellStatus { name: tab.name.clone(), status }
    }

    /// Whether a command could start in the shell of this name, which need not be open yet.
    fn check_room(&self, name: &str) -> Result<(), ToolError> {
        match self.find(name) {
            Some(tab) if tab.console.status().phase == Phase::Running => Err(ToolError::new(
                self.status_of(&tab),
                "use a shell of another name, or stop this one with shell_stop",
            )),
            None if self.tabs().len() == MAX_SHELLS => Err(ToolError::new(
                format!("{MAX_SHELLS} shells are open, which is the most:\n{}", self.summary()),
                "use one whose command has ended, or stop one with shell_stop and use that",
            )),
            _ => Ok(()),
        }
    }

    fn open(&self, name: &str) -> Result<Arc<Tab>, ToolError> {
        self.check_room(name)?;
        Ok(self.find(name).unwrap_or_else(|| {
            let tab = Arc::new(Tab {
                name: name.trim().to_owned(),
                console: Console::new(self.changed.clone()),
                read: AtomicU64::new(0),
                cover: Arc::default(),
            });
            self.tabs.lock().unwrap().push(Arc::clone(&tab));
            tab
        }))
    }

    /// A line for each shell.
    fn summary(&self) -> String {
        let lines: Vec<_> = self.list().iter().map(ToString::to_string).collect();
        if lines.is_empty() { "No shell is open.".into() } else { lines.join("\n") }
    }

    /// Has what earlier requests left running recorded as part of this one.
    pub(crate) async fn cover(&self, ticket: &Ticket<'_>) -> Result<(), Problem> {
        for tab in self.tabs() {
            let watch = ticket.watch(Author::Model).await?;
            if tab.console.is_active() && !ticket.toolkit.sandbox().level.observes_writes() {
                watch.witness()(Touch::Unknown);
            }
            tab.follow(watch, false);
        }
        Ok(())
    }

    /// Stops each shell whose latest command this request began.
    pub(crate) async fn stop_this_requests(&self) {
        for tab in self.tabs() {
            if tab.cover.lock().unwrap().is_own {
                tab.console.stop().await;
            }
        }
    }

    pub(crate) fn uncover(&self) {
        for tab in self.tabs() {
            let cover = std::mem::take(&mut *tab.cover.lock().unwrap());
            drop(cover);
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.tabs.lock().unwrap().clear();
        self.0.changed.send_replace(());
    }
}

impl Tab {
    fn is_called(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.trim())
    }

    fn follow(&self, watch: Watch, is_own: bool) {
        let cover = Cover { witness: Some(watch.witness()), watch: Some(watch), is_own };
        // Ending a watch reads files, which no command should have to wait for.
        let earlier = std::mem::replace(&mut *self.cover.lock().unwrap(), cover);
        drop(earlier);
    }

    /// Tells whichever request is under way.
    fn witness(&self) -> Witness {
        let cover = Arc::clone(&self.cover);
        Arc::new(move |touch| {
            let current = cover.lock().unwrap().witness.clone();
            current.inspect(|witness| witness(touch));
        })
    }

    /// Once nothing runs, a later change to the same files is the user's.
    fn settle(&self) -> smidge_workspace::Result<()> {
        let watch = self.cover.lock().unwrap().watch.take_if(|_| !self.console.is_active());
        watch.map_or(Ok(()), Watch::finish)
    }
}

impl fmt::Display for ShellStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Status { command, phase, elapsed, has_background, .. } = &self.status;
        write!(f, "shell {}: `{:.80}` ", self.name, command.lines().next().unwrap_or_default())?;
        match phase {
            Phase::Running => write!(f, "is still running, after {} s", elapsed.as_secs()),
            Phase::Exited(0) if *has_background => write!(f, "is running in the background"),
            Phase::Exited(status) => write!(f, "ended with exit status {status}"),
            Phase::Stopped => write!(f, "was stopped"),
        }
    }
}
