//! A question that waits for the user, with its diff or command.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Stylize;
use smidge_protocol::Answer;
use smidge_protocol::view::Asking;

use crate::canvas::{Frame, Size};
use crate::composer::Composer;
use crate::text::{Passage, Row, lines, marked, rows};
use crate::{diff, list};

/// A key that comes sooner after the question, or after other typing, was not meant for it.
const REACTION: Duration = Duration::from_millis(400);
const YES: &str = "yes";
const ALWAYS: &str = "always";
const NO: &str = "no";

pub(crate) struct Question {
    pub asking: Asking,
    /// The title and the detail, and the width that they are for.
    body: (Vec<Row>, usize),
    top: usize,
    page: usize,
    /// When it was first drawn, or a letter was last typed.
    quiet_since: Option<Instant>,
    has_keys: bool,
    /// As much of an answer's word as is typed. It may yet become another, as "you" or "also".
    word: String,
    /// Why the answer is no.
    reason: Option<Composer>,
}

pub(crate) enum Pressed {
    Answered(Answer),
    Used,
    /// The user has backed out of giving this reason.
    Withheld(String),
    /// Nor were these earlier letters meant for the question.
    Unused(String),
}

impl Question {
    pub(crate) fn new(asking: Asking) -> Self {
        let body = Default::default();
        Self {
            asking,
            body,
            top: 0,
            page: 1,
            quiet_since: None,
            has_keys: false,
            word: String::new(),
            reason: None,
        }
    }

    /// Takes the keys once it has been seen for a moment, unless the user is writing something.
    pub(crate) fn watch(&mut self, is_writing: bool) {
        self.quiet_since.get_or_insert_with(Instant::now);
        self.has_keys |= self.is_quiet() && !is_writing;
    }

    /// Notes that the user is busy with something else.
    pub(crate) fn stand_back(&mut self) {
        (self.quiet_since, self.has_keys, self.word) = (None, false, String::new());
    }

    pub(crate) fn has_keys(&self) -> bool {
        self.has_keys
    }

    pub(crate) fn reason(&mut self) -> Option<&mut Composer> {
        self.reason.as_mut().filter(|_| self.has_keys)
    }

    pub(crate) fn take_reason(&mut self) -> String {
        self.reason.take().map(|reason| reason.text()).unwrap_or_default()
    }

    /// A `y` or an `n` that no other key follows is an answer. An `a` lasts, so it needs Enter.
    pub(crate) fn settle(&mut self) -> Option<Answer> {
        if self.word.len() != 1 || !self.is_quiet() {
            return None;
        }
        match self.meaning(&self.word)? {
            ALWAYS => None,
            NO if self.asking.takes_reason => {
                (self.word, self.reason) = (String::new(), Some(Composer::default()));
                None
            }
            word => Some(answer(word)),
        }
    }

    pub(crate) fn press(&mut self, key: KeyEvent) -> Pressed {
        if !self.has_keys {
            self.has_keys = key.code == KeyCode::Tab && self.is_quiet();
            return if self.has_keys { Pressed::Used } else { Pressed::Unused(String::new()) };
        }
        if let Some(by) = list::motion(key, self.page) {
            self.top = self.top.saturating_add_signed(by).min(self.last_top());
            return Pressed::Used;
        }
        match (&mut self.reason, key.code) {
            (Some(reason), KeyCode::Enter) => {
                let reason = reason.take().trim().to_owned();
                return Pressed::Answered(Answer::No { reason });
            }
            (Some(_), KeyCode::Esc) => return Pressed::Withheld(self.take_reason()),
            (Some(reason), _) => reason.edit(key),
            (None, _) => return self.spell(key),
        }
        Pressed::Used
    }

    fn spell(&mut self, key: KeyEvent) -> Pressed {
        let word = std::mem::take(&mut self.word);
        let meant = self.meaning(&word);
        match key.code {
            KeyCode::Enter => return meant.map(answer).map_or(Pressed::Used, Pressed::Answered),
            KeyCode::Char(letter) if KeyModifiers::SHIFT.contains(key.modifiers) => {
                let longer = format!("{word}{letter}");
                if self.meaning(&longer).is_some() {
                    (self.word, self.quiet_since) = (longer, Some(Instant::now()));
                } else if meant == Some(NO) && self.asking.takes_reason {
                    self.reason.insert(Composer::default()).set(&longer);
                } else {
                    return Pressed::Unused(word);
                }
            }
            _ if word.is_empty() => return Pressed::Unused(word),
            _ => {}
        }
        Pressed::Used
    }

    /// The answer's word that begins with `typed`.
    fn meaning(&self, typed: &str) -> Option<&'static str> {
        let always = (!self.asking.question.kind.is_empty()).then_some(ALWAYS);
        let mut words = [YES, NO].into_iter().chain(always);
        words.find(|word| !typed.is_empty() && word.starts_with(&typed.to_lowercase()))
    }

    fn is_quiet(&self) -> bool {
        self.quiet_since.is_some_and(|since| since.elapsed() >= REACTION)
    }

    fn last_top(&self) -> usize {
        self.body.0.len().saturating_sub(self.page)
    }

    pub(crate) fn draw(&mut self, is_writing: bool, Size { width, height }: Size) -> Frame {
        if self.body.1 != width {
            self.body = (rows(&self.passages(), width), width);
        }
        let foot = match &self.reason {
            Some(reason) if self.has_keys => {
                let hint = "Why not? Enter sends, even with no reason".dim();
                reason.draw("✗ ".red(), hint, Size { width, height: 3 })
            }
            _ => {
                Frame { rows: self.keys(is_writing).beside("  ".into()).rows(width), cursor: None }
            }
        };
        self.page = height.saturating_sub(foot.rows.len() + 1).max(1);
        self.top = self.top.min(self.last_top());

        let body = &self.body.0;
        let mut rows: Vec<_> = body.iter().skip(self.top).take(self.page).cloned().collect();
        let (first, last, all) = (self.top + 1, self.top + rows.len(), body.len());
        let place = format!("  rows {first} to {last} of {all} · ↑ ↓ PgUp PgDn scroll").yellow();
        rows.push(Row::clipped((rows.len() < all).then_some(place), width));
        let cursor = foot.cursor.map(|(row, column)| (rows.len() + row, column));
        rows.extend(foot.rows);
        Frame { rows, cursor }
    }

    fn passages(&self) -> Vec<Passage> {
        let Asking { question, files, .. } = &self.asking;
        let mut passages = lines(&question.title, Stylize::bold);
        passages.extend(match files.is_empty() {
            true => lines(&question.detail, |it| it),
            false => diff::render(&question.detail),
        });
        marked("? ".yellow().bold(), passages)
    }

    fn keys(&self, is_writing: bool) -> Passage {
        if !self.has_keys {
            return Passage::new(is_writing.then(|| "Tab to answer; your text stays".yellow()));
        }
        let kind = &self.asking.question.kind;
        if let Some(word) = self.meaning(&self.word) {
            let effect = match word {
                ALWAYS => format!(" to always allow {kind}"),
                _ => format!(" for {word}"),
            };
            return Passage::new(["Enter".yellow().bold(), effect.into()]);
        }
        let mut spans = vec!["y".yellow().bold(), " yes   ".into()];
        if !kind.is_empty() {
            spans.extend(["a".yellow().bold(), format!(" always allow {kind}   ").into()]);
        }
        spans.extend(["n".yellow().bold(), " no".into()]);
        Passage::new(spans)
    }
}

fn answer(word: &str) -> Answer {
    match word {
        YES => Answer::Once,
        ALWAYS => Answer::Always,
        _ => Answer::No { reason: String::new() },
    }
}

/// What a slow typist has left of "yes" or "no" when its first letter has given `answer`.
pub(crate) fn rest_of_word(answer: &Answer) -> &'static str {
    if matches!(answer, Answer::No { .. }) { &NO[1..] } else { &YES[1..] }
}
