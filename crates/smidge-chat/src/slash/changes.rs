//! The commands about what the conversation has changed.

use serde_json::json;
use smidge_protocol::view::{Body, Tone};
use smidge_protocol::{Problem, ToolCall};
use smidge_tools::{Ticket, problem};
use smidge_toolsets::uncommitted;
use smidge_workspace::Change;
use smidge_workspace::history::Which;
use smidge_workspace::patch::{Revision, Version};

use super::Done;
use crate::runner::Runner;

/// In a repository, what `/commit` would take. Elsewhere, all that the conversation has changed.
pub(super) async fn diff(runner: &mut Runner, _: &str) -> Done {
    let revisions = revisions(runner)?;
    let compare = async |ticket: &Ticket<'_>| {
        ticket.adopt_for_commit(revisions.iter().map(|it| it.path.clone()).collect());
        let in_git = uncommitted(&ticket.workbench()).await.map_err(|error| error.0)?;
        let nothing = if in_git.is_some() {
            "There is nothing to commit."
        } else {
            "The files are as they were."
        };
        let (diffs, left_out) = in_git.unwrap_or_else(|| {
            (revisions.into_iter().map(|it| compared(it, ticket)).collect(), String::new())
        });
        let (changes, patch): (Vec<_>, String) = diffs.into_iter().unzip();
        let note = format!("{}{left_out}", if patch.is_empty() { nothing } else { "" });
        Ok((ticket.redact(&patch), ticket.file_changes(&changes), note.trim().to_owned()))
    };
    match runner.directly(compare).await? {
        Ok((patch, files, note)) => {
            if !patch.is_empty() {
                runner.shared.add(Body::Diff { patch, files });
            }
            if !note.is_empty() {
                runner.shared.say(note);
            }
        }
        Err(text) => runner.shared.add(Body::Note { tone: Tone::Bad, text }),
    }
    Ok(())
}

fn compared(Revision { path, before, after }: Revision, ticket: &Ticket<'_>) -> (Change, String) {
    let modes = [&before, &after].map(|side| side.as_ref().map_or(0, |it| it.mode));
    // What was too large to keep shows as binary.
    let bytes = |side: Option<Version>| side.map(|it| it.bytes.unwrap_or(vec![0]));
    let change = Change { path, before: bytes(before), after: bytes(after) };
    let diff = match ticket.is_secret(&change.path) {
        true => format!("--- a/{0}\n+++ b/{0}\nit holds secrets\n", change.path.display()),
        false => change.whole_diff(modes),
    };
    (change, diff)
}

pub(super) async fn commit(runner: &mut Runner, message: &str) -> Done {
    let changed = revisions(runner)?.into_iter().map(|it| it.path).collect();
    if message.is_empty() {
        runner.prepare_model().await?;
    }
    let commit = async |ticket: &Ticket<'_>| {
        ticket.adopt_for_commit(changed);
        ticket.call(ToolCall::new("git_commit", json!({ "message": message }))).await;
    };
    runner.directly(commit).await
}

pub(super) async fn undo(runner: &mut Runner, number: &str) -> Done {
    let which = match number {
        "" => Which::Latest,
        number => Which::Id(number.parse().map_err(|_| {
            Problem::usage(format!("`{number}` is no number"), "`smidge undo --list` has them")
        })?),
    };
    let note = runner.undo(which).await?;
    runner.shared.add(note);
    Ok(())
}

fn revisions(runner: &mut Runner) -> Result<Vec<Revision>, Problem> {
    let session = runner.shared.read().session_id.clone();
    runner.agent().toolkit().history().revisions_in(&session).map_err(problem)
}
