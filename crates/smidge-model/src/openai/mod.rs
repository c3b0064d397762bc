//! Any server that speaks Chat Completions.

mod body;
mod stream;

use async_trait::async_trait;
use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use smidge_protocol::Problem;

use crate::{Capabilities, Model, Request, Sink, http};
use stream::Assembler;

/// Assumed where neither the user nor the server names the window.
const DEFAULT_WINDOW: usize = 32_768;

/// Servers differ in the fields they accept, so each is sent only what it is known to take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Flavour {
    LlamaServer,
    /// OpenAI's own service.
    Official,
    Other,
}

pub struct OpenAi {
    client: Client,
    base_url: String,
    key: Option<String>,
    flavour: Flavour,
    /// False where the server's chat template would drop the tools without a word.
    native_tools: bool,
    capabilities: Capabilities,
}

impl OpenAi {
    pub const OFFICIAL_URL: &str = "https://api.openai.com/v1";

    /// Checks that the server answers, and learns what it can do.
    pub async fn connect(
        name: &str,
        base_url: &str,
        key: Option<String>,
        window: Option<usize>,
    ) -> Result<Self, Problem> {
        let url = Url::parse(base_url).ok().filter(|url| url.scheme().starts_with("http"));
        let url = url.ok_or_else(|| {
            Problem::usage(
                format!("`{base_url}` is not an HTTP address"),
                "write it as http://127.0.0.1:8080/v1",
            )
        })?;
        let client = http::client_for(&url).build().map_err(|error| {
            Problem::model(http::root_cause(&error), "check this machine's CA certificates")
        })?;
        let mut server = Self {
            client,
            base_url: base_url.trim_end_matches('/').to_owned(),
            key,
            flavour: if base_url == Self::OFFICIAL_URL {
                Flavour::Official
            } else {
                Flavour::Other
            },
            native_tools: true,
            capabilities: Capabilities::basic(name, DEFAULT_WINDOW),
        };
        let reported = if server.flavour == Flavour::Other { server.survey().await? } else { None };
        server.capabilities.window =
            window.into_iter().chain(reported).min().unwrap_or(DEFAULT_WINDOW);
        Ok(server)
    }

    /// Recognises llama-server, and returns the window if the server reports one.
    async fn survey(&mut self) -> Result<Option<usize>, Problem> {
        let number = |value: &Value| value.as_u64().map(|number| number as usize);
        let props = self.get(&format!("{}/props", self.base_url.trim_end_matches("/v1"))).await?;
        if let Some(slots) = number(&props["total_slots"]) {
            self.flavour = Flavour::LlamaServer;
            self.native_tools = props["chat_template_caps"]["supports_tools"] != false;
            self.capabilities.width = slots;
            self.capabilities.prefill = true;
            self.capabilities.choices = true;
            self.capabilities.drives_tools = self.native_tools;
            return Ok(number(&props["default_generation_settings"]["n_ctx"]));
        }
        let models = self.get(&format!("{}/models", self.base_url)).await?;
        let mut listed = models["data"].as_array().into_iter().flatten();
        let ours = listed.find(|model| model["id"] == self.capabilities.name);
        Ok(ours.and_then(|model| number(&model["max_model_len"])))
    }

    /// The JSON at `url`, or null where the server has no such route.
    async fn get(&self, url: &str) -> Result<Value, Problem> {
        let response = self.send(self.request(Method::GET, url)).await?;
        Ok(response.json().await.unwrap_or_default())
    }

    fn request(&self, method: Method, url: &str) -> RequestBuilder {
        let request = self.client.request(method, url);
        match &self.key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Problem> {
        request.send().await.map_err(|error| {
            Problem::model(
                format!("cannot reach {}: {}", self.base_url, http::root_cause(&error)),
                "start the server, or correct --base-url",
            )
        })
    }

    /// Explains an error that came as an HTTP status, or inside a stream under 200.
    fn refusal(&self, status: StatusCode, body: &str) -> Problem {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let error = json.get("error").unwrap_or(&json);
        let message = error["message"].as_str().or(error.as_str()).unwrap_or(body).trim();
        // Some servers repeat a rejected key.
        let message =
            self.key.iter().fold(message.to_owned(), |text, key| text.replace(key, "***"));
        let cause = format!("{} answered {status}: {message:.300}", self.base_url);
        let overflow = error["type"] == "exceed_context_size_error"
            || error["code"] == "context_length_exceeded"
            || message.contains("maximum context length");
        if overflow {
            return Problem::task(cause, "shorten the task, or give the server a larger window");
        }
        let hint = match status.as_u16() {
            401 | 403 if self.flavour == Flavour::Official => "set OPENAI_API_KEY to a valid key",
            401 | 403 => "set SMIDGE_API_KEY to the server's key",
            404 => "check the model's name, and that --base-url ends in /v1",
            429 | 503 => "the server is busy or still loading; try again shortly",
            _ => "see the server's log",
        };
        Problem::model(cause, hint)
    }

    fn broken_stream(&self, cause: &str) -> Problem {
        Problem::model(
            format!("the reply from {} broke off: {cause}", self.base_url),
            "check that the server is still running and streams Chat Completions, then try again",
        )
    }
}

#[async_trait]
impl Model for OpenAi {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    async fn sample(&self, request: Request, sink: &Sink) -> Result<(), Problem> {
        let url = format!("{}/chat/completions", self.base_url);
        let post = self.request(Method::POST, &url).json(&body::build(self, &request));
        let response = self.send(post).await?;
        let status = response.status();
        if !status.is_success() {
            return Err(self.refusal(status, &response.text().await.unwrap_or_default()));
        }

        let mut assembler = Assembler::new(&request, sink);
        let mut events = response.bytes_stream().eventsource();
        while let Some(event) = events.next().await {
            let data = event.map_err(|error| self.broken_stream(&http::root_cause(&error)))?.data;
            if data == "[DONE]" {
                break;
            }
            let chunk: Value = serde_json::from_str(&data)
                .map_err(|error| self.broken_stream(&error.to_string()))?;
            if !chunk["error"].is_null() {
                return Err(self.refusal(status, &data));
            }
            assembler.take(&chunk);
        }
        if assembler.is_complete() { Ok(()) } else { Err(self.broken_stream("it has no end")) }
    }
}
