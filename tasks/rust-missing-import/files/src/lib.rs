//! Reads settings from `KEY=value` lines.

mod line;
mod settings;

pub use settings::Settings;
