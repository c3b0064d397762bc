//! The headless engine: routing, the tool loop, the conversation and the honest result.
//!
//! An [`Agent`] joins a [`Toolkit`] to [`Models`]. It prints nothing and asks nothing: front ends
//! listen to the toolkit's [`Events`] and answer through its approver.
//!
//! ```no_run
//! use smidge_agent::{Agent, Endpoint, Providers, Task, Toolkit};
//!
//! # async fn example() -> Result<(), smidge_agent::Problem> {
//! let model = Providers::builtin().open("ollama", Endpoint::new("qwen3.5:4b")).await?;
//! let mut agent = Agent::new(Toolkit::open(".")?, model);
//! let outcome = agent.run(Task::new("Fix the failing test").with_test("pytest -q")).await;
//! println!("{}", outcome.summary);
//! # Ok(()) }
//! ```

mod agent;
mod attached;
mod attempts;
mod briefing;
mod calls;
mod chores;
mod compaction;
mod complete;
mod context;
mod conversation;
mod follow_up;
mod guided;
mod images;
mod judge;
mod live;
mod looking;
mod memory_orders;
mod models;
mod onlooker;
mod patch;
mod pins;
mod plan;
mod prepare;
mod repeats;
mod report;
mod review;
mod run;
mod search_tool;
mod slow_steps;
mod steps;
mod sub_agents;
mod suite;
mod task;
mod test_first;
mod tool_loop;
mod understand;
mod whereabouts;
mod window;

use std::sync::LazyLock;

use smidge_model::Prompts;
use smidge_tools::{Wording, Wordings};

pub use agent::Agent;
#[doc(hidden)]
pub use calls::mended;
pub use complete::complete;
#[doc(hidden)]
pub use conversation::NOTE;
#[doc(hidden)]
pub use memory_orders::PLAN_GOALS;
pub use models::Models;
pub use onlooker::Onlooker;
#[doc(hidden)]
pub use smidge_guided::PLACES_HEADING;
pub use smidge_model::{Endpoint, Model, Providers};
pub use smidge_protocol::{Event, Events, Outcome, Problem, Role, ToolCall};
pub use smidge_tools::{Action, CORE_TOOLSET, Effect, Shells, Tool, ToolError, Toolkit, Workbench};
pub use task::{Chore, Steering, Task};

static PROMPTS: LazyLock<Prompts> = LazyLock::new(|| Prompts::parse(include_str!("prompts.toml")));
static QUESTIONS: LazyLock<Wordings> =
    LazyLock::new(|| Wording::all_in(include_str!("side_questions.toml")));
