//! The messages so far, mirrored in a session. Between compactions they are only appended to.

use std::path::PathBuf;

use smidge_model::estimate_tokens;
use smidge_protocol::{Message, Outcome, Plan, Problem, Reply, Stop, ToolCall, ToolSpec};
use smidge_session::{INTERRUPTED, Session, SharedSession};

use crate::{PROMPTS, Task};

/// Marks what smidge says in the user's place, so that compaction can tell it from their words.
pub const NOTE: &str = "[smidge] ";
/// What a chat template adds to each message, in tokens.
const MESSAGE_OVERHEAD: usize = 8;

#[derive(Default)]
pub(crate) struct Conversation {
    messages: Vec<Message>,
    session: Option<SharedSession>,
    id: String,
    /// Tokens that the model counted for each one that we estimated.
    calibration: Option<f64>,
    /// How many messages the last compaction left.
    compacted: usize,
    last_call_id: u64,
    request_is_open: bool,
    /// What the user has said since the latest request, while it ran.
    steerings: usize,
    /// The plan that waits for the user's word.
    plan: Option<Box<Plan>>,
    /// The latest request, unless it succeeded.
    unfinished: Option<Unfinished>,
    /// The user has asked for more than small talk, or may have.
    pub has_task: bool,
    /// A model's name, and the window that its server has named in a refusal.
    pub learned_window: Option<(String, usize)>,
}

/// What "try again" stands for.
pub(crate) struct Unfinished {
    pub task: Task,
    /// `None` while it runs, and if smidge was killed.
    stop: Option<Stop>,
}

impl Unfinished {
    /// It came to no end of its own.
    pub(crate) fn was_cut_short(&self) -> bool {
        matches!(self.stop, None | Some(Stop::Cancelled | Stop::Error | Stop::TimeLimit))
    }
}

impl Conversation {
    pub(crate) fn resume(shared: SharedSession) -> Self {
        let session = shared.lock();
        let (messages, requests) = (session.messages(), session.requests());
        let ids = messages.iter().flat_map(calls_of).filter_map(|call| call.id.parse::<u32>().ok());
        let failed =
            requests.iter().rev().take_while(|it| it.outcome.as_ref().is_none_or(|it| !it.success));
        let unfinished = failed.clone().next().map(|last| {
            let first_try = failed.take_while(|it| it.text == last.text).last();
            let resumes = first_try.and_then(|it| it.checkpoint.as_ref()?.parse().ok());
            let task = Task { test: last.test.clone(), resumes, ..Task::new(&last.text) };
            Unfinished { task, stop: last.outcome.as_ref().map(|it| it.stop) }
        });
        Self {
            unfinished,
            has_task: !messages.is_empty(),
            last_call_id: ids.max().unwrap_or(0).into(),
            plan: requests.into_iter().rev().find_map(|it| it.outcome).and_then(|it| it.plan),
            messages,
            id: session.id().to_owned(),
            session: Some(shared.clone()),
            ..Self::default()
        }
    }

    /// Empty without a session.
    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn file(&self) -> Option<PathBuf> {
        Some(self.session.as_ref()?.lock().path()?.to_owned())
    }

    pub(crate) fn request_is_open(&self) -> bool {
        self.request_is_open
    }

    pub(crate) fn drop_plan(&mut self) {
        self.plan = None;
    }

    pub(crate) fn plan(&self) -> Option<&Plan> {
        self.plan.as_deref()
    }

    pub(crate) fn unfinished(&self) -> Option<&Unfinished> {
        self.unfinished.as_ref()
    }

    pub(crate) fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The messages for a request. Some templates insist that the two sides take turns, so what
    /// the user and smidge said in a row is joined.
    pub(crate) fn prompt(&self) -> Vec<Message> {
        let mut joined: Vec<Message> = Vec::with_capacity(self.messages.len());
        for message in &self.messages {
            match (joined.last_mut(), message) {
                (Some(Message::User { text: earlier }), Message::User { text }) => {
                    earlier.extend(["\n\n", text])
                }
                _ => joined.push(message.clone()),
            }
        }
        joined
    }

    /// `task` has the words to store, and the model is `sent` more. `test` is the one that decides it.
    pub(crate) fn open_request(
        &mut self,
        mut task: Task,
        sent: &str,
        test: Option<&str>,
        checkpoint: u64,
    ) -> Result<(), Problem> {
        // Otherwise the two requests would read as one.
        if let Some(last) = self.unfinished.take_if(|it| it.was_cut_short()) {
            self.answer_open_calls()?;
            if !matches!(self.messages.last(), Some(Message::Assistant(_))) {
                let text = PROMPTS.fill("cut_short", &[]);
                self.push(Message::Assistant(Reply { text, ..Reply::default() }))?;
            }
            let prompt =
                if last.stop == Some(Stop::Cancelled) { "cancelled" } else { "broken_off" };
            self.note(&PROMPTS.fill(prompt, &[]))?;
        }
        self.messages.push(Message::user(sent));
        (self.request_is_open, self.steerings) = (true, 0);
        task.resumes.get_or_insert(checkpoint);
        let words = task.text.clone();
        self.unfinished = Some(Unfinished { task, stop: None });
        self.record(|session| {
            session.push_request(&words, sent, Some(&checkpoint.to_string()), test)
        })
    }

    pub(crate) fn steer(&mut self, words: String) -> Result<(), Problem> {
        self.steerings += 1;
        self.push(Message::user(words))
    }

    /// How many of the user's messages belong to the latest request.
    pub(crate) fn times_user_spoke(&self) -> usize {
        1 + self.steerings
    }

    /// Ends the open request, if any, with a result for every call that it left without one.
    pub(crate) fn close_request(&mut self, outcome: &Outcome) -> Result<(), Problem> {
        if !std::mem::take(&mut self.request_is_open) {
            return Ok(());
        }
        self.plan.clone_from(&outcome.plan);
        self.unfinished = self
            .unfinished
            .take()
            .filter(|_| !outcome.success)
            .map(|it| Unfinished { stop: Some(outcome.stop), ..it });
        self.answer_open_calls()?;
        self.record(|session| session.push_outcome(outcome.clone()))
    }

    fn answer_open_calls(&mut self) -> Result<(), Problem> {
        let answered = self
            .messages
            .iter()
            .rev()
            .take_while(|message| matches!(message, Message::Tool { .. }))
            .count();
        let calls =
            self.messages.iter().rev().nth(answered).map(calls_of).unwrap_or_default().to_vec();
        for ToolCall { id, tool, .. } in calls.into_iter().skip(answered) {
            self.push(Message::Tool { id, tool, output: INTERRUPTED.into() })?;
        }
        Ok(())
    }

    pub(crate) fn push(&mut self, message: Message) -> Result<(), Problem> {
        self.messages.push(message.clone());
        self.record(|session| session.push(message))
    }

    pub(crate) fn note(&mut self, text: &str) -> Result<(), Problem> {
        self.answer_open_calls()?;
        self.push(Message::user(format!("{NOTE}{text}")))
    }

    pub(crate) fn replace(&mut self, compacted: Vec<Message>) -> Result<(), Problem> {
        self.compacted = compacted.len();
        self.messages.clone_from(&compacted);
        self.record(|session| session.compact(compacted))
    }

    /// Goes back to `earlier`. The session still holds what came since, but the model is not shown it.
    pub(crate) fn restart(&mut self, earlier: Vec<Message>) -> Result<(), Problem> {
        self.replace(earlier)?;
        self.compacted = 0;
        Ok(())
    }

    pub(crate) fn number_calls(&mut self, calls: &mut [ToolCall]) {
        for call in calls.iter_mut().filter(|call| call.id.is_empty()) {
            self.last_call_id += 1;
            call.id = self.last_call_id.to_string();
        }
    }

    pub(crate) fn has_calls(&self) -> bool {
        self.messages.iter().any(|message| !calls_of(message).is_empty())
    }

    /// Whether the model has said anything since the last compaction.
    pub(crate) fn can_compact(&self) -> bool {
        self.messages[self.compacted..]
            .iter()
            .any(|message| matches!(message, Message::Assistant(_)))
    }

    pub(crate) fn tokens(&self, tools: &[ToolSpec]) -> usize {
        self.tokens_of(&self.messages, tools)
    }

    pub(crate) fn tokens_of(&self, messages: &[Message], tools: &[ToolSpec]) -> usize {
        (estimate(messages, tools) as f64 * self.calibration.unwrap_or(1.0)).ceil() as usize
    }

    /// Learns from the size that the model reported for the messages as they are now.
    pub(crate) fn calibrate(&mut self, tools: &[ToolSpec], prompt_tokens: usize) {
        // No tokenizer is this far from the estimate, so such a count is not of the whole prompt.
        let ratio = prompt_tokens as f64 / estimate(&self.messages, tools) as f64;
        if (0.4..=4.0).contains(&ratio) {
            self.calibration = Some(ratio);
        }
    }

    fn record(
        &mut self,
        write: impl FnOnce(&mut Session) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.session.as_ref().map_or(Ok(()), |session| write(&mut session.lock()))
    }
}

/// Whether `text` is the note that follows a cancelled request.
pub(crate) fn tells_of_cancelling(text: &str) -> bool {
    text.strip_prefix(NOTE).is_some_and(|note| note == PROMPTS.fill("cancelled", &[]))
}

/// The latest request that has a reply, and the last of what was replied.
pub(crate) fn last_exchange(messages: &[Message]) -> Option<(&str, &str)> {
    let mut backwards = messages.iter().rev();
    let reply = backwards.find_map(|message| match message {
        Message::Assistant(reply) => Some(&reply.text),
        _ => None,
    })?;
    let request = backwards.find_map(|message| match message {
        Message::User { text } if !text.starts_with(NOTE) => Some(text),
        _ => None,
    })?;
    Some((request, reply))
}

pub(crate) fn calls_of(message: &Message) -> &[ToolCall] {
    match message {
        Message::Assistant(reply) => &reply.calls,
        _ => &[],
    }
}

fn estimate(messages: &[Message], tools: &[ToolSpec]) -> usize {
    let message = |message: &Message| match message {
        Message::System { text } | Message::User { text } | Message::Tool { output: text, .. } => {
            estimate_tokens(text)
        }
        Message::Assistant(reply) => {
            let calls = reply
                .calls
                .iter()
                .map(|call| estimate_tokens(&call.args.to_string()) + 2 * MESSAGE_OVERHEAD);
            let thinking =
                if reply.native.is_some() { estimate_tokens(&reply.thinking) } else { 0 };
            estimate_tokens(&reply.text) + thinking + calls.sum::<usize>()
        }
    };
    let tools = tools.iter().map(|tool| estimate_tokens(&tool.as_function().to_string()));
    messages.iter().map(|one| message(one) + MESSAGE_OVERHEAD).chain(tools).sum()
}
