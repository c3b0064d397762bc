//! Ollama's native API, the only one through which its window can be set.

use reqwest::Url;
use serde_json::{Value, json};
use smidge_protocol::{Message, Problem, ToolSpec, Usage};

use super::failure::Failure;
use super::json::{self, Lenient};
use super::replies::Replies;
use super::server::{self, Framing, Server};
use super::service::{BEARER, Service};
use super::{Api, Embedding, Exchange, Remote, WORKING_WINDOW, effort, images};
use crate::{Capabilities, Constraint, Endpoint, Finish, Infill, Request, dialect};

const SERVICE: Service = Service {
    name: "ollama",
    official_url: "https://ollama.com",
    key_variables: &["OLLAMA_API_KEY"],
    key_header: BEARER,
    headers: &[],
};

/// Longer than most test runs, so that the model and its cache outlast them.
const KEEP_ALIVE: &str = "30m";

struct Ollama {
    model: String,
    window: usize,
    thinks: bool,
    fills: bool,
}

pub(crate) async fn open(mut endpoint: Endpoint) -> Result<Remote, Problem> {
    endpoint.base_url.get_or_insert_with(crate::ollama::usual_address);
    let server = Server::new(&SERVICE, endpoint)?;
    let model = server.endpoint.name.clone();
    let card = match server::json(server.post("/api/show", &json!({ "model": model }))).await {
        Ok(card) => card,
        Err(failure) if failure.status.is_none() => return Err(server.explain(&failure)),
        Err(failure) if failure.status == Some(404) && failure.message.contains("model") => {
            let hint = format!("run `ollama pull {model}`, or see `ollama list`");
            return Err(Problem { hint, ..server.explain(&failure) });
        }
        Err(_) => Value::Null,
    };
    let (info, can) = (&card["model_info"], &card["capabilities"]);
    let trained = info[format!("{}.context_length", info["general.architecture"].text())].size();
    let cloud = cloud_host(&model, &card);
    let wanted = match server.endpoint.window {
        Some(window) => window,
        None if cloud.is_some() || server.is_official() => trained.unwrap_or(WORKING_WINDOW),
        None => usual_window(&server, &card).await?,
    };
    let window = trained.map_or(wanted, |trained| trained.min(wanted));

    let capabilities = match cloud {
        Some(host) => Capabilities { host: Some(host), ..server.capabilities(Some(window)) },
        None => server.engine_capabilities(Some(window)),
    };
    let api = Ollama { model, window, thinks: can.lists("thinking"), fills: can.lists("insert") };
    Ok(Remote::new(server, api, capabilities)
        .with_tools(can.is_null() || can.lists("tools"))
        // An older Ollama, which lists nothing, may drop an image without a word.
        .with_sight(Some(can.lists("vision"))))
}

/// Where a local Ollama forwards the requests for a model that it does not hold.
pub(crate) fn cloud_host(model: &str, card: &Value) -> Option<String> {
    let named = Url::parse(card["remote_host"].text()).ok();
    let tagged = model
        .to_lowercase()
        .rsplit_once(':')
        .is_some_and(|(_, tag)| tag == "cloud" || tag.ends_with("-cloud"));
    named.and_then(|url| url.host_str().map(Into::into)).or(tagged.then(|| "ollama.com".into()))
}

/// The window that the model's Modelfile sets, or a larger one that it is already loaded with.
async fn usual_window(server: &Server, card: &Value) -> Result<usize, Problem> {
    let mut parameters = card["parameters"].text().lines();
    let set = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    let name = &server.endpoint.name;
    let running = server.survey("/api/ps").await?;
    let is_ours =
        |model: &&Value| model["name"] == *name || model["name"] == format!("{name}:latest");
    let loaded = running["models"].items().iter().find(is_ours);
    Ok(set.unwrap_or(WORKING_WINDOW).max(loaded.map_or(0, |model| model["context_length"].count())))
}

impl Ollama {
    /// Every request has the same `num_ctx` and `shift`, since a change reloads the model.
    fn exchange(&self, route: &str, mut body: Value, mut options: Value) -> Exchange {
        options["num_ctx"] = self.window.into();
        body["options"] = json::without_blanks(options);
        body["model"] = self.model.as_str().into();
        body["keep_alive"] = KEEP_ALIVE.into();
        body["stream"] = true.into();
        // An error, in place of a prompt with its start cut off.
        (body["truncate"], body["shift"]) = (false.into(), false.into());
        Exchange { framing: Framing::Lines, by_token: true, ..Exchange::new(route, body, read) }
    }
}

impl Api for Ollama {
    fn chat(&self, request: &Request) -> Exchange {
        let is_choice = matches!(request.constraint, Constraint::Choice(_));
        let thinking = if self.thinks && !is_choice { request.thinking_tokens } else { 0 };
        // gpt-oss takes only a level, and cannot be told not to think.
        let by_level = self.model.contains("gpt-oss");
        let think = if by_level { json!(effort(thinking)) } else { json!(thinking > 0) };
        let mut messages: Vec<_> = request.messages.iter().map(message).collect();
        if let (Some(image), Some(first)) = (&request.image, images::first_of_user(&mut messages)) {
            first["images"] = json!([images::base64(image)]);
        }
        let body = json!({
            "tools": request.tools.iter().map(ToolSpec::as_function).collect::<Value>(),
            "messages": messages,
            "think": self.thinks.then_some(think),
        });
        // A `stop` option would replace the model's own stops, so ours are applied on arrival.
        let options = json!({
            "num_predict": request.max_tokens + thinking,
            "temperature": json::temperature(request.temperature, 2.0),
        });
        self.exchange("/api/chat", body, options)
    }

    fn infill(&self, infill: &Infill) -> Option<Exchange> {
        // An empty prompt only loads the model, and an empty suffix makes it a chat.
        let or_newline = |text: &str| if text.is_empty() { "\n" } else { text }.to_owned();
        let mut body = json!({ "prompt": or_newline(&infill.prefix) });
        if self.fills {
            body["suffix"] = or_newline(&infill.suffix).into();
        } else {
            body["raw"] = true.into();
        }
        let options = json!({ "num_predict": infill.max_tokens, "temperature": 0 });
        Some(self.exchange("/api/generate", body, options))
    }

    fn embed(&self, texts: &[String]) -> Option<Embedding> {
        Some(Embedding {
            route: "/api/embed".into(),
            body: json!({
                "model": self.model,
                "input": texts,
                "truncate": false,
                "options": { "num_ctx": self.window },
            }),
            vectors: |answer| answer["embeddings"].items().iter().collect(),
        })
    }
}

fn message(message: &Message) -> Value {
    let mut written = dialect::chat_message(message, Value::clone);
    match message {
        Message::Tool { tool, .. } => written["tool_name"] = tool.as_str().into(),
        Message::Assistant(reply) if !reply.thinking.is_empty() => {
            written["thinking"] = reply.thinking.as_str().into();
        }
        _ => {}
    }
    written
}

fn read(line: &Value, replies: &mut Replies) -> Result<(), Failure> {
    let message = &line["message"];
    replies.thinking(0, message["thinking"].text());
    replies.text(0, message["content"].as_str().unwrap_or(line["response"].text()));
    for call in message["tool_calls"].items() {
        let function = &call["function"];
        replies.whole_call(call["id"].text(), function["name"].text(), &function["arguments"]);
    }
    if line["done"] == true {
        replies.usage(Usage {
            prompt_tokens: line["prompt_eval_count"].count(),
            output_tokens: line["eval_count"].count(),
            ..Usage::default()
        });
        replies.conclude(if line["done_reason"] == "length" {
            Finish::Length
        } else {
            Finish::Stop
        });
    }
    Ok(())
}
