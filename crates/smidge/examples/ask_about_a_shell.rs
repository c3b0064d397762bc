//! Has a task start a server, and asks about it during the next task and after that.
//!
//!     cargo run --example ask_about_a_shell -- MODEL.gguf 'Start the server' 'Fetch /hello'

use std::error::Error;
use std::sync::Arc;

use smidge_agent::{Agent, Events, Model, Task, Toolkit};
use smidge_llama::{Embedded, Launcher, LocalModel, WorkerConfig, machine};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (file, start, task) = match &args[..] {
        [flag, assignment] if flag == "--worker" => smidge_llama::worker::main(assignment),
        [file, start, task] => (file, start, task),
        _ => return Err("give a model's file and two tasks".into()),
    };
    let (program, logs) = (std::env::current_exe()?, std::env::temp_dir().join("smidge-example"));
    let snapshots = logs.join("snapshots");
    let launcher = Launcher { program, args: vec!["--worker".into()], logs, snapshots };
    let mut agent = Agent::new(Toolkit::open(".")?, embedded(file, launcher.clone()).await?);
    println!("> {start}\n{}", agent.run(Task::new(start)).await.summary);

    let onlooker = agent.onlooker();
    let ask = async |question| {
        let answer = onlooker.ask(question, Events::default()).await;
        answer.map(|answer| println!("? {question}\n{answer}"))
    };
    let work = async { println!("> {task}\n{}", agent.run(Task::new(task)).await.summary) };
    tokio::join!(work, ask("Which port is the server on?")).1?;
    ask("Which page was requested, and with what status?").await?;
    Ok(launcher.stop_all().await.map(drop)?)
}

/// Runs the model in a worker, which is this program started again.
async fn embedded(file: &str, launcher: Launcher) -> Result<Arc<dyn Model>, Box<dyn Error>> {
    let model = LocalModel { name: file.into(), path: file.into(), sampling: Default::default() };
    let threads = machine::threads();
    let config = WorkerConfig { model: model.path.clone(), window: None, threads, embeds: false };
    Ok(Arc::new(Embedded::start(launcher, config, &model, &Events::default()).await?))
}
