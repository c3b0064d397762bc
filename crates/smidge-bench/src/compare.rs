//! Runs side by side, on the tasks that they share.

use std::collections::HashMap;

use smidge_protocol::Problem;

use crate::{Record, Run, Summary, page};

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
        let mut results = HashMap::<&str, Vec<(&Run, &Record)>>::new();
        for run in &runs {
            for record in &run.records {
                results.entry(&record.id).or_default().push((run, record));
            }
        }
        results.retain(|_, all| all.len() == runs.len());
        let shared_ids = results.len();
        results.retain(|_, all| all.iter().all(|one| all.iter().all(|it| is_same_task(*one, *it))));
        if results.is_empty() {
            let cause = match shared_ids {
                0 => "no task is in all of the runs",
                _ => "the runs have other tasks under the same ids",
            };
            let hint =
                "compare runs of the same tasks; to merge shards into one, write each as NAME=FILE";
            return Err(Problem::usage(cause, hint));
        }
        let ids = runs[0].records.iter().map(|record| &record.id);
        let places: HashMap<_, _> =
            ids.filter(|id| results.contains_key(id.as_str())).cloned().zip(0..).collect();
        let left_out = runs.iter().map(|run| run.records.len() - places.len()).collect();
        for run in &mut runs {
            run.records.retain(|record| places.contains_key(&record.id));
            run.records.sort_by_key(|record| places[&record.id]);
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

/// A result that does not say which task it is for goes by its run's task sets, and another
/// agent's by its id alone.
fn is_same_task((run, record): (&Run, &Record), (other_run, other): (&Run, &Record)) -> bool {
    match (&record.task, &other.task) {
        (Some(task), Some(other)) => task == other,
        _ if run.task_sets.is_empty() || other_run.task_sets.is_empty() => true,
        _ => !run.task_sets.is_disjoint(&other_run.task_sets),
    }
}
