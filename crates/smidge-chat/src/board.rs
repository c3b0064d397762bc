//! The items of a conversation, and which of them have changed since when.
//!
//! Each goes into the session as it appears and as it settles, so a stored conversation needs only
//! to be played back.

use std::collections::BTreeMap;
use std::sync::Arc;

use smidge_protocol::view::{Body, Item, Tone};
use smidge_session::{Said, SharedSession, Timing};

#[derive(Default)]
pub(crate) struct Board {
    slots: Vec<Slot>,
    /// Each version's slot, so that finding what is new costs no more than there is of it.
    by_version: BTreeMap<u64, usize>,
    now: Position,
    last_id: u64,
    /// The items that are not stored, and go with the user's next message.
    passing: Vec<u64>,
    /// `None` during a replay.
    pub session: Option<SharedSession>,
}

struct Slot {
    item: Arc<Item>,
    /// The one in which it last changed.
    version: u64,
    /// Where the session has it.
    entry: Option<u64>,
}

/// How far a follower has read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    version: u64,
    /// How often the board has been cleared.
    clearings: u64,
}

impl Board {
    pub(crate) fn items(&self) -> impl DoubleEndedIterator<Item = &Arc<Item>> {
        self.slots.iter().map(|slot| &slot.item).filter(|item| item.body != Body::Gone)
    }

    /// Adds an item that will not change.
    pub(crate) fn add(&mut self, body: Body) -> u64 {
        self.push(body, true)
    }

    pub(crate) fn note(&mut self, tone: Tone, text: impl Into<String>) -> u64 {
        self.add(Body::Note { tone, text: text.into() })
    }

    /// Adds an item that is still to be settled.
    pub(crate) fn open(&mut self, body: Body) -> u64 {
        self.push(body, false)
    }

    pub(crate) fn push(&mut self, body: Body, settled: bool) -> u64 {
        let entry =
            self.session.as_ref().and_then(|it| it.lock().push_shown(None, body.clone(), settled));
        self.place(body, settled, entry)
    }

    /// Adds a message of the user's. Returns its item, and its entry in the session.
    pub(crate) fn say(&mut self, said: Said) -> (u64, Option<u64>) {
        std::mem::take(&mut self.passing).into_iter().for_each(|id| self.take_back(id));
        let entry = self.session.as_ref().and_then(|it| it.lock().push_said(said.clone()));
        let Said { text, files, timing, .. } = said;
        (
            self.place(Body::User { text, files, steers: timing == Timing::Steer }, true, entry),
            entry,
        )
    }

    /// Adds something about the present moment, which is no part of the conversation.
    pub(crate) fn add_in_passing(&mut self, body: Body) {
        let id = self.place(body, true, None);
        self.passing.push(id);
    }

    pub(crate) fn end_turn(&self) {
        self.session.iter().for_each(|session| session.lock().end_turn());
    }

    pub(crate) fn has(&self, id: u64) -> bool {
        self.index(id).is_some()
    }

    /// Does nothing if the item is of another conversation.
    pub(crate) fn edit(&mut self, id: u64, change: impl FnOnce(&mut Item)) {
        let Some(index) = self.index(id) else { return };
        let Slot { item, version, entry } = &mut self.slots[index];
        change(Arc::make_mut(item));
        if let Some(session) = self.session.as_ref().filter(|_| item.settled && entry.is_some()) {
            session.lock().push_shown(*entry, item.body.clone(), true);
        }
        self.now.version += 1;
        self.by_version.remove(&std::mem::replace(version, self.now.version));
        self.by_version.insert(self.now.version, index);
    }

    pub(crate) fn settle(&mut self, id: u64) {
        self.edit(id, |item| item.settled = true);
    }

    pub(crate) fn take_back(&mut self, id: u64) {
        self.edit(id, |item| (item.body, item.settled) = (Body::Gone, true));
    }

    /// No id is used again, so a command about an earlier item can hit no other.
    pub(crate) fn clear(&mut self) {
        let now = Position { clearings: self.now.clearings + 1, ..self.now };
        *self = Self { now, last_id: self.last_id, ..Self::default() };
    }

    /// Moves `position` up to now. Returns whether the items are all that there are, and the items.
    pub(crate) fn since(&self, position: &mut Option<Position>) -> (bool, Vec<Arc<Item>>) {
        match position.replace(self.now).filter(|last| last.clearings == self.now.clearings) {
            None => (true, self.items().cloned().collect()),
            Some(last) => {
                let changed = self.by_version.range(last.version + 1..);
                let mut changed: Vec<_> =
                    changed.map(|(_, &index)| Arc::clone(&self.slots[index].item)).collect();
                changed.sort_by_key(|item| item.id);
                (false, changed)
            }
        }
    }

    fn place(&mut self, body: Body, settled: bool, entry: Option<u64>) -> u64 {
        self.last_id += 1;
        self.now.version += 1;
        self.by_version.insert(self.now.version, self.slots.len());
        let item = Arc::new(Item { id: self.last_id, settled, body });
        self.slots.push(Slot { item, version: self.now.version, entry });
        self.last_id
    }

    fn index(&self, id: u64) -> Option<usize> {
        self.slots.binary_search_by_key(&id, |slot| slot.item.id).ok()
    }
}
