//! The bench as a library, on the mock model.

mod builtin;
mod comparing;
mod mining;
mod our_tasks;
mod running;
mod scene;
mod suites;
mod task_files;
