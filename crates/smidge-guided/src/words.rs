//! The parts of a text that could name a file, or something in the code.

/// The words of `text` that look like a file's path.
pub(crate) fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text
        .split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c))
        .map(|word| word.trim_end_matches('.'));
    words.filter(|word| {
        word.rsplit_once('.').is_some_and(|(stem, end)| {
            stem.len() + end.len() > 2 && end.starts_with(char::is_alphabetic)
        })
    })
}

/// The words of `text` that could be identifiers.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}
