//! Learns what the failing tests execute, from one more run of a Python test command.

use std::path::PathBuf;
use std::time::Duration;

use super::TestReport;
use crate::command;

const TRACER: &str = include_str!("tracer.py");

/// A line that failing tests executed.
#[derive(Debug, Clone)]
pub(crate) struct Executed {
    pub(crate) path: PathBuf,
    pub(crate) line: usize,
    /// 1 if all failing tests and no passing ones executed it, and towards 0 otherwise.
    pub(crate) score: f64,
}

impl TestReport {
    /// A shell line that runs `test_command` from the workspace's root under a tracer, and prints
    /// only the trace, for [`add_trace`](Self::add_trace). It writes only to a temporary folder.
    /// Python stops after `limit` and reports what it has, so allow the line a little longer.
    /// `None` unless the tests are Python's.
    pub fn traced_command(&self, test_command: &str, limit: Duration) -> Option<String> {
        let is_python = |word: &str| {
            word.contains("python") || word.contains("pytest") || word.ends_with(".py")
        };
        let frames = self.frames.iter().filter_map(|frame| frame.path.to_str());
        command::words(test_command).chain(frames).find(|word| is_python(word))?;
        // A command that sets the path itself would otherwise lose the tracer.
        let line = test_command.replace("PYTHONPATH=", r#"PYTHONPATH="$SMIDGE_TRACE":"#);
        Some(format!(
            r#"SMIDGE_TRACE=$(mktemp -d "${{TMPDIR:-/tmp}}/smidge.XXXXXX") || exit
printf %s {tracer} >"$SMIDGE_TRACE/sitecustomize.py"
export SMIDGE_TRACE_ROOT="$(pwd -P)" SMIDGE_TRACE_SECONDS={seconds}
export PYTHONPATH="$SMIDGE_TRACE${{PYTHONPATH:+:$PYTHONPATH}}"
(eval {line}) >/dev/null 2>&1
cat "$SMIDGE_TRACE"/*.tests 2>/dev/null || cat "$SMIDGE_TRACE"/*.script
rm -r "$SMIDGE_TRACE""#,
            tracer = shell_words::quote(TRACER),
            seconds = limit.as_secs_f64(),
            line = shell_words::quote(&line),
        ))
    }

    /// Takes in the output of [`traced_command`](Self::traced_command), for the ranking of
    /// suspects. If a test hung, this also tells where.
    pub fn add_trace(&mut self, output: &str) {
        let executed = |line: &str| {
            let (score, rest) = line.strip_prefix("smidge-executed ")?.split_once(' ')?;
            let (line, path) = rest.split_once(' ')?;
            let score = score.parse().ok().filter(|score| (0.0..=1.0).contains(score))?;
            Some(Executed { path: path.into(), line: line.parse().ok()?, score })
        };
        self.executed = output.lines().filter_map(executed).collect();
        if let Some(at) = output.find("Traceback (").filter(|_| self.frames.is_empty()) {
            let hang = Self::parse(&output[at..]);
            (self.frames, self.failures) = (hang.frames, hang.failures);
        }
    }
}
