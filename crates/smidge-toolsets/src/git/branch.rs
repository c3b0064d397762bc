//! Listing branches, and starting one. Neither changes a file.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use smidge_protocol::ToolCall;
use smidge_tools::{Action, Effect, GitWrite, Tool, ToolError, Workbench, listing};

use super::Result;
use super::order::BranchOrder;
use super::repository::Git;
use super::status::State;

pub(super) struct Branch;

#[derive(Deserialize, JsonSchema)]
pub(super) struct BranchArgs {
    name: Option<String>,
}

impl Tool for Branch {
    const NAME: &str = "git_branch";
    const DESCRIPTION: &str = "List the branches, or with a name make a new one and switch to it";
    type Args = BranchArgs;

    fn prepare<'a>(&'a self, args: BranchArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        Ok(Action::new(Effect::Read(PathBuf::new()), async move {
            let git = Git::open(workbench).await?;
            match args.name.as_deref().map(str::trim).filter(|name| !name.is_empty()) {
                Some(name) => start(&git, name, workbench).await,
                None => list(&git, workbench).await,
            }
        }))
    }
}

async fn list(git: &Git, workbench: &Workbench<'_>) -> Result<String> {
    let format = "--format=%(HEAD) %(refname:short) %(committerdate:short) %(subject)";
    // The last key comes first.
    let call = git.call("for-each-ref --sort=-committerdate --sort=-HEAD refs/heads").arg(format);
    let branches = workbench.redact(&call.text().await?);
    if branches.is_empty() {
        return Ok("There is no branch with a commit yet.".into());
    }
    let lines = branches.lines().map(String::from);
    Ok(listing(lines, branches.lines().count(), workbench.output_bytes(), "those are older"))
}

async fn start(git: &Git, name: &str, workbench: &Workbench<'_>) -> Result<String> {
    let reference = format!("refs/heads/{name}");
    let is_valid = git.call("check-ref-format").arg(&reference).bytes().await.is_ok();
    if !is_valid || name.starts_with('-') || ["HEAD", "@"].contains(&name) {
        return Err(ToolError::new(
            format!("`{name}` cannot name a branch"),
            "try one like fix/login",
        ));
    }
    git.check_writable()?;
    let before = State::read(git, "no").await?;
    if before.branch.as_deref() == Some(name) {
        return Ok(format!("Already on branch {name}."));
    }
    if git.commit(&reference).await.is_some() {
        return Err(ToolError::new(
            format!("the branch {name} exists, and switching to it would change files"),
            "choose a new name, or run `git switch` with the shell tool",
        ));
    }
    let is_ordered = workbench.is_direct()
        || matches!(BranchOrder::of(workbench.ticket()).await?, Some(BranchOrder::New(ordered)) if ordered.is_none_or(|it| it == name));
    let write = GitWrite {
        command: format!("git switch -c {name}; git branch {name}; git checkout -b {name}"),
        paths: Vec::new(),
        detail: format!("Leave {} for a new branch {name}. No file changes.\n", before.place()),
        doubt: (!is_ordered).then_some("the request does not ask for this branch"),
    };
    workbench
        .permit(&ToolCall::new(Branch::NAME, json!({ "name": name })), &Effect::Git(write))
        .await?;

    // The user may have gone on working while the question was open.
    git.check_writable()?;
    let _watch = workbench.ticket().watch_git().await?;
    if let Some(head) = git.commit("HEAD").await {
        git.call("branch --no-track --").args([name, &head]).bytes().await?;
    }
    // In git's own words, by which `git switch -` finds the way back.
    let from = before.branch.or(before.head).unwrap_or_default();
    let reason = format!("checkout: moving from {from} to {name}");
    git.call("symbolic-ref -m").args([&reason, "HEAD", &reference]).bytes().await?;
    Ok(format!("Now on the new branch {name}."))
}
