//! Opens a provider and collects what it says.

use std::sync::Arc;

use futures_util::StreamExt;
use serde_json::json;
use smidge_model::{Delta, Endpoint, Finish, Infill, Model, Providers, Request, Samples};
use smidge_protocol::{Message, Problem, Reply, ToolSpec, Usage};

pub(crate) fn endpoint(name: &str, base_url: &str) -> Endpoint {
    Endpoint { base_url: Some(base_url.into()), ..Endpoint::new(name) }
}

pub(crate) async fn open(provider: &str, endpoint: Endpoint) -> Arc<dyn Model> {
    Providers::builtin().open(provider, endpoint).await.unwrap()
}

pub(crate) fn ask(question: &str) -> Request {
    Request::new(vec![Message::system("Be brief."), Message::user(question)])
}

pub(crate) fn with_tools(request: Request) -> Request {
    let parameters = json!({
        "type": "object",
        "properties": { "path": { "type": "string" } },
        "required": ["path"],
    });
    let read = ToolSpec { name: "read".into(), description: "Reads a file.".into(), parameters };
    Request { tools: vec![read], ..request }
}

#[derive(Debug, Default)]
pub(crate) struct Run {
    pub deltas: Vec<Delta>,
    /// The text that a caller would show at the end.
    pub streamed: String,
    pub replies: Vec<(Reply, Finish)>,
    pub usage: Usage,
    pub notices: Vec<String>,
    pub problem: Option<Problem>,
}

impl Run {
    pub(crate) async fn of(model: &Arc<dyn Model>, request: Request) -> Self {
        Self::collect(Samples::start(model, request)).await
    }

    pub(crate) async fn infill(model: &Arc<dyn Model>, prefix: &str, suffix: &str) -> Self {
        let infill = Infill { prefix: prefix.into(), suffix: suffix.into(), max_tokens: 8 };
        Self::collect(Samples::infill(model, infill)).await
    }

    pub(crate) async fn collect(mut samples: Samples) -> Self {
        let mut run = Self::default();
        while let Some(delta) = samples.next().await {
            match delta.clone() {
                Ok(Delta::Text { text, .. }) => run.streamed.push_str(&text),
                Ok(Delta::Restarted) => run.streamed.clear(),
                Ok(Delta::Done { reply, finish, .. }) => run.replies.push((reply, finish)),
                Ok(Delta::Usage(usage)) => run.usage += usage,
                Ok(Delta::Notice(notice)) => run.notices.push(notice),
                Ok(_) => {}
                Err(problem) => run.problem = Some(problem),
            }
            run.deltas.extend(delta);
        }
        run
    }

    #[track_caller]
    pub(crate) fn reply(&self) -> &Reply {
        assert_eq!((self.replies.len(), &self.problem), (1, &None), "{self:?}");
        &self.replies[0].0
    }

    #[track_caller]
    pub(crate) fn problem(&self) -> &Problem {
        assert_eq!(self.replies, [], "a failed request has no reply");
        self.problem.as_ref().expect("a problem")
    }
}
