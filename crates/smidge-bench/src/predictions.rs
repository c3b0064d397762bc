//! Predictions, in the formats that SWE-bench's harness and GAIA's leaderboard take.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use smidge_protocol::Problem;

use crate::results::unwritable;
use crate::{Grader, Record, Run, TaskSet};

pub(crate) fn of_patch(id: &str, model: &str, patch: &str) -> Value {
    json!({ "instance_id": id, "model_name_or_path": model, "model_patch": patch })
}

/// `NAME.predictions.jsonl`, for `NAME.results.jsonl`.
fn path_beside(results: &Path) -> PathBuf {
    results.with_file_name(format!("{}.predictions.jsonl", Run::name_of(results)))
}

/// Writes all that the file at `results` holds beside it, and returns where, if it holds any.
pub fn write_predictions(set: &TaskSet, results: &Path) -> Result<Option<PathBuf>, Problem> {
    let Run { conditions: Some(conditions), records, .. } = Run::read("", &[results.into()])?
    else {
        return Ok(None);
    };
    // The harness makes a file name of it.
    let model = conditions.model.replace(|c: char| !c.is_alphanumeric() && c != '.', "-");
    let graders: HashMap<_, _> = set.tasks().iter().map(|task| (&task.id, &task.grader)).collect();
    let line = |Record { id, prediction, .. }: &Record| {
        let value = match (graders.get(id)?, prediction.as_ref()?) {
            (Grader::Patch { .. }, patch) => of_patch(id, &format!("smidge-{model}"), patch),
            (_, answer) => json!({ "task_id": id, "model_answer": answer }),
        };
        Some(format!("{value}\n"))
    };
    let (text, path) = (records.iter().filter_map(line).collect::<String>(), path_beside(results));
    if text.is_empty() {
        return Ok(None);
    }
    std::fs::write(&path, text).map_err(|error| unwritable(&path, error))?;
    Ok(Some(path))
}
