//! The `openai` provider: OpenAI itself, and any server that imitates it.

use serde_json::{Value, json};
use smidge_protocol::Problem;

use super::{batching, llama_server};
use crate::remote::openai::{self, Family};
use crate::remote::server::Server;
use crate::remote::survey::{Software, Survey};
use crate::remote::{Api, Embedding, Exchange, Remote, responses};
use crate::{Endpoint, Request};

struct Compatible {
    model: String,
    is_official: bool,
}

pub(crate) async fn open(endpoint: Endpoint) -> Result<Remote, Problem> {
    let server = Server::new(&openai::SERVICE, endpoint.clone())?;
    let model = server.endpoint.name.clone();
    if server.is_official() {
        let family = Family::of(&model);
        // Chat Completions refuses tools to a model that reasons.
        return match family.reasons {
            true => responses::open(endpoint).await,
            false => Ok(family.open(server, Compatible { model, is_official: true })),
        };
    }
    let survey = Survey::of(&server).await?;
    match survey.software {
        Software::LlamaServer { slots } => llama_server::open(server, survey, slots).await,
        Software::Batching(engine) => batching::open(server, survey, engine).await,
        Software::Ollama | Software::Other => {
            survey.open(server, Compatible { model, is_official: false }).await
        }
    }
}

impl Api for Compatible {
    fn chat(&self, request: &Request) -> Exchange {
        let extra = match self.is_official {
            true => json!({
                "max_tokens": null,
                "max_completion_tokens": openai::budget(request, false),
                "prompt_cache_key": openai::cache_key(request),
            }),
            false => Value::Null,
        };
        super::exchange(&self.model, request, extra)
    }

    fn embed(&self, texts: &[String]) -> Option<Embedding> {
        Some(super::embedding(&self.model, texts))
    }
}
