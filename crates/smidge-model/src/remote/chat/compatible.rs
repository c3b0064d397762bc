//! The `openai` provider: OpenAI itself, and any server that imitates it.

use serde_json::{Value, json};
use smidge_protocol::Problem;

use super::{listed, llama_server};
use crate::remote::json::Lenient;
use crate::remote::server::Server;
use crate::remote::{Api, Embedding, Exchange, Remote, effort, openai};
use crate::{Capabilities, Endpoint, Request};

/// vLLM batches any number of candidates; this many keep a search's rounds short.
const VLLM_WIDTH: usize = 8;
/// The window that LM Studio is asked to load a model with, unless the user names one.
const LM_STUDIO_WINDOW: usize = 16_384;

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
        let family = openai::Family::of(&model);
        let capabilities = server.capabilities(family.window(&server));
        let api = Compatible { model, flavour: Flavour::OpenAi { reasons: family.reasons } };
        return Ok(Remote::new(server, api, capabilities).with_output_cap(family.output_cap));
    }

    let props = server.survey("/props").await?;
    let models = server.survey("models").await?;
    if props.get("default_generation_settings").is_some() {
        return llama_server::open(server, props, &models["data"]).await;
    }
    let entry = listed(&models["data"], "id", &model);
    let fields = ["max_model_len", "context_length", "context_window", "max_context_length"];
    let mut capabilities = server.capabilities(fields.iter().find_map(|field| entry[field].size()));
    let mut flavour = Flavour::Other;
    if entry["owned_by"] == "vllm" {
        (flavour, capabilities.width) = (Flavour::Vllm, VLLM_WIDTH);
    } else if let Some(found) = lm_studio(&server).await? {
        capabilities = found;
    }
    Ok(Remote::new(server, Compatible { model, flavour }, capabilities))
}

/// What LM Studio says of the model. One that is not loaded is loaded now, since a chat request
/// would load it with a window that we could not know.
async fn lm_studio(server: &Server) -> Result<Option<Capabilities>, Problem> {
    let name = &server.endpoint.name;
    let models = server.survey("/api/v1/models").await?;
    let instance = |model: &Value| listed(&model["loaded_instances"], "id", name).clone();
    let mut all = models["models"].items().iter();
    let Some(model) = all.find(|model| model["key"] == *name || !instance(model).is_null()) else {
        let models = server.survey("/api/v0/models").await?;
        let window = listed(&models["data"], "id", name)["loaded_context_length"].size();
        return Ok(window.map(|window| server.capabilities(Some(window))));
    };
    let loaded = [&instance(model), &model["loaded_instances"][0]]
        .map(|instance| instance["config"]["context_length"].size());
    let mut window = loaded[0].or(loaded[1]);
    if window.is_none() && model["type"] != "embedding" {
        let wanted = server.endpoint.window.unwrap_or(LM_STUDIO_WINDOW);
        let length = wanted.min(model["max_context_length"].size().unwrap_or(wanted));
        let body = json!({ "model": name, "context_length": length });
        server.ask("/api/v1/models/load", &body).await?;
        window = Some(length);
    }
    let drives_tools = model["capabilities"]["trained_for_tool_use"] != false;
    Ok(Some(Capabilities { drives_tools, ..server.capabilities(window) }))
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
