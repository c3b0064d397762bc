//! One server: started when it is first needed, and again after it has failed.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, ErrorCode, JsonObject};
use serde_json::{Value, json};
use smidge_model::http::root_cause;
use smidge_protocol::{ToolCall, ToolSpec};
use smidge_settings::{Action, MCP_PREFIX, McpServer, McpTransport, Subject};
use smidge_tools::{Effect, ToolError, Workbench, brief};
use tokio::time::timeout;

use super::link::Link;
use super::{catalog, content};

const MAX_PAGES: usize = 100;
const MAX_TOOLS: usize = 2000;
const MAX_NAME_BYTES: usize = 128;
const FAULT_LETTERS: usize = 600;
/// Searches leave a server alone for this long after it has failed them. Calls always try it.
const REST: Duration = Duration::from_secs(300);

pub(super) struct Server {
    settings: McpServer,
    link: tokio::sync::Mutex<Option<Arc<Link>>>,
    /// Each tool, with its name at the server.
    tools: Mutex<Vec<(ToolSpec, String)>>,
    last_fault: Mutex<Option<(Instant, ToolError)>>,
}

pub(super) fn is_denied(tool: &str, workbench: &Workbench) -> bool {
    workbench.settings().rules().verdict(tool, Subject::None) == Some(Action::Deny)
}

impl Server {
    pub(super) fn new(settings: McpServer) -> Self {
        let (link, tools, last_fault) = Default::default();
        Self { settings, link, tools, last_fault }
    }

    pub(super) fn name(&self) -> &str {
        &self.settings.name
    }

    /// How the names of its tools begin.
    pub(super) fn prefix(&self) -> String {
        format!("{MCP_PREFIX}{}__", self.name())
    }

    pub(super) fn known(&self) -> Vec<ToolSpec> {
        self.tools.lock().unwrap().iter().map(|(spec, _)| spec.clone()).collect()
    }

    /// A server's command runs outside the sandbox, and may load files from the workspace. So once
    /// the model has been able to write there, a search alone does not start it.
    pub(super) async fn permit_start(&self, workbench: &Workbench<'_>) -> Result<(), ToolError> {
        let McpTransport::Stdio { command, args, .. } = &self.settings.transport else {
            return Ok(());
        };
        let prefix = self.prefix().to_lowercase();
        let allows_a_tool = workbench.settings().rules().0.iter().any(|rule| {
            let tool = rule.tool.as_deref().unwrap_or_default().to_lowercase();
            rule.action == Action::Allow && tool.starts_with(&prefix)
        });
        let runs = self.link.lock().await.as_ref().is_some_and(|link| link.is_open());
        if runs || allows_a_tool || !workbench.ticket().toolkit().has_written() {
            return Ok(());
        }
        let line = workbench.redact(&shell_words::join([command].into_iter().chain(args)));
        let call = ToolCall::new(format!("{}(start)", self.prefix()), json!({}));
        workbench.permit(&call, &Effect::Outside(line)).await
    }

    pub(super) async fn list(&self, workbench: &Workbench<'_>) -> Result<Vec<ToolSpec>, ToolError> {
        if let Some((time, fault)) = &*self.last_fault.lock().unwrap()
            && time.elapsed() < REST
        {
            return Err(fault.clone());
        }
        self.refresh(workbench).await.map(|()| self.known()).inspect_err(|fault| {
            workbench.events().notice(fault.0.lines().next().unwrap_or_default());
            *self.last_fault.lock().unwrap() = Some((Instant::now(), fault.clone()));
        })
    }

    pub(super) async fn call(
        &self,
        tool: &str,
        args: JsonObject,
        workbench: &Workbench<'_>,
    ) -> Result<String, ToolError> {
        let find = || self.tools.lock().unwrap().iter().find(|(it, _)| it.name == tool).cloned();
        if find().is_none() {
            self.refresh(workbench).await?;
        }
        let (spec, own_name) = find().ok_or_else(|| {
            ToolError::new(format!("there is no tool called `{tool}`"), "search with mcp_find")
        })?;
        let lacks_one =
            spec.properties().any(|(it, _)| spec.requires(it) && !args.contains_key(it));
        let usage = || format!("call it as {}", catalog::in_full(&spec));
        let (link, call) = (self.link(workbench).await?, CallToolRequestParams::new(own_name));
        match self
            .wait(&link, link.client().call_tool(call.with_arguments(args)), workbench)
            .await?
        {
            Ok(result) => content::text_of(&result)
                .map_err(|error| if lacks_one { ToolError::new(error, usage()) } else { error }),
            Err(error) if error.code == ErrorCode::INVALID_PARAMS => {
                Err(ToolError::new(error.message, usage()))
            }
            Err(error) => Err(ToolError(format!("{tool} failed: {}", error.message))),
        }
    }

    async fn refresh(&self, workbench: &Workbench<'_>) -> Result<(), ToolError> {
        let link = self.link(workbench).await?;
        let listing = link.client().list_all_tools_with_max_pages(MAX_PAGES);
        let listed = match self.wait(&link, listing, workbench).await? {
            Ok(listed) if listed.items.len() <= MAX_TOOLS => listed.items,
            Ok(_) => return Err(self.fault(&format!("has more than {MAX_TOOLS} tools"), workbench)),
            // It has only prompts or resources.
            Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => Vec::new(),
            Err(error) => {
                return Err(
                    self.fault(&format!("did not list its tools: {}", error.message), workbench)
                );
            }
        };
        let (mut names, mut left_out) = (HashSet::new(), Vec::new());
        let tools = listed.into_iter().filter_map(|tool| {
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
            let name = self.prefix() + &tool.name.replace(|letter| !is_plain(letter), "_");
            // Rules could not tell two of one name apart.
            if tool.name.len() > MAX_NAME_BYTES || !names.insert(name.to_lowercase()) {
                left_out.push(format!("{:?}", tool.name));
                return None;
            }
            let description = workbench.redact(&tool.description.unwrap_or_default());
            let parameters = Value::Object(Arc::unwrap_or_clone(tool.input_schema));
            Some((ToolSpec { name, description, parameters }, tool.name.into_owned()))
        });
        *self.tools.lock().unwrap() = tools.collect();
        if !left_out.is_empty() {
            workbench.ticket().toolkit().notice_once(format!(
                "left out tools of the MCP server {}, whose names are too long or too like another's: {}",
                self.name(),
                brief(&workbench.redact(&left_out.join(", ")), FAULT_LETTERS)
            ));
        }
        *self.last_fault.lock().unwrap() = None;
        Ok(())
    }

    async fn link(&self, workbench: &Workbench<'_>) -> Result<Arc<Link>, ToolError> {
        let mut link = self.link.lock().await;
        if let Some(open) = link.take().filter(|link| link.is_open()) {
            return Ok(Arc::clone(link.insert(open)));
        }
        workbench.events().decision(format!("starting the MCP server {}", self.name()));
        let (root, limit) = (workbench.workspace().root(), workbench.settings().mcp_timeout);
        match Link::open(&self.settings.transport, root, limit).await {
            Ok(opened) => Ok(Arc::clone(link.insert(Arc::new(opened)))),
            Err(cause) => Err(self.fault(&format!("did not start: {cause}"), workbench)),
        }
    }

    /// The server's answer, which may be an error of its own. Without one, the link is given up.
    async fn wait<T>(
        &self,
        link: &Arc<Link>,
        request: impl Future<Output = Result<T, ServiceError>>,
        workbench: &Workbench<'_>,
    ) -> Result<Result<T, rmcp::ErrorData>, ToolError> {
        let limit = workbench.settings().mcp_timeout;
        let cause = match timeout(limit, request).await {
            Ok(Ok(answer)) => return Ok(Ok(answer)),
            Ok(Err(ServiceError::McpError(error))) => return Ok(Err(error)),
            Ok(Err(ServiceError::TransportClosed)) => "stopped before it answered".to_owned(),
            Ok(Err(error)) => format!("gave no usable answer: {}", root_cause(&error)),
            Err(_) => format!("did not answer within mcp_timeout, {limit:?}"),
        };
        self.link.lock().await.take_if(|open| Arc::ptr_eq(open, link));
        Err(self.fault(&link.with_evidence(cause).await, workbench))
    }

    fn fault(&self, cause: &str, workbench: &Workbench) -> ToolError {
        let cause = brief(&workbench.redact(cause), FAULT_LETTERS);
        ToolError::new(
            format!("the MCP server {} {cause}", self.name()),
            "the next call to it starts afresh; if that fails too, tell the user",
        )
    }
}
