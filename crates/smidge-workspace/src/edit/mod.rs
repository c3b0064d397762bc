//! Changes a file's text as a model asks, and leaves every other byte as it is.
//!
//! Models retype the text that they mean to replace. A difference in form is forgiven, and the new
//! text gets the same correction; a difference in any word is not. Matching works on the decoded
//! text with LF line endings, and the result is spliced into the original.

pub mod codex_patch;
mod encoding;
mod indent;
mod locate;
mod makefile;
mod nearest;
mod notebook;
mod placeholder;
mod reading;
mod restyle;
mod shown;

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;

use encoding::Encoding;
pub use encoding::ProjectEncoding;
use locate::Place;
use reading::Reading;
pub use shown::{breaks_notebook, change_as_shown, is_notebook, shown, write_as_shown};

/// Why a change was not made. The text is for the model, and says what to try.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("`old` is empty; give the lines to replace, or the lines to insert next to")]
    EmptyOld,
    #[error("`old` and `new` are the same; put the changed text in `new`")]
    NoChange,
    /// `nearest` holds numbered lines of the file, or nothing if none is similar.
    #[error("`old` was not found; {}", if nearest.is_empty() {
        "read the file and copy the text exactly".into()
    } else {
        format!("copy it exactly. The nearest lines are:\n{nearest}")
    })]
    NoMatch { nearest: String },
    /// `lines` are where the first few matches start.
    #[error("`old` occurs more than once, at lines {lines:?}; include more of the lines around it")]
    Ambiguous { lines: Vec<usize> },
    #[error("this change is already there, at line {line}; go on to the next step")]
    AlreadyApplied { line: usize },
    #[error("`{comment}` would replace real code; write that code out, or edit fewer lines")]
    Placeholder { comment: String },
    #[error("the file's encoding has no `{character}`; use an escape or another character")]
    Unencodable { character: char },
    #[error(
        "the notebook would not open; use edit, and begin each added cell with the line `# %% new [code]` or `# %% new [markdown]`"
    )]
    NotCells,
}

/// A range of the text and what takes its place.
struct Splice {
    range: Range<usize>,
    text: String,
}

/// A file's text as the model is shown it and as `old` is matched against it, without any BOM.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    Encoding::decode(bytes).1
}

/// Whether `bytes` are neither Unicode nor in an encoding that they declare.
pub fn is_guessed(bytes: &[u8]) -> bool {
    Encoding::decode(bytes).0.is_guessed
}

/// `content` with the one occurrence of `old` replaced by `new`, in the file's own style.
pub fn replace(content: &[u8], old: &str, new: &str) -> Result<Vec<u8>, Refusal> {
    let (encoding, original) = Encoding::decode(content);
    if old.trim().is_empty() {
        let is_blank = original.trim().is_empty();
        return if is_blank { overwrite(Some(content), new) } else { Err(Refusal::EmptyOld) };
    }
    let (old, new) = (with_lf(without_bom(old)), with_lf(without_bom(new)));
    if old == new {
        return Err(Refusal::NoChange);
    }
    let splice = plan(&with_lf(&original), &old, &new)?;
    encoding.encode(&splice.apply(&original))
}

/// As [`replace`], but `old` may occur exactly in any number of places, and all are replaced.
pub fn replace_all(content: &[u8], old: &str, new: &str) -> Result<Vec<u8>, Refusal> {
    let (encoding, original) = Encoding::decode(content);
    let count = with_lf(&original).matches(&*with_lf(old)).count();
    let [from, to] = [old, new].map(|text| in_line_endings_of(original.as_bytes(), &with_lf(text)));
    // With mixed line endings, only some of the places would be found.
    if old.trim().is_empty() || from == to || count < 2 || original.matches(&from).count() != count
    {
        return replace(content, old, new);
    }
    placeholder::check(old, new)?;
    encoding.encode(&original.replace(&from, &to))
}

/// The bytes of a file that is to hold `content`, in the style of the `existing` one, if any.
pub fn overwrite(existing: Option<&[u8]>, content: &str) -> Result<Vec<u8>, Refusal> {
    let Some(existing) = existing else { return Encoding::decode(b"").0.encode(content) };
    let (encoding, original) = Encoding::decode(existing);
    let (encoding, content) = (encoding.following_bom(), without_bom(content));
    placeholder::check(&original, content)?;
    if !original.contains('\n') {
        return encoding.encode(content);
    }
    encoding.encode(&in_line_endings_of(original.as_bytes(), &with_lf(content)))
}

/// `text` with CRLF line endings if most lines of `content` have them.
pub fn in_line_endings_of(content: &[u8], text: &str) -> String {
    let is_crlf = 2 * content.find_iter("\r\n").count() > content.find_iter("\n").count();
    if is_crlf { with_lf(text).replace('\n', "\r\n") } else { text.to_owned() }
}

fn plan(text: &str, old: &str, new: &str) -> Result<Splice, Refusal> {
    for reading in Reading::all(old, new) {
        let Some(place) = locate::only(text, &reading.old, reading.whole_lines)? else { continue };
        let splice = match place {
            Place::Exact(range) => Some(restyle::exact(text, range, &reading.new)),
            Place::Loose(range) => restyle::loose(text, range, &reading.old, &reading.new),
        };
        let Some(mut splice) = splice else { break };
        if reading.old.trim_end() != reading.new.trim_end() {
            splice.keep_lines_apart(text);
            splice.keep_final_newline(text);
        }
        if splice.is_applied(text) {
            return Err(Refusal::AlreadyApplied { line: line_number(text, splice.range.start) });
        }
        placeholder::check(&text[splice.range.clone()], &splice.text)?;
        return Ok(splice);
    }
    Err(explain_miss(text, old, new))
}

fn explain_miss(text: &str, old: &str, new: &str) -> Refusal {
    let nearest = nearest::lines(text, old);
    // A single line may well stand somewhere else in the file by chance.
    let is_in_place = |found: &Range<usize>| {
        new.trim().contains('\n')
            || nearest.as_ref().is_none_or(|near| found.start < near.end && near.start < found.end)
    };
    // What a deletion leaves is in the file before the deletion too.
    let only_deletes = || !matches!(locate::only(old, new.trim(), false), Ok(None));
    match locate::only(text, new, false) {
        Ok(Some(Place::Exact(found) | Place::Loose(found)))
            if is_in_place(&found) && !locate::splits_word(text, &found) && !only_deletes() =>
        {
            Refusal::AlreadyApplied { line: line_number(text, found.start) }
        }
        _ => Refusal::NoMatch {
            nearest: nearest.map(|near| nearest::show(text, near, old)).unwrap_or_default(),
        },
    }
}

impl Splice {
    /// Restores a line break at either end of the old text, if two lines would be joined without it.
    fn keep_lines_apart(&mut self, text: &str) {
        let old = &text[self.range.clone()];
        let follows_text = !locate::starts_line(text, self.range.start);
        let is_filled = !self.text.trim().is_empty();
        if follows_text && is_filled && leading_break(&self.text).is_none() {
            self.text.insert_str(0, leading_break(old).unwrap_or_default());
        }
        if (follows_text || is_filled) && trailing_break(&self.text).is_none() {
            self.text.push_str(trailing_break(old).unwrap_or_default());
        }
    }

    fn keep_final_newline(&mut self, text: &str) {
        if self.range.end < text.len() {
            return;
        }
        if text.ends_with('\n') {
            if !self.text.is_empty() && !self.text.ends_with('\n') {
                self.text.push('\n');
            }
        } else if self.text.is_empty() {
            self.range.start -= usize::from(text[..self.range.start].ends_with('\n'));
        } else if self.text.ends_with('\n') {
            self.text.pop();
        }
    }

    /// The new text holds the old, and the rest of it already stands around the old.
    fn is_applied(&self, text: &str) -> bool {
        let (before, after) = (&text[..self.range.start], &text[self.range.end..]);
        let old = &text[self.range.clone()];
        self.text.match_indices(old).take(locate::MAX_MATCHES).any(|(at, _)| {
            let (head, tail) = (&self.text[..at], &self.text[at + old.len()..]);
            if !before.ends_with(head) || !after.starts_with(tail) {
                return false;
            }
            let whole = self.range.start - head.len()..self.range.end + tail.len();
            // An added `import xml` is not there just because `import xml.dom` is.
            let adds_line = |part: &str| part.contains('\n') && !part.trim().is_empty();
            (!adds_line(head) || head.starts_with('\n') || locate::starts_line(text, whole.start))
                && (!adds_line(tail) || tail.ends_with('\n') || locate::ends_line(text, whole.end))
                && !locate::splits_word(text, &whole)
        })
    }

    /// Each new line takes the ending of the line that it replaces, or of the last of them.
    fn apply(&self, original: &str) -> String {
        let (start, end) =
            (offset_in(original, self.range.start), offset_in(original, self.range.end));
        let ending_at = |at: usize| if original[..at].ends_with('\r') { "\r\n" } else { "\n" };
        let replaced = original[start..end].match_indices('\n').map(|(at, _)| start + at);
        let mut endings = replaced.map(ending_at);
        let last = match original[start..end].ends_with('\n') {
            true => Some(end - 1),
            false => original[end..].find('\n').map(|at| end + at).or_else(|| original.rfind('\n')),
        };
        let last = last.map_or("\n", ending_at);

        let mut result = String::with_capacity(original.len() + 2 * self.text.len());
        result.push_str(&original[..start]);
        for (number, line) in self.text.split('\n').enumerate() {
            if number > 0 {
                result.push_str(endings.next().unwrap_or(last));
            }
            result.push_str(line);
        }
        result + &original[end..]
    }
}

/// The space at the start of `text`, up to and with its first line break.
fn leading_break(text: &str) -> Option<&str> {
    text.find('\n').map(|at| &text[..=at]).filter(|space| space.trim().is_empty())
}

/// The space at the end of `text`, from its last line break on.
fn trailing_break(text: &str) -> Option<&str> {
    text.rfind('\n').map(|at| &text[at..]).filter(|space| space.trim().is_empty())
}

/// Where `offset` in the LF form of `original` lies in `original`.
fn offset_in(original: &str, mut offset: usize) -> usize {
    for at in original.as_bytes().find_iter("\r\n") {
        if at >= offset {
            break;
        }
        offset += 1;
    }
    offset
}

fn with_lf(text: &str) -> Cow<'_, str> {
    if text.contains('\r') { text.replace("\r\n", "\n").into() } else { text.into() }
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |newline| at + newline)
}

fn line_number(text: &str, at: usize) -> usize {
    text.as_bytes()[..at].find_iter("\n").count() + 1
}

/// The lines of `text` that are not blank.
fn filled_lines(text: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    text.lines().filter(|line| !line.trim().is_empty())
}
