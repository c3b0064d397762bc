//! Understanding code: symbols, search, test output and suspects.

pub mod grep;
pub mod index;
