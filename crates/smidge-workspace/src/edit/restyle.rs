//! Gives the new text the corrections that the old text needed.

use std::collections::HashMap;
use std::ops::Range;

use super::locate::{ends_line, plain, starts_line};
use super::{Splice, filled_lines, indent, line_end, line_start};

/// `new` is taken as it is, unless the model overlooked the indentation before the match.
pub(super) fn exact(text: &str, range: Range<usize>, new: &str) -> Splice {
    let old = &text[range.clone()];
    let whole = line_start(text, range.start)..range.end;
    if !starts_line(text, range.start) || whole == range || old.starts_with('\n') {
        return Splice { range, text: new.to_owned() };
    }
    let margin = &text[whole.start..range.start];
    let deletes_lines = new.is_empty() && old.ends_with('\n');
    let brings_margin =
        indent::of(old).is_empty() && indent::of(new) == margin && old.trim() != new.trim();
    if deletes_lines || brings_margin {
        Splice { range: whole, text: new.to_owned() }
    } else if old.trim().contains('\n') {
        Splice { range, text: new.to_owned() }
    } else {
        Splice { text: indent::hang(text, &range, new), range }
    }
}

/// `None` if the lines of `old` are nested otherwise than those in `range`.
pub(super) fn loose(text: &str, mut range: Range<usize>, old: &str, new: &str) -> Option<Splice> {
    let (old_lead, old_body, old_trail) = split_blank_lines(old);
    let (new_lead, new_body, new_trail) = split_blank_lines(new);
    let mut body = respell(new_body, old_body, &text[range.clone()]);
    let whole = line_start(text, range.start)..range.end;
    let is_whole = starts_line(text, range.start);
    if is_whole && !old_body.trim().contains('\n') && indent::of(old_body).is_empty() {
        let Splice { range: widened, text: hung } = exact(text, range, &body);
        (range, body) = (widened, hung);
    } else if text[whole.clone()] != body {
        body = indent::convert(text, &whole, old_body, &body)?;
        if is_whole {
            range = whole;
        } else {
            body = body.trim_start().to_owned();
        }
    } else {
        range = whole;
    }
    if is_whole && body.is_empty() {
        range.start = line_start(text, range.start);
    }
    if ends_line(text, range.end) {
        range.end = line_end(text, range.end);
    }

    // Line breaks around `old` are replaced as far as the file has them.
    let (mut lead, mut trail) = (new_lead, new_trail);
    for number in 0..old_lead {
        let at = range.start;
        if text[..at].ends_with('\n') && (number + 1 == old_lead || starts_line(text, at - 1)) {
            range.start = if starts_line(text, at - 1) { line_start(text, at - 1) } else { at - 1 };
        } else {
            lead = lead.saturating_sub(1);
        }
    }
    for _ in 0..old_trail {
        let end = line_end(text, range.end);
        if end < text.len() && ends_line(text, range.end) {
            range.end = end + 1;
        } else {
            trail = trail.saturating_sub(1);
        }
    }
    if !body.is_empty() {
        trail = trail.max(usize::from(text[range.clone()].ends_with('\n')));
        lead = lead.max(usize::from(!starts_line(text, range.start) && is_whole));
    }
    Some(Splice { range, text: ["\n".repeat(lead), body, "\n".repeat(trail)].concat() })
}

/// The line breaks before the first line that is not blank, the lines, and the breaks after them.
fn split_blank_lines(text: &str) -> (usize, &str, usize) {
    let breaks = |blank: &str| blank.matches('\n').count();
    if text.trim().is_empty() {
        return (0, "", breaks(text));
    }
    let start = line_start(text, text.len() - text.trim_start().len());
    let end = line_end(text, text.trim_end().len());
    (breaks(&text[..start]), &text[start..end], breaks(&text[end..]))
}

/// `new` with the file's quotes and spacing, wherever `old` shows how the model retyped `found`.
fn respell(new: &str, old: &str, found: &str) -> String {
    let lines = filled_lines(old).map(str::trim).zip(filled_lines(found).map(str::trim));
    let mut spellings = HashMap::new();
    for (typed, real) in lines.chain(old.split_whitespace().zip(found.split_whitespace())) {
        let known = spellings.entry(typed).or_insert(real);
        if *known != real {
            *known = typed;
        }
    }
    let is_typographic = |character: char| !character.is_ascii() && plain(character) != character;
    let straightens = old.contains(is_typographic) && !found.contains(is_typographic);
    let is_padded = |text: &str| filled_lines(text).any(|line| line.ends_with([' ', '\t']));
    let trims = is_padded(old) && !is_padded(found);

    let word = |spaced: &str| {
        let word = spaced.trim_end();
        [spellings.get(word).unwrap_or(&word), &spaced[word.len()..]].concat()
    };
    let line = |line: &str| {
        let line = if trims { line.trim_end() } else { line };
        match spellings.get(line.trim()) {
            Some(real) => line.replacen(line.trim(), real, 1),
            None => line.split_inclusive(char::is_whitespace).map(word).collect(),
        }
    };
    let straight = |c: char| if straightens && is_typographic(c) { plain(c) } else { c };
    new.split('\n').map(line).collect::<Vec<_>>().join("\n").chars().map(straight).collect()
}
