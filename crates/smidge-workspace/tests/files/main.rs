//! Files, trials and undo, each in a scratch folder.

mod crashes;
mod dates;
mod limits;
mod modes;
mod project;
mod searches;
mod trials;
mod undo;
mod users_work;
