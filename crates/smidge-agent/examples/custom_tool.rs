//! Adds a typed tool, and calls it as the model would: `cargo run --example custom_tool`

use smidge_agent::{Action, Effect, Problem, Tool, ToolCall, ToolError, Toolkit, Workbench};

struct Words;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Args {
    path: String,
}

impl Tool for Words {
    const NAME: &str = "words";
    const DESCRIPTION: &str = "Count the words in a file";
    type Args = Args;

    fn prepare<'a>(&self, args: Args, workbench: &'a Workbench) -> Result<Action<'a>, ToolError> {
        let path = workbench.workspace().resolve(args.path)?;
        let count = |text: String| text.split_whitespace().count().to_string();
        Ok(Action::new(
            Effect::Read(path.clone()),
            async move { workbench.read_text(&path).map(count) },
        ))
    }
}

#[tokio::main]
async fn main() -> Result<(), Problem> {
    let toolkit = Toolkit::open(".")?.with_tool("prose", Words);
    let call = ToolCall::new("words", serde_json::json!({ "path": "README.md" }));
    println!("{}", toolkit.begin("count", "").await?.call(call).await.text);
    Ok(())
}
