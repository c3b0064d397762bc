//! git in a line for the shell.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::json;
use smidge_code::ShellStep;
use smidge_protocol::ToolCall;
use smidge_sandbox::{Checkout, Command, Ending};
use smidge_settings::{Action, Rule, Rules, Subject};
use smidge_workspace::Workspace;
use smidge_workspace::history::GitWatch;

use crate::commands::Finished;
use crate::{Access, Ticket, ToolError};

/// These work in a subfolder of a repository too.
const ON_PATHS: [&str; 4] = ["add", "mv", "restore", "rm"];
const ON_THE_TREE: [&str; 13] = [
    "am",
    "apply",
    "bisect",
    "branch",
    "checkout",
    "cherry-pick",
    "commit",
    "merge",
    "rebase",
    "reset",
    "revert",
    "stash",
    "switch",
];
const ON_REFS: [&str; 2] = ["tag", "update-index"];
const REMOTE: [&str; 3] = ["fetch", "pull", "push"];
const WRAPPERS: [&str; 6] = ["command", "env", "nice", "time", "timeout", "xargs"];
const COMMIT_TOOL: &str = "git_commit";
const MARK: &str = "\nsmidge-word\n";
/// Stands in for git, so that the shell works out a commit's words: the repository, the folder in
/// it, the standard input and the arguments.
const SPY: &str = r#"exec 3>&1; git() {
    while case $1 in -C) cd "$2" && shift;; -c) shift;; -*) ;; *) false;; esac; do shift; done
    printf '\nsmidge-word\n%s' "$(command git rev-parse --show-toplevel)" "$PWD" "$(cat)" "$@" >&3; exit
}; exec >/dev/null"#;

/// The subcommand of each call of git in `step`, and its arguments.
fn calls<'a>(step: &'a ShellStep) -> impl Iterator<Item = (&'a str, &'a [String])> {
    step.commands.iter().filter_map(|words| {
        let start = words.iter().position(|it| it == "git");
        let words = &words[start.filter(|at| *at == 0 || WRAPPERS.contains(&&*words[0]))?..];
        let is_option =
            |at: &usize| words[*at].starts_with('-') || ["-c", "-C"].contains(&&*words[at - 1]);
        let at = (1..words.len()).find(|at| !is_option(at))?;
        Some((&*words[at], &words[at + 1..]))
    })
}

pub(super) fn needs_remote(step: &ShellStep) -> bool {
    calls(step).any(|(verb, _)| REMOTE.contains(&verb))
}

/// Whether `step` reaches a remote, or commits what the steps before it have staged.
pub(super) fn stands_alone(step: &ShellStep) -> bool {
    needs_remote(step) || commits(step)
}

fn commits(step: &ShellStep) -> bool {
    calls(step).any(|(verb, rest)| verb == "commit" || rest.iter().any(|it| it == "--continue"))
}

/// Whether `line` might push, in whatever wrapping.
fn might_push(line: &str) -> bool {
    let rule = Rule { action: Action::Ask, tool: None, pattern: Some("git push *".into()) };
    Rules(vec![rule]).verdict("shell", Subject::Command(line)).is_some()
}

impl Ticket<'_> {
    /// Call before git's state is changed, and drop afterwards.
    pub async fn watch_git(&self) -> Result<Option<GitWatch>, ToolError> {
        self.hold_workspace().await?;
        let checkpoint = Arc::clone(self.checkpoint());
        Ok(self.toolkit.blocking(move |_| checkpoint.watch_git()).await?)
    }

    /// Whether a command may be let into git's folder.
    pub fn may_change_git(&self) -> bool {
        self.access() == Access::Usual && !self.is_provisional.load(Ordering::Relaxed)
    }

    /// Runs a command that consists of `steps`, with what their git needs, and undoably.
    pub(super) async fn run_with_git(
        &self,
        mut command: Command,
        steps: &[ShellStep<'_>],
    ) -> Result<Finished, ToolError> {
        let root = self.workspace().root();
        let uses =
            |verbs: &[&str]| steps.iter().flat_map(calls).any(|(verb, _)| verbs.contains(&verb));
        let is_sandboxed = self.toolkit.sandbox().is_sandboxed();
        let pushes = uses(&["push"]) || !is_sandboxed && might_push(&command.line);
        if command.is_unsandboxed && is_sandboxed || pushes && !is_sandboxed {
            let title = if is_sandboxed {
                "run this outside the sandbox, with all of your rights"
            } else {
                "push"
            };
            self.toolkit.gate.permit_unsandboxed(title, &command.line, &self.refusals).await?;
        }
        if is_sandboxed && is_under_way(root) && steps.iter().any(commits) {
            self.refuse_staged_secrets().await?;
        }
        // A commit of its own is for the tool to make. Here one can only finish a merge or the like.
        let begins_commit = is_sandboxed && uses(&["commit"]) && !is_under_way(root);
        let is_everyday =
            uses(&ON_PATHS) || uses(&ON_REFS) || uses(&ON_THE_TREE) && root.join(".git").exists();
        command.changes_git = is_everyday && !begins_commit && self.may_change_git();
        let watch = match command.changes_git || command.is_unsandboxed || uses(&REMOTE) {
            true => self.watch_git().await?,
            false => None,
        };
        let is_held_back =
            !command.changes_git && !command.is_unsandboxed && is_sandboxed && uses(&ON_THE_TREE);
        let mut finished = self.run_to_end(command).await?;
        if is_held_back && finished.ending != Ending::Exited(0) {
            finished.output += match begins_commit {
                _ if !self.may_change_git() => {
                    "\n[this request may not change the repository; do that in a copy: `git clone -q . $TMPDIR/copy && cd $TMPDIR/copy`]"
                }
                true => {
                    "\n[`git commit` must be a step of its own, outside brackets, loops and pipes]"
                }
                false => {
                    "\n[the workspace is only a part of the repository, so git cannot change its branch]"
                }
            };
        }
        if let Some(watch) = watch.filter(|_| uses(&["add"]) && is_sandboxed && !self.is_typed()) {
            for path in watch.unstage_secrets()? {
                finished.output +=
                    &format!("\n[{} holds secrets, so it is not staged]", path.display());
            }
        }
        self.commits.lock().unwrap().has_pushed |= pushes && finished.ending == Ending::Exited(0);
        if uses(&["commit", "merge", "rebase", "cherry-pick", "revert"])
            && !begins_commit
            && finished.ending == Ending::Exited(0)
            && !is_under_way(root)
        {
            self.note_commit()?;
        }
        Ok(finished)
    }

    async fn refuse_staged_secrets(&self) -> Result<(), ToolError> {
        let staged = self.toolkit.blocking(Workspace::staged_anew).await;
        let leak = staged
            .iter()
            .find(|(path, lines)| self.is_secret(path) || self.redact(lines) != *lines);
        leak.map_or(Ok(()), |(path, _)| {
            let cause = format!("not committed: {} is staged with a secret", path.display());
            Err(ToolError::new(
                cause,
                "take the secret out, or unstage the file with `git restore --staged`",
            ))
        })
    }

    /// Has the tool make the commit that `step` asks for, with all of its care. `None` if it is no such step.
    pub(super) async fn commit_as_tool(
        &self,
        step: &ShellStep<'_>,
        command: &Command,
    ) -> Result<Option<String>, ToolError> {
        let (root, registry) = (self.workspace().root(), self.toolkit.registry());
        if calls(step).next().is_none_or(|(verb, _)| verb != "commit")
            || is_under_way(root)
            || !registry.names().any(|it| it == COMMIT_TOOL)
        {
            return Ok(None);
        }
        let spied = self
            .run_to_end(Command::new(format!("{SPY}\n{}", command.line), command.limit))
            .await?;
        let words: Vec<_> = spied.output.split(MARK).skip(1).collect();
        let [top, folder, input, "commit", arguments @ ..] = &words[..] else { return Ok(None) };
        if top.is_empty() || !root.starts_with(top) {
            return Ok(None);
        }
        let order = Order::read(arguments, input)?;
        if order.takes_all {
            let add = Command {
                changes_git: self.may_change_git(),
                ..Command::new("git add -u .", command.limit)
            };
            let _watch = self.watch_git().await?;
            self.run_permitted(add).await?;
        }
        let paths: Vec<_> = order.paths.iter().map(|path| Path::new(folder).join(path)).collect();
        let args = json!({ "message": order.paragraphs.join("\n\n"), "staged": paths.is_empty(), "paths": paths });
        let (call, workbench) = (ToolCall::new(COMMIT_TOOL, args), self.workbench());
        let action = registry.prepare(&call, &workbench)?;
        self.permit(&call, &action.effect).await?;
        let names_author =
            ["user.name", "user.email", "GIT_AUTHOR_"].iter().any(|it| command.line.contains(it));
        let remark = if names_author { "\n[the author is always the user]" } else { "" };
        match action.work {
            Some(work) => Ok(Some(work.await? + remark)),
            None => Ok(None),
        }
    }
}

fn is_under_way(root: &Path) -> bool {
    Checkout::around(root).is_some_and(|it| it.operation.is_some())
}

/// What `git commit` was told.
#[derive(Debug, Default, PartialEq)]
struct Order<'a> {
    paragraphs: Vec<&'a str>,
    paths: Vec<&'a str>,
    takes_all: bool,
}

impl<'a> Order<'a> {
    fn read(arguments: &[&'a str], input: &'a str) -> Result<Self, ToolError> {
        let (mut order, mut rest) = (Self::default(), arguments.iter().copied());
        while let Some(word) = rest.next() {
            let letters = word.strip_prefix('-').map(|it| it.trim_start_matches(['a', 'q']));
            order.takes_all |= word == "--all"
                || letters.is_some_and(|it| word[..word.len() - it.len()].contains('a'));
            match letters {
                None => order.paths.push(word),
                Some("-") => order.paths.extend(&mut rest),
                Some("" | "-all" | "-quiet" | "-no-edit") => {}
                Some("m" | "-message") => order.paragraphs.extend(rest.next()),
                Some("F-" | "-file=-") => order.paragraphs.push(input),
                Some("F" | "-file") if rest.next() == Some("-") => order.paragraphs.push(input),
                Some(joined)
                    if let Some(text) =
                        joined.strip_prefix('m').or(joined.strip_prefix("-message=")) =>
                {
                    order.paragraphs.push(text)
                }
                Some(_) => {
                    return Err(ToolError::new(
                        format!("not committed: here `git commit` does not take {word}"),
                        "it takes -m, -a and paths; `git reset --soft HEAD~` before it amends, and `unsandboxed` asks the user to run any other form",
                    ));
                }
            }
        }
        Ok(order)
    }
}

#[test]
fn a_commits_arguments_are_read_as_git_reads_them() {
    let read = |line: &'static str| Order::read(&line.split(' ').collect::<Vec<_>>(), "piped");
    let order = |paragraphs: &[_], paths: &[_], takes_all| {
        Ok(Order { paragraphs: paragraphs.into(), paths: paths.into(), takes_all })
    };
    assert_eq!(read("-qam one --message=two"), order(&["one", "two"], &[], true));
    assert_eq!(read("-madd a.py -- -b"), order(&["add"], &["a.py", "-b"], false));
    assert_eq!(read("-F -"), order(&["piped"], &[], false));
    assert!(["--amend", "-n", "--no-verify", "-F file"].into_iter().all(|it| read(it).is_err()));
}
