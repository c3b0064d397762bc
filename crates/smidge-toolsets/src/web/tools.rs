//! The four tools: search, fetch, both at once, and scout.

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use smidge_protocol::tokens::weight;
use smidge_tools::{Action, Effect, Tool, ToolError, Workbench, listing};

use super::excerpt::{Terms, excerpts, parts, without_links};
use super::fetch::{Fetcher, Page};
use super::outgoing::{self, KnownUrls, require_web};
use super::search::{Engine, Hit, search};
use super::{Result, TOOLSET, scout};

pub(super) const MAX_QUERY_LETTERS: usize = 400;
const MAX_PHRASINGS: usize = 4;
/// The hits that count as an answer's sources, and that `web_research` reads.
const BEST_HITS: usize = 3;
const USUAL_DEPTH: usize = 2;

#[derive(Deserialize, JsonSchema)]
pub(super) struct SearchArgs {
    query: String,
    also: Option<Vec<String>>,
}

impl SearchArgs {
    /// What the search sends, and the search itself.
    fn prepare<'a>(
        self,
        known: &'a KnownUrls,
        workbench: &'a Workbench,
    ) -> Result<(Effect, impl Future<Output = Result<Vec<Hit>>> + Send + 'a)> {
        require_web(workbench)?;
        let settings = workbench.settings();
        let (engines, mut queries) = (Engine::all(settings)?, Vec::new());
        let others = self.also.iter().flatten().filter(|phrasing| !phrasing.trim().is_empty());
        for phrasing in [&self.query].into_iter().chain(others).take(MAX_PHRASINGS) {
            let query = outgoing::line(workbench, phrasing, MAX_QUERY_LETTERS)?;
            if !queries.contains(&query) {
                queries.push(query);
            }
        }
        let is_vouched = workbench.is_direct()
            || (settings.web_research_first || workbench.ticket().topic() == Some(TOOLSET))
                && queries.iter().all(|query| outgoing::is_users_own(workbench, query));
        let effect = Effect::Send { texts: queries.clone(), is_vouched };
        Ok((effect, async move {
            let hits = search(&engines, &queries, workbench).await?;
            hits.iter().for_each(|hit| known.add(&hit.url));
            hits.iter()
                .take(BEST_HITS)
                .for_each(|hit| workbench.ticket().note_search_result(hit.url.as_str()));
            Ok(hits)
        }))
    }
}

fn list_hits(hits: &[Hit], workbench: &Workbench) -> String {
    let entries = hits.iter().map(|hit| format!("{}\n{}\n{}\n", hit.title, hit.url, hit.snippet));
    listing(entries, hits.len(), workbench.output_bytes(), "narrow the query")
}

/// The passages of `pages` that have most to do with `terms`, each page's under its address.
fn digest(pages: &[Page], terms: &Terms, max_bytes: usize, workbench: &Workbench) -> String {
    let texts: Vec<_> = pages.iter().map(|page| without_links(&page.text)).collect();
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    let kept = pages.iter().zip(excerpts(&texts, terms, max_bytes));
    let sections = kept.filter(|(_, text)| !text.trim().is_empty()).map(|(page, text)| {
        workbench.ticket().note_page(page.url.as_str());
        format!("From {}:\n{}", page.url, text.trim())
    });
    sections.collect::<Vec<_>>().join("\n\n")
}

/// What a call is after: what it says, or else what the user asked.
fn subject<'a>(about: Option<&'a str>, workbench: &'a Workbench) -> &'a str {
    let request = if workbench.is_direct() { "" } else { workbench.request() };
    about.filter(|about| !about.trim().is_empty()).unwrap_or(request)
}

pub(super) struct Search(pub KnownUrls);

impl Tool for Search {
    const NAME: &str = "web_search";
    const DESCRIPTION: &str = "List pages for a query; also is a list of other phrasings";
    type Args = SearchArgs;

    fn prepare<'a>(&'a self, args: SearchArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        let (effect, hits) = args.prepare(&self.0, workbench)?;
        Ok(Action::new(effect, async move { Ok(list_hits(&hits.await?, workbench)) }))
    }
}

pub(super) struct Research(pub KnownUrls);

impl Tool for Research {
    const NAME: &str = "web_research";
    const DESCRIPTION: &str = "Search, and read what the best pages say on the query";
    type Args = SearchArgs;

    fn prepare<'a>(&'a self, args: SearchArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        let terms = Terms::of(&args.query);
        let (effect, hits) = args.prepare(&self.0, workbench)?;
        Ok(Action::new(effect, async move {
            let (hits, fetcher) = (hits.await?, Fetcher::new(workbench));
            if hits.is_empty() {
                return Err(ToolError::new("the search found nothing", "try other words"));
            }
            let fetches = hits.iter().take(BEST_HITS).map(|hit| fetcher.follow(&hit.url));
            let pages: Vec<_> = join_all(fetches).await.into_iter().flatten().collect();
            Ok(match digest(&pages, &terms, workbench.output_bytes(), workbench) {
                text if text.is_empty() => {
                    format!(
                        "No page could be read. The search found:\n{}",
                        list_hits(&hits, workbench)
                    )
                }
                text => text,
            })
        }))
    }
}

pub(super) struct Fetch(pub KnownUrls);

#[derive(Deserialize, JsonSchema)]
pub(super) struct FetchArgs {
    url: String,
    about: Option<String>,
    part: Option<usize>,
}

impl Tool for Fetch {
    const NAME: &str = "web_fetch";
    const DESCRIPTION: &str =
        "Read a page; of a long one, what it says about something, or one part";
    type Args = FetchArgs;

    fn prepare<'a>(&'a self, args: FetchArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        require_web(workbench)?;
        let url = outgoing::url(workbench, &args.url)?;
        Ok(Action::new(self.0.effect_of_fetching(&url, workbench), async move {
            let page = Fetcher::new(workbench).fetch(&url).await?;
            // The user has let this very address go out, so its other parts tell nobody more.
            self.0.add(&url);
            let about = subject(args.about.as_deref().or(url.fragment()), workbench);
            let text = cut(page.text.trim(), about, args.part, workbench.output_bytes())?;
            workbench.ticket().note_page(page.url.as_str());
            Ok(format!("From {}:\n{text}", page.url))
        }))
    }
}

fn cut(text: &str, about: &str, part: Option<usize>, max_bytes: usize) -> Result<String> {
    if text.is_empty() {
        return Err(ToolError::new(
            "the page has no text; it may need JavaScript",
            "try another page",
        ));
    }
    if weight(text) <= max_bytes && part.is_none_or(|part| part <= 1) {
        return Ok(text.to_owned());
    }
    let parts = parts(text, max_bytes);
    let count = parts.len();
    let Some(number) = part else {
        let kept = excerpts(&[text], &Terms::of(about), max_bytes).concat();
        return Ok(format!(
            "{}\n[cut; for more, give about, or a part from 1 to {count}]",
            kept.trim()
        ));
    };
    let text = parts.get(number.max(1) - 1).ok_or_else(|| {
        ToolError::new("the page has no such part", format!("choose one from 1 to {count}"))
    })?;
    Ok(format!("{}\n[part {} of {count}]", text.trim(), number.max(1)))
}

pub(super) struct Scout(pub KnownUrls);

#[derive(Deserialize, JsonSchema)]
pub(super) struct ScoutArgs {
    url: String,
    about: Option<String>,
    depth: Option<usize>,
}

impl Tool for Scout {
    const NAME: &str = "web_scout";
    const DESCRIPTION: &str =
        "Follow a documentation site's links, to find what it says about something";
    type Args = ScoutArgs;

    fn prepare<'a>(&'a self, args: ScoutArgs, workbench: &'a Workbench) -> Result<Action<'a>> {
        require_web(workbench)?;
        let url = outgoing::url(workbench, &args.url)?;
        let depth = args.depth.unwrap_or(USUAL_DEPTH);
        if depth > scout::MAX_DEPTH {
            let hint = format!("give a depth of at most {}", scout::MAX_DEPTH);
            return Err(ToolError::new("that is too deep", hint));
        }
        Ok(Action::new(self.0.effect_of_fetching(&url, workbench), async move {
            let terms = Terms::of(subject(args.about.as_deref(), workbench));
            let pages = scout::scout(&url, depth, &terms, workbench).await?;
            pages.iter().for_each(|page| self.0.add(&page.url));
            let quarter = workbench.output_bytes() / 4;
            let urls = pages.iter().map(|page| page.url.to_string());
            let urls = listing(urls, pages.len(), quarter, "scout from one of these");
            Ok(format!(
                "{}\n\n{PAGES_READ}\n{urls}",
                digest(&pages, &terms, quarter * 3, workbench)
            ))
        }))
    }
}

pub(super) const PAGES_READ: &str = "Pages read:";
