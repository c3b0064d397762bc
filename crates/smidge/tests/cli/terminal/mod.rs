//! The terminal UI, in a real pseudo-terminal.

mod conversation;
mod puppet;
mod record;
mod screen;
mod tty;
mod typing;
mod unsent;
