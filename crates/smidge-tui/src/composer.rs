//! The text that the user is writing.

use std::ops::Range;

use crossterm::event::KeyEvent;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui::widgets::Widget;
use ratatui_textarea::{CursorMove, Input, Key, TextArea, WrapMode};
use smidge_protocol::printable;
use unicode_width::UnicodeWidthStr;

use crate::canvas::{Frame, Size};
use crate::text::{Row, counted};

/// A longer paste is shown as a label.
const MAX_PASTED_LINES: usize = 10;
const MAX_PASTED_BYTES: usize = 1000;
/// So is any longer text, since each key lays out all that there is.
const MAX_EDITED_BYTES: usize = 8 << 10;

pub(crate) struct Composer {
    area: TextArea<'static>,
    /// Each label, and the text that it stands for.
    folded: Vec<(String, String)>,
    /// The entry of the history that is shown, and the text that was there before.
    recalled: Option<(usize, String)>,
}

impl Default for Composer {
    fn default() -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        Self { area, folded: Vec::new(), recalled: None }
    }
}

impl Composer {
    pub(crate) fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// The text with its labels, and the cursor's offset in it.
    pub(crate) fn shown(&self) -> (String, usize) {
        let (lines, cursor) = (self.area.lines(), self.area.cursor());
        let before: usize = lines[..cursor.0].iter().map(|line| line.len() + 1).sum();
        let within: usize = lines[cursor.0].chars().take(cursor.1).map(char::len_utf8).sum();
        (lines.join("\n"), before + within)
    }

    pub(crate) fn text(&self) -> String {
        let (shown, _) = self.shown();
        let unfold = |text: String, (label, whole): &(String, String)| text.replace(label, whole);
        let text = self.folded.iter().fold(shown.clone(), unfold);
        // What the user cannot see must not become a command.
        let is_command = |text: &str| text.trim_start().starts_with(['!', '/']);
        if is_command(&text) && !is_command(&shown) { format!("Pasted:\n{text}") } else { text }
    }

    pub(crate) fn take(&mut self) -> String {
        let text = self.text();
        self.set("");
        text
    }

    pub(crate) fn set(&mut self, text: &str) {
        self.recalled = None;
        self.area.clear();
        self.insert(text, text.len() > MAX_EDITED_BYTES);
    }

    /// Puts `text` before what is written.
    pub(crate) fn put_back(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        // In front, a command would take the rest for its own.
        let in_order = |rest| {
            if text.starts_with(['!', '/']) {
                [rest, text.to_owned()]
            } else {
                [text.to_owned(), rest]
            }
        };
        if let Some((_, draft)) = &mut self.recalled {
            *draft = in_order(std::mem::take(draft)).join("\n").trim_matches('\n').to_owned();
            return;
        }
        let (shown, _) = self.shown();
        if text.starts_with(['!', '/']) && !shown.is_empty() {
            return self.set(&format!("{}\n{text}", self.text()));
        }
        self.set(text);
        if !shown.is_empty() {
            self.area.insert_str(format!("\n{shown}"));
        }
    }

    pub(crate) fn paste(&mut self, text: &str) {
        // Terminals send a pasted line's end as they send Enter.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.insert(
            &text,
            text.len() > MAX_PASTED_BYTES || text.lines().count() > MAX_PASTED_LINES,
        );
    }

    fn insert(&mut self, text: &str, is_long: bool) {
        if is_long || printable(text) != text {
            let size = counted(text.lines().count(), "line");
            let label = format!("[paste {}: {size}]", self.folded.len() + 1);
            self.area.insert_str(&label);
            self.folded.push((label, text.to_owned()));
        } else {
            self.area.insert_str(text);
        }
    }

    /// `range` is in bytes of [`shown`](Self::shown).
    pub(crate) fn replace(&mut self, range: Range<usize>, text: &str) {
        let (shown, cursor) = self.shown();
        let (Some(back), Some(old)) = (shown.get(range.start..cursor), shown.get(range)) else {
            return;
        };
        back.chars().for_each(|_| self.area.move_cursor(CursorMove::Back));
        self.area.delete_str(old.chars().count());
        self.insert(text, false);
    }

    pub(crate) fn edit(&mut self, key: KeyEvent) {
        // Shift would start a selection.
        match (Input { shift: false, ..key.into() }) {
            Input { key: Key::Char('j'), ctrl: true, .. } => self.area.insert_newline(),
            Input { key: Key::Char('u'), ctrl: true, .. } => drop(self.area.delete_line_by_head()),
            // Ctrl+_ arrives as any of these.
            Input { key: Key::Char('7' | '_' | '-'), ctrl: true, .. } => drop(self.area.undo()),
            input => drop(self.area.input(input)),
        }
    }

    /// Moves up or down a row, or from the first or last row to another entry of `history`.
    pub(crate) fn step(&mut self, is_up: bool, history: &[String]) {
        let before = self.area.cursor();
        self.area.move_cursor(if is_up { CursorMove::Up } else { CursorMove::Down });
        if self.area.cursor() != before {
            return;
        }
        let (index, draft) = self.recalled.take().unwrap_or_else(|| (history.len(), self.text()));
        let wanted = if is_up { index.saturating_sub(1) } else { history.len().min(index + 1) };
        if wanted != index {
            self.set(history.get(wanted).unwrap_or(&draft));
        }
        self.recalled = (wanted < history.len()).then_some((wanted, draft));
    }

    /// `marker` is two columns wide.
    pub(crate) fn draw(&self, marker: Span<'static>, hint: Span<'static>, size: Size) -> Frame {
        if self.is_empty() {
            return Frame {
                rows: vec![Row::clipped([marker, hint], size.width)],
                cursor: Some((0, 2)),
            };
        }
        // One column is left for the cursor after a full row.
        let area = Rect::new(0, 0, size.width as u16 - 3, size.height as u16);
        let mut buffer = Buffer::empty(area);
        self.area.render(area, &mut buffer);
        let (cursor, top) = (self.area.screen_cursor(), usize::from(self.area.scroll_offset().0));
        let mut lines: Vec<_> = (0..area.height).map(|row| line_of(&buffer, row)).collect();
        let written = lines.iter().rposition(|line| !line.is_empty()).unwrap_or(0);
        lines.truncate(self.area.lines().len().max(written.max(cursor.row - top) + 1));

        let markers = std::iter::once(marker).chain(std::iter::repeat("  ".into()));
        let row = |(marker, line): (_, String)| Row::clipped([marker, line.into()], size.width);
        Frame {
            rows: markers.zip(lines).map(row).collect(),
            cursor: Some((cursor.row - top, cursor.col + 2)),
        }
    }
}

fn line_of(buffer: &Buffer, row: u16) -> String {
    let (mut line, mut column) = (String::new(), 0);
    while let Some(cell) = buffer.cell((column, row)) {
        line += cell.symbol();
        column += cell.symbol().width().max(1) as u16;
    }
    line.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::plain;

    fn drawn(composer: &Composer) -> (String, Option<(usize, usize)>) {
        let frame = composer.draw("> ".into(), "".into(), Size { width: 13, height: 3 });
        (plain(&frame.rows), frame.cursor)
    }

    #[test]
    fn it_grows_and_then_scrolls_with_the_cursor() {
        let mut composer = Composer::default();
        composer.paste("漢字漢字漢字");
        assert_eq!(drawn(&composer), ("> 漢字漢字漢\n  字\n".into(), Some((1, 4))));
        composer.paste("\r\na\rb");
        assert_eq!(drawn(&composer), ("> 字\n  a\n  b\n".into(), Some((2, 3))));
    }

    #[test]
    fn a_folded_paste_is_sent_whole_but_never_as_a_command() {
        let (mut composer, log) = (Composer::default(), "! Undefined \x1b[0m\n".repeat(2));
        composer.paste(&log);
        assert_eq!(composer.shown().0, "[paste 1: 2 lines]");
        assert_eq!(composer.take(), format!("Pasted:\n{log}"));
    }

    #[test]
    fn the_draft_survives_a_look_at_the_history() {
        let (mut composer, history) = (Composer::default(), ["a\nb".to_owned(), "c".to_owned()]);
        composer.paste("draft");
        let steps = [true, true, true, true, false, false, false, false].map(|is_up| {
            composer.step(is_up, &history);
            composer.text()
        });
        assert_eq!(steps, ["c", "a\nb", "a\nb", "a\nb", "a\nb", "c", "draft", "draft"]);
    }
}
