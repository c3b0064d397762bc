//! Items and questions as HTML.

mod code;
mod diff;
mod markdown;

use maud::{Markup, html};
use serde::Serialize;
use smidge_protocol::view::{Asking, Body, Call, Figures, Item, Search, Step, Tone};
use smidge_protocol::{Image, Outcome, Stop, TrialResult, printable};

use code::Highlighted;
use markdown::{markdown, running_text};

#[derive(Serialize)]
pub(crate) struct Drawn {
    id: u64,
    /// Empty for an item that was taken back.
    html: String,
    /// What a finished message's Copy and Edit start from.
    source: Option<String>,
}

pub(crate) fn item(item: &Item) -> Drawn {
    let Item { id, settled, body } = item;
    let (kind, content) = match body {
        Body::User { text, files, steers } => ("user", user(text, files, *steers)),
        Body::Reply { text } => ("reply", html! { (markdown(text)) (actions(false)) }),
        Body::Thinking { text } => ("thinking", thinking(text, *settled)),
        Body::Call(details) => ("call", call(details)),
        Body::Search(details) => ("search", search(details, *settled)),
        Body::Plan { steps } => ("plan", plan(steps)),
        Body::Diff { patch, files } => ("changes", diff::diff(patch, files)),
        Body::Image { path } => ("picture", picture(path)),
        Body::Note { tone, text } => ("note", note(*tone, text)),
        Body::Report { text } => ("report", markdown(text)),
        Body::Result { outcome, says, figures } => ("result", result(outcome, says, figures)),
        Body::Gone => return Drawn { id: *id, html: String::new(), source: None },
    };
    let source = match body {
        Body::User { text, .. } => Some(text),
        Body::Reply { text } => settled.then_some(text),
        Body::Result { outcome, .. } => Some(&outcome.summary),
        _ => None,
    };
    let markup = html! { article.item.(kind).live[!settled] data-id=(id) { (content) } };
    Drawn { id: *id, html: finish(&markup), source: source.cloned() }
}

pub(crate) fn question(Asking { id, question, files, takes_reason }: &Asking) -> String {
    finish(&html! {
        form.question data-id=(id) aria-labelledby="question-title" {
            h2 #question-title { (icon("ask")) span { (question.title) } }
            @if !question.detail.is_empty() {
                div.detail tabindex="0" role="group" aria-label="Details" {
                    @if files.is_empty() { pre { (question.detail) } }
                    @else { (diff::diff(&question.detail, files)) }
                }
            }
            div.answers {
                button.primary type="button" data-answer="once" accesskey="y" { "Allow" }
                @if !question.kind.is_empty() {
                    button type="button" data-answer="always" accesskey="a" {
                        "Always allow " (question.kind)
                    }
                }
                span.refusal {
                    @if *takes_reason {
                        input name="reason" aria-label="Reason to refuse" autocomplete="off"
                            placeholder="Or say why not";
                    }
                    button accesskey="n" { "Refuse" }
                }
            }
        }
    })
}

/// Spells out the characters that would hide or reorder a part of a command or a diff.
fn finish(markup: &Markup) -> String {
    printable(&markup.0).into_owned()
}

fn icon(name: &str) -> Markup {
    html! { svg.icon aria-hidden="true" { use href={ "#" (name) "-icon" } {} } }
}

fn action(name: &str, label: &str) -> Markup {
    html! { button.quiet data-action=(name) aria-label=(label) title=(label) { (icon(name)) } }
}

fn actions(is_editable: bool) -> Markup {
    html! {
        div.actions {
            (action("copy", "Copy"))
            @if is_editable { (action("edit", "Edit")) }
            (action("regenerate", "Regenerate"))
            (action("delete", "Delete"))
        }
    }
}

fn user(text: &str, files: &[String], steers: bool) -> Markup {
    html! {
        h2.spoken { "You" }
        @if steers { small { "Added to the running request" } }
        @if !files.is_empty() {
            div.files {
                @for path in files {
                    @if Image::is_named_by(path) { (picture(path)) }
                    @else { span.chip { (icon("file")) (path) } }
                }
            }
        }
        @if !text.is_empty() { p.bubble.steer[steers] { (running_text(text)) } }
        (actions(true))
    }
}

/// It has no address: the page asks for the file with its token.
fn picture(path: &str) -> Markup {
    html! { figure { img data-path=(path) alt=(path); figcaption { (path) } } }
}

fn thinking(text: &str, is_settled: bool) -> Markup {
    html! {
        details {
            summary {
                @if is_settled { "Thought" } @else { "Thinking" }
                span.subject { (last_line(text)) }
            }
            p.thought { (running_text(text.trim())) }
        }
    }
}

fn last_line(text: &str) -> &str {
    let line = text.trim_end().lines().next_back().unwrap_or_default();
    &line[..line.floor_char_boundary(200)]
}

/// `None` stands for work that goes on.
fn state(ok: Option<bool>) -> Markup {
    match ok {
        None => html! { span.spinner role="img" aria-label="running" {} },
        Some(true) => html! { span.good role="img" aria-label="done" { (icon("check")) } },
        Some(false) => html! { span.bad role="img" aria-label="failed" { (icon("close")) } },
    }
}

fn call(call: &Call) -> Markup {
    let Call { tool, subject, args, ok, output, patch, files } = call;
    let path = args["path"].as_str().unwrap_or_default();
    let arguments: Vec<_> = call.other_arguments().collect();
    // What a command prints, and why a call failed, is worth seeing without a click.
    let is_telling = *ok == Some(false) || args["command"].is_string();
    html! {
        details.card open[is_telling && !output.is_empty()] {
            summary { (state(*ok)) b { (tool) } code.subject { (subject) } }
            @if !patch.is_empty() {
                div.edits { (diff::diff(patch, files)) }
            } @else if !arguments.is_empty() {
                dl.arguments {
                    @for (name, text) in &arguments {
                        dt { (name) }
                        dd { pre { (Highlighted::new(path, text)) } }
                    }
                }
            }
            @if !output.is_empty() { div.output.tail[is_telling] { pre { (output.trim_end()) } } }
        }
    }
}

fn search(search: &Search, is_settled: bool) -> Markup {
    let Search { suspects, tally, at, rate, best, passed } = search;
    let tried: usize = tally.iter().map(|(_, count)| count).sum();
    let current = passed.as_ref().map(|(_, place)| place).or(at.as_ref());
    let elsewhere = current.filter(|place| !suspects.contains(place));
    html! {
        details.card open {
            summary {
                (state((is_settled || passed.is_some()).then_some(passed.is_some())))
                b { "Guided search" }
                span.subject {
                    @match passed {
                        Some((number, _)) => { "candidate " (number) " passed" }
                        None => { "candidates tried: " (tried) }
                    }
                }
            }
            ol.suspects aria-label="Suspects" {
                @for place in suspects.iter().chain(elsewhere) {
                    @let is_current = current == Some(place);
                    li aria-current=[is_current.then_some("true")] {
                        code { (place) }
                        @if is_current && !is_settled && passed.is_none() { " ← working here" }
                    }
                }
            }
            @if tried > 0 {
                p.tally {
                    @for (verdict, count) in tally {
                        @let is_gain = matches!(verdict, TrialResult::Passed | TrialResult::Improved);
                        span.chip.good[is_gain] { (count) " " (verdict) } " "
                    }
                    @if let Some(rate) = rate { (format!("{rate:.1} a second")) }
                }
            }
            @if let (Some((number, place)), None) = (best, passed) {
                p.best { "Best so far: candidate " (number) " for " code { (place) } }
            }
        }
    }
}

fn plan(steps: &[Step]) -> Markup {
    let done = steps.iter().filter(|step| step.done).count();
    html! {
        details.card open {
            summary {
                (icon("plan"))
                b { "Plan" }
                span.subject { (done) " of " (steps.len()) " done" }
            }
            ol.steps {
                @for step in steps {
                    li.done[step.done] {
                        @if step.done { (state(Some(true))) } @else { (icon("open")) }
                        span { (step.text) }
                    }
                }
            }
        }
    }
}

fn note(tone: Tone, text: &str) -> Markup {
    // smidge puts commands in backticks. Where there are more lines, those may quote anything.
    let parts: Vec<_> = text.split('`').collect();
    let has_commands = parts.len() % 2 == 1 && !text.contains('\n');
    html! {
        p.good[tone == Tone::Good].bad[tone == Tone::Bad] {
            @if has_commands {
                @for (at, part) in parts.iter().enumerate() {
                    @if at % 2 == 1 { code { (part) } } @else { (part) }
                }
            } @else { (text) }
        }
    }
}

fn result(outcome: &Outcome, says: &str, figures: &Figures) -> Markup {
    let (class, word) = match outcome.stop {
        _ if outcome.verified => ("good", "Verified"),
        Stop::Asked => ("plain", "Needs your answer"),
        Stop::Planned => ("plain", "Planned"),
        Stop::Cancelled => ("plain", "Stopped"),
        _ if outcome.success => ("plain", "Done"),
        _ => ("bad", "Not done"),
    };
    html! {
        @if !says.is_empty() { (markdown(says)) }
        @if !outcome.success && !outcome.test_output.is_empty() {
            details.card {
                summary { b { "Test output" } }
                div.output.tail { pre { (outcome.test_output.trim_end()) } }
            }
        }
        footer {
            span.chip.outcome.(class) { (word) }
            span.figures { (figures) }
            @if !says.is_empty() { (actions(false)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use smidge_protocol::{Location, Question};

    use super::*;

    const HOSTILE: &str = "\"><script>\u{202e}\u{1b}";

    #[test]
    fn text_stays_text_in_every_kind_of_item() {
        let text = || HOSTILE.to_owned();
        let place = || Location { path: text(), line: 1, symbol: text() };
        let args = serde_json::json!({ HOSTILE: [HOSTILE], "path": HOSTILE });
        let mut outcome = Box::<Outcome>::default();
        outcome.test_output = text();
        let bodies = [
            Body::User {
                text: text(),
                files: vec![text(), format!("{HOSTILE}.PNG")],
                steers: true,
            },
            Body::Reply { text: text() },
            Body::Thinking { text: text() },
            Body::Call(Call {
                tool: text(),
                subject: text(),
                args,
                output: text(),
                ..Call::default()
            }),
            Body::Search(Search {
                at: Some(place()),
                best: Some((1, place())),
                ..Search::default()
            }),
            Body::Plan { steps: vec![Step { text: text(), done: false }] },
            Body::Diff { patch: format!("--- {HOSTILE}\n+++ {HOSTILE}\n{HOSTILE}"), files: vec![] },
            Body::Image { path: text() },
            Body::Note { tone: Tone::Bad, text: text() },
            Body::Report { text: text() },
            Body::Result { outcome, says: text(), figures: Figures::default() },
        ];
        let asked = Question { title: text(), detail: text(), kind: text() };
        let drawn = bodies.map(|body| item(&Item { id: 1, settled: true, body }).html);
        for html in drawn.iter().chain([&question(&Asking {
            id: 1,
            question: asked,
            files: vec![],
            takes_reason: true,
        })]) {
            assert!(html.contains(r"&lt;script&gt;\u{202e}\u{1b}"), "{html}");
            assert!(!html.contains("<script") && !html.contains(['\u{202e}', '\u{1b}']), "{html}");
        }
    }
}
