//! Events, messages and tool specs: plain data, no I/O.
//!
//! The engine reports through [`Event`]s and ends every task with an [`Outcome`]. Anything that
//! stops it early is a [`Problem`]: a cause and a next step.

mod approval;
mod command;
mod event;
mod image;
mod message;
mod options;
mod printable;
mod problem;
pub mod tokens;
pub mod view;
mod wording;

pub use approval::{Answer, Question};
pub use command::Command;
pub use event::{
    Activity, Busy, Event, Events, Item, ItemKind, Location, Occupation, Outcome, Plan,
    RequestKind, Stop, TrialResult, Usage,
};
pub use image::Image;
pub use message::{Message, Native, Reply, SideQuestion, ToolCall, ToolSpec};
pub use options::{Mode, Permissions, Role};
pub use printable::{one_line, printable};
pub use problem::{Fault, Problem};
