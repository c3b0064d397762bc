//! What a request has read beyond the workspace, and where it came from.

use std::sync::{Mutex, OnceLock};

use crate::Ticket;

#[derive(Default)]
pub(crate) struct Reading {
    attachment: OnceLock<String>,
    pub background: OnceLock<String>,
    pages: Mutex<Vec<String>>,
    search_results: Mutex<Vec<String>>,
}

impl Ticket<'_> {
    /// Notes the text that came with the request, such as piped input.
    pub fn attach(&self, text: &str) {
        self.reading.attachment.get_or_init(|| self.redact(text));
    }

    pub fn attachment(&self) -> Option<&str> {
        self.reading.attachment.get().map(String::as_str)
    }

    /// What the toolsets have read up, which may be nothing. `None` if they were not asked.
    pub fn background(&self) -> Option<&str> {
        self.reading.background.get().map(String::as_str)
    }

    /// Notes that the model is shown text from the page at `url`.
    pub fn note_page(&self, url: &str) {
        add(&self.reading.pages, url);
    }

    pub fn note_search_result(&self, url: &str) {
        add(&self.reading.search_results, url);
    }

    /// `answer`, followed by the pages behind it that it does not name. Search results count only
    /// where no page was read and the answer names none of them.
    pub fn with_sources(&self, answer: &str) -> String {
        let is_named = |url: &String| answer.contains(url);
        let results = self.reading.search_results.lock().unwrap().clone();
        let mut sources = self.reading.pages.lock().unwrap().clone();
        if sources.is_empty() && !results.iter().any(is_named) {
            sources = results;
        }
        sources.retain(|url| !is_named(url));
        if sources.is_empty() {
            return answer.to_owned();
        }
        format!("{answer}\n\nSources:\n  {}", sources.join("\n  "))
    }
}

fn add(urls: &Mutex<Vec<String>>, url: &str) {
    let mut urls = urls.lock().unwrap();
    if !urls.iter().any(|known| known == url) {
        urls.push(url.to_owned());
    }
}
