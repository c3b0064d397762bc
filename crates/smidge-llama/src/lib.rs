//! Embedded llama.cpp: worker, cache, sampling, catalog and downloads.
//!
//! [`Store`] turns a model's name into a GGUF file on disk. [`Embedded`] is the `Model` over that
//! file: it renders the chat template and parses calls, and leaves all that needs the weights to a
//! [`worker`] process, which knows only tokens. The worker outlives a run, so its cache stays
//! warm, and a native crash in it costs one retry.

mod backend;
mod chat;
mod embedded;
mod gguf;
mod header;
mod import;
mod launch;
pub mod machine;
mod models;
mod parts;
mod placement;
mod plan;
mod shape;
mod template;
#[cfg(feature = "tiny")]
pub mod tiny;
mod wire;
pub mod worker;

pub use embedded::{Embedded, Rates};
pub use launch::{Launcher, WorkerConfig, wants_kernels};
pub use models::{Entry, LocalModel, Projector, Store};
pub use placement::Placement;
pub use plan::Plan;
pub use smidge_hub::Hub;
pub use smidge_kernels::Limits;
pub use wire::Sampling;

/// Keeps llama.cpp's log off the terminal. Only a worker, which has a file for it, leaves it on.
pub fn silence_llama_cpp() {
    llama_cpp_2::send_logs_to_tracing(llama_cpp_2::LogOptions::default().with_logs_enabled(false));
}
