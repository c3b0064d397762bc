//! The table of providers: what stands before the colon in `--model PROVIDER:NAME`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use smidge_protocol::Problem;

use crate::remote::{anthropic, chat, cohere, gemini, ollama, responses};
use crate::{Mock, Model};

/// A model's name and how to reach it. It has no `Debug`, which would print the key.
#[derive(Clone)]
pub struct Endpoint {
    /// The model's name at its provider.
    pub name: String,
    /// `None` is the provider's usual address.
    pub base_url: Option<String>,
    /// `None` leaves it to the provider's usual variable, which only its own service is sent.
    pub key: Option<String>,
    /// The window to use, unless the server's is smaller.
    pub window: Option<usize>,
    /// How often a request is repeated after a fault that may pass.
    pub retries: u32,
    /// The longest silence once a reply has begun. The first token has no deadline.
    pub timeout: Option<Duration>,
}

impl Endpoint {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            base_url: None,
            key: None,
            window: None,
            retries: 4,
            timeout: None,
        }
    }
}

type Opened = Result<Arc<dyn Model>, Problem>;
type Factory = Arc<dyn Fn(Endpoint) -> BoxFuture<'static, Opened> + Send + Sync>;

#[derive(Clone)]
pub struct Providers {
    factories: BTreeMap<String, Factory>,
}

impl Providers {
    pub fn builtin() -> Self {
        let mut providers = Self { factories: BTreeMap::new() };
        providers.register("anthropic", anthropic::open);
        providers.register("cohere", cohere::open);
        providers.register("gemini", gemini::open);
        providers.register("mistral", chat::mistral::open);
        providers.register("mock", open_mock);
        providers.register("ollama", ollama::open);
        providers.register("openai", chat::compatible::open);
        providers.register("openrouter", chat::openrouter::open);
        providers.register("responses", responses::open);
        providers
    }

    /// Adds a provider, or replaces the one of that name. Letter case does not count.
    ///
    /// ```
    /// use smidge_model::{Mock, Providers};
    ///
    /// let mut providers = Providers::builtin();
    /// providers.register("echo", |endpoint| async { Mock::new([endpoint.name.into()]) });
    /// assert!(providers.names().contains(&"echo"));
    /// ```
    pub fn register<M, Opening>(
        &mut self,
        name: &str,
        factory: impl Fn(Endpoint) -> Opening + Send + Sync + 'static,
    ) where
        M: Model + 'static,
        Opening: Future<Output = Result<M, Problem>> + Send + 'static,
    {
        let shared = |model| Arc::new(model) as Arc<dyn Model>;
        let factory = move |endpoint| factory(endpoint).map(move |model| model.map(shared)).boxed();
        self.factories.insert(name.to_lowercase(), Arc::new(factory));
    }

    /// In alphabetical order.
    pub fn names(&self) -> Vec<&str> {
        self.factories.keys().map(String::as_str).collect()
    }

    /// Checks that the model can be reached, and learns what it can do.
    pub async fn open(&self, provider: &str, endpoint: Endpoint) -> Opened {
        let factory = self.factories.get(&provider.to_lowercase()).ok_or_else(|| {
            Problem::usage(
                format!("there is no provider named `{provider}`"),
                format!("use one of {}", self.names().join(", ")),
            )
        })?;
        if endpoint.name.trim().is_empty() {
            return Err(Problem::usage(
                format!("no model is named after `{provider}:`"),
                format!("write it as {provider}:NAME"),
            ));
        }
        factory(endpoint).await
    }
}

async fn open_mock(endpoint: Endpoint) -> Result<Mock, Problem> {
    let mock = Mock::from_file(Path::new(&endpoint.name))?;
    let window = endpoint.window.unwrap_or(mock.capabilities().window);
    Ok(mock.with_window(window))
}
