//! What a results file holds.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smidge_protocol::{Stop, Usage};
use smidge_settings::{Origin, Settings};
use xxhash_rust::xxh3::xxh3_64;

use crate::TaskSet;

/// What results must have in common before they can be added up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub model: String,
    /// Seconds for each task.
    pub time_limit: f64,
    /// The others that were set, such as the mode.
    pub settings: BTreeMap<String, Value>,
}

/// One graded task. Another agent's has no `task`, `withheld` or `work`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(deserialize_with = "crate::input::id")]
    pub id: String,
    /// A digest of the task, since another set may have another under this id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    pub solved: bool,
    /// The agent's time, without the grading.
    pub seconds: f64,
    /// The agent's exit status; `None` if it had to be killed.
    pub exit: Option<i32>,
    /// Whether a solved task passed its withheld assertions, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<bool>,
    /// Whether the first try solved it, where two are allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_try: Option<bool>,
    /// Why this machine cannot tell whether it is solved. It then counts as not solved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ungraded: Option<String>,
    /// The patch or the answer, where a benchmark's own tools take those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prediction: Option<String>,
    #[serde(flatten)]
    pub work: Option<Work>,
}

/// How smidge went about a task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub stop: Stop,
    pub summary: String,
    pub iterations: usize,
    /// How many got each verdict.
    pub candidates: BTreeMap<String, usize>,
    pub usage: Usage,
    pub time: Time,
    pub diff: String,
}

/// Where the time went, in seconds. `reading`, `generating`, `testing` and `other` add up to the
/// agent's time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Time {
    /// Opening the model, before the first task of a run.
    pub loading: f64,
    pub reading: f64,
    pub generating: f64,
    /// Commands ran, and the model was idle.
    pub testing: f64,
    pub other: f64,
    /// The part of `reading` and `generating` in which commands ran too.
    pub testing_meanwhile: f64,
}

/// Settings that are recorded elsewhere, or that may differ between the machines of one run.
const NOT_CONDITIONS: [&str; 9] = [
    "model",
    "time_limit",
    "test",
    "permissions",
    "extends",
    "rules",
    "sandbox.allow",
    "mcp",
    "tools",
];

impl Conditions {
    pub(crate) fn new(model: &str, settings: &Settings) -> Self {
        let is_condition = |key: &str| {
            !NOT_CONDITIONS.contains(&key)
                && !key.ends_with("base_url")
                && !key.ends_with("api_key")
        };
        Self {
            model: model.to_owned(),
            time_limit: settings.time_limit.unwrap_or_default().as_secs_f64(),
            settings: (settings.listing().settings.into_iter())
                .filter(|listed| listed.origin != Origin::Default && is_condition(listed.key))
                .map(|listed| (listed.key.to_owned(), serde_json::json!(listed.value)))
                .collect(),
        }
    }

    /// The same for runs that one results file can hold, and fit for its name.
    pub fn digest(&self, tasks: &TaskSet) -> String {
        let both = serde_json::json!([self, tasks.digest()]).to_string();
        format!("{:08x}", xxh3_64(both.as_bytes()) as u32)
    }

    /// How `self` differs from `other`, as in "another model (a, not b)".
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let aspects = |it: &Self| {
            [
                ("another model", it.model.clone()),
                ("another time limit", format!("{} s", it.time_limit)),
                ("other settings", it.settings_in_words()),
            ]
        };
        let mut pairs = aspects(self).into_iter().zip(aspects(other));
        let ((aspect, ours), (_, theirs)) = pairs.find(|(ours, theirs)| ours != theirs)?;
        Some(format!("{aspect} ({ours}, not {theirs})"))
    }

    pub(crate) fn settings_in_words(&self) -> String {
        let pairs: Vec<_> =
            self.settings.iter().map(|(key, value)| format!("{key}={value}")).collect();
        if pairs.is_empty() { "the defaults".into() } else { pairs.join(" ") }
    }
}

impl Record {
    /// The agent said that it had done what it had not.
    pub fn is_false_success(&self) -> bool {
        self.exit == Some(0) && !self.solved && self.ungraded.is_none()
    }

    pub(crate) fn result_in_words(&self) -> String {
        let seconds = self.seconds;
        let work = self.work.as_ref();
        let error = work.filter(|work| work.stop == Stop::Error).map(|work| &work.summary);
        match self.solved {
            true if work.is_some_and(|work| work.diff.is_empty()) => {
                format!("solved in {seconds:.1} s, with no file changed")
            }
            true if self.withheld == Some(false) => {
                format!("solved in {seconds:.1} s, but fails the withheld assertions")
            }
            true => format!("solved in {seconds:.1} s"),
            false if let Some(why) = &self.ungraded => format!("not graded, as {why}"),
            false if self.is_false_success() => {
                let has_new = work.is_some_and(|work| work.diff.contains("--- /dev/null"));
                let hint = if has_new {
                    "; a new file counts only if the task's `files` lists it"
                } else {
                    ""
                };
                format!("false success after {seconds:.1} s{hint}")
            }
            false if let Some(cause) = error => {
                format!("not solved: {}", cause.lines().next().unwrap_or_default())
            }
            false => format!("not solved in {seconds:.1} s"),
        }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.id, self.result_in_words())
    }
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        self.loading += other.loading;
        self.reading += other.reading;
        self.generating += other.generating;
        self.testing += other.testing;
        self.other += other.other;
        self.testing_meanwhile += other.testing_meanwhile;
    }
}
