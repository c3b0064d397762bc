//! What reaches the scheduler from the clients. In the pauses between tasks, snapshots are saved.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::Failure;
use super::cache::Cache;
use super::snapshots::{Conversation, Snapshots};
use super::task::Task;

/// After a pause this long, the next request is more likely to wait for a person than for a tool.
const QUIET: Duration = Duration::from_secs(20);

pub(super) enum Work {
    Task(Box<Task>),
    /// Work that needs no cache. It has the cores to itself, so the tasks wait.
    Errand(Box<dyn FnOnce() + Send>),
    Keep(Conversation),
    KeepOpening(String, Conversation),
    Stop,
}

pub(super) struct Inbox {
    work: Receiver<Work>,
    snapshots: Snapshots,
    idle: Duration,
    pub is_stopped: bool,
}

impl Inbox {
    pub(super) fn new(work: Receiver<Work>, snapshots: Snapshots, idle: Duration) -> Self {
        Self { work, snapshots, idle, is_stopped: false }
    }

    /// The next task. `None` once the worker has been idle or was stopped, and all is saved.
    pub(super) fn wait(&mut self, cache: &mut Cache) -> Result<Option<Task>, Failure> {
        while !self.is_stopped {
            let is_saved = self.snapshots.are_saved();
            match self.work.recv_timeout(if is_saved { self.idle } else { QUIET.min(self.idle) }) {
                Ok(work) => {
                    if let Some(task) = self.take(work, cache, 0)? {
                        return Ok(Some(task));
                    }
                }
                Err(RecvTimeoutError::Timeout) if !is_saved => self.snapshots.save_next(cache)?,
                Err(_) => break,
            }
        }
        self.snapshots.save_all(cache)?;
        Ok(None)
    }

    /// The tasks that have come in the meantime, while candidates have `reserved` cells.
    pub(super) fn arrived(
        &mut self,
        cache: &mut Cache,
        reserved: usize,
    ) -> Result<Vec<Task>, Failure> {
        let mut tasks = Vec::new();
        while let Ok(work) = self.work.try_recv() {
            tasks.extend(self.take(work, cache, reserved)?);
        }
        Ok(tasks)
    }

    fn take(
        &mut self,
        work: Work,
        cache: &mut Cache,
        reserved: usize,
    ) -> Result<Option<Task>, Failure> {
        match work {
            Work::Task(task) => {
                self.snapshots.restore(&task.prompt, cache, reserved)?;
                return Ok(Some(*task));
            }
            Work::Errand(errand) => errand(),
            Work::Keep(conversation) => self.snapshots.keep(conversation),
            Work::KeepOpening(name, opening) => {
                self.snapshots.save_opening(&name, opening, cache)?
            }
            Work::Stop => self.is_stopped = true,
        }
        Ok(None)
    }
}
