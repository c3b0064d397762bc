/// The minutes from `start` up to, but not including, `end`.
pub struct Slot {
    pub start: u32,
    pub end: u32,
}

impl Slot {
    pub fn length(&self) -> u32 {
        self.end - self.start
    }

    /// Whether both slots have a minute in common.
    pub fn overlaps(&self, other: &Slot) -> bool {
        self.start <= other.end && other.start <= self.end
    }
}
