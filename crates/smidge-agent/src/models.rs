//! Which model does which job.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use smidge_model::{Capabilities, Constraint, Meter, Model, Request};
use smidge_protocol::{Events, Message, Mode, Problem, Role, Usage};
use smidge_tools::{Embedder, Host, NarrowQuestion, Reader, Toolkit};

use crate::sub_agents;

type Opened = Result<Arc<dyn Model>, Problem>;

/// The model of each role. Each is opened when it is first needed, and then kept.
#[derive(Clone, Default)]
pub struct Models(BTreeMap<Role, Shared<BoxFuture<'static, Opened>>>);

impl Models {
    pub fn with(mut self, role: Role, open: impl Future<Output = Opened> + Send + 'static) -> Self {
        self.0.insert(role, open.boxed().shared());
        self
    }

    pub fn has(&self, role: Role) -> bool {
        self.0.contains_key(&role)
    }

    /// Whether a model could not be opened. It is not tried again.
    pub fn has_failed(&self) -> bool {
        self.0.values().any(|opening| opening.peek().is_some_and(Result::is_err))
    }

    /// `role` if it has a model of its own, or else `Main`.
    pub fn serving(&self, role: Role) -> Role {
        if self.has(role) { role } else { Role::Main }
    }

    /// `toolkit`, writing with the `Main` model, and searching with the `Embed` one if there is one.
    pub fn equip(&self, toolkit: Toolkit) -> Toolkit {
        let toolkit = toolkit.with_host(Arc::new(self.clone()));
        if self.has(Role::Embed) { toolkit.with_embedder(Arc::new(self.clone())) } else { toolkit }
    }

    pub async fn get(&self, role: Role) -> Opened {
        let missing = || {
            Problem::usage(
                format!("no model is set for the role {role}"),
                "name one with --model or --role",
            )
        };
        self.0.get(&role).ok_or_else(missing)?.clone().await
    }

    async fn ask_role(
        &self,
        role: Role,
        question: NarrowQuestion,
        events: &Events,
    ) -> Result<(String, Usage), Problem> {
        let NarrowQuestion {
            text,
            earlier,
            image,
            prefill,
            stop,
            choices,
            max_tokens,
            temperature,
            side,
            ..
        } = question;
        let model = self.get(role).await?;
        let mut events = events.clone();
        if let Some(host) = model.capabilities().host.as_ref().filter(|_| image.is_some()) {
            events.notice(format!("the image goes to {host}"));
        }
        if image.is_some() || side.is_some() {
            // An image's answer is a tool's result, and is shown as that once it is redacted.
            events = events.without_text();
        }
        let request = Request {
            image,
            prefill,
            stop,
            constraint: if choices.is_empty() {
                Constraint::None
            } else {
                Constraint::Choice(choices)
            },
            max_tokens,
            temperature: temperature.or(model.capabilities().greedy_temperature()),
            is_aside: side.is_some(),
            side,
            ..Request::new([earlier, vec![Message::user(text)]].concat())
        };
        let response = Meter::new(events).ask(&model, request).await?;
        Ok((response.reply.text, response.usage))
    }
}

impl From<Arc<dyn Model>> for Models {
    fn from(main: Arc<dyn Model>) -> Self {
        Self::default().with(Role::Main, async { Ok(main) })
    }
}

#[async_trait]
impl Embedder for Models {
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Problem> {
        self.get(Role::Embed).await?.embed(texts).await
    }
}

#[async_trait]
impl Host for Models {
    async fn ask(
        &self,
        question: NarrowQuestion,
        events: &Events,
    ) -> Result<(String, Usage), Problem> {
        if question.may_go_to_fast && self.has(Role::Fast) {
            match self.ask_role(Role::Fast, question.clone(), events).await {
                Ok(answer) => return Ok(answer),
                Err(problem) => {
                    events.notice(format!("the fast model gave no answer: {}", problem.cause))
                }
            }
        }
        let role = if question.image.is_some() { self.serving(Role::Vision) } else { Role::Main };
        self.ask_role(role, question, events).await
    }

    async fn investigate(
        &self,
        questions: &[String],
        reader: &Reader<'_>,
    ) -> Result<(Vec<Result<String, Problem>>, Usage), Problem> {
        let model = self.get(Role::Main).await?;
        // A pack does not rename a sub-agent's tools.
        let mode = mode(reader.ticket().toolkit().settings().mode, model.capabilities(), false);
        Ok(sub_agents::investigate(model, mode, questions, reader).await)
    }
}

/// The way of working, where the setting may leave it open.
pub(crate) fn mode(setting: Mode, capabilities: &Capabilities, has_pack: bool) -> Mode {
    match setting {
        // Guided mode shows a model no tools, so a pack would have no effect there.
        Mode::Auto if has_pack || capabilities.leads() => Mode::Tools,
        Mode::Auto => Mode::Guided,
        mode => mode,
    }
}
