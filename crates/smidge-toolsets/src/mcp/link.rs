//! An open connection to a server, over any transport and in either era of the protocol.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url};
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient};
use smidge_model::http::{client_within, root_cause};
use smidge_sandbox::{Companion, harmless_variables};
use smidge_settings::McpTransport;
use smidge_workspace::search_path_outside;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::sse;
use crate::locate;

/// What a server may send from one request of ours to the next. One message may take half of it.
const MAX_BYTES: usize = 32 << 20;
pub(super) const BUFFER_BYTES: usize = 64 << 10;
const STOPPED: &str = "it stopped before it answered";
const LOG_BYTES: usize = 8 << 10;
const LOG_LINES: usize = 4;
/// The pause after each read of a server's log, which keeps an endless one from taking a core.
const LOG_PAUSE: Duration = Duration::from_millis(5);

type Service = RunningService<RoleClient, ClientConfig>;

/// Dropping it ends the server, if smidge started that.
pub(super) struct Link {
    service: Service,
    plumbing: Plumbing,
}

#[derive(Default)]
struct Plumbing {
    received: Received,
    /// The end of the server's standard error.
    log: Arc<Mutex<Vec<u8>>>,
    process: Option<Companion>,
    tasks: JoinSet<()>,
}

/// Counts a server's bytes since our last request.
#[derive(Clone, Default)]
pub(super) struct Received(Arc<AtomicUsize>);

impl Received {
    /// False once they are too many.
    pub(super) fn admits(&self, bytes: usize) -> bool {
        self.0.fetch_add(bytes, Ordering::Relaxed) + bytes <= MAX_BYTES
    }
}

impl Link {
    /// The error completes "the server did not start:".
    pub(super) async fn open(
        transport: &McpTransport,
        root: &Path,
        limit: Duration,
    ) -> Result<Self, String> {
        let mut plumbing = Plumbing::default();
        let cause = match timeout(limit, plumbing.connect(transport, root)).await {
            Ok(Ok(service)) => return Ok(Self { service, plumbing }),
            Ok(Err(cause)) => cause,
            Err(_) => format!("it did not answer within mcp_timeout, {limit:?}"),
        };
        Err(plumbing.with_evidence(cause).await)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.service.is_closed() && !self.service.is_transport_closed()
    }

    /// For one request.
    pub(super) fn client(&self) -> &Service {
        self.plumbing.received.0.store(0, Ordering::Relaxed);
        &self.service
    }

    pub(super) async fn with_evidence(&self, cause: String) -> String {
        self.plumbing.with_evidence(cause).await
    }
}

impl Plumbing {
    /// Some servers of the handshake era end or go wrong when they are asked for the newer one, so
    /// they get a second start that does not ask.
    async fn connect(&mut self, transport: &McpTransport, root: &Path) -> Result<Service, String> {
        let handshake = ClientLifecycleMode::Initialize;
        let either = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        match transport {
            McpTransport::Stdio { command, args, env, cwd } => {
                let folder = cwd.as_ref().map_or(root.to_owned(), |cwd| locate(cwd, root));
                let mut start = || {
                    let mut program = std::process::Command::new(locate(command, Path::new("")));
                    program.args(args).current_dir(&folder).env_clear().envs(harmless_variables());
                    program.env("PATH", search_path_outside(root)).envs(env);
                    self.start(program).map_err(|error| not_run(command, &folder, &error))
                };
                match serve(start()?, either).await {
                    Ok(service) => Ok(service),
                    Err(_) => serve(start()?, handshake).await,
                }
            }
            McpTransport::Http { url, headers } => {
                let (client, url) = client(url, headers)?;
                let streamable = || {
                    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                    StreamableHttpClientTransport::with_client(client.clone(), config)
                };
                if let Ok(service) = serve(streamable(), either).await {
                    return Ok(service);
                }
                match serve(streamable(), handshake).await {
                    Ok(service) => Ok(service),
                    Err(cause) => self.connect_by_sse(client, url).await.map_err(|_| cause),
                }
            }
            McpTransport::Sse { url, headers } => {
                let (client, url) = client(url, headers)?;
                self.connect_by_sse(client, url).await
            }
        }
    }

    async fn connect_by_sse(&mut self, client: Client, url: Url) -> Result<Service, String> {
        let (lines, relay) = sse::open(client, url, self.received.clone()).await?;
        self.tasks.spawn(relay);
        serve(lines, ClientLifecycleMode::Initialize).await
    }

    /// Gives the program's output and input, in place of any earlier program's.
    fn start(
        &mut self,
        program: std::process::Command,
    ) -> io::Result<(impl AsyncRead + Unpin + use<>, impl AsyncWrite + Unpin + use<>)> {
        *self = Self::default();
        let (process, input, mut output, mut errors) = Companion::start(program)?;
        self.process = Some(process);
        let (ours, mut theirs) = tokio::io::duplex(BUFFER_BYTES);
        let (received, log) = (self.received.clone(), Arc::clone(&self.log));
        self.tasks.spawn(async move {
            let mut buffer = vec![0; BUFFER_BYTES];
            while let Ok(count @ 1..) = output.read(&mut buffer).await
                && received.admits(count)
                && theirs.write_all(&buffer[..count]).await.is_ok()
            {}
        });
        self.tasks.spawn(async move {
            let mut buffer = vec![0; BUFFER_BYTES];
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                keep_end(&mut log.lock().unwrap(), &buffer[..count]);
                sleep(LOG_PAUSE).await;
            }
        });
        Ok((ours, input))
    }

    async fn with_evidence(&self, cause: String) -> String {
        if !self.received.admits(0) {
            return format!("{cause}, having sent more than {} MiB", MAX_BYTES >> 20);
        }
        // Its last words may still be on their way.
        sleep(LOG_PAUSE * 10).await;
        let log = String::from_utf8_lossy(&self.log.lock().unwrap()).into_owned();
        let is_telling = |line: &&str| !line.is_empty() && !line.starts_with("at ");
        let lines: Vec<_> = log.lines().map(str::trim).filter(is_telling).collect();
        // Node.js prints an error's message first and Python last, but both call it an error.
        let named = lines.iter().rposition(|line| line.contains("Error:"));
        match &lines[named.unwrap_or(lines.len().saturating_sub(LOG_LINES))..] {
            [] => cause,
            last => {
                format!("{cause}; it printed: {}", last[..last.len().min(LOG_LINES)].join(" | "))
            }
        }
    }
}

fn not_run(command: &str, folder: &Path, error: &io::Error) -> String {
    if !folder.is_dir() {
        return format!("there is no folder {}; correct its `cwd`", folder.display());
    }
    let advice = match error.kind() {
        ErrorKind::NotFound if command.contains(' ') => "put the program's arguments into `args`",
        ErrorKind::NotFound => "install it, or give its whole path as `command`",
        _ => "check that `command` is an executable file",
    };
    format!("cannot run `{command}` in {}: {error}; {advice}", folder.display())
}

/// It is cut at a line break, since half a secret would not be redacted.
fn keep_end(log: &mut Vec<u8>, more: &[u8]) {
    log.extend(more);
    if let Some(excess @ 1..) = log.len().checked_sub(LOG_BYTES) {
        let rest = log[excess..].iter().position(|byte| *byte == b'\n');
        log.drain(..rest.map_or(log.len(), |at| excess + at));
    }
}

/// smidge claims no capability, so a server cannot ask it for a model's reply or the user's input.
async fn serve<E: Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    mode: ClientLifecycleMode,
) -> Result<Service, String> {
    let identity = Implementation::new("smidge", env!("CARGO_PKG_VERSION"));
    let config = ClientConfig::new(ClientCapabilities::default(), identity)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    config.serve_with_lifecycle(transport, mode).await.map_err(|error| match error {
        _ if error.is_authorization_required() => {
            "it needs a login; put a token into the server's `headers`".to_owned()
        }
        ClientInitializeError::ConnectionClosed(_) => STOPPED.to_owned(),
        // It ended before we could write to it.
        ClientInitializeError::TransportError { error, .. }
            if error.error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) =>
        {
            STOPPED.to_owned()
        }
        ClientInitializeError::TransportError { error, .. } => root_cause(&error),
        other => root_cause(&other),
    })
}

fn client(url: &str, headers: &BTreeMap<String, String>) -> Result<(Client, Url), String> {
    let url = Url::parse(url).map_err(|error| format!("its `url` is wrong: {error}"))?;
    let header = |(name, value): (&String, &String)| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        header.ok_or_else(|| format!("its header {name:?} holds what HTTP does not allow"))
    };
    let headers = headers.iter().map(header).collect::<Result<HeaderMap, _>>()?;
    let client = client_within(&url).default_headers(headers).build();
    Ok((client.map_err(|error| root_cause(&error))?, url))
}
