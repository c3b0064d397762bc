//! Requests that end in time, bring a bounded body, and fail in a few words.

use std::time::Duration;

use reqwest::header::{CONTENT_ENCODING, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use smidge_model::http::{client_within, root_cause};
use smidge_protocol::one_line;
use smidge_tools::ToolError;

use super::Result;

pub(super) const MOVE_ON: &str = "try again later, or do without it";
const COMPRESSIONS: [&str; 5] = ["br", "deflate", "gzip", "x-gzip", "zstd"];

pub(super) fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}

/// It leaves out the URL, which may hold a key.
pub(super) fn failure(who: &str, error: reqwest::Error) -> ToolError {
    let cause = one_line(&root_cause(&error.without_url()));
    ToolError::new(format!("the request to {who} failed: {cause:.160}"), MOVE_ON)
}

/// It leaves out the body, which may repeat a key.
pub(super) fn refusal(who: &str, response: &Response, hint: &str) -> ToolError {
    let wait = response.headers().get(RETRY_AFTER);
    let hint = match wait.and_then(|wait| wait.to_str().ok()?.parse::<u32>().ok()) {
        Some(seconds) => format!("try again in {seconds} s, or do without it"),
        None => hint.to_owned(),
    };
    ToolError::new(format!("{who} answered {}", response.status()), hint)
}

pub(super) async fn within<T>(
    limit: Duration,
    who: &str,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
        Err(ToolError::new(format!("{who} took more than {} s", limit.as_secs_f64()), MOVE_ON))
    })
}

/// The start of the body, and whether there was more.
pub(super) async fn body(
    who: &str,
    mut response: Response,
    max_bytes: usize,
) -> Result<(Vec<u8>, bool)> {
    let coding = response.headers().get(CONTENT_ENCODING).and_then(|it| it.to_str().ok());
    if let Some(coding) = coding.filter(|it| COMPRESSIONS.contains(&&*it.to_lowercase())) {
        let cause = format!("{who} compressed its answer with {coding}, which was not asked for");
        return Err(ToolError::new(cause, "smidge cannot read that; do without it"));
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| failure(who, error))? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > max_bytes {
            bytes.truncate(max_bytes);
            return Ok((bytes, true));
        }
    }
    Ok((bytes, false))
}

/// A service that the settings name.
pub(super) struct Service<'a> {
    pub name: &'static str,
    pub base_url: &'a str,
    /// What to do when it denies access.
    pub if_denied: &'static str,
    pub limit: Duration,
    pub max_bytes: usize,
}

impl Service<'_> {
    /// The body of its reply to the request that `build` makes for `path`.
    pub(super) async fn ask(
        &self,
        path: &[&str],
        build: impl FnOnce(Client, Url) -> RequestBuilder,
    ) -> Result<Vec<u8>> {
        let url = self.url(path).ok_or_else(|| {
            let cause = format!("the address of {} is not a valid URL", self.name);
            ToolError::new(cause, "the user can correct its base_url in the settings")
        })?;
        let client = client_within(&url).build().map_err(|error| failure(self.name, error))?;
        within(self.limit, self.name, self.send(build(client, url))).await
    }

    fn url(&self, path: &[&str]) -> Option<Url> {
        let mut url = Url::parse(self.base_url).ok()?;
        // People also copy the address of the endpoint itself.
        let has_endpoint =
            url.path().trim_end_matches('/').rsplit('/').next() == path.first().copied();
        url.path_segments_mut().ok()?.pop_if_empty().extend(&path[usize::from(has_endpoint)..]);
        Some(url)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Vec<u8>> {
        let response = request.send().await.map_err(|error| failure(self.name, error))?;
        let hint = match response.status() {
            status if status.is_success() => {
                return match body(self.name, response, self.max_bytes).await? {
                    (bytes, false) => Ok(bytes),
                    (_, true) => Err(self.nonsense()),
                };
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => self.if_denied,
            StatusCode::PAYMENT_REQUIRED => "the key's budget is spent; do without it",
            _ => MOVE_ON,
        };
        Err(refusal(self.name, &response, hint))
    }

    pub(super) fn nonsense(&self) -> ToolError {
        let cause = format!("the reply of {} makes no sense", self.name);
        ToolError::new(cause, "do without it; the user can check its base_url")
    }
}
