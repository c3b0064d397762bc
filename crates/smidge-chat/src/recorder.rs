//! Stores the view of a task that runs with no conversation around it.

use std::sync::Mutex;

use smidge_agent::Task;
use smidge_protocol::view::Status;
use smidge_protocol::{Event, Events};
use smidge_session::{Said, SharedSession, Timing};
use smidge_tools::Toolkit;

use crate::board::Board;
use crate::scribe::Scribe;

/// Has `session` hold what a conversation would have shown of `task`, which is about to run.
pub fn recording(toolkit: Toolkit, session: &SharedSession, task: &Task) -> Toolkit {
    let (mut board, mut scribe) = (Board::default(), Scribe::default());
    (board.session, scribe.pack) = (Some(session.clone()), toolkit.registry().pack().cloned());
    toolkit.learn_secrets();
    board.say(Said {
        text: toolkit.shells().redact(&task.text),
        files: task.files.clone(),
        timing: Timing::Next,
        mark: Some((toolkit.history().upcoming_id(), 0)),
    });
    scribe.begin_request(Vec::new());
    let (view, others) = (Mutex::new((board, scribe)), toolkit.events().clone());
    toolkit.with_events(Events::new(move |event| {
        others.send(event.clone());
        let ((board, scribe), is_last) =
            (&mut *view.lock().unwrap(), matches!(event, Event::Result(_)));
        scribe.record(event, board, &mut Status::default());
        if is_last {
            board.end_turn();
        }
    }))
}
