//! The HTTP client that providers and downloads share.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{ClientBuilder, Url, redirect};

/// A client for `url`. It has no deadline for a response: on a CPU, a server can be silent for
/// many minutes while it reads a prompt.
pub fn client_for(url: &Url) -> ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("smidge/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15));
    // What is meant for this machine must not leave it through a proxy.
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// A client that stays with the server at `url`, so that no redirect takes a key or a prompt
/// anywhere else.
pub fn client_within(url: &Url) -> ClientBuilder {
    let origin = url.origin();
    let builder = client_for(url).redirect(redirect::Policy::custom(move |attempt| {
        let stays = attempt.url().origin() == origin && attempt.previous().len() < 5;
        if stays { attempt.follow() } else { attempt.stop() }
    }));
    // Loading the system's certificates takes longer than a local request.
    if url.scheme() == "http" && is_loopback(url) { builder.tls_certs_only([]) } else { builder }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

/// The innermost cause of `error`, which is the one that tells a user something.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// The wait that `Retry-After` asks for, as a number of seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    seconds(text).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    })
}

pub(crate) fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}
