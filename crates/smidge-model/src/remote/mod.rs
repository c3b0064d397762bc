//! Models behind an HTTP API.
//!
//! [`Remote`] does what all of them need: it prepares the history, streams, retries, and changes a
//! request that the server refuses. An [`Api`] only writes bodies and reads frames.

pub(crate) mod anthropic;
pub(crate) mod chat;
pub(crate) mod cohere;
mod concessions;
mod failure;
pub(crate) mod gemini;
mod history;
mod images;
pub(crate) mod json;
pub(crate) mod ollama;
mod openai;
mod replies;
pub(crate) mod responses;
mod server;
pub(crate) mod service;
mod survey;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures_util::StreamExt;
use serde_json::{Value, json};
use smidge_protocol::{Problem, Usage};

use crate::{Capabilities, Infill, Model, Request, Sink, estimate_tokens, infill};
use concessions::Concessions;
use failure::{Failure, Kind};
use json::Lenient;
use replies::Replies;
use server::{Framing, Server};

/// The most texts that every service embeds in one request.
const EMBEDDING_BATCH: usize = 64;
/// No server cuts a prompt to fewer tokens. A smaller count is more likely a wrong count.
const SMALLEST_CUT: usize = 1000;
/// The window that a server is asked to load a model with, unless the user names one. Their own
/// default of 4,096 is too small to work in, and the trained length too large for most machines.
const WORKING_WINDOW: usize = 16_384;
/// Room for a model that thinks even when it is not asked to.
const UNASKED_THINKING: usize = 2048;
/// The frame that closes some streams. A reader gets it as a JSON string.
const DONE: &str = "[DONE]";

trait Api: Send + Sync {
    fn chat(&self, request: &Request) -> Exchange;

    /// The API's own way to complete at a cursor.
    fn infill(&self, _infill: &Infill) -> Option<Exchange> {
        None
    }

    fn embed(&self, _texts: &[String]) -> Option<Embedding> {
        None
    }

    /// Where `{"content": text}` is answered with `{"tokens": [...]}`.
    fn tokenizer_route(&self) -> Option<&'static str> {
        None
    }

    /// Which call ids may stand in the history.
    fn id_rule(&self) -> fn(&str) -> bool {
        history::is_plain_id
    }
}

type Reader = fn(&Value, &mut Replies) -> Result<(), Failure>;

/// A streamed request, and the way to read its answer.
struct Exchange {
    route: String,
    body: Value,
    read: Reader,
    framing: Framing,
    /// Each piece is one token, so they can be counted before the server's total arrives.
    by_token: bool,
    /// What the reply's reasoning will be tied to. It is kept in the native reply.
    binding: Option<String>,
}

impl Exchange {
    fn new(route: impl Into<String>, body: Value, read: Reader) -> Self {
        let body = json::without_blanks(body);
        Self {
            route: route.into(),
            body,
            read,
            framing: Framing::Events,
            by_token: false,
            binding: None,
        }
    }
}

struct Embedding {
    route: String,
    body: Value,
    /// Finds the vectors in the answer, in the order of the texts.
    vectors: fn(&Value) -> Vec<&Value>,
}

pub(crate) struct Remote {
    server: Server,
    api: Box<dyn Api>,
    capabilities: Capabilities,
    /// Marks the native replies that this model can read.
    owner: String,
    concessions: Mutex<Concessions>,
    doubted_count: AtomicBool,
}

impl Remote {
    fn new(server: Server, api: impl Api + 'static, capabilities: Capabilities) -> Self {
        Self {
            owner: format!("{} {} {}", server.service.name, server.shown(), capabilities.name),
            server,
            api: Box::new(api),
            capabilities,
            concessions: Mutex::default(),
            doubted_count: AtomicBool::new(false),
        }
    }

    /// Says whether the server can be given tools. If not, they are described in the prompt.
    fn with_tools(mut self, native: bool) -> Self {
        self.capabilities.drives_tools &= native;
        self.concessions.get_mut().unwrap().tools_as_text = !native;
        self
    }

    /// Takes the server's word on whether the model sees, if it gave one.
    fn with_sight(mut self, sees: Option<bool>) -> Self {
        self.capabilities.sees &= sees != Some(false);
        self
    }

    fn taking_turns(mut self) -> Self {
        self.concessions.get_mut().unwrap().takes_turns = true;
        self
    }

    fn with_output_cap(mut self, cap: Option<usize>) -> Self {
        self.concessions.get_mut().unwrap().output_cap = cap;
        self
    }

    /// Makes one attempt, and succeeds if every reply that is still wanted came to its end.
    async fn stream(&self, exchange: &Exchange, replies: &mut Replies<'_>) -> Result<(), Failure> {
        let post = self.server.post(&exchange.route, &exchange.body);
        let mut frames = server::frames(post, exchange.framing).await?;
        if let Some(binding) = &exchange.binding {
            replies.native(0)["binding"] = binding.as_str().into();
        }
        let mut cut_short = Failure::new(Kind::Passing, "broke off its reply before the end");
        while replies.wants_more() {
            let frame = match self.server.endpoint.timeout.filter(|_| replies.pieces() > 0) {
                None => frames.next().await,
                Some(limit) => {
                    tokio::time::timeout(limit, frames.next()).await.unwrap_or_else(|_| {
                        Some(Err(Failure::new(Kind::Passing, format!("fell silent for {limit:?}"))))
                    })
                }
            };
            match frame {
                None => break,
                Some(Ok(frame)) => read_frame(frame.trim(), exchange, replies)?,
                Some(Err(failure)) => {
                    cut_short = failure;
                    break;
                }
            }
        }
        if replies.is_complete() { Ok(()) } else { Err(cut_short) }
    }

    /// Waits for the next attempt, or gives up.
    async fn back_off(
        &self,
        failure: &Failure,
        retried: &mut u32,
        replies: &mut Replies<'_>,
    ) -> Result<(), Problem> {
        let wait = self.server.pause(failure, *retried)?;
        *retried += 1;
        replies.notice_of_wait(format!(
            "{}; retry {retried} of {} in {:.1} s",
            self.server.explain(failure).cause,
            self.server.endpoint.retries,
            wait.as_secs_f64(),
        ));
        tokio::time::sleep(wait).await;
        Ok(())
    }

    /// Fails if the server read far less than it was sent.
    fn check_prompt_size(&self, request: &Request, replies: &Replies) -> Result<(), Failure> {
        let (read, sent) = (replies.prompt_tokens(), history::fewest_tokens(&request.messages));
        if read == 0 || sent < SMALLEST_CUT || read >= sent * 3 / 4 {
            return Ok(());
        }
        let finding = format!("read only {read} tokens of a prompt of over {sent}");
        if read >= SMALLEST_CUT {
            return Err(Failure::new(
                Kind::Overflow,
                format!("{finding}: it truncated the prompt"),
            ));
        }
        if !self.doubted_count.swap(true, Ordering::Relaxed) {
            let server = self.server.shown();
            replies.notice(format!("{server} says it {finding}: it miscounts, or truncated it"));
        }
        Ok(())
    }
}

fn read_frame(frame: &str, exchange: &Exchange, replies: &mut Replies) -> Result<(), Failure> {
    match frame {
        "" => {}
        DONE => {
            (exchange.read)(&DONE.into(), replies)?;
            replies.end();
        }
        _ => {
            let frame: Value =
                serde_json::from_str(frame).map_err(|error| Failure::broken(&error))?;
            if !frame["error"].is_null() {
                return Err(Failure::in_stream(&frame["error"]));
            }
            (exchange.read)(&frame, replies)?;
            if exchange.by_token {
                replies.usage(Usage::output(replies.pieces()));
            }
        }
    }
    Ok(())
}

#[async_trait]
impl Model for Remote {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    async fn sample(&self, mut request: Request, sink: &Sink) -> Result<(), Problem> {
        history::normalise(&mut request.messages, &self.owner, self.api.id_rule());
        let mut concessions = self.concessions.lock().unwrap().clone();
        let mut replies = Replies::new(&request, sink, &self.owner);
        let mut retried = 0;
        while replies.len() > 0 {
            let mut sent = Request { candidates: replies.len(), ..request.clone() };
            concessions.change_request(&mut sent);
            let mut exchange = self.api.chat(&sent);
            concessions.change_body(&mut exchange.body);

            let streamed = self.stream(&exchange, &mut replies).await;
            let failure = match streamed.and_then(|()| self.check_prompt_size(&sent, &replies)) {
                Ok(()) => {
                    let emptiness = replies.emptiness();
                    if emptiness.is_none() {
                        self.concessions.lock().unwrap().learn(&concessions, &request);
                    }
                    emptiness.filter(|empty| empty.kind != Kind::Tools || !sent.tools.is_empty())
                }
                Err(failure) => Some(failure),
            };
            match failure {
                Some(failure) if request.image.is_some() && failure.is_about_images() => {
                    let hint = crate::NAME_ONE_THAT_SEES.into();
                    return Err(Problem { hint, ..self.server.explain(&failure) });
                }
                Some(failure) if concessions.concede(&failure, &sent, &exchange.body) => {
                    let cause = self.server.explain(&failure).cause;
                    replies.notice(format!("{cause}; trying a changed request"));
                }
                Some(failure) if failure.kind != Kind::Overthought => {
                    self.back_off(&failure, &mut retried, &mut replies).await?;
                }
                _ => replies.deliver_all(),
            }
            replies.restart();
        }
        Ok(())
    }

    async fn infill(&self, infill: Infill, sink: &Sink) -> Result<(), Problem> {
        let Some(exchange) = self.api.infill(&infill) else {
            return infill::by_chat(self, infill, sink).await;
        };
        let request = Request::new(Vec::new());
        let mut replies = Replies::new(&request, sink, &self.owner);
        let mut retried = 0;
        while let Err(failure) = self.stream(&exchange, &mut replies).await {
            self.back_off(&failure, &mut retried, &mut replies).await?;
            replies.restart();
        }
        replies.deliver_all();
        Ok(())
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Problem> {
        let mut all = Vec::with_capacity(texts.len());
        for batch in texts.chunks(EMBEDDING_BATCH) {
            let embedding = self.api.embed(batch).ok_or_else(|| crate::no_embeddings(self))?;
            let answer = self.server.ask(&embedding.route, &embedding.body).await?;
            let numbers = |vector: &Value| -> Option<Vec<f32>> {
                vector.as_array()?.iter().map(|number| Some(number.as_f64()? as f32)).collect()
            };
            let vectors: Vec<_> =
                (embedding.vectors)(&answer).into_iter().filter_map(numbers).collect();
            if vectors.len() != batch.len() {
                return Err(crate::no_embeddings(self));
            }
            all.extend(vectors);
        }
        Ok(all)
    }

    async fn count(&self, text: &str) -> Result<usize, Problem> {
        let Some(route) = self.api.tokenizer_route() else { return Ok(estimate_tokens(text)) };
        let body = json!({ "model": self.capabilities.name, "content": text });
        Ok(self.server.ask(route, &body).await?["tokens"].items().len())
    }
}

/// The nearest level to a thinking budget, for services that take no number.
fn effort(thinking_tokens: usize) -> &'static str {
    match thinking_tokens {
        ..=2048 => "low",
        2049..=8192 => "medium",
        _ => "high",
    }
}
