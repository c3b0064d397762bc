//! The engine's words, as they read in a conversation.

use smidge_protocol::{Outcome, Stop};

/// The engine's advice names flags and subcommands. Each has its like here.
const ADVICE: &[(&str, &str)] = &[
    ("`smidge undo`", "`/undo`"),
    ("run `/undo`, or /undo in a conversation", "use /undo"),
    ("`smidge fix`", "`/fix`"),
    ("with --check or --test", "with /test"),
    ("out of --test", "out of /test"),
    ("that --test uses", "that /test uses"),
    ("give --test the", "give /test the"),
    ("under --permissions ask", "under /permissions ask"),
    ("use --permissions full", "use /permissions full"),
    ("use --mode tools", "use /mode tools"),
    ("with --model or --role", "with /model"),
    ("with --model FILE.gguf", "with /model FILE.gguf"),
    ("; raise --max-turns to search longer", "; say \"try again\" to search on"),
    ("Add --web to", "Start smidge with --web to"),
    ("add --allow-test-changes", "start smidge with --allow-test-changes"),
    (
        "the task, its piped input or AGENTS.md, raise --context,",
        "the message, its files or AGENTS.md, try /compact,",
    ),
    ("and that --base-url names it", "and that smidge was started with its address"),
    ("the user can give one", "give one"),
    ("add --test", "use /test"),
    ("check --test", "check /test"),
    ("with --test", "with /test"),
    ("no --test was given", "no /test is set"),
    ("Raise --max-turns, or go on with --continue.", "Say \"go on\" for more."),
    ("`smidge sessions` lists them", "/resume lists them"),
    (
        "`smidge --continue -p yes` accepts this plan, and `-p no` drops it",
        "\"yes\" accepts this plan, and \"no\" drops it",
    ),
    ("`smidge bench list` names", "/bench names"),
    ("see `smidge models`", "see /model"),
    ("hint: fetch the file again", "hint: choose another with /model, or fetch the file again"),
];

pub(crate) fn for_chat(text: &str) -> String {
    ADVICE.iter().fold(text.to_owned(), |text, (there, here)| text.replace(there, here))
}

/// What `outcome` has to say beyond the texts that are `shown` already, as Markdown.
pub(crate) fn news(outcome: &Outcome, shown: &[&str]) -> String {
    let mut text = match &outcome.error {
        Some(problem) => problem.to_string(),
        // A plan whose question was stopped no longer waits.
        None if outcome.stop == Stop::Cancelled && outcome.plan.is_some() => "Cancelled.".into(),
        None => {
            let summary = outcome.summary.trim();
            // Guided mode puts the command above its output.
            let below = summary.strip_prefix("$ ").and_then(|it| Some(it.split_once('\n')?.1));
            let shown = shown.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
            let rests =
                shown.filter_map(|it| summary.strip_prefix(it).or_else(|| below?.strip_prefix(it)));
            let rests = rests.filter(|rest| rest.is_empty() || rest.starts_with('\n'));
            rests.min_by_key(|rest| rest.len()).unwrap_or(summary).to_owned()
        }
    };
    text.extend(outcome.refused.iter().flat_map(|refusal| ["\nNot allowed: ", refusal]));
    markdown(&for_chat(text.trim()))
}

/// Markdown that shows `plain` as it is, apart from what it has in backticks.
pub fn markdown(plain: &str) -> String {
    let (mut text, mut is_fenced) = (String::new(), false);
    for line in plain.lines() {
        let is_fence = line.starts_with("```");
        is_fenced ^= is_fence;
        if is_fenced || is_fence {
            text.extend([line, "\n"]);
            continue;
        }
        let has_spans = line.matches('`').count() % 2 == 0;
        let mut is_code = false;
        for (at, letter) in line.char_indices() {
            is_code ^= has_spans && letter == '`';
            let opens_block = "#>+-=".contains(letter) && line[..at].trim().is_empty();
            if !is_code && (opens_block || "\\*_[]<&~|".contains(letter)) {
                text.push('\\');
            }
            text.push(letter);
        }
        text += "  \n";
    }
    text.trim_end().to_owned()
}

#[test]
fn plain_text_is_not_taken_for_markup() {
    assert_eq!(
        markdown("# __init__.py <b>\nrun `a_b` [x](y)\n```\n*\n```"),
        "\\# \\_\\_init\\_\\_.py \\<b>  \nrun `a_b` \\[x\\](y)  \n```\n*\n```"
    );
}
