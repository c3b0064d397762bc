//! The real llama-server and Ollama, with SmolLM2-135M.
//!
//! `SMIDGE_TEST_MODEL` is its GGUF file, and `SMIDGE_TEST_SERVERS` a folder with both programs.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::Value;
use smidge_model::{
    Constraint, Delta, Endpoint, Finish, LocalServer, Model, Providers, Request, Samples,
    discover_at, http, ollama,
};
use smidge_protocol::{Fault, Message, Reply, ToolCall};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::sync::{Mutex, MutexGuard};

use crate::apis::answered;
use crate::run::{Run, ask, endpoint, open, with_tools};

const PATIENCE: Duration = Duration::from_secs(120);
const WINDOW: usize = 1024;
/// Two servers at once would fight over the cores.
static TURN: Mutex<()> = Mutex::const_new(());

struct Live {
    model: PathBuf,
    programs: PathBuf,
    home: TempDir,
    port: u16,
    server: Option<Child>,
    _turn: MutexGuard<'static, ()>,
}

impl Live {
    async fn new() -> Option<Self> {
        let model = crate::needs::variable("SMIDGE_TEST_MODEL")?;
        let programs = crate::needs::variable("SMIDGE_TEST_SERVERS")?;
        Some(Self {
            _turn: TURN.lock().await,
            model: model.into(),
            programs: programs.into(),
            home: TempDir::new().unwrap(),
            port: TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
            server: None,
        })
    }

    async fn llama_server(options: &[&str]) -> Option<Self> {
        let mut live = Self::new().await?;
        let mut command = live.command("llama-server");
        command.arg("--model").arg(&live.model).args(["--threads", "1"]).args(options);
        command.args(["--port", &live.port.to_string(), "--ctx-size", &WINDOW.to_string()]);
        live.start(command).await;
        Some(live)
    }

    async fn ollama() -> Option<Self> {
        let mut live = Self::new().await?;
        let mut command = live.command("ollama");
        command.arg("serve");
        live.start(command).await;
        Some(live)
    }

    /// Imports the model into Ollama, with more lines for its Modelfile.
    async fn create(&self, name: &str, lines: &str) {
        let modelfile = self.home.path().join("Modelfile");
        let from = self.model.display();
        std::fs::write(&modelfile, format!("FROM {from}\nPARAMETER num_thread 1\n{lines}"))
            .unwrap();
        let mut command = self.command("ollama");
        assert!(
            command.args(["create", name, "-f"]).arg(modelfile).status().await.unwrap().success()
        );
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.env_clear().env("HOME", self.home.path()).env("OLLAMA_HOST", self.url());
        command.env("OLLAMA_NO_CLOUD", "1").stdout(Stdio::null()).stderr(Stdio::null());
        command.process_group(0).kill_on_drop(true);
        command
    }

    /// Waits only for the port: a model that is still loading is the provider's to wait for.
    async fn start(&mut self, mut command: Command) {
        let server = self.server.insert(command.spawn().unwrap());
        while tokio::net::TcpStream::connect(("127.0.0.1", self.port)).await.is_err() {
            assert_eq!(server.try_wait().unwrap(), None, "the server ended");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    async fn get(&self, route: &str) -> Value {
        let url = format!("{}{route}", self.url()).parse().unwrap();
        let client = http::client_for(&url).build().unwrap();
        client.get(url).send().await.unwrap().json().await.unwrap()
    }
}

impl Drop for Live {
    /// Ends the whole group, since Ollama runs each model in a process of its own.
    fn drop(&mut self) {
        let id = self.server.as_ref().and_then(Child::id);
        if let Some(group) = id.and_then(|id| rustix::process::Pid::from_raw(id as i32)) {
            rustix::process::kill_process_group(group, rustix::process::Signal::KILL).ok();
        }
    }
}

fn greedy(question: &str) -> Request {
    Request { temperature: Some(0.0), max_tokens: 16, ..ask(question) }
}

/// What every provider must do: stream, count, take a history with calls, and refuse an overflow.
/// Returns a turn that continues the one before it.
async fn converse(model: &Arc<dyn Model>) -> Run {
    let first = Run::of(model, greedy("What is the capital of France?")).await;
    assert!(first.reply().text.contains("Paris"), "{first:?}");
    assert_eq!(first.streamed, first.reply().text);
    assert!(first.usage.prompt_tokens > 15 && first.usage.output_tokens > 0, "{first:?}");

    let mut request = greedy("What is the capital of France?");
    let call =
        ToolCall { id: "1".into(), tool: "read".into(), args: serde_json::json!({ "path": "a" }) };
    request.messages.extend([
        Message::Assistant(first.reply().clone()),
        Message::user("Read the file a."),
        Message::Assistant(Reply { calls: vec![call], ..Reply::default() }),
        Message::Tool { id: "1".into(), tool: "read".into(), output: "apples".into() },
    ]);
    let mut request = with_tools(request);
    let second = Run::of(model, request.clone()).await;
    request.messages.extend([Message::Assistant(second.reply().clone()), Message::user("Go on.")]);
    let third = Run::of(model, request).await;
    third.reply();
    assert!(second.usage.prompt_tokens > first.usage.prompt_tokens + 20, "{second:?}");

    let long = Run::of(model, greedy(&"one two three ".repeat(WINDOW))).await;
    assert_eq!(long.problem().fault, Fault::Overflow, "{long:?}");
    third
}

#[tokio::test]
async fn llama_server_chats_and_serves_a_guided_search() {
    let Some(live) = Live::llama_server(&[]).await else { return };
    let model = open("openai", endpoint("any", &live.url())).await;
    let can = model.capabilities();
    assert_eq!((can.window, can.width, can.drives_tools, &can.host), (WINDOW, 4, false, &None));
    assert!(converse(&model).await.usage.cached_tokens > 50);
    assert_eq!(model.count("one two three").await, Ok(3));

    let prefill = "```python\ndef add(a, b):\n    return";
    let stop = vec!["\n".to_owned()];
    let request = Request { prefill: prefill.into(), stop, candidates: 6, ..greedy("Write add.") };
    let search = Run::of(&model, request).await;
    assert_eq!(search.replies.len(), 6, "{search:?}");
    for (reply, finish) in &search.replies {
        assert_eq!((reply.text.trim_end(), *finish), (&*format!("{prefill} a + b"), Finish::Stop));
    }
    assert!(search.usage.prompt_tokens < 100, "one prompt for each batch: {:?}", search.usage);

    let choices = vec!["quince".to_owned(), "medlar".to_owned()];
    let constraint = Constraint::Choice(choices.clone());
    let chosen = Run::of(&model, Request { constraint, ..greedy("Say hello.") }).await;
    assert!(choices.contains(&chosen.reply().text), "{chosen:?}");

    let filled = Run::infill(&model, "def add(a, b):\n    return a", "\n").await;
    assert!(filled.reply().text.starts_with(" + b"), "{filled:?}");

    let found = discover_at(&[(LocalServer::LlamaServer, &live.url())], PATIENCE).await;
    assert!(found[0].model.starts_with("openai:"), "{found:?}");
}

#[tokio::test]
async fn llama_server_speaks_the_other_apis_and_calls_tools_in_each() {
    // SmolLM2's own template knows no tools.
    let template = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/providers/fixtures/tools.jinja");
    let Some(live) = Live::llama_server(&["--chat-template-file", template]).await else { return };
    for provider in ["openai", "responses", "anthropic"] {
        let model = open(provider, endpoint("any", &live.url())).await;
        assert_eq!(model.capabilities().window, WINDOW);
        assert!(converse(&model).await.usage.cached_tokens > 50, "{provider}");

        let mut request = with_tools(Request {
            max_tokens: 64,
            constraint: Constraint::Call,
            ..greedy("Read a.py")
        });
        // The server lets prose come before a required call, so the model needs examples to copy.
        for _ in 0..2 {
            let args = serde_json::json!({ "path": "a.py" });
            let calls = vec![ToolCall { id: String::new(), tool: "read".into(), args }];
            request = answered(request, &Reply { calls, ..Reply::default() });
            request.messages.push(Message::user("Read a.py"));
        }
        let run = Run::of(&model, request.clone()).await;
        assert_eq!(
            run.reply().calls.first().map(|call| &call.args["path"]),
            Some(&"a.py".into()),
            "{provider}: {run:?}"
        );
        let next = Run::of(&model, answered(request, run.reply())).await;
        assert_eq!((&run.notices, &next.notices, &next.problem), (&vec![], &vec![], &None));
    }
}

#[tokio::test]
async fn llama_server_stops_work_when_we_hang_up() {
    let Some(live) = Live::llama_server(&["--ignore-eos", "--slots"]).await else { return };
    let model = open("openai", endpoint("any", &live.url())).await;
    let request = Request { candidates: 2, max_tokens: 450, ..greedy("Count upwards.") };
    let mut samples = Samples::start(&model, request);
    while !matches!(samples.next().await.unwrap().unwrap(), Delta::Text { .. }) {}
    samples.cancel(0);
    samples.cancel(1);
    assert_eq!(Run::collect(samples).await.replies, []);
    loop {
        let slots = live.get("/slots").await;
        let slots = slots.as_array().unwrap();
        let written = |slot: &Value| slot["next_token"][0]["n_decoded"].as_u64();
        assert!(slots.iter().filter_map(written).all(|tokens| tokens < 450), "{slots:?}");
        if slots.iter().all(|slot| slot["is_processing"] == false) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn llama_server_embeds() {
    let Some(live) = Live::llama_server(&["--embeddings", "--pooling", "mean"]).await else {
        return;
    };
    embeds(&open("openai", endpoint("any", &live.url())).await).await;
}

async fn embeds(model: &Arc<dyn Model>) {
    let texts = ["open the file", "bananas are yellow", "open the file"].map(String::from);
    let vectors = model.embed(&texts).await.unwrap();
    let likeness =
        |other: usize| vectors[0].iter().zip(&vectors[other]).map(|(a, b)| a * b).sum::<f32>();
    assert_eq!((vectors.len(), vectors[0].len()), (3, 576));
    assert!(likeness(2) > likeness(1));
}

#[tokio::test]
async fn ollama_chats_in_the_window_that_we_set() {
    let Some(live) = Live::ollama().await else { return };
    live.create("smol", "").await;
    let unset = open("ollama", endpoint("smol", &live.url())).await;
    assert_eq!(unset.capabilities().window, 8192, "the trained length");

    let model =
        open("ollama", Endpoint { window: Some(WINDOW), ..endpoint("smol", &live.url()) }).await;
    assert!(!model.capabilities().drives_tools);
    converse(&model).await;
    assert_eq!(live.get("/api/ps").await["models"][0]["context_length"], WINDOW);
    let filled = Run::infill(&model, "def add(a, b):\n    return a", "\n").await;
    assert!(filled.reply().text.starts_with(" + b"), "{filled:?}");

    let imitation =
        Endpoint { window: Some(WINDOW), ..endpoint("smol", &format!("{}/v1", live.url())) };
    converse(&open("openai", imitation).await).await;
    embeds(&model).await;

    let missing = Providers::builtin().open("ollama", endpoint("absent", &live.url())).await;
    assert!(missing.err().unwrap().hint.contains("ollama pull absent"));
    let found = discover_at(&[(LocalServer::Ollama, &live.url())], PATIENCE).await;
    assert_eq!(found[0].model, "ollama:smol:latest");
    let held = ollama::held_in(&live.home.path().join(".ollama/models"));
    assert_eq!(held[0].name, "smol:latest");
    assert!(std::fs::read(&held[0].path).unwrap().starts_with(b"GGUF"));
}
