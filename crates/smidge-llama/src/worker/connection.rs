//! One client of the worker.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

use llama_cpp_2::model::LlamaModel;
use smidge_protocol::Problem;

use super::embedding::Texts;
use super::eyes::Eyes;
use super::inbox::Work;
use super::snapshots::Conversation;
use super::task::{Cancellations, Task, tokenise};
use crate::wire::{self, Description, Order, Report, Sight};

pub(super) struct Service {
    pub model: &'static LlamaModel,
    pub description: Description,
    pub queue: Queue,
    pub eyes: Arc<Mutex<Eyes>>,
}

/// Where work goes, which depends on the kind of model.
pub(super) enum Queue {
    Generation(Sender<Work>),
    Embedding(Sender<Texts>),
}

impl Service {
    /// Answers a client until it hangs up, which cancels its work, or until it says `stop`.
    pub(super) fn attend(
        &self,
        stream: &UnixStream,
        stop: impl Fn(),
        is_only_client: impl Fn() -> bool,
    ) {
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
                match (order, &self.queue) {
                    (Order::Describe, _) => answer(Report::Described(self.description.clone())),
                    (Order::Count(text), _) => {
                        answer(Report::Counted(tokenise(self.model, &text).len()))
                    }
                    (Order::Generate(mut job), Queue::Generation(tasks)) => {
                        let sight = job.sight.take();
                        match Task::new(self.model, self.description.window, job, reports.clone()) {
                            Ok(task) => {
                                cancelled = task.cancelled.clone();
                                drop(tasks.send(self.work_for(task, sight)));
                            }
                            Err(problem) => answer(Report::Failed(problem)),
                        }
                    }
                    (Order::Keep { session, pieces }, Queue::Generation(work)) => {
                        drop(
                            work.send(Work::Keep(Conversation { session: session.into(), pieces })),
                        );
                        answer(Report::Finished);
                    }
                    (Order::KeepOpening { model, name, pieces }, Queue::Generation(work)) => {
                        let opening = Conversation { session: model.into(), pieces };
                        drop(work.send(Work::KeepOpening(name, opening)));
                        answer(Report::Finished);
                    }
                    (Order::Embed(texts), Queue::Embedding(queue)) => {
                        drop(queue.send(Texts { texts, reports: reports.clone() }))
                    }
                    (
                        Order::Generate(_)
                        | Order::Keep { .. }
                        | Order::KeepOpening { .. }
                        | Order::Embed(_),
                        _,
                    ) => answer(Report::Failed(Problem::usage(
                        "a loaded model gives either text or embeddings",
                        "name the embedding model in [roles.embed]",
                    ))),
                    (Order::Cancel { candidate }, _) => cancelled.cancel(candidate),
                    (Order::StopIfIdle, _) if !is_only_client() => answer(Report::Finished),
                    (Order::Stop | Order::StopIfIdle, _) => stop(),
                }
            }
            cancelled.cancel_all();
            drop(reports);
        });
    }

    fn work_for(&self, task: Task, sight: Option<Sight>) -> Work {
        let Some(sight) = sight else { return Work::Task(task.into()) };
        let eyes = Arc::clone(&self.eyes);
        Work::Errand(Box::new(move || eyes.lock().unwrap().answer(task, &sight)))
    }
}
