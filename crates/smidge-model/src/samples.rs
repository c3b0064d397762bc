//! The two ends of a running request: the provider's [`Sink`] and the caller's [`Samples`].

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::Stream;
use serde::{Deserialize, Serialize};
use smidge_protocol::{Problem, Reply, Usage};
use tokio_util::sync::CancellationToken;

use crate::{Background, Capabilities, Doubt, Infill, Model, Request, adapter};

#[derive(Debug, Clone, PartialEq)]
pub enum Delta {
    /// Progress through the part of the prompt that was not cached, in tokens.
    Reading {
        done: usize,
        total: usize,
    },
    /// Tokens used since the previous such delta.
    Usage(Usage),
    Thinking(String),
    Doubt(Doubt),
    /// Something the user should know, such as why there is a wait.
    Notice(String),
    /// The backend died and starts the unfinished candidates again: their text so far is void.
    Restarted,
    Text {
        candidate: usize,
        text: String,
    },
    /// A cancelled candidate may end without this.
    Done {
        candidate: usize,
        reply: Reply,
        finish: Finish,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    #[default]
    Stop,
    /// The budget or the window ran out, so the reply is incomplete.
    Length,
}

/// Where a provider sends its deltas, and learns of cancelled candidates.
pub struct Sink {
    send: Box<dyn Fn(Delta) + Send + Sync>,
    cancelled: Vec<CancellationToken>,
}

impl Sink {
    pub(crate) fn new(
        cancelled: &[CancellationToken],
        send: impl Fn(Delta) + Send + Sync + 'static,
    ) -> Self {
        Self { send: Box::new(send), cancelled: cancelled.to_vec() }
    }

    pub fn send(&self, delta: Delta) {
        (self.send)(delta);
    }

    pub fn is_cancelled(&self, candidate: usize) -> bool {
        self.cancelled[candidate].is_cancelled()
    }

    /// Completes once the caller has lost interest in `candidate`.
    pub async fn cancelled(&self, candidate: usize) {
        self.cancelled[candidate].cancelled().await;
    }
}

/// The deltas of a running request. Dropping it stops the model.
pub struct Samples {
    deltas: Background<Delta>,
    cancelled: Vec<CancellationToken>,
}

impl Samples {
    pub fn start(model: &Arc<dyn Model>, request: Request) -> Self {
        Self::spawn(model, request.candidates, |model, cancelled, send| async move {
            adapter::sample(&*model, request, &cancelled, move |delta| send(delta)).await
        })
    }

    pub fn infill(model: &Arc<dyn Model>, infill: Infill) -> Self {
        Self::spawn(model, 1, |model, cancelled, send| async move {
            model.infill(infill, &Sink::new(&cancelled, move |delta| send(delta))).await
        })
    }

    pub fn review(model: &Arc<dyn Model>, request: Request, text: String) -> Self {
        Self::spawn(model, 1, |model, cancelled, send| async move {
            model.review(request, text, &Sink::new(&cancelled, move |delta| send(delta))).await
        })
    }

    fn spawn<Work>(
        model: &Arc<dyn Model>,
        candidates: usize,
        work: impl FnOnce(Arc<dyn Model>, Vec<CancellationToken>, Forward) -> Work,
    ) -> Self
    where
        Work: Future<Output = Result<(), Problem>> + Send + 'static,
    {
        let cancelled: Vec<_> = (0..candidates).map(|_| CancellationToken::new()).collect();
        let Capabilities { speed, host, .. } = model.capabilities();
        let stopwatch = host.is_none().then(|| Mutex::new(speed.start(candidates)));
        let deltas = Background::start(|sender| {
            let forward = move |delta| {
                if let Some(stopwatch) = &stopwatch {
                    stopwatch.lock().unwrap().observe(&delta, Instant::now());
                }
                sender.send(delta);
            };
            work(Arc::clone(model), cancelled.clone(), Arc::new(forward))
        });
        Self { deltas, cancelled }
    }

    /// Stops one candidate. Deltas that were already on their way still arrive.
    pub fn cancel(&self, candidate: usize) {
        self.cancelled[candidate].cancel();
    }
}

impl Stream for Samples {
    type Item = Result<Delta, Problem>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Pin::new(&mut self.deltas).poll_next(cx)
    }
}

type Forward = Arc<dyn Fn(Delta) + Send + Sync>;
