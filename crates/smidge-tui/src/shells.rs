//! A tab for each shell, and the output of the one that is open.

use std::time::{Duration, Instant};

use ratatui::style::Stylize;
use smidge_chat::Chat;
use smidge_protocol::view::ShellTab;

use crate::canvas::Size;
use crate::text::{Fit, Passage, Row};

/// How much is read to follow the output, and once when the user scrolls back.
const LATEST_BYTES: usize = 8 << 10;
const EARLIER_BYTES: usize = 1 << 20;
const READ_EVERY: Duration = Duration::from_millis(100);

pub(crate) struct ShellView {
    pub name: String,
    lines: Vec<String>,
    read_at: Option<Instant>,
    /// How many of the last lines are scrolled out of sight. Until it is 0 again, they stand still.
    back: usize,
    pub page: usize,
}

impl ShellView {
    /// The tab after `open`; `None` is the conversation.
    pub(crate) fn next(open: Option<&Self>, tabs: &[ShellTab]) -> Option<Self> {
        let index = open.and_then(|open| tabs.iter().position(|tab| tab.name == open.name));
        let name = tabs.get(index.map_or(0, |index| index + 1))?.name.clone();
        Some(Self { name, lines: Vec::new(), read_at: None, back: 0, page: 1 })
    }

    pub(crate) fn scroll(&mut self, down: isize, chat: &Chat) {
        if self.back == 0 && down < 0 {
            self.read(chat, EARLIER_BYTES);
        }
        self.back = self.back.saturating_add_signed(-down).min(self.lines.len().saturating_sub(1));
    }

    pub(crate) fn follow(&mut self) {
        self.back = 0;
    }

    fn read(&mut self, chat: &Chat, max_bytes: usize) {
        let printed = chat.shell_output(&self.name, 0, max_bytes).unwrap_or_default();
        self.lines = (printed.lines + &printed.unfinished).lines().map(String::from).collect();
        self.read_at = Some(Instant::now());
    }

    pub(crate) fn draw(
        &mut self,
        tab: &ShellTab,
        chat: &Chat,
        Size { width, height }: Size,
    ) -> Vec<Row> {
        if self.back == 0 && self.read_at.is_none_or(|at| at.elapsed() >= READ_EVERY) {
            self.read(chat, LATEST_BYTES);
        }
        self.page = height.saturating_sub(2).max(1);
        let fitted = |line: &String| {
            let end = line.ceil_char_boundary(line.len().saturating_sub(LATEST_BYTES));
            Passage::new([line[end..].to_owned().into()])
                .fit(Fit::BreakAnywhere)
                .beside("│ ".dim())
                .rows(width)
        };
        let upwards =
            self.lines.iter().rev().skip(self.back).flat_map(|line| fitted(line).into_iter().rev());
        let mut rows: Vec<_> = upwards.take(self.page).collect();
        let heading = ["┌ ".dim(), tab.state.clone().bold(), format!("  $ {}", tab.command).into()];
        rows.push(Row::clipped(heading, width));
        rows.reverse();
        rows.resize(self.page + 1, Row::clipped(["│".dim()], width));
        let paused = if self.back > 0 { "paused · " } else { "" };
        let ends = if tab.is_running { "kills" } else { "closes" };
        let keys =
            format!("└ {paused}PgUp PgDn scroll · Ctrl+L clears · Ctrl+X {ends} · Esc goes back");
        rows.push(Row::clipped([keys.dim()], width));
        rows
    }
}

pub(crate) fn tab_bar(tabs: &[ShellTab], open: Option<&str>, width: usize) -> Row {
    let mut spans = vec!["  Ctrl+T".dim()];
    for tab in tabs {
        let name = if open == Some(&tab.name) {
            format!("[{}]", tab.name).bold()
        } else {
            tab.name.clone().into()
        };
        spans.extend([if tab.is_running { "  ● ".green() } else { "  ○ ".dim() }, name]);
        spans.extend((!tab.is_running).then(|| format!(" {}", tab.state).dim()));
    }
    Row::clipped(spans, width)
}
