//! The code that a model is shown without having to ask for it.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use smidge_code::index::Found;
use smidge_code::{Language, Suspect};
use smidge_protocol::Problem;
use smidge_tools::take_lines;

use crate::{Guide, PROMPTS};

/// A file up to this size is shown whole, with its imports and its other definitions.
const SMALL_FILE_BYTES: usize = 900;
const PLACES_SOUGHT: usize = 3;

/// Some lines of a file, counted from 1.
#[derive(Debug, Clone)]
pub struct Excerpt {
    pub path: PathBuf,
    pub lines: RangeInclusive<usize>,
}

impl From<&Found> for Excerpt {
    fn from(found: &Found) -> Self {
        Self { path: found.path.clone(), lines: found.line..=found.end_line }
    }
}

impl From<&Suspect> for Excerpt {
    fn from(Suspect { path, symbol, .. }: &Suspect) -> Self {
        Self { path: path.clone(), lines: symbol.line..=symbol.end_line }
    }
}

impl Guide<'_> {
    /// The places that `query` is about, best first. A file that it names goes before all others.
    pub async fn places_for(&self, query: &str) -> Result<Vec<Found>, Problem> {
        let named = self.files_named_in(query);
        let limit = if named.is_empty() { PLACES_SOUGHT } else { 50 };
        let mut found = self.ticket.toolkit().find(query, limit).await?;
        found.sort_by_key(|place| !named.contains(&place.path));
        let unfound = named.iter().filter(|path| found.iter().all(|it| it.path != **path));
        let whole = |path: &PathBuf| Found {
            path: path.clone(),
            line: 1,
            end_line: usize::MAX,
            symbol: String::new(),
            score: 0.0,
        };
        let unfound: Vec<_> = unfound.filter(|path| !self.ticket.hides(path)).map(whole).collect();
        Ok(unfound.into_iter().chain(found).take(PLACES_SOUGHT).collect())
    }

    /// The first of `excerpts`, cut to `first_bytes`, and those others that keep all within `bytes`.
    pub fn show(
        &self,
        excerpts: impl IntoIterator<Item = Excerpt>,
        first_bytes: usize,
        bytes: usize,
    ) -> String {
        let (mut shown, mut text) = (Vec::<Excerpt>::new(), String::new());
        for Excerpt { path, lines } in excerpts {
            let overlaps = |other: &Excerpt| {
                other.path == path
                    && lines.start() <= other.lines.end()
                    && other.lines.start() <= lines.end()
            };
            if shown.iter().any(overlaps) || self.ticket.hides(&path) {
                continue;
            }
            let Some(source) = self.ticket.peek_text(&path) else { continue };
            let lines = if source.len() <= SMALL_FILE_BYTES {
                1..=usize::MAX
            } else {
                with_decorators(&source, lines)
            };
            let room = if text.is_empty() { first_bytes } else { usize::MAX };
            let block = block(&path, &source, &lines, room);
            if (text.is_empty() || text.len() + block.len() <= bytes)
                && self.ticket.read_text(&path).is_ok()
            {
                text += &block;
                shown.push(Excerpt { path, lines });
            }
        }
        text
    }
}

/// What stands above a definition may be why it is skipped, cached or exported.
fn with_decorators(source: &str, lines: RangeInclusive<usize>) -> RangeInclusive<usize> {
    let above: Vec<_> = source.lines().take(lines.start() - 1).map(str::trim_start).collect();
    let marks = above.iter().rev().take_while(|it| it.starts_with('@') || it.starts_with("#["));
    lines.start() - marks.count()..=*lines.end()
}

fn block(path: &Path, source: &str, lines: &RangeInclusive<usize>, bytes: usize) -> String {
    let wanted = source.lines().take(*lines.end()).skip(lines.start() - 1).map(String::from);
    let (code, count) = take_lines(wanted, bytes);
    let mut place = path.display().to_string();
    if count < source.lines().count() {
        place += &format!(", lines {}-{}", lines.start(), lines.start() + count.max(1) - 1);
    }
    let language = Language::of(path).map_or("", |language| language.name);
    let slots = [("place", &*place), ("language", language), ("code", code.trim_matches('\n'))];
    PROMPTS.fill("excerpt", &slots) + "\n"
}
