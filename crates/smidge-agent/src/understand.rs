//! Settles what a request is, and who works on it in which way.

use std::time::Duration;

use smidge_model::Capabilities;
use smidge_protocol::{Event, Mode, Problem, Role};
use smidge_settings::Settings;
use smidge_tools::{Access, Intent};

use crate::Task;
use crate::models::mode;
use crate::run::{Chosen, Run};

const THINKING_TIME: Duration = Duration::from_secs(20);
const THINKING_TOKENS: usize = 1024;

impl Run<'_> {
    /// Has a model say what the request is, opens the model for that, and tells the user of both.
    pub(crate) async fn understand(&mut self) -> Result<Chosen, Problem> {
        let (ticket, settings) = (self.ticket, self.ticket.toolkit().settings());
        self.read(ticket.request()).await?;
        self.find_images().await?;
        let is_for_vision = self.images.are_all_it_asks_about();
        if is_for_vision {
            ticket.settle(ticket.request(), Intent::Question, None);
        }
        let intent = ticket.intent();
        self.conversation.has_task |= intent != Intent::Chat;
        let role = self.models.serving(match intent {
            _ if !settings.router => Role::Main,
            // A model that sees need not be one that can drive tools.
            _ if is_for_vision && settings.mode != Mode::Tools => Role::Vision,
            Intent::Chat => Role::Fast,
            _ if intent.wants_change() => Role::Edit,
            _ => Role::Main,
        });
        let chosen = self.choose(role).await?;
        ticket.consult_editor(!matches!(intent, Intent::Question | Intent::Chat)).await?;
        Ok(chosen)
    }

    /// Opens the model for `role`, and tells the user.
    pub(crate) async fn choose(&mut self, role: Role) -> Result<Chosen, Problem> {
        let (ticket, settings) = (self.ticket, self.ticket.toolkit().settings());
        let (model, limits) = (self.models.get(role).await?, settings.role(role));

        let capabilities = model.capabilities();
        let mode = match role {
            Role::Vision => Mode::Guided,
            _ if self.task.chore.is_some() => Mode::Guided,
            _ => mode(settings.mode, capabilities, ticket.toolkit().registry().pack().is_some()),
        };
        let speed = capabilities.speed.measured().map(|speed| format!(" and the model {speed}"));
        let (setting, speed) = (settings.mode, speed.unwrap_or_default());
        ticket
            .events()
            .decision(format!("role {role}; mode {mode}, as the setting is {setting}{speed}"));
        ticket.events().send(Event::Started {
            kind: ticket.intent().kind(),
            model: capabilities.name.clone(),
            host: capabilities.host.clone(),
            mode,
            window: capabilities.window,
        });
        self.fit_output_to(capabilities);
        self.is_slow = capabilities.is_slow();
        Ok(Chosen {
            thinking_tokens: thinking_tokens(settings, capabilities),
            max_tokens: limits.max_tokens,
            temperature: limits.temperature,
            model,
            mode,
        })
    }

    /// Takes in what the user has said while the work runs. It may call off a change, or ask for one.
    pub(crate) async fn hear_steering(&mut self) -> Result<(), Problem> {
        for words in self.task.steering.take() {
            let request = format!("{}\n{words}", self.ticket.request());
            self.conversation.steer(self.ticket.redact(&words))?;
            self.read(&request).await?;
            self.evidence = None;
            self.hold_questions_to_looking();
        }
        Ok(())
    }

    /// A question changes no file.
    pub(crate) fn hold_questions_to_looking(&self) {
        if matches!(self.ticket.access(), Access::Usual | Access::Answer) {
            let is_question = self.ticket.intent() == Intent::Question;
            self.ticket.restrict(if is_question { Access::Answer } else { Access::Usual });
        }
    }

    async fn read(&self, words: &str) -> Result<(), Problem> {
        let Task { test, attachment, files, .. } = self.task;
        let has_work = test.is_some()
            || attachment.is_some()
            || !files.is_empty()
            || self.conversation.has_task;
        let (intent, topic) = self.ticket.understand(words).await?;
        // Small talk has no tools and no history, and "yes" may be about the work so far.
        let needs_more = has_work || topic.is_some() || !self.ticket.toolkit().settings().router;
        self.ticket.settle(
            words,
            if intent == Intent::Chat && needs_more { Intent::Unclear } else { intent },
            topic,
        );
        Ok(())
    }
}

/// A slow model does more with its seconds by trying again than by thinking.
fn thinking_tokens(settings: &Settings, capabilities: &Capabilities) -> usize {
    let within = |time: Duration| (time.as_secs_f64() * capabilities.speed.get().writing) as usize;
    let by_time = match (settings.thinking_time, settings.thinking_tokens) {
        (Some(time), _) => within(time),
        (None, Some(tokens)) => tokens,
        (None, None) if capabilities.is_slow() => 0,
        (None, None) => within(THINKING_TIME).min(THINKING_TOKENS),
    };
    by_time.min(settings.thinking_tokens.unwrap_or(usize::MAX)).min(capabilities.window / 8)
}
