//! The pins in a conversation: the to-do list, skills and memories. A changed one is appended, so
//! the latest of each title is the one that holds.

use smidge_model::BYTES_PER_TOKEN;
use smidge_protocol::{Message, Problem};
use smidge_tools::{Pin, Registry, SKILL_TOOL, TODO_TITLE, TODO_TOOL};

use crate::conversation::{NOTE, calls_of};
use crate::mended;
use crate::run::Run;

const REPLACES: &str = "This replaces the earlier one:\n";
/// The body of a pin that holds no more.
const WITHDRAWN: &str = "None of it applies any more.";
/// The share of the window that pins keep through a compaction, beside the to-do list.
const KEPT_SHARE: usize = 8;
const MIN_KEPT_BYTES: usize = 100;

pub(crate) fn in_note(message: &Message) -> Option<Pin> {
    let Message::User { text } = message else { return None };
    let text = text.strip_prefix(NOTE)?;
    Pin::parse(text.strip_prefix(REPLACES).unwrap_or(text))
}

/// Those that hold now, oldest first.
fn held(messages: &[Message], registry: &Registry) -> Vec<Pin> {
    let mut pins = Vec::<Pin>::new();
    for (at, message) in messages.iter().enumerate() {
        let results = calls_of(message).iter().zip(&messages[at + 1..]);
        let returned = results.filter_map(|(call, result)| {
            let Message::Tool { output, .. } = result else { return None };
            let pin = Pin::parse(output)?;
            // Any file can begin like a pin, so only these calls' own results count.
            let call = mended(registry, call.clone());
            let is_own = match call.tool.as_str() {
                TODO_TOOL => !pin.is_cut(),
                SKILL_TOOL => {
                    call.args["file"].as_str().is_none_or(str::is_empty)
                        && call.args["from"].as_u64().is_none_or(|from| from == 0)
                }
                _ => false,
            };
            is_own.then_some(pin)
        });
        for pin in in_note(message).into_iter().chain(returned) {
            pins.retain(|earlier| earlier.title != pin.title);
            pins.extend((pin.body != WITHDRAWN).then_some(pin));
        }
    }
    pins
}

/// The notes that carry the pins through a compaction. The to-do list stays whole, and the
/// others share what room there is, the shortest first.
pub(crate) fn to_keep(messages: &[Message], registry: &Registry, window: usize) -> Vec<Message> {
    let (todo, mut others): (Vec<_>, Vec<_>) =
        held(messages, registry).into_iter().partition(|pin| pin.title == TODO_TITLE);
    let mut room = window * BYTES_PER_TOKEN / KEPT_SHARE;
    others.drain(..others.len().saturating_sub(room / MIN_KEPT_BYTES));
    others.sort_by_key(|pin| pin.body.len());
    for (left, pin) in (1..=others.len()).rev().zip(&mut others) {
        *pin = pin.shortened((room / left).max(MIN_KEPT_BYTES));
        room = room.saturating_sub(pin.body.len());
    }
    others.iter().chain(&todo).map(|pin| Message::user(format!("{NOTE}{pin}"))).collect()
}

impl Run<'_> {
    pub(crate) fn pins(&self) -> Vec<Pin> {
        held(self.conversation.messages(), self.ticket.toolkit().registry())
    }

    /// Appends `pin`, unless the conversation has it among its `held` ones. An empty one withdraws its title.
    pub(crate) fn pin(&mut self, pin: Pin, held: &[Pin]) -> Result<(), Problem> {
        match held.iter().find(|earlier| earlier.title == pin.title) {
            None if pin.body.is_empty() => Ok(()),
            None => self.conversation.note(&pin.to_string()),
            Some(earlier) if *earlier == pin => Ok(()),
            Some(_) if pin.body.is_empty() => {
                self.conversation.note(&format!("{REPLACES}{}", Pin::new(pin.title, WITHDRAWN)))
            }
            Some(_) => self.conversation.note(&format!("{REPLACES}{pin}")),
        }
    }

    /// Has the tools go on with the conversation's to-do list.
    pub(crate) fn resume_todo(&self, held: &[Pin]) {
        self.ticket.resume_todo(held.iter().find(|pin| pin.title == TODO_TITLE));
    }
}
