//! Having the model write a commit message.

use smidge_tools::{ToolError, Workbench, take_lines};

use super::draft::File;
use super::{Result, shown, some_of};

/// A model on a CPU reads this in a few seconds.
const DIFF_BYTES: usize = 1800;
const MAX_FILES: usize = 6;
const MAX_LETTERS: usize = 72;

pub(super) async fn draft(files: &[File], workbench: &Workbench<'_>) -> Result<String> {
    let share = DIFF_BYTES / files.len().min(MAX_FILES);
    let excerpt = |file: &File| {
        let (name, diff) = (shown(&file.change.path), workbench.redact(&file.diff));
        take_lines([name].into_iter().chain(essentials(&diff).map(String::from)), share).0
    };
    let (first, others) = files.split_at(files.len().min(MAX_FILES));
    let mut diff: String = first.iter().map(excerpt).collect();
    if !others.is_empty() {
        diff += &format!("also {}\n", some_of(others.iter().map(|file| shown(&file.change.path))));
    }
    let question = include_str!("message.txt").replace("{diff}", &diff);
    let subject = subject(&workbench.ticket().one_line(question.trim_end()).await?);
    if subject.is_empty() {
        return Err(ToolError::new("no model drafted a commit message", "give a message"));
    }
    Ok(subject)
}

/// The changed lines, and the headings just above them. A small model takes any other line for a
/// part of the change.
fn essentials(diff: &str) -> impl Iterator<Item = &str> {
    let mut leads = false;
    diff.lines().skip_while(|line| !line.starts_with("@@")).filter(move |line| {
        let is_changed = line.starts_with(['+', '-']);
        leads = line.starts_with("@@") || leads && !is_changed;
        is_changed || leads && line.ends_with([':', '{'])
    })
}

/// A reply without the label and the quotes that models put round it, cut between words.
fn subject(reply: &str) -> String {
    let labelled =
        reply.split_once(':').filter(|(label, _)| label.to_lowercase().ends_with("message"));
    let mut text = labelled.map_or(reply, |(_, text)| text).trim().trim_end_matches('.');
    for mark in ['"', '\'', '`'] {
        let inside = text.strip_prefix(mark).and_then(|text| text.strip_suffix(mark));
        text = inside.filter(|inside| !inside.contains(mark)).unwrap_or(text);
    }
    let mut subject = String::new();
    for word in text.split_whitespace() {
        if !subject.is_empty() && subject.chars().count() + word.chars().count() > MAX_LETTERS {
            break;
        }
        subject.extend([word, " "]);
    }
    subject.trim_end_matches([' ', '.', ',']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_sees_changed_lines_under_their_heading() {
        let diff = "--- a/f\n+++ b/f\n@@ -1,4 +1,4 @@\n def f():\n   x = 1\n-  a\n+  b\n   if x:\n";
        assert_eq!(essentials(diff).collect::<Vec<_>>(), [" def f():", "-  a", "+  b"]);
    }

    #[test]
    fn a_reply_is_trimmed_to_a_subject() {
        assert_eq!(subject("Commit message: \"Fix the parser.\""), "Fix the parser");
        assert_eq!(subject("fix: rename `a` to `b`"), "fix: rename `a` to `b`");
        assert_eq!(subject("`a` replaces `b`"), "`a` replaces `b`");
        assert_eq!(subject(&"word ".repeat(40)), "word ".repeat(14).trim_end());
    }
}
