//! llama.cpp's server, which also continues a prefill, enforces a grammar and forks candidates.

use serde_json::{Value, json};
use smidge_protocol::{Problem, Usage};

use super::stream;
use crate::remote::failure::Failure;
use crate::remote::json::Lenient;
use crate::remote::replies::Replies;
use crate::remote::server::{self, Server};
use crate::remote::survey::Survey;
use crate::remote::{Api, Embedding, Exchange, Remote};
use crate::{Capabilities, Constraint, Finish, Infill, Request, dialect};

struct LlamaServer {
    model: String,
    /// The model has tokens for filling in the middle.
    fills: bool,
}

pub(super) async fn open(
    server: Server,
    mut survey: Survey,
    slots: usize,
) -> Result<Remote, Problem> {
    let model = server.endpoint.name.clone();
    // Without any input this is refused at no cost: with 501 if the model has no such tokens.
    let probe = server::json(server.post("/infill", &json!({ "model": model }))).await;
    let fills = probe.err().is_none_or(|failure| !matches!(failure.status, Some(404 | 501)));
    survey.capabilities = Capabilities {
        width: slots.min(super::MOST_CANDIDATES),
        prefill: true,
        choices: true,
        ..survey.capabilities
    };
    survey.open(server, LlamaServer { model, fills }).await
}

impl Api for LlamaServer {
    fn chat(&self, request: &Request) -> Exchange {
        let mut extra = json!({ "return_progress": true, "stop": request.stop });
        if super::can_think(request) {
            extra["reasoning_budget_tokens"] = request.thinking_tokens.into();
        } else {
            extra["max_tokens"] = request.max_tokens.into();
            extra["chat_template_kwargs"] = json!({ "enable_thinking": false });
        }
        if let Constraint::Choice(choices) = &request.constraint {
            extra["grammar"] = dialect::choice_grammar(choices).into();
            extra["tool_choice"] = json!((!request.tools.is_empty()).then_some("none"));
        }
        Exchange { by_token: true, ..super::exchange(&self.model, request, extra) }
    }

    fn infill(&self, infill: &Infill) -> Option<Exchange> {
        let (route, mut body) = if self.fills {
            ("/infill", json!({ "input_prefix": infill.prefix, "input_suffix": infill.suffix }))
        } else if infill.prefix.is_empty() {
            return None;
        } else {
            ("/completion", json!({ "prompt": infill.prefix }))
        };
        let common = json!({
            "model": self.model,
            "n_predict": infill.max_tokens,
            "temperature": 0,
            "stream": true,
            "return_progress": true,
        });
        super::overlay(&mut body, &common);
        Some(Exchange { by_token: true, ..Exchange::new(route, body, read_completion) })
    }

    fn embed(&self, texts: &[String]) -> Option<Embedding> {
        Some(super::embedding(&self.model, texts))
    }

    fn tokenizer_route(&self) -> Option<&'static str> {
        Some("/tokenize")
    }
}

fn read_completion(chunk: &Value, replies: &mut Replies) -> Result<(), Failure> {
    stream::read_progress(chunk, replies);
    replies.text(0, chunk["content"].text());
    if chunk["stop"] == true {
        replies.usage(Usage::output(chunk["timings"]["predicted_n"].count()));
        replies
            .finish(0, if chunk["stop_type"] == "limit" { Finish::Length } else { Finish::Stop });
    }
    Ok(())
}
