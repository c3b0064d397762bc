//! Completion at a cursor, for the command line and for editors.

use std::path::Path;
use std::sync::Arc;

use futures_util::TryStreamExt;
use smidge_code::Language;
use smidge_model::{Delta, Finish, Infill, Model, Samples};
use smidge_protocol::Problem;
use smidge_workspace::secrets::is_secret;

/// The model sees between one and two times this much of the text before the cursor.
const PREFIX_BYTES: usize = 1024;
/// What follows the cursor is read again at each keystroke, so it is kept short.
const SUFFIX_BYTES: usize = 400;
const MAX_TOKENS: usize = 128;

/// The text to insert between `before` and `after`, up to the end of the syntactic unit. Dropping
/// the future stops the model.
pub async fn complete(
    model: &Arc<dyn Model>,
    path: &Path,
    before: &str,
    after: &str,
) -> Result<String, Problem> {
    if is_secret(path) {
        return Ok(String::new());
    }
    let is_crlf = before.contains("\r\n") || after.contains("\r\n");
    let (before, after) = (before.replace("\r\n", "\n"), after.replace("\r\n", "\n"));
    // The start moves in large steps, so that the model's cache serves many keystrokes.
    let start =
        before.floor_char_boundary((before.len() / PREFIX_BYTES).saturating_sub(1) * PREFIX_BYTES);
    let start = before[..start]
        .rfind('\n')
        .filter(|line| start - line < PREFIX_BYTES)
        .map_or(start, |line| line + 1);
    let suffix = after[..after.floor_char_boundary(SUFFIX_BYTES)].to_owned();
    // The file's name tells the model its language, which a few words of code do not.
    let (language, name) = (Language::of(path), path.file_name().unwrap_or_default().display());
    let title =
        language.map(|language| format!("{} {name}\n", language.line_comment)).unwrap_or_default();
    let prefix = title + &before[start..];
    let mut samples = Samples::infill(model, Infill { prefix, suffix, max_tokens: MAX_TOKENS });

    let unit_end = |text: &str| match language {
        _ if starts_another_statement(&before, text) => Some(0),
        Some(language) => language.unit_end(&before, &after, text),
        None => {
            text.match_indices('\n').map(|(at, _)| at).find(|&at| !text[..at].trim().is_empty())
        }
    };
    let mut text = String::new();
    while let Some(delta) = samples.try_next().await? {
        match delta {
            Delta::Restarted => text.clear(),
            Delta::Text { text: more, .. } => text.push_str(&more),
            // Half a line is of no use.
            Delta::Done { finish: Finish::Length, .. } => {
                text.truncate(text.rfind('\n').unwrap_or(text.len()))
            }
            _ => continue,
        }
        if let Some(end) = unit_end(&text) {
            text.truncate(end);
            break;
        }
    }
    Ok(if is_crlf { text.trim_end().replace('\n', "\r\n") } else { text.trim_end().to_owned() })
}

/// Whether `generated` adds nothing to the cursor's line and opens no block beneath it.
fn starts_another_statement(before: &str, generated: &str) -> bool {
    let indentation = |line: &str| line.len() - line.trim_start().len();
    let current = before.rsplit('\n').next().unwrap_or_default();
    let mut lines = generated.split('\n');
    let is_complete =
        !current.trim().is_empty() && lines.next().is_some_and(|rest| rest.trim().is_empty());
    is_complete
        && lines
            .find(|line| !line.trim().is_empty())
            .is_some_and(|next| indentation(next) <= indentation(current))
}
