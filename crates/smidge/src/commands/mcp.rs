//! `smidge mcp`: another agent leaves its chores to this one's model.

use std::path::PathBuf;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, object,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use smidge_agent::{Agent, Chore, Task};
use smidge_protocol::{Events, Problem};
use smidge_tools::Toolkit;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Status, code};
use crate::app::App;

const PLACES: usize = 10;

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "lowercase", deny_unknown_fields)]
enum Call {
    Fix {
        #[serde(default)]
        paths: Vec<PathBuf>,
        check: Option<String>,
        test: Option<String>,
    },
    Cover {
        path: PathBuf,
        test: Option<String>,
    },
    Find {
        query: String,
    },
    Suspects {
        test: String,
    },
}

type Job = (Call, CancellationToken, oneshot::Sender<Result<String, Problem>>);

/// Calls take turns, since they share the files and the processor.
struct Server(mpsc::UnboundedSender<Job>);

pub(super) async fn serve(app: &App, toolkit: Toolkit) -> Status {
    // Standard output is the protocol's.
    let mut agent = Agent::new(toolkit.with_events(Events::default()), app.models());
    let (server, mut jobs) = mpsc::unbounded_channel();
    let running = Server(server).serve(rmcp::transport::stdio()).await.map_err(|error| {
        Problem::usage(
            format!("the MCP client did not begin: {error}"),
            "start `smidge mcp` from an agent's list of servers",
        )
    })?;
    let work = async {
        while let Some((call, cancel, reply)) = jobs.recv().await {
            drop(reply.send(answer(&mut agent, call, cancel).await));
        }
    };
    tokio::select! {
        ended = running.waiting() => Ok(ended.is_err().into()),
        () = work => Ok(0),
    }
}

async fn answer(
    agent: &mut Agent,
    call: Call,
    cancel: CancellationToken,
) -> Result<String, Problem> {
    let listed = async |query: &str, test: Option<&str>| {
        let places = code::places(agent.toolkit(), query, test, PLACES).await?;
        let lines: Vec<_> = places.iter().map(ToString::to_string).collect();
        Ok(if lines.is_empty() { "Found nothing.".into() } else { lines.join("\n") })
    };
    let (chore, test) = match call {
        Call::Find { query } => return listed(&query, None).await,
        Call::Suspects { test } => return listed("", Some(&test)).await,
        Call::Fix { paths, check, test } => {
            (Chore::Fix { checks: Vec::from_iter(check), paths }, test)
        }
        Call::Cover { path, test } => (Chore::Cover(path), test),
    };
    let mut task = Task::from(chore);
    (task.test, task.cancel) = (test, cancel);
    let outcome = agent.run(task).await;
    let changed = (!outcome.changed_files.is_empty())
        .then(|| format!("\nChanged: {}", outcome.changed_files.join(", ")));
    outcome.error.map_or(Ok(outcome.summary + &changed.unwrap_or_default()), Err)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("smidge", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let test = text("The command that runs the tests");
        let tool = |name: &'static str,
                    description: &'static str,
                    properties: Value,
                    required: &[&str]| {
            Tool::new(
                name,
                description,
                object(json!({ "type": "object", "properties": properties, "required": required })),
            )
        };
        let fix = json!({
            "paths": { "type": "array", "items": text("A file or folder to keep to") },
            "check": text("A command that prints `path:line: message`, in place of the project's own checks"),
            "test": test,
        });
        Ok(ListToolsResult::with_all_items(vec![
            tool(
                "fix",
                "Mend merge conflicts, type errors, failing tests and lint with a local model, and list what is left. It can take minutes.",
                fix,
                &[],
            ),
            tool(
                "cover",
                "Write tests for the lines of a file that no test runs. It can take minutes.",
                json!({ "path": text("The file"), "test": test }),
                &["path"],
            ),
            tool(
                "find",
                "List the code that a name, a question or a bug report is about.",
                json!({ "query": text("What to look for") }),
                &["query"],
            ),
            tool(
                "suspects",
                "Run failing tests, and list the functions likeliest to be at fault.",
                json!({ "test": test }),
                &["test"],
            ),
        ]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call =
            json!({ "name": request.name, "arguments": request.arguments.unwrap_or_default() });
        let answer = match serde_json::from_value(call) {
            Ok(call) => {
                let (reply, answered) = oneshot::channel();
                drop(self.0.send((call, context.ct, reply)));
                let answer = answered
                    .await
                    .map_err(|_| ErrorData::internal_error("smidge is stopping", None))?;
                answer.map_err(|problem| problem.to_string())
            }
            Err(error) => Err(error.to_string()),
        };
        Ok(match answer {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        }
        .into())
    }
}
