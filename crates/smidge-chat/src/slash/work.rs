//! The commands that start work, or act on the conversation.

use smidge_agent::Chore;
use smidge_protocol::Problem;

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
