//! What a conversation with a person needs beyond one task after another.

use smidge_protocol::{Event, Message, Problem};
use smidge_session::SharedSession;
use smidge_tools::Toolkit;

use crate::compaction::{self, Facts};
use crate::conversation::Conversation;
use crate::{Agent, Models, pins};

/// What a compaction on request takes the window for, at the least.
const SMALL_WINDOW: usize = 8192;

impl Agent {
    pub fn toolkit_mut(&mut self) -> &mut Toolkit {
        &mut self.toolkit
    }

    pub fn models(&self) -> &Models {
        &self.models
    }

    /// The same conversation and shells, with other models.
    pub fn with_models(self, models: Models) -> Self {
        Self { toolkit: models.equip(self.toolkit), models, ..self }
    }

    /// Leaves the present conversation, and goes on from where `session` ends now.
    pub fn switch_to(&mut self, session: SharedSession) {
        self.conversation = Conversation::resume(session);
    }

    /// The next task is then no answer to a plan that waits.
    pub fn drop_plan(&mut self) {
        self.conversation.drop_plan();
    }

    /// Shrinks the conversation now. False if that would gain nothing.
    pub fn compact(&mut self) -> Result<bool, Problem> {
        let conversation = &mut self.conversation;
        let before = conversation.tokens(&[]);
        let window = before.max(SMALL_WINDOW);
        let registry = self.toolkit.registry();
        let pins = pins::to_keep(conversation.messages(), registry, window);
        let facts = Facts { registry, changed_files: Vec::new(), last_test: None, pins, window };
        let fits = |messages: &[Message]| conversation.tokens_of(messages, &[]) <= before / 3;
        let compacted = compaction::compact(conversation, &facts, fits);
        let after = conversation.tokens_of(&compacted, &[]);
        if after >= before || !conversation.can_compact() {
            return Ok(false);
        }
        self.toolkit.events().send(Event::Compacted { before, after });
        conversation.replace(compacted).map(|()| true)
    }
}
