//! What OpenAI's two APIs share.

use serde_json::json;

use super::json::Fingerprint;
use super::server::Server;
use super::service::{BEARER, Service};
use super::{Api, Remote, UNASKED_THINKING};
use crate::Request;

pub(super) const SERVICE: Service = Service {
    name: "openai",
    official_url: "https://api.openai.com/v1",
    key_variables: &["OPENAI_API_KEY"],
    key_header: BEARER,
    headers: &[],
};

/// The API does not report a model's limits, so they go by its name.
pub(super) struct Family {
    window: Option<usize>,
    output_cap: Option<usize>,
    pub reasons: bool,
}

impl Family {
    pub(super) fn of(model: &str) -> Self {
        let known = [
            ("gpt-3.5", 16_385, 4096, false),
            ("gpt-4.1", 1_047_576, 32_768, false),
            ("gpt-4o", 128_000, 16_384, false),
            ("gpt-4-turbo", 128_000, 4096, false),
            ("gpt-4", 8192, 4096, false),
            ("gpt-5-chat", 128_000, 16_384, false),
            ("gpt-5.6", 922_000, 128_000, true),
            ("gpt-5", 272_000, 128_000, true),
            ("gpt-6", 922_000, 128_000, true),
            ("o", 200_000, 100_000, true),
        ];
        let model = model.trim_start_matches("ft:");
        match known.into_iter().find(|(prefix, ..)| model.starts_with(prefix)) {
            Some((_, window, cap, reasons)) => {
                Self { window: Some(window), output_cap: Some(cap), reasons }
            }
            None => Self { window: None, output_cap: None, reasons: true },
        }
    }

    /// The user's word goes before the table's. A model newer than the table has at least 128,000.
    pub(super) fn open(&self, server: Server, api: impl Api + 'static) -> Remote {
        let window = server.endpoint.window.or(self.window).unwrap_or(128_000);
        let capabilities = server.capabilities(Some(window));
        Remote::new(server, api, capabilities).with_output_cap(self.output_cap)
    }
}

/// Reasoning counts against the same limit as the reply.
pub(super) fn budget(request: &Request, reasons: bool) -> usize {
    request.max_tokens + request.thinking_tokens.max(if reasons { UNASKED_THINKING } else { 0 })
}

/// The same for all requests that begin alike, which sends them to the same cache.
pub(super) fn cache_key(request: &Request) -> String {
    Fingerprint::of(&json!([request.tools, request.messages.first()])).finish()
}
