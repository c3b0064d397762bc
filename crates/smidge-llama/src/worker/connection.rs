//! One client of the worker.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Sender};

use llama_cpp_2::model::LlamaModel;

use super::task::{Cancellations, Task, tokenise};
use crate::wire::{self, Description, Order, Report};

pub(super) struct Service {
    pub model: &'static LlamaModel,
    pub description: Description,
    pub tasks: Sender<Task>,
}

impl Service {
    /// Answers a client until it hangs up, which cancels its work, or until it says `stop`.
    pub(super) fn attend(&self, stream: &UnixStream, stop: impl Fn()) {
        let (reports, outbox) = mpsc::channel();
        std::thread::scope(|scope| {
            // On a thread of its own, so that a client that stops reading holds up no other.
            scope.spawn(move || {
                outbox.iter().try_for_each(|report| { stream }.write_all(&wire::encode(&report)))
            });

            let mut cancelled = Cancellations::default();
            let lines = BufReader::new(stream).lines().map_while(Result::ok);
            for order in lines.map_while(|line| serde_json::from_str(&line).ok()) {
                let answer = |report| drop(reports.send(report));
                match order {
                    Order::Describe => answer(Report::Described(self.description.clone())),
                    Order::Count(text) => {
                        answer(Report::Counted(tokenise(self.model, &text).len()))
                    }
                    Order::Generate(job) => {
                        match Task::new(self.model, self.description.window, job, reports.clone()) {
                            Ok(task) => {
                                cancelled = task.cancelled.clone();
                                drop(self.tasks.send(task));
                            }
                            Err(problem) => answer(Report::Failed(problem)),
                        }
                    }
                    Order::Cancel { candidate } => cancelled.cancel(candidate),
                    Order::Stop => stop(),
                }
            }
            cancelled.cancel_all();
            drop(reports);
        });
    }
}
