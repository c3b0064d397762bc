//! SWE-bench's own harness, which grades a patch in a Docker image.

use serde::Deserialize;
use smidge_protocol::Problem;
use smidge_tools::clip_end;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::git::output;
use crate::scratch::Project;
use crate::{Files, Grade, input, predictions};

const MODEL: &str = "smidge";
const ERROR_BYTES: usize = 600;

#[derive(Default)]
pub(crate) struct Harness {
    /// What this machine lacks to run it.
    missing: OnceCell<Option<&'static str>>,
}

#[derive(Deserialize)]
struct Report {
    resolved_ids: Vec<String>,
    unresolved_ids: Vec<String>,
    #[serde(default)]
    infra_failure_ids: Vec<String>,
}

impl Harness {
    pub(crate) async fn judge(&self, id: &str, row: &str, patch: &str) -> Result<Grade, Problem> {
        if let Some(missing) = self.missing.get_or_init(missing).await {
            return Ok(Grade::Ungraded { why: format!("SWE-bench's harness needs {missing}") });
        }
        let folder = Project::new(&[&Files::from([
            ("rows.json".into(), format!("[{row}]")),
            ("predictions.jsonl".into(), predictions::of_patch(id, MODEL, patch).to_string()),
        ])])?;
        // The harness keeps results and names containers by this, whatever the patch.
        let run = folder.name().to_lowercase();
        let mut harness = Command::new("python3");
        harness.args(["-m", "swebench.harness.run_evaluation", "--dataset_name", "rows.json"]);
        harness.args(["--predictions_path", "predictions.jsonl", "--run_id", &run]);
        let failed = |why: &str| {
            Problem::usage(
                format!("SWE-bench's harness failed: {}", clip_end(why, ERROR_BYTES)),
                "check Docker, and that the swebench package is of version 5",
            )
        };
        output(harness.current_dir(&folder.root)).await.map_err(|why| failed(&why))?;
        let report = input::read_text(&folder.root.join(format!("{MODEL}.{run}.json")))
            .map_err(|problem| failed(&problem.cause))?;
        let Report { resolved_ids, unresolved_ids, infra_failure_ids } =
            serde_json::from_str(&report).map_err(|error| failed(&error.to_string()))?;
        Ok(match () {
            () if !resolved_ids.is_empty() => Grade::of(true),
            () if !unresolved_ids.is_empty() && infra_failure_ids.is_empty() => Grade::of(false),
            () => Grade::Ungraded { why: "SWE-bench's harness could not run its tests".into() },
        })
    }
}

async fn missing() -> Option<&'static str> {
    // Modules in the current folder must not be imported in its place.
    let mut import = Command::new("python3");
    if output(import.args(["-c", "import swebench"]).current_dir("/")).await.is_err() {
        return Some("the Python package swebench");
    }
    output(Command::new("docker").arg("info")).await.err().map(|_| "a running Docker")
}
