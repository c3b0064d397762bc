//! Makes tasks of the small fixes in a repository's history.
//!
//! A commit counts by what it does, whatever its message says: its tests fail on the code before it,
//! and pass on its own.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use smidge_code::{Language, TestReport, is_test_path};
use smidge_protocol::Problem;

use crate::grading::USUAL_SECONDS;
use crate::scratch::failed;
use crate::{Bench, Files, Solution, Task, Withheld, git};

/// In a command, it stands for the test files that a commit changed.
const TESTS: &str = "{tests}";
/// Larger files are data, and would be repeated in every task.
const MAX_FILE_BYTES: usize = 1 << 20;

pub struct Mining {
    repository: PathBuf,
    command: String,
    /// The oldest first.
    commits: Vec<Commit>,
}

struct Commit {
    id: String,
    subject: String,
    tests: Vec<PathBuf>,
    sources: Vec<PathBuf>,
    changed_lines: usize,
}

/// A line of a task file.
#[derive(Debug, Serialize)]
pub struct Mined {
    #[serde(flatten)]
    pub task: Task,
    pub fix: Files,
    pub subject: String,
    pub changed_lines: usize,
}

impl Mining {
    /// Lists the commits that change tests, and at most `most_lines` of other code. With `grep`, only
    /// those whose message it matches.
    pub async fn open(
        repository: &Path,
        command: &str,
        most_lines: usize,
        grep: Option<&str>,
    ) -> Result<Self, Problem> {
        let mut log = git::isolated(repository);
        log.args([
            "log",
            "--no-merges",
            "--min-parents=1",
            "--reverse",
            "--no-show-signature",
            "--no-renames",
        ]);
        log.args(["--no-textconv", "--relative", "--numstat", "-z", "--format=%x01%H %s"]);
        log.args(["--extended-regexp", "--regexp-ignore-case"]);
        log.args(grep.map(|pattern| format!("--grep={pattern}")));
        let log = git::output(&mut log).await.map_err(|why| unreadable(repository, why))?;
        let is_small =
            |it: &Commit| !it.tests.is_empty() && (1..=most_lines).contains(&it.changed_lines);
        let commits = log.split('\u{1}').filter_map(Commit::parse).filter(is_small).collect();
        Ok(Self { repository: repository.to_owned(), command: command.to_owned(), commits })
    }

    pub fn commits_left(&self) -> usize {
        self.commits.len()
    }

    /// Tries the newest commit that is left, in the sandbox. Gives its task, or why it makes none.
    pub async fn try_next(
        &mut self,
        bench: &Bench,
    ) -> Result<Option<Result<Mined, String>>, Problem> {
        let Some(Commit { id, subject, tests, sources, changed_lines }) = self.commits.pop() else {
            return Ok(None);
        };
        let passed_over = |why: &str| Ok(Some(Err(format!("{id:.10} is passed over: {why}"))));
        let (before, after) = (self.tree(&format!("{id}^")).await?, self.tree(&id).await?);
        if !sources.iter().all(|path| before.contains_key(path) && after.contains_key(path)) {
            return passed_over("it adds or removes a source file");
        }
        let fix: Files = sources.iter().map(|path| (path.clone(), after[path].clone())).collect();
        let named = tests.iter().filter(|path| after.contains_key(*path));
        let named = shell_words::join(named.map(|path| path.to_string_lossy()));
        let folder = self.repository.canonicalize().unwrap_or_default();
        let mut task = Task {
            id: format!("{}@{id:.10}", folder.file_name().unwrap_or_default().display()),
            prompt: "Make the failing tests pass.".into(),
            test: self.command.replace(TESTS, &named),
            files: before.into_iter().filter(|(path, _)| !is_test_path(path)).collect(),
            tests: after.into_iter().filter(|(path, _)| is_test_path(path)).collect(),
            ..Task::default()
        }
        .with_fix(fix.clone());
        if let Err(problem) = task.check() {
            return passed_over(&problem.cause);
        }
        if let Some(fault) = bench.failing_reference(&task).await? {
            return passed_over(&fault);
        }
        let unfixed = bench.test(&task.test, USUAL_SECONDS, &[&task.files, &task.tests]).await?;
        if unfixed.succeeded() {
            return passed_over("its tests pass without it");
        }
        if TestReport::parse(&unfixed.output).counts.is_some_and(|counts| counts.passed == 0) {
            return passed_over(
                "without it no test passes, as when it adds a name that they import",
            );
        }

        let (whole, Solution { files, .. }) =
            (self.command.replace(TESTS, ""), task.reference.clone().unwrap_or_default());
        if whole != task.test
            && bench.test(&whole, USUAL_SECONDS, &[&files, &task.tests]).await?.succeeded()
        {
            task.withheld = Some(Withheld { test: whole, tests: Files::new() });
        }
        Ok(Some(Ok(Mined { task, fix, subject, changed_lines })))
    }

    /// A commit's plain text files. `cat-file` runs none of the repository's filters.
    async fn tree(&self, commit: &str) -> Result<Files, Problem> {
        let git = || git::isolated(&self.repository);
        let listing = git::output(git().args(["ls-tree", "-r", "-l", "-z", commit])).await;
        let listing = listing.map_err(|why| unreadable(&self.repository, why))?;
        let file = |entry| {
            let (facts, path) = str::split_once(entry, '\t')?;
            let [mode, _, id, bytes] = facts.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            (mode.starts_with("100") && bytes.parse::<usize>().ok()? <= MAX_FILE_BYTES)
                .then_some((id, path))
        };
        let files: Vec<_> = listing.split('\0').filter_map(file).collect();
        let contents = async {
            let mut ids = tempfile::tempfile()?;
            files.iter().try_for_each(|(id, _)| writeln!(ids, "{id}"))?;
            ids.rewind()?;
            git()
                .args(["cat-file", "--batch=%(objectsize)"])
                .stdin(ids)
                .kill_on_drop(true)
                .output()
                .await
        };
        let contents = contents.await.map_err(|error| failed(&std::env::temp_dir(), error))?.stdout;
        let mut rest = &contents[..];
        let text = |(_, path): &(&str, &str)| {
            let (size, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')? + 1);
            rest = after;
            let (content, after) =
                rest.split_at_checked(str::from_utf8(size).ok()?.trim().parse().ok()?)?;
            rest = after.get(1..)?;
            Some((PathBuf::from(path), String::from_utf8(content.into()).ok()?))
        };
        Ok(files.iter().filter_map(text).collect())
    }
}

impl Commit {
    fn parse(entry: &str) -> Option<Self> {
        let mut rows = entry.split('\0');
        let (id, subject) = rows.next()?.split_once(' ')?;
        let mut commit = Self {
            id: id.into(),
            subject: subject.into(),
            tests: Vec::new(),
            sources: Vec::new(),
            changed_lines: 0,
        };
        for row in rows {
            let [added, removed, path] = row.trim_start().splitn(3, '\t').collect::<Vec<_>>()[..]
            else {
                continue;
            };
            match Path::new(path) {
                path if Language::of(path).is_none() => {}
                path if is_test_path(path) => commit.tests.push(path.into()),
                path => {
                    commit.sources.push(path.into());
                    commit.changed_lines +=
                        added.parse::<usize>().ok()? + removed.parse::<usize>().ok()?;
                }
            }
        }
        Some(commit)
    }
}

fn unreadable(repository: &Path, why: String) -> Problem {
    Problem::usage(
        format!("cannot read the history of {}: {why}", repository.display()),
        "run this in a git repository with its history, or name one with -C",
    )
}
