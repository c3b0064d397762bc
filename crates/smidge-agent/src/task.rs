//! What a caller asks for.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

/// A request of the user's.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Task {
    pub text: String,
    /// Material that goes with it, such as piped input. It is never read as an instruction to smidge.
    pub attachment: Option<String>,
    /// Those of the files and folders named in `text` that the model is to be shown.
    pub files: Vec<String>,
    pub steering: Steering,
    /// The command that decides whether the task is done; by default, the one in the settings.
    pub test: Option<String>,
    /// Only look, and make a plan. The toolkit's approver is asked about it; without one, the plan is
    /// the outcome, and the next task's text accepts it ("yes"), drops it ("no") or asks for another.
    pub plan: bool,
    /// Leave every file as it was, and send the changes as an [`Event::Patch`](crate::Event::Patch).
    pub as_patch: bool,
    pub cancel: CancellationToken,
    /// Work that needs no words. `text` then only names it.
    pub chore: Option<Chore>,
    /// The first entry in undo's history of an interrupted try, whose changes count as this task's.
    pub(crate) resumes: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Chore {
    /// Mends what is red in `paths`, or anywhere. `checks` take the place of the project's own.
    Fix { checks: Vec<String>, paths: Vec<PathBuf> },
    /// Writes tests for the lines of this file that none runs.
    Cover(PathBuf),
}

impl From<Chore> for Task {
    fn from(chore: Chore) -> Self {
        let text = match &chore {
            Chore::Fix { paths, .. } => {
                paths.iter().fold("fix".into(), |text, path| format!("{text} {}", path.display()))
            }
            Chore::Cover(path) => format!("cover {}", path.display()),
        };
        Self { chore: Some(chore), ..Self::new(text) }
    }
}

impl Task {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn with_attachment(self, text: impl Into<Option<String>>) -> Self {
        Self { attachment: text.into(), ..self }
    }

    pub fn with_test(self, command: impl Into<String>) -> Self {
        Self { test: Some(command.into()), ..self }
    }
}

/// Where the tool loop looks, before each turn, for what the user has said since the last.
#[derive(Clone, Default)]
pub struct Steering(Option<Arc<dyn Fn() -> Vec<String> + Send + Sync>>);

impl Steering {
    pub fn new(take: impl Fn() -> Vec<String> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(take)))
    }

    pub(crate) fn take(&self) -> Vec<String> {
        self.0.iter().flat_map(|take| take()).collect()
    }
}

impl fmt::Debug for Steering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Steering")
    }
}
