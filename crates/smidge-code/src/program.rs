//! Runs an installed program on some bytes, out of the project's reach.

use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use smidge_workspace::{Workspace, search_path_outside};

const TIME_LIMIT: Duration = Duration::from_secs(5);
/// What version managers need to find the real program. The rest could load code into it.
const INHERITED: &[&str] =
    &["HOME", "PYENV_ROOT", "PYENV_VERSION", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];

pub(crate) struct Answer {
    pub(crate) succeeded: bool,
    /// Standard output and error together.
    pub(crate) output: Vec<u8>,
}

/// These programs run outside the sandbox, so none is taken from the workspace, where the model
/// may have written it, and none starts there. `None` if `name` is not installed elsewhere.
pub(crate) fn installed(workspace: &Workspace, name: &str) -> Option<Command> {
    let is_outside =
        |path: &PathBuf| path.canonicalize().is_ok_and(|real| !real.starts_with(workspace.root()));
    let folders = search_path_outside(workspace.root());
    let program = env::split_paths(&folders).map(|folder| folder.join(name)).find(is_outside)?;
    let mut command = Command::new(program);
    command.current_dir("/").env_clear().env("PATH", folders);
    command.envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    Some(command)
}

/// `None` if the program could not start or took too long.
pub(crate) fn ask(command: &mut Command, input: &[u8]) -> Option<Answer> {
    // Files cannot fill up and block, as pipes can.
    let (mut stdin, mut stdout) = (tempfile::tempfile().ok()?, tempfile::tempfile().ok()?);
    stdin.write_all(input).and_then(|()| stdin.rewind()).ok()?;
    command.stdin(stdin).stdout(stdout.try_clone().ok()?).stderr(stdout.try_clone().ok()?);
    let (mut child, started) = (command.spawn().ok()?, Instant::now());
    let status = loop {
        match child.try_wait() {
            Ok(Some(status)) => break status,
            Ok(None) if started.elapsed() < TIME_LIMIT => thread::sleep(Duration::from_millis(1)),
            _ => {
                drop(child.kill().and_then(|()| child.wait()));
                return None;
            }
        }
    };
    let mut output = Vec::new();
    stdout.rewind().and_then(|()| stdout.read_to_end(&mut output)).ok()?;
    Some(Answer { succeeded: status.success(), output })
}
