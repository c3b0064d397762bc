//! A loopback HTTP server that answers from a script and records what it is asked.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use smidge_model::{Endpoint, Model};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::run;

pub(crate) const KEY: &str = "key-for-the-test";

#[derive(Clone, Default)]
pub(crate) struct Answer {
    status: u16,
    headers: String,
    pub body: String,
    delay: Duration,
    stays_open: bool,
}

impl Answer {
    pub(crate) fn new(status: u16, content_type: &str, body: impl ToString) -> Self {
        Self { status, body: body.to_string(), ..Self::default() }
            .header("content-type", content_type)
    }

    pub(crate) fn json(status: u16, body: Value) -> Self {
        Self::new(status, "application/json", body)
    }

    pub(crate) fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({ "error": { "message": message } }))
    }

    /// A string among the frames is sent without its quotes.
    pub(crate) fn events(frames: &Value) -> Self {
        let event = |frame: &Value| match frame {
            Value::String(raw) => format!("data: {raw}\n\n"),
            _ => format!(": still here\r\n\r\ndata: {frame}\r\n\r\n"),
        };
        Self::new(
            200,
            "text/event-stream",
            frames.as_array().unwrap().iter().map(event).collect::<String>(),
        )
    }

    pub(crate) fn lines(frames: &Value) -> Self {
        let lines = frames.as_array().unwrap().iter().map(|frame| format!("{frame}\n"));
        Self::new(200, "application/x-ndjson", lines.collect::<String>())
    }

    /// A chat completion made of these deltas.
    pub(crate) fn deltas(deltas: &[Value], finish: &str, usage: Value) -> Self {
        let chunks = deltas.iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
        let end = json!({ "choices": [{ "delta": {}, "finish_reason": finish }] });
        let last = [end, json!({ "choices": [], "usage": usage }), json!("[DONE]")];
        Self::events(&chunks.chain(last).collect())
    }

    pub(crate) fn says(text: &str) -> Self {
        Self::deltas(&[json!({ "content": text })], "stop", Value::Null)
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub(crate) fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// It then falls silent, until the client hangs up.
    pub(crate) fn stalling(self) -> Self {
        Self { stays_open: true, ..self }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Asked {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

#[derive(Default)]
struct State {
    cards: HashMap<String, Value>,
    answers: VecDeque<Answer>,
    posts: Vec<Asked>,
}

pub(crate) struct Scripted {
    pub url: String,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

impl Scripted {
    /// `cards` maps paths to what is always answered there. Any other POST gets the next answer.
    pub(crate) async fn start(cards: Value, answers: impl IntoIterator<Item = Answer>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            cards: serde_json::from_value(cards).unwrap(),
            answers: answers.into_iter().collect(),
            posts: Vec::new(),
        }));
        let shared = Arc::clone(&state);
        let task = tokio::spawn(async move {
            loop {
                tokio::spawn(serve(listener.accept().await.unwrap().0, Arc::clone(&shared)));
            }
        });
        Self { url, state, task }
    }

    /// A plain Chat Completions server, and the model on it.
    pub(crate) async fn chat(answers: impl IntoIterator<Item = Answer>) -> (Self, Arc<dyn Model>) {
        let server = Self::start(json!({}), answers).await;
        let model = server.open("openai").await;
        (server, model)
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        Endpoint { key: Some(KEY.into()), retries: 2, ..run::endpoint("m", &self.url) }
    }

    pub(crate) async fn open(&self, provider: &str) -> Arc<dyn Model> {
        run::open(provider, self.endpoint()).await
    }

    /// The requests that took an answer from the script.
    pub(crate) fn posts(&self) -> Vec<Asked> {
        self.state.lock().unwrap().posts.clone()
    }

    pub(crate) fn bodies(&self) -> Vec<Value> {
        self.posts().into_iter().map(|asked| asked.body).collect()
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(stream: TcpStream, state: Arc<Mutex<State>>) -> Option<()> {
    let mut lines = BufReader::new(stream).lines();
    let first = lines.next_line().await.ok()??;
    let mut headers = HashMap::new();
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
        headers.insert(name.to_lowercase(), value.to_owned());
    }
    let mut stream = lines.into_inner();
    let mut body = vec![0; headers.get("content-length").map_or(0, |size| size.parse().unwrap())];
    stream.read_exact(&mut body).await.ok()?;

    let path = first.split(' ').nth(1)?.to_owned();
    let answer = {
        let mut state = state.lock().unwrap();
        if let Some(card) = state.cards.get(&path) {
            Answer::json(200, card.clone())
        } else if first.starts_with("GET") {
            Answer::error(404, "no such route")
        } else {
            state.posts.push(Asked { path, headers, body: serde_json::from_slice(&body).unwrap() });
            state.answers.pop_front().unwrap_or(Answer::error(400, "the script is used up"))
        }
    };
    tokio::time::sleep(answer.delay).await;
    let Answer { status, headers, body, .. } = &answer;
    let response = format!("HTTP/1.1 {status} -\r\nconnection: close\r\n{headers}\r\n{body}");
    stream.write_all(response.as_bytes()).await.ok()?;
    if answer.stays_open {
        stream.read_u8().await.ok()?;
    }
    Some(())
}
