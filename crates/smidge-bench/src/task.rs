//! Tasks, and the file that holds one on each line.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smidge_protocol::Problem;
use smidge_workspace::MAX_FILE_BYTES;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::{Grader, Solution, input, task_folder};

const FORMAT: &str = r#"write each task on one line, as {"id": "…", "prompt": "…", "test": "COMMAND", "files": {"PATH": "TEXT"}, "tests": {"PATH": "TEXT"}}"#;

/// Texts by their relative paths.
pub type Files = BTreeMap<PathBuf, String>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    #[serde(deserialize_with = "input::id")]
    pub id: String,
    pub prompt: String,
    /// The command that exits 0 once the task is solved.
    pub test: String,
    /// What the agent may change.
    pub files: Files,
    /// Unless they are hidden, the agent sees these too. It is graded on the originals.
    pub tests: Files,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Withheld>,
    #[serde(skip_deserializing, skip_serializing_if = "Grader::is_default")]
    pub grader: Grader,
    /// A solution that should pass. The agent never sees it.
    #[serde(skip)]
    pub reference: Option<Solution>,
}

/// Assertions that the agent never sees.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Withheld {
    pub test: String,
    pub tests: Files,
}

/// Tasks that have been checked, in their order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TaskSet(Vec<Task>);

impl TaskSet {
    /// Reads a file of one task a line, a task's folder, or a folder of those.
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let tasks = if path.is_dir() { task_folder::read_all(path)? } else { read_file(path)? };
        if tasks.is_empty() {
            return Err(Problem::usage(
                format!("{} holds no tasks", path.display()),
                "name a file of one task a line, or a folder whose folders each have a task.toml",
            ));
        }
        Ok(Self(tasks))
    }

    /// The tasks that a suite made of what `source` holds.
    pub(crate) fn new(tasks: Vec<Task>, source: &str) -> Result<Self, Problem> {
        let hint = "check that it is this suite's data";
        let mut ids = BTreeSet::new();
        for task in &tasks {
            let fault = |cause| Problem::usage(format!("{source}: {:.80}: {cause}", task.id), hint);
            task.check().map_err(|problem| fault(problem.cause))?;
            if !ids.insert(&task.id) {
                return Err(fault("two tasks have this id".into()));
            }
        }
        if tasks.is_empty() {
            return Err(Problem::usage(format!("{source} holds no tasks"), hint));
        }
        Ok(Self(tasks))
    }

    pub fn tasks(&self) -> &[Task] {
        &self.0
    }

    /// The same for the same tasks, however they were saved or ordered.
    pub(crate) fn digest(&self) -> String {
        let mut digest = Xxh3::new();
        let by_id: BTreeMap<_, _> = self.0.iter().map(|task| (&task.id, task)).collect();
        by_id.values().for_each(|task| digest.update(&task.to_json()));
        format!("{:016x}", digest.digest())
    }
}

#[derive(Deserialize)]
struct Written {
    #[serde(flatten)]
    task: Task,
    /// Task sets from elsewhere may have something else than files under this name.
    #[serde(default)]
    fix: Value,
}

fn read_file(path: &Path) -> Result<Vec<Task>, Problem> {
    let text = input::read_text(path)?;
    let entries = input::entries(path, &text, FORMAT)?;
    let (mut tasks, mut firsts) = (Vec::new(), HashMap::new());
    for entry in &entries {
        let Written { task, fix } = entry.parse(FORMAT)?;
        let task = task.with_fix(Files::deserialize(fix).unwrap_or_default());
        task.check().map_err(|problem| entry.problem(problem.cause, problem.hint))?;
        if let Some(first) = firsts.insert(task.id.clone(), entry) {
            return Err(entry.problem(
                format!("the id `{:.80}` is on line {} too", task.id, first.line()),
                "give each task an id of its own",
            ));
        }
        tasks.push(task);
    }
    Ok(tasks)
}

impl Task {
    /// With a reference solution that has `fix` in place of some of its files.
    pub(crate) fn with_fix(self, fix: Files) -> Self {
        let reference = (!fix.is_empty())
            .then(|| Solution::of_files(self.files.clone().into_iter().chain(fix).collect()));
        Self { reference, ..self }
    }

    /// The same for the same task in any set.
    pub(crate) fn digest(&self) -> String {
        format!("{:016x}", xxh3_64(&self.to_json()))
    }

    fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("checked paths are Unicode")
    }

    /// Those of the files that the agent may change, for a request.
    pub(crate) fn file_names(&self) -> String {
        self.files.keys().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(" and ")
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        let withheld = self.withheld.as_ref();
        let mut texts = [("id", &self.id), ("prompt", &self.prompt)]
            .into_iter()
            .chain(matches!(self.grader, Grader::Tests { .. }).then_some(("test", &self.test)))
            .chain(withheld.map(|withheld| ("withheld.test", &withheld.test)));
        if let Some((field, _)) = texts.find(|(_, text)| text.trim().is_empty()) {
            return Err(Problem::usage(format!("`{field}` is empty"), "fill it in"));
        }

        let groups = [&self.files, &self.tests].into_iter().chain(withheld.map(|it| &it.tests));
        let mut paths = BTreeSet::new();
        for (path, text) in groups.chain(self.reference.iter().map(|it| &it.files)).flatten() {
            paths.insert(confined(path)?);
            if text.len() as u64 > MAX_FILE_BYTES {
                return Err(Problem::usage(
                    format!("{} is larger than {} MiB", path.display(), MAX_FILE_BYTES >> 20),
                    "leave it out of the task",
                ));
            }
        }
        // What is in a folder sorts straight after it.
        match paths.iter().zip(paths.iter().skip(1)).find(|(path, next)| next.starts_with(path)) {
            Some((path, _)) => Err(Problem::usage(
                format!("{} is both a file and a folder", path.display()),
                "rename one of them",
            )),
            None => Ok(()),
        }
    }
}

/// `path` in its plainest form, if it stays inside a scratch folder. `.git` counts as outside,
/// since git would obey what is in it with no sandbox.
pub(crate) fn confined(path: &Path) -> Result<PathBuf, Problem> {
    let plain: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    let is_name = |part| match part {
        Component::Normal(name) => {
            name.to_str().is_some_and(|it| !it.contains('\0') && !it.eq_ignore_ascii_case(".git"))
        }
        _ => false,
    };
    if plain.as_os_str().is_empty() || !plain.components().all(is_name) {
        return Err(Problem::usage(
            format!("`{:.200}` is not a path inside the task's folder", path.to_string_lossy()),
            "use a relative path, with no `..` and no `.git` in it",
        ));
    }
    Ok(plain)
}
