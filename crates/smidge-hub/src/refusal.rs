//! What the hub means by an error.

use std::time::Duration;

use reqwest::{Response, StatusCode};
use smidge_model::http;

use crate::header;

/// The cause and the next step. The status alone does not tell gated, private and missing apart.
pub(crate) fn explain(
    repo: &str,
    response: &Response,
    is_token_rejected: bool,
) -> (String, &'static str) {
    let status = response.status();
    let code = header(response, "x-error-code").unwrap_or_default();
    let (meaning, step) = match (status.as_u16(), code) {
        (401, _) if is_token_rejected => (
            Some("it does not accept your token"),
            "renew it with `hf auth login` or HF_TOKEN; if it is gated, accept its terms too",
        ),
        (_, "GatedRepo") => (Some("it is gated"), "accept its terms on the hub and set HF_TOKEN"),
        (_, "RepoNotFound") => {
            (Some("it does not exist, or is private"), "check the name and HF_TOKEN")
        }
        (_, "EntryNotFound") => (Some("it has no such file"), "see its files on the hub"),
        (_, "RevisionNotFound") => (Some("it has no `main` branch"), "see its files on the hub"),
        (402, _) => (
            Some("your download allowance for 30 days is used up"),
            "raise the allowance of your account on the hub",
        ),
        (401 | 403 | 404, _) => {
            (None, "check the name; if it is gated, accept its terms and set HF_TOKEN")
        }
        (408 | 429 | 500.., _) => (None, "try again in a few minutes to resume"),
        _ => (None, "fetch it with `hf download`"),
    };
    let cause = format!("the hub answered {status} for {repo}");
    match meaning.or(header(response, "x-error-message")) {
        Some(meaning) => (format!("{cause}: {meaning}"), step),
        None => (cause, step),
    }
}

/// How long the hub asks to be left alone.
pub(crate) fn wait(response: &Response) -> Option<Duration> {
    // Every response has this header, as in `"api";r=0;t=55`: the requests left, and the seconds
    // until there are new ones, which may be rounded down.
    let until_reset = || {
        let limit = header(response, "ratelimit")?;
        let field = |name: &str| {
            limit.split([';', ',']).find_map(|it| it.trim().strip_prefix(name)?.parse::<u64>().ok())
        };
        let is_spent = response.status() == StatusCode::TOO_MANY_REQUESTS && field("r=")? == 0;
        field("t=").filter(|_| is_spent).map(|it| Duration::from_secs(it.saturating_add(1)))
    };
    until_reset().or_else(|| http::retry_after(response.headers()))
}
