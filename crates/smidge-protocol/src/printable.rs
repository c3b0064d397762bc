use std::borrow::Cow;

/// `text` with its control characters spelled out, so that a terminal shows them and obeys none.
/// Those that reorder text are among them.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{61C}' | '\u{200E}' | '\u{200F}')
            || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.replace("\r\n", "\n")
        .chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() })
        .collect::<String>()
        .into()
}

/// `text` trimmed, with one space for each run of white space and control characters.
pub fn one_line(text: &str) -> String {
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_in_one_line_can_break_it() {
        assert_eq!(super::one_line(" a\r\n\tb\u{2028}c\u{1b}é\0"), "a b c é");
    }
}
