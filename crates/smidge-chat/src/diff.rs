//! Reads a unified diff into numbered rows, for a front end to draw.

use std::ops::Range;

use smidge_protocol::view::FileChange;
use smidge_workspace::Change;

#[derive(Debug, Default)]
pub struct File<'a> {
    /// Empty for lines that have no header, such as the one about a binary file.
    pub path: &'a str,
    /// "new" or "deleted".
    pub remark: Option<&'static str>,
    pub rows: Vec<Row<'a>>,
}

/// A row with neither line number is no part of the file, as a hunk's header.
#[derive(Debug)]
pub struct Row<'a> {
    pub old: Option<usize>,
    pub new: Option<usize>,
    /// Without its sign.
    pub text: &'a str,
    /// The bytes that tell it from its counterpart, where lines are replaced one for one.
    pub changed: Range<usize>,
}

impl Row<'_> {
    pub fn is_removed(&self) -> bool {
        self.old.is_some() && self.new.is_none()
    }

    pub fn is_added(&self) -> bool {
        self.old.is_none() && self.new.is_some()
    }

    pub fn starts_hunk(&self) -> bool {
        self.old.or(self.new).is_none() && hunk(self.text).is_some()
    }
}

/// `changes` as a unified diff.
pub fn patch(changes: &[FileChange]) -> String {
    let bytes = |text: &Option<String>| text.clone().map(String::into_bytes);
    let diffs = changes.iter().map(|FileChange { path, before, after }| {
        Change { path: path.into(), before: bytes(before), after: bytes(after) }.diff()
    });
    diffs.collect()
}

/// Each line of `patch` that is no file's header becomes a row, also if the patch is broken.
pub fn parse(patch: &str) -> Vec<File<'_>> {
    let (mut files, mut file) = (Vec::new(), File::default());
    // The line numbers that the hunk has yet to cover. Only they tell a line from a header.
    let (mut old, mut new) = (0..0, 0..0);
    let mut lines = patch.lines().peekable();
    while let Some(line) = lines.next() {
        let (sign, text) = line.split_at(line.ceil_char_boundary(1));
        let is_in_hunk = !old.is_empty() || !new.is_empty();
        let (old_number, new_number, text) = match sign {
            " " | "" if is_in_hunk => (old.next(), new.next(), text),
            "-" if !old.is_empty() => (old.next(), None, text),
            "+" if !new.is_empty() => (None, new.next(), text),
            _ if let Some(from) = line.strip_prefix("--- ")
                && let Some(to) = lines.next_if(|next| next.starts_with("+++ ")) =>
            {
                file.rows.pop_if(|row| {
                    row.old.or(row.new).is_none() && row.text.starts_with("diff --git ")
                });
                files.push(std::mem::replace(&mut file, headed(from, &to["+++ ".len()..])));
                continue;
            }
            _ => {
                (old, new) = hunk(line).unwrap_or((old, new));
                (None, None, line)
            }
        };
        file.rows.push(Row { old: old_number, new: new_number, text, changed: 0..0 });
    }
    files.push(file);
    files.retain(|file| !file.path.is_empty() || !file.rows.is_empty());
    files.iter_mut().for_each(|file| mark_changes(&mut file.rows));
    files
}

fn headed<'a>(from: &'a str, to: &'a str) -> File<'a> {
    let (path, prefix, remark) = match (from, to) {
        ("/dev/null", _) => (to, "b/", Some("new")),
        (_, "/dev/null") => (from, "a/", Some("deleted")),
        _ => (to, "b/", None),
    };
    File { path: path.strip_prefix(prefix).unwrap_or(path), remark, rows: Vec::new() }
}

/// The old and new lines that a header like `@@ -3,2 +3 @@` announces.
fn hunk(header: &str) -> Option<(Range<usize>, Range<usize>)> {
    let range = |text: &str| {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        let start: usize = start.parse().ok()?;
        Some(start..start.checked_add(count.parse().ok()?)?)
    };
    let (old, new) = header.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    Some((range(old)?, range(new)?))
}

fn mark_changes(rows: &mut [Row]) {
    for run in rows.chunk_by_mut(|one, next| {
        (one.is_removed() && next.is_removed())
            || ((one.is_removed() || one.is_added()) && next.is_added())
    }) {
        let (removed, added) = run.split_at_mut(run.partition_point(Row::is_removed));
        if removed.len() == added.len() {
            for (old, new) in removed.iter_mut().zip(added) {
                old.changed = difference(old.text, new.text);
                new.changed = difference(new.text, old.text);
            }
        }
    }
}

/// What lies between the start and the end that `text` shares with `other`, unless that is most.
fn difference(text: &str, other: &str) -> Range<usize> {
    fn shared(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(one, other)| one == other).map(|(one, _)| one.len_utf8()).sum()
    }
    let start = shared(text.chars().zip(other.chars()));
    let end = text.len() - shared(text[start..].chars().rev().zip(other[start..].chars().rev()));
    if (end - start) * 3 > text.trim().len() * 2 { 0..0 } else { start..end }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn lines() -> impl Strategy<Value = Vec<&'static str>> {
        let line = prop::sample::select(
            &["x = 1", "é = 'è'", "é = 'é'", "", "-- a/b", "++ b/c", "@@ -1 +1 @@"][..],
        );
        prop::collection::vec(line, 0..20)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_row_has_its_own_line_number(before in lines(), after in lines()) {
            let [old, new] = [&before, &after].map(|lines| Some(lines.join("\n")));
            let patch = patch(&[FileChange { path: "a.py".into(), before: old, after: new }]);
            let files = parse(&patch);
            let rows: Vec<_> = files.iter().flat_map(|file| &file.rows).collect();
            prop_assert!(files.len() <= 1 && rows.len() == patch.lines().skip(2).count());
            for row in rows {
                prop_assert!(row.old.is_none_or(|number| before[number - 1] == row.text));
                prop_assert!(row.new.is_none_or(|number| after[number - 1] == row.text));
                prop_assert!(row.text.get(row.changed.clone()).is_some());
            }
        }
    }
}
