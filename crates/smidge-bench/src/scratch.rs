//! A throw-away project, which also holds all that smidge would keep about it.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use smidge_protocol::Problem;
use smidge_settings::Home;
use smidge_workspace::sandbox::Scratch;

use crate::Files;
use crate::task::confined;

pub(crate) struct Project {
    pub root: PathBuf,
    scratch: Scratch,
}

impl Project {
    /// Of two files with one path, the later layer's is kept.
    pub(crate) fn new(layers: &[&Files]) -> Result<Self, Problem> {
        let scratch = Scratch::new().map_err(|error| failed(&std::env::temp_dir(), error))?;
        let root = scratch.path().join("project");
        fs::create_dir(&root).map_err(|error| failed(&root, error))?;
        for (path, text) in layers.iter().copied().flatten() {
            let path = root.join(confined(path)?);
            (path.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| fs::write(&path, text))
                .map_err(|error| failed(&path, error))?;
        }
        Ok(Self { root, scratch })
    }

    /// The user's settings, but history, index and caches that go with the project.
    pub(crate) fn home(&self, users: &Home) -> Home {
        Home { config: users.config.clone(), ..Home::at(self.scratch.path().join("home")) }
    }

    /// Makes it a repository with one commit, if git is installed.
    pub(crate) async fn commit(&self) -> Result<(), Problem> {
        let steps: [&[&str]; 3] = [
            &["init", "--template="],
            &["add", "--all"],
            &["commit", "--allow-empty", "--message=start"],
        ];
        for step in steps {
            // The user's hooks, signing key and GIT_DIR are for their own repositories.
            let ran = tokio::process::Command::new("git")
                .args(["-c", "user.name=smidge", "-c", "user.email=smidge@localhost"])
                .args(["-c", "maintenance.auto=false", "-c", "gc.auto=0"])
                .args(step)
                .current_dir(&self.root)
                .env_clear()
                .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
                .env("GIT_CONFIG_NOSYSTEM", "1")
                .stdin(Stdio::null())
                .kill_on_drop(true)
                .output();
            let why = match ran.await {
                Ok(output) if output.status.success() => continue,
                Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
                Err(error) if error.kind() == ErrorKind::NotFound => break,
                Err(error) => error.to_string(),
            };
            return Err(Problem::task(
                format!("`git {}` failed in a scratch folder: {why}", step[0]),
                "check that git works and that the disk has room",
            ));
        }
        Ok(())
    }
}

fn failed(path: &Path, error: io::Error) -> Problem {
    Problem::task(
        format!("cannot write {}: {error}", path.display()),
        "check that the disk has room, or point TMPDIR at another folder",
    )
}
