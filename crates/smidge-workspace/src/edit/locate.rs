//! Finds the one place that a piece of text means, in time linear in the file's length.

use std::ops::Range;

use bstr::Finder;

use super::{Refusal, filled_lines, line_end, line_number, line_start};

/// Matches that are looked at. Each may cost the length of the text sought.
pub(super) const MAX_MATCHES: usize = 256;
const MATCHES_SHOWN: usize = 5;

pub(super) enum Place {
    Exact(Range<usize>),
    /// The same words, from the first character that is not space to the last.
    Loose(Range<usize>),
}

/// Where `sought` is in `text`: exactly, or failing that, in another form.
pub(super) fn only(text: &str, sought: &str, whole_lines: bool) -> Result<Option<Place>, Refusal> {
    if sought.trim().is_empty() {
        return Ok(None);
    }
    let ambiguous = |starts: &[usize]| Refusal::Ambiguous {
        lines: starts.iter().map(|&start| line_number(text, start)).collect(),
    };
    if !whole_lines {
        match exact_matches(text, sought)[..] {
            [] => {}
            [start] => return Ok(Some(Place::Exact(start..start + sought.len()))),
            ref starts => return Err(ambiguous(starts)),
        }
    }
    match &loose_matches(text, sought, whole_lines)[..] {
        [] => Ok(None),
        [range] => Ok(Some(Place::Loose(range.clone()))),
        many => Err(ambiguous(&many.iter().map(|range| range.start).collect::<Vec<_>>())),
    }
}

/// `x = 1` is not in `max_x = 10`, but letters alone may be meant as part of a word.
fn exact_matches(text: &str, sought: &str) -> Vec<usize> {
    let splits = if sought.chars().all(is_word) { splits_number } else { splits_word };
    let mut starts: Vec<_> = occurrences(text, sought).take(MAX_MATCHES + 1).collect();
    if starts.len() <= MAX_MATCHES {
        starts.retain(|&start| !splits(text, &(start..start + sought.len())));
    }
    starts.truncate(MATCHES_SHOWN);
    starts
}

fn loose_matches(text: &str, sought: &str, whole_lines: bool) -> Vec<Range<usize>> {
    let body = sought.trim();
    let from_line_start = whole_lines || sought.starts_with(char::is_whitespace);
    // `x = 1` is not `x = 1 + y`, but a phrase may be quoted from the middle of a line.
    let to_line_end = whole_lines
        || sought[sought.trim_end().len()..].contains('\n')
        || (body.ends_with(is_word) && (from_line_start || body.contains('\n')));
    let (haystack, needle) = (folded(text), folded(sought));
    let (lead, trail) = (usize::from(from_line_start), usize::from(to_line_end));
    let needle = &needle[1 - lead..needle.len() - 1 + trail];

    let mut found: Vec<_> = occurrences(&haystack, needle)
        .take(MAX_MATCHES + 1)
        .map(|at| at + lead..at + needle.len() - trail)
        .collect();
    // With more left unseen, none can be called the only one.
    if found.len() <= MAX_MATCHES {
        found.retain(|range| !splits_word(&haystack, range));
    }
    let unfolded = |range: Range<usize>| {
        let last = haystack.floor_char_boundary(range.end - 1);
        unfold(text, &haystack, range.start).start..unfold(text, &haystack, last).end
    };
    found.into_iter().take(MATCHES_SHOWN).map(unfolded).collect()
}

/// Overlapping ones count too.
fn occurrences<'a>(text: &'a str, sought: &'a str) -> impl Iterator<Item = usize> + 'a {
    let finder = Finder::new(sought);
    let mut from = 0;
    std::iter::from_fn(move || {
        let at = from + finder.find(&text.as_bytes()[from..])?;
        from = at + 1;
        Some(at)
    })
}

/// The lines of `text` without their form, each between two line breaks.
fn folded(text: &str) -> String {
    let mut result = String::with_capacity(text.len() + 2);
    result.push('\n');
    for line in filled_lines(text) {
        result.extend(fold(line).map(|(_, character)| character));
        result.push('\n');
    }
    result
}

/// The characters of `line` that count, with their offsets. Spacing counts only within quotes.
fn fold(line: &str) -> impl Iterator<Item = (usize, char)> {
    let indent = line.len() - line.trim_start().len();
    let (mut quote, mut previous) = (None, '\n');
    line.trim().char_indices().filter_map(move |(at, character)| {
        let character = plain(character);
        if matches!(character, '"' | '\'') && quote.is_none_or(|open| open == character) {
            quote = quote.xor(Some(character));
        }
        let is_padding = quote.is_none() && character == ' ' && previous == ' ';
        previous = character;
        (!is_padding).then_some((indent + at, character))
    })
}

/// The character of `text` that became the one at `at` in its `folded` form.
fn unfold(text: &str, folded: &str, at: usize) -> Range<usize> {
    let line = filled_lines(text).nth(line_number(folded, at) - 2).expect("folding keeps lines");
    let column = folded[line_start(folded, at)..at].chars().count();
    let (offset, _) = fold(line).nth(column).expect("folding is repeatable");
    let start = line.as_ptr().addr() - text.as_ptr().addr() + offset;
    start..text.ceil_char_boundary(start + 1)
}

/// What is typed for a typographic character.
pub(super) fn plain(character: char) -> char {
    match character {
        '‘'..='‛' => '\'',
        '“'..='‟' => '"',
        '‐'..='―' | '−' => '-',
        _ if character.is_whitespace() => ' ',
        _ => character,
    }
}

/// `range` begins or ends in the middle of a word or number.
pub(super) fn splits_word(text: &str, range: &Range<usize>) -> bool {
    // Scripts without letter case, such as Chinese, may have no spaces between their words.
    let joins = |c: char| c.is_lowercase() || c.is_uppercase() || c.is_numeric() || c == '_';
    let is_within = |at: usize| {
        let (before, after) = text.split_at(at);
        let follows_escape = ["\\n", "\\r", "\\t"].iter().any(|escape| before.ends_with(escape));
        before.ends_with(joins) && after.starts_with(joins) && !follows_escape
    };
    is_within(range.start) || is_within(range.end) || splits_number(text, range)
}

fn splits_number(text: &str, range: &Range<usize>) -> bool {
    [range.start, range.end].into_iter().any(|at| {
        let (before, after) = text.split_at(at);
        let before = before.strip_suffix(['.', '_']).unwrap_or(before);
        let after = after.strip_prefix(['.', '_']).unwrap_or(after);
        before.ends_with(char::is_numeric) && after.starts_with(char::is_numeric)
    })
}

pub(super) fn starts_line(text: &str, at: usize) -> bool {
    text[line_start(text, at)..at].trim_end().is_empty()
}

pub(super) fn ends_line(text: &str, at: usize) -> bool {
    text[at..line_end(text, at)].trim_start().is_empty()
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
