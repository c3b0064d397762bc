//! The bench as a library, on the mock model.

mod comparing;
mod our_tasks;
mod running;
mod scene;
mod task_files;
