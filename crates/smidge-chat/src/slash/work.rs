//! The commands that act on the files or on the conversation.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;
use smidge_agent::Chore;
use smidge_protocol::view::Body;
use smidge_protocol::{Problem, ToolCall};
use smidge_tools::Ticket;
use smidge_workspace::history::Which;
use smidge_workspace::{Change, edit};

use super::{Choices, Done, listing};
use crate::runner::Runner;
use crate::state::Shared;

const MAX_CONVERSATIONS_LISTED: usize = 20;

pub(super) async fn plan(runner: &mut Runner, task: &str) -> Done {
    let is_on = match &*task.to_lowercase() {
        "" => !runner.shared.read().shown.plans_first,
        "on" => true,
        "off" => false,
        _ => return runner.request(task, true).await,
    };
    runner.shared.change(|state| state.shown.plans_first = is_on);
    runner.shared.say(if is_on {
        "Each request now gets a plan first, and nothing changes until you accept it."
    } else {
        "Requests are now carried out without a plan."
    });
    Ok(())
}

pub(super) async fn fix(runner: &mut Runner, paths: &str) -> Done {
    let paths = paths.split_whitespace().map(|path| path.trim_start_matches('@').into()).collect();
    runner.chore(Chore::Fix { checks: Vec::new(), paths }).await
}

pub(super) async fn cover(runner: &mut Runner, path: &str) -> Done {
    if path.is_empty() {
        return Err(Problem::usage("/cover needs a file", "write it as in: /cover src/cart.py"));
    }
    runner.chore(Chore::Cover(path.trim_start_matches('@').into())).await
}

/// Compares each file that was changed here with how it was at first. With none, git is asked.
pub(super) async fn diff(runner: &mut Runner, _: &str) -> Done {
    let mut at_first = BTreeMap::new();
    for item in runner.shared.read().board.items().rev() {
        if let Body::Diff { files, .. } = &item.body {
            at_first.extend(files.iter().map(|it| (PathBuf::from(&it.path), it.before.clone())));
        }
    }
    let compare = async |ticket: &Ticket<'_>| {
        if at_first.is_empty() {
            ticket.call(ToolCall::new("git_diff", json!({}))).await;
            return None;
        }
        let changes = at_first.into_iter().filter_map(|(path, before)| {
            let now = ticket.workspace().read_if_present(&path).ok()?;
            let after = now.map(|bytes| ticket.redact(&edit::decode(&bytes)).into_bytes());
            Some(Change { path, before: before.map(String::into_bytes), after })
        });
        let changes: Vec<_> = changes.filter(|change| change.before != change.after).collect();
        Some((changes.iter().map(Change::diff).collect::<String>(), ticket.file_changes(&changes)))
    };
    match runner.directly(compare).await? {
        Some((patch, _)) if patch.is_empty() => runner.shared.say("The files are as they were."),
        Some((patch, files)) => runner.shared.add(Body::Diff { patch, files }),
        None => {}
    }
    Ok(())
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

pub(super) async fn commit(runner: &mut Runner, message: &str) -> Done {
    let mut changed = Vec::new();
    for item in runner.shared.read().board.items() {
        if let Body::Result { outcome, .. } = &item.body {
            changed.extend(outcome.changed_files.iter().map(PathBuf::from));
        }
    }
    if message.is_empty() {
        runner.prepare_model().await?;
    }
    let commit = async |ticket: &Ticket<'_>| {
        ticket.adopt_for_commit(changed);
        ticket.call(ToolCall::new("git_commit", json!({ "message": message }))).await;
    };
    runner.directly(commit).await
}

pub(super) async fn compact(runner: &mut Runner, _: &str) -> Done {
    if !runner.agent().compact()? {
        runner.shared.say("The conversation is as small as it can be.");
    }
    Ok(())
}

pub(super) async fn new(runner: &mut Runner, _: &str) -> Done {
    runner.start_afresh()
}

pub(super) fn conversations(shared: &Shared) -> Choices {
    let stored = shared.conversations().unwrap_or_default().into_iter();
    stored.map(|it| (it.id, format!("{:.70}", it.first_request.unwrap_or_default()))).collect()
}

pub(super) async fn resume(runner: &mut Runner, id: &str) -> Done {
    if !id.is_empty() {
        return runner.resume(id);
    }
    let mut stored = conversations(&runner.shared);
    stored.truncate(MAX_CONVERSATIONS_LISTED);
    if stored.is_empty() {
        runner.shared.say("This folder has no stored conversation.");
    } else {
        runner.shared.report(listing("resume", stored));
    }
    Ok(())
}
