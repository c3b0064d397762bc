//! Runs git on the workspace's repository, so that git runs nothing else.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use bstr::ByteSlice;
use smidge_tools::{ToolError, Workbench, clip_end};
use smidge_workspace::search_path_outside;
use tokio::io::AsyncReadExt;

use super::{Result, io_error};

const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const COMPLAINT_BYTES: usize = 600;
/// Settings that name a program, or have git start one. Filters are added by name.
const OVERRIDES: [&str; 6] = [
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "log.showSignature=false",
    // The model could lay out a folder like a repository, with settings of its own.
    "safe.bareRepository=explicit",
    "color.ui=false",
    "core.quotePath=false",
];
/// The user's `GIT_` variables that pass. Others could point at another repository or index.
const KEPT_VARIABLES: [&str; 5] = [
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
];
const LFS: [&str; 6] = [
    "git-lfs clean -- %f",
    "git-lfs smudge -- %f",
    "git-lfs smudge --skip -- %f",
    "git-lfs filter-process",
    "git-lfs filter-process --skip",
    "true",
];
/// Killing one of these would leave a lock file behind.
const LOCKING: [&str; 4] = ["branch", "symbolic-ref", "update-index", "update-ref"];

/// git runs at the top of the working tree, and its paths are relative to that.
#[derive(Clone)]
pub(super) struct Git {
    pub top: PathBuf,
    /// The workspace, which is empty unless that is a subfolder.
    pub scope: PathBuf,
    /// Where in the workspace it lies, if it is one.
    pub submodule: PathBuf,
    settings: Vec<Setting>,
    overrides: Vec<String>,
    variables: Vec<(&'static str, OsString)>,
    limit: Duration,
}

#[derive(Clone)]
struct Setting {
    file: PathBuf,
    key: String,
    value: String,
}

pub(super) struct Call<'a> {
    git: &'a Git,
    arguments: Vec<OsString>,
    input: Vec<u8>,
}

impl Git {
    pub(super) async fn open(workbench: &Workbench<'_>) -> Result<Self> {
        let root = workbench.workspace().root();
        let top =
            root.ancestors().find(|folder| folder.join(".git").exists()).ok_or_else(|| {
                ToolError::new("this folder is in no git repository", "the user can run `git init`")
            })?;
        Self::at(top, workbench).await
    }

    /// The submodules in the workspace that are checked out. Each is opened by itself, since each has
    /// settings of its own to turn off.
    pub(super) async fn submodules(&self, workbench: &Workbench<'_>) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        if self.top.join(".gitmodules").exists() {
            for entry in
                fields(&self.call("ls-files --stage -z").within(Path::new("")).bytes().await?)
            {
                let name = entry.strip_prefix(b"160000 ").and_then(|it| it.split_once_str("\t"));
                let Some(top) = name.map(|(_, name)| self.top.join(path(name))) else { continue };
                if top.join(".git").exists() && top.canonicalize().is_ok_and(|real| real == top) {
                    found.push(Self::at(&top, workbench).await?);
                }
            }
        }
        Ok(found)
    }

    async fn at(top: &Path, workbench: &Workbench<'_>) -> Result<Self> {
        let root = workbench.workspace().root();
        let mut git = Self {
            top: top.to_owned(),
            scope: root.strip_prefix(top).map(Path::to_owned).unwrap_or_default(),
            submodule: top.strip_prefix(root).map(Path::to_owned).unwrap_or_default(),
            settings: Vec::new(),
            overrides: Vec::new(),
            variables: vec![("PATH", search_path_outside(root)), ("GIT_WORK_TREE", top.into())],
            limit: workbench.settings().shell_timeout,
        };
        let listing = git.call("config --list --show-origin -z").bytes().await?;
        git.settings = (fields(&listing).collect::<Vec<_>>().chunks_exact(2))
            .map(|pair| {
                let (key, value) = pair[1].split_once_str("\n").unwrap_or((pair[1], b"true"));
                let file = top.join(path(pair[0].strip_prefix(b"file:").unwrap_or_default()));
                Setting { file, key: key.to_str_lossy().into(), value: value.to_str_lossy().into() }
            })
            .collect();
        let mut overrides = Vec::from(OVERRIDES.map(String::from));
        for filter in git.filters() {
            if filter.contains(['=', char::REPLACEMENT_CHARACTER]) {
                let cause = format!("the git filter `{filter}` cannot be turned off");
                return Err(ToolError::new(cause, "run git with the shell tool"));
            }
            let parts = ["clean=", "smudge=", "process=", "required=false"];
            overrides.extend(parts.map(|part| format!("filter.{filter}.{part}")));
        }
        Ok(Self { overrides, ..git })
    }

    /// `words` are the subcommand and its fixed arguments.
    pub(super) fn call(&self, words: &str) -> Call<'_> {
        Call { git: self, arguments: words.split(' ').map(Into::into).collect(), input: Vec::new() }
    }

    pub(super) fn with(&self, variable: &'static str, value: &Path) -> Self {
        let mut git = self.clone();
        git.variables.push((variable, value.into()));
        git
    }

    /// The pathspec for a path of the workspace's.
    pub(super) fn spec(&self, path: &Path) -> PathBuf {
        Path::new(".").join(&self.scope).join(path).components().collect()
    }

    /// One of git's paths, relative to the workspace. A folder keeps its final slash.
    pub(super) fn local<'p>(&self, path: &'p Path) -> &'p Path {
        let (bytes, scope) = (path.as_os_str().as_bytes(), self.scope.as_os_str().as_bytes());
        match bytes.strip_prefix(scope).and_then(|rest| rest.strip_prefix(b"/")) {
            Some([]) => "./".as_ref(),
            rest => rest.map_or(path, self::path),
        }
    }

    /// Where git keeps `name`, such as `objects`, also in a linked worktree.
    pub(super) async fn own_path(&self, name: &str) -> Result<PathBuf> {
        // Without the overrides, since they move the hooks. This runs no program in any case.
        let plain = Self { overrides: Vec::new(), ..self.clone() };
        let found = plain.call("rev-parse --git-path").arg(name).bytes().await?;
        Ok(self.top.join(path(found.strip_suffix(b"\n").unwrap_or(&found))))
    }

    /// The merge, rebase or the like that is half done.
    pub(super) fn operation(&self) -> Option<&'static str> {
        smidge_sandbox::Checkout::around(&self.top)?.operation
    }

    /// The id of the commit that `name` stands for.
    pub(super) async fn commit(&self, name: &str) -> Option<String> {
        let call = self.call("rev-parse --quiet --verify").arg(format!("{name}^{{commit}}"));
        if name.starts_with(['-', '^']) { None } else { call.line().await.ok() }
    }

    /// The same for a tool's argument, which must be known if it is given.
    pub(super) async fn revision(&self, name: &Option<String>) -> Result<Option<String>> {
        let Some(name) = name.as_deref().map(str::trim).filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        let unknown = || {
            let hint = "name one commit, branch or tag; git_log and git_branch list them";
            ToolError::new(format!("there is no revision `{name}`"), hint)
        };
        self.commit(name).await.map(Some).ok_or_else(unknown)
    }

    /// What to compare with `commit`'s files: itself, or the empty tree if there is none.
    pub(super) async fn base(&self, commit: Option<String>) -> Result<String> {
        match commit {
            Some(commit) => Ok(commit),
            None => self.call("hash-object -t tree --stdin").line().await,
        }
    }

    /// The names of the filters that are turned off: all but Git LFS as it installs itself, whose
    /// program is found outside the workspace.
    pub(super) fn filters(&self) -> impl Iterator<Item = &str> {
        let others = self
            .settings
            .iter()
            .filter(|it| !(it.key.starts_with("filter.lfs.") && LFS.contains(&&*it.value)));
        let keys = others.filter_map(|setting| setting.key.strip_prefix("filter."));
        keys.filter_map(|rest| Some(rest.rsplit_once('.')?.0))
    }

    /// An error if a commit or a branch cannot be made, or not safely.
    pub(super) fn check_writable(&self) -> Result<()> {
        let by_hand = "leave this to the user's own git";
        if let Some(operation) = self.operation() {
            let hint =
                format!("finish it in the shell, with `git add` and `git {operation} --continue`");
            return Err(ToolError::new(format!("a {operation} is in progress"), hint));
        }
        let root = self.top.join(&self.scope);
        // Commands can write there, and a file that is missing can be made.
        let is_exposed = |file: &Path| {
            let real = file.ancestors().find_map(|it| it.canonicalize().ok()).unwrap_or_default();
            real.strip_prefix(&root).is_ok_and(|inside| !inside.iter().any(|part| part == ".git"))
        };
        for Setting { file, key, value } in &self.settings {
            let signs = key.starts_with("gpg.")
                && (key.ends_with("program") || key.ends_with("command"))
                && value.split([' ', '"', '\'']).any(|word| {
                    let file = self.top.join(word);
                    (word.contains('/') || file.is_file()) && is_exposed(&file)
                });
            let cause = match () {
                () if is_exposed(file) => format!("git takes settings from {}", file.display()),
                () if signs => format!("git's {key} is {value}"),
                () if key.starts_with("hook.") => {
                    return Err(ToolError::new(format!("smidge cannot run {key}"), by_hand));
                }
                () => continue,
            };
            return Err(ToolError::new(format!("{cause}, which commands can change"), by_hand));
        }
        Ok(())
    }
}

impl Call<'_> {
    pub(super) fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub(super) fn args(mut self, more: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(more.into_iter().map(|it| it.as_ref().to_owned()));
        self
    }

    /// Ends the options, and limits the call to a path of the workspace's.
    pub(super) fn within(self, path: &Path) -> Self {
        let spec = self.git.spec(path);
        self.arg("--").arg(spec)
    }

    pub(super) fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub(super) async fn line(self) -> Result<String> {
        Ok(self.text().await?.trim_end().to_owned())
    }

    pub(super) async fn text(self) -> Result<String> {
        Ok(self.bytes().await?.to_str_lossy().into_owned())
    }

    pub(super) async fn bytes(self) -> Result<Vec<u8>> {
        let name = self.arguments[0].to_string_lossy();
        let failed = |cause: &str, hint| ToolError::new(format!("git {name} {cause}"), hint);
        let mut complaints = tempfile::tempfile().map_err(io_error)?;
        let mut command = self.command(&complaints).map_err(io_error)?;
        let finished = async {
            let (mut child, mut output) = (command.spawn()?, Vec::new());
            let stdout = child.stdout.take().expect("it is piped");
            stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
            io::Result::Ok((child.wait().await?, output))
        };
        match tokio::time::timeout(self.git.limit, finished).await {
            Ok(Ok((_, output))) if output.len() as u64 == MAX_OUTPUT_BYTES => {
                Err(failed("has too much to show", "name a smaller path"))
            }
            Ok(Ok((status, output))) if status.success() => Ok(output),
            Ok(Ok(_)) => {
                let mut said = Vec::new();
                complaints
                    .rewind()
                    .and_then(|()| complaints.read_to_end(&mut said))
                    .map_err(io_error)?;
                let said = said.to_str_lossy();
                let cause = format!("failed: {}", clip_end(said.trim(), COMPLAINT_BYTES));
                Err(failed(&cause, "correct the call, or tell the user what git says"))
            }
            Ok(Err(error)) => Err(failed(&format!("could not run: {error}"), "install git")),
            Err(_) => Err(failed("timed out", "name a smaller path, or raise shell_timeout")),
        }
    }

    fn command(&self, complaints: &File) -> io::Result<tokio::process::Command> {
        let mut input = tempfile::tempfile()?;
        input.write_all(&self.input)?;
        input.rewind()?;
        let passes = |(name, _): &(OsString, OsString)| {
            let starts = |start: &str| name.as_bytes().starts_with(start.as_bytes());
            !starts("GIT_") || KEPT_VARIABLES.into_iter().any(starts)
        };
        let mut command = tokio::process::Command::new("git");
        command
            .args(self.git.overrides.iter().flat_map(|setting| ["-c", setting]))
            .args(&self.arguments)
            .env_clear()
            .envs(std::env::vars_os().filter(passes))
            .envs(self.git.variables.iter().cloned())
            .envs([("GIT_LITERAL_PATHSPECS", "1"), ("GIT_OPTIONAL_LOCKS", "0")])
            // A partial clone would fetch what it lacks, through a program that it names.
            .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")])
            .current_dir(&self.git.top)
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(complaints.try_clone()?)
            .kill_on_drop(!LOCKING.iter().any(|name| self.arguments[0] == *name));
        Ok(command)
    }
}

/// The parts of what git prints under `-z`.
pub(super) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|&byte| byte == 0).filter_map(|field| field.strip_suffix(b"\0"))
}

pub(super) fn path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}
