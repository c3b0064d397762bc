//! The live area, from the open items at its top to the status at its foot.

use ratatui::style::Stylize;

use super::Ui;
use crate::canvas::{Frame, Size};
use crate::text::Row;
use crate::{shells, status};

const MAX_COMPOSER_ROWS: usize = 12;

impl Frame {
    fn append(&mut self, below: Self) {
        let cursor = below.cursor.map(|(row, column)| (self.rows.len() + row, column));
        self.cursor = self.cursor.or(cursor);
        self.rows.extend(below.rows);
    }

    /// Cuts rows off the top, or off the foot where the cursor would be lost.
    fn fit(&mut self, height: usize) {
        let excess = self.rows.len().saturating_sub(height);
        let cut = self.cursor.map_or(excess, |(row, _)| excess.min(row));
        self.rows.drain(..cut);
        self.rows.truncate(height);
        self.cursor = self.cursor.map(|(row, column)| (row - cut, column));
    }
}

impl Ui {
    pub(super) fn frame(&mut self) -> Frame {
        let Size { width, height } = self.size;
        let is_writing = !self.composer.is_empty();
        match &mut self.question {
            Some(question) if self.picker.is_some() => question.stand_back(),
            // Keys that are still unread were pressed before this frame.
            Some(question) => question.watch(is_writing || !self.terminal.events.is_empty()),
            None => {}
        }
        let mut input = match &self.picker {
            Some(picker) => picker.draw(self.size),
            None => self.input(),
        };
        let activity = status::activity(&self.status, width);

        let mut middle = Frame { rows: vec![Row::default()], cursor: None };
        let room = height.saturating_sub(input.rows.len() + activity.len() + 2);
        if let Some(question) = self.question.as_mut().filter(|_| self.picker.is_none()) {
            middle.append(question.draw(is_writing, Size { width, height: room }));
            input.cursor.take_if(|_| question.has_keys());
        } else if let Some(open) = &mut self.shell
            && let Some(tab) = self.status.shells.iter().find(|tab| tab.name == open.name)
        {
            let size = Size { width, height: room.min(height * 2 / 3) };
            middle.rows.extend(open.draw(tab, &self.chat, size));
        }
        middle.rows.extend(activity);
        if middle.rows.len() > 1 {
            middle.rows.push(Row::default());
        }

        let open_items = self.transcript.live();
        let rows = open_items[open_items.len().saturating_sub(height)..].to_vec();
        let mut frame = Frame { rows, cursor: None };
        frame.append(middle);
        frame.append(input);
        frame.fit(height);
        frame
    }

    /// The composer and what stands below it.
    fn input(&self) -> Frame {
        let Size { width, height } = self.size;
        let (text, _) = self.composer.shown();
        let invitation = match &self.question {
            Some(_) => "",
            None if !self.status.queue.is_empty() => {
                "Enter steers, Alt+Enter queues, ↑ takes the last one back"
            }
            None if self.status.is_working => "Enter steers, Alt+Enter queues",
            None => "Ask anything · / commands · @ files · ! shell · ? keys",
        };
        let size = Size { width, height: (height / 2).min(MAX_COMPOSER_ROWS) };
        let mut frame = self.composer.draw("› ".cyan().bold(), invitation.dim(), size);
        let hint = self.hint.as_deref().or(match self.editing {
            Some(_) => Some("Enter goes back and asks this instead · Esc cancels"),
            None => text.starts_with('!').then_some("Enter runs this command"),
        });
        if self.menu.is_open() {
            frame.rows.extend(self.menu.draw(width, height - frame.rows.len()));
        } else if text == "?" {
            frame.rows.extend(status::keys(width));
        } else {
            let (tabs, open) = (&self.status.shells, self.shell.as_ref().map(|open| &*open.name));
            frame.rows.extend((!tabs.is_empty()).then(|| shells::tab_bar(tabs, open, width)));
            frame.rows.push(match hint {
                Some(hint) => Row::clipped([format!("  {hint}").yellow()], width),
                None => status::foot(&self.status, width),
            });
        }
        frame
    }
}
