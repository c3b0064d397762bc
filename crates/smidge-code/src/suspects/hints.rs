//! What names and bodies say of a symbol, whether or not it ran.

use std::collections::HashSet;

use regex::bytes::regex;

use super::corpus::{Corpus, Id};
use crate::Kind;

pub(super) fn is_unfinished(corpus: &Corpus, id: Id) -> bool {
    let symbol = &corpus.units[id].symbol;
    let body = &corpus.file_of(id).source[symbol.doc_end..symbol.range.end];
    // A method that others of its name override is abstract on purpose.
    let is_abstract = corpus.units[id].parent.is_some()
        && corpus.named(symbol.short_name()).iter().any(|other| {
            *other != id && corpus.units[*other].parent.is_some() && !corpus.units[*other].is_test
        });
    symbol.kind == Kind::Function && !is_abstract && is_unfinished_body(body)
}

/// Whether a function's body only stands in for one that has yet to be written.
pub fn is_unfinished_body(body: &[u8]) -> bool {
    regex!(
        r"(?ix-u)
        ^ (\s*(\#|//)[^\n]*\n)* \s*
        ( pass | \.\.\. | (todo|unimplemented)!.*
        | (raise|throw|panic).*(not.?(yet.)?implemented|todo|unsupportedop).* )?
        (\s*(\#|//)[^\n]*\n)* \s*
        (\}\)?;?|end)? $"
    )
    .is_match(body)
}

/// The identifiers in a text.
pub(super) fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// How surely the task names the symbol, from 0 to 1. A plain word may be just a word.
pub(super) fn named_in_task(corpus: &Corpus, id: Id, task: &str, words: &HashSet<&str>) -> f64 {
    let symbol = &corpus.units[id].symbol;
    let name = symbol.short_name();
    if !words.contains(name) {
        let class = corpus.units[id].parent.map(|parent| corpus.units[parent].symbol.short_name());
        return f64::from(class.is_some_and(|class| words.contains(class))) * 0.1;
    }
    let is_quoted = ["`_", "_(", "._", "_ function", "_ method", "function _", "method _"];
    let looks_like_code = name.contains('_')
        || name.chars().skip(1).any(char::is_uppercase)
        || is_quoted.iter().any(|written| task.contains(&written.replace('_', name)));
    match looks_like_code {
        true if symbol.name != name && task.contains(&symbol.name) => 1.0,
        true => 1.0 / (corpus.named(name).len() as f64).sqrt(),
        false if name.len() > 3 => 0.1,
        false => 0.0,
    }
}

/// The words of identifiers in lower case: `parseHTTP_date` has `parse`, `http` and `date`.
pub(crate) fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for c in text.chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        previous = c;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// The share of `name`'s words that a test's name has, squared to favour whole names.
pub(super) fn likeness(name: &[String], test: &HashSet<String>) -> f64 {
    let shared = name.iter().filter(|word| test.contains(*word)).count();
    (shared as f64 / name.len().max(1) as f64).powi(2)
}
