//! Completion at a cursor.

use std::sync::{Arc, Mutex};

use smidge_protocol::{Message, Problem, Reply};
use tokio_util::sync::CancellationToken;

use crate::{Delta, Model, Request, Sink};

const CURSOR: &str = "<CURSOR>";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Infill {
    pub prefix: String,
    pub suffix: String,
    pub max_tokens: usize,
}

/// Asks a chat model for the missing code, and passes it on without its code fence.
pub(crate) async fn by_chat(
    model: &(impl Model + ?Sized),
    infill: Infill,
    sink: &Sink,
) -> Result<(), Problem> {
    let Infill { prefix, suffix, max_tokens } = infill;
    let question = format!(
        "```\n{prefix}{CURSOR}{suffix}\n```\nReply with only the code that belongs at {CURSOR}."
    );
    let request = Request { max_tokens, ..Request::new(vec![Message::user(question)]) };
    let finished = Arc::new(Mutex::new(None));
    let collector = Sink::new(&[CancellationToken::new()], {
        let finished = Arc::clone(&finished);
        move |delta| {
            if let Delta::Done { reply, finish, .. } = delta {
                *finished.lock().unwrap() = Some((reply.text, finish));
            }
        }
    });
    model.sample(request, &collector).await?;
    let (answer, finish) = finished.lock().unwrap().take().unwrap_or_default();
    let fenced = answer.split("```").nth(1).and_then(|block| block.split_once('\n'));
    let text = fenced.map_or(answer.as_str(), |(_, code)| code).to_owned();
    sink.send(Delta::Text { candidate: 0, text: text.clone() });
    sink.send(Delta::Done { candidate: 0, reply: Reply { text, ..Reply::default() }, finish });
    Ok(())
}
