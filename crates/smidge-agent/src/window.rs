//! Keeps each request within the model's window.

use smidge_model::{Request, Response};
use smidge_protocol::{Event, Fault, Message, Problem, ToolSpec};
use smidge_tools::clip_end;

use crate::compaction::{self, Facts};
use crate::pins;
use crate::run::{Chosen, Run};

const MAX_REPLY_TOKENS: usize = 8192;
const MIN_REPLY_TOKENS: usize = 128;

/// Samples the next reply, after compacting the conversation if it leaves too little room for one.
pub(crate) async fn ask(
    run: &mut Run<'_>,
    chosen: &Chosen,
    template: &Request,
) -> Result<Response, Problem> {
    let (window, tools) = (chosen.model.capabilities().window, &template.tools);
    let wanted = chosen.max_tokens.unwrap_or(MAX_REPLY_TOKENS).min(window / 4);
    let mut overflowed = false;
    loop {
        // The estimate can be a little low.
        let is_full =
            run.conversation.tokens(tools) * 11 / 10 + wanted + chosen.thinking_tokens > window;
        let compacts = (is_full || overflowed) && run.conversation.can_compact();
        if compacts {
            compact(run, tools, window)?;
        }
        let room = window.saturating_sub(run.conversation.tokens(tools) + template.thinking_tokens);
        let request = Request {
            messages: run.conversation.prompt(),
            max_tokens: wanted.min(room).max(MIN_REPLY_TOKENS),
            ..template.clone()
        };
        match run.meter.ask(&chosen.model, request).await {
            Err(problem)
                if problem.fault == Fault::Overflow
                    && !compacts
                    && run.conversation.can_compact() =>
            {
                overflowed = true
            }
            result => {
                return result.inspect(|response| {
                    run.conversation.calibrate(tools, response.usage.prompt_tokens)
                });
            }
        }
    }
}

fn compact(run: &mut Run<'_>, tools: &[ToolSpec], window: usize) -> Result<(), Problem> {
    let changed_files =
        run.ticket.changes()?.iter().map(|change| change.path.display().to_string()).collect();
    let last_test = run.baseline.as_ref().zip(run.last_test()).map(|(baseline, test)| {
        format!(
            "`{}` {}:\n{}",
            baseline.command,
            if test.passed() { "passed" } else { "failed" },
            clip_end(test.output.trim(), window / 12)
        )
    });
    let registry = run.ticket.toolkit().registry();
    let pins = pins::to_keep(run.conversation.messages(), registry, window);
    let conversation = &mut *run.conversation;
    let fits = |messages: &[Message]| conversation.tokens_of(messages, tools) <= window / 3;
    let compacted = compaction::compact(
        conversation,
        &Facts { registry, changed_files, last_test, pins, window },
        fits,
    );
    let (before, after) = (conversation.tokens(tools), conversation.tokens_of(&compacted, tools));
    // Any fuller, and every step would need another compaction.
    if after > window / 2 {
        return Err(Problem::task(
            format!(
                "the instructions and tools alone take {after} of the window's {window} tokens"
            ),
            format!(
                "use a window of {} tokens or more, or start a new session with a shorter task or AGENTS.md",
                after * 3
            ),
        ));
    }
    run.ticket.events().send(Event::Compacted { before, after });
    conversation.replace(compacted)
}
