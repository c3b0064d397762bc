//! How each item of the conversation looks.

use ratatui::style::Stylize;
use ratatui::text::Span;
use smidge_protocol::view::{Body, Call, Figures, Item, Search, Step, Tone};
use smidge_protocol::{Outcome, Stop};

use crate::text::{Fit, Passage, counted, lines, marked};
use crate::{diff, markdown};

/// How much of each kind a folded item shows.
const REQUEST_LINES: usize = 20;
const OUTPUT_LINES: usize = 5;
pub(crate) const EDIT_LINES: usize = 14;
const DIFF_LINES: usize = 300;
const COUNTED_FILES: usize = 4;
const SUSPECTS: usize = 3;
const LONGEST_LINE_BYTES: usize = 4000;
const LATEST_THOUGHT_WORDS: usize = 24;
/// Tools whose output is for the model, so that its size says enough.
const LOOKING_TOOLS: [&str; 3] = ["read", "list", "search"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// For a diff: only its files, and how much of each has changed.
    Counted,
    Folded,
    Whole,
}

pub(crate) fn render(item: &Item, width: usize, detail: Detail) -> Vec<Passage> {
    match &item.body {
        Body::User { text, files, steers } => {
            let mut passages = detail.head(lines(text, Stylize::bold), REQUEST_LINES);
            passages.extend(files.iter().map(|file| Passage::new([format!("+ {file}").dim()])));
            marked(if *steers { "↳ " } else { "› " }.cyan().bold(), passages)
        }
        Body::Reply { text } | Body::Report { text } => markdown::render(text, width),
        Body::Thinking { text } => thinking(text.trim(), item.settled, detail),
        Body::Call(it) => call(it, detail),
        Body::Search(it) => search(it, detail),
        Body::Plan { steps } => plan(steps),
        Body::Diff { patch, .. } if detail == Detail::Counted => {
            marked("± ".dim(), detail.head(diff::counts(patch), COUNTED_FILES))
        }
        Body::Diff { patch, .. } => detail.head(diff::render(patch), DIFF_LINES),
        Body::Image { path } => marked("· ".dim(), lines(&format!("image: {path}"), Stylize::dim)),
        Body::Note { tone: Tone::Plain, text } => marked("· ".dim(), lines(text, Stylize::dim)),
        Body::Note { tone: Tone::Good, text } => marked("✓ ".green(), lines(text, |it| it)),
        Body::Note { tone: Tone::Bad, text } => marked("✗ ".red(), lines(text, |it| it)),
        Body::Result { outcome, says, figures } => {
            let mut passages = markdown::render(says, width);
            passages.push(verdict(outcome, figures));
            passages
        }
        Body::Gone => Vec::new(),
    }
}

/// Steps follow each other without a blank line.
pub(crate) fn is_step(item: &Item) -> bool {
    matches!(
        item.body,
        Body::Call(_)
            | Body::Note { .. }
            | Body::Search(_)
            | Body::Plan { .. }
            | Body::Image { .. }
    )
}

impl Detail {
    fn head(self, mut passages: Vec<Passage>, kept: usize) -> Vec<Passage> {
        if self == Self::Whole {
            return passages;
        }
        if passages.len() > kept + 1 {
            let hidden = passages.split_off(kept).len();
            passages.push(folded(format!("… {hidden} more lines")));
        }
        let bytes = |it: &Passage| it.spans.iter().map(|span| span.content.len()).sum::<usize>();
        let fit =
            |it: Passage| if bytes(&it) > LONGEST_LINE_BYTES { it.fit(Fit::Clip) } else { it };
        passages.into_iter().map(fit).collect()
    }

    fn tail(self, text: &str, kept: usize) -> Vec<Passage> {
        let mut passages = lines(text, Stylize::dim);
        if self == Self::Whole {
            return passages;
        }
        if passages.len() > kept + 1 {
            let hidden = passages.len() - kept;
            passages.splice(..hidden, [folded(format!("… {hidden} earlier lines"))]);
        }
        passages.into_iter().map(|passage| passage.fit(Fit::Clip)).collect()
    }
}

fn folded(what: String) -> Passage {
    Passage::new([format!("{what} (Ctrl+O)").dim()])
}

fn thinking(text: &str, is_settled: bool, detail: Detail) -> Vec<Passage> {
    let words = counted(text.split_whitespace().count(), "word");
    let thought = |text| lines(text, |span| span.dim().italic());
    let passages = match detail {
        Detail::Whole => thought(text),
        _ if is_settled => vec![folded(format!("thought, {words}"))],
        _ => {
            let recent: Vec<_> = text.split_whitespace().rev().take(LATEST_THOUGHT_WORDS).collect();
            let recent = recent.into_iter().rev().collect::<Vec<_>>().join(" ");
            let heading = folded(format!("thinking, {words}"));
            vec![heading, Passage::new([recent.dim().italic()])]
        }
    };
    marked("∴ ".dim(), passages)
}

fn call(call: &Call, detail: Detail) -> Vec<Passage> {
    let heading = Passage::new([call.tool.clone().bold(), format!(" {}", call.subject).into()]);
    let mut passages = vec![heading];
    let output = call.output.trim_end();
    match (detail, call.ok) {
        (_, Some(true)) if !call.patch.is_empty() => {
            passages.extend(detail.head(edits(&call.patch), EDIT_LINES));
        }
        (Detail::Folded, Some(true)) if LOOKING_TOOLS.contains(&&*call.tool) => {
            passages[0].spans.push(format!(" ({})", counted(output.lines().count(), "line")).dim());
        }
        // The reason must be readable to its end.
        (Detail::Folded, Some(false)) if output.len() < OUTPUT_LINES * 80 => {
            passages.extend(lines(output, Stylize::dim));
        }
        (Detail::Counted | Detail::Folded, _) => passages.extend(detail.tail(output, OUTPUT_LINES)),
        (Detail::Whole, _) => {
            for (name, value) in call.other_arguments() {
                passages.extend(marked(format!("{name}: ").cyan(), lines(&value, |it| it)));
            }
            passages.extend(detail.tail(output, OUTPUT_LINES));
        }
    }
    let marker = match call.ok {
        None => "○ ".yellow(),
        Some(true) => "● ".green(),
        Some(false) => "✗ ".red(),
    };
    marked(marker, passages)
}

fn edits(patch: &str) -> Vec<Passage> {
    // The heading names a single file already.
    let is_one = smidge_chat::diff::parse(patch).len() == 1;
    diff::render(patch).into_iter().skip(usize::from(is_one)).collect()
}

fn search(search: &Search, detail: Detail) -> Vec<Passage> {
    let shown = if detail == Detail::Folded { SUSPECTS } else { usize::MAX };
    let suspect = |place| match Some(place) == search.at.as_ref() {
        true => Passage::new([format!("{place}").into()]),
        false => Passage::new([format!("{place}").dim()]),
    };
    let suspects = search.suspects.iter().take(shown).map(suspect).collect();
    let mut passages = vec![Passage::new(["search".bold(), format!(" {search}").into()])];
    passages.extend(marked("suspects: ".dim(), suspects));
    marked(if search.passed.is_some() { "● ".green() } else { "○ ".yellow() }, passages)
}

fn plan(steps: &[Step]) -> Vec<Passage> {
    let step = |Step { text, done }: &Step| match done {
        true => Passage::new([text.clone().dim()]).marked("[x] ".green()),
        false => Passage::new([text.clone().into()]).marked("[ ] ".into()),
    };
    let heading = Passage::new(["plan".bold()]);
    marked("● ".cyan(), std::iter::once(heading).chain(steps.iter().map(step)).collect())
}

fn verdict(outcome: &Outcome, figures: &Figures) -> Passage {
    let (marker, word): (Span, _) = match outcome.stop {
        Stop::Cancelled => ("■ ".yellow(), "stopped"),
        Stop::Asked => ("■ ".cyan(), "needs your answer"),
        Stop::Planned => ("■ ".cyan(), "planned"),
        _ if outcome.success && outcome.verified => ("✓ ".green(), "verified"),
        _ if outcome.success => ("✓ ".green(), "done"),
        _ => ("✗ ".red(), "not done"),
    };
    let word = Span::styled(word, marker.style);
    Passage::new([word, format!(" in {figures}").dim()]).marked(marker)
}
