//! Samples candidates for one unit, and stops each as soon as the unit has ended.

use std::sync::Arc;

use futures_util::TryStreamExt;
use smidge_model::{BYTES_PER_TOKEN, Background, Delta, Finish, Meter, Request, Samples};
use smidge_protocol::{Message, Problem, TrialResult};
use smidge_workspace::Change;
use smidge_workspace::secrets::contains_marker;

use crate::imports::is_import;
use crate::unit::{FENCE, Unit, until_fence};
use crate::{Guide, PROMPTS};

/// Varied enough that a batch holds few duplicates.
const TEMPERATURE: f32 = 0.8;
/// A candidate may be this much longer than half again the original.
const SPARE_TOKENS: usize = 112;
/// Up to this length, a line such as `return False` may well come many times.
const SHORT_LINE: usize = 14;

pub(crate) struct Draft {
    pub unit: Arc<Unit>,
    /// The unit's new text; `None` if the reply was cut off or does not hold the unit.
    pub text: Option<String>,
    /// The imports that the reply has beside it.
    pub imports: Vec<String>,
}

impl Draft {
    /// The change that it makes, or why it is not worth trying.
    pub(crate) fn change(&self) -> Result<Change, TrialResult> {
        let text = self.text.as_ref().filter(|text| !contains_marker(text.as_bytes()));
        let change = text.and_then(|text| self.unit.change(text)).ok_or(TrialResult::Malformed)?;
        if essence(&change.after) == essence(&change.before) {
            Err(TrialResult::Duplicate)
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

/// `earlier`, and then `change`.
pub(crate) fn on_top_of(earlier: &[Change], change: Change) -> Vec<Change> {
    let mut changes = earlier.to_vec();
    match changes.iter_mut().find(|earlier| earlier.path == change.path) {
        Some(earlier) => earlier.after = change.after,
        None => changes.push(change),
    }
    changes
}

impl Guide<'_> {
    /// A request for a full batch of candidates for `unit`, all on the one prompt.
    pub(crate) fn draft_request(&self, unit: &Unit, question: &str, thinks: bool) -> Request {
        let capabilities = self.model.capabilities();
        let length = unit.range().len().saturating_sub(unit.opening().len()) / BYTES_PER_TOKEN;
        Request {
            prefill: self.ticket.redact(&unit.prefill()),
            candidates: self.batch_size(),
            // A model that takes no prefill has to write that, too.
            max_tokens: length * 3 / 2 + SPARE_TOKENS + if capabilities.prefill { 0 } else { 1024 },
            thinking_tokens: if thinks { self.thinking_tokens } else { 0 },
            temperature: self.temperature.or(capabilities.prefill.then_some(TEMPERATURE)),
            stop: vec![format!("\n{FENCE}")],
            ..Request::new(vec![
                Message::system(PROMPTS.fill("system", &[])),
                Message::user(self.ticket.redact(question)),
            ])
        }
    }

    pub(crate) fn drafts(&self, unit: Arc<Unit>, request: Request) -> Background<Draft> {
        let (prefill, count) = (request.prefill.clone(), request.candidates);
        let (samples, meter) = (Samples::start(&self.model, request), self.meter.clone());
        Background::start(move |sender| async move {
            let send = |text, reply: &str| {
                let imports = reply.lines().filter(|it| is_import(it)).map(String::from).collect();
                sender.send(Draft { unit: Arc::clone(&unit), text, imports })
            };
            collect(samples, count, &unit, &prefill, &meter, send).await
        })
    }
}

async fn collect(
    mut samples: Samples,
    count: usize,
    unit: &Unit,
    prefill: &str,
    meter: &Meter,
    send: impl Fn(Option<String>, &str),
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
                    && let Some(body) = unit.finished_body(body)
                {
                    samples.cancel(candidate);
                    send(Some(format!("{opening}{body}")), "");
                    open[candidate] = None;
                } else if unit.keeps_opening
                    && text.contains('\n')
                    && so_far.strip_prefix(prefill).is_some_and(|body| is_stuck(body, unit))
                {
                    samples.cancel(candidate);
                    send(None, "");
                    open[candidate] = None;
                }
            }
            Delta::Done { candidate, reply, finish } if open[candidate].take().is_some() => {
                let text = match reply.text.strip_prefix(prefill) {
                    _ if finish == Finish::Length => None,
                    Some(body) if unit.keeps_opening => {
                        Some(format!("{opening}{}", until_fence(body)))
                    }
                    _ => unit.find_in(&reply.text),
                };
                send(text, &reply.text)
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether a body has just written the same line for the third time, which the old one did not.
fn is_stuck(body: &str, unit: &Unit) -> bool {
    let mut lines = body.rsplit('\n').skip(1).map(str::trim);
    let Some(last) = lines.next().filter(|last| last.len() > SHORT_LINE) else { return false };
    lines.filter(|line| *line == last).count() >= 2 + unit.body().matches(last).count()
}
