//! The `openai` provider: OpenAI itself, and any server that imitates it.

use serde_json::{Value, json};
use smidge_protocol::Problem;

use super::llama_server;
use crate::remote::openai::{self, Family};
use crate::remote::server::Server;
use crate::remote::survey::{Software, Survey};
use crate::remote::{Api, Embedding, Exchange, Remote, effort};
use crate::{Endpoint, Request};

/// vLLM batches any number of candidates; this many keep a search's rounds short.
const VLLM_WIDTH: usize = 8;

enum Flavour {
    OpenAi { reasons: bool },
    Vllm,
    Other,
}

struct Compatible {
    model: String,
    flavour: Flavour,
}

pub(crate) async fn open(endpoint: Endpoint) -> Result<Remote, Problem> {
    let server = Server::new(&openai::SERVICE, endpoint)?;
    let model = server.endpoint.name.clone();
    if server.is_official() {
        let family = Family::of(&model);
        let flavour = Flavour::OpenAi { reasons: family.reasons };
        return Ok(family.open(server, Compatible { model, flavour }));
    }
    let mut survey = Survey::of(&server).await?;
    let flavour = match survey.software {
        Software::LlamaServer { slots } => return llama_server::open(server, survey, slots).await,
        Software::Vllm => {
            survey.capabilities.width = VLLM_WIDTH;
            Flavour::Vllm
        }
        Software::Ollama | Software::Other => Flavour::Other,
    };
    survey.open(server, Compatible { model, flavour }).await
}

impl Api for Compatible {
    fn chat(&self, request: &Request) -> Exchange {
        let thinks = request.thinking_tokens > 0;
        let extra = match self.flavour {
            Flavour::OpenAi { reasons } => {
                let mut extra = json!({
                    "max_tokens": null,
                    "max_completion_tokens": openai::budget(request, reasons),
                    "prompt_cache_key": openai::cache_key(request),
                });
                if reasons {
                    extra["reasoning_effort"] = effort(request.thinking_tokens).into();
                    (extra["temperature"], extra["stop"]) = (Value::Null, Value::Null);
                }
                extra
            }
            Flavour::Vllm => json!({ "chat_template_kwargs": { "enable_thinking": thinks } }),
            Flavour::Other => Value::Null,
        };
        let by_token = matches!(self.flavour, Flavour::Vllm);
        Exchange { by_token, ..super::exchange(&self.model, request, extra) }
    }

    fn embed(&self, texts: &[String]) -> Option<Embedding> {
        Some(super::embedding(&self.model, texts))
    }
}
