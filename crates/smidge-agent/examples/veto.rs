//! Watches each action, and vetoes the shell.
//!
//!     cargo run --example veto -- ollama qwen3.5:4b 'Which file is the largest?'

use smidge_agent::{Agent, Effect, Endpoint, Problem, Providers, Task, Toolkit};

#[tokio::main]
async fn main() -> Result<(), Problem> {
    let [_, provider, name, task] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err(Problem::usage("wrong arguments", "give PROVIDER MODEL TASK"));
    };
    let toolkit = Toolkit::open(".")?.with_supervisor(|action| {
        println!(
            "{}. {} {} ({})",
            action.iteration, action.call.tool, action.call.args, action.thought
        );
        match action.effect {
            Effect::Command(_) => Err("use the file tools instead".into()),
            _ => Ok(()),
        }
    });
    let model = Providers::builtin().open(provider, Endpoint::new(name)).await?;
    println!("{}", Agent::new(toolkit, model).run(Task::new(task)).await.summary);
    Ok(())
}
