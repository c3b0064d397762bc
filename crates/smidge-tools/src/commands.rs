//! Runs the model's commands and the user's tests: in the sandbox, watched for undo, redacted.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use smidge_code::{Suspect, TestReport, suspects};
use smidge_protocol::{Event, Occupation, Permissions, Problem, ToolCall};
use smidge_sandbox::{Command, Ending, Ran, Viewer};
use smidge_verify::{SLOW_SUITE, TestRun};
use smidge_workspace::history::{Author, Watch};

use crate::{Effect, Ticket, ToolError, clip_end, clip_middle, estimate, problem};

/// The name under which rules speak of a guided search.
pub(crate) const SEARCH_TOOL: &str = "guided";
/// A test command that keeps meeting new denials is run at most this often.
const MAX_RERUNS: usize = 8;
/// Where a project installs programs that are on nobody's `PATH` by default.
const LOCAL_PROGRAMS: [&str; 4] = [".venv/bin", "venv/bin", "node_modules/.bin", "vendor/bin"];
/// How much of a running command's output is shown.
const VIEW_BYTES: usize = 4000;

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

/// Runs the tests any number of times under one watch, so that the files are compared only once.
pub struct Tester<'b> {
    ticket: &'b Ticket<'b>,
    command: String,
    watch: Arc<Watch>,
}

impl Tester<'_> {
    /// A tester for another form of the same command.
    pub fn with_command(&self, command: String) -> Self {
        Self { ticket: self.ticket, command, watch: Arc::clone(&self.watch) }
    }

    /// Runs them without a word to the user, for a candidate.
    pub async fn try_within(&self, limit: Duration) -> Result<TestRun, Problem> {
        let limit = limit.min(self.ticket.toolkit.settings().test_timeout);
        let ran = self.ticket.run(Command::new(&self.command, limit), &self.watch).await?;
        Ok(self.test_run(ran))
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
            let work =
                ticket.run(Command { patience, ..Command::new(command, limit) }, &self.watch);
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
            let mut local = LOCAL_PROGRAMS.iter().map(|folder| format!("{folder}/{word}"));
            let hint = match local.find(|it| ticket.workspace().root().join(it).is_file()) {
                Some(local) => {
                    format!("the project has its own: write `{local}` in place of `{word}`")
                }
                None => "check --test, and that the program is installed and on PATH".into(),
            };
            return Err(Problem::usage(
                format!("the test command cannot run `{word}`: {line}"),
                hint,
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
            let (task, command) = (task.to_owned(), self.command.clone());
            self.ticket
                .toolkit
                .blocking(move |workspace| suspects(workspace, &task, &command, &report))
                .await
        };
        let mut report = run.report.clone();
        let mut ranked = rank(report.clone()).await;
        if self.ticket.save_buffers(ranked.iter().map(|it| it.path.clone()).collect()).await? {
            ranked = rank(report.clone()).await;
        }
        let limit = Duration::from_secs(2) + run.elapsed * 5;
        let Some(traced) = report
            .traced_command(&self.command, limit)
            .filter(|_| ranked.len() > 1 && run.elapsed < SLOW_SUITE)
        else {
            return Ok(ranked);
        };
        report.add_trace(
            &self.ticket.run(Command::new(traced, limit * 2), &self.watch).await?.output,
        );
        Ok(rank(report).await)
    }
}

impl Ticket<'_> {
    /// The test command is the user's own, so it needs no approval, but it runs the model's code.
    pub async fn tester(&self, command: &str) -> Result<Tester<'_>, Problem> {
        Ok(Tester {
            ticket: self,
            command: command.to_owned(),
            watch: Arc::new(self.watch(Author::Test).await?),
        })
    }

    /// Asks once for a whole guided search, which runs `command` on the model's candidates.
    pub async fn permit_search(&self, command: &str) -> Result<(), ToolError> {
        let call = ToolCall::new(SEARCH_TOOL, json!({ "test": command }));
        if !self.checks.lock().unwrap().may_search {
            self.permit(&call, &Effect::Trials(command.to_owned())).await?;
            self.checks.lock().unwrap().may_search = true;
        }
        Ok(())
    }

    /// Runs a line that the gate has allowed, or that the user typed.
    pub async fn run_line(&self, line: &str) -> Result<String, ToolError> {
        self.run_line_within(line, Duration::MAX).await
    }

    /// The user's time limit holds, if it is below `limit`.
    pub(crate) async fn run_line_within(
        &self,
        line: &str,
        limit: Duration,
    ) -> Result<String, ToolError> {
        let (line, grants) = self.toolkit.gate.terms(line);
        let limit = limit.min(self.toolkit.settings().shell_timeout);
        let command = Command { grants, keeps_background: true, ..Command::new(line, limit) };
        self.run_permitted(command).await
    }

    /// Call before a command of the model's starts.
    pub(crate) async fn watch_for_model(&self, line: &str) -> Result<Watch, ToolError> {
        let (toolkit, watch) = (self.toolkit, self.watch(Author::Model).await?);
        if let Some(first) = watch.unsaved().first()
            && !toolkit.sandbox().is_sandboxed()
        {
            let title = format!(
                "run a command without a sandbox, though undo could not bring back {}",
                first.display()
            );
            toolkit.gate.permit_once(title, line.to_owned(), &self.refusals).await?;
        }
        Ok(watch)
    }

    /// Runs a command that is part of an effect which the gate has allowed.
    pub async fn run_permitted(&self, command: Command) -> Result<String, ToolError> {
        let (watch, limit) = (self.watch_for_model(&command.line).await?, command.limit);
        let mut ran = self.run(Command { viewer: Some(self.viewer()), ..command }, &watch).await?;
        self.explain_denials_to_model(&mut ran).await;
        watch.finish()?;

        let output = clip_middle(ran.output.trim_end(), self.output_bytes());
        let failure = match ran.ending {
            Ending::Exited(0) => {
                return Ok(if output.is_empty() { "(no output)".into() } else { output });
            }
            Ending::Exited(status) => format!("[exit status {status}]"),
            Ending::TimedOut | Ending::Stalled => {
                format!(
                    "[timed out after {} s and was stopped; start a long command with shell_start, in the toolset shells]",
                    limit.as_secs_f64()
                )
            }
        };
        Err(ToolError(format!("{output}\n{failure}").trim_start().to_owned()))
    }

    fn viewer(&self) -> Viewer {
        let (events, redactor) = (self.events().clone(), Arc::clone(&self.toolkit.redactor));
        Arc::new(move |lines| {
            let latest = clip_end(&redactor.redact(lines), VIEW_BYTES).to_owned();
            events.send(Event::Printed { latest });
        })
    }

    pub(crate) async fn explain_denials_to_model(&self, ran: &mut Ran) {
        if self.explain_denials(ran).await {
            ran.output += "\nThe user has now allowed this; run the command again.";
        }
    }

    pub(crate) async fn watch(&self, author: Author) -> Result<Watch, Problem> {
        let checkpoint = Arc::clone(self.checkpoint());
        self.toolkit.blocking(move |_| checkpoint.watch(author)).await.map_err(problem)
    }

    async fn run(&self, command: Command, watch: &Watch) -> Result<Ran, Problem> {
        // A command may move a secret file, so its values are learned first.
        self.learn_secrets_once();
        let command = Command {
            protected: watch.unsaved().to_vec(),
            witness: Some(watch.witness()),
            ..command
        };
        let _busy = self.events().busy(Occupation::Command);
        let mut ran = self.toolkit.shell.run(&command).await.map_err(problem)?;
        tracing::debug!(ending = ?ran.ending, elapsed = ?ran.elapsed, "ran {:.200}", self.redact(&command.line));
        ran.output = self.redact(&ran.output);
        Ok(ran)
    }

    /// Adds what the sandbox denied to a failed command's output. True if the user allowed any of it.
    async fn explain_denials(&self, ran: &mut Ran) -> bool {
        let mut allowed = false;
        for denial in ran.denials.clone() {
            ran.output = format!("{}\n{denial}", ran.output.trim_end());
            if !ran.succeeded() && self.toolkit.gate.permissions() != Permissions::ReadOnly {
                allowed |= self.toolkit.gate.offer(&denial, &self.refusals).await;
            }
        }
        allowed
    }
}
