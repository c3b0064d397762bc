//! Ends a task whose changes are wanted as a patch.

use smidge_protocol::{Event, Outcome, Problem, Stop};
use smidge_tools::Ticket;

use crate::PROMPTS;
use crate::conversation::Conversation;

/// Sends the patch, and puts every file back.
pub(crate) fn deliver(
    ticket: &Ticket,
    conversation: &mut Conversation,
    mut outcome: Outcome,
) -> Outcome {
    let (patch, withdrawn) = (ticket.patch(), ticket.withdraw());
    let delivered = patch.and_then(|patch| {
        let is_empty = patch.is_empty();
        ticket.events().send(Event::Patch { patch });
        match withdrawn? {
            true => Ok(is_empty),
            false => Err(Problem::task(
                "a file changed while smidge was working on it, so it could not be put back",
                "compare it with the earlier version that the note above names",
            )),
        }
    });
    if !outcome.changed_files.is_empty() {
        // An error here comes up again when the request is closed.
        drop(conversation.note(&PROMPTS.fill("withdrawn", &[])));
    }
    match delivered {
        Ok(true) => {}
        Ok(false) => {
            outcome.summary += "\nThe files are as they were; `git apply` takes the patch."
        }
        Err(problem) => {
            (outcome.success, outcome.verified, outcome.stop) = (false, false, Stop::Error);
            (outcome.summary, outcome.error) = (problem.cause.clone(), Some(problem));
        }
    }
    outcome
}
