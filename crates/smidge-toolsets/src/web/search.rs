//! Asks the search services, and merges their answers to several phrasings.

use futures_util::future::join_all;
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};
use smidge_protocol::one_line;
use smidge_settings::Settings;
use smidge_tools::{ToolError, Workbench};

use super::Result;
use super::http::{MOVE_ON, Service};
use super::outgoing::{as_sent, page_url};

const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_HITS: usize = 8;
const TITLE_LETTERS: usize = 120;
const SNIPPET_LETTERS: usize = 300;
/// The usual constant of reciprocal rank fusion. It lets agreement outweigh one first place.
const RANK_DAMPING: f32 = 60.0;

pub(super) struct Hit {
    pub url: Url,
    pub title: String,
    pub snippet: String,
}

/// A result, in any of the services' words.
#[derive(Deserialize)]
struct Entry {
    url: String,
    title: Option<String>,
    #[serde(alias = "desc", alias = "text")]
    content: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Engine<'a> {
    Searxng { base_url: &'a str },
    Mojeek { key: &'a str },
    Exa { key: &'a str },
}

impl<'a> Engine<'a> {
    /// Those that are set up, in the order in which they are tried.
    pub(super) fn all(settings: &'a Settings) -> Result<Vec<Self>> {
        let engines = [
            settings.searxng_url.as_deref().map(|base_url| Self::Searxng { base_url }),
            settings.mojeek_key.as_deref().map(|key| Self::Mojeek { key }),
            settings.exa_key.as_deref().map(|key| Self::Exa { key }),
        ];
        let engines: Vec<_> = engines.into_iter().flatten().collect();
        if engines.is_empty() {
            return Err(ToolError::new(
                "no search service is set up",
                "the user can set web.searxng.base_url, web.mojeek.api_key or web.exa.api_key",
            ));
        }
        Ok(engines)
    }

    fn service(self, settings: &'a Settings) -> Service<'a> {
        let (name, base_url, if_denied) = match self {
            Self::Searxng { base_url } => {
                ("SearXNG", base_url, "the user can add json to search.formats in its settings.yml")
            }
            Self::Mojeek { .. } => {
                ("Mojeek", &*settings.mojeek_url, "the user can check web.mojeek.api_key")
            }
            Self::Exa { .. } => ("Exa", &*settings.exa_url, "the user can check web.exa.api_key"),
        };
        Service {
            name,
            base_url,
            if_denied,
            limit: settings.web_timeout,
            max_bytes: MAX_REPLY_BYTES,
        }
    }

    async fn search(self, query: &str, workbench: &Workbench<'_>) -> Result<Vec<Hit>> {
        let service = self.service(workbench.settings());
        let reply = service.ask(&["search"], |client, mut url| match self {
            Self::Searxng { .. } => {
                url.query_pairs_mut().extend_pairs([("q", query), ("format", "json")]);
                client.get(url)
            }
            Self::Mojeek { key } => {
                url.query_pairs_mut().extend_pairs([
                    ("q", query),
                    ("fmt", "json"),
                    ("api_key", key),
                ]);
                client.get(url)
            }
            Self::Exa { key } => client.post(url).header("x-api-key", key).json(&json!({
                "query": query,
                "numResults": MAX_HITS,
                "contents": { "text": { "maxCharacters": SNIPPET_LETTERS } },
            })),
        });
        let reply: Value = serde_json::from_slice(&reply.await?).map_err(|_| service.nonsense())?;
        let shown =
            |text: &str, letters: usize| format!("{:.letters$}", one_line(&workbench.redact(text)));
        let failed = |why: &str| {
            ToolError::new(
                format!("{} failed: {}", service.name, shown(why, TITLE_LETTERS)),
                MOVE_ON,
            )
        };
        let reply = reply.get("response").unwrap_or(&reply);
        if let Some(status) = reply["status"].as_str().filter(|status| *status != "OK") {
            return Err(failed(status));
        }
        let entries = reply["results"].as_array().ok_or_else(|| service.nonsense())?;
        let silent = &reply["unresponsive_engines"];
        if entries.is_empty() && silent.get(0).is_some() {
            return Err(failed(&format!("its engines did not answer: {silent}")));
        }
        let hit = |entry: &Value| {
            let Entry { url, title, content } = Entry::deserialize(entry).ok()?;
            Some(Hit {
                url: page_url(&url)?,
                title: shown(&title.unwrap_or_default(), TITLE_LETTERS),
                snippet: shown(&content.unwrap_or_default(), SNIPPET_LETTERS),
            })
        };
        Ok(entries.iter().filter_map(hit).take(MAX_HITS * 2).collect())
    }
}

/// The best hits of the first of `engines` that answers any of `queries`.
pub(super) async fn search(
    engines: &[Engine<'_>],
    queries: &[String],
    workbench: &Workbench<'_>,
) -> Result<Vec<Hit>> {
    let mut failures = Vec::new();
    for engine in engines {
        let answers = join_all(queries.iter().map(|query| engine.search(query, workbench))).await;
        if let Some(Err(ToolError(failure))) =
            answers.first().filter(|_| answers.iter().all(Result::is_err))
        {
            failures.push(failure.clone());
            continue;
        }
        for failure in failures {
            workbench.events().notice(failure.lines().next().unwrap_or_default());
        }
        return Ok(merge(answers.into_iter().flatten()));
    }
    Err(ToolError(failures.join("\n")))
}

fn merge(rankings: impl Iterator<Item = Vec<Hit>>) -> Vec<Hit> {
    let mut merged: Vec<(f32, Hit)> = Vec::new();
    for (rank, hit) in rankings.flat_map(|hits| hits.into_iter().enumerate()) {
        let score = 1.0 / (RANK_DAMPING + rank as f32);
        match merged.iter_mut().find(|(_, known)| as_sent(&known.url) == as_sent(&hit.url)) {
            Some((total, _)) => *total += score,
            None => merged.push((score, hit)),
        }
    }
    merged.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    merged.into_iter().take(MAX_HITS).map(|(_, hit)| hit).collect()
}
