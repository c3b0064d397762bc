//! Python test commands with a module of ours loaded first: one that traces, and one that forks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use regex::regex;
use smidge_workspace::Workspace;

use super::{TestReport, coverage};
use crate::command;

const TRACER: [(&str, &str); 2] = [
    ("sitecustomize", include_str!("tracer.py")),
    ("smidge_probe", include_str!("smidge_probe.py")),
];
const FORKS: [(&str, &str); 2] =
    [("sitecustomize", include_str!("forks.py")), ("smidge_swap", include_str!("smidge_swap.py"))];

/// A line that failing tests executed.
#[derive(Debug, Clone)]
pub(crate) struct Executed {
    pub(crate) path: PathBuf,
    pub(crate) line: usize,
    /// 1 if all failing tests and no passing ones executed it, and towards 0 otherwise.
    pub(crate) score: f64,
}

/// The lines that passing tests executed.
#[derive(Debug, Default)]
pub struct Coverage {
    pub lines: BTreeSet<(PathBuf, usize)>,
    /// What Python has run outside any test, as on import.
    pub loaded: BTreeSet<(PathBuf, usize)>,
    /// Only Python tells the tests apart.
    pub by_test: BTreeMap<String, BTreeSet<(PathBuf, usize)>>,
    /// By their text, calls of Python functions with arguments near those that the tests gave.
    pub probes: BTreeMap<String, Probe>,
}

/// What one call did.
#[derive(Debug)]
pub struct Probe {
    /// As in "gives 3", "raises KeyError" or "crashes with KeyError".
    pub outcome: String,
    /// The errors that were caught on the way, or `*` if its arguments had the tests' own types.
    copes_with: String,
}

impl Probe {
    /// Whether this call worked, and not by luck, while the `later` one crashes.
    pub fn is_broken_in(&self, later: &Self) -> bool {
        let is_coped_with = |error| self.copes_with.split(' ').any(|it| it == "*" || it == error);
        self.outcome.starts_with("gives ")
            && later.outcome.strip_prefix("crashes with ").is_some_and(is_coped_with)
    }
}

impl Coverage {
    /// Reads the `output` of [`TestReport::coverage_command`].
    pub fn parse(workspace: &Workspace, output: &str) -> Self {
        let mut all = Self { lines: coverage::covered(workspace, output), ..Self::default() };
        let row = regex!(r"(?m)^smidge-covered (.+)\t(.*)\t([0-9 ]*)$");
        for (_, [path, test, numbers]) in row.captures_iter(output).map(|it| it.extract()) {
            let lines = match test {
                "" => &mut all.lines,
                test => all.by_test.entry(test.into()).or_default(),
            };
            lines.extend(numbers.split(' ').filter_map(|it| Some((path.into(), it.parse().ok()?))));
        }
        let row = regex!(r"(?m)^smidge-loaded ([0-9]+) (.+)$");
        all.loaded.extend(
            row.captures_iter(output).filter_map(|it| Some((it[2].into(), it[1].parse().ok()?))),
        );
        let row = regex!(r"(?m)^smidge-probe (.+)\t(.+)\t(.*)$");
        for (_, [call, outcome, errors]) in row.captures_iter(output).map(|it| it.extract()) {
            let probe = Probe { outcome: outcome.into(), copes_with: errors.into() };
            all.probes.entry(call.into()).or_insert(probe);
        }
        all
    }
}

impl TestReport {
    /// A shell line that runs `test_command` from the workspace's root under a tracer, and prints
    /// only the trace, for [`add_trace`](Self::add_trace). It writes only to a temporary folder.
    /// Python stops after `limit` and reports what it has, so allow the line a little longer.
    /// `None` unless the tests are Python's, Node's or Go's.
    pub fn traced_command(
        &self,
        workspace: &Workspace,
        test_command: &str,
        limit: Duration,
    ) -> Option<String> {
        (self.under_tracer(test_command, limit))
            .or_else(|| self.counting_command(workspace, test_command))
    }

    fn under_tracer(&self, test_command: &str, limit: Duration) -> Option<String> {
        let (setup, line) = self.with_modules(test_command, &TRACER)?;
        Some(format!(
            r#"{setup}
export SMIDGE_TRACE_SECONDS={seconds}
{line} >/dev/null 2>&1
cat "$SMIDGE_MODULES"/*.tests 2>/dev/null || cat "$SMIDGE_MODULES"/*.script
cat "$SMIDGE_MODULES/probes" 2>/dev/null
rm -r "$SMIDGE_MODULES""#,
            seconds = limit.as_secs_f64(),
        ))
    }

    /// As [`traced_command`](Self::traced_command), for the [`Coverage`] of the files at `paths`,
    /// with probes of the `functions` in them.
    pub fn coverage_command(
        &self,
        workspace: &Workspace,
        test_command: &str,
        limit: Duration,
        paths: &[PathBuf],
        functions: &[String],
    ) -> Option<String> {
        let Some(traced) = self.under_tracer(test_command, limit) else {
            return self.covering_command(workspace, test_command, paths);
        };
        let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let [paths, functions] =
            [paths.join("\n"), functions.join(" ")].map(|it| shell_words::quote(&it).into_owned());
        Some(format!("export SMIDGE_WATCHED={paths} SMIDGE_PROBED={functions}\n{traced}"))
    }

    /// A shell line in which the test runner stays, and forks for each request on its standard
    /// input. `None` unless the tests are Python's.
    pub fn forking_command(&self, test_command: &str) -> Option<String> {
        let (setup, line) = self.with_modules(test_command, &FORKS)?;
        Some(format!("{setup}\n{line}"))
    }

    /// Shell lines that put `modules` first on Python's path, and one that runs the command so.
    fn with_modules(
        &self,
        test_command: &str,
        modules: &[(&str, &str)],
    ) -> Option<(String, String)> {
        let is_python = |word: &str| {
            word.contains("python") || word.contains("pytest") || word.ends_with(".py")
        };
        let frames = self.frames.iter().filter_map(|frame| frame.path.to_str());
        command::words(test_command).chain(frames).find(|word| is_python(word))?;
        let write = |(name, source): &(&str, &str)| {
            format!("printf %s {} >\"$SMIDGE_MODULES/{name}.py\"\n", shell_words::quote(source))
        };
        let setup = format!(
            r#"SMIDGE_MODULES=$(mktemp -d "${{TMPDIR:-/tmp}}/smidge.XXXXXX") || exit
{files}export SMIDGE_ROOT="$(pwd -P)" PYTHONPATH="$SMIDGE_MODULES${{PYTHONPATH:+:$PYTHONPATH}}""#,
            files = modules.iter().map(write).collect::<String>(),
        );
        // A command that sets the path itself would otherwise lose them.
        let line = test_command.replace("PYTHONPATH=", r#"PYTHONPATH="$SMIDGE_MODULES":"#);
        Some((setup, format!("(eval {})", shell_words::quote(&line))))
    }

    /// Takes in the output of [`traced_command`](Self::traced_command), for the ranking of
    /// suspects. If a test hung, this also tells where.
    pub fn add_trace(&mut self, workspace: &Workspace, output: &str) {
        let executed = |line: &str| {
            let (score, rest) = line.strip_prefix("smidge-executed ")?.split_once(' ')?;
            let (line, path) = rest.split_once(' ')?;
            let score = score.parse().ok().filter(|score| (0.0..=1.0).contains(score))?;
            Some(Executed { path: path.into(), line: line.parse().ok()?, score })
        };
        self.executed = output.lines().filter_map(executed).collect();
        self.executed.extend(coverage::executed(workspace, output));
        if let Some(at) = output.find("Traceback (").filter(|_| self.frames.is_empty()) {
            let hang = Self::parse(&output[at..]);
            (self.frames, self.failures) = (hang.frames, hang.failures);
        }
    }
}
