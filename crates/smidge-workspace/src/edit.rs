//! Replaces one piece of text in a file's bytes, and leaves every other byte as it is.

use bstr::ByteSlice;

/// Why an edit was not made. The text is for the model, and says what to try.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("`old` is empty; give the text to replace")]
    EmptyOld,
    #[error("`old` was not found; read the file and copy the text exactly")]
    NoMatch,
    #[error("`old` occurs more than once; include more of the lines around it")]
    Ambiguous,
}

/// `content` with the one occurrence of `old` replaced by `new`, in the file's line endings.
pub fn replace(content: &[u8], old: &str, new: &str) -> Result<Vec<u8>, Refusal> {
    if old.is_empty() {
        return if content.is_empty() { Ok(new.into()) } else { Err(Refusal::EmptyOld) };
    }
    let (old, new) = (in_line_endings_of(content, old), in_line_endings_of(content, new));
    let start = content.find(&old).ok_or(Refusal::NoMatch)?;
    if content.rfind(&old) != Some(start) {
        return Err(Refusal::Ambiguous);
    }
    Ok([&content[..start], new.as_bytes(), &content[start + old.len()..]].concat())
}

/// `text` with CRLF line endings if `content` has them.
pub fn in_line_endings_of(content: &[u8], text: &str) -> String {
    let is_crlf =
        content.lines_with_terminator().next().is_some_and(|line| line.ends_with(b"\r\n"));
    if is_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.to_owned() }
}
