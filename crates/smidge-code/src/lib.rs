//! Understanding code: symbols, search, test output and suspects.
