//! What a model may have meant by `old` and `new`, if not what it wrote.

use super::filled_lines;

const NUMBER_SEPARATORS: [&str; 8] = ["\t", "|", " |", "│", " │", ":", "→", " "];
const QUOTES: [(char, char); 3] = [('"', '"'), ('\'', '\''), ('`', '`')];
const OTHER_ESCAPES: [(char, char); 4] = [('n', '\n'), ('t', '\t'), ('r', '\r'), ('\\', '\\')];

#[derive(PartialEq)]
pub(super) struct Reading {
    pub old: String,
    pub new: String,
    /// Without its number, `403: "missing"` must not match the end of `404: "missing"`.
    pub whole_lines: bool,
}

impl Reading {
    /// The literal reading first.
    pub(super) fn all(old: &str, new: &str) -> Vec<Self> {
        let unquoted = |text: &str| unescape(text, &QUOTES);
        let ways: [&dyn Fn(&str) -> String; 3] = [&str::to_owned, &unescape_all, &unquoted];
        let mut readings: Vec<Self> = Vec::new();
        for way in ways {
            let reading = Self { old: way(old), new: way(new), whole_lines: false };
            if readings.iter().all(|earlier| earlier.old != reading.old) {
                let unnumbered = reading.without_line_numbers();
                readings.extend([Some(reading), unnumbered].into_iter().flatten());
            }
        }
        readings
    }

    fn without_line_numbers(&self) -> Option<Self> {
        let first_line = filled_lines(&self.old).next()?;
        let (separator, (first, code)) = NUMBER_SEPARATORS
            .into_iter()
            .find_map(|separator| Some((separator, numbered(first_line, separator)?)))?;
        let mut expected = (u64::from(first)..).zip(self.old.trim().lines());
        if !expected.all(|(number, line)| {
            numbered(line, separator).is_some_and(|(found, _)| u64::from(found) == number)
        }) {
            return None;
        }
        // Indentation is nearly always even, so an odd space belongs to the separator.
        let is_padded = (code.len() - code.trim_start_matches(' ').len()) % 2 == 1;
        let height = self.old.lines().count() as u32;
        let reach = height as usize + self.new.lines().count();
        let strip = |text: &str| {
            let line = |line| match numbered(line, separator) {
                Some((number, code)) if number.abs_diff(first) as usize <= reach => {
                    code.strip_prefix(' ').filter(|_| is_padded).unwrap_or(code)
                }
                _ => line,
            };
            text.split('\n').map(line).collect::<Vec<_>>().join("\n")
        };
        // Numbers in `new` are its own, unless the first is one that `old` has.
        let lead = filled_lines(&self.new).find_map(|line| numbered(line, separator));
        let is_numbered =
            lead.is_some_and(|(number, _)| number >= first && number - first < height);
        let new = if is_numbered { strip(&self.new) } else { self.new.clone() };
        Some(Self { old: strip(&self.old), new, whole_lines: true })
    }
}

/// A line's number and what follows the separator, which a blank line may have lost.
fn numbered<'a>(line: &'a str, separator: &str) -> Option<(u32, &'a str)> {
    let line = line.trim_start();
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = line[..line.len() - rest.len()].parse().ok()?;
    Some((number, if rest.is_empty() { rest } else { rest.strip_prefix(separator)? }))
}

fn unescape_all(text: &str) -> String {
    // Text with real line breaks did not have its line breaks escaped.
    if text.trim_end_matches('\n').contains('\n') {
        return unescape(text, &QUOTES);
    }
    unescape(text, &[&QUOTES[..], &OTHER_ESCAPES].concat()).replace("\r\n", "\n")
}

fn unescape(text: &str, escapes: &[(char, char)]) -> String {
    let mut result = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let is_next = |(code, _): &&(char, char)| characters.peek() == Some(code);
        match (character == '\\').then(|| escapes.iter().find(is_next)).flatten() {
            Some(&(_, meant)) => {
                characters.next();
                result.push(meant);
            }
            None => result.push(character),
        }
    }
    result
}
