//! Checkpoints and undo.
