//! A request that may only look: a review, or one whose plan the user has yet to accept.

use std::sync::atomic::Ordering;

use smidge_protocol::{Answer, Question};

use crate::{Toolkit, Workbench};

impl Workbench<'_> {
    /// Makes the rest of this request read-only, at the gate and in the sandbox.
    pub fn look_only(&self) {
        self.toolkit.set_looking(true);
    }

    /// As [`look_only`](Self::look_only), and a refused step is to go into the plan.
    pub fn plan_only(&self) {
        self.toolkit.set_planning(true);
    }

    pub fn may_write(&self) -> bool {
        self.toolkit.gate.permissions() != smidge_protocol::Permissions::ReadOnly
    }

    pub fn is_planning(&self) -> bool {
        self.toolkit.gate.is_planning.load(Ordering::Relaxed)
    }
}

impl Toolkit {
    pub(crate) fn set_planning(&self, is_planning: bool) {
        self.gate.is_planning.store(is_planning, Ordering::Relaxed);
        self.set_looking(is_planning);
    }

    fn set_looking(&self, only_looks: bool) {
        self.gate.only_looks.store(only_looks, Ordering::Relaxed);
        self.shell.set_read_only(only_looks);
    }

    /// What the user says to a plan. `None` if nobody is there, or they are silent for too long.
    pub async fn offer_plan(&self, plan: &str) -> Option<Answer> {
        let title = "carry out this plan".to_owned();
        let question = Question { title, detail: plan.to_owned(), kind: String::new() };
        let answer = self.gate.approver.as_ref()?.ask(question);
        tokio::time::timeout(self.settings().approval_timeout, answer).await.ok()
    }
}
