//! A throw-away project, which also holds all that smidge would keep about it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use smidge_protocol::Problem;
use smidge_sandbox::Scratch;
use smidge_settings::Home;

use crate::task::confined;
use crate::{Files, Grader, Task, git};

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

    /// All that the agent gets of `task`, as a repository with one commit.
    pub(crate) async fn for_agent(task: &Task) -> Result<Self, Problem> {
        let layers = [&task.files, &task.tests];
        let project = Self::new(if task.grader.shows_tests() { &layers } else { &layers[..1] })?;
        if let Grader::Answer { attachment: Some(file), .. } = &task.grader {
            let copy = project.root.join(file.file_name().unwrap_or_default());
            fs::copy(file, &copy).map_err(|error| failed(&copy, error))?;
        }
        match &task.grader {
            Grader::Patch { repo, commit, .. } => git::check_out(&project.root, repo, commit).await,
            _ => git::commit_all(&project.root).await,
        }?;
        Ok(project)
    }

    /// No other that exists now has the same.
    pub(crate) fn name(&self) -> String {
        self.scratch.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

pub(crate) fn failed(path: &Path, error: io::Error) -> Problem {
    Problem::task(
        format!("cannot write {}: {error}", path.display()),
        "check that the disk has room, or point TMPDIR at another folder",
    )
}
