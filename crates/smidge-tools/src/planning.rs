//! A request that may only look: a question, a review, or one whose plan is not yet accepted.

use smidge_protocol::{Answer, Question};

use crate::{Ticket, Toolkit};

/// What a request may do, within the permissions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    Usual,
    /// It changes no file. Commands run where a sandbox keeps them from writing.
    Answer,
    /// It is read-only.
    Review,
    /// It is read-only, and a refused step is to go into the plan.
    Plan,
}

impl Ticket<'_> {
    /// Sets the access for the rest of this request, at the gate and in the sandbox.
    pub fn restrict(&self, access: Access) {
        *self.toolkit.gate.access.lock().unwrap() = access;
        self.toolkit.shell.set_read_only(access != Access::Usual);
    }

    pub fn access(&self) -> Access {
        self.toolkit.gate.access()
    }

    pub fn may_write(&self) -> bool {
        self.toolkit.gate.permissions() != smidge_protocol::Permissions::ReadOnly
    }

    pub fn is_planning(&self) -> bool {
        self.toolkit.gate.access() == Access::Plan
    }
}

impl Toolkit {
    /// What the user says to a plan. `None` if nobody is there, or they are silent for too long.
    pub async fn offer_plan(&self, plan: &str) -> Option<Answer> {
        let title = "carry out this plan".to_owned();
        let question = Question { title, detail: plan.to_owned(), kind: String::new() };
        let answer = self.gate.approver.as_ref()?.ask(question);
        tokio::time::timeout(self.settings().approval_timeout, answer).await.ok()
    }
}
