//! What a request orders beside its changes: a commit, or a server.

use smidge_guided::{Finding, Intent, starts_something_lasting};
use smidge_protocol::Stop;
use smidge_tools::{CommitOrder, GIT_TOOLSET, orders_more_of_git};
use smidge_workspace::Phase;

use crate::review;
use crate::route::Chosen;
use crate::run::{Ending, Run};

impl Run<'_> {
    /// In guided mode, makes the commit of "fix it and commit", once the change is done.
    pub(crate) async fn follow_git_orders(
        &self,
        chosen: &Chosen,
        intent: Option<Intent>,
        ending: Ending,
    ) -> Ending {
        let was_a_change = intent == Some(Intent::Change)
            || self.bench.changes().is_ok_and(|changes| !changes.is_empty());
        if ending.stop != Stop::Done || !was_a_change || self.bench.has_committed() {
            return ending;
        }
        let (stop, more) = match self.guide(chosen).git_orders().await {
            None => return ending,
            Some(Finding::Done { summary, .. }) => (Stop::Done, summary),
            Some(Finding::GaveUp(reason) | Finding::Stuck(reason)) => (Stop::GaveUp, reason),
        };
        Ending { stop, summary: format!("{}\n{more}", ending.summary) }
    }

    /// A model's "done" counts for nothing while something that was ordered is plainly missing.
    pub(crate) fn unless_an_order_is_unmet(&self, ending: Ending) -> Ending {
        if ending.stop != Stop::Done {
            return ending;
        }
        let toolkit = self.bench.toolkit();
        let is_to_commit = CommitOrder::in_request(&self.request).is_some()
            && toolkit.registry().toolsets().contains(&GIT_TOOLSET);
        let shells = toolkit.shells().list();
        let has_started_nothing = match &shells[..] {
            [] => !self.conversation.has_calls(),
            _ => shells.iter().all(|it| matches!(it.status.phase, Phase::Exited(1..))),
        };
        let unmet = match () {
            () if is_to_commit && !self.bench.has_committed() => "Nothing was committed.",
            () if is_to_commit && self.bench.has_changed_since_commit() => {
                "Files changed again after the commit, and that is not committed."
            }
            () if toolkit.sandbox().is_sandboxed() && orders_more_of_git(&self.request) => {
                "smidge does not push or change history, so that is left to you."
            }
            () if !self.conversation.has_calls() && self.has_nothing_to_review() => review::NOTHING,
            () if has_started_nothing && starts_something_lasting(&self.request) => {
                "Nothing was started."
            }
            () => return ending,
        };
        Ending::failed(Stop::GaveUp, format!("{}\n{unmet}", ending.summary))
    }
}
