//! Measures prompt reading and generation through the worker, as `llama-bench -p 512 -n 128` does.
//!
//!     cargo run --release --example speed -- MODEL [THREADS]

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use futures_util::TryStreamExt;
use smidge_llama::{Embedded, Hub, Launcher, Store, WorkerConfig, machine};
use smidge_model::{Delta, Model, Request, Samples};
use smidge_protocol::{Events, Message, Usage};

const RUNS: usize = 3;
const PROMPT_TOKENS: usize = 512;
const OUTPUT_TOKENS: usize = 128;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (name, threads) = match &args[..] {
        [flag, argument] if flag == "--worker" => smidge_llama::worker::main(argument),
        [name] => (name, None),
        [name, threads] => (name, Some(threads.parse()?)),
        _ => return Err("usage: speed MODEL [THREADS]".into()),
    };
    let folder = std::env::temp_dir().join("smidge-speed");
    let store = Store { imports: folder.clone(), hub: Hub::from_environment(None) };
    let launcher =
        Launcher { program: std::env::current_exe()?, args: vec!["--worker".into()], logs: folder };
    let events = Events::default();
    let file = store.obtain(name, &events).await?;
    let threads = threads.unwrap_or_else(machine::threads);
    let config = WorkerConfig { model: file.path.clone(), window: None, threads, embeds: false };
    let model: Arc<dyn Model> =
        Arc::new(Embedded::start(launcher.clone(), config, &file, &events).await?);

    // Digits are a token each, and random ones are not in the cache.
    let digits =
        |count| std::iter::repeat_with(|| fastrand::digit(10)).take(count).collect::<String>();
    let reading = |count| Request {
        max_tokens: 1,
        ..Request::new(vec![Message::system(digits(count)), Message::user("Go")])
    };
    let counting = || Request {
        prefill: "1, 2, 3, 4, 5, 6, 7, 8,".into(),
        max_tokens: OUTPUT_TOKENS,
        ..Request::new(vec![Message::system("Count."), Message::user("To 900")])
    };
    // Generation comes first, because llama-bench measures it on an empty cache.
    for _ in 0..RUNS {
        println!("generation: {:.2} tokens/s", measure(&model, counting()).await?.1);
    }
    for _ in 0..RUNS {
        println!("prompt: {:.1} tokens/s", measure(&model, reading(PROMPT_TOKENS - 15)).await?.0);
    }
    let candidates = model.capabilities().width;
    let messages = reading(PROMPT_TOKENS - 40).messages;
    let (_, rate) = measure(
        &model,
        Request { messages, candidates, max_tokens: 64, temperature: Some(0.0), ..counting() },
    )
    .await?;
    println!("{candidates} candidates on one prompt: {rate:.1} tokens/s");
    launcher.stop_all().await?;
    Ok(())
}

/// The rates of reading and of generation, as the caller of a request sees them.
async fn measure(model: &Arc<dyn Model>, request: Request) -> Result<(f64, f64), Box<dyn Error>> {
    let started = Instant::now();
    let mut samples = Samples::start(model, request);
    let (mut usage, mut first_token) = (Usage::default(), started);
    while let Some(delta) = samples.try_next().await? {
        if let Delta::Usage(more) = delta {
            if usage.output_tokens == 0 {
                first_token = Instant::now();
            }
            usage += more;
        }
    }
    let read = (usage.prompt_tokens - usage.cached_tokens) as f64;
    let generated = usage.output_tokens.saturating_sub(1) as f64;
    Ok((
        read / (first_token - started).as_secs_f64(),
        generated / first_token.elapsed().as_secs_f64(),
    ))
}
