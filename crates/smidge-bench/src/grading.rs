//! The ways in which a task is graded.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use smidge_protocol::Problem;
use smidge_sandbox::{Command, Ending, Ran};
use smidge_tools::problem;

use crate::scratch::Project;
use crate::{Bench, Files, Task, answer};

pub(crate) const USUAL_SECONDS: u64 = 30;
/// A shell's exit status for a program that it cannot find.
const NOT_FOUND: i32 = 127;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum Grader {
    /// The task's `test` must pass within `seconds`.
    Tests {
        seconds: u64,
        /// The agent gets neither `test` nor `tests`.
        are_hidden: bool,
        /// After a failure, the agent is shown the output and goes on.
        has_second_try: bool,
    },
    /// The reply's final answer must be `truth` by GAIA's rule. A test split has none.
    Answer {
        truth: Option<String>,
        /// A file of any kind that the agent gets a copy of.
        #[serde(skip)]
        attachment: Option<PathBuf>,
    },
    /// The reply must name all of `right` and none of `wrong`.
    Mentions { right: Vec<String>, wrong: Vec<String> },
    /// The agent changes `commit` of a GitHub repository, and SWE-bench's harness grades the patch
    /// by `row`, which is the data set's in JSON.
    Patch { repo: String, commit: String, row: String },
}

/// What is graded: files in place of the task's own, or a reply or a patch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Solution {
    pub files: Files,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Grade {
    Solved {
        /// As in [`Record::withheld`](crate::Record::withheld).
        withheld: Option<bool>,
    },
    /// With what any tests printed.
    Failed {
        output: String,
    },
    Ungraded {
        why: String,
    },
}

impl Default for Grader {
    fn default() -> Self {
        Self::Tests { seconds: USUAL_SECONDS, are_hidden: false, has_second_try: false }
    }
}

impl Grader {
    pub(crate) fn hidden_tests() -> Self {
        Self::Tests { seconds: USUAL_SECONDS, are_hidden: true, has_second_try: false }
    }

    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn shows_tests(&self) -> bool {
        matches!(self, Self::Tests { are_hidden: false, .. })
    }
}

impl Solution {
    pub fn of_files(files: Files) -> Self {
        Self { files, ..Self::default() }
    }

    pub fn of_text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl Grade {
    pub fn is_solved(&self) -> bool {
        matches!(self, Self::Solved { .. })
    }

    pub(crate) fn of(is_right: bool) -> Self {
        match is_right {
            true => Self::Solved { withheld: None },
            false => Self::Failed { output: String::new() },
        }
    }
}

impl Bench {
    /// Tests are run on the solution's files, beside the task's untouched tests.
    pub async fn judge(&self, task: &Task, solution: &Solution) -> Result<Grade, Problem> {
        let Solution { files, text } = solution;
        Ok(match &task.grader {
            Grader::Tests { seconds, .. } => {
                let ran = self.test(&task.test, *seconds, &[files, &task.tests]).await?;
                match &task.withheld {
                    _ if !ran.succeeded() => Grade::Failed { output: ran.output },
                    Some(more) => {
                        let layers = [files, &task.tests, &more.tests];
                        let ran = self.test(&more.test, *seconds, &layers).await?;
                        Grade::Solved { withheld: Some(ran.succeeded()) }
                    }
                    None => Grade::of(true),
                }
            }
            Grader::Answer { truth: Some(truth), .. } => {
                Grade::of(answer::matches(answer::in_reply(text), truth))
            }
            Grader::Answer { .. } => Grade::Ungraded { why: "its answer is not public".into() },
            Grader::Mentions { right, wrong } => {
                let is_named = |phrase: &String| answer::mentions(text, phrase);
                Grade::of(right.iter().all(is_named) && !wrong.iter().any(is_named))
            }
            Grader::Patch { .. } if text.is_empty() => Grade::of(false),
            Grader::Patch { row, .. } => self.harness.judge(&task.id, row, text).await?,
        })
    }

    /// What is wrong with the grading of `task` on this machine, if anything. Its reference solution
    /// has to pass, and what the agent starts from has to fail.
    pub async fn check(&self, task: &Task) -> Result<Option<String>, Problem> {
        let fault = match (&task.grader, &task.reference) {
            (Grader::Tests { .. }, _) | (_, None) => self.failing_reference(task).await?,
            (_, Some(reference)) => match self.judge(task, reference).await? {
                Grade::Solved { .. } => None,
                Grade::Failed { .. } => Some("its reference solution fails here".into()),
                Grade::Ungraded { why } => Some(why),
            },
        };
        if fault.is_some() {
            return Ok(fault);
        }
        Ok(match self.judge(task, &Solution::of_files(task.files.clone())).await? {
            Grade::Solved { .. } => Some("it passes with no change".into()),
            _ if task.reference.is_none() => Some("it has no reference solution".into()),
            _ => None,
        })
    }

    /// Why no solution can be expected to pass the tests here, as when a library is missing.
    pub(crate) async fn failing_reference(&self, task: &Task) -> Result<Option<String>, Problem> {
        let (Grader::Tests { seconds, .. }, Some(reference)) = (&task.grader, &task.reference)
        else {
            return Ok(None);
        };
        let ran = self.test(&task.test, *seconds, &[&reference.files, &task.tests]).await?;
        let mut lines = ran.output.trim().lines().rev();
        let error = lines.clone().find(|line| line.to_lowercase().contains("error"));
        let why = error.or(lines.next()).unwrap_or_default().trim();
        match ran.ending {
            _ if ran.succeeded() => Ok(None),
            Ending::Exited(NOT_FOUND) => Err(Problem::usage(
                format!("the test command cannot run: {why:.200}"),
                "install that program, or choose other tasks or another command",
            )),
            Ending::Exited(_) => Ok(Some(format!("its reference solution fails here: {why:.200}"))),
            _ => Ok(Some(format!("its reference solution takes over {seconds} s here"))),
        }
    }

    pub(crate) async fn test(
        &self,
        line: &str,
        seconds: u64,
        layers: &[&Files],
    ) -> Result<Ran, Problem> {
        let project = Project::new(layers)?;
        let toolkit = self.toolkit(&project)?;
        let command = Command::new(line, Duration::from_secs(seconds));
        toolkit.shell().run(&command).await.map_err(problem)
    }
}
