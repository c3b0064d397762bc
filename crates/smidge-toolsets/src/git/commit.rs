//! Committing exactly what was approved.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use smidge_protocol::ToolCall;
use smidge_tools::{Action, Effect, GitWrite, Tool, ToolError, Workbench};
use smidge_workspace::Change;
use smidge_workspace::secrets::contains_marker;

use super::draft::{Draft, File, index_info, names};
use super::hooks::{Hooks, Verdict, changed_by_hook};
use super::order::{BranchOrder, CommitOrder, Condition, Scope};
use super::repository::Git;
use super::status::{Entry, Kind, State, Version};
use super::{Result, locate, message, shown, some_of};

pub(super) struct Commit;

#[derive(Deserialize, JsonSchema)]
pub(super) struct CommitArgs {
    message: Option<String>,
    paths: Option<Vec<String>>,
    staged: Option<bool>,
}

impl Tool for Commit {
    const NAME: &str = "git_commit";
    const DESCRIPTION: &str = "Commit these paths; by default the files that you changed, or else \
        all tracked changes. Without a message, one is drafted";
    type Args = CommitArgs;

    fn prepare<'a>(&'a self, args: CommitArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        let paths = args.paths.iter().flatten().map(|path| locate(path, workbench));
        let selection = Selection {
            paths: paths.collect::<Result<_>>()?,
            only_staged: args.staged == Some(true),
        };
        // The gate judges the commit itself once it is known what that holds.
        Ok(Action::new(Effect::Read(PathBuf::new()), async move {
            let mut message = args.message;
            // What a formatter among the hooks has made of the files is drafted and approved anew.
            for _ in 0..2 {
                if let Some(done) = commit(&selection, &mut message, workbench).await? {
                    return Ok(done);
                }
            }
            Err(changed_by_hook())
        }))
    }
}

#[derive(Default)]
struct Selection {
    paths: Vec<PathBuf>,
    only_staged: bool,
}

/// What a commit with no paths would hold now, and a line on what it would leave out. `None`
/// outside a repository.
pub async fn uncommitted(
    workbench: &Workbench<'_>,
) -> Result<Option<(Vec<(Change, String)>, String)>> {
    let Ok(git) = Git::open(workbench).await else { return Ok(None) };
    let (state, own) = (State::read(&git, "all").await?, workbench.ticket().work_to_commit()?);
    let draft = Selection::default().draft(&git, &state, &own, workbench).await?;
    let left_out = left_out(&draft);
    Ok(Some((draft.files.into_iter().map(|file| (file.change, file.diff)).collect(), left_out)))
}

fn left_out(draft: &Draft) -> String {
    match some_of(draft.left_out.iter().map(|(path, why)| format!("{} ({why})", shown(path)))) {
        none if none.is_empty() => none,
        some => format!("\nLeft out: {some}"),
    }
}

/// `None` if a hook has changed the content.
async fn commit(
    selection: &Selection,
    wording: &mut Option<String>,
    workbench: &Workbench<'_>,
) -> Result<Option<String>> {
    let git = Git::open(workbench).await?;
    git.check_writable()?;
    git.call("var GIT_COMMITTER_IDENT").bytes().await.map_err(|_| {
        ToolError::new(
            "git does not know who the user is",
            "the user can set user.name and user.email with `git config`",
        )
    })?;
    // Otherwise the end of the task would change the files that it has just committed.
    let unformatted =
        if selection.only_staged { State::read(&git, "no").await?.entries } else { Vec::new() };
    if workbench.ticket().format_changes().await? && !unformatted.is_empty() {
        let whole = unformatted.iter().filter(|it| !it.is_unstaged && it.kind != Kind::Deleted);
        let _watch = workbench.ticket().watch_git().await?;
        git.call("update-index -z --stdin")
            .input(names(&whole.collect::<Vec<_>>()))
            .bytes()
            .await?;
    }
    let ticket = workbench.ticket();
    let order = if workbench.is_direct() { None } else { CommitOrder::of(ticket).await? };
    ticket
        .vet_commit(order.as_ref().is_some_and(|it| it.condition == Condition::TestsPass))
        .await?;
    let (state, mut own) = (State::read(&git, "all").await?, ticket.work_to_commit()?);
    if order.as_ref().is_some_and(|it| it.scope == Scope::Task) {
        own.extend(ticket.work_of_conversation()?);
    }
    if order.is_some()
        && let Some(BranchOrder::On(place)) = BranchOrder::of(ticket).await?
        && state.branch.as_deref() != Some(place)
        && git.commit(&format!("refs/heads/{place}")).await.is_some()
    {
        let cause = format!("the request names the branch {place}, but this is {}", state.place());
        return Err(ToolError::new(cause, "run `git switch` first"));
    }
    let draft = selection.draft(&git, &state, &own, workbench).await?;
    let left_out = left_out(&draft);
    if draft.files.is_empty() {
        return Err(ToolError::new(
            format!("there is nothing to commit{left_out}"),
            "see git_status; a new file has to be named",
        ));
    }

    let message = match wording.as_ref().map(|text| text.replace("\r\n", "\n").trim().to_owned()) {
        Some(message) if !message.is_empty() => message,
        _ => message::draft(&draft.files, workbench).await?,
    };
    if contains_marker(workbench.redact(&message).as_bytes()) {
        return Err(ToolError::new("the message holds a secret", "give one without it"));
    }
    let hooks = Hooks::find(&git).await?;
    let mut doubt = match order {
        _ if workbench.is_direct() => None,
        None => Some("the request does not ask for a commit"),
        Some(order) => doubt(&order, selection, &git, &state, &draft.files, &own),
    };
    let mut detail = format!("Commit on {}: {message}{left_out}\n", state.place());
    if !hooks.names().is_empty() {
        detail += &format!("Hooks to run: {}\n", hooks.names().join(", "));
        if !workbench.ticket().toolkit().sandbox().is_sandboxed() {
            doubt = Some("its hooks would run without a sandbox");
        }
    }
    detail.extend(draft.files.iter().map(|file| workbench.redact(&file.diff)));
    let paths: Vec<_> = draft.files.iter().map(|file| file.change.path.clone()).collect();
    let names: Vec<_> = paths.iter().map(|path| shown(path)).collect();
    let call = ToolCall::new(Commit::NAME, json!({ "message": message, "paths": names }));
    let command = format!("git commit -m {}", shell_words::quote(&message));
    workbench.permit(&call, &Effect::Git(GitWrite { command, paths, detail, doubt })).await?;

    draft.store(&git).await?;
    let _watch = ticket.watch_git().await?;
    let message = match hooks.run(&git, &draft, wording.insert(message).clone(), workbench).await? {
        Verdict::Passed(message) => message,
        Verdict::Restaged(entries) => {
            if selection.only_staged {
                git.call("update-index -z --index-info").input(entries).bytes().await?;
            }
            return Ok(None);
        }
    };
    let id = record(&draft, &state, &message, workbench).await?;
    workbench.ticket().note_commit()?;
    Ok(Some(format!(
        "Committed {id:.8} on {}: {}\nFiles: {}{left_out}",
        state.place(),
        message.lines().next().unwrap_or_default(),
        some_of(names.into_iter())
    )))
}

impl Selection {
    async fn draft(
        &self,
        git: &Git,
        state: &State,
        own: &[Change],
        workbench: &Workbench<'_>,
    ) -> Result<Draft> {
        let (chosen, untracked) = self.choose(git, state, own)?;
        let base = git.base(state.head.clone()).await?;
        let mut draft = Draft::new(git, base, chosen, self.only_staged, workbench).await?;
        draft.left_out.extend(untracked.into_iter().map(|path| (path, "untracked, and not named")));
        Ok(draft)
    }

    /// The entries to commit, and the untracked files that the user may have expected among them.
    fn choose<'s>(
        &self,
        git: &Git,
        state: &'s State,
        own: &[Change],
    ) -> Result<(Vec<&'s Entry>, Vec<PathBuf>)> {
        if let Some(entry) = state.entries.iter().find(|entry| entry.kind == Kind::Conflict) {
            let cause = format!("{} has a conflict", shown(git.local(&entry.path)));
            return Err(ToolError::new(cause, "resolve it, and stage it with `git add`"));
        }
        let is_under = |entry: &Entry, path: &PathBuf| git.local(&entry.path).starts_with(path);
        if let Some(path) =
            self.paths.iter().find(|it| !state.entries.iter().any(|entry| is_under(entry, it)))
        {
            let cause =
                format!("nothing has changed in {}, or git ignores it", shown(&git.spec(path)));
            return Err(ToolError::new(cause, "name paths that git_status lists"));
        }
        let own: HashSet<_> = own.iter().map(|change| &*change.path).collect();
        let is_own = |entry: &Entry| own.contains(git.local(&entry.path));
        let entries = state.entries.iter().filter(|it| !self.only_staged || it.staged.is_some());
        Ok(if !self.paths.is_empty() {
            (
                entries.filter(|it| self.paths.iter().any(|path| is_under(it, path))).collect(),
                Vec::new(),
            )
        } else if !self.only_staged && state.entries.iter().any(is_own) {
            (entries.filter(|entry| is_own(entry)).collect(), Vec::new())
        } else {
            let (untracked, tracked) =
                entries.partition::<Vec<_>, _>(|it| it.kind == Kind::Untracked);
            (tracked, untracked.iter().map(|entry| git.local(&entry.path).to_owned()).collect())
        })
    }
}

/// Why a request for a commit may not mean `files`.
fn doubt(
    order: &CommitOrder,
    selection: &Selection,
    git: &Git,
    state: &State,
    files: &[File],
    own: &[Change],
) -> Option<&'static str> {
    if order.scope == Scope::Unclear {
        return Some("the request is for a part of the changes, and does not name its files");
    }
    if order.condition == Condition::Other {
        return Some("the request has a condition that smidge cannot check");
    }
    let kinds: HashMap<_, _> =
        state.entries.iter().map(|it| (git.local(&it.path), it.kind)).collect();

    let is_meant = |File { change, .. }: &File| {
        let is_untracked = kinds.get(&*change.path) == Some(&Kind::Untracked);
        order.names(&change.path)
            || own.contains(change)
            || match order.scope {
                Scope::Everything => true,
                Scope::Tracked => !is_untracked,
                Scope::Staged => selection.only_staged,
                _ => false,
            }
    };
    (!files.iter().all(is_meant))
        .then_some("it holds changes of the user's that the request does not name")
}

/// Makes the commit, unless the branch has moved since `then`, and returns its id.
async fn record(
    draft: &Draft,
    then: &State,
    message: &str,
    workbench: &Workbench<'_>,
) -> Result<String> {
    let git = Git::open(workbench).await?;
    git.check_writable()?;
    let now = State::read(&git, "no").await?;
    if (&now.head, &now.branch) != (&then.head, &then.branch) {
        return Err(ToolError::new(
            "not committed: the branch has moved meanwhile",
            "commit again",
        ));
    }
    let signs =
        git.call("config --type=bool --default=false commit.gpgSign").line().await? == "true";
    let call = git.call("commit-tree").args(signs.then_some("-S"));
    let call = call.args(then.head.iter().flat_map(|parent| ["-p", parent])).arg(&draft.tree);
    let id = call.input(format!("{message}\n")).line().await?;

    // The index goes first. If smidge dies before the branch moves, the changes are only staged; the
    // other way round, the user's next commit would revert them.
    let (staged_then, staged_now) = (staged(then), staged(&now));
    // What the user has staged since the question stays staged.
    let files =
        draft.files.iter().filter(|it| staged_then.get(&*it.path) == staged_now.get(&*it.path));
    let files: Vec<_> = files.collect();
    let committed = index_info(files.iter().map(|file| (&*file.path, &file.new)));
    let earlier =
        |file: &&'_ File| staged_now.get(&*file.path).map_or(file.old.clone(), |&it| it.clone());
    let earlier: Vec<_> = files.iter().map(earlier).collect();
    let earlier = index_info(files.iter().map(|file| &*file.path).zip(&earlier));
    git.call("update-index -z --index-info").input(committed).bytes().await?;

    let reason = format!("commit: {}", message.lines().next().unwrap_or_default());
    let parent = then.head.as_deref().unwrap_or_default();
    if let Err(error) = git.call("update-ref -m").args([&reason, "HEAD", &id, parent]).bytes().await
    {
        git.call("update-index -z --index-info").input(earlier).bytes().await?;
        return Err(error);
    }
    // This only spares later calls from reading the files again.
    drop(git.call("update-index -q --ignore-submodules --refresh").bytes().await);
    Ok(id)
}

fn staged(state: &State) -> HashMap<&Path, &Version> {
    state.entries.iter().filter_map(|entry| Some((&*entry.path, entry.staged.as_ref()?))).collect()
}
