//! Work that goes on while its caller does something else.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::Stream;
use smidge_protocol::Problem;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

/// What a task of its own sends, and then its error if it fails. Dropping it stops the task.
pub struct Background<T> {
    items: mpsc::UnboundedReceiver<Result<T, Problem>>,
    task: JoinHandle<()>,
}

/// How a [`Background`] task passes on what it has.
#[derive(Clone)]
pub struct Sender<T>(mpsc::UnboundedSender<Result<T, Problem>>);

impl<T: Send + 'static> Background<T> {
    pub fn start<Work>(work: impl FnOnce(Sender<T>) -> Work) -> Self
    where
        Work: Future<Output = Result<(), Problem>> + Send + 'static,
    {
        let (sender, items) = mpsc::unbounded_channel();
        let work = work(Sender(sender.clone()));
        let task = tokio::spawn(async move {
            if let Err(problem) = work.await {
                drop(sender.send(Err(problem)));
            }
        });
        Self { items, task }
    }
}

impl<T> Sender<T> {
    pub fn send(&self, item: T) {
        drop(self.0.send(Ok(item)));
    }
}

impl<T> Stream for Background<T> {
    type Item = Result<T, Problem>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.items.poll_recv(cx)
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
