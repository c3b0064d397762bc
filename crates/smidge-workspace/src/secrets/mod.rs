//! Secret files and values.
//!
//! [`is_secret`] tells by its name whether a file holds secrets. A [`Redactor`] learns the values
//! in such files and in the environment, and takes them out of any text, along with whatever has
//! the shape of a key.

mod diffs;
mod files;
mod parse;
mod redactor;
mod shapes;
#[cfg(test)]
mod tests;
mod values;

pub use files::is_secret;
pub use redactor::{MARKER, Redactor, contains_marker};
pub use values::{is_secret_name, url_credentials};

/// Whether `word` is in a space-separated `list`.
fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
