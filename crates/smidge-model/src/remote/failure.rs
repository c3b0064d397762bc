//! Why a request failed, and what might help.

use std::error::Error;
use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::json::Lenient;
use crate::http::{self, seconds};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The same request may succeed later.
    Passing,
    /// Nothing listens there, for now.
    Unreachable,
    Permanent,
    Overflow,
    /// The server takes no tools, or could not parse a call.
    Tools,
    /// The server lets only the assistant speak after a tool, or after the user.
    Roles,
    /// The server refuses reasoning that it is given back.
    Reasoning,
    /// The model thought until its budget ran out.
    Overthought,
}

/// The status does not classify an error: some come inside a 200, and some 500s are permanent.
/// The first row with a phrase that the error contains decides.
const PHRASES: [(Kind, &[&str]); 5] = [
    (
        Kind::Overflow,
        &[
            "exceed_context_size",
            "context_length_exceeded",
            "maximum context length",
            "maximum model length",
            "exceeds the context",
            "exceeds the available context",
            "exceed context limit",
            "longer than the context",
            "longer than the model's context",
            "maximum prompt length",
            "input is too long",
            "exceeded model token limit",
            "context window exceeds limit",
            "context length of only",
            "context the overflows",
            "greater than the context length",
            "prompt is too long",
            "prompt too long",
            "request_too_large",
            "exceeds the maximum number of tokens",
            "too many tokens: total",
            "too many tokens: size",
        ],
    ),
    (
        Kind::Tools,
        &[
            "does not support tools",
            "tools are not supported",
            "tools is not supported",
            "support tool use",
            "function calling is not enabled",
            "tools param requires",
            "enable-auto-tool-choice",
            "parsing tool call",
            "parse tool call",
            "tool call parsing failed",
            "failed to parse input",
            "does not match the expected",
            "xml syntax error",
            "tool_use_failed",
            "roles must alternate",
        ],
    ),
    (Kind::Roles, &["unexpected role"]),
    (
        Kind::Reasoning,
        &[
            "`signature`",
            "thought signature",
            "different conversation",
            "blocks in the latest assistant message",
            "encrypted content",
            "encrypted_content",
        ],
    ),
    (
        Kind::Permanent,
        &[
            "insufficient_quota",
            "perday",
            "spend limit",
            "invalid_prompt",
            "bio_policy",
            "policy_violation",
            "jinja",
            "not supported",
            "not_supported",
            "does not support",
            "requires more system memory",
            "unable to load model",
            "too large to process",
        ],
    ),
];

#[derive(Debug, Clone)]
pub(super) struct Failure {
    pub kind: Kind,
    /// The HTTP status, if the server answered with an error.
    pub status: Option<u16>,
    /// In the server's own words where it had any. It may still hold the key.
    pub message: String,
    /// The pause that the server asked for.
    pub wait: Option<Duration>,
}

impl Failure {
    pub(super) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, status: None, message: message.into(), wait: None }
    }

    pub(super) fn unanswered(error: reqwest::Error) -> Self {
        let (kind, what) = if error.is_connect() {
            (Kind::Unreachable, "cannot be reached")
        } else {
            (Kind::Passing, "gave no answer")
        };
        Self::new(kind, format!("{what}: {}", http::root_cause(&error.without_url())))
    }

    pub(super) fn broken(error: &dyn Error) -> Self {
        Self::new(Kind::Passing, format!("broke off its reply: {}", http::root_cause(error)))
    }

    /// The service's filter stopped the reply.
    pub(super) fn withheld(reason: &str) -> Self {
        Self {
            status: Some(200),
            ..Self::new(Kind::Permanent, format!("reply withheld ({reason})"))
        }
    }

    /// An error inside a reply that began with status 200.
    pub(super) fn in_stream(error: &Value) -> Self {
        let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let invalid = error["type"] == "invalid_request_error";
        let status = code.filter(|code| (400..600).contains(code));
        Self::reported(status.unwrap_or(if invalid { 400 } else { 500 }), error)
    }

    pub(super) fn answered(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let json = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body.trim()));
        let json = json.items().first().unwrap_or(&json);
        let mut failure = Self::reported(status, json.get("error").unwrap_or(json));
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let milliseconds = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000);
        failure.wait = milliseconds.or(http::retry_after(headers)).or(failure.wait);
        if failure.kind == Kind::Passing && header("x-should-retry") == Some("false") {
            failure.kind = Kind::Permanent;
        }
        failure
    }

    fn reported(status: u16, error: &Value) -> Self {
        let whole = error.to_string();
        let lowercase = whole.to_lowercase();
        let known = PHRASES.iter().find(|(_, all)| all.iter().any(|one| lowercase.contains(one)));
        let kind = match (known, status) {
            (Some((kind, _)), _) => *kind,
            (None, 413) => Kind::Overflow,
            (None, 408 | 409 | 429 | 500 | 502..) => Kind::Passing,
            (None, _) => Kind::Permanent,
        };
        let message = error["message"].as_str().or(error.as_str()).unwrap_or(&whole);
        // OpenRouter passes on the words of the service behind it.
        let mut message =
            format!("{message} {}", error["metadata"]["raw"].text()).trim().to_owned();
        if !message.contains(error["param"].text()) {
            message += &format!(" ({})", error["param"].text());
        }
        let delay = error["details"].items().iter().find_map(|item| item["retryDelay"].as_str());
        let wait = delay.and_then(|delay| seconds(delay.trim_end_matches('s')));
        Self { kind, status: Some(status), message, wait }
    }

    /// Whether the server turned down the request's image. No two of them word that alike.
    pub(super) fn is_about_images(&self) -> bool {
        let message = self.message.to_lowercase();
        self.kind != Kind::Overflow
            && matches!(self.status, Some(400 | 404 | 415 | 422 | 500))
            && ["image", "multimodal"].iter().any(|word| message.contains(word))
    }

    /// Whether the server found fault with the request, and its words include the name `field`.
    pub(super) fn objects_to(&self, field: &str) -> bool {
        let mut words =
            self.message.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        self.kind == Kind::Permanent
            && matches!(self.status, Some(400 | 422))
            && words.any(|word| word.eq_ignore_ascii_case(field))
    }
}
