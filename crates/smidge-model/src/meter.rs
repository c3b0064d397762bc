//! Counts a task's tokens, and turns its deltas into progress events.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use smidge_protocol::{Activity, Busy, Event, Events, Occupation, Problem, Reply, Usage};

use crate::{Delta, Finish, Model, Request, Samples};

const REPORT_EVERY: Duration = Duration::from_millis(500);
/// A batch's tokens come in bursts, so a shorter time says nothing of the speed.
const SHORTEST_TIMING: Duration = Duration::from_millis(200);

/// Cheap to clone; all clones count together.
#[derive(Clone)]
pub struct Meter {
    events: Events,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    usage: Usage,
    /// When output last came, unless a request or the reading of a prompt has begun since.
    last_output: Option<Instant>,
    /// The output that followed other output, and how long it took.
    timed: (usize, Duration),
    reported: Option<Instant>,
    /// What has been shown of a reply that has not ended.
    unfinished: String,
}

impl State {
    /// Gives the tokens a second over all requests so far, when it is time to report them.
    fn time(&mut self, tokens: usize, now: Instant) -> Option<f64> {
        let last = self.last_output.replace(now)?;
        self.timed = (self.timed.0 + tokens, self.timed.1 + (now - last));
        let is_due = self.reported.is_none_or(|reported| now - reported >= REPORT_EVERY);
        (is_due && self.timed.1 >= SHORTEST_TIMING).then(|| {
            self.reported = Some(now);
            self.timed.0 as f64 / self.timed.1.as_secs_f64()
        })
    }
}

/// The one reply to a request.
#[derive(Debug, Clone, Default)]
pub struct Response {
    pub reply: Reply,
    pub finish: Finish,
    pub usage: Usage,
}

impl Meter {
    pub fn new(events: Events) -> Self {
        Self { events, state: Arc::default() }
    }

    pub fn usage(&self) -> Usage {
        self.state.lock().unwrap().usage
    }

    /// What was shown of the latest reply, if it was cut short.
    pub fn unfinished_reply(&self) -> String {
        self.state.lock().unwrap().unfinished.clone()
    }

    /// To be held for as long as a request runs.
    pub fn busy(&self) -> Busy {
        self.state.lock().unwrap().last_output = None;
        self.events.busy(Occupation::Model)
    }

    pub fn record(&self, delta: &Delta) {
        match delta {
            Delta::Reading { done, total } if *total > 0 => {
                self.state.lock().unwrap().last_output = None;
                self.events.progress(Activity::Reading, "the prompt", *done as u64, *total as u64);
            }
            Delta::Usage(usage) => self.count(*usage),
            Delta::Notice(text) => self.events.notice(text),
            _ => {}
        }
    }

    /// Samples one reply, and shows its thinking and text as they come.
    pub async fn ask(&self, model: &Arc<dyn Model>, request: Request) -> Result<Response, Problem> {
        let shows_text = !matches!(request.constraint, crate::Constraint::Choice(_));
        let _busy = self.busy();
        let mut samples = Samples::start(model, request);
        let mut response = Response::default();
        while let Some(delta) = samples.try_next().await? {
            self.record(&delta);
            match delta {
                Delta::Thinking(text) => self.events.send(Event::Thinking { text }),
                Delta::Text { text, .. } if shows_text && !text.is_empty() => {
                    self.state.lock().unwrap().unfinished += &text;
                    self.events.send(Event::Text { text })
                }
                Delta::Done { reply, finish, .. } => {
                    self.state.lock().unwrap().unfinished.clear();
                    (response.reply, response.finish) = (reply, finish)
                }
                Delta::Usage(usage) => response.usage += usage,
                Delta::Restarted => {
                    response.usage = Usage::default();
                    self.state.lock().unwrap().unfinished.clear();
                    self.events.send(Event::Retracted);
                }
                _ => {}
            }
        }
        Ok(response)
    }

    fn count(&self, usage: Usage) {
        self.events.send(Event::Spent(usage));
        let mut state = self.state.lock().unwrap();
        state.usage += usage;
        if usage.output_tokens == 0 {
            return;
        }
        let tokens = state.usage.output_tokens;
        if let Some(per_second) = state.time(usage.output_tokens, Instant::now()) {
            drop(state);
            self.events.send(Event::Generating { tokens, per_second });
        }
    }
}

#[test]
fn short_stretches_add_up_to_a_speed_without_the_waits_between_them() {
    let (mut state, start) = (State::default(), Instant::now());
    let at = |milliseconds| start + Duration::from_millis(milliseconds);
    assert_eq!([state.time(16, at(0)), state.time(16, at(125))], [None, None]);
    state.last_output = None;
    assert_eq!([state.time(16, at(9000)), state.time(16, at(9125))], [None, Some(128.0)]);
}
