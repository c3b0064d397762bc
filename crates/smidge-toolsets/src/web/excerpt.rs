//! Cuts pages down to the passages that bear on a question.

use regex::regex;
use rust_stemmers::{Algorithm, Stemmer};
use smidge_protocol::tokens::weight;

use super::outgoing::url_pattern;
use crate::guiding::FENCE;

/// A passage ends at the first blank line past this size, and anywhere at twice that.
const PASSAGE_BYTES: usize = 300;
const HEADING_BYTES: usize = 120;
const MAX_TERMS: usize = 32;
const GAP: &str = "[…]\n";
const STOP_WORDS: &str = "a about an and are as at be by can could do does explain fetch for from has have how i in is it its me my \
    of on or page please read say says should summarise summarize tell that the this to use was we what when where which who why with you";

pub(super) fn without_links(markdown: &str) -> String {
    regex!(r"(?i)\[([^\[\]]*)\]\(https?://[^\s)]*\)").replace_all(markdown, "$1").into_owned()
}

pub(super) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.split(' ').any(|stop| stop.eq_ignore_ascii_case(word))
}

/// How the words of a question begin, whatever their ending.
pub(super) struct Terms(Vec<String>);

impl Terms {
    pub(super) fn of(question: &str) -> Self {
        let (question, stemmer) =
            (url_pattern().replace_all(question, " "), Stemmer::create(Algorithm::English));
        let mut terms = Vec::new();
        for word in words(&question.to_lowercase()).filter(|word| !is_stop_word(word)) {
            // The stem of both `retry` and `retries` is `retri`.
            let stem = stemmer.stem(word);
            let start = stem.strip_suffix('i').filter(|it| it.len() > 3).unwrap_or(&stem);
            let start = if word.starts_with(start) { start } else { word }.to_owned();
            if !terms.contains(&start) && terms.len() < MAX_TERMS {
                terms.push(start);
            }
        }
        Self(terms)
    }

    /// How often each term occurs in `text`.
    pub(super) fn count(&self, text: &str) -> Vec<usize> {
        let text = text.to_lowercase();
        let is_word = |at: usize, term: &str| {
            let goes_on = text[at + term.len()..].starts_with(char::is_alphanumeric);
            !text[..at].ends_with(char::is_alphanumeric) && (term.len() > 2 || !goes_on)
        };
        // Not every script puts spaces between its words.
        let count = |term: &String| {
            text.match_indices(term)
                .filter(|(at, _)| !term.is_ascii() || is_word(*at, term))
                .count()
        };
        self.0.iter().map(count).collect()
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
}

struct Passage<'a> {
    page: usize,
    /// The heading above it, unless it begins with that.
    heading: &'a str,
    text: &'a str,
}

/// All of `text`, in pieces.
fn passages(page: usize, text: &str) -> Vec<Passage<'_>> {
    let mut passages = Vec::new();
    let (mut start, mut at, mut heading, mut is_code, mut is_break) = (0, 0, "", false, false);
    let mut cut = |start: usize, end: usize, heading| {
        let text = &text[start..end];
        passages.push(Passage {
            page,
            heading: if text.starts_with(heading) { "" } else { heading },
            text,
        });
        end
    };
    for line in text.split_inclusive('\n') {
        let is_heading = !is_code && line.starts_with('#') && line.len() <= HEADING_BYTES;
        let is_full = is_break && at - start >= PASSAGE_BYTES;
        if at > start && (is_heading || is_full || at - start + line.len() > 2 * PASSAGE_BYTES) {
            start = cut(start, at, heading);
        }
        if is_heading {
            heading = line;
        }
        at += line.len();
        while at - start > 2 * PASSAGE_BYTES {
            let most = &text[start..text.floor_char_boundary(start + 2 * PASSAGE_BYTES)];
            let end = most.rfind(". ").or(most.rfind(' ')).map_or(most.len(), |stop| stop + 1);
            start = cut(start, start + end, heading);
        }
        is_code ^= line.trim_start().starts_with(FENCE);
        is_break = !is_code && line.trim().is_empty();
    }
    if at > start {
        cut(start, at, heading);
    }
    passages
}

/// Rare terms count for more, and repeats for less and less. A passage gets a share of the score
/// of the one before it, which it often completes.
fn scores(passages: &[Passage], terms: &Terms) -> Vec<f32> {
    let counts: Vec<_> = passages
        .iter()
        .map(|it| terms.count(&format!("{}{}", it.heading, without_links(it.text))))
        .collect();
    let rarity = |term: usize| {
        let holders = counts.iter().filter(|counts| counts[term] > 0).count();
        (1.0 + passages.len() as f32 / (holders as f32 + 0.5)).ln()
    };
    let rarities: Vec<_> = (0..terms.0.len()).map(rarity).collect();
    let score = |counts: &Vec<usize>| -> f32 {
        let each = counts.iter().zip(&rarities);
        each.map(|(&count, rarity)| rarity * count as f32 / (count as f32 + 1.0)).sum()
    };
    let own: Vec<_> = counts.iter().map(score).collect();
    let inherited = |at: usize| match at.checked_sub(1) {
        Some(before) if passages[before].page == passages[at].page => own[before] / 4.0,
        _ => 0.0,
    };
    (0..own.len()).map(|at| own[at] + inherited(at)).collect()
}

/// What is kept of each of `pages`, within `max_bytes` in all. Where no passage has any of
/// `terms`, that is the start of the first page.
pub(super) fn excerpts(pages: &[&str], terms: &Terms, max_bytes: usize) -> Vec<String> {
    let all: Vec<_> = pages.iter().enumerate().flat_map(|(at, text)| passages(at, text)).collect();
    let scores = scores(&all, terms);
    let mut ranking: Vec<_> = (0..all.len()).collect();
    ranking.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let has_match = scores.iter().any(|&score| score > 0.0);
    let (mut is_kept, mut used) = (vec![false; all.len()], 0);
    for at in ranking.into_iter().take_while(|&at| !has_match || scores[at] > 0.0) {
        let cost = weight(all[at].heading) + weight(all[at].text) + GAP.len() + 1;
        if used > 0 && used + cost > max_bytes {
            break;
        }
        (is_kept[at], used) = (true, used + cost);
    }

    let mut excerpts = vec![String::new(); pages.len()];
    for (at, passage) in all.iter().enumerate().filter(|(at, _)| is_kept[*at]) {
        let excerpt = &mut excerpts[passage.page];
        if at > 0 && !is_kept[at - 1] && all[at - 1].page == passage.page {
            if !excerpt.is_empty() {
                excerpt.extend(["\n", GAP]);
            }
            *excerpt += passage.heading;
        }
        *excerpt += passage.text;
    }
    excerpts
}

/// `text` in consecutive parts of about `max_bytes`.
pub(super) fn parts(text: &str, max_bytes: usize) -> Vec<String> {
    let (mut parts, mut used) = (Vec::<String>::new(), 0);
    for Passage { text, .. } in passages(0, text) {
        used += weight(text);
        match parts.last_mut() {
            Some(part) if used <= max_bytes => *part += text,
            _ => {
                parts.push(text.to_owned());
                used = weight(text);
            }
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_passage_that_answers_comes_with_its_heading() {
        let filler = "The client sends a request to the server and waits.\n\n".repeat(40);
        let page =
            format!("# Client\n\n{filler}## Limits\n\n{filler}It retries 7 times.\n\n{filler}");
        let terms = Terms::of("How often does the client retry? See http://x.test/server");
        let [other, kept] = &excerpts(&["Nothing here.", &page], &terms, 400)[..] else { panic!() };
        assert!(
            other.is_empty() && kept.starts_with("## Limits\n") && kept.contains("7 times"),
            "{kept}"
        );
        assert!(excerpts(&[&page], &Terms::of("zebra"), 400)[0].starts_with("# Client"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 48, ..ProptestConfig::default() })]

        #[test]
        fn parts_lose_nothing_and_excerpts_keep_to_their_size(
            text in "(# a\n|```\n|\n|[a-cé]{1,700}|\\. | ){0,30}",
            question in "\\PC{0,20} a",
        ) {
            let parts = parts(&text, 900);
            prop_assert!(parts.iter().all(|part| part.len() <= 900));
            prop_assert_eq!(&parts.concat(), &text);
            prop_assert!(excerpts(&[&text], &Terms::of(&question), 900)[0].len() <= 900);
        }
    }
}
