//! Cuts a diff, or other text, into parts that can be reviewed one by one.

use regex::regex;

/// A hunk of a diff, or a stretch of other text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Piece {
    /// Empty for text that is no diff.
    pub path: String,
    line: usize,
    pub text: String,
}

/// Which pieces may share a part.
#[derive(Clone, Copy)]
pub(super) enum Company {
    None,
    SameFile,
    Any,
}

impl Piece {
    /// A hunk's lines that begin with one of `marks`, without them.
    pub(super) fn lines(&self, marks: &[char]) -> String {
        let lines: Vec<_> = self.text.lines().filter_map(|line| line.strip_prefix(marks)).collect();
        lines.join("\n")
    }
}

/// The hunks of a diff and the files that have none, or else all of `text` as one piece.
pub(super) fn pieces(text: &str) -> (Vec<Piece>, Vec<String>) {
    let (mut pieces, mut bare) = (Vec::<Piece>::new(), Vec::new());
    let (mut path, mut old, mut new) = ("", 0_usize, 0_usize);
    // The file whose header has come, and no hunk yet.
    let mut awaited = None;
    let header = regex!(r"^@@ -[0-9]+(?:,([0-9]+))? \+([0-9]+)(?:,([0-9]+))? @@");
    for line in text.lines() {
        let named = |prefix| {
            let name = line.strip_prefix(prefix)?.split('\t').next()?.trim_matches('"');
            Some(name.strip_prefix("a/").or(name.strip_prefix("b/")).unwrap_or(name))
        };
        let is_body = old + new > 0 && (line.is_empty() || line.starts_with([' ', '+', '-', '\\']));
        if let Some(piece) = pieces.last_mut().filter(|_| is_body) {
            old = old.saturating_sub(usize::from(!line.starts_with(['+', '\\'])));
            new = new.saturating_sub(usize::from(!line.starts_with(['-', '\\'])));
            piece.text.extend([line, "\n"]);
        } else if let Some(hunk) = header.captures(line).filter(|_| !path.is_empty()) {
            let number = |group| hunk.get(group).and_then(|it| it.as_str().parse::<u32>().ok());
            let [removed, start, added] =
                [1, 2, 3].map(|group| number(group).unwrap_or(1) as usize);
            (old, new, awaited) = (removed, added, None);
            pieces.push(Piece { path: path.to_owned(), line: start, text: format!("{line}\n") });
        } else if let Some(names) = line.strip_prefix("diff --git ") {
            (old, new) = (0, 0);
            let name = names.rsplit_once(" b/").or(names.rsplit_once(' ')).unwrap_or_default().1;
            bare.extend(awaited.replace(name).map(str::to_owned));
        } else if let Some(name) = named("--- ").or(named("+++ ")).filter(|it| *it != "/dev/null") {
            path = name;
        }
    }
    bare.extend(awaited.map(str::to_owned));
    if pieces.is_empty() && bare.is_empty() {
        pieces.push(Piece { path: String::new(), line: 1, text: text.to_owned() });
    }
    (pieces, bare)
}

/// Groups pieces into parts of at most `max_bytes`, and cuts up those that are larger.
pub(super) fn pack(pieces: &[Piece], max_bytes: usize, company: Company) -> Vec<Vec<Piece>> {
    let (mut parts, mut room) = (Vec::<Vec<Piece>>::new(), 0_usize);
    for piece in pieces {
        let (mut rest, mut line) = (&*piece.text, piece.line);
        while !rest.is_empty() {
            let mut end = rest.ceil_char_boundary(max_bytes.max(1));
            if end < rest.len() {
                end = rest[..end].rfind('\n').map_or(end, |at| at + 1);
            }
            let cut = Piece { path: piece.path.clone(), line, text: rest[..end].to_owned() };
            let is_kept =
                |line: &&str| piece.path.is_empty() || !line.starts_with(['-', '@', '\\']);
            (rest, line) = (&rest[end..], line + cut.text.lines().filter(is_kept).count());
            let size = end + cut.path.len();
            let belongs = |part: &[Piece]| match company {
                Company::None => false,
                Company::SameFile => part[0].path == cut.path,
                Company::Any => true,
            };
            match parts.last_mut() {
                Some(part) if size <= room && belongs(part) => {
                    room -= size;
                    part.push(cut);
                }
                _ => {
                    room = max_bytes.saturating_sub(size);
                    parts.push(vec![cut]);
                }
            }
        }
    }
    parts
}

pub(super) fn title(part: &[Piece]) -> String {
    let place = |pieces: &[Piece]| match &pieces[0] {
        Piece { path, line, .. } if path.is_empty() => format!("line {line}"),
        Piece { path, line, .. } => format!("{path}:{line}"),
    };
    part.chunk_by(|a, b| a.path == b.path).map(place).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_diff_is_read_by_its_counts_and_not_by_the_look_of_its_lines() {
        let diff = "diff --git a/logo.png b/logo.png\nBinary files differ\n\
            diff --git a/old.sql b/q.sql\n--- a/old.sql\n+++ b/q.sql\n@@ -7,2 +7,2 @@\n--- one\n+++ two\n x\n\
            diff --git a/gone.py b/gone.py\n--- a/gone.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-y\n";
        for diff in [diff.to_owned(), diff.replace('\n', "\r\n")] {
            let (pieces, bare) = pieces(&diff);
            assert_eq!(
                (title(&pieces), bare),
                ("q.sql:7, gone.py:0".into(), vec!["logo.png".into()])
            );
            assert_eq!(pieces[0].text, "@@ -7,2 +7,2 @@\n--- one\n+++ two\n x\n");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

        #[test]
        fn parts_hold_all_of_the_text_and_fit(text in "(\\PC{0,40}\n?){1,12}", size in 8..80_usize) {
            let parts = pack(&pieces(&text).0, size, Company::Any);
            let texts: Vec<String> = parts.iter().map(|part| part.iter().map(|it| &*it.text).collect()).collect();
            prop_assert!(texts.iter().all(|text| text.len() < size + 4));
            prop_assert_eq!(texts.concat(), text);
        }
    }
}
