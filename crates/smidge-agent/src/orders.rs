//! What a request orders beside its changes: a commit, or a server.

use smidge_guided::starts_something_lasting;
use smidge_protocol::Problem;
use smidge_sandbox::Phase;
use smidge_tools::{CommitOrder, GIT_TOOLSET, orders_more_of_git};

use crate::review;
use crate::run::Run;

impl Run<'_> {
    /// A model's "done" counts for nothing while something that was ordered is plainly missing.
    pub(crate) async fn unmet_order(&self) -> Result<Option<&'static str>, Problem> {
        let (workbench, toolkit, request) =
            (self.workbench, self.workbench.toolkit(), self.workbench.request());
        let lacks_commit = (!workbench.has_committed() || workbench.has_changed_since_commit())
            && CommitOrder::in_request(request).is_some()
            && toolkit.registry().toolsets().contains(&GIT_TOOLSET)
            && workbench.request_means("commit").await?;
        let has_started_nothing = match &toolkit.shells().list()[..] {
            [] => !self.conversation.has_calls(),
            shells => shells.iter().all(|it| matches!(it.status.phase, Phase::Exited(1..))),
        };
        Ok(Some(match () {
            () if lacks_commit && !workbench.has_committed() => "Nothing was committed.",
            () if lacks_commit => {
                "Files changed again after the commit, and that is not committed."
            }
            () if orders_more_of_git(request) && toolkit.sandbox().is_sandboxed() => {
                "smidge does not push or change history, so that is left to you."
            }
            () if !self.conversation.has_calls() && self.has_nothing_to_review() => review::NOTHING,
            () if has_started_nothing && starts_something_lasting(request) => {
                "Nothing was started."
            }
            () => return Ok(None),
        }))
    }
}
