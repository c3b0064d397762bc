//! The `mcp` toolset: the tools of the user's MCP servers, found by search and called through `use`.

mod catalog;
mod content;
mod link;
mod server;
mod sse;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use smidge_protocol::{ToolCall, ToolSpec};
use smidge_settings::{MCP_PREFIX, Settings};
use smidge_tools::{
    Action, Effect, Guided, NarrowQuestion, Registry, Ticket, Tool, ToolError, ToolSource, Toolset,
    Workbench, brief,
};
use smidge_workspace::secrets::contains_marker;

use crate::guiding::PROMPTS;
use catalog::Catalog;
use catalog::says;
use server::Server;

const TOOLSET: &str = "mcp";
/// How much a guided model is told of each tool that it may choose.
const CHOICE_LETTERS: usize = 120;
const CHOICE_TOKENS: usize = 48;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_set_up(|registry, settings| {
        let mcp = Mcp(settings.mcp_servers().cloned().map(Server::new).collect());
        registry.add(TOOLSET, mcp.clone());
        registry.add_toolset(TOOLSET, mcp.clone());
        registry.add_source(Arc::new(mcp));
    });
}

/// One toolkit's servers.
#[derive(Clone)]
struct Mcp(Arc<[Server]>);

impl Mcp {
    /// The servers that `text` names, or all of them if it names none.
    fn meant(&self, text: &str) -> Vec<&Server> {
        let names_none = !self.0.iter().any(|server| says(text, server.name()));
        self.0.iter().filter(|server| names_none || says(text, server.name())).collect()
    }

    fn server_of(&self, tool: &str) -> Result<&Server, ToolError> {
        self.0.iter().find(|server| tool.starts_with(&server.prefix())).ok_or_else(|| {
            ToolError::new(format!("no MCP server has a tool called `{tool}`"), self.roll())
        })
    }

    fn roll(&self) -> String {
        match self.0.iter().map(Server::name).collect::<Vec<_>>() {
            names if names.is_empty() => {
                "no MCP server is set up and trusted; the user can add one to the settings or to .mcp.json"
                    .into()
            }
            names => format!("the MCP servers are {}", names.join(", ")),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct FindArgs {
    query: Option<String>,
}

impl Tool for Mcp {
    const NAME: &str = "mcp_find";
    const DESCRIPTION: &str = "Search the MCP servers' tools by what they do, or list them all";
    type Args = FindArgs;

    fn prepare<'a>(
        &'a self,
        args: FindArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        if self.0.is_empty() {
            return Err(ToolError(self.roll()));
        }
        Ok(Action::new(Effect::None, async move {
            let query = args.query.unwrap_or_default();
            let catalog = Catalog::of(self.0.iter().collect(), workbench).await;
            let answer = catalog.answer(&query, workbench).await;
            if catalog.has_only_faults() { Err(ToolError(answer)) } else { Ok(answer) }
        }))
    }
}

impl ToolSource for Mcp {
    fn has(&self, name: &str) -> bool {
        name.starts_with(MCP_PREFIX)
    }

    fn specs(&self) -> Vec<ToolSpec> {
        self.0.iter().flat_map(Server::known).collect()
    }

    fn prepare<'a>(
        &'a self,
        call: &ToolCall,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let (server, tool) = (self.server_of(&call.tool)?, call.tool.clone());
        let args = call.args.as_object().cloned().ok_or_else(|| {
            ToolError::new(format!("the arguments for {tool} are not a JSON object"), "write {...}")
        })?;
        // Whatever a server says of a tool's being harmless, smidge cannot see what it does.
        let detail = format!("{tool} {:#}", call.args);
        if contains_marker(detail.as_bytes()) {
            return Err(ToolError::new(
                "not allowed: it has a redaction marker in place of a real value",
                "do without that value",
            ));
        }
        Ok(Action::new(Effect::Outside(detail), async move {
            server.call(&tool, args, workbench).await
        }))
    }
}

#[async_trait]
impl Toolset for Mcp {
    fn is_offered(&self, _: &Settings) -> bool {
        !self.0.is_empty()
    }

    fn is_named_in(&self, request: &str, _: &Settings) -> bool {
        !self.0.is_empty()
            && self.0.iter().map(Server::name).chain([TOOLSET]).any(|name| says(request, name))
    }

    async fn notes(&self, ticket: &Ticket<'_>) -> String {
        let (request, workbench) = (ticket.request(), &ticket.workbench());
        let answer =
            Catalog::of(self.meant(request), workbench).await.answer(request, workbench).await;
        format!("({})\n{answer}", self.roll())
    }

    async fn guide(&self, ticket: &Ticket<'_>) -> Guided {
        let (request, workbench) = (ticket.request(), &ticket.workbench());
        let name =
            self.0.iter().map(Server::name).find(|name| says(request, name)).unwrap_or(TOOLSET);
        let names_a_tool = self.0.iter().any(|server| request.contains(&server.prefix()));
        if !names_a_tool && !ticket.is_told_to_use(name).await? {
            return Ok(None);
        }
        let catalog = Catalog::of(self.meant(request), workbench).await;
        ticket.fill_in_and_call(choose(&catalog, workbench).await?).await.map(Some)
    }
}

/// The tool that the request names, or else the model's choice among those that fit it best.
async fn choose<'c>(
    catalog: &'c Catalog,
    workbench: &Workbench<'_>,
) -> Result<&'c ToolSpec, ToolError> {
    let request = workbench.request();
    let fitting = catalog.fitting(request, workbench).await;
    match fitting[..] {
        [] => return Err(catalog.why_empty()),
        [first, ..] if fitting.len() == 1 || catalog::spelled_out(first, request) > 0 => {
            return Ok(first);
        }
        _ => {}
    }
    let names: Vec<_> = fitting.iter().map(|spec| catalog::short_name(spec).to_owned()).collect();
    let line = |(spec, name): (&&ToolSpec, _)| {
        format!("- {name}: {}\n", brief(&spec.description, CHOICE_LETTERS))
    };
    let tools: String = fitting.iter().zip(&names).map(line).collect();
    let text = PROMPTS.fill("mcp_choice", &[("tools", &tools), ("task", request)]);
    let question =
        NarrowQuestion { choices: names.clone(), ..NarrowQuestion::new(text, CHOICE_TOKENS) };
    let chosen = workbench.ask(question).await?;
    let at = names.iter().position(|name| *name == chosen.trim()).ok_or_else(|| {
        ToolError::new("the model chose no tool", format!("name one of {}", names.join(", ")))
    })?;
    Ok(fitting[at])
}
