//! Finds and shows the lines that are most like a text which is not in the file.

use std::collections::HashSet;
use std::ops::Range;

use super::{filled_lines, line_end, line_number, line_start};

const MIN_SIMILARITY: f64 = 0.4;
const LINES_SHOWN: usize = 8;
const BYTES_SHOWN_OF_LINE: usize = 160;

/// The run of as many lines as `sought` has that shares most pairs of adjacent bytes with it.
pub(super) fn lines(text: &str, sought: &str) -> Option<Range<usize>> {
    // For each pair, how many more of it `sought` has than the window.
    let mut lacking = vec![0_i32; 1 << 16];
    let mut wanted = 0;
    for pair in filled_lines(sought).flat_map(pairs) {
        lacking[pair] += 1;
        wanted += 1;
    }
    let height = filled_lines(sought).count();
    let mut window = std::collections::VecDeque::with_capacity(height + 1);
    let (mut shared, mut held, mut best) = (0, 0, (MIN_SIMILARITY, None));
    for line in filled_lines(text) {
        window.push_back(line);
        for pair in pairs(line) {
            shared += i32::from(lacking[pair] > 0);
            lacking[pair] -= 1;
            held += 1;
        }
        let left = if window.len() > height { window.pop_front() } else { None };
        for pair in left.into_iter().flat_map(pairs) {
            lacking[pair] += 1;
            shared -= i32::from(lacking[pair] > 0);
            held -= 1;
        }
        let similarity = f64::from(2 * shared) / f64::from(held + wanted);
        if similarity > best.0 {
            let offset = |line: &str| line.as_ptr().addr() - text.as_ptr().addr();
            best = (similarity, Some(offset(window[0])..offset(line) + line.len()));
        }
    }
    // A short text may be a small part of a line, as `30` is of `timeout = 300`.
    let holding = |at| line_start(text, at)..line_end(text, at + sought.trim().len());
    best.1.or_else(|| text.find(sought.trim()).map(holding))
}

/// The lines in `range` with their numbers; of many, those at the first that `sought` lacks.
pub(super) fn show(text: &str, range: Range<usize>, sought: &str) -> String {
    let known: HashSet<_> = sought.lines().map(str::trim).chain([""]).collect();
    let lines: Vec<_> = (line_number(text, range.start)..).zip(text[range].lines()).collect();
    let differing = lines.iter().position(|(_, line)| !known.contains(line.trim()));
    let skipped =
        differing.unwrap_or(0).saturating_sub(1).min(lines.len().saturating_sub(LINES_SHOWN));
    let show = |(number, line): &(usize, &str)| {
        let end = line.floor_char_boundary(BYTES_SHOWN_OF_LINE);
        format!("{number}\t{}{}", &line[..end], if end < line.len() { "…" } else { "" })
    };
    lines[skipped..].iter().take(LINES_SHOWN).map(show).collect::<Vec<_>>().join("\n")
}

fn pairs(line: &str) -> impl Iterator<Item = usize> {
    line.trim().as_bytes().windows(2).map(|pair| usize::from(pair[0]) << 8 | usize::from(pair[1]))
}
