//! Sub-agents: each answers one question in a fresh context, and can only read.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use smidge_guided::{Context, Finding, Guide};
use smidge_model::{BYTES_PER_TOKEN, Capabilities, Meter, Model, Request, Sink};
use smidge_protocol::{Message, Mode, Problem, Usage};
use smidge_tools::Reader;

use crate::conversation::Conversation;
use crate::{PROMPTS, mended};

const AT_ONCE: usize = 4;
const MAX_TURNS: usize = 8;
const MAX_CALLS_PER_TURN: usize = 4;
/// The parent compacts before it fills three quarters of the window, so this fits beside it.
const WINDOW_SHARE: usize = 4;
const MIN_CONTEXT_TOKENS: usize = 2048;
const REPLY_TOKENS: usize = 400;
const MIN_RESULT_TOKENS: usize = 100;

/// The answer to each question, and what all of them cost.
pub(crate) async fn investigate(
    model: Arc<dyn Model>,
    mode: Mode,
    questions: &[String],
    reader: &Reader<'_>,
) -> (Vec<Result<String, Problem>>, Usage) {
    let (ticket, capabilities) = (reader.ticket(), model.capabilities().clone());
    // Several replies at once would be a jumble.
    let meter = Meter::new(ticket.events().without_text());
    let agent = SubAgent { model: Arc::new(Aside(model)), meter, reader, mode };
    // Tool loops come back to their prompts, so each needs a place in the cache beside the parent's.
    let places = capabilities.conversations.filter(|_| mode == Mode::Tools);
    let at_once = places.map_or(AT_ONCE, |places| places.saturating_sub(1).clamp(1, AT_ONCE));
    let work: Vec<_> = questions.iter().map(|question| agent.answer(question)).collect();
    let answers = stream::iter(work).buffered(at_once).collect().await;
    (answers, agent.meter.usage())
}

struct SubAgent<'a> {
    model: Arc<dyn Model>,
    meter: Meter,
    reader: &'a Reader<'a>,
    mode: Mode,
}

impl SubAgent<'_> {
    async fn answer(&self, question: &str) -> Result<String, Problem> {
        let unanswered =
            |cause| Problem::task(cause, "ask in other words, or read the code yourself");
        if self.mode == Mode::Tools {
            let answer = self.by_tools(question).await?;
            return answer.ok_or_else(|| unanswered("the sub-agent came to no answer"));
        }
        let guide = Guide {
            ticket: self.reader.ticket(),
            model: Arc::clone(&self.model),
            meter: self.meter.clone(),
            max_requests: 1,
            deadline: None,
            thinking_tokens: 0,
            temperature: self.reader.ticket().toolkit().settings().temperature,
            iterations: &AtomicUsize::new(0),
            context: &Context::default(),
        };
        match guide.answer(question).await? {
            Finding::Done { summary, .. } => Ok(summary),
            Finding::GaveUp(reason) | Finding::Stuck(reason) => {
                Err(unanswered(reason.trim_end_matches('.')))
            }
        }
    }

    /// A tool loop that ends, in place of a compaction, when its share of the window is full.
    async fn by_tools(&self, question: &str) -> Result<Option<String>, Problem> {
        let (ticket, window) = (self.reader.ticket(), self.model.capabilities().window);
        let (tools, settings) = (self.reader.tools(), ticket.toolkit().settings());
        let context = (window / WINDOW_SHARE).max(MIN_CONTEXT_TOKENS).min(window);
        let mut conversation = Conversation::default();
        conversation.push(Message::system(PROMPTS.fill("sub_agent", &[])))?;
        conversation.push(Message::user(question))?;
        let room = |conversation: &Conversation| {
            context.saturating_sub(conversation.tokens(&tools) + REPLY_TOKENS)
        };
        for turn in 1.. {
            let is_last =
                turn > MAX_TURNS.min(settings.max_turns) || room(&conversation) < MIN_RESULT_TOKENS;
            if is_last {
                conversation.note(&PROMPTS.fill("answer_now", &[]))?;
            }
            let request = Request {
                tools: tools.clone(),
                max_tokens: REPLY_TOKENS,
                temperature: settings.temperature,
                ..Request::new(conversation.prompt())
            };
            let response = self.meter.ask(&self.model, request).await?;
            conversation.calibrate(&tools, response.usage.prompt_tokens);
            let mut reply = response.reply;
            if reply.calls.is_empty() {
                return Ok(Some(reply.text.trim().to_owned()).filter(|text| !text.is_empty()));
            }
            if is_last || ticket.is_unattended() {
                break;
            }
            conversation.number_calls(&mut reply.calls);
            conversation.push(Message::Assistant(reply.clone()))?;
            for (number, call) in reply.calls.into_iter().enumerate() {
                let tokens = room(&conversation).min(context / 5);
                let output = if number < MAX_CALLS_PER_TURN && tokens >= MIN_RESULT_TOKENS {
                    let call = mended(ticket.toolkit().registry(), call.clone());
                    self.reader.call(call, tokens * BYTES_PER_TOKEN).await
                } else {
                    "Not run: there is no room for its result.".to_owned()
                };
                conversation.push(Message::Tool { id: call.id, tool: call.tool, output })?;
            }
        }
        Ok(None)
    }
}

/// A model whose every request gives way to the parent's conversation.
struct Aside(Arc<dyn Model>);

#[async_trait]
impl Model for Aside {
    fn capabilities(&self) -> &Capabilities {
        self.0.capabilities()
    }

    async fn sample(&self, request: Request, sink: &Sink) -> Result<(), Problem> {
        self.0.sample(Request { is_aside: true, ..request }, sink).await
    }
}
