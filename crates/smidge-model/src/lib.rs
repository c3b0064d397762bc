//! The [`Model`] trait, call dialects, remote providers and the scripted mock.
//!
//! A provider implements [`Model::sample`] by pushing [`Delta`]s into a [`Sink`]. Callers never
//! call it directly: [`Samples::start`] runs it behind the adapter, which makes up for whatever
//! the provider's [`Capabilities`] lack, so that every model behaves alike.

mod adapter;
mod background;
pub mod dialect;
mod discover;
pub mod http;
mod infill;
mod meter;
mod mock;
pub mod ollama;
mod overflow;
mod prompts;
mod providers;
mod remote;
mod request;
mod review;
mod samples;
mod speed;
pub mod sse;

use async_trait::async_trait;
use smidge_protocol::Problem;

pub use background::{Background, Sender};
pub use discover::{Found, LocalServer, discover, discover_at};
pub use infill::Infill;
pub use meter::{Meter, Response};
pub use mock::Mock;
pub use overflow::named_window;
pub use prompts::Prompts;
pub use providers::{Endpoint, Providers};
pub use remote::service::key_from_environment;
pub use request::{Constraint, Request, SeenFile};
pub use review::{Alternative, Doubt};
pub use samples::{Delta, Finish, Samples, Sink};
pub use smidge_protocol::tokens::{BYTES_PER_TOKEN, estimate_tokens};
pub use speed::{Speed, Speedometer};

#[async_trait]
pub trait Model: Send + Sync {
    fn capabilities(&self) -> &Capabilities;

    /// Samples `request.candidates` replies. Dropping the future must stop the work.
    async fn sample(&self, request: Request, sink: &Sink) -> Result<(), Problem>;

    /// Writes what belongs between two texts, as candidate 0. Unless the provider has a way of its
    /// own, the model is asked for it in a chat.
    async fn infill(&self, infill: Infill, sink: &Sink) -> Result<(), Problem> {
        infill::by_chat(self, infill, sink).await
    }

    /// Reads `text` after `request.prefill` as if it had written both, and sends a [`Delta::Doubt`]
    /// for each token of `text`. It sends none unless [`Capabilities::reviews`] is set.
    async fn review(&self, _request: Request, _text: String, _sink: &Sink) -> Result<(), Problem> {
        Ok(())
    }

    /// One vector for each of `texts`.
    async fn embed(&self, _texts: &[String]) -> Result<Vec<Vec<f32>>, Problem> {
        Err(no_embeddings(self))
    }

    /// How many tokens `text` takes: an estimate, unless the provider has the tokenizer.
    async fn count(&self, text: &str) -> Result<usize, Problem> {
        Ok(estimate_tokens(text))
    }
}

fn no_embeddings(model: &(impl Model + ?Sized)) -> Problem {
    Problem::usage(
        format!("{} gives no embeddings", model.capabilities().name),
        "name an embedding model in [roles.embed]",
    )
}

const NAME_ONE_THAT_SEES: &str =
    "name a model that sees in [roles.vision], or as in --role vision=smolvlm-500m";

pub fn cannot_see(model: &(impl Model + ?Sized)) -> Problem {
    Problem::usage(format!("{} cannot see images", model.capabilities().name), NAME_ONE_THAT_SEES)
}

/// What a model and its backend can do.
#[derive(Debug, Clone, PartialEq)]
pub struct Capabilities {
    pub name: String,
    /// Tokens that the prompt and the reply may take together.
    pub window: usize,
    /// Candidates that are sampled side by side.
    pub width: usize,
    /// Conversations that its cache holds at once, if that is known.
    pub conversations: Option<usize>,
    /// It takes more candidates than `width` in one request, and queues them itself.
    pub queues: bool,
    /// It can continue a reply that we begin.
    pub prefill: bool,
    /// It enforces [`Constraint::Choice`].
    pub choices: bool,
    /// It has [`Model::review`], and samples [`Request::branches`] side by side.
    pub reviews: bool,
    /// It was trained to call tools, as far as its template or its server says.
    pub drives_tools: bool,
    /// It takes [`Request::image`], or fails: it never answers without having seen it.
    pub sees: bool,
    pub speed: Speedometer,
    /// Where the model runs, if that is not this machine.
    pub host: Option<String>,
}

impl Capabilities {
    /// The temperature for a question with one best answer. A model that takes no prefill is
    /// mostly a hosted one, which may refuse any but its own.
    pub fn greedy_temperature(&self) -> Option<f32> {
        self.prefill.then_some(0.0)
    }

    /// Whether every token is worth saving. A model on another machine never counts as slow.
    pub fn is_slow(&self) -> bool {
        self.host.is_none() && self.speed.get().is_slow()
    }

    /// Whether it does better to pick its own steps than to be asked narrow questions.
    pub fn leads(&self) -> bool {
        self.drives_tools && !self.is_slow()
    }

    /// A chat model of which nothing else is known.
    pub fn basic(name: impl Into<String>, window: usize) -> Self {
        Self {
            name: name.into(),
            window,
            width: 1,
            conversations: None,
            queues: false,
            prefill: false,
            choices: false,
            reviews: false,
            drives_tools: true,
            sees: false,
            speed: Speedometer::guessing(Speed::SERVER),
            host: None,
        }
    }
}
