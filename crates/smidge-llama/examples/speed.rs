//! Measures what drafts gain, as the caller of a request sees it: through the worker, or, for
//! comparison, through a server.
//!
//!     cargo run --release --example speed -- MODEL|URL [THREADS] [CASE...]

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use futures_util::TryStreamExt;
use smidge_llama::{Embedded, Hub, Launcher, Store, WorkerConfig, machine};
use smidge_model::{Delta, Endpoint, Model, Providers, Request, Samples};
use smidge_protocol::{Events, Message, Usage};

const CASES: [&str; 2] = ["rewrite", "prose"];
const FILE: &str = include_str!("../src/worker/healing.rs");
const MORE_OF_FILE: &str = include_str!("../src/worker/review.rs");

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [name, rest @ ..] = &args[..] else {
        return Err("usage: speed MODEL|URL [THREADS] [CASE...]".into());
    };
    if name == "--worker" {
        smidge_llama::worker::main(&rest[0]);
    }
    let folder = std::env::temp_dir().join("smidge-speed");
    let store = Store { imports: folder.clone(), hub: Hub::from_environment(None) };
    let launcher = Launcher {
        program: std::env::current_exe()?,
        args: vec!["--worker".into()],
        snapshots: folder.join("snapshots"),
        logs: folder,
    };
    let model: Arc<dyn Model> = if name.starts_with("http") {
        let endpoint = Endpoint { base_url: Some(name.clone()), ..Endpoint::new("local") };
        Providers::builtin().open("openai", endpoint).await?
    } else {
        let events = Events::default();
        let file = store.obtain(name, &events).await?;
        let threads = rest.iter().find_map(|it| it.parse().ok()).unwrap_or_else(machine::threads);
        let model = file.path.clone();
        let config = WorkerConfig { model, window: None, threads, embeds: false };
        Arc::new(Embedded::start(launcher.clone(), config, &file, &events).await?)
    };

    let warm_up = Request { max_tokens: 2, ..Request::new(vec![Message::user("Hello")]) };
    measure(&model, warm_up).await?;

    let is_named = |case: &&str| rest.iter().any(|name| name == case);
    for case in CASES.iter().filter(|case| is_named(case) || !CASES.iter().any(is_named)) {
        let request = Request { temperature: Some(0.0), ..request(case) };
        let (rates, reply) = measure(&model, request).await?;
        let file = std::env::temp_dir().join(format!("smidge-speed-{case}.txt"));
        std::fs::write(&file, reply)?;
        println!("{case}: {rates}; the reply is in {}", file.display());
    }
    if !name.starts_with("http") {
        launcher.stop_all().await?;
    }
    Ok(())
}

fn request(case: &str) -> Request {
    let asking = |system: &str, user: &str, prefill: &str, max_tokens| Request {
        prefill: prefill.into(),
        max_tokens,
        ..Request::new(vec![Message::system(system), Message::user(user)])
    };
    match case {
        "rewrite" => {
            let lines: Vec<_> = FILE.lines().chain(MORE_OF_FILE.lines()).take(100).collect();
            let task = "Write the whole file again, with MAX_TOKENS_TAKEN_BACK set to 8.";
            let question = format!("```rust\n{}\n```\n\n{task}", lines.join("\n"));
            asking("You edit code.", &question, &format!("```rust\n{}", lines[0]), 1100)
        }
        _ => asking("You are a writer.", "Write a long essay on how rivers shape towns.", "", 256),
    }
}

async fn measure(
    model: &Arc<dyn Model>,
    request: Request,
) -> Result<(String, String), Box<dyn Error>> {
    let started = Instant::now();
    let mut samples = Samples::start(model, request);
    let (mut usage, mut first_token, mut text) = (Usage::default(), None, String::new());
    while let Some(delta) = samples.try_next().await? {
        match delta {
            Delta::Usage(more) => usage += more,
            Delta::Text { .. } => _ = first_token.get_or_insert_with(Instant::now),
            Delta::Done { reply, .. } => text = reply.text,
            _ => {}
        }
    }
    let first_token = first_token.unwrap_or_else(Instant::now);
    let (read, written) = (usage.prompt_tokens - usage.cached_tokens, usage.output_tokens);
    let rates = format!(
        "read {read} tokens at {:.1} a second, wrote {written} at {:.1} a second",
        read as f64 / (first_token - started).as_secs_f64(),
        written.saturating_sub(1) as f64 / first_token.elapsed().as_secs_f64(),
    );
    Ok((rates, text))
}
