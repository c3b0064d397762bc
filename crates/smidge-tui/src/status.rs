//! The lines that say what is going on.

use std::time::{Duration, SystemTime};

use ratatui::style::Stylize;
use ratatui::text::Span;
use smidge_protocol::Permissions;
use smidge_protocol::view::{Figures, Status, Waiting};

use crate::text::{Passage, Row};

pub(crate) const SPINNER_STEP: Duration = Duration::from_millis(125);
const SPINNER: [&str; 4] = ["◐ ", "◓ ", "◑ ", "◒ "];
const BAR_WIDTH: usize = 16;
const QUEUED_ROWS: usize = 3;

const KEYS: [[&str; 4]; 8] = [
    ["Enter", "send, or steer", "Ctrl+O", "unfold everything"],
    ["Alt+Enter", "queue for later", "Esc Esc", "copy, edit or delete a message"],
    ["Ctrl+J", "new line", "Ctrl+T", "next shell"],
    ["Esc", "stop", "Shift+Tab", "next permission level"],
    ["↑ ↓ Ctrl+R", "history", "Ctrl+G", "write in your editor"],
    ["@", "attach a file", "Ctrl+L", "draw the screen again"],
    ["!", "run a command", "Ctrl+Z", "suspend"],
    ["/", "commands", "Ctrl+D", "quit"],
];

pub(crate) fn is_busy(status: &Status) -> bool {
    status.is_working || status.doing.is_some()
}

/// What is being done, the request's figures, and what waits.
pub(crate) fn activity(status: &Status, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    if is_busy(status) && status.asking.is_none() {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let step = now.as_millis() / SPINNER_STEP.as_millis() % SPINNER.len() as u128;
        let mut spans = vec![SPINNER[step as usize].cyan()];
        let doing = status.doing.as_ref();
        spans.extend(doing.and_then(|doing| doing.share).into_iter().flat_map(bar));
        spans.push(doing.map_or("working", |doing| &doing.text).to_owned().into());
        spans.extend(status.is_working.then(|| " · Esc stops".dim()));
        rows.push(Row::clipped(spans, width));
        // The foot has the context.
        let figures = format!("  {}", Figures { window: 0, ..status.figures });
        rows.extend(status.is_working.then(|| Row::clipped([figures.dim()], width)));
    }
    let earlier = status.queue.len().saturating_sub(QUEUED_ROWS);
    rows.extend(
        (earlier > 0).then(|| Row::clipped([format!("  {earlier} more wait").dim()], width)),
    );
    for Waiting { text, files, steers, .. } in &status.queue[earlier..] {
        let label = if *steers { "  steering: ".cyan() } else { "  queued: ".dim() };
        let text = text[..text.floor_char_boundary(width * 4)].to_owned();
        let files = files.iter().map(|file| format!(" + {file}").dim());
        rows.push(Row::clipped([label, text.into()].into_iter().chain(files), width));
    }
    rows
}

fn bar(share: f64) -> [Span<'static>; 2] {
    let done = (share.clamp(0.0, 1.0) * BAR_WIDTH as f64) as usize;
    ["━".repeat(done).cyan(), format!("{} ", "─".repeat(BAR_WIDTH - done)).dim()]
}

/// The last line. What matters most for safety comes first, since its end may be cut.
pub(crate) fn foot(status: &Status, width: usize) -> Row {
    let Figures { context_used, window, .. } = status.figures;
    let parts = [
        status.permissions.map(|level| match level {
            Permissions::Full => "full, no sandbox".red().bold(),
            _ => level.to_string().dim(),
        }),
        status.host.as_ref().map(|host| format!("at {host}").yellow()),
        status.plans_first.then(|| "plans first".cyan()),
        (window > 0).then(|| format!("context {}%", (context_used * 100).div_ceil(window)).dim()),
        Some(format!("{} mode", status.mode).dim()),
        Some(status.model.clone().dim()),
        status.test.as_ref().map(|test| format!("test: {test}").dim()),
    ];
    let spans = parts.into_iter().flatten().flat_map(|part| [" · ".dim(), part]).skip(1);
    Row::clipped(std::iter::once("  ".into()).chain(spans), width)
}

pub(crate) fn keys(width: usize) -> Vec<Row> {
    let row = |[key, does, other_key, other_does]: [&str; 4]| {
        let spans = [
            format!("  {key:12}").cyan(),
            format!("{does:18}").into(),
            format!("{other_key:11}").cyan(),
            other_does.to_owned().into(),
        ];
        Passage::new(spans).rows(width)
    };
    KEYS.into_iter().flat_map(row).collect()
}
