//! The terminal UI, in a real pseudo-terminal.

mod conversation;
mod record;
mod screen;
mod tty;
mod typing;
mod unsent;
