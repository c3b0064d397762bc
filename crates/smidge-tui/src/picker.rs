//! A list that takes the composer's place until one line is chosen. Typing narrows it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Stylize;
use smidge_protocol::one_line;

use crate::canvas::{Frame, Size};
use crate::choices::Action;
use crate::list::{self, LIST_ROWS};
use crate::text::Row;

const MAX_LABEL_BYTES: usize = 300;

pub(crate) struct Choice {
    label: String,
    remark: String,
    action: Action,
    /// What the Delete key does.
    removal: Option<Action>,
}

impl Choice {
    pub(crate) fn new(text: &str, remark: impl Into<String>, action: Action) -> Self {
        let label = one_line(&text[..text.floor_char_boundary(MAX_LABEL_BYTES)]);
        Self { label, remark: remark.into(), action, removal: None }
    }

    pub(crate) fn removed_by(self, removal: Action) -> Self {
        Self { removal: Some(removal), ..self }
    }
}

pub(crate) struct Picker {
    title: String,
    choices: Vec<Choice>,
    filter: String,
    /// The indices of the choices that have every word of the filter.
    matches: Vec<usize>,
    selected: usize,
    /// What follows if nothing is chosen.
    pub on_close: Action,
}

impl Picker {
    pub(crate) fn new(title: impl Into<String>, choices: Vec<Choice>) -> Self {
        let matches = (0..choices.len()).collect();
        let (title, on_close) = (title.into(), Action::Nothing);
        Self { title, choices, filter: String::new(), matches, selected: 0, on_close }
    }

    /// Starts on the last line, for a list that has the newest there.
    pub(crate) fn at_end(self) -> Self {
        Self { selected: self.choices.len().saturating_sub(1), ..self }
    }

    /// What was chosen, if `key` chooses.
    pub(crate) fn press(&mut self, key: KeyEvent) -> Option<Action> {
        if let Some(by) = list::motion(key, LIST_ROWS) {
            self.selected = list::moved(self.selected, by, self.matches.len());
        }
        match (key.code, key.modifiers) {
            (KeyCode::Enter, _) => return Some(self.choice()?.action.clone()),
            (KeyCode::Delete, _) | (KeyCode::Char('d'), KeyModifiers::CONTROL) => {
                return self.choice()?.removal.clone();
            }
            (KeyCode::Backspace, _) => {
                self.filter.pop();
                self.narrow("");
            }
            (KeyCode::Char(letter), KeyModifiers::NONE | KeyModifiers::SHIFT) => {
                self.narrow(&letter.to_string())
            }
            _ => {}
        }
        None
    }

    pub(crate) fn narrow(&mut self, more: &str) {
        let selected = self.matches.get(self.selected).copied().unwrap_or(0);
        self.filter += more;
        let filter = self.filter.to_lowercase();
        let has_words = |&index: &usize| {
            let label = self.choices[index].label.to_lowercase();
            filter.split_whitespace().all(|word| label.contains(word))
        };
        self.matches = (0..self.choices.len()).filter(has_words).collect();
        self.selected = self.matches.iter().rposition(|&index| index <= selected).unwrap_or(0);
    }

    fn choice(&self) -> Option<&Choice> {
        Some(&self.choices[*self.matches.get(self.selected)?])
    }

    pub(crate) fn draw(&self, Size { width, height }: Size) -> Frame {
        let title =
            Row::clipped([format!("{} ", self.title).bold(), self.filter.clone().into()], width);
        let cursor = Some((0, title.width().min(width - 1)));
        let choices = self.matches.iter().map(|&index| &self.choices[index]);
        let lines: Vec<_> = choices.map(|choice| (&*choice.label, &*choice.remark)).collect();
        let place = match lines.len() {
            0 => "nothing here".to_owned(),
            count => format!("{} of {count} · Enter chooses", self.selected + 1),
        };
        let can_remove = self.choice().is_some_and(|choice| choice.removal.is_some());
        let removal = if can_remove { " · Ctrl+D deletes" } else { "" };
        let keys = format!("  {place}{removal} · type to narrow · Esc closes");

        let mut rows = vec![title];
        rows.extend(list::draw(&lines, self.selected, width, height.saturating_sub(2)));
        rows.push(Row::clipped([keys.dim()], width));
        Frame { rows, cursor }
    }
}
