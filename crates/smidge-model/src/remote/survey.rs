//! Finds out what stands behind an address that imitates OpenAI or Anthropic.

use serde_json::{Value, json};
use smidge_protocol::Problem;

use super::chat::batching::Engine;
use super::json::{Lenient, listed};
use super::server::{self, Server};
use super::{Api, Remote, WORKING_WINDOW};
use crate::Capabilities;

/// For a server that takes aliases, or the names of deployments.
const ALLOW_UNLISTED: &str = "SMIDGE_ALLOW_UNLISTED";
const NAMES_OFFERED: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Software {
    LlamaServer {
        slots: usize,
    },
    /// Its imitations cut long prompts without a word, so its own API is used instead.
    Ollama,
    Batching(Engine),
    Other,
}

pub(super) struct Survey {
    pub software: Software,
    pub capabilities: Capabilities,
    native_tools: bool,
}

impl Survey {
    pub(super) async fn of(server: &Server) -> Result<Self, Problem> {
        let name = &server.endpoint.name;
        let (props, models, version, studio) = tokio::try_join!(
            server.survey("/props"),
            server.survey("models"),
            server.survey("/api/version"),
            server.survey("/api/v1/models"),
        )?;
        if props.get("default_generation_settings").is_some() {
            return llama_server(server, props).await;
        }
        let entry = listed(&models["data"], "id", name);
        let fields = ["max_model_len", "context_length", "context_window", "max_input_tokens"];
        let window = fields.iter().find_map(|field| entry[field].size());
        let tagged = |model: &Value| model["id"].text().contains(':');
        let (software, capabilities) = if let Some(engine) = Engine::of(entry) {
            (Software::Batching(engine), server.capabilities(window))
        } else if version["version"].is_string() && models["data"].items().iter().any(tagged) {
            (Software::Ollama, server.capabilities(None))
        } else if window.is_some() {
            (Software::Other, server.capabilities(window))
        } else {
            (Software::Other, lm_studio(server, &studio["models"]).await?)
        };
        // Ollama has other names for a model too, and is asked for it by name.
        let is_in_studio = studio["models"].items().iter().any(|model| model["key"] == *name);
        if software != Software::Ollama && !is_in_studio {
            require_listed(server, &models)?;
        }
        Ok(Self { software, capabilities, native_tools: true })
    }

    /// The model that `api` reaches here.
    pub(super) async fn open(
        self,
        server: Server,
        api: impl Api + 'static,
    ) -> Result<Remote, Problem> {
        if self.software == Software::Ollama {
            return super::ollama::open(server.endpoint).await;
        }
        Ok(Remote::new(server, api, self.capabilities).with_tools(self.native_tools))
    }
}

/// Some servers answer under any name, with whichever model they have.
fn require_listed(server: &Server, models: &Value) -> Result<(), Problem> {
    let name = &server.endpoint.name;
    let ids: Vec<_> = models["data"].items().iter().filter_map(|it| it["id"].as_str()).collect();
    // A list may put a publisher before the name, or leave out a variant after it.
    let plain = |name: &str| {
        let name = name.rsplit('/').next().unwrap_or_default();
        name.split([':', '@']).next().unwrap_or_default().to_lowercase()
    };
    let may_be_it = |id: &&str| id.contains('*') || plain(id) == plain(name);
    let is_whole = !ids.is_empty() && models["has_more"] != true;
    if !is_whole || ids.iter().any(may_be_it) || std::env::var_os(ALLOW_UNLISTED).is_some() {
        return Ok(());
    }
    let more = if ids.len() > NAMES_OFFERED { ", …" } else { "" };
    let offered = ids[..ids.len().min(NAMES_OFFERED)].join(", ");
    Err(Problem::model(
        format!("{} lists no model `{name}`", server.shown()),
        format!("it has {offered}{more}; if it takes other names too, set {ALLOW_UNLISTED}=1"),
    ))
}

async fn llama_server(server: &Server, mut props: Value) -> Result<Survey, Problem> {
    if props["role"] == "router" {
        let name = &server.endpoint.name;
        // It loads the model before it answers.
        let loaded = server::json(server.get(&format!("/props?model={name}"))).await;
        props = loaded.map_err(|failure| server.explain(&failure))?;
    }
    // ik_llama.cpp's server, which still has this key, refuses more than one candidate in a request.
    let slots = props["total_slots"].size().filter(|_| props.get("system_prompt").is_none());
    Ok(Survey {
        software: Software::LlamaServer { slots: slots.unwrap_or(1) },
        capabilities: Capabilities {
            sees: props["modalities"]["vision"] != false,
            ..server.engine_capabilities(props["default_generation_settings"]["n_ctx"].size())
        },
        // A template that knows no tools would drop them without a word.
        native_tools: props["chat_template_caps"]["supports_tools"] != false,
    })
}

/// What LM Studio says of the model, if this is LM Studio. A model that is not loaded is loaded
/// now, since a chat request would load it with a window that we could not know.
async fn lm_studio(server: &Server, models: &Value) -> Result<Capabilities, Problem> {
    let name = &server.endpoint.name;
    let instance = |model: &Value| listed(&model["loaded_instances"], "id", name).clone();
    let is_ours = |model: &&Value| model["key"] == *name || !instance(model).is_null();
    let Some(model) = models.items().iter().find(is_ours) else {
        let before_0_4 = server.survey("/api/v0/models").await?;
        let window = listed(&before_0_4["data"], "id", name)["loaded_context_length"].size();
        return Ok(server.capabilities(window));
    };
    let loaded = |instance: &Value| instance["config"]["context_length"].size();
    let mut window = loaded(&instance(model)).or(loaded(&model["loaded_instances"][0]));
    if window.is_none() && model["type"] != "embedding" {
        let wanted = server.endpoint.window.unwrap_or(WORKING_WINDOW);
        let length = wanted.min(model["max_context_length"].size().unwrap_or(wanted));
        let body = json!({ "model": name, "context_length": length });
        server.ask("/api/v1/models/load", &body).await?;
        window = Some(length);
    }
    let drives_tools = model["capabilities"]["trained_for_tool_use"] != false;
    let sees = model["capabilities"]["vision"] != false;
    Ok(Capabilities { drives_tools, sees, ..server.engine_capabilities(window) })
}
