//! Mistral, which refuses any field that it does not know.

use serde_json::json;
use smidge_protocol::Problem;

use super::stream;
use crate::remote::json::{self, Lenient};
use crate::remote::server::Server;
use crate::remote::service::{BEARER, Service};
use crate::remote::{Api, Embedding, Exchange, Remote, openai};
use crate::{Endpoint, Infill, Request};

const SERVICE: Service = Service {
    name: "mistral",
    official_url: "https://api.mistral.ai/v1",
    key_variables: &["MISTRAL_API_KEY"],
    key_header: BEARER,
    headers: &[],
};

struct Mistral {
    model: String,
    fills: bool,
    reasons: bool,
}

pub(crate) async fn open(endpoint: Endpoint) -> Result<Remote, Problem> {
    let server = Server::new(&SERVICE, endpoint)?;
    let model = server.endpoint.name.clone();
    let card = server.survey(&format!("models/{model}")).await?;
    let can = &card["capabilities"];
    let fills = can["completion_fim"].as_bool().unwrap_or(model.starts_with("codestral"));
    let api = Mistral { model, fills, reasons: can["reasoning"] == true };
    let capabilities = server.capabilities(card["max_context_length"].size());
    Ok(Remote::new(server, api, capabilities)
        .with_tools(can["function_calling"] != false)
        .taking_turns()
        .with_sight(can["vision"].as_bool()))
}

impl Api for Mistral {
    fn chat(&self, request: &Request) -> Exchange {
        let extra = json!({
            "stream_options": null,
            "temperature": json::temperature(request.temperature, 1.5),
            "prompt_cache_key": openai::cache_key(request),
            "reasoning_effort": (self.reasons && request.thinking_tokens > 0).then_some("high"),
        });
        super::exchange(&self.model, request, extra)
    }

    fn infill(&self, infill: &Infill) -> Option<Exchange> {
        let body = json!({
            "model": self.model,
            "prompt": infill.prefix,
            "suffix": infill.suffix,
            "max_tokens": infill.max_tokens,
            "temperature": 0,
            "stream": true,
        });
        self.fills.then(|| Exchange::new("fim/completions", body, stream::read))
    }

    fn embed(&self, texts: &[String]) -> Option<Embedding> {
        Some(super::embedding(&self.model, texts))
    }

    fn id_rule(&self) -> fn(&str) -> bool {
        |id| id.len() == 9 && id.chars().all(|letter| letter.is_ascii_alphanumeric())
    }
}
