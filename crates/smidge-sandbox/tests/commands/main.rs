//! Commands, with and without a sandbox. The sandbox's tests need `git` and `python3`.

#[cfg(target_os = "linux")]
#[macro_use]
mod scene;

#[cfg(target_os = "linux")]
mod consoles;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
mod git;
#[cfg(target_os = "linux")]
#[path = "../../../../tests/needs.rs"]
mod needs;
#[cfg(target_os = "linux")]
mod network;
mod parsing;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod secrets;
#[cfg(target_os = "linux")]
mod stages;
