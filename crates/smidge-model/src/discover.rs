//! Notices model servers that are running on this machine.

use std::fmt;
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Url;
use serde_json::Value;

use crate::remote::json::Lenient;
use crate::remote::ollama::cloud_host;
use crate::{http, ollama};

/// A server on this machine that takes longer is not worth holding up the start for.
const PATIENCE: Duration = Duration::from_millis(400);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LocalServer {
    Ollama,
    LlamaServer,
    LmStudio,
}

impl fmt::Display for LocalServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ollama => "Ollama",
            Self::LlamaServer => "llama-server",
            Self::LmStudio => "LM Studio",
        })
    }
}

/// A chat model that a server runs on this machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Found {
    pub server: LocalServer,
    /// As for `--model`.
    pub model: String,
    pub base_url: String,
}

/// The models of the servers on their usual ports. Ollama's cloud models are left out.
pub async fn discover() -> Vec<Found> {
    let ollama = ollama::usual_address();
    let usual = [
        (LocalServer::Ollama, ollama.as_str()),
        (LocalServer::LlamaServer, "http://127.0.0.1:9931"),
        (LocalServer::LlamaServer, "http://127.0.0.1:8080"),
        (LocalServer::LmStudio, "http://127.0.0.1:1234"),
    ];
    discover_at(&usual, PATIENCE).await
}

/// Asks each address, all at once, whether that server is there. Only loopback addresses are asked.
pub async fn discover_at(addresses: &[(LocalServer, &str)], patience: Duration) -> Vec<Found> {
    let asked = addresses.iter().map(|&(server, address)| models_at(server, address, patience));
    join_all(asked).await.into_iter().flatten().flatten().collect()
}

async fn models_at(server: LocalServer, address: &str, patience: Duration) -> Option<Vec<Found>> {
    let url = Url::parse(address).ok().filter(http::is_loopback)?;
    let client = http::client_within(&url).build().ok()?;
    let address = address.trim_end_matches('/');
    let (route, list, name, provider, version) = match server {
        LocalServer::Ollama => ("api/tags", "models", "name", "ollama", ""),
        LocalServer::LlamaServer => ("v1/models", "data", "id", "openai", "/v1"),
        LocalServer::LmStudio => ("api/v0/models", "data", "id", "openai", "/v1"),
    };
    let response = client.get(format!("{address}/{route}")).timeout(patience).send().await.ok()?;
    let answer: Value = response.json().await.ok()?;
    let offered = |model: &&Value| match server {
        LocalServer::Ollama => {
            let (name, family) = (model["name"].text(), model["details"]["family"].text());
            cloud_host(name, model).is_none()
                && !name.contains("embed")
                && !family.ends_with("bert")
        }
        // Port 8080 has many other tenants.
        LocalServer::LlamaServer => model["owned_by"] == "llamacpp",
        LocalServer::LmStudio => matches!(model["type"].text(), "llm" | "vlm"),
    };
    let found = |model: &Value| {
        let name = model[name].as_str().filter(|name| !name.contains(char::is_control))?;
        Some(Found {
            server,
            model: format!("{provider}:{name}"),
            base_url: format!("{address}{version}"),
        })
    };
    Some(answer[list].items().iter().filter(offered).filter_map(found).collect())
}
