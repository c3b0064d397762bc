//! Whether work is done. Nothing here runs a command or reads a request's meaning.
//!
//! The caller gathers [`Evidence`], and [`verdict()`] judges it. A [`Suite`] says which changed files
//! belong to the tests, so that those can be run in their old form against the new code.

mod baseline;
mod config;
mod damage;
mod data;
mod imports;
mod interference;
mod special;
mod splice;
mod suite;
mod switches;
mod test_run;
mod verdict;

pub use baseline::{Baseline, SLOW_SUITE, adds_exit};
pub use damage::{dropped_definitions, syntax_errors};
pub use special::special_case;
pub use suite::{Suite, alters_tests};
pub use switches::{Switch, switched_off};
pub use test_run::{Progress, TestRun, limit_after};
pub use verdict::{Claim, Comparison, Evidence, OldForm, Shortfall, Verdict, verdict};
