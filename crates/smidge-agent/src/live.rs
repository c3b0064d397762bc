//! What a conversation with a person needs beyond one task after another.

use std::fmt;
use std::sync::Arc;

use smidge_guided::Intent;
use smidge_protocol::{Event, Message, Problem};
use smidge_session::Session;
use smidge_tools::Toolkit;

use crate::compaction::{self, Facts};
use crate::conversation::Conversation;
use crate::run::Run;
use crate::{Agent, Models, PROMPTS, pins};

/// What a compaction on request takes the window for, at the least.
const SMALL_WINDOW: usize = 8192;

/// Where the tool loop looks, before each turn, for what the user has said since the last.
#[derive(Clone, Default)]
pub struct Steering(Option<Arc<dyn Fn() -> Vec<String> + Send + Sync>>);

impl Steering {
    pub fn new(take: impl Fn() -> Vec<String> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(take)))
    }
}

impl fmt::Debug for Steering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Steering")
    }
}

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

    pub fn session(&self) -> Option<&Session> {
        self.conversation.session()
    }

    /// Leaves the present conversation for the one in `session`.
    pub fn switch_to(&mut self, session: Session) {
        self.conversation = Conversation::resume(session);
    }

    /// Goes back to just before the session's request `number`. No file changes.
    pub fn go_back(&mut self, number: usize) -> Result<(), Problem> {
        self.conversation.go_back(number)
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

impl Run<'_> {
    /// Tells the model what the user has saved and said since its last turn.
    pub(crate) fn catch_up(&mut self) -> Result<(), Problem> {
        let changed = self.bench.take_changed_meanwhile()?;
        if !changed.is_empty() {
            let paths: Vec<_> = changed.iter().map(|path| path.to_string_lossy()).collect();
            let paths = paths.join(", ");
            self.bench.events().notice(format!("the model is told of changes to {paths}"));
            self.conversation.note(&PROMPTS.fill("changed_meanwhile", &[("paths", &paths)]))?;
        }
        for words in self.task.steering.0.iter().flat_map(|take| take()) {
            let words = self.bench.redact(&words);
            // They may have called off the change that the request asked for.
            self.intent = Intent::by_rules(&words).filter(|intent| *intent == Intent::Change);
            self.request.extend(["\n", &words]);
            self.conversation.steer(words)?;
        }
        Ok(())
    }
}
