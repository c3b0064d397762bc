//! The `openai` provider: OpenAI itself, and any server that imitates it.

use serde_json::{Value, json};
use smidge_protocol::Problem;

use super::{batching, llama_server};
use crate::remote::openai::{self, Family};
use crate::remote::server::Server;
use crate::remote::survey::{Software, Survey};
use crate::remote::{Api, Embedding, Exchange, Remote, effort};
use crate::{Endpoint, Request};

enum Flavour {
    OpenAi { reasons: bool },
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
    let survey = Survey::of(&server).await?;
    match survey.software {
        Software::LlamaServer { slots } => llama_server::open(server, survey, slots).await,
        Software::Batching(engine) => batching::open(server, survey, engine).await,
        Software::Ollama | Software::Other => {
            survey.open(server, Compatible { model, flavour: Flavour::Other }).await
        }
    }
}

impl Api for Compatible {
    fn chat(&self, request: &Request) -> Exchange {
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
            Flavour::Other => Value::Null,
        };
        super::exchange(&self.model, request, extra)
    }

    fn embed(&self, texts: &[String]) -> Option<Embedding> {
        Some(super::embedding(&self.model, texts))
    }
}
