//! Measures how often the broken function is among the first suspects, and how long ranking takes.
//!
//!     cargo run --release --example rank_suspects -- SCRATCH TASKS.jsonl...
//!
//! A task is a line of JSON: `id`, `prompt`, `test` (a command, which is run unconfined), `files`
//! `tests` and `fix` (paths to contents), as `smidge bench mine` prints it.
//! The tasks and the output of their tests stay in SCRATCH, so a second measurement runs no tests.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use serde::Deserialize;
use smidge_code::{Kind, Language, Suspect, TestReport, suspects};
use smidge_workspace::Workspace;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Deserialize)]
struct Task {
    id: String,
    prompt: String,
    test: String,
    files: BTreeMap<PathBuf, String>,
    tests: BTreeMap<PathBuf, String>,
    fix: BTreeMap<PathBuf, String>,
}

impl Task {
    /// Whether the fix changes a line of `suspect`, or adds one to it.
    fn is_answer(&self, suspect: &Suspect) -> bool {
        let Suspect { path, symbol, .. } = suspect;
        let code = &self.files[path][symbol.range.clone()];
        let is_changed = |fix: &String| {
            let symbols =
                Language::of(path).map(|it| it.symbols(fix.as_bytes())).unwrap_or_default();
            !symbols.iter().any(|it| it.name == symbol.name && fix[it.range.clone()] == *code)
        };
        symbol.kind != Kind::Class && self.fix.get(path).is_some_and(is_changed)
    }
}

fn main() -> Result<()> {
    let mut arguments = env::args().skip(1);
    let scratch = PathBuf::from(arguments.next().ok_or("usage: rank_suspects SCRATCH TASKS...")?);
    let mut ranks = Vec::new();
    for file in arguments {
        for line in fs::read_to_string(file)?.lines() {
            ranks.push(measure(&serde_json::from_str(line)?, &scratch)?);
        }
    }
    for (column, label) in ["output alone", "with the trace"].iter().enumerate() {
        let within =
            |top| ranks.iter().filter(|rank| rank[column].is_some_and(|at| at <= top)).count();
        println!(
            "{label}: first {}, in three {}, in five {}, of {}",
            within(1),
            within(3),
            within(5),
            ranks.len()
        );
    }
    Ok(())
}

/// The answer's rank without the trace, and with it.
fn measure(task: &Task, scratch: &Path) -> Result<[Option<usize>; 2]> {
    let folder = scratch.join(&task.id);
    let root = folder.join("project");
    for (path, content) in task.files.iter().chain(&task.tests) {
        fs::create_dir_all(root.join(path).parent().unwrap_or(&root))?;
        fs::write(root.join(path), content)?;
    }
    let output = |line: &str, name: &str| -> Result<String> {
        if !folder.join(name).exists() {
            let mut shell = Command::new("timeout");
            shell.args(["30", "sh", "-c", &format!("exec 2>&1\n{line}")]).current_dir(&root);
            fs::write(folder.join(name), shell.output()?.stdout)?;
        }
        Ok(String::from_utf8_lossy(&fs::read(folder.join(name))?).into_owned())
    };
    let workspace = Workspace::open(&root, &folder.join("state"))?;
    let rank = |report: &TestReport| {
        let started = Instant::now();
        let found = suspects(&workspace, &task.prompt, &task.test, report);
        let at = found.iter().position(|it| task.is_answer(it));
        let first: Vec<_> = found.iter().take(3).map(|it| &it.symbol.name).collect();
        println!("{}: {:?} in {:.0?} {first:?}", task.id, at.map(|at| at + 1), started.elapsed());
        at.map(|at| at + 1)
    };
    let mut report = TestReport::parse(&output(&task.test, "output")?);
    let untraced = rank(&report);
    if let Some(line) = report.traced_command(&workspace, &task.test, Duration::from_secs(20)) {
        report.add_trace(&workspace, &output(&line, "trace")?);
    }
    Ok([untraced, rank(&report)])
}
