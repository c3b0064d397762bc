//! Ranks the functions that may be to blame for a failing test run.

mod corpus;
mod hints;
mod reach;
mod recent;
mod score;
mod starts;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use smidge_workspace::Workspace;

use crate::files::{Locator, is_test_path};
use crate::{Symbol, TestReport};
use corpus::{Corpus, Id};
pub use hints::is_unfinished_body;
pub(crate) use hints::words;
use reach::Start;

const MAX_SUSPECTS: usize = 50;
/// How many of the best are compared with their committed text.
const MAX_COMPARED: usize = 300;
/// The factors for a symbol that changed since the last commit, and in it.
const CHANGED: [f64; 2] = [5.0, 2.0];
/// How often a large workspace is searched for the definitions of the names reached so far.
const LOAD_ROUNDS: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub struct Suspect {
    /// Relative to the workspace's root.
    pub path: PathBuf,
    pub symbol: Symbol,
    /// Comparable only within one ranking.
    pub score: f64,
    /// Its lines that failing tests executed, each with how well it sets them apart, from 0 to 1.
    /// Empty if that is not known.
    pub lines: BTreeMap<usize, f64>,
}

/// What is known of one failing run.
struct Case<'a> {
    task: &'a str,
    report: &'a TestReport,
    stacks: Vec<Vec<(PathBuf, usize)>>,
    /// The files that the test command names.
    named: Vec<PathBuf>,
    /// The files that were written lately.
    touched: Vec<PathBuf>,
}

/// The likeliest causes of a failing run, best first. Tests are never among them.
pub fn suspects(
    workspace: &Workspace,
    task: &str,
    test_command: &str,
    report: &TestReport,
) -> Vec<Suspect> {
    let locator = Locator::new(workspace);
    let stacks = starts::stacks(&locator, report);
    let named = starts::named_files(&locator, test_command);
    let case =
        Case { task, report, stacks, named, touched: recent::touched(workspace, locator.paths()) };
    let mut corpus = Corpus::read(workspace, locator.paths());
    case.load_first(&mut corpus, locator.paths());
    for _ in 0..LOAD_ROUNDS {
        if !corpus.load_definers(&case.wanted_names(&corpus)) {
            break;
        }
    }

    let mut ranked = score::all(&case, &corpus);
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.truncate(MAX_COMPARED);
    let ids: Vec<_> = ranked.iter().map(|(id, _)| *id).collect();
    let ages = recent::commits_since_change(workspace, &corpus, &ids);
    for (id, score) in &mut ranked {
        *score *= ages.get(id).map_or(1.0, |age| CHANGED[*age]);
    }
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let suspect = |(id, score): (Id, f64)| {
        let (path, symbol) = (corpus.file_of(id).path.clone(), corpus.units[id].symbol.clone());
        let executed =
            report.executed.iter().filter(|it| it.path == path && symbol.holds_line(it.line));
        let lines = executed.map(|it| (it.line, it.score)).collect();
        Suspect { path, symbol, score, lines }
    };
    ranked.into_iter().take(MAX_SUSPECTS).map(suspect).collect()
}

impl Case<'_> {
    /// Parses the files that the run or the task points at.
    fn load_first(&self, corpus: &mut Corpus, paths: &[PathBuf]) {
        let in_stacks = self.stacks.iter().flatten().map(|(path, _)| path);
        let in_task = paths.iter().filter(|path| self.task_names(path));
        let is_failing = |path: &&PathBuf| {
            let path = path.to_string_lossy();
            starts::sample(&self.report.failing).any(|name| name.starts_with(&*path))
        };
        corpus.load(in_stacks.chain(in_task).chain(paths.iter().filter(is_failing)));
        for (path, line) in self.stacks.iter().filter_map(|stack| stack.first()) {
            corpus.mend(path, *line);
        }
        corpus.load(self.report.executed.iter().map(|it| &it.path).chain(&self.touched));
        if self.stacks.is_empty() && !corpus.load(&self.named) && self.report.failing.is_empty() {
            corpus.load(paths.iter().filter(|path| is_test_path(path)));
        }
    }

    fn task_names(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.task.contains(&*name.to_string_lossy()))
    }

    /// For each failure, the places from which its cause was called.
    fn failures(&self, corpus: &Corpus) -> Vec<Vec<Start>> {
        let mut failures: Vec<_> =
            self.stacks.iter().map(|stack| starts::of_stack(corpus, stack)).collect();
        if !failures.iter().flatten().any(|start| start.is_in_test(corpus)) {
            let tests = starts::sample(&self.report.failing)
                .filter_map(|name| starts::test_named(corpus, name));
            failures.extend(tests.map(|id| {
                vec![Start { file: corpus.units[id].file, unit: Some(id), line: None, weight: 1.0 }]
            }));
        }
        failures.retain(|starts| !starts.is_empty());
        if failures.is_empty() {
            failures.push(starts::of_files(corpus, &self.named));
        }
        failures
    }

    fn wanted_names(&self, corpus: &Corpus) -> HashMap<String, f64> {
        let starts = self.failures(corpus).concat();
        let reached = reach::reach(corpus, &starts);
        let onward = reached.iter().flat_map(|(id, weight)| {
            corpus.units[*id].uses.iter().map(move |used| (used, weight * 0.5))
        });
        let used = starts.iter().flat_map(|start| start.uses(corpus)).chain(onward);
        let tests = starts::sample(&self.report.failing).flat_map(|name| hints::identifiers(name));
        let written = hints::identifiers(self.task).map(|name| (name, 1.0));
        let mut wanted = HashMap::<String, f64>::new();
        for (name, weight) in (used.map(|(used, weight)| (used.name.as_str(), weight)))
            .chain(written)
            .chain(tests.map(|name| (name, 10.0)))
        {
            let known = wanted.entry(name.to_owned()).or_default();
            *known = known.max(weight);
        }
        wanted
    }
}
