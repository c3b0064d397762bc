//! The providers, against scripted servers and against the real llama-server and Ollama.

mod apis;
mod batching;
mod faults;
mod images;
mod live;
#[path = "../../../../tests/needs.rs"]
mod needs;
mod quirks;
mod run;
mod scripted;
