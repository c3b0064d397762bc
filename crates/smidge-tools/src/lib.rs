//! The [`Tool`] trait, the registry with its one permission gate, and the core tools.
//!
//! A [`Toolkit`] holds a workspace with its sandbox, undo history and tools. Each request of the
//! user's gets a [`Ticket`] from it, through which every call passes: the tool works out its
//! [`Effect`] at a [`Workbench`], the gate allows or refuses that, and only then does the call run.

mod aside;
mod brief;
mod buffers;
mod checks;
mod clip;
mod code;
mod commands;
mod commits;
mod core;
mod custom;
mod delegate;
mod estimate;
mod filling;
mod formatting;
mod gate;
mod host;
mod lasting;
mod lines;
mod memory;
mod new_test;

mod interpreter;
mod pack;
mod pin;
mod planning;
mod provisional;
mod reading;
mod registry;
mod relevance;
mod schema;
mod search;
mod seen;
mod shells;
mod skills;
mod tester;
mod ticket;
mod todo;
mod tool;
mod toolkit;
mod toolset;
mod undoing;
mod watching;
mod workbench;

use std::sync::LazyLock;

pub use brief::Intent;
pub use buffers::Editor;
pub use checks::list_errors;
pub use clip::{clip_end, clip_middle, listing, take_lines};
pub use code::{CODE_TOOLSET, Embedder, location};
pub use delegate::{AGENTS_TOOLSET, MAX_QUESTIONS, Reader};
pub use gate::{Approver, BEYOND_UNDO, DO_WITHOUT, Level, Objection, Proposal};
pub use host::{Host, IMAGE_ASK, IMAGES_TOOLSET, NarrowQuestion};
pub use interpreter::{Interpreter, Wording, Wordings, find_quote};
pub use memory::{Entry, Kind, MEMORY_TOOLSET, Memory, MemoryOrder, Scope};
pub use new_test::{FailingTest, Flaw};
pub use pack::Pack;
pub use pin::Pin;
pub use planning::Access;
pub use registry::{CORE_TOOLSET, Registry, ToolSource, USE};
pub use schema::{brief, parameter_notes};
pub use seen::forget_conversation;
pub use shells::{SHELLS_TOOLSET, ShellStatus, ShellStep, Shells};
pub use skills::{SKILL_TITLE, SKILL_TOOL, Skill};
pub use tester::{Fork, Tester};
pub use ticket::{Ticket, ToolOutput};
pub use todo::{PLAN_TOOLSET, TODO_TITLE, TODO_TOOL, checklist, steps_in};
pub use tool::{Action, Effect, GitWrite, Tool, ToolError};
pub use toolkit::{Toolkit, open_workspace, problem};
pub use toolset::{Guided, Toolset};
pub use undoing::{Undone, entry_label, last_worked_in};
pub use watching::file_changes;
pub use workbench::Workbench;

static QUESTIONS: LazyLock<Wordings> =
    LazyLock::new(|| Wording::all_in(include_str!("side_questions.toml")));
