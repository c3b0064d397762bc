//! Fetches a page. Each redirect is checked like the first address.

use std::collections::HashMap;
use std::sync::Mutex;

use encoding_rs::{Encoding, UTF_8};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::{Client, Response, Url};
use serde_json::json;
use smidge_protocol::ToolCall;
use smidge_tools::{Effect, Tool, ToolError, Workbench};

use super::html::{self, Link};
use super::outgoing::{as_sent, page_url};
use super::{Result, address, http, tools};

const MAX_PAGE_MIB: usize = 5;
const MAX_REDIRECTS: usize = 5;
const ACCEPTED: &str = "text/html, text/markdown, text/plain;q=0.9, */*;q=0.1";

pub(super) struct Page {
    /// Where it was found, after any redirects.
    pub url: Url,
    /// Markdown or plain text, without secrets.
    pub text: String,
    pub links: Vec<Link>,
}

/// Fetches the pages of one call, with one client for each site.
pub(super) struct Fetcher<'a> {
    workbench: &'a Workbench<'a>,
    clients: Mutex<HashMap<String, Client>>,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(workbench: &'a Workbench<'a>) -> Self {
        Self { workbench, clients: Mutex::default() }
    }

    /// A page that another tool than `web_fetch` leads to.
    pub(super) async fn follow(&self, url: &Url) -> Result<Page> {
        self.obey_rules(url).await?;
        self.fetch(url).await
    }

    /// The rules for `web_fetch` hold for every page, however it is reached.
    async fn obey_rules(&self, url: &Url) -> Result<()> {
        let url = as_sent(url).to_string();
        let call = ToolCall::new(tools::Fetch::NAME, json!({ "url": url }));
        self.workbench.permit(&call, &Effect::Send { texts: vec![url], is_vouched: true }).await
    }

    /// A page that the gate has allowed.
    pub(super) async fn fetch(&self, url: &Url) -> Result<Page> {
        let (mut url, limit) = (as_sent(url), self.workbench.settings().web_timeout);
        for _ in 0..=MAX_REDIRECTS {
            let host = http::host(&url);
            let response = http::within(limit, host, self.get(&url)).await?;
            if response.status().is_success() {
                return http::within(limit, host, self.read(response)).await;
            }
            let target = header(&response, LOCATION).filter(|_| response.status().is_redirection());
            let target = target.and_then(|target| page_url(url.join(&target).ok()?.as_str()));
            let hint = "check the URL, or try another page";
            url = as_sent(&target.ok_or_else(|| http::refusal(host, &response, hint))?);
            self.obey_rules(&url).await?;
        }
        let cause = format!("the page redirects more than {MAX_REDIRECTS} times");
        Err(ToolError::new(cause, "try another page"))
    }

    async fn get(&self, url: &Url) -> Result<Response> {
        let site = url.origin().ascii_serialization();
        let known = self.clients.lock().unwrap().get(&site).cloned();
        let client = match known {
            Some(client) => client,
            None => address::client_for_page(url, self.workbench.settings()).await?,
        };
        self.clients.lock().unwrap().insert(site, client.clone());
        let request = client.get(url.clone()).header(ACCEPT, ACCEPTED);
        // Without this header, a server is free to compress.
        let sent = request.header(ACCEPT_ENCODING, "identity").send().await;
        sent.map_err(|error| http::failure(http::host(url), error))
    }

    async fn read(&self, response: Response) -> Result<Page> {
        let url = response.url().clone();
        let kind = header(&response, CONTENT_TYPE).unwrap_or("text/html".into()).to_lowercase();
        let (kind, parameters) = kind.split_once(';').unwrap_or((&kind, ""));
        let not_text =
            || ToolError::new(format!("the page is not text, but {kind:.60}"), "try another page");
        if !["text/", "json", "xml", "javascript", "yaml", "toml"]
            .iter()
            .any(|it| kind.contains(it))
        {
            return Err(not_text());
        }
        let (bytes, is_cut) = http::body(http::host(&url), response, MAX_PAGE_MIB << 20).await?;
        let charset = parameters.split(';').find_map(|it| it.trim().strip_prefix("charset="));
        let encoding = charset.and_then(|it| Encoding::for_label(it.trim_matches('"').as_bytes()));
        let source = encoding.unwrap_or(UTF_8).decode(&bytes).0;
        if source.contains('\0') {
            return Err(not_text());
        }
        // Markdown's escapes would disguise a secret.
        let source = self.workbench.redact(&source);
        let (mut text, links) = if kind.contains("html") {
            let url = url.clone();
            self.workbench.blocking(move |_| html::convert(&source, &url)).await?
        } else {
            (source, Vec::new())
        };
        text.retain(|letter| !letter.is_control() || "\n\t".contains(letter));
        if is_cut {
            text += &format!("\n\n[the page is cut off at {MAX_PAGE_MIB} MiB]");
        }
        Ok(Page { url, text, links })
    }
}

fn header(response: &Response, name: HeaderName) -> Option<String> {
    Some(String::from_utf8_lossy(response.headers().get(name)?.as_bytes()).into_owned())
}
