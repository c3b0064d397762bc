//! Shrinks a conversation that has filled its window.
//!
//! The summary is a list of the steps taken, which smidge writes itself: asking the model for one
//! would cost minutes on a CPU, and a small model would get it wrong.

use smidge_protocol::{Message, Reply, ToolCall};

use crate::conversation::{NOTE, calls_of};

const HEADING: &str = "Earlier turns were removed to make room.";
const PLAN: &str = "\n\nYour plan:\n";
const FILES: &str = "\n\nChanged files: ";
const TEST: &str = "\n\nLast test run: ";
const STEPS: &str = "\n\nEarlier steps:\n";
const PLAN_BYTES: usize = 600;
const STEP_BYTES: usize = 70;
const MAX_FILES: usize = 30;
const MAX_STEPS: usize = 40;
/// These many steps are listed even at the cost of a recent turn.
const MIN_STEPS: usize = 6;

/// What is true now, whatever the conversation says.
pub(crate) struct Facts {
    pub changed_files: Vec<String>,
    pub last_test: Option<String>,
}

/// The system prompt, the user's words, a summary, and as many of the latest turns as `fits` allows.
pub(crate) fn compact(
    messages: &[Message],
    facts: &Facts,
    fits: impl Fn(&[Message]) -> bool,
) -> Vec<Message> {
    let build = |cut: usize, steps: usize| {
        let (removed, kept) = messages.split_at(cut);
        let mut compacted: Vec<_> =
            removed.iter().filter(|message| is_kept_verbatim(message)).cloned().collect();
        compacted.push(Message::user(summary(removed, facts, steps)));
        // A signature or a token list belongs to the history that is now gone.
        compacted.extend(kept.iter().map(|message| match message {
            Message::Assistant(reply) => {
                Message::Assistant(Reply { native: None, ..reply.clone() })
            }
            other => other.clone(),
        }));
        compacted
    };
    let turns =
        (0..messages.len()).rev().filter(|&at| matches!(messages[at], Message::Assistant(_)));
    let cut =
        turns.take_while(|&cut| fits(&build(cut, MIN_STEPS))).last().unwrap_or(messages.len());
    let fuller =
        (1..=MAX_STEPS).rev().map(|steps| build(cut, steps)).find(|compacted| fits(compacted));
    fuller.unwrap_or_else(|| build(cut, 0))
}

fn is_kept_verbatim(message: &Message) -> bool {
    match message {
        Message::System { .. } => true,
        Message::User { text } => !text.starts_with(NOTE),
        _ => false,
    }
}

fn summary(removed: &[Message], facts: &Facts, max_steps: usize) -> String {
    let mut text = format!("{NOTE}{HEADING}");
    let (mut plan, mut steps) = (None, Vec::new());
    for (at, message) in removed.iter().enumerate() {
        match message {
            Message::User { text: earlier } if earlier.starts_with(&text) => {
                plan = section(earlier, PLAN).or(plan);
                steps.extend(
                    section(earlier, STEPS).into_iter().flat_map(str::lines).map(String::from),
                );
            }
            Message::Assistant(reply) if is_plan(&reply.text) => plan = Some(&reply.text),
            Message::Assistant(reply) if !reply.text.trim().is_empty() => {
                steps.push(format!("- you said: {}", one_line(&reply.text)))
            }
            _ => {}
        }
        steps.extend(
            calls_of(message)
                .iter()
                .zip(&removed[at + 1..])
                .map(|(call, result)| step(call, result)),
        );
    }

    if let Some(plan) = plan {
        text.extend([PLAN, plan[..plan.floor_char_boundary(PLAN_BYTES)].trim()]);
    }
    if let Some(shown) = facts.changed_files.chunks(MAX_FILES).next() {
        let more = facts.changed_files.len() - shown.len();
        text.extend([
            FILES,
            &shown.join(", "),
            &if more > 0 { format!(" and {more} more") } else { String::new() },
        ]);
    }
    text.extend(facts.last_test.iter().flat_map(|test| [TEST, test]));
    if max_steps > 0 && !steps.is_empty() {
        text.extend([STEPS, &steps[steps.len().saturating_sub(max_steps)..].join("\n")]);
    }
    text
}

/// One part of an earlier summary.
fn section<'a>(summary: &'a str, heading: &str) -> Option<&'a str> {
    let (_, rest) = summary.split_once(heading)?;
    Some(
        &rest[..[FILES, TEST, STEPS]
            .iter()
            .filter_map(|next| rest.find(next))
            .min()
            .unwrap_or(rest.len())],
    )
}

/// A list of steps, or a text that calls itself a plan.
fn is_plan(text: &str) -> bool {
    let is_item = |line: &&str| {
        line.trim_start().trim_start_matches(char::is_numeric).starts_with(['.', ')', '-', '*'])
    };
    text.lines().filter(is_item).count() >= 2
        || text.trim_start().to_lowercase().starts_with("plan")
}

fn step(call: &ToolCall, result: &Message) -> String {
    let outcome = match result {
        Message::Tool { output, .. } if call.tool != "read" => {
            format!(": {}", one_line(output.lines().last().unwrap_or_default()))
        }
        _ => String::new(),
    };
    format!("- {} {}{outcome}", call.tool, one_line(call.subject()))
}

fn one_line(text: &str) -> &str {
    let line = text.trim().lines().next().unwrap_or_default();
    &line[..line.floor_char_boundary(STEP_BYTES)]
}
