//! Books a meeting room for parts of one day.

mod clock;
mod slot;

use slot::Slot;

#[derive(Default)]
pub struct Room {
    booked: Vec<Slot>,
}

impl Room {
    /// Books the time between two clock times, and returns whether it was free.
    pub fn book(&mut self, from: &str, until: &str) -> bool {
        let (Some(start), Some(end)) = (clock::minutes(from), clock::minutes(until)) else {
            return false;
        };
        let slot = Slot { start, end };
        let is_free = start < end && !self.booked.iter().any(|other| other.overlaps(&slot));
        if is_free {
            self.booked.push(slot);
        }
        is_free
    }

    pub fn booked_minutes(&self) -> u32 {
        self.booked.iter().map(Slot::length).sum()
    }
}
