//! A model that follows a script, for testing everything around the model.

mod reading;

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;
use smidge_protocol::{Problem, Reply, SideQuestion, ToolCall, Usage};

use crate::{
    Capabilities, Constraint, Delta, Finish, Model, Request, Sink, Speed, Speedometer,
    estimate_tokens,
};

const FORMAT: &str = r#"give one JSON reply a line: "text", or {"text": "...", "calls": [{"tool": "read", "args": {"path": "a.py"}}]}"#;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Step {
    text: String,
    thinking: String,
    calls: Vec<ToolCall>,
    finish: Finish,
    delay_ms: u64,
    /// Answers to side questions, by their names. A step with any is no reply.
    side: BTreeMap<String, String>,
}

/// Gives each candidate the script's next reply, and empty replies once the script is used up.
pub struct Mock {
    capabilities: Capabilities,
    steps: Mutex<VecDeque<Step>>,
    side_answers: Mutex<Vec<(String, String)>>,
    requests: Mutex<Vec<Request>>,
}

impl Mock {
    /// `replies` are strings, or objects with `text`, `thinking`, `calls`, `finish` and `delay_ms`.
    /// One such as `{"side": {"kind": "question"}}` answers a [side question](SideQuestion) instead.
    pub fn new(replies: impl IntoIterator<Item = Value>) -> Result<Self, Problem> {
        let step = |(index, reply): (usize, Value)| match reply {
            Value::String(text) => Ok(Step { text, ..Step::default() }),
            other => serde_json::from_value(other).map_err(|error| {
                Problem::usage(format!("reply {} of the mock script: {error}", index + 1), FORMAT)
            }),
        };
        let steps: Vec<_> = replies.into_iter().enumerate().map(step).collect::<Result<_, _>>()?;
        let (steps, asides): (Vec<_>, Vec<_>) =
            steps.into_iter().partition(|it| it.side.is_empty());
        Ok(Self {
            capabilities: Capabilities { sees: true, ..Capabilities::basic("mock", 8192) },
            steps: Mutex::new(steps.into()),
            side_answers: Mutex::new(asides.into_iter().flat_map(|it| it.side).collect()),
            requests: Mutex::default(),
        })
    }

    /// Reads a script: a series of JSON replies, or one array of them. The model is named for it.
    pub fn from_file(path: &Path) -> Result<Self, Problem> {
        let shown = path.display();
        let script = std::fs::read_to_string(path).map_err(|error| {
            Problem::model(format!("cannot read {shown}: {error}"), "check the path after `mock:`")
        })?;
        let mut replies = Vec::new();
        for value in
            serde_json::Deserializer::from_str(script.trim_start_matches('\u{feff}')).into_iter()
        {
            match value.map_err(|error| Problem::usage(format!("{shown}: {error}"), FORMAT))? {
                Value::Array(many) => replies.extend(many),
                one => replies.push(one),
            }
        }
        let mut mock = Self::new(replies)?;
        mock.capabilities.name = format!("mock:{}", path.file_name().unwrap_or_default().display());
        Ok(mock)
    }

    pub fn with_window(mut self, window: usize) -> Self {
        self.capabilities.window = window;
        self
    }

    /// Makes it count as that fast. It still answers at once.
    pub fn with_speed(mut self, speed: Speed) -> Self {
        self.capabilities.speed = Speedometer::guessing(speed);
        self
    }

    /// The script's next answer to `question`, or else a guess.
    fn side_answer(&self, question: &SideQuestion, constraint: &Constraint) -> String {
        let choices = if let Constraint::Choice(choices) = constraint { &choices[..] } else { &[] };
        let mut stated = self.side_answers.lock().unwrap();
        if let Some(at) = stated.iter().position(|(name, _)| *name == question.name) {
            return stated.remove(at).1;
        }
        // A script may also give the kind as a bare reply.
        let kinds = ["question", "change", "command", "greeting"];
        let is_kind = |step: &mut Step| question.name == "kind" && kinds.contains(&&*step.text);
        match self.steps.lock().unwrap().pop_front_if(is_kind) {
            Some(step) => step.text,
            None => reading::guess(&question.name, &question.words, choices),
        }
    }

    /// Everything that it has been asked so far, apart from side questions.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

#[async_trait]
impl Model for Mock {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    async fn sample(&self, request: Request, sink: &Sink) -> Result<(), Problem> {
        if let Some(question) = &request.side {
            let text = match self.side_answer(question, &request.constraint) {
                kind if question.name == "kind" => reading::label(&kind).to_owned(),
                answer => answer,
            };
            let reply = Reply { text, ..Reply::default() };
            sink.send(Delta::Done { candidate: 0, reply, finish: Finish::Stop });
            return Ok(());
        }
        let prompt_tokens = estimate_tokens(&serde_json::json!(request.messages).to_string());
        self.requests.lock().unwrap().push(request);
        let step = self.steps.lock().unwrap().pop_front().unwrap_or_default();
        let Step { text, thinking, calls, finish, delay_ms, .. } = step;
        if delay_ms > 0 {
            tokio::time::sleep(Duration::from_millis(delay_ms)).await;
        }
        sink.send(Delta::Usage(Usage { prompt_tokens, ..Usage::output(estimate_tokens(&text)) }));
        if !thinking.is_empty() {
            sink.send(Delta::Thinking(thinking.clone()));
        }
        if !text.is_empty() {
            sink.send(Delta::Text { candidate: 0, text: text.clone() });
        }
        let reply = Reply { text, thinking, calls, native: None };
        sink.send(Delta::Done { candidate: 0, reply, finish });
        Ok(())
    }
}
