//! What a search can tell the user if it ends without a fix.

use std::collections::BTreeMap;
use std::path::PathBuf;

use smidge_tools::Ticket;
use smidge_workspace::Change;

use super::doubt::Doubt;
use super::sites::room;
use crate::unit::Unit;

const LINES_TOLD: usize = 3;
const CODE_BYTES: usize = 100;
/// A wider change says nothing about any one of its lines.
const NARROW_LINES: usize = 5;

/// They reach the ticket when this is dropped, since the time limit may end a search at any point.
pub(super) struct Findings<'a> {
    ticket: &'a Ticket<'a>,
    lines: BTreeMap<(PathBuf, usize), Line>,
    refusal: Option<Doubt>,
}

#[derive(Default)]
struct Line {
    code: String,
    weight: f64,
    tried: usize,
    /// Of those tried, the changes that got further in the tests than the original.
    helped: usize,
}

impl<'a> Findings<'a> {
    pub(super) fn new(ticket: &'a Ticket<'a>) -> Self {
        Self { ticket, lines: BTreeMap::new(), refusal: None }
    }

    /// Shares a suspect's `weight` among its lines.
    pub(super) fn suspect(&mut self, unit: &Unit, suspicion: &[f64], weight: f64) {
        let (first, total) = (unit.location().line, suspicion.iter().sum::<f64>());
        for (at, code) in unit.lines().iter().enumerate().filter(|(at, _)| suspicion[*at] > 0.0) {
            let line = self.lines.entry((unit.path.clone(), first + at)).or_default();
            let (start, rest) = code.trim().split_at(code.trim().floor_char_boundary(CODE_BYTES));
            line.code = format!("{start}{}", if rest.is_empty() { "" } else { "…" });
            line.weight += weight * room(code) * suspicion[at] / total;
        }
    }

    pub(super) fn tried(&mut self, changes: &[Change], has_helped: bool) {
        for change in changes {
            let [old, new] = [&change.before, &change.after].map(|side| {
                side.as_deref().unwrap_or_default().split(|&byte| byte == b'\n').collect::<Vec<_>>()
            });
            let above = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
            let ends = old[above..].iter().rev().zip(new[above..].iter().rev());
            let changed = (old.len() - above - ends.take_while(|(a, b)| a == b).count()).max(1);
            for number in (above + 1..=above + changed).filter(|_| changed <= NARROW_LINES) {
                if let Some(line) = self.lines.get_mut(&(change.path.clone(), number)) {
                    line.tried += 1;
                    line.helped += usize::from(has_helped);
                }
            }
        }
    }

    /// Keeps a candidate that fails as the nearest miss, unless one has passed.
    pub(super) fn got_furthest(&self, changes: &[Change]) {
        if self.refusal.is_none() {
            self.ticket.note_partial_fix(changes.into());
        }
    }

    pub(super) fn refused(&mut self, changes: &[Change], doubt: Doubt) {
        self.got_furthest(changes);
        self.refusal.get_or_insert(doubt);
    }
}

impl Drop for Findings<'_> {
    fn drop(&mut self) {
        let mut lines: Vec<_> = self.lines.iter().collect();
        let weight = |line: &Line| line.weight + f64::from(line.helped > 0);
        lines.sort_by(|(_, a), (_, b)| weight(b).total_cmp(&weight(a)));
        let mut told = String::new();
        for ((path, number), Line { code, tried, helped, .. }) in lines.into_iter().take(LINES_TOLD)
        {
            told += if told.is_empty() { "The likeliest lines:\n" } else { "" };
            told += &format!("  {}:{number}: `{code}`", path.display());
            told += &match tried {
                0 => "\n".into(),
                _ => format!(" (edits tried: {tried}, got further: {helped})\n"),
            };
        }
        if let Some(doubt) = &self.refusal {
            told += &format!("One candidate passed the tests, but was refused: {doubt}.");
        }
        self.ticket.note_findings(told.trim_end().into());
    }
}
