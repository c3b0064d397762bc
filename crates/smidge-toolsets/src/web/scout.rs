//! Walks a documentation site from one page, likeliest links first.

use std::cmp::Reverse;
use std::collections::HashSet;

use futures_util::future::join_all;
use reqwest::Url;
use smidge_tools::Workbench;
use tokio::time::Instant;

use super::Result;
use super::excerpt::Terms;
use super::fetch::{Fetcher, Page};
use super::html::Link;

pub(super) const MAX_DEPTH: usize = 3;
const MAX_PAGES: usize = 20;
const AT_ONCE: usize = 4;
/// No page is begun after this many times `web.timeout`.
const PATIENCE: u32 = 2;
const NOT_PAGES: [&str; 12] =
    ["css", "epub", "gif", "gz", "ico", "jpeg", "jpg", "js", "pdf", "png", "svg", "zip"];

/// The page at `start`, and those within `depth` links of it that lie in its folder.
pub(super) async fn scout(
    start: &Url,
    depth: usize,
    terms: &Terms,
    workbench: &Workbench<'_>,
) -> Result<Vec<Page>> {
    let deadline = Instant::now() + workbench.settings().web_timeout * PATIENCE;
    let fetcher = Fetcher::new(workbench);
    let mut pages = vec![fetcher.follow(start).await?];
    let first = pages[0].url.clone();
    let mut seen = HashSet::from([start.clone(), first.clone()]);
    let (mut links, mut left) = (Vec::new(), MAX_PAGES - 1);
    for levels_left in (1..=depth).rev() {
        let found = pages.iter_mut().flat_map(|page| std::mem::take(&mut page.links));
        links.extend(
            found.filter(|link| is_within(&link.url, &first) && seen.insert(link.url.clone())),
        );
        links.sort_by_cached_key(|link| Reverse(promise(link, terms)));
        // A wide level must leave room for the deeper ones.
        let share = left.div_ceil(levels_left).min(links.len());
        let chosen: Vec<_> = links.drain(..share).collect();
        left -= share;
        for batch in chosen.chunks(AT_ONCE).take_while(|_| Instant::now() < deadline) {
            let fetched = join_all(batch.iter().map(|link| fetcher.follow(&link.url))).await;
            for page in fetched.into_iter().flatten() {
                if is_within(&page.url, &first) && pages.iter().all(|it| it.text != page.text) {
                    pages.push(page);
                }
            }
        }
    }
    Ok(pages)
}

fn is_within(url: &Url, first: &Url) -> bool {
    let folder = first.path().trim_end_matches(|letter| letter != '/');
    let ending = url.path().rsplit_once('.').map(|(_, ending)| ending.to_lowercase());
    url.origin() == first.origin()
        && url.path().starts_with(folder)
        // Such a link may sort, search or log out, and seldom leads to another page.
        && url.query().is_none()
        && ending.is_none_or(|ending| !NOT_PAGES.contains(&&*ending))
}

fn promise(link: &Link, terms: &Terms) -> usize {
    let counts = terms.count(&format!("{} {}", link.text, link.url.path()));
    counts.into_iter().filter(|&count| count > 0).count()
}
