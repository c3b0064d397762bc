//! Going back to before a message: to edit it, to have it answered again, or to delete it.

use smidge_protocol::Problem;
use smidge_protocol::view::{Body, Item, Tone};
use smidge_workspace::history::Which;

use crate::inbox::Message;
use crate::runner::Runner;
use crate::state::{Shared, State};

/// A message of the user's, and all that came of it.
pub(crate) struct Turn {
    first_item: u64,
    pub message: Message,
    /// What the user added while it ran, each with its item.
    pub steers: Vec<(u64, String)>,
    /// Its number in the session, if it got that far.
    pub request: Option<usize>,
    /// Its first entry in undo's history has this id or a higher one.
    pub checkpoint: Option<u64>,
    /// What goes with this request, or with the next if this is none: a `!command` and its output.
    pub to_share: Option<String>,
}

pub(crate) enum Replacement {
    Text(String),
    Same,
    Nothing,
}

impl Turn {
    pub(crate) fn new(first_item: u64, message: Message) -> Self {
        Self {
            first_item,
            message,
            steers: Vec::new(),
            request: None,
            checkpoint: None,
            to_share: None,
        }
    }

    /// All that the user asked for in the items before `end`.
    fn text_before(&self, end: u64) -> Vec<&str> {
        let steers = self.steers.iter().map(|(item, text)| (*item, text));
        let all = std::iter::once((self.first_item, &self.message.text)).chain(steers);
        all.filter(|(item, _)| *item < end).map(|(_, text)| text.as_str()).collect()
    }
}

pub(crate) fn no_request() -> Problem {
    Problem::usage("that is no part of a request", "choose one of your messages, or its answer")
}

impl State {
    pub(crate) fn turn_of(&self, item: u64) -> Option<usize> {
        let begun = self.turns.partition_point(|turn| turn.first_item <= item);
        begun.checked_sub(1).filter(|_| self.board.has(item))
    }

    /// Shows a message that the present turn's request has taken up.
    pub(crate) fn add_steer(&mut self, message: &Message) {
        let item = self.echo(message);
        if let Some(turn) = self.turns.last_mut() {
            turn.steers.push((item, message.text.clone()));
        }
    }

    /// All that `turn` and the later ones changed.
    fn changes_from(&self, turn: usize) -> Option<Which> {
        let id = self.turns[turn..].iter().find_map(|turn| turn.checkpoint)?;
        Some(Which::Since { id, session: self.session_id.clone() })
    }
}

impl Shared {
    pub(crate) fn restorable(&self, item: u64) -> Vec<String> {
        let state = self.read();
        let which = state.turn_of(item).and_then(|turn| state.changes_from(turn));
        let history = state.history.clone();
        drop(state);
        let paths = history.zip(which).and_then(|(history, which)| history.paths_of(&which).ok());
        paths.iter().flatten().map(|path| path.display().to_string()).collect()
    }
}

impl Runner {
    pub(crate) async fn rewind(
        &mut self,
        item: u64,
        restores_files: bool,
        then: Replacement,
    ) -> Result<(), Problem> {
        let restores_files = restores_files && !self.shared.restorable(item).is_empty();
        let (turn, request, changes) = {
            let state = self.shared.read();
            let turn = state.turn_of(item).ok_or_else(no_request)?;
            (turn, state.turns[turn..].iter().find_map(|it| it.request), state.changes_from(turn))
        };
        // The files come first: if that fails, the conversation still tells what was done to them.
        let undone = match changes.clone().filter(|_| restores_files) {
            Some(changes) => Some(self.undo(changes).await?),
            None => None,
        };
        request.map_or(Ok(()), |number| self.agent().go_back(number))?;
        if let Some(Which::Since { id, session }) = changes {
            self.agent().toolkit().forget_seen_since(id, &session);
        }
        let (turn, last_said) = self.shared.change(|state| {
            let is_said = |it: &&Item| it.id <= item && matches!(it.body, Body::User { .. });
            let last_said = state.board.items().rfind(is_said).map_or(item, |it| it.id);
            let turn = state.turns.split_off(turn).swap_remove(0);
            state.board.cut_from(turn.first_item);
            undone.map(|note| state.board.add(note));
            (turn, last_said)
        });
        let mut message = turn.message.clone();
        match then {
            Replacement::Same => {
                message.text = turn.text_before(item + 1).join("\n\n");
                self.submit(message).await
            }
            Replacement::Text(new) => {
                // What only the old text named goes with it.
                let named = self.shared.message(&message.text, Vec::new()).files;
                message.files.retain(|path| !named.contains(path));
                let text = [turn.text_before(last_said), vec![&new]].concat().join("\n\n");
                self.submit(self.shared.message(&text, message.files)).await
            }
            Replacement::Nothing => Ok(()),
        }
    }

    /// Takes changes back, and returns the note that says so.
    pub(crate) async fn undo(&mut self, which: Which) -> Result<Body, Problem> {
        let stop = self.stop.clone();
        let undone = stop.run_until_cancelled(self.agent().toolkit().undo(which, false)).await;
        let undone = undone.ok_or_else(crate::runner::stopped)??;
        let tone = if undone.report.conflicts.is_empty() { Tone::Plain } else { Tone::Bad };
        Ok(Body::Note { tone, text: undone.describe("/undo") })
    }
}
