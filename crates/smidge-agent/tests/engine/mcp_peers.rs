//! MCP against other people's servers. `SMIDGE_TEST_MCP` names the `node_modules/.bin` folder that
//! has the reference servers, which `./dev test` installs.

use std::borrow::Cow;
use std::process::Stdio;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Redirect};
use axum::routing::any;
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::transport::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::{RoleServer, ServerHandler};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;

use crate::mcp::{equipped, text};

const FULL: &str = "permissions = 'full'";

fn reference(name: &str) -> Option<String> {
    let folder = crate::needs::variable("SMIDGE_TEST_MCP")?;
    Some(format!("{folder}/mcp-server-{name}"))
}

async fn listen(routes: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    address
}

#[tokio::test]
async fn the_reference_servers_work_over_stdio() {
    let Some((all, files)) = reference("everything").zip(reference("filesystem")) else { return };
    let (scene, toolkit) = equipped(&format!(
        "{FULL}\n[mcp.all]\ncommand = '{all}'\n[mcp.fs]\ncommand = '{files}'\nargs = ['.']"
    ));
    scene.write("a.txt", "hello");
    for (query, tool) in [
        ("sum of two numbers", "all__get-sum"),
        ("rename a file", "fs__move_file"),
        ("make a folder", "fs__create_directory"),
        ("environment variables", "all__get-env"),
    ] {
        let found = text(&toolkit, "mcp_find", json!({ "query": query })).await;
        assert!(found.contains(&format!("mcp__{tool}: ")), "{query}: {found}");
    }
    let read = json!({ "path": scene.root.join("a.txt") });
    assert_eq!(text(&toolkit, "mcp__fs__read_text_file", read).await, "hello");
    let image = text(&toolkit, "mcp__all__get-tiny-image", json!({})).await;
    assert!(image.contains("[image/png data, which is not shown]"), "{image}");
    let wrong = text(&toolkit, "mcp__all__get-sum", json!({ "a": 1 })).await;
    assert!(wrong.contains("hint: call it as mcp__all__get-sum"), "{wrong}");
}

#[tokio::test]
async fn the_reference_server_works_over_both_http_transports() {
    let Some(program) = reference("everything") else { return };
    for (transport, path, kinds) in
        [("streamableHttp", "mcp", &["http"][..]), ("sse", "sse", &["sse", "http"])]
    {
        let port = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap().port();
        let mut server = tokio::process::Command::new(&program);
        server.arg(transport).env("PORT", port.to_string()).kill_on_drop(true);
        let mut server = server.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
        while !log.next_line().await.unwrap().unwrap().contains(&port.to_string()) {}
        for kind in kinds {
            let entry = format!("type = '{kind}'\nurl = 'http://127.0.0.1:{port}/{path}'");
            let (_scene, toolkit) = equipped(&format!("{FULL}\n[mcp.all]\n{entry}"));
            let echo = text(&toolkit, "mcp__all__echo", json!({ "message": "é\n" })).await;
            assert_eq!(echo, "Echo: é\n", "{entry}");
        }
    }
}

/// It has only the revision without a handshake.
struct Stateless;

impl ServerHandler for Stateless {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        vec![ProtocolVersion::V_2026_07_28].into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = Tool::new("revision", "Name the revision", object(json!({ "type": "object" })));
        Ok(ListToolsResult::with_all_items(vec![tool]))
    }

    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let revision = context.meta.protocol_version().unwrap().to_string();
        Ok(CallToolResult::success(vec![ContentBlock::text(revision)]).into())
    }
}

#[tokio::test]
async fn a_stateless_server_gets_its_key_and_no_other_does() {
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(|| Ok(Stateless), sessions, Default::default());
    let guard = from_fn(async |request: Request, next: Next| {
        match request.headers().get("x-api-key").is_some_and(|key| key == "a1b2c3d4") {
            true => next.run(request).await,
            false => (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response(),
        }
    });
    let real = listen(Router::new().nest_service("/mcp", service).layer(guard)).await + "/mcp";
    let (redirect, event) =
        (Redirect::temporary(&real), format!("event: endpoint\ndata: {real}\n\n"));
    let routes = Router::new().route("/moved", any(redirect)).route("/sse", any(event));
    let other = listen(routes).await;

    let key = "headers.X-Api-Key = 'a1b2c3d4'";
    for (entry, expected) in [
        (format!("url = '{real}'\n{key}"), "2026-07-28"),
        (format!("url = '{real}'"), "needs a login"),
        (format!("url = '{other}/moved'\n{key}"), "did not start"),
        (format!("url = '{other}/sse'\ntype = 'sse'\n{key}"), "an endpoint on the same server"),
    ] {
        let (_scene, toolkit) = equipped(&format!("{FULL}\n[mcp.new]\n{entry}"));
        let answer = text(&toolkit, "mcp__new__revision", json!({})).await;
        assert!(answer.contains(expected), "{entry}: {answer}");
    }
}
