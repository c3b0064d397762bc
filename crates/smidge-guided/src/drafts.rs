//! Samples candidates for one unit, and stops each as soon as the unit has ended.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::{Stream, TryStreamExt};
use smidge_model::{BYTES_PER_TOKEN, Delta, Finish, Meter, Request, Samples};
use smidge_protocol::{Message, Problem, Verdict};
use smidge_workspace::Change;
use smidge_workspace::secrets::contains_marker;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::unit::{FENCE, Unit, until_fence};
use crate::{Guide, PROMPTS};

/// Varied enough that a batch holds few duplicates.
const TEMPERATURE: f32 = 0.8;
/// A candidate may be this much longer than half again the original.
const SPARE_TOKENS: usize = 128;

pub(crate) struct Draft {
    pub unit: Arc<Unit>,
    /// The unit's new text; `None` if the reply was cut off or does not hold the unit.
    pub text: Option<String>,
}

/// Sampling goes on in a task of its own while the caller tests what has come so far.
pub(crate) struct Drafts {
    finished: mpsc::UnboundedReceiver<Result<Draft, Problem>>,
    task: JoinHandle<()>,
}

impl Draft {
    /// The change that it makes, or why it is not worth trying.
    pub(crate) fn change(&self) -> Result<Change, Verdict> {
        let text = self.text.as_ref().filter(|text| !contains_marker(text.as_bytes()));
        let change = text.and_then(|text| self.unit.change(text)).ok_or(Verdict::Malformed)?;
        if essence(&change.after) == essence(&change.before) {
            Err(Verdict::Duplicate)
        } else {
            Ok(change)
        }
    }
}

/// A file without its blank lines and trailing spaces.
pub(crate) fn essence(content: &Option<Vec<u8>>) -> Vec<u8> {
    let lines = content
        .as_deref()
        .unwrap_or_default()
        .split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii_end);
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(&b'\n')
}

impl Guide<'_> {
    /// A request for a full batch of candidates for `unit`, all on the one prompt.
    pub(crate) fn draft_request(&self, unit: &Unit, question: &str, thinks: bool) -> Request {
        let capabilities = self.model.capabilities();
        let length = unit.range().len().saturating_sub(unit.opening().len()) / BYTES_PER_TOKEN;
        Request {
            prefill: self.bench.redact(&unit.prefill()),
            candidates: capabilities.width.max(2),
            // A model that takes no prefill has to write that, too.
            max_tokens: length * 3 / 2 + SPARE_TOKENS + if capabilities.prefill { 0 } else { 1024 },
            thinking_tokens: if thinks { self.thinking_tokens } else { 0 },
            temperature: self.temperature.or(capabilities.prefill.then_some(TEMPERATURE)),
            stop: vec![format!("\n{FENCE}")],
            ..Request::new(vec![
                Message::system(PROMPTS.fill("system", &[])),
                Message::user(self.bench.redact(question)),
            ])
        }
    }

    pub(crate) fn drafts(&self, unit: Arc<Unit>, request: Request) -> Drafts {
        let (prefill, count) = (request.prefill.clone(), request.candidates);
        let samples = Samples::start(&self.model, request);
        let (sender, finished) = mpsc::unbounded_channel();
        let meter = self.meter.clone();
        let task = tokio::spawn(async move {
            let send = |text| drop(sender.send(Ok(Draft { unit: Arc::clone(&unit), text })));
            if let Err(problem) = collect(samples, count, &unit, &prefill, &meter, send).await {
                drop(sender.send(Err(problem)));
            }
        });
        Drafts { finished, task }
    }
}

async fn collect(
    mut samples: Samples,
    count: usize,
    unit: &Unit,
    prefill: &str,
    meter: &Meter,
    send: impl Fn(Option<String>),
) -> Result<(), Problem> {
    let _busy = meter.busy();
    let opening = unit.opening();
    // Each candidate's text so far; `None` once it has been passed on.
    let mut open = vec![Some(String::new()); count];
    while let Some(delta) = samples.try_next().await? {
        meter.record(&delta);
        match delta {
            Delta::Restarted => open.iter_mut().flatten().for_each(String::clear),
            Delta::Text { candidate, text } => {
                let Some(so_far) = &mut open[candidate] else { continue };
                so_far.push_str(&text);
                if let Some(body) = so_far.strip_prefix(prefill)
                    && let Some(end) = unit.end_of_body(body)
                {
                    samples.cancel(candidate);
                    send(Some(format!("{opening}{}", &body[..end])));
                    open[candidate] = None;
                }
            }
            Delta::Done { candidate, reply, finish } if open[candidate].take().is_some() => {
                send(match reply.text.strip_prefix(prefill) {
                    _ if finish == Finish::Length => None,
                    Some(body) if unit.keeps_opening => {
                        Some(format!("{opening}{}", until_fence(body)))
                    }
                    _ => unit.find_in(&reply.text),
                })
            }
            _ => {}
        }
    }
    Ok(())
}

impl Stream for Drafts {
    type Item = Result<Draft, Problem>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.finished.poll_recv(cx)
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        self.task.abort();
    }
}
