//! The hooks that can veto a commit. They run the project's code, which the model may have written,
//! so they run in the sandbox.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use shell_words::quote;
use smidge_sandbox::{Command, Grant};
use smidge_tools::{ToolError, Workbench};

use super::draft::Draft;
use super::repository::{Git, fields};
use super::{Result, io_error};

/// In git's order, each with its arguments.
const HOOKS: [(&str, &str); 3] = [
    ("pre-commit", ""),
    ("prepare-commit-msg", r#" "$message" message"#),
    ("commit-msg", r#" "$message""#),
];

pub(super) enum Verdict {
    /// With the message as they leave it.
    Passed(String),
    /// They have staged these entries, as a formatter does.
    Restaged(Vec<u8>),
}

pub(super) struct Hooks {
    folder: PathBuf,
    present: Vec<(&'static str, &'static str)>,
}

impl Hooks {
    pub(super) async fn find(git: &Git) -> Result<Self> {
        let folder = git.own_path("hooks").await?;
        let is_executable = |(name, _): &(&str, &str)| {
            let metadata = fs::metadata(folder.join(name));
            metadata.is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        Ok(Self { present: HOOKS.into_iter().filter(is_executable).collect(), folder })
    }

    pub(super) fn names(&self) -> Vec<&'static str> {
        self.present.iter().map(|(name, _)| *name).collect()
    }

    /// Runs them on a stored draft.
    pub(super) async fn run(
        &self,
        git: &Git,
        draft: &Draft,
        message: String,
        workbench: &Workbench<'_>,
    ) -> Result<Verdict> {
        if self.present.is_empty() {
            return Ok(Verdict::Passed(message));
        }
        let scratch = tempfile::tempdir().map_err(io_error)?;
        let folder = scratch.path().canonicalize().map_err(io_error)?;
        let (index, file) = (folder.join("index"), folder.join("COMMIT_EDITMSG"));

        fs::copy(draft.index(), &index).map_err(io_error)?;
        fs::write(&file, message + "\n").map_err(io_error)?;
        let in_draft = git.with("GIT_INDEX_FILE", &index);
        let before = in_draft.call("ls-files --stage -z").bytes().await?;

        let word = |path: &Path| quote(&path.to_string_lossy()).into_owned();
        let mut line = format!(
            "export GIT_EDITOR=: GIT_INDEX_FILE={} ; message={}; cd {}",
            word(&index),
            word(&file),
            word(&git.top)
        );
        for (name, arguments) in &self.present {
            line += &format!(" && {}{arguments}", word(&self.folder.join(name)));
        }
        let command = Command {
            // lint-staged keeps a copy of the files in the stash while it works.
            changes_git: true,
            grants: vec![Grant::Write(folder), Grant::Read(self.folder.clone())],
            ..Command::new(line, workbench.settings().test_timeout)
        };
        if let Err(ToolError(output)) = workbench.ticket().run_permitted(command).await {
            return Err(ToolError::new(
                format!("{output}\nnot committed: a git hook failed"),
                "mend what it reports and commit again, or leave this commit to the user",
            ));
        }

        let are_files =
            [&index, &file].iter().all(|it| it.symlink_metadata().is_ok_and(|it| it.is_file()));
        if !are_files {
            return Err(changed_by_hook());
        }
        let after = in_draft.call("ls-files --stage -z").bytes().await?;
        if after != before {
            let known: HashSet<_> = fields(&before).collect();
            let fresh = fields(&after).filter(|entry| !known.contains(entry));
            return Ok(Verdict::Restaged(
                fresh.flat_map(|entry| [entry, b"\0"].concat()).collect(),
            ));
        }
        let message = fs::read(file).map_err(io_error)?;
        git.call("stripspace").input(message).line().await.map(Verdict::Passed)
    }
}

pub(super) fn changed_by_hook() -> ToolError {
    ToolError::new(
        "not committed: a git hook changed what the commit would hold",
        "commit again, so that its changes are approved too",
    )
}
