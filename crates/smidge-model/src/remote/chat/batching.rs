//! vLLM and SGLang, which batch any number of candidates on one cached prompt. They also continue
//! a prefill and enforce a choice.

use serde_json::{Value, json};
use smidge_protocol::Problem;

use crate::remote::json::{self, Lenient};
use crate::remote::server::Server;
use crate::remote::survey::Survey;
use crate::remote::{Api, Embedding, Exchange, Remote};
use crate::{Capabilities, Constraint, Request, dialect};

/// vLLM refuses several candidates at zero, and raises anything else to this.
const LOWEST_BATCH_TEMPERATURE: f32 = 0.01;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::remote) enum Engine {
    Vllm,
    Sglang,
}

impl Engine {
    /// The one that wrote `model`, an entry in its list of models.
    pub(in crate::remote) fn of(model: &Value) -> Option<Self> {
        match model["owned_by"].text() {
            "vllm" => Some(Self::Vllm),
            "sglang" => Some(Self::Sglang),
            _ => None,
        }
    }
}

struct Batching {
    model: String,
    engine: Engine,
}

pub(super) async fn open(
    server: Server,
    mut survey: Survey,
    engine: Engine,
) -> Result<Remote, Problem> {
    let (model, width) = (server.endpoint.name.clone(), super::MOST_CANDIDATES);
    survey.capabilities =
        Capabilities { width, prefill: true, choices: true, ..survey.capabilities };
    survey.open(server, Batching { model, engine }).await
}

impl Api for Batching {
    fn chat(&self, request: &Request) -> Exchange {
        let thinks = super::can_think(request);
        let mut extra = json!({
            "stop": request.stop,
            "chat_template_kwargs": { "enable_thinking": thinks },
            // We hang up before the last frame once no candidate is wanted any more.
            "stream_options": { "include_usage": true, "continuous_usage_stats": true },
        });
        if !thinks {
            extra["max_tokens"] = request.max_tokens.into();
        }
        if request.candidates > 1 {
            let raised = request.temperature.map(|asked| asked.max(LOWEST_BATCH_TEMPERATURE));
            extra["temperature"] = json::temperature(raised, 2.0).into();
        }
        if !request.prefill.is_empty() {
            extra["continue_final_message"] = true.into();
            if self.engine == Engine::Vllm {
                extra["add_generation_prompt"] = false.into();
            }
        }
        if let Constraint::Choice(choices) = &request.constraint {
            match self.engine {
                Engine::Vllm => extra["structured_outputs"] = json!({ "choice": choices }),
                Engine::Sglang => extra["ebnf"] = dialect::choice_grammar(choices).into(),
            }
            extra["tool_choice"] = json!((!request.tools.is_empty()).then_some("none"));
        }
        Exchange { by_token: true, ..super::exchange(&self.model, request, extra) }
    }

    fn embed(&self, texts: &[String]) -> Option<Embedding> {
        Some(super::embedding(&self.model, texts))
    }
}
