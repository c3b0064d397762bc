//! Which model does which job.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use smidge_model::{Constraint, Meter, Model, Request};
use smidge_protocol::{Events, Message, Problem, Role, Usage};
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
        let NarrowQuestion { text, image, prefill, stop, choices, max_tokens, temperature } =
            question;
        let role = if image.is_some() { self.serving(Role::Vision) } else { Role::Main };
        let model = self.get(role).await?;
        let mut events = events.clone();
        if image.is_some() {
            if let Some(host) = &model.capabilities().host {
                events.notice(format!("the image goes to {host}"));
            }
            // The answer is a tool's result, and is shown as that once it is redacted.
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
            ..Request::new(vec![Message::user(text)])
        };
        let response = Meter::new(events).ask(&model, request).await?;
        Ok((response.reply.text, response.usage))
    }

    async fn investigate(
        &self,
        questions: &[String],
        reader: &Reader<'_>,
    ) -> Result<(Vec<Result<String, Problem>>, Usage), Problem> {
        Ok(sub_agents::investigate(self.get(Role::Main).await?, questions, reader).await)
    }
}
