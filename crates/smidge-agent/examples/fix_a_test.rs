//! Runs a task with a test command, in the current folder.
//!
//!     cargo run --example fix_a_test -- ollama qwen3.5:4b 'pytest -q'

use smidge_agent::{Agent, Endpoint, Problem, Providers, Task, Toolkit};

#[tokio::main]
async fn main() -> Result<(), Problem> {
    let [_, provider, name, test] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err(Problem::usage("wrong arguments", "give PROVIDER MODEL TEST_COMMAND"));
    };
    let model = Providers::builtin().open(provider, Endpoint::new(name)).await?;
    let mut agent = Agent::new(Toolkit::open(".")?, model);

    let outcome = agent.run(Task::new("Fix the failing test").with_test(test)).await;
    println!("success: {} after {} iterations", outcome.success, outcome.iterations);
    println!("{}\n\n{}", outcome.summary, outcome.test_output);
    Ok(())
}
