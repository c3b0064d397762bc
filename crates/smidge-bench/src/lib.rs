//! Runs tasks through the engine, grades them apart from it, and compares runs.
//!
//! A [`Bench`] gives each chosen task of a [`TaskSet`] to an [`Agent`](smidge_agent::Agent) in a
//! scratch folder, and appends its [`Record`] to a results file, from which an interrupted run
//! resumes. To interrupt one, drop its future. A [`Comparison`] sets [`Run`]s side by side. A
//! [`Suite`] makes a task set of a public benchmark, or of the tasks that are built in.
//!
//! ```no_run
//! use smidge_agent::{Endpoint, Providers};
//! use smidge_bench::{Bench, Selection, TaskSet};
//! use smidge_settings::{Home, Sources};
//!
//! # async fn example() -> Result<(), smidge_agent::Problem> {
//! let model = Providers::builtin().open("ollama", Endpoint::new("qwen3.5:4b")).await?;
//! let tasks = TaskSet::read("tasks.jsonl".as_ref())?;
//! let first_ten = Selection { first: Some(10), ..Selection::default() };
//!
//! let bench = Bench::new(Home::locate()?, Sources::from_process())?;
//! let show = |graded: smidge_bench::Graded| println!("{}", graded.record);
//! let run = bench.run(&tasks, &first_ten, model, "results.jsonl".as_ref(), show).await?;
//! println!("{:.1} solved per hour", run.summary().solved_per_hour);
//! # Ok(()) }
//! ```

mod answer;
mod attempt;
mod bench;
mod compare;
mod git;
mod grading;
mod harness;
mod input;
mod mining;
mod page;
mod predictions;
mod record;
mod results;
mod scratch;
mod selection;
mod suites;
mod summary;
mod tally;
mod task;
mod task_folder;

pub use bench::{Bench, Graded};
pub use compare::Comparison;
pub use grading::{Grade, Grader, Solution};
pub use mining::{Mined, Mining};
pub use predictions::write_predictions;
pub use record::{Conditions, Record, Time, Work};
pub use results::Run;
pub use selection::{Selection, Shard};
pub use suites::Suite;
pub use summary::Summary;
pub use task::{Files, Task, TaskSet, Withheld};
