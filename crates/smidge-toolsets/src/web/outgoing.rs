//! What may go out, and whether the user has to approve it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use percent_encoding::percent_decode_str;
use regex::{Regex, regex};
use reqwest::Url;
use smidge_protocol::one_line;
use smidge_tools::{Effect, ToolError, Workbench};
use smidge_workspace::secrets::MARKER;

use super::Result;

const MAX_URL_BYTES: usize = 2048;

pub(super) fn require_web(workbench: &Workbench) -> Result<()> {
    if workbench.settings().web_enabled {
        return Ok(());
    }
    Err(ToolError::new("not allowed: the web is off", "the user can turn it on with --web"))
}

/// A query or prompt as it goes out: one line, without secrets.
pub(super) fn line(workbench: &Workbench, text: &str, max_letters: usize) -> Result<String> {
    let line = without_secrets(workbench, text);
    if !line.contains(char::is_alphanumeric) || line.chars().count() > max_letters {
        return Err(ToolError::new(
            "the text is empty, a secret or too long",
            format!("give words, up to {max_letters} characters"),
        ));
    }
    Ok(line)
}

pub(super) fn without_secrets(workbench: &Workbench, text: &str) -> String {
    one_line(&workbench.redact(text).replace(MARKER, " "))
}

/// Whether the user typed every word of `text`.
pub(super) fn is_users_own(workbench: &Workbench, text: &str) -> bool {
    let (request, text) = (workbench.request().to_lowercase(), text.to_lowercase());
    fn words(text: &str) -> HashSet<&str> {
        let bare = |word| str::trim_matches(word, |letter: char| ".,;:!?'\"`()".contains(letter));
        text.split_whitespace().map(bare).collect()
    }
    words(&text).is_subset(&words(&request))
}

/// `text` as the address of a page, if it is one that may be fetched.
pub(super) fn page_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str().len() <= MAX_URL_BYTES
            && url.username().is_empty()
            && url.password().is_none()
    })
}

/// A URL that the model or the user gave. One with a secret cut out would be of no use.
pub(super) fn url(workbench: &Workbench, text: &str) -> Result<Url> {
    let text = text.trim().trim_matches(['<', '>']);
    let has_secret = |form: &str| workbench.redact(form).contains(MARKER);
    let url = page_url(&if text.contains("://") { text.into() } else { format!("https://{text}") });
    let forms = [text, url.as_ref().map_or("", Url::as_str)];
    if forms
        .iter()
        .any(|it| has_secret(it) || has_secret(&percent_decode_str(it).decode_utf8_lossy()))
    {
        return Err(ToolError::new("not allowed: the URL holds a secret", "leave the secret out"));
    }
    url.ok_or_else(|| {
        let hint =
            format!("give an http or https URL of up to {MAX_URL_BYTES} bytes, with no login");
        ToolError::new("that is not the address of a page", hint)
    })
}

pub(super) fn url_pattern() -> &'static Regex {
    regex!(r#"(?i)\bhttps?://[^\s<>"`]+"#)
}

/// The URLs in a sentence, without the punctuation around them.
pub(super) fn urls_in(text: &str) -> impl Iterator<Item = &str> {
    url_pattern().find_iter(text).map(|found| {
        let closers = if found.as_str().contains('(') { ".,;:!?'" } else { ".,;:!?')" };
        found.as_str().trim_end_matches(|letter| closers.contains(letter))
    })
}

/// `url` without the part that stays on this side.
pub(super) fn as_sent(url: &Url) -> Url {
    let mut url = url.clone();
    url.set_fragment(None);
    url
}

/// The pages that a search has named or a scout has read, which the model cannot have made up.
#[derive(Clone, Default)]
pub(super) struct KnownUrls(Arc<Mutex<HashSet<Url>>>);

impl KnownUrls {
    pub(super) fn add(&self, url: &Url) {
        self.0.lock().unwrap().insert(as_sent(url));
    }

    pub(super) fn effect_of_fetching(&self, url: &Url, workbench: &Workbench) -> Effect {
        let url = as_sent(url);
        let is_vouched = workbench.is_direct()
            || urls_in(workbench.request())
                .filter_map(page_url)
                .any(|typed| as_sent(&typed) == url)
            || self.0.lock().unwrap().contains(&url);
        Effect::Send { texts: vec![url.into()], is_vouched }
    }
}
