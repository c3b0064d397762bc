//! Reads a question or a bug report as weighted terms.

use std::collections::BTreeMap;

use super::record::Purpose;
use super::terms::{
    Field, MAX_PLACE_NAMES, Splitter, Term, identifiers, is_in_identifier, looks_like_code,
};

/// The first line of a report is its title.
const TITLE_WEIGHT: f32 = 5.0;
/// How slowly the repeats of a word stop adding to its weight.
const REPEAT_SATURATION: f32 = 5.0;
/// How much a word of prose counts as the name of a definition.
const PROSE_AS_NAME: f32 = 0.2;
/// The extra weight of the innermost frame of a traceback. Outer frames get less and less.
const INNERMOST_FRAME: f32 = 3.0;
/// A query of at most this many words asks for tests or docs by naming them.
const QUESTION_WORDS: usize = 12;

const STOP_WORDS: &str = "a about also am an and any are as at be been being but by can could did \
    do does for from had has have here how i if in into is it its me my no not of on or our should \
    so some than that the their them then there these they this those to us was we were what when \
    where which while who why will with would you your";

pub(super) struct Query {
    /// In the order of their terms.
    pub(super) terms: Vec<Wanted>,
    /// The kind of file that it asks for by name.
    pub(super) purpose: Option<Purpose>,
}

pub(super) struct Wanted {
    pub(super) term: Term,
    pub(super) field: Field,
    pub(super) weight: f32,
    /// The line numbers given with a place.
    pub(super) lines: Vec<usize>,
}

#[derive(Default)]
struct Reader {
    terms: BTreeMap<Term, Wanted>,
    splitter: Splitter,
    /// The places of each frame of a traceback, innermost first once all are read.
    frames: Vec<Vec<Term>>,
}

impl Query {
    pub(super) fn read(text: &str) -> Self {
        let mut reader = Reader::default();
        for (number, line) in text.trim().lines().enumerate() {
            let weight = if number == 0 { TITLE_WEIGHT } else { 1.0 };
            reader.words(line, weight);
            reader.names(line, weight);
        }
        for wanted in reader.terms.values_mut() {
            wanted.weight *= (REPEAT_SATURATION + 1.0) / (REPEAT_SATURATION + wanted.weight);
        }
        if text.contains("\", line ") || text.contains(".py:") {
            reader.frames.reverse();
        }
        for (depth, places) in reader.frames.iter().enumerate() {
            for place in places {
                let extra = INNERMOST_FRAME / (1.0 + depth as f32).powi(2);
                reader.terms.entry(*place).and_modify(|wanted| wanted.weight += extra);
            }
        }
        Self { terms: reader.terms.into_values().collect(), purpose: purpose(text) }
    }
}

impl Reader {
    fn add(&mut self, field: Field, term: Term, weight: f32) -> &mut Wanted {
        let new = Wanted { term, field, weight: 0.0, lines: Vec::new() };
        let wanted = self.terms.entry(term).or_insert(new);
        wanted.weight += weight;
        wanted
    }

    fn words(&mut self, line: &str, weight: f32) {
        let mut words = Vec::new();
        for identifier in identifiers(line).filter(|word| !is_stop_word(word)) {
            self.splitter.split(identifier, |word| words.push(word));
        }
        // In a question, "file size" may stand for `filesize`.
        let plain: Vec<_> = identifiers(line).take(QUESTION_WORDS + 1).collect();
        for pair in plain.windows(2).filter(|pair| {
            plain.len() <= QUESTION_WORDS
                && !pair.iter().any(|it| is_stop_word(it) || looks_like_code(it))
        }) {
            self.splitter.split(&pair.concat().to_lowercase(), |word| words.push(word));
        }
        for word in words {
            for field in [Field::Text, Field::Name, Field::Path] {
                self.add(field, field.of_word(word), weight);
            }
        }
    }

    /// Reads chains such as `Query.filter`, `db::query` and `db/query.py:12`.
    fn names(&mut self, line: &str, weight: f32) {
        let is_in_chain = |letter| is_in_identifier(letter) || "./\\:-".contains(letter);
        let mut rest = line;
        while let Some(start) = rest.find(is_in_identifier) {
            let end = rest[start..].find(|it| !is_in_chain(it)).map_or(rest.len(), |it| start + it);
            let (chain, after) = (&rest[start..end], &rest[end..]);
            let names: Vec<_> = identifiers(chain).collect();
            let is_code = after.starts_with(['(', '`'])
                || (names.len() > 1 && chain.contains(['.', ':']))
                || rest[..start].ends_with('`');
            for name in names.iter().filter(|name| is_code || !is_stop_word(name)) {
                let share = if is_code || looks_like_code(name) { 1.0 } else { PROSE_AS_NAME };
                self.add(Field::Definition, Field::Definition.of_names(&[name]), weight * share);
            }
            for pair in names.windows(2) {
                self.add(Field::Definition, Field::Definition.of_names(pair), weight);
            }
            self.places(&names, line_number(chain, after), weight);
            rest = after;
        }
    }

    /// Any run of `names` may be the end of a path.
    fn places(&mut self, names: &[&str], line: Option<usize>, weight: f32) {
        let runs = (2..=MAX_PLACE_NAMES).flat_map(|length| names.windows(length));
        let places: Vec<_> = runs.map(|run| Field::Place.of_names(run)).collect();
        for place in &places {
            self.add(Field::Place, *place, weight).lines.extend(line);
        }
        if line.is_some() && !places.is_empty() {
            self.frames.push(places);
        }
    }
}

/// The 12 of `a.rs:12:5`, `a.py", line 12` or `a.ts(12,5)`.
fn line_number(chain: &str, after: &str) -> Option<usize> {
    let (_, extension) = chain.rsplit_once('.')?;
    let (extension, rest) = match extension.split_once(':') {
        Some(parts) => parts,
        None if matches!(extension, "ts" | "tsx" | "cs") => (extension, after.strip_prefix('(')?),
        None => (extension, after.strip_prefix("\", line ")?),
    };
    identifiers(rest).next()?.parse().ok().filter(|_| extension.starts_with(char::is_alphabetic))
}

pub(super) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

fn purpose(text: &str) -> Option<Purpose> {
    if text.split_whitespace().nth(QUESTION_WORDS).is_some() {
        return None;
    }
    text.split(|letter: char| !letter.is_alphabetic()).find_map(|word| {
        match word.to_lowercase().as_str() {
            "test" | "tests" | "tested" => Some(Purpose::Test),
            "docs" | "documentation" | "documented" | "readme" | "example" | "examples" => {
                Some(Purpose::Aside)
            }
            _ => None,
        }
    })
}
