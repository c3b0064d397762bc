//! Runs shell commands so that none can hang, flood or outlive smidge.

mod companion;
mod console;
mod group;
mod job;
mod output;
mod scrollback;
mod surroundings;
mod terminal;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use tokio::time::{Instant, sleep_until, timeout};

pub use self::companion::Companion;
pub use self::console::{Console, Phase, Status};
pub(crate) use self::group::Group;
pub(crate) use self::job::Job;
pub(crate) use self::output::Output;
pub use self::scrollback::Printed;
use crate::sandbox::{Denial, Grant, Hints, Policy, Sandbox, Tier};
use crate::stage::{Placement, Stages};
use smidge_workspace::At;
use smidge_workspace::{Result, Touch, Witness};

/// How long an interrupted command gets to say where it was.
const LAST_WORDS: Duration = Duration::from_millis(300);
/// How long after it has printed something a command's [`Viewer`] is called.
const VIEW_AFTER: Duration = Duration::from_millis(200);

/// People and models write their commands for bash.
pub fn shell_program() -> &'static str {
    if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

/// Gets the latest whole lines of a command that is still running.
pub type Viewer = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub struct Command {
    /// A line for `sh -c`.
    pub line: String,
    pub limit: Duration,
    /// Ends it sooner, if it prints nothing for this long.
    pub patience: Option<Duration>,
    /// What it leaves in the background runs on until the [`Shell`] is dropped.
    pub keeps_background: bool,
    /// It may add to git's objects, and change HEAD, the refs, the index and the stash.
    pub changes_git: bool,
    /// A server that it starts on a fixed port can be reached from this machine.
    pub serves: bool,
    /// It has all of the user's rights and environment, whatever the shell's policy.
    pub is_unsandboxed: bool,
    /// Allowed to this command only.
    pub grants: Vec<Grant>,
    /// Files, relative to the root, that a sandbox keeps from being changed, removed or replaced.
    pub protected: Vec<PathBuf>,
    pub witness: Option<Witness>,
    pub viewer: Option<Viewer>,
}

impl Command {
    pub fn new(line: impl Into<String>, limit: Duration) -> Self {
        Self {
            line: line.into(),
            limit,
            patience: None,
            keeps_background: false,
            changes_git: false,
            serves: false,
            is_unsandboxed: false,
            grants: Vec::new(),
            protected: Vec::new(),
            witness: None,
            viewer: None,
        }
    }

    /// Starts `shell` with nothing to watch its writes.
    pub(crate) fn start_unobserved(&self, shell: std::process::Command) -> io::Result<Job> {
        if let Some(witness) = &self.witness {
            witness(Touch::Unknown);
        }
        Ok(Job::Group(Box::new(Group::start(shell)?)))
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Command")
            .field("line", &self.line)
            .field("limit", &self.limit)
            .field("grants", &self.grants)
            .finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Death by a signal counts as 128 plus its number, as in a shell.
    Exited(i32),
    TimedOut,
    /// It was silent for longer than its patience.
    Stalled,
}

#[derive(Debug, Clone)]
pub struct Ran {
    pub ending: Ending,
    /// Standard output and standard error, as they came.
    pub output: String,
    pub elapsed: Duration,
    /// What the sandbox refused. A command may succeed all the same.
    pub denials: Vec<Denial>,
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(0)
    }
}

/// Runs commands in one folder, with no input and no terminal.
pub struct Shell {
    pub(crate) root: PathBuf,
    background: Mutex<Vec<(Instant, Job)>>,
    pub(crate) stages: Stages,
    pub(crate) sandbox: Option<Sandbox>,
}

impl Shell {
    /// A shell with all of the user's rights and environment.
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            background: Mutex::default(),
            stages: Stages::default(),
            sandbox: None,
        }
    }

    /// A shell in the best sandbox that works here, which is found on first use.
    pub fn sandboxed(root: &Path, policy: Policy) -> Self {
        Self { sandbox: Some(Sandbox::new(root, policy)), ..Self::new(root) }
    }

    pub fn tier(&self) -> Tier {
        self.sandbox.as_ref().map_or_else(Tier::default, Sandbox::tier)
    }

    /// The real path of a file that commands may read as part of a dependency or a granted folder.
    pub fn lent_file(&self, path: &Path) -> Option<PathBuf> {
        self.sandbox.as_ref()?.lent_file(path)
    }

    /// Allows something to every command that starts from now on.
    pub fn allow(&self, grant: Grant) {
        if let Some(sandbox) = &self.sandbox {
            sandbox.allow(grant);
        }
    }

    /// Keeps the commands that start from now on from writing in the workspace, or where a grant
    /// would let them.
    pub fn set_read_only(&self, is_read_only: bool) {
        if let Some(sandbox) = &self.sandbox {
            sandbox.is_read_only.store(is_read_only, std::sync::atomic::Ordering::Relaxed);
        }
    }

    /// Kills what the commands that started after `time` have left in the background.
    pub async fn stop_background(&self, time: std::time::Instant) {
        let is_later = |(started, _): &mut (Instant, Job)| started.into_std() >= time;
        let jobs: Vec<_> = self.background.lock().unwrap().extract_if(.., is_later).collect();
        for (_, mut job) in jobs {
            job.kill().await;
        }
    }

    /// Returns when the shell exits. Dropping the future kills all that the command started.
    pub async fn run(&self, command: &Command) -> Result<Ran> {
        self.supervise(command, None).await.at(&self.root)
    }

    /// Starts `sh`, once `set_up` has given it its arguments and streams.
    pub(crate) fn start(
        &self,
        command: &Command,
        placement: Option<&Placement>,
        set_up: impl FnOnce(&mut std::process::Command) -> io::Result<()>,
    ) -> io::Result<(Job, Option<Hints>)> {
        let sandbox = self.sandbox.as_ref().filter(|_| !command.is_unsandboxed);
        let plan = sandbox.map(|it| it.plan(command, placement)).transpose()?;
        let mut shell = match &plan {
            Some(plan) => plan.shell(),
            None => std::process::Command::new(shell_program()),
        };
        shell.current_dir(placement.map_or(&*self.root, Placement::root));
        shell.envs([("NO_COLOR", "1"), ("PAGER", "cat")]);
        // In a stage, bytecode litters nothing and saves the next run its compiling.
        if placement.is_none() || !self.tier().is_sandboxed() {
            shell.env("PYTHONDONTWRITEBYTECODE", "1");
        }
        set_up(&mut shell)?;
        Ok(match plan {
            Some(plan) => (plan.start(shell)?, Some(plan.hints())),
            None => (command.start_unobserved(shell)?, None),
        })
    }

    /// Starts the command's line, with `input`, and gathers all that it prints.
    pub(crate) fn start_line(
        &self,
        command: &Command,
        placement: Option<&Placement>,
        input: Stdio,
    ) -> io::Result<(Job, Option<Hints>, Output)> {
        let (reader, writer) = io::pipe()?;
        let line = OsStr::new(&command.line);
        let (job, hints) = self.start(command, placement, |shell| {
            shell.arg("-c").arg(placement.map_or_else(|| line.to_owned(), |it| it.inward(line)));
            shell.stdin(input).stdout(writer.try_clone()?).stderr(writer);
            Ok(())
        })?;
        Ok((job, hints, Output::new(reader.into())?))
    }

    pub(crate) async fn supervise(
        &self,
        command: &Command,
        placement: Option<&Placement>,
    ) -> io::Result<Ran> {
        let started = Instant::now();
        let (mut job, hints, mut output) = self.start_line(command, placement, Stdio::null())?;

        let mut view_at = None;
        let ending = loop {
            let impatient = command.patience.map(|patience| Instant::now() + patience);
            tokio::select! {
                code = job.wait() => break Ending::Exited(code?),
                more = output.read() => {
                    more?;
                    view_at = view_at.or(command.viewer.as_ref().map(|_| Instant::now() + VIEW_AFTER));
                }
                () = sleep_until(view_at.unwrap_or(started)), if view_at.is_some() => {
                    view_at = None;
                    command.viewer.iter().for_each(|view| view(&output.latest_lines()));
                }
                () = sleep_until(started + command.limit) => break Ending::TimedOut,
                () = sleep_until(impatient.unwrap_or(started)), if impatient.is_some() => break Ending::Stalled,
            }
        };
        let elapsed = started.elapsed();
        let exited = matches!(ending, Ending::Exited(_));
        if !exited {
            // An interrupted interpreter prints a traceback, which shows where it was stuck.
            job.interrupt();
            drop(timeout(LAST_WORDS, job.wait()).await);
        }
        let lives_on = exited && command.keeps_background;
        if !lives_on {
            job.kill().await;
        }
        output.drain();
        let text = placement.iter().fold(output.text(), |text, it| it.outward(text));
        let mut ran = Ran { ending, denials: job.denials(&text), output: text, elapsed };
        if let Some(hints) = hints {
            hints.explain(&mut ran);
        }
        if lives_on {
            self.background.lock().unwrap().push((started, job));
            tokio::spawn(output.discard());
        }
        Ok(ran)
    }
}
