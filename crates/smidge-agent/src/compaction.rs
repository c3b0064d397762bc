//! Shrinks a conversation that has filled its window.
//!
//! The summary is a list of the steps taken, which smidge writes itself: asking the model for one
//! would cost minutes on a CPU, and a small model would get it wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use serde_json::Value;
use smidge_protocol::{Message, ToolCall};
use smidge_tools::{Registry, USE};

use crate::conversation::{Conversation, NOTE, calls_of, tells_of_cancelling};
use crate::pins;

const HEADING: &str = "Earlier turns were removed to make room.";
const PLAN: &str = "\n\nYour plan:\n";
const FILES: &str = "\n\nChanged files: ";
const TEST: &str = "\n\nLast test run: ";
const STEPS: &str = "\n\nEarlier steps:\n";
const MORE: &str = " and more";
const CUT: &str = "\n[cut here to make room; ask for a smaller part to see the rest]";
const MAX_TEXT_BYTES: usize = 32 << 10;
const MIN_TEXT_BYTES: usize = 200;
const PLAN_BYTES: usize = 600;
const STEP_BYTES: usize = 70;
/// What the model has said on its way is what it has found out.
const REMARK_BYTES: usize = 400;
const HITS_KEPT: usize = 3;
const MAX_FILES: usize = 30;
const MAX_STEPS: usize = 40;
/// These many steps are listed even at the cost of a recent turn.
const MIN_STEPS: usize = 6;
/// Earlier requests take at most the window divided by this.
const EARLIER_REQUESTS_SHARE: usize = 6;

/// What is true now, whatever the conversation says.
pub(crate) struct Facts<'a> {
    pub registry: &'a Registry,
    pub changed_files: Vec<String>,
    pub last_test: Option<String>,
    /// The to-do list, and whatever else still holds.
    pub pins: Vec<Message>,
    pub window: usize,
}

/// The system prompt, the user's words, a summary, the pins, and as many of the latest turns as
/// `fits` allows.
pub(crate) fn compact(
    conversation: &Conversation,
    facts: &Facts,
    fits: impl Fn(&[Message]) -> bool,
) -> Vec<Message> {
    let messages = conversation.messages();
    let lasting = lasting_words(conversation, facts.window / EARLIER_REQUESTS_SHARE);
    let build = |cut: usize, steps: usize, text_bytes: usize| {
        let (removed, kept) = messages.split_at(cut);
        let mut compacted: Vec<_> = lasting.range(..cut).map(|(_, words)| words.clone()).collect();
        compacted.push(Message::user(summary(removed, facts, steps)));
        compacted.extend(facts.pins.iter().cloned());
        let kept = kept.iter().filter(|message| pins::in_note(message).is_none());
        compacted.extend(kept.map(|message| shortened(message, text_bytes)));
        compacted
    };
    let mut turns =
        (0..messages.len()).rev().filter(|&at| matches!(messages[at], Message::Assistant(_)));
    let latest = turns.next().unwrap_or(messages.len());
    if !fits(&build(latest, MIN_STEPS, usize::MAX)) {
        // The model has not seen this turn's results yet. Without them it would only ask again.
        let sizes = std::iter::successors(Some(MAX_TEXT_BYTES), |size| Some(size * 3 / 4));
        let mut cut_down = sizes
            .take_while(|&size| size >= MIN_TEXT_BYTES)
            .map(|size| build(latest, MIN_STEPS, size));
        return cut_down
            .find(|compacted| fits(compacted))
            .unwrap_or_else(|| build(latest, 0, MIN_TEXT_BYTES));
    }
    let cut =
        turns.take_while(|&cut| fits(&build(cut, MIN_STEPS, usize::MAX))).last().unwrap_or(latest);
    let mut fuller = (MIN_STEPS..=MAX_STEPS).rev().map(|steps| build(cut, steps, usize::MAX));
    fuller.find(|compacted| fits(compacted)).unwrap_or_else(|| build(cut, MIN_STEPS, usize::MAX))
}

/// A message of a kept turn, with none of its texts longer than `max_bytes`.
fn shortened(message: &Message, max_bytes: usize) -> Message {
    let shorten = |text: &mut String| {
        if text.len() > max_bytes {
            text.truncate(text.floor_char_boundary(max_bytes));
            text.push_str(CUT);
        }
    };
    let mut message = message.clone();
    match &mut message {
        Message::Assistant(reply) => {
            // A signature or a token list belongs to the history that is now gone.
            reply.native = None;
            shorten(&mut reply.text);
            for value in reply
                .calls
                .iter_mut()
                .filter_map(|call| call.args.as_object_mut())
                .flat_map(|args| args.values_mut())
            {
                if let Value::String(text) = value {
                    shorten(text);
                }
            }
        }
        Message::Tool { output, .. } => shorten(output),
        Message::User { text } if text.starts_with(NOTE) => shorten(text),
        _ => {}
    }
    message
}

/// By their place: the system prompt, all that the user said in the present request, and what they
/// said before, newest first, until `room` tokens are used up.
fn lasting_words(conversation: &Conversation, mut room: usize) -> BTreeMap<usize, Message> {
    let mut lasting = BTreeMap::new();
    let mut present = conversation.times_user_spoke();
    for (at, message) in conversation.messages().iter().enumerate().rev() {
        let words = match message {
            Message::System { .. } => message.clone(),
            Message::User { text } if room > 0 && tells_of_cancelling(text) => message.clone(),
            Message::User { text } if text.starts_with(NOTE) => continue,
            Message::User { .. } if present > 0 => {
                present -= 1;
                message.clone()
            }
            Message::User { text } if room > 0 => {
                let tokens = conversation.tokens_of(slice::from_ref(message), &[]);
                let bytes = text.floor_char_boundary(text.len() * room / tokens);
                room = room.saturating_sub(tokens);
                if bytes < MIN_TEXT_BYTES.min(text.len()) {
                    continue;
                }
                Message::user([&text[..bytes], if bytes < text.len() { "…" } else { "" }].concat())
            }
            _ => continue,
        };
        lasting.insert(at, words);
    }
    lasting
}

fn summary(removed: &[Message], facts: &Facts, max_steps: usize) -> String {
    let mut text = format!("{NOTE}{HEADING}");
    let (mut plan, mut last_test, mut steps) = (None, None, Vec::new());
    // The facts are of this request only, and the conversation may hold earlier ones.
    let mut files = Vec::new();
    for (at, message) in removed.iter().enumerate() {
        match message {
            Message::User { text: earlier } if earlier.starts_with(&text) => {
                (plan, last_test) = (section(earlier, PLAN).or(plan), section(earlier, TEST));
                files.extend(
                    section(earlier, FILES)
                        .into_iter()
                        .flat_map(|list| list.trim_end_matches(MORE).split(", ")),
                );
                steps.extend(
                    section(earlier, STEPS).into_iter().flat_map(str::lines).map(String::from),
                );
            }
            Message::Assistant(reply) if is_plan(&reply.text, plan.is_some()) => {
                plan = Some(&reply.text)
            }
            Message::Assistant(reply) if !reply.text.trim().is_empty() => {
                let remark = reply.text.split_whitespace().collect::<Vec<_>>().join(" ");
                steps.push(format!(
                    "- you said: {}",
                    &remark[..remark.floor_char_boundary(REMARK_BYTES)]
                ))
            }
            _ => {}
        }
        for (call, result) in calls_of(message).iter().zip(&removed[at + 1..]) {
            let Message::Tool { output, .. } = result else { continue };
            let core = in_core_terms(call, facts.registry);
            if ["write", "edit", "replace"].contains(&core.tool.as_str()) {
                files.extend(output.lines().map_while(changed_file));
            }
            let outcome = outcome(&core, output);
            // The model knows a tool by the name that it was offered.
            let name = if call.tool == USE { &core.tool } else { &call.tool };
            steps.push(format!("- {name} {}{outcome}", opening(core.subject())));
        }
    }

    if let Some(plan) = plan {
        text.extend([PLAN, plan[..plan.floor_char_boundary(PLAN_BYTES)].trim()]);
    }
    let files: BTreeSet<_> =
        files.into_iter().chain(facts.changed_files.iter().map(String::as_str)).collect();
    if !files.is_empty() {
        let shown: Vec<_> = files.iter().copied().take(MAX_FILES).collect();
        text.extend([FILES, &shown.join(", "), if files.len() > MAX_FILES { MORE } else { "" }]);
    }
    text.extend(facts.last_test.as_deref().or(last_test).into_iter().flat_map(|test| [TEST, test]));
    if max_steps > 0 && !steps.is_empty() {
        text.extend([STEPS, &steps[steps.len().saturating_sub(max_steps)..].join("\n")]);
    }
    text
}

/// What came of a call: the lines that it read, the first hits, what it wrote, or else its last line.
fn outcome(call: &ToolCall, output: &str) -> String {
    let (start, end) = (call.args["start"].as_u64(), call.args["end"].as_u64());
    let told: Vec<_> = match &*call.tool {
        "read" if start.or(end).is_none() => return String::new(),
        "read" => {
            let end = end.map_or("the end".into(), |it| it.to_string());
            return format!(", lines {} to {end}", start.unwrap_or(1));
        }
        "search" => output.lines().take(HITS_KEPT).collect(),
        "edit" if changed_file(output).is_some() => {
            output.lines().take(1).chain(call.args["new"].as_str()).collect()
        }
        _ => output.lines().last().into_iter().collect(),
    };
    told.into_iter()
        .map(opening)
        .zip([": "].into_iter().chain(["; "; HITS_KEPT]))
        .flat_map(|(it, mark)| [mark, it])
        .collect()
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

/// A text that speaks of a plan and lists steps. Until there is one, any list will do.
fn is_plan(text: &str, has_one: bool) -> bool {
    let is_item = |line: &&str| {
        line.trim_start().trim_start_matches(char::is_numeric).starts_with(['.', ')', '-', '*'])
    };
    let opening = opening(text).to_lowercase();
    opening.starts_with("plan")
        || (text.lines().filter(is_item).count() >= 2 && (!has_one || opening.contains("plan")))
}

/// The call that one through `use`, or to a pack's tool, stands for.
fn in_core_terms(call: &ToolCall, registry: &Registry) -> ToolCall {
    let call = registry.unwrap(call.clone());
    match registry.pack() {
        Some(pack) => pack.shown(call),
        None => call,
    }
}

fn changed_file(line: &str) -> Option<&str> {
    ["Changed ", "Created ", "Deleted "].iter().find_map(|done| line.strip_prefix(done))
}

/// The start of a text's first line.
fn opening(text: &str) -> &str {
    let line = text.trim().lines().next().unwrap_or_default();
    &line[..line.floor_char_boundary(STEP_BYTES)]
}
