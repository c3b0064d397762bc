//! Which requests are for the web, and how smidge answers them when the model picks no steps.

use std::sync::LazyLock;

use async_trait::async_trait;
use regex::{Regex, regex};
use serde_json::json;
use smidge_settings::Settings;
use smidge_tools::{Lack, NarrowQuestion, Tool, Toolset, Workbench, mentions};

use super::excerpt::{is_stop_word, without_links};
use super::outgoing::{url_pattern, urls_in, without_secrets};
use super::tools::{Fetch, MAX_QUERY_LETTERS, PAGES_READ, Research, Scout};
use super::{Result, image};
use crate::guiding::{PROMPTS, opening, with_attachment};

/// A small model answers best from little text, and reads it at some 50 tokens a second.
const READING_BYTES: usize = 1600;
const ANSWER_TOKENS: usize = 160;
const MAX_KEYWORDS: usize = 12;

static SEARCHES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let online = r"(?:online|on\s+the\s+(?:web|internet))";
    [
        opening(&format!(
            r"(?: search\s+(?:the\s+(?:web|internet)|online|on\s+the\s+(?:web|internet)) | web\s+search
                | (?:look\s+up|find\s+out|research|check)\s+{online} )
              (?:\s+(?:for|about)\b|\s*:)\s*(?<query>.+)
            | (?:search\s+the\s+(?:web|internet)|(?:look\s+up|find\s+out)\s+{online})\s+(?<bare>(?:how|what|why|which|who|when|whether)\b.+)"
        )),
        opening(&format!(
            r"(?:look\s+up|search\s+for|research|find\s+out)\s+(?<query>.+?)\s+{online}(?:[\s.?]*$|,?\s+(?:and|then)\s)
            | (?<bare>.+[.?])\s+(?:search\s+(?:the\s+web|online)|look\s+it\s+up\s+{online})(?:\s+first)?[\s.]*$"
        )),
    ]
});

/// What a request wants from the web.
#[derive(Debug, PartialEq)]
enum Errand<'a> {
    Search(&'a str),
    Read(&'a str),
    Scout(&'a str),
}

impl<'a> Errand<'a> {
    fn in_request(request: &'a str) -> Option<Self> {
        Self::reading(request).or_else(|| Self::search(request))
    }

    fn reading(request: &'a str) -> Option<Self> {
        if !mentions(request, &["http://", "https://"]) {
            return None;
        }
        // The words before a URL that is there to be read, and not to be put into code.
        let reading = regex!(
            r"(?xis)(?: (?:^|[.,;:(]\s*|\b(?:and|please|you|first)\s+) (?:read|fetch|see|summari[sz]e|explain|look\s+at|scout|explore|search)
            | according\s+to | following | what\s+(?:does|do|is\s+(?:on|at))
            | (?:described|documented|explained|shown)\s+(?:at|in|on) )
          (?:\s+(?:the|this))? (?:\s+(?:docs|documentation|page|article|guide|spec|site))? (?:\s+(?:at|on|in|from))? :?\s+ [<`]?
          (?<url>https?://\S+)"
        );
        let found = reading.captures(request.trim_start())?;
        let url = urls_in(found.name("url")?.as_str()).next()?;
        let site = regex!(r"(?i)\b(?:scout|explore|search|docs|documentation|site)\b");
        let is_site = site.is_match(&url_pattern().replace(&found[0], ""));
        Some(if is_site { Self::Scout(url) } else { Self::Read(url) })
    }

    fn search(request: &'a str) -> Option<Self> {
        if !mentions(request, &["web", "internet", "online"]) {
            return None;
        }
        let found = SEARCHES.iter().find_map(|search| search.captures(request))?;
        let query = found.name("query").or(found.name("bare"))?.as_str();
        // Where a query ends and the rest of the order begins.
        let next_step = regex!(
            r"(?xis),?\s+(?:and\s+then|and|then)\s+(?:add|fix|write|create|update|change|implement|make|tell|summari[sz]e)\b | \n"
        );
        Some(Self::Search(next_step.split(query).next()?.trim().trim_end_matches('.')))
    }

    /// The text that bears on the request.
    async fn run(&self, workbench: &Workbench<'_>) -> Result<String> {
        let (tool, args) = match *self {
            Self::Read(url) => (Fetch::NAME, json!({ "url": url })),
            Self::Scout(url) => (Scout::NAME, json!({ "url": url })),
            Self::Search(words) => {
                let words = without_secrets(workbench, words);
                let keywords = keywords(&words);
                let is_short = words.chars().count() <= MAX_QUERY_LETTERS;
                let query = if is_short { &words } else { &keywords };
                (Research::NAME, json!({ "query": query, "also": [keywords] }))
            }
        };
        let usual_limit = workbench.output_bytes();
        workbench.limit_output(usual_limit.min(READING_BYTES));
        let text = workbench.try_call(tool, args).await;
        workbench.limit_output(usual_limit);
        let text = without_links(&text?);
        Ok(text.rsplit_once(PAGES_READ).map_or(&*text, |(text, _)| text).trim().to_owned())
    }

    async fn answer(&self, workbench: &Workbench<'_>) -> Result<String> {
        let pages = self.run(workbench).await?;
        let task = match self {
            Self::Search(query) => query.to_string(),
            Self::Read(_) | Self::Scout(_) => {
                url_pattern().replace_all(workbench.request(), "the page").into()
            }
        };
        let task = with_attachment(&task, workbench);
        let question = PROMPTS.fill("web_answer", &[("pages", &pages), ("task", &task)]);
        let answer = workbench.ask(NarrowQuestion::new(question, ANSWER_TOKENS)).await?;
        // An address that the model made up would pass for a source.
        let is_sound = !answer.trim().is_empty() && urls_in(&answer).all(|url| pages.contains(url));
        Ok(if is_sound { answer.trim().to_owned() } else { pages })
    }
}

/// A second phrasing that needs no approval, since it has only the user's own words.
fn keywords(text: &str) -> String {
    let words = text.split_whitespace().map(|word| word.trim_matches(['?', '.', ',', '`']));
    let telling = words.filter(|word| word.len() <= 30 && !word.is_empty() && !is_stop_word(word));
    telling.take(MAX_KEYWORDS).collect::<Vec<_>>().join(" ")
}

/// Whether the user means their words to be searched for.
pub(super) fn invites_search(request: &str, settings: &Settings) -> bool {
    settings.web_research_first || matches!(Errand::in_request(request), Some(Errand::Search(_)))
}

pub(super) struct Web;

#[async_trait]
impl Toolset for Web {
    fn has_everyday_name(&self) -> bool {
        true
    }

    fn is_offered(&self, settings: &Settings) -> bool {
        settings.web_enabled
    }

    fn is_wanted(&self, request: &str, settings: &Settings) -> bool {
        Errand::in_request(request).is_some()
            || settings.web_research_first && !image::is_wanted(request)
    }

    fn lack(&self, workbench: &Workbench<'_>) -> Option<Lack> {
        let (request, settings) = (workbench.request(), workbench.toolkit().settings());
        (!settings.web_enabled && Errand::in_request(request).is_some()).then(|| Lack {
            advice: "The web is off, so nothing is searched or fetched. Add --web to turn it on.",
            // A URL may be only pointed to, in a request about something else.
            is_vital: !regex!(r"(?i)\bsee\b[^/]*https?://").is_match(request),
        })
    }

    async fn notes(&self, _: &str, _: &Workbench<'_>) -> String {
        PROMPTS.fill("web_notes", &[])
    }

    async fn read_up(&self, workbench: &Workbench<'_>) -> String {
        // What follows the first line is often pasted code.
        let first_line = workbench.request().trim().lines().next().unwrap_or_default();
        let errand = Errand::in_request(workbench.request()).unwrap_or(Errand::Search(first_line));
        let pages = errand.run(workbench).await;
        pages.map(|pages| PROMPTS.fill("web_background", &[("pages", &pages)])).unwrap_or_default()
    }

    async fn guide(&self, workbench: &Workbench<'_>) -> Option<Result<String>> {
        let errand =
            Errand::in_request(workbench.request()).filter(|_| workbench.background().is_none())?;
        Some(errand.answer(workbench).await)
    }
}

#[cfg(test)]
mod tests {
    use super::Errand::{self, *};

    #[test]
    fn only_a_request_to_search_or_read_is_for_the_web() {
        for (request, errand) in [
            ("Search the web for tokio timeouts.", Search("tokio timeouts")),
            ("search online: what is PEP 723?", Search("what is PEP 723?")),
            ("Please look up the HTTP 429 status online", Search("the HTTP 429 status")),
            ("What is new in Rust 1.95? Search the web.", Search("What is new in Rust 1.95?")),
            ("Search the web for the CRC-8 table and add it to crc.py", Search("the CRC-8 table")),
            ("Summarize https://a.test/post.", Read("https://a.test/post")),
            ("What does <https://a.test/x> say about retries?", Read("https://a.test/x")),
            ("Add retries (see https://a.test/docs)", Read("https://a.test/docs")),
            ("Search the docs at https://a.test/v2/ for retries", Scout("https://a.test/v2/")),
        ] {
            assert_eq!(Errand::in_request(request), Some(errand), "{request}");
        }
        for request in [
            "Fix the web server",
            "search the web folder for TODO",
            "Add a search box to the web page",
            "Change the API URL to https://a.test/v2",
            "Make the client fetch https://a.test/v2",
            "Why does the request to http://localhost:3000 fail?",
            "check whether the user is online",
            "web search is broken in search.py",
        ] {
            assert_eq!(Errand::in_request(request), None, "{request}");
        }
    }
}
