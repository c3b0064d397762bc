//! Runs the tests, and whatever else smidge starts by itself, where they can change nothing.

mod fork;
mod private;

use std::sync::Arc;
use std::time::Duration;

use smidge_code::{Suspect, TestReport, suspects};
use smidge_protocol::{Event, Problem};
use smidge_sandbox::{Command, Ending, Ran, Series};
use smidge_verify::{SLOW_SUITE, TestRun};
use smidge_workspace::{Change, Workspace};

pub use self::fork::Fork;
pub(crate) use self::private::Privacy;
use crate::{Ticket, estimate};

/// A test command that keeps meeting new denials is run at most this often.
const MAX_RERUNS: usize = 8;
/// In so few lines there is no need to know which of them ran.
const SHORT_FUNCTION: usize = 30;

/// How interpreters and build tools say that they lack the script or target that they were given.
const NOT_FOUND: [&str; 7] = [
    ": No module named {}",
    "/{}': [Errno 2]",
    "cannot open {}: No such file",
    "file or directory not found: {}",
    "No rule to make target '{}'",
    "Missing script: \"{}\"",
    "no such command: `{}`",
];

/// The word of `command` that the run could not find, and the line that says so.
fn missing<'a>(run: &'a TestRun, command: &'a str) -> Option<(&'a str, &'a str)> {
    let complains_of = |word: &str, line: &str| {
        let line = line.trim_end_matches([' ', '.']);
        let name = word.trim_start_matches("./");
        let says = |complaint: &str| line.contains(&complaint.replace("{}", name));
        let by_shell = matches!(run.ending, Ending::Exited(126 | 127))
            && line.contains("sh: ")
            && line.contains(&format!(": {word}: "));
        by_shell
            || (!line.starts_with("ModuleNotFoundError")
                && NOT_FOUND.iter().any(|complaint| says(complaint)))
    };
    // Tests that really ran may say the same of their own files.
    let has_run =
        run.passed() || run.report.counts.is_some_and(|counts| counts.passed + counts.failed > 0);
    let mut lines = run.output.lines().take(if has_run { 0 } else { 100 });
    lines.find_map(|line| {
        Some((command.split_whitespace().find(|word| complains_of(word, line))?, line))
    })
}

/// Runs a command any number of times, each in a private view of the workspace.
#[derive(Clone)]
pub struct Tester<'b> {
    ticket: &'b Ticket<'b>,
    command: String,
    /// The command that this one is a form of.
    origin: Arc<str>,
    changes: Vec<Change>,
    series: Series,
}

impl Ticket<'_> {
    /// The test command is the user's own, so it needs no approval, but it runs the model's code.
    /// Ask for a new tester once the files have changed.
    pub fn tester(&self, command: &str) -> Tester<'_> {
        let (origin, series) = (command.into(), Series::begin());
        Tester { ticket: self, command: command.to_owned(), origin, changes: Vec::new(), series }
    }
}

impl Tester<'_> {
    /// A tester for another form of the same command.
    pub fn with_command(&self, command: String) -> Self {
        Self { command, ..self.clone() }
    }

    /// A tester that sees `changes` on top of the workspace.
    pub fn with_changes(&self, changes: &[Change]) -> Self {
        let changes = changes.iter().filter(|change| change.before != change.after);
        Self { changes: changes.cloned().collect(), ..self.clone() }
    }

    /// The files as the tests see them.
    pub fn workspace(&self) -> Workspace {
        self.ticket.workspace().supposing(&self.changes)
    }

    /// Runs them without a word to the user, for a candidate.
    pub async fn try_within(&self, limit: Duration) -> Result<TestRun, Problem> {
        let limit = limit.min(self.ticket.toolkit.settings().test_timeout);
        Ok(self.test_run(self.ran(Command::new(&self.command, limit)).await?))
    }

    /// Runs them within their own time limit, and offers to allow what the sandbox denies them.
    /// With `patience`, a run that prints nothing for that long is stopped.
    pub async fn run(&self, patience: Option<Duration>) -> Result<TestRun, Problem> {
        self.run_unannounced(patience).await.inspect(|run| self.announce(run))
    }

    /// As [`Tester::run`], for a run that is no news, or is about code that may not stay.
    pub async fn run_unannounced(&self, patience: Option<Duration>) -> Result<TestRun, Problem> {
        let (ticket, command) = (self.ticket, &self.command);
        let mut reruns = 0;
        let run = loop {
            let limit = ticket.toolkit.settings().test_timeout;
            let work = self.ran(Command { patience, ..Command::new(command, limit) });
            let mut ran = estimate::during(ticket, command, work).await?;
            reruns += 1;
            if !ticket.explain_denials(&mut ran).await || reruns > MAX_RERUNS {
                break self.test_run(ran);
            }
        };
        // The task may be to write that very file.
        let is_to_be_written = |word: &str| {
            word.contains('.') && ticket.request().contains(word.trim_start_matches("./"))
        };
        if let Some((word, line)) =
            missing(&run, command).filter(|(word, _)| !is_to_be_written(word))
        {
            return Err(Problem::usage(
                format!("the test command cannot run `{word}`: {line}"),
                "check --test, and that the program is installed and on PATH",
            ));
        }
        Ok(run)
    }

    pub fn announce(&self, run: &TestRun) {
        self.ticket.events().send(Event::Tested {
            command: self.command.clone(),
            passed: run.passed(),
            seconds: run.elapsed.as_secs_f64(),
        });
    }

    async fn ran(&self, command: Command) -> Result<Ran, Problem> {
        self.ticket.redacted(&command, Box::pin(self.run_in_private(&command))).await
    }

    fn test_run(&self, Ran { mut ending, output, elapsed, denials }: Ran) -> TestRun {
        let report = TestReport::parse(&output);
        // In `pytest | tail`, the status is not the runner's.
        if ending == Ending::Exited(0)
            && self.command.contains(['|', ';'])
            && report.counts.is_some_and(|counts| counts.failed > 0)
        {
            ending = Ending::Exited(1);
        }
        TestRun { ending, output, elapsed, report, denials }
    }

    /// The functions that may be to blame for `run`, best first. Where it is cheap, the tests are
    /// run once more to learn what the failing ones execute.
    pub async fn suspects(&self, task: &str, run: &TestRun) -> Result<Vec<Suspect>, Problem> {
        let rank = async |report: TestReport| {
            let (task, command, files) = (task.to_owned(), self.command.clone(), self.workspace());
            self.ticket.toolkit.blocking(move |_| suspects(&files, &task, &command, &report)).await
        };
        let mut report = run.report.clone();
        let mut ranked = rank(report.clone()).await;
        if self.ticket.save_buffers(ranked.iter().map(|it| it.path.clone()).collect()).await? {
            ranked = rank(report.clone()).await;
        }
        let limit = Duration::from_secs(2) + run.elapsed * 5;
        let is_long = |it: &Suspect| it.symbol.end_line - it.symbol.line > SHORT_FUNCTION;
        let is_worth_tracing =
            (ranked.len() > 1 || ranked.iter().any(is_long)) && run.elapsed < SLOW_SUITE;
        let Some(traced) = report
            .traced_command(&self.workspace(), &self.command, limit)
            .filter(|_| is_worth_tracing)
        else {
            return Ok(ranked);
        };
        let trace = self.ran(Command::new(traced, limit * 2)).await?.output;
        report.add_trace(&self.workspace(), &trace);
        Ok(rank(report).await)
    }
}
