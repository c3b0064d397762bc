//! The patch format of OpenAI's Codex, which names places by their text and not by line numbers.
//!
//! ```text
//! *** Begin Patch
//! *** Update File: calc.py
//! @@ def double(x):
//! -    return x + 2
//! +    return x * 2
//! *** End Patch
//! ```

use std::borrow::Cow;

use super::locate::plain;
use super::{Encoding, Refusal, nearest, placeholder, with_lf};

pub const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const END_OF_FILE: &str = "*** End of File";

/// Why a patch was not applied. The text is for the model, and says what to try.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the patch is not whole; its first line is `{BEGIN}` and its last `{END}`")]
    Unframed,
    #[error("the patch changes nothing; put a file's section between its first and last lines")]
    Empty,
    #[error("line {line} of the patch is not understood; write {expected} there")]
    Malformed { line: usize, expected: &'static str },
    #[error("these lines were not found after the previous hunk; copy them exactly:\n{sought}{}",
        if nearest.is_empty() { String::new() } else { format!("\nThe nearest lines are:\n{nearest}") })]
    NoMatch { sought: String, nearest: String },
    #[error(transparent)]
    Refused(#[from] Refusal),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Section<'p> {
    pub path: &'p str,
    pub operation: Operation<'p>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operation<'p> {
    Add(String),
    Delete,
    Update { move_to: Option<&'p str>, hunks: Vec<Hunk<'p>> },
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Hunk<'p> {
    /// Lines that come before the hunk, in this order.
    anchors: Vec<&'p str>,
    lines: Vec<(Sign, &'p str)>,
    ends_file: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sign {
    Kept,
    Removed,
    Added,
}

pub fn parse(patch: &str) -> Result<Vec<Section<'_>>, Error> {
    let lines: Vec<_> = patch.trim().lines().collect();
    let body = match &lines[..] {
        [first, body @ .., last] if first.trim() == BEGIN && last.trim() == END => body,
        _ => return Err(Error::Unframed),
    };
    let mut sections: Vec<Section> = Vec::new();
    for (number, line) in (2..).zip(body) {
        let read = match (opening(line), sections.last_mut()) {
            (Some(section), _) => {
                sections.push(section);
                Ok(())
            }
            (None, Some(section)) => section.operation.extend(line),
            (None, None) => Operation::Delete.extend(line),
        };
        read.map_err(|expected| Error::Malformed { line: number, expected })?;
    }
    let is_idle = |section: &Section| match &section.operation {
        Operation::Update { move_to: None, hunks } => hunks.iter().all(|it| it.lines.is_empty()),
        _ => false,
    };
    if sections.iter().all(is_idle) { Err(Error::Empty) } else { Ok(sections) }
}

fn opening(line: &str) -> Option<Section<'_>> {
    let (verb, path) = line.strip_prefix("*** ")?.split_once(" File: ")?;
    let operation = match verb {
        "Add" => Operation::Add(String::new()),
        "Delete" => Operation::Delete,
        "Update" => Operation::Update { move_to: None, hunks: Vec::new() },
        _ => return None,
    };
    Some(Section { path: path.trim(), operation })
}

impl<'p> Operation<'p> {
    /// Takes the section's next line, or says what was expected.
    fn extend(&mut self, line: &'p str) -> Result<(), &'static str> {
        match self {
            Self::Add(text) => match line.strip_prefix('+') {
                Some(added) => text.extend([added, "\n"]),
                None => return Err("`+` before each line of a new file, also an empty one,"),
            },
            Self::Delete if line.trim().is_empty() => {}
            Self::Delete => {
                return Err(
                    "`*** Add File: `, `*** Update File: ` or `*** Delete File: ` and a path",
                );
            }
            Self::Update { move_to, hunks } => match line.strip_prefix("*** Move to: ") {
                Some(path) if hunks.is_empty() => *move_to = Some(path.trim()),
                _ => extend_hunks(hunks, line)?,
            },
        }
        Ok(())
    }
}

fn extend_hunks<'p>(hunks: &mut Vec<Hunk<'p>>, line: &'p str) -> Result<(), &'static str> {
    let anchor = line.strip_prefix("@@");
    if hunks.last().is_none_or(|last| anchor.is_some() && !last.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let hunk = hunks.last_mut().expect("one was just added");
    match (anchor, line.split_at_checked(1)) {
        (Some(anchor), _) if anchor.trim().is_empty() => {}
        (Some(anchor), _) => hunk.anchors.push(anchor.strip_prefix(' ').unwrap_or(anchor)),
        _ if line.trim_end() == END_OF_FILE => hunk.ends_file = true,
        _ if line.is_empty() => hunk.lines.extend((!hunk.ends_file).then_some((Sign::Kept, ""))),
        (_, Some((" ", text))) => hunk.lines.push((Sign::Kept, text)),
        (_, Some(("-", text))) => hunk.lines.push((Sign::Removed, text)),
        (_, Some(("+", text))) => hunk.lines.push((Sign::Added, text)),
        _ => return Err("`@@`, or a line that begins with a space, `-` or `+`,"),
    }
    Ok(())
}

/// `content` with `hunks` applied in order. Every line that they keep stays byte for byte.
pub fn update(content: &[u8], hunks: &[Hunk]) -> Result<Vec<u8>, Error> {
    let (encoding, text) = Encoding::decode(content);
    let ending = super::in_line_endings_of(text.as_bytes(), "\n");
    let is_open = !text.is_empty() && !text.ends_with('\n');
    let closed = if is_open { Cow::Owned(format!("{text}{ending}")) } else { text };
    let (whole, bare): (Vec<_>, Vec<_>) = closed.split_inclusive('\n').zip(closed.lines()).unzip();

    let (mut result, mut appended) = (String::with_capacity(closed.len()), String::new());
    let (mut copied, mut from) = (0, 0);
    for hunk in hunks {
        let missed = |sought: &[&str]| no_match(&with_lf(&closed), sought);
        for anchor in &hunk.anchors {
            from = 1 + seek(&bare, &[anchor], from).ok_or_else(|| missed(&[anchor]))?;
        }
        let mut lines = &hunk.lines[..];
        if side(lines, Sign::Added).is_empty() {
            appended.extend(lines.iter().flat_map(|(_, text)| [*text, ending.as_str()]));
            continue;
        }
        let start = loop {
            let old = side(lines, Sign::Added);
            let last = bare.len().saturating_sub(old.len());
            match (seek(&bare, &old, if hunk.ends_file { last.max(from) } else { from }), lines) {
                (Some(start), _) => break start,
                // A blank line may only part this hunk from what follows it in the patch.
                (None, [rest @ .., (Sign::Kept, "")]) if old.len() > 1 => lines = rest,
                (None, _) => return Err(missed(&old)),
            }
        };
        let [old, new] = [Sign::Added, Sign::Removed].map(|other| side(lines, other).join("\n"));
        placeholder::check(&old, &new)?;
        result.extend(whole[copied..start].iter().copied());
        copied = start;
        for (sign, text) in lines {
            match sign {
                Sign::Kept => result.push_str(whole[copied]),
                Sign::Added => result.extend([*text, ending.as_str()]),
                Sign::Removed => {}
            }
            copied += usize::from(*sign != Sign::Added);
        }
        from = copied;
    }
    result.extend(whole[copied..].iter().copied().chain([appended.as_str()]));
    let result = result.strip_suffix(&ending).filter(|_| is_open).unwrap_or(&result);
    Ok(encoding.encode(result)?)
}

/// The lines of the side that lacks those with the sign `without`.
fn side<'p>(lines: &[(Sign, &'p str)], without: Sign) -> Vec<&'p str> {
    lines.iter().filter(|(sign, _)| *sign != without).map(|(_, text)| *text).collect()
}

/// The first place from `from` on where `sought` stands, by the strictest comparison that finds one.
fn seek(lines: &[&str], sought: &[&str], from: usize) -> Option<usize> {
    let comparisons: [fn(&str, &str) -> bool; 4] = [
        |a, b| a == b,
        |a, b| a.trim_end() == b.trim_end(),
        |a, b| a.trim() == b.trim(),
        |a, b| a.trim().chars().map(plain).eq(b.trim().chars().map(plain)),
    ];
    comparisons.into_iter().find_map(|agree| {
        let mut places = lines[from..].windows(sought.len());
        Some(from + places.position(|place| place.iter().zip(sought).all(|(a, b)| agree(a, b)))?)
    })
}

fn no_match(text: &str, sought: &[&str]) -> Error {
    let sought = sought.join("\n");
    let nearest = nearest::lines(text, &sought).map(|near| nearest::show(text, near, &sought));
    Error::NoMatch { sought, nearest: nearest.unwrap_or_default() }
}
