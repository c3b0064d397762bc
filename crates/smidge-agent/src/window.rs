//! Keeps each request within the model's window.

use smidge_model::{BYTES_PER_TOKEN, Capabilities, Request, Response, named_window};
use smidge_protocol::{Event, Fault, Problem, ToolSpec};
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
    let (tools, mut overflowed) = (&template.tools, false);
    loop {
        let window = run.window(chosen.model.capabilities());
        let wanted = chosen.max_tokens.unwrap_or(MAX_REPLY_TOKENS).min(window / 4);
        // In a tight window, less room for a reply is better than compacting at every step.
        let reserved =
            (wanted + chosen.thinking_tokens) / if run.has_just_compacted { 2 } else { 1 };
        // The estimate can be a little low.
        let is_full = run.conversation.tokens(tools) * 11 / 10 + reserved > window;
        let compacts = (is_full || overflowed) && run.conversation.can_compact();
        run.has_just_compacted = compacts;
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
                if let Some(real) = named_window(&problem).filter(|real| *real < window) =>
            {
                run.ticket.events().notice(format!("the server's window holds {real} tokens"));
                run.conversation.learned_window =
                    Some((chosen.model.capabilities().name.clone(), real));
                run.fit_output_to(chosen.model.capabilities());
            }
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

impl Run<'_> {
    pub(crate) fn window(&self, model: &Capabilities) -> usize {
        let learned =
            self.conversation.learned_window.as_ref().filter(|(name, _)| *name == model.name);
        learned.map_or(model.window, |(_, window)| *window)
    }

    pub(crate) fn fit_output_to(&self, model: &Capabilities) {
        self.ticket.limit_output(self.window(model) * BYTES_PER_TOKEN / 6);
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
    let (facts, before) =
        (Facts { registry, changed_files, last_test, pins, window }, conversation.tokens(tools));
    let least =
        conversation.tokens_of(&compaction::compact(conversation, &facts, |_| false), tools);
    // Any fuller, and every step would need another compaction.
    if least > window / 2 {
        return Err(Problem::task(
            format!(
                "the instructions and tools alone take {least} of the window's {window} tokens"
            ),
            format!(
                "use a window of {} tokens or more, or start a new session with a shorter task or AGENTS.md",
                least * 3
            ),
        ));
    }
    // Long instructions must still leave room for one whole result.
    let most = (window / 3).max(least + window / 6);
    let compacted =
        compaction::compact(conversation, &facts, |it| conversation.tokens_of(it, tools) <= most);
    let after = conversation.tokens_of(&compacted, tools);
    run.ticket.events().send(Event::Compacted { before, after });
    conversation.replace(compacted)
}
