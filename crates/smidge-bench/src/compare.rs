//! Runs side by side, on the tasks that they share.

use std::collections::HashMap;

use smidge_protocol::Problem;

use crate::{Run, Summary, page};

#[derive(Debug, Clone)]
pub struct Comparison {
    /// Each has the same tasks, in the same order.
    runs: Vec<Run>,
    left_out: Vec<usize>,
}

impl Comparison {
    pub fn new(mut runs: Vec<Run>) -> Result<Self, Problem> {
        if let Some(empty) = runs.iter().find(|run| run.records.is_empty()) {
            return Err(Problem::usage(
                format!("{} has no results", empty.name),
                "let it finish a task, or leave it out",
            ));
        }
        // For each task, its place in the results and how many runs have it.
        let mut tasks = HashMap::<String, (usize, usize)>::new();
        for (place, record) in runs.iter().flat_map(|run| &run.records).enumerate() {
            tasks.entry(record.id.clone()).or_insert((place, 0)).1 += 1;
        }
        tasks.retain(|_, (_, count)| *count == runs.len());
        if tasks.is_empty() {
            return Err(Problem::usage(
                "no task is in all of the runs",
                "compare runs of the same tasks; to merge shards into one, write each as NAME=FILE",
            ));
        }
        let left_out = runs.iter().map(|run| run.records.len() - tasks.len()).collect();
        for run in &mut runs {
            run.records.retain(|record| tasks.contains_key(&record.id));
            run.records.sort_by_key(|record| tasks[&record.id]);
        }
        Ok(Self { runs, left_out })
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn summaries(&self) -> Vec<Summary> {
        self.runs.iter().map(Run::summary).collect()
    }

    /// Says what was left out, if the runs have different tasks.
    pub fn caveat(&self) -> Option<String> {
        let extras: Vec<_> = (self.runs.iter().zip(&self.left_out))
            .filter(|(_, count)| **count > 0)
            .map(|(run, count)| format!("{count} from {}", run.name))
            .collect();
        (!extras.is_empty()).then(|| {
            format!(
                "The runs have different tasks. Compared: the {} that they share. Left out: {}.",
                self.runs[0].records.len(),
                extras.join(", ")
            )
        })
    }

    /// One page that has no script and loads nothing.
    pub fn html(&self) -> String {
        page::render(self)
    }
}
