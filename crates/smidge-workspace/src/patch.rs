//! Patches that `git apply` turns into exactly the bytes and modes that they were made from.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use similar::{Algorithm, ChangeTag, DiffOp};

pub(crate) const PLAIN: u32 = 0o100_644;
pub(crate) const EXECUTABLE: u32 = 0o100_755;
pub(crate) const SYMLINK: u32 = 0o120_000;

/// A path before and after. `None` means that there is no file or link.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Revision {
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    /// As git has it.
    pub mode: u32,
    /// `None` if the file was too large to keep.
    pub bytes: Option<Vec<u8>>,
}

/// For a change that leaves the file's mode alone.
impl From<crate::Change> for Revision {
    fn from(crate::Change { path, before, after }: crate::Change) -> Self {
        let version = |bytes| Version { mode: PLAIN, bytes: Some(bytes) };
        Self { path, before: before.map(version), after: after.map(version) }
    }
}

/// A file that no patch can hold.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{path} {reason}")]
pub struct Unpatchable {
    pub path: PathBuf,
    pub reason: &'static str,
}

/// `revisions` as one patch, to be applied in `root`. It holds no line that `redact` would change:
/// such lines are left out of the context, and a change that needs one is refused.
pub fn patch(
    root: &Path,
    revisions: &[Revision],
    redact: impl Fn(&str) -> String,
) -> Result<String, Unpatchable> {
    let mut entries = Vec::new();
    for Revision { path, before, after } in revisions {
        match (before.as_ref(), after.as_ref()) {
            (Some(old), Some(new)) if (old.mode == SYMLINK) != (new.mode == SYMLINK) => {
                entries.extend([(path, Some(old), None), (path, None, Some(new))])
            }
            (old, new) => entries.push((path, old, new)),
        }
    }
    let needs_git = entries.iter().any(|&(_, old, new)| match (old, new) {
        (Some(old), Some(new)) => old.mode != new.mode || new.mode == SYMLINK,
        _ => old.or(new).is_some_and(|it| it.mode != PLAIN || it.bytes.as_deref() == Some(b"")),
    });
    // git takes the paths in its own headers from the top of the repository, and all others from here.
    let top = root.ancestors().find(|folder| needs_git && folder.join(".git").exists());
    let prefix = top.and_then(|top| root.strip_prefix(top).ok()).unwrap_or(Path::new(""));

    let mut text = String::new();
    for (path, old, new) in entries {
        let hunks = hunks(old, new, &redact)
            .map_err(|reason| Unpatchable { path: path.clone(), reason })?;
        let [a, b] = ["a", "b"].map(|side| quoted(&Path::new(side).join(prefix).join(path)));
        if needs_git {
            text += &format!("diff --git {a} {b}\n");
            text += &match (old.map(|it| it.mode), new.map(|it| it.mode)) {
                (None, Some(mode)) => format!("new file mode {mode:o}\n"),
                (Some(mode), None) => format!("deleted file mode {mode:o}\n"),
                (Some(old), Some(new)) if old != new => {
                    format!("old mode {old:o}\nnew mode {new:o}\n")
                }
                _ => String::new(),
            };
        }
        if !hunks.is_empty() {
            let [a, b] =
                [(old, &a), (new, &b)].map(|(side, name)| side.map_or("/dev/null", |_| name));
            text += &format!("--- {a}\n+++ {b}\n{hunks}");
        }
    }
    Ok(text)
}

fn hunks(
    old: Option<&Version>,
    new: Option<&Version>,
    redact: impl Fn(&str) -> String,
) -> Result<String, &'static str> {
    let [Some(old), Some(new)] =
        [old, new].map(|side| side.map_or(Some(&[][..]), |it| it.bytes.as_deref()))
    else {
        return Err("is too large");
    };
    if old == new {
        return Ok(String::new());
    }
    if old.contains(&0) || new.contains(&0) {
        return Err("is binary");
    }
    // A secret can span lines, so each side is redacted whole.
    let redacted = [old, new].map(|side| redact(&side.to_str_lossy()));
    let showable: HashSet<&[u8]> =
        redacted.iter().flat_map(|side| side.as_bytes().lines_with_terminator()).collect();
    let [old, new] = [old, new].map(|side| side.lines_with_terminator().collect::<Vec<_>>());
    let deadline = Some(Instant::now() + Duration::from_secs(1));
    let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    let with_context = |lines| {
        let groups = similar::group_diff_ops(ops.clone(), lines);
        groups.iter().map(|group| hunk(group, &old, &new, &showable)).collect::<Option<String>>()
    };
    (with_context(3).or_else(|| with_context(1)))
        .ok_or("has a secret, or text that is not UTF-8, in or right after a changed line")
}

/// `None` if it would take a line that is not `showable`.
fn hunk(ops: &[DiffOp], old: &[&[u8]], new: &[&[u8]], showable: &HashSet<&[u8]>) -> Option<String> {
    let lines: Vec<_> = ops
        .iter()
        .flat_map(|op| op.iter_changes(old, new))
        .map(|it| (it.tag(), it.value()))
        .collect();
    // git can do without the lines before a change, though not without the one after it.
    let first_change = lines.iter().position(|(tag, _)| *tag != ChangeTag::Equal)?;
    let hidden = lines[..first_change].iter().rposition(|(_, line)| !showable.contains(line));
    let skipped = hidden.map_or(0, |at| at + 1);
    let lines = &lines[skipped..];
    let range =
        |start: usize, other: ChangeTag| match lines.iter().filter(|it| it.0 != other).count() {
            0 => format!("{},0", start + skipped),
            1 => (start + skipped + 1).to_string(),
            count => format!("{},{count}", start + skipped + 1),
        };
    let from = range(ops[0].old_range().start, ChangeTag::Insert);
    // Without any context, git would take the change for one at the top of the file.
    if skipped > 0 && from.ends_with(",0") {
        return None;
    }
    let mut text =
        format!("@@ -{from} +{} @@\n", range(ops[0].new_range().start, ChangeTag::Delete));
    for (tag, line) in lines {
        let line = showable.get(line)?.to_str().ok()?;
        let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
        write!(text, "{tag}{line}{end}").ok()?;
    }
    Some(text)
}

/// As git writes a name that is not plain ASCII.
fn quoted(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    if bytes.iter().copied().all(is_plain) {
        return path.display().to_string();
    }
    let escaped = bytes.iter().map(|&byte| match is_plain(byte) || byte == b' ' {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
