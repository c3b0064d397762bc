//! Sizes in tokens, where no tokenizer is at hand.

/// Source code takes about this many bytes a token; prose takes more.
pub const BYTES_PER_TOKEN: usize = 3;

/// The length of `text` in bytes, counting each digit as a whole token, which it often is.
pub fn weight(text: &str) -> usize {
    text.len() + text.bytes().filter(u8::is_ascii_digit).count() * (BYTES_PER_TOKEN - 1)
}

pub fn estimate_tokens(text: &str) -> usize {
    weight(text).div_ceil(BYTES_PER_TOKEN)
}
