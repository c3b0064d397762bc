//! Going back to before a message: to edit it, to have it answered again, or to delete it.

use smidge_protocol::Problem;
use smidge_protocol::view::{Body, Tone};
use smidge_session::{Said, Timing};
use smidge_workspace::history::Which;

use crate::inbox::Message;
use crate::runner::Runner;
use crate::state::{Shared, State};

/// A message of the user's, and where it stands in the view, the session and undo's history.
pub(crate) struct Turn {
    pub item: u64,
    pub entry: Option<u64>,
    pub mark: Option<(u64, usize)>,
    pub message: Message,
    pub timing: Timing,
}

pub(crate) enum Replacement {
    Text(Message),
    Same,
    Nothing,
}

pub(crate) fn no_request() -> Problem {
    Problem::usage("that is no part of a request", "choose one of your messages, or its answer")
}

impl State {
    /// Shows and stores a message.
    pub(crate) fn begin_turn(&mut self, message: Message, timing: Timing) {
        let running =
            self.turns.last().and_then(|turn| turn.mark).filter(|_| timing != Timing::Next);
        let mark = self.history.as_ref().map(|history| match running {
            Some((first, _)) => history.mark(&self.session_id, first),
            None => (history.upcoming_id(), 0),
        });
        let (text, files) = (self.redact(&message.text), message.files.clone());
        let (item, entry) = self.board.say(Said { text, files, timing, mark });
        self.turns.push(Turn { item, entry, mark, message, timing });
    }

    /// The message that `item` is, or that it came of.
    pub(crate) fn turn_of(&self, item: u64) -> Option<usize> {
        let led_to_it = |it: &Turn| it.item == item || it.item < item && it.timing != Timing::Aside;
        self.turns.iter().rposition(led_to_it).filter(|_| self.board.has(item))
    }

    /// The latest request, and each message that has steered it.
    pub(crate) fn present_request(&self) -> impl Iterator<Item = &Message> {
        let first = self.turns.iter().rposition(|turn| turn.timing == Timing::Next).unwrap_or(0);
        self.turns[first..].iter().filter(|turn| turn.timing != Timing::Aside).map(|it| &it.message)
    }

    fn mark_from(&self, turn: usize) -> Option<(u64, usize)> {
        self.turns[turn..].iter().find_map(|turn| turn.mark)
    }
}

impl Shared {
    pub(crate) fn restorable(&self, item: u64) -> Vec<String> {
        let state = self.read();
        let mark = state.turn_of(item).and_then(|turn| state.mark_from(turn));
        let (history, session) = (state.history.clone(), state.session_id.clone());
        drop(state);
        let paths = history.zip(mark).and_then(|(it, mark)| it.paths_since(&session, mark).ok());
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
        let gone_back = self.go_back(item, restores_files).await;
        if let (Err(_), Replacement::Text(message)) = (&gone_back, &then) {
            self.shared.change(|state| state.give_back(message.clone()));
        }
        let (old, timing) = gone_back?;
        let message = match then {
            Replacement::Nothing => return Ok(()),
            Replacement::Same => self.shared.message(&old.text, old.files),
            Replacement::Text(new) => {
                // What only the old text named goes with it.
                let (named, mut files) =
                    (self.shared.message(&old.text, Vec::new()).files, old.files);
                files.retain(|path| !named.contains(path));
                self.shared.message(&new.text, files)
            }
        };
        let steers = timing == Timing::Steer && message.is_request();
        self.submit(message, if steers { Timing::Steer } else { Timing::Next }).await
    }

    /// Takes away the message of `item` and all that follows it, and returns that message.
    async fn go_back(
        &mut self,
        item: u64,
        restores_files: bool,
    ) -> Result<(Message, Timing), Problem> {
        let changed = self.shared.restorable(item);
        let (said, entry, mark, id) = {
            let state = self.shared.read();
            let at = state.turn_of(item).ok_or_else(no_request)?;
            let Turn { message, timing, entry, .. } = &state.turns[at];
            ((message.clone(), *timing), *entry, state.mark_from(at), state.session_id.clone())
        };
        // The files come first: if that fails, the conversation still tells what was done to them.
        let notes = match mark.filter(|_| !changed.is_empty()) {
            None => Vec::new(),
            Some(mark) if restores_files => self.undo_since(mark, &id).await?,
            Some(_) => {
                let text = format!("These files keep their changes: {}.", changed.join(", "));
                vec![Body::Note { tone: Tone::Plain, text }]
            }
        };
        let session = self.session.clone();
        let went = entry.map_or(Ok(()), |entry| session.lock().go_back_to(entry));
        self.switch_to(session)?;
        mark.inspect(|(first, _)| self.agent().toolkit().forget_seen_since(*first, &id));
        notes.into_iter().for_each(|note| self.shared.add(note));
        went.map(|()| said)
    }

    async fn undo_since(
        &mut self,
        (first, steps): (u64, usize),
        session: &str,
    ) -> Result<Vec<Body>, Problem> {
        let (history, id) =
            (self.agent().toolkit().history().clone(), first + u64::from(steps > 0));
        let has_any = |mark| history.paths_since(session, mark).is_ok_and(|it| !it.is_empty());
        let mut notes = Vec::new();
        if has_any((id, 0)) {
            notes.push(self.undo(Which::Since { id, session: session.to_owned() }).await?);
        }
        if steps > 0 && has_any((first, steps)) {
            notes.push(self.undo(Which::Tail { id: first, steps }).await?);
        }
        Ok(notes)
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
