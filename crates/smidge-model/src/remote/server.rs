//! The connection to one server: requests, retries, and errors put into words.

use std::io;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, Url};
use serde_json::Value;
use smidge_protocol::{Fault, Problem};

use super::failure::{Failure, Kind};
use super::service::Service;
use crate::{Capabilities, Endpoint, Speed, Speedometer, http, sse};

/// Assumed where neither the user nor the server names the window.
const DEFAULT_WINDOW: usize = 32_768;
const LARGEST_RESPONSE: usize = 256 << 20;
/// A server that asks for a longer pause is reported instead.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// For questions about the model, which need no computing.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    /// Server-sent events.
    Events,
    /// One JSON value a line.
    Lines,
}

type Frames = BoxStream<'static, Result<String, Failure>>;

pub(super) struct Server {
    client: Client,
    base: Url,
    /// With the key that is in use.
    pub endpoint: Endpoint,
    pub service: &'static Service,
}

impl Server {
    pub(super) fn new(service: &'static Service, mut endpoint: Endpoint) -> Result<Self, Problem> {
        let base = service.address(endpoint.base_url.as_deref())?;
        endpoint.key =
            service.key(&base, endpoint.key.as_deref(), |name| std::env::var(name).ok())?;
        let mut headers = HeaderMap::new();
        for (name, value) in service.headers {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        if let Some(key) = &endpoint.key {
            let (name, scheme) = service.key_header;
            let mut value = HeaderValue::try_from(format!("{scheme}{key}")).map_err(|_| {
                Problem::usage(
                    "the API key holds a line break or a control character",
                    "give the key alone, on one line",
                )
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let client = http::client_within(&base).default_headers(headers).build();
        let client = client.map_err(|error| {
            Problem::model(http::root_cause(&error), "check this machine's CA certificates")
        })?;
        Ok(Self { client, base, endpoint, service })
    }

    pub(super) fn is_official(&self) -> bool {
        self.service.is_official(&self.base)
    }

    /// The address without its password or query.
    pub(super) fn shown(&self) -> String {
        let origin = self.base.origin().ascii_serialization();
        format!("{origin}{}", self.base.path().trim_end_matches('/'))
    }

    /// Those of a plain chat model here, whose window the server may have reported.
    pub(super) fn capabilities(&self, reported: Option<usize>) -> Capabilities {
        let window = self.endpoint.window.into_iter().chain(reported).min();
        Capabilities {
            host: self.base.host_str().filter(|_| !http::is_loopback(&self.base)).map(Into::into),
            sees: true,
            ..Capabilities::basic(&self.endpoint.name, window.unwrap_or(DEFAULT_WINDOW))
        }
    }

    /// The same for an engine that people run on their own machines, often without a GPU.
    pub(super) fn engine_capabilities(&self, reported: Option<usize>) -> Capabilities {
        let basic = self.capabilities(reported);
        let guess = if basic.host.is_some() { Speed::SERVER } else { Speed::CPU };
        Capabilities { speed: Speedometer::guessing(guess), ..basic }
    }

    /// A route goes after the base URL, or if it starts with `/`, in place of its API version.
    fn url(&self, route: &str) -> Url {
        let (path, query) = route.split_once('?').map_or((route, None), |(a, b)| (a, Some(b)));
        let base = self.base.path().trim_end_matches('/');
        let mut url = self.base.clone();
        if path.starts_with('/') {
            let root = ["/v1", "/v1beta", "/v2", "/api"].iter().find_map(|v| base.strip_suffix(v));
            url.set_path(&format!("{}{path}", root.unwrap_or(base)));
        } else {
            url.set_path(&format!("{base}/{path}"));
        }
        let query = self.base.query().into_iter().chain(query).collect::<Vec<_>>().join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        url
    }

    pub(super) fn get(&self, route: &str) -> RequestBuilder {
        self.client.get(self.url(route))
    }

    pub(super) fn post(&self, route: &str, body: &Value) -> RequestBuilder {
        self.client.post(self.url(route)).json(body)
    }

    /// What the server says at `route`, or null if it will not say. Only a server that is not
    /// there is an error. One that is loading its model is waited for.
    pub(super) async fn survey(&self, route: &str) -> Result<Value, Problem> {
        loop {
            match json(self.get(route).timeout(SURVEY_TIMEOUT)).await {
                Ok(answer) => return Ok(answer),
                Err(failure)
                    if failure.status == Some(503) && failure.message == "Loading model" =>
                {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                Err(failure) if failure.kind == Kind::Unreachable => {
                    return Err(self.explain(&failure));
                }
                Err(_) => return Ok(Value::Null),
            }
        }
    }

    /// Posts a request whose answer is one JSON value, with retries.
    pub(super) async fn ask(&self, route: &str, body: &Value) -> Result<Value, Problem> {
        let mut retried = 0;
        loop {
            match json(self.post(route, body)).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => tokio::time::sleep(self.pause(&failure, retried)?).await,
            }
            retried += 1;
        }
    }

    /// How long to wait before trying again, or the problem to report instead.
    pub(super) fn pause(&self, failure: &Failure, retried: u32) -> Result<Duration, Problem> {
        let backoff = Duration::from_millis(500 << retried.min(6));
        let wait = failure.wait.unwrap_or(backoff.mul_f64(1.0 - fastrand::f64() / 4.0));
        let worthwhile =
            matches!(failure.kind, Kind::Passing | Kind::Unreachable) && wait <= LONGEST_WAIT;
        if worthwhile && retried < self.endpoint.retries {
            Ok(wait)
        } else {
            Err(self.explain(failure))
        }
    }

    pub(super) fn explain(&self, failure: &Failure) -> Problem {
        // Some servers repeat a key that they reject.
        let secrets = self.endpoint.key.as_deref().into_iter().chain(self.base.password());
        let message = secrets.fold(failure.message.clone(), |text, key| text.replace(key, "***"));
        let message = message.replace(char::is_control, " ");
        let cause = match failure.status {
            Some(status) => format!("{} answered {status}: {message:.400}", self.shown()),
            None => format!("{} {message:.400}", self.shown()),
        };
        if failure.kind == Kind::Overflow {
            let hint = "set --context to the server's real window, or give the server a larger one";
            return Problem::new(Fault::Overflow, cause, hint);
        }
        let variable =
            if self.is_official() { self.service.key_variables[0] } else { "SMIDGE_API_KEY" };
        let hint = match (failure.status, failure.wait) {
            (_, Some(wait)) if !wait.is_zero() => {
                format!("try again in {:.0} s", wait.as_secs_f64().ceil())
            }
            (Some(300..=399), _) => {
                "it redirects elsewhere: give that address as --base-url".into()
            }
            (Some(status), _) if matches!(status, 401 | 403) || failure.objects_to("key") => {
                format!("set {variable} to a key that may use this model")
            }
            (Some(402 | 429), _) => "check the account's credit and limits, or try later".into(),
            (Some(404 | 405), _) => "check the model's name and --base-url".into(),
            (Some(502..), _) => "the server is busy or down; try again shortly".into(),
            (Some(_), _) => "see the server's log, or try another model".into(),
            (None, _) => "check that the server is running, and that --base-url names it".into(),
        };
        Problem::model(cause, hint)
    }
}

async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    let response = request.send().await.map_err(Failure::unanswered)?;
    if response.status().is_success() {
        return Ok(response);
    }
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    Err(Failure::answered(status, &headers, &whole(response).await.unwrap_or_default()))
}

pub(super) async fn json(request: RequestBuilder) -> Result<Value, Failure> {
    serde_json::from_str(&whole(send(request).await?).await?)
        .map_err(|error| Failure::new(Kind::Permanent, format!("did not answer in JSON: {error}")))
}

/// The pieces of a streamed answer. Dropping them hangs up.
pub(super) async fn frames(request: RequestBuilder, framing: Framing) -> Result<Frames, Failure> {
    let response = send(request).await?;
    let content_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    let broken = |error| Failure::broken(&error);
    Ok(match (framing, content_type.unwrap_or_default()) {
        (_, html) if html.starts_with(b"text/html") => {
            return Err(Failure::new(Kind::Permanent, "answered with a web page"));
        }
        // Gateways put errors, and even whole replies, in a plain answer.
        (Framing::Events, json) if json.starts_with(b"application/json") => {
            stream::once(whole(response)).boxed()
        }
        (Framing::Events, _) => {
            sse::events(chunks(response)).map_ok(|event| event.data).map_err(broken).boxed()
        }
        (Framing::Lines, _) => sse::lines(chunks(response)).map_err(broken).boxed(),
    })
}

async fn whole(response: Response) -> Result<String, Failure> {
    let bytes = chunks(response).map_ok(Vec::from).try_concat().await;
    Ok(String::from_utf8_lossy(&bytes.map_err(|error| Failure::broken(&error))?).into_owned())
}

fn chunks(response: Response) -> BoxStream<'static, io::Result<tokio_util::bytes::Bytes>> {
    let mut size = 0;
    let limited = response.bytes_stream().map(move |chunk| {
        let chunk =
            chunk.map_err(|error| io::Error::other(http::root_cause(&error.without_url())))?;
        size += chunk.len();
        if size > LARGEST_RESPONSE {
            return Err(io::Error::other(format!("it is over {} MiB", LARGEST_RESPONSE >> 20)));
        }
        Ok(chunk)
    });
    limited.boxed()
}
