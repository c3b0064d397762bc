//! Results files: a header, then a line for each task. Files that are joined are one file.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smidge_protocol::Problem;

use crate::input::{self, Entry};
use crate::{Conditions, Record, Summary};

const VERSION: u64 = 1;
const FORMAT: &str = r#"name a results file of `smidge bench run`, or one with lines such as {"id": "a", "solved": true, "seconds": 1.5, "exit": 0}"#;
const ELSEWHERE: &str = "name another file with --results";
const START_AFRESH: &str = "name another file with --results, or delete this one to start afresh";

#[derive(Serialize, Deserialize)]
struct Header {
    /// The format's version.
    smidge_bench: u64,
    /// A digest of the whole task set, whichever of its tasks were chosen.
    tasks: String,
    #[serde(flatten)]
    conditions: Conditions,
}

/// One agent's results, with at most one for each task.
#[derive(Debug, Clone, Default)]
pub struct Run {
    pub name: String,
    /// `None` for another agent.
    pub conditions: Option<Conditions>,
    /// The digests of the sets that its tasks are from; none for another agent.
    pub task_sets: HashSet<String>,
    pub records: Vec<Record>,
}

impl Run {
    /// Merges results files, such as those of a run's shards. A folder stands for its
    /// `*.results.jsonl` files.
    pub fn read(name: &str, paths: &[PathBuf]) -> Result<Self, Problem> {
        let mut reader = Reader::default();
        for path in paths.iter().flat_map(|path| results_in(path)) {
            reader.add(&path, without_torn_line(&input::read_text(&path)?))?;
        }
        Ok(Self { name: name.to_owned(), ..reader.run })
    }

    /// `NAME`, for `NAME.results.jsonl` or `NAME.jsonl`.
    pub fn name_of(results: &Path) -> String {
        let stem = results.file_stem().unwrap_or(results.as_os_str()).to_string_lossy();
        stem.strip_suffix(".results").unwrap_or(&stem).to_owned()
    }

    pub fn summary(&self) -> Summary {
        Summary::of(self)
    }
}

fn results_in(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.to_string_lossy().ends_with(".results.jsonl"));
    files.sort();
    files
}

/// A write that was cut short leaves part of a line at the end.
fn without_torn_line(text: &str) -> &str {
    let Some((whole, last)) = text.rsplit_once('\n') else { return text };
    let is_torn = serde_json::from_str::<Value>(last).is_err_and(|error| error.is_eof());
    if is_torn { &text[..=whole.len()] } else { text }
}

#[derive(Default)]
struct Reader {
    run: Run,
    ids: HashSet<String>,
}

impl Reader {
    fn add(&mut self, path: &Path, text: &str) -> Result<(), Problem> {
        for entry in input::entries(path, text, FORMAT)? {
            let fields: Map<String, Value> = entry.parse(FORMAT)?;
            match fields.get("smidge_bench") {
                Some(version) if version.as_u64() > Some(VERSION) => {
                    return Err(entry.problem("a newer smidge wrote this", "upgrade smidge"));
                }
                Some(_) => self.add_header(&entry)?,
                // A summary, which can be worked out again.
                None if fields.contains_key("tasks") && !fields.contains_key("id") => {}
                None => self.add_record(&entry)?,
            }
        }
        Ok(())
    }

    fn add_header(&mut self, entry: &Entry) -> Result<(), Problem> {
        let Header { tasks, conditions, .. } = entry.parse(FORMAT)?;
        self.run.task_sets.insert(tasks);
        match conditions.difference(self.run.conditions.get_or_insert_with(|| conditions.clone())) {
            None => Ok(()),
            Some(difference) => Err(entry.problem(
                format!("the results from here on are of {difference}"),
                "keep them apart from the earlier ones, and compare the two",
            )),
        }
    }

    fn add_record(&mut self, entry: &Entry) -> Result<(), Problem> {
        let record: Record = entry.parse(FORMAT)?;
        if record.seconds < 0.0 {
            return Err(entry.problem("`seconds` is below 0", FORMAT));
        }
        if !self.ids.insert(record.id.clone()) {
            return Err(entry.problem(
                format!("`{:.80}` has a result already", record.id),
                "a run has one result for each task; remove one, or compare them as two runs",
            ));
        }
        self.run.records.push(record);
        Ok(())
    }
}

/// A results file that this process alone appends to.
pub(crate) struct Journal {
    path: PathBuf,
    file: File,
    /// What is to be written before the first record.
    preamble: String,
}

impl Drop for Journal {
    fn drop(&mut self) {
        // Closing is not enough while a command that was just forked still has the file open.
        drop(self.file.unlock());
    }
}

impl Journal {
    /// Also returns the results so far. A file that is refused is left as it was.
    pub(crate) fn open(
        path: &Path,
        tasks: String,
        conditions: &Conditions,
    ) -> Result<(Self, Vec<Record>), Problem> {
        let refuse = |why: &str| Problem::usage(format!("{} {why}", path.display()), START_AFRESH);
        let failed = |error: io::Error| unwritable(path, error);
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
        let file = File::options().create(true).append(true).open(path).map_err(failed)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Problem::usage(
                format!("another run is writing to {}", path.display()),
                "wait for it, or name another file with --results",
            ));
        }

        let text = input::read_text(path)?;
        let whole = without_torn_line(&text);
        let mut reader = Reader::default();
        reader.add(path, whole).map_err(|problem| Problem::usage(problem.cause, ELSEWHERE))?;
        let mut preamble =
            String::from(if whole.is_empty() || whole.ends_with('\n') { "" } else { "\n" });
        match &reader.run.conditions {
            None if whole.trim().is_empty() => {
                let conditions = conditions.clone();
                preamble += &as_line(&Header { smidge_bench: VERSION, tasks, conditions });
            }
            None => {
                let cause = format!("{} was not written by `smidge bench run`", path.display());
                return Err(Problem::usage(cause, ELSEWHERE));
            }
            Some(_) if reader.run.task_sets != HashSet::from([tasks]) => {
                return Err(refuse("holds results of other tasks"));
            }
            Some(recorded) => {
                if let Some(difference) = recorded.difference(conditions) {
                    return Err(refuse(&format!("holds results of {difference}")));
                }
            }
        }
        if whole.len() < text.len() {
            // The tear may be inside a character, so the text's offsets are not the file's.
            let end = fs::read(path).map_err(failed)?.iter().rposition(|byte| *byte == b'\n');
            file.set_len(end.map_or(0, |end| end as u64 + 1)).map_err(failed)?;
        }
        Ok((Self { path: path.to_owned(), file, preamble }, reader.run.records))
    }

    pub(crate) fn append(&mut self, record: &Record) -> Result<(), Problem> {
        let text = std::mem::take(&mut self.preamble) + &as_line(record);
        self.file.write_all(text.as_bytes()).map_err(|error| unwritable(&self.path, error))
    }
}

fn as_line(value: &impl Serialize) -> String {
    format!("{}\n", serde_json::json!(value))
}

pub(crate) fn unwritable(path: &Path, why: impl Display) -> Problem {
    Problem::usage(
        format!("cannot write to {}: {why}", path.display()),
        "check the disk and the folder's permissions, or name another file with --results",
    )
}
