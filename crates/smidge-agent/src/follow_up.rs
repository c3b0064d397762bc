//! The last exchange, for a request that makes no sense without it.

use smidge_guided::Exchange;
use smidge_protocol::Problem;
use smidge_tools::{Interpreter, clip_middle};

use crate::QUESTIONS;
use crate::conversation::{Conversation, last_exchange};

/// A longer request has room to say what "it" is.
const MAX_BYTES: usize = 120;
const REQUEST_BYTES: usize = 200;
const REPLY_BYTES: usize = 600;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FollowUp {
    /// It leans on the last exchange, with a word such as "it".
    Refers,
    Retry,
    /// It asks what was done.
    Account,
}

impl FollowUp {
    pub(crate) async fn of(
        request: &str,
        interpreter: Interpreter,
    ) -> Result<Option<Self>, Problem> {
        if request.len() > MAX_BYTES {
            return Ok(None);
        }
        let choices = [
            ("new", None),
            ("continues", Some(Self::Refers)),
            ("retry", Some(Self::Retry)),
            ("report", Some(Self::Account)),
        ];
        Ok(interpreter.choose(&QUESTIONS["follow_up"], request, &choices).await?.flatten())
    }
}

/// The request before the one that `conversation` ends in, with its reply.
pub(crate) fn earlier(conversation: &Conversation) -> Option<Exchange> {
    let (request, reply) = last_exchange(conversation.messages())?;
    let words = request.split("\n\n").next()?;
    Some(Exchange {
        request: clip_middle(words, REQUEST_BYTES),
        reply: clip_middle(reply, REPLY_BYTES),
    })
}

/// The record of the last exchange. Given the same record, a small model tells of changes that it never made.
pub(crate) fn account(conversation: &Conversation) -> Option<String> {
    let (request, reply) = last_exchange(conversation.messages())?;
    Some(format!("You asked: {}\n{reply}", request.lines().next().unwrap_or_default()))
}
