//! Plays a stored conversation back.

use std::collections::{BTreeMap, BTreeSet};

use smidge_protocol::view::Tone;
use smidge_session::{Moment, Said, SharedSession, Timing, Transcript};
use smidge_tools::Pack;
use smidge_workspace::Workspace;

use crate::board::Board;
use crate::inbox::Message;
use crate::inferred::Inference;
use crate::rewind::Turn;
use crate::scribe;
use crate::state::Shared;

const KILLED: &str = "Interrupted: smidge ended before this was finished.";

impl Shared {
    /// Puts `session` in place of whatever is shown. All that is shown from now on goes into it.
    pub(crate) fn show(&self, session: &SharedSession) {
        self.change(|state| {
            state.board.clear();

            state.turns = replay(
                &session.lock(),
                &mut state.board,
                &self.workspace,
                state.scribe.pack.as_ref(),
            );
            state.scribe.take_up(&state.board);
            state.board.session = Some(session.clone());
            state.note_session();
        });
    }
}

/// Adds the items of `transcript` to `board`, and returns the user's messages among them.
pub(crate) fn replay(
    transcript: &Transcript,
    board: &mut Board,
    workspace: &Workspace,
    pack: Option<&Pack>,
) -> Vec<Turn> {
    let (mut turns, mut items, mut open) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
    let (mut inference, mut is_in_turn) = (Inference::new(workspace, pack), false);
    for (entry, moment) in transcript.moments() {
        let said = match moment {
            Moment::Said(said) => {
                is_in_turn |= said.timing != Timing::Aside;
                Some(said.clone())
            }
            Moment::Shown { of, settled, item: body } => {
                let id = match of.and_then(|of| items.get(&of)) {
                    Some(&id) => id,
                    None => *items.entry(entry).or_insert(board.push(body.clone(), settled)),
                };
                if of.is_some() {
                    board.edit(id, |item| (item.body, item.settled) = (body.clone(), settled));
                }
                if settled {
                    open.remove(&id)
                } else {
                    open.insert(id)
                };
                None
            }
            Moment::Ended { was_killed } => {
                is_in_turn = false;
                if was_killed {
                    board.note(Tone::Bad, KILLED);
                }
                None
            }
            _ if is_in_turn => None,
            _ => inference.show(moment, board),
        };
        if let Some(said) = said {
            let Said { text, files, timing, mark } = said.clone();
            let (item, message) = (board.say(said).0, Message::new(text, files));
            turns.push(Turn { item, entry: Some(entry), message, timing, mark });
        }
    }
    open.into_iter().for_each(|id| board.edit(id, scribe::cut_short));
    turns
}
