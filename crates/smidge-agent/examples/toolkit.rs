//! Uses the tools with no agent and no model. The gate, the sandbox and undo still apply.
//!
//!     cargo run --example toolkit

use serde_json::json;
use smidge_agent::{Problem, ToolCall, Toolkit};

#[tokio::main]
async fn main() -> Result<(), Problem> {
    let toolkit = Toolkit::open(".")?;
    let ticket = toolkit.begin("look around", "").await?;
    for (tool, args) in [("list", json!({})), ("shell", json!({ "command": "du -sh ." }))] {
        let output = ticket.call(ToolCall::new(tool, args)).await;
        println!("{tool} (ok: {}):\n{}\n", output.ok, output.text);
    }
    Ok(())
}
