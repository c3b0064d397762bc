//! Secret files and values.
