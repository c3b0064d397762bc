//! Which requests are for the web, and how smidge answers them when the model picks no steps.

use async_trait::async_trait;
use serde_json::json;
use smidge_protocol::Problem;
use smidge_settings::Settings;
use smidge_tools::{Guided, NarrowQuestion, Ticket, Tool, Toolset, Wording};

use super::excerpt::{is_stop_word, without_links};
use super::outgoing::{url_pattern, urls_in, without_secrets};
use super::tools::{Fetch, MAX_QUERY_LETTERS, PAGES_READ, Research, Scout};
use super::{Result, TOOLSET};
use crate::guiding::{PROMPTS, QUESTIONS, with_attachment};

/// A small model answers best from little text, and reads it at some 50 tokens a second.
const READING_BYTES: usize = 1600;
const ANSWER_TOKENS: usize = 160;
const MAX_KEYWORDS: usize = 12;

/// What a request wants from the web.

#[derive(Clone, Copy)]
enum Errand<'a> {
    Search(&'a str),
    Read(&'a str),
    /// A page that the request only points to.
    See(&'a str),
    Scout(&'a str),
}

impl<'a> Errand<'a> {
    async fn of(ticket: &'a Ticket<'_>) -> std::result::Result<Option<Self>, Problem> {
        if let Some(url) = urls_in(ticket.request()).next() {
            let errands = [
                ("no", None),
                ("page", Some(Self::Read(url))),
                ("see", Some(Self::See(url))),
                ("site", Some(Self::Scout(url))),
            ];
            return Ok(ticket.choose(&QUESTIONS["page"], &errands).await?.flatten());
        }
        if ticket.topic() != Some(TOOLSET) {
            return Ok(None);
        }
        Ok(ticket.quote(&QUESTIONS["query"]).await?.map(Self::Search))
    }

    /// The text that bears on the request.
    async fn run(&self, ticket: &Ticket<'_>) -> Result<String> {
        let (tool, args) = match *self {
            Self::Read(url) | Self::See(url) => (Fetch::NAME, json!({ "url": url })),
            Self::Scout(url) => (Scout::NAME, json!({ "url": url })),
            Self::Search(words) => {
                let words = without_secrets(&ticket.workbench(), words);
                let keywords = keywords(&words);
                let is_short = words.chars().count() <= MAX_QUERY_LETTERS;
                let query = if is_short { &words } else { &keywords };
                (Research::NAME, json!({ "query": query, "also": [keywords] }))
            }
        };
        let usual_limit = ticket.output_bytes();
        ticket.limit_output(usual_limit.min(READING_BYTES));
        let text = ticket.try_call(tool, args).await;
        ticket.limit_output(usual_limit);
        let text = without_links(&text?);
        Ok(text.rsplit_once(PAGES_READ).map_or(&*text, |(text, _)| text).trim().to_owned())
    }

    async fn answer(&self, ticket: &Ticket<'_>) -> Result<String> {
        let pages = self.run(ticket).await?;
        let task = match self {
            Self::Search(query) => query.to_string(),
            _ => url_pattern().replace_all(ticket.request(), "the page").into(),
        };
        let task = with_attachment(&task, ticket);
        let question = PROMPTS.fill("web_answer", &[("pages", &pages), ("task", &task)]);
        let answer = ticket.ask(NarrowQuestion::new(question, ANSWER_TOKENS)).await?;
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

pub(super) struct Web;

#[async_trait]
impl Toolset for Web {
    fn is_offered(&self, settings: &Settings) -> bool {
        settings.web_enabled
    }

    /// Also while it is off, since a model would make up what it was to look up.
    fn purpose(&self, _: &Settings) -> Option<&'static Wording> {
        Some(&QUESTIONS["for_web"])
    }

    fn is_named_in(&self, request: &str, settings: &Settings) -> bool {
        settings.web_research_first || request.contains("://")
    }

    async fn lack(
        &self,
        ticket: &Ticket<'_>,
    ) -> std::result::Result<Option<&'static str>, Problem> {
        let advice = "The web is off, so nothing is searched or fetched. Add --web to turn it on.";
        if ticket.toolkit().settings().web_enabled {
            return Ok(None);
        }
        Ok(match Errand::of(ticket).await? {
            Some(Errand::See(_)) => {
                ticket.events().notice(advice);
                None
            }
            errand => errand.map(|_| advice),
        })
    }

    async fn notes(&self, _: &Ticket<'_>) -> String {
        PROMPTS.fill("web_notes", &[])
    }

    async fn read_up(&self, ticket: &Ticket<'_>) -> Guided {
        // What follows the first line is often pasted code.
        let first_line = ticket.request().trim().lines().next().map(Errand::Search);
        let unasked = first_line
            .filter(|_| ticket.toolkit().settings().web_research_first && ticket.topic().is_none());
        let Some(errand) = Errand::of(ticket).await?.or(unasked) else { return Ok(None) };
        Ok(Some(PROMPTS.fill("web_background", &[("pages", &errand.run(ticket).await?)])))
    }

    async fn guide(&self, ticket: &Ticket<'_>) -> Guided {
        match Errand::of(ticket).await?.filter(|_| ticket.background().is_none()) {
            Some(errand) => errand.answer(ticket).await.map(Some),
            None => Ok(None),
        }
    }
}
