//! git, for folders that the bench makes itself, and for reading a history.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;

use smidge_protocol::Problem;
use tokio::process::Command;

/// Makes `root` a repository with one commit, if git is installed.
pub(crate) async fn commit_all(root: &Path) -> Result<(), Problem> {
    let probe = isolated(root).arg("--version").output().await;
    if probe.is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return Ok(());
    }
    locally(root, &["init", "--template="]).await?;
    locally(root, &["add", "--all"]).await?;
    locally(root, &["commit", "--allow-empty", "--message=start"]).await.map(drop)
}

/// Checks out `commit` of GitHub's `repo` with no other history, since a later commit may hold the
/// solution.
pub(crate) async fn check_out(root: &Path, repo: &str, commit: &str) -> Result<(), Problem> {
    let url = format!("https://github.com/{repo}");
    locally(root, &["init", "--template="]).await?;
    // This step follows the user's settings, which may name a proxy or a mirror.
    let mut fetch = git(root);
    fetch.args(["--git-dir=.git", "-c", "core.hooksPath=/dev/null"]);
    fetch.args(["fetch", "--quiet", "--depth=1", "--no-tags", "--", &url, commit]);
    output(fetch.env("GIT_TERMINAL_PROMPT", "0")).await.map_err(|why| {
        Problem::usage(
            format!("cannot fetch {url}: {why}"),
            "check the network, or name a mirror with git's url.BASE.insteadOf",
        )
    })?;
    locally(root, &["checkout", "--quiet", "--detach", "FETCH_HEAD"]).await.map(drop)
}

/// All that differs from `commit`, with new files, as `git apply` takes it.
pub(crate) async fn patch_since(root: &Path, commit: &str) -> Result<String, Problem> {
    locally(root, &["add", "--all"]).await?;
    locally(root, &["diff", "--cached", "--binary", commit, "--", ":(exclude)*.pyc"]).await
}

async fn locally(root: &Path, arguments: &[&str]) -> Result<String, Problem> {
    output(isolated(root).args(arguments)).await.map_err(|why| {
        Problem::task(
            format!("`git {}` failed in a scratch folder: {why}", arguments[0]),
            "check that git works and that the disk has room",
        )
    })
}

fn git(root: &Path) -> Command {
    let mut git = Command::new("git");
    git.args(["-c", "maintenance.auto=false", "-c", "gc.auto=0"]).current_dir(root);
    git
}

/// The user's hooks, signing key and GIT_DIR are for their own repositories.
pub(crate) fn isolated(root: &Path) -> Command {
    let mut git = git(root);
    git.args(["-c", "user.name=smidge", "-c", "user.email=smidge@localhost"])
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("GIT_CONFIG_NOSYSTEM", "1");
    git
}

/// What `command` prints, or else why it failed.
pub(crate) async fn output(command: &mut Command) -> Result<String, String> {
    match command.stdin(Stdio::null()).kill_on_drop(true).output().await {
        Ok(ran) if ran.status.success() => Ok(String::from_utf8_lossy(&ran.stdout).into_owned()),
        Ok(ran) => Err(String::from_utf8_lossy(&ran.stderr).trim().to_owned()),
        Err(error) => Err(error.to_string()),
    }
}
