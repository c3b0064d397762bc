//! Cuts text down to a budget, at line breaks where there are any.

use regex::regex;
use smidge_protocol::tokens::weight;

/// The start and the end of `text`, which is where a command says what it did and how it went.
pub fn clip_middle(text: &str, max_bytes: usize) -> String {
    if weight(text) <= max_bytes {
        return text.to_owned();
    }
    // Text that is heavy with digits gets fewer bytes.
    let max_bytes = max_bytes * text.len() / weight(text);
    let head = &text[..text.floor_char_boundary(max_bytes / 3)];
    let head = head.rsplit_once('\n').map_or(head, |(lines, _)| lines);
    let tail = clip_end(text, max_bytes - max_bytes / 3);
    let omitted = original_size(&text[head.len()..text.len() - tail.len()]);
    format!(
        "{head}\n[{omitted} bytes left out; to see them, save the output to a file or filter it]\n{tail}"
    )
}

fn original_size(text: &str) -> usize {
    // The line that stands for a part which is gone already: a command's capture, or an earlier cut.
    let gaps = regex!(r"\n\[([0-9]{1,15}) bytes (?:omitted|left out;[ a-z,]*)\]\n");
    gaps.captures_iter(text).fold(text.len(), |size, gap| {
        (size - gap[0].len()).saturating_add(gap[1].parse().unwrap_or(0))
    })
}

/// The end of `text`.
pub fn clip_end(text: &str, max_bytes: usize) -> &str {
    if text.len() <= max_bytes {
        return text;
    }
    let tail = &text[text.ceil_char_boundary(text.len() - max_bytes)..];
    tail.split_once('\n').map(|(_, lines)| lines).filter(|lines| !lines.is_empty()).unwrap_or(tail)
}

/// As many of `lines` as fit, and how many that is. A first line that is too long is cut.
pub fn take_lines(lines: impl IntoIterator<Item = String>, max_bytes: usize) -> (String, usize) {
    let (mut text, mut count, mut used) = (String::new(), 0, 0);
    for line in lines {
        used += weight(&line) + 1;
        if used > max_bytes {
            if count == 0 {
                let kept = &line[..line.floor_char_boundary(max_bytes * line.len() / used)];
                return (
                    format!("{kept}[the rest of this line is left out; search it for a part]\n"),
                    1,
                );
            }
            break;
        }
        text.extend([&line, "\n"]);
        count += 1;
    }
    (text, count)
}

/// As [`take_lines`], ending in `advice` if fewer than `total` fit.
pub fn listing(
    lines: impl IntoIterator<Item = String>,
    total: usize,
    max_bytes: usize,
    advice: &str,
) -> String {
    match take_lines(lines, max_bytes) {
        (_, 0) => "Nothing found.".to_owned(),
        (text, shown) if shown < total => format!("{text}[{} more; {advice}]", total - shown),
        (text, _) => text.trim_end().to_owned(),
    }
}

#[test]
fn a_second_cut_counts_what_the_first_left_out() {
    let twice = clip_middle(&clip_middle(&"x".repeat(1_000_000), 9000), 300);
    let left_out = 1_000_000 - twice.matches('x').count();
    assert!(twice.contains(&format!("[{left_out} bytes left out")), "{twice}");
}
