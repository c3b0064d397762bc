//! One Markdown file of memories. A change touches only its own lines, so what people wrote stays.

use std::ops::Range;

use regex::regex;
use smidge_protocol::one_line;

use super::Kind;

/// Raise it only with a reader for every earlier format. A file without the mark is in format 1.
const FORMAT: u32 = 1;
const MARK: &str = "<!-- smidge memory, format ";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Item {
    pub kind: Kind,
    pub text: String,
    pub is_done: bool,
    lines: Range<usize>,
}

pub(super) struct Page<'t> {
    lines: Vec<&'t str>,
    pub items: Vec<Item>,
    /// Each known heading's kind, and the line after the last item beneath it.
    sections: Vec<(Kind, usize)>,
}

impl<'t> Page<'t> {
    /// Any text can be read: each list item or paragraph is a memory, of the kind that its heading says.
    pub(super) fn read(text: &'t str) -> Self {
        let mut page =
            Self { lines: text.lines().collect(), items: Vec::new(), sections: Vec::new() };
        // The known heading above, with its level.
        let (mut section, mut in_comment) = (None::<(Kind, usize)>, false);
        for (at, line) in page.lines.iter().map(|line| line.trim()).enumerate() {
            if in_comment || line.starts_with("<!--") {
                in_comment = !line.contains("-->");
                continue;
            }
            let title = line.trim_start_matches('#');
            let level = line.len() - title.len();
            if let Some(kind) = kind_titled(title) {
                section = Some((kind, if level == 0 { 2 } else { level }));
                page.sections.push((kind, at + 1));
                continue;
            }
            if level > 0 && title.starts_with(' ') {
                section.take_if(|(_, above)| level <= *above);
                continue;
            }
            let item = regex!(
                r"^(?<bullet>([-*+•]|\d+[.)])\s+)?(?<box>\[(?<tick>[ xX]?)\]\s+)?(?<text>.*)"
            );
            let Some(parts) = item.captures(line) else { continue };
            if !parts["text"].contains(char::is_alphanumeric) {
                continue;
            }
            let opens = parts.name("bullet").or(parts.name("box")).is_some();
            match page.items.last_mut().filter(|item| !opens && item.lines.end == at) {
                Some(item) => {
                    item.text.extend([" ", &one_line(line)]);
                    item.lines.end += 1;
                }
                None => page.items.push(Item {
                    kind: parts
                        .name("box")
                        .map_or(section.map_or(Kind::Fact, |it| it.0), |_| Kind::Goal),
                    text: one_line(unescaped(&parts["text"])),
                    is_done: parts
                        .name("tick")
                        .is_some_and(|tick| !tick.as_str().trim().is_empty()),
                    lines: at..at + 1,
                }),
            }
            if let Some((_, end)) = page.sections.last_mut().filter(|_| section.is_some()) {
                *end = at + 1;
            }
        }
        page
    }

    /// Whether it says that a later smidge wrote it.
    pub(super) fn is_newer(&self) -> bool {
        let format = |line: &&str| line.strip_prefix(MARK)?.split(' ').next()?.parse::<u32>().ok();
        self.lines.iter().find_map(format) > Some(FORMAT)
    }

    /// The text with one more item. `text` is on one line.
    pub(super) fn with(&self, kind: Kind, text: &str) -> String {
        let item = format!("- {}{}", if kind == Kind::Goal { "[ ] " } else { "" }, escaped(text));
        let end = self.lines.len();
        match self.sections.iter().rfind(|(known, _)| *known == kind) {
            Some(&(_, at)) => self.spliced(at..at, Some(&item)),
            None if end == 0 => format!("{MARK}{FORMAT} -->\n\n## {}\n\n{item}\n", kind.heading()),
            None => self.spliced(end..end, Some(&format!("\n## {}\n\n{item}", kind.heading()))),
        }
    }

    pub(super) fn without(&self, item: &Item) -> String {
        self.spliced(item.lines.clone(), None)
    }

    pub(super) fn with_done(&self, goal: &Item) -> String {
        let first = self.lines[goal.lines.start];
        let indent = &first[..first.len() - first.trim_start().len()];
        self.spliced(goal.lines.clone(), Some(&format!("{indent}- [x] {}", escaped(&goal.text))))
    }

    fn spliced(&self, at: Range<usize>, new: Option<&str>) -> String {
        let lines = self.lines[..at.start].iter().copied().chain(new);
        lines.chain(self.lines[at.end..].iter().copied()).flat_map(|line| [line, "\n"]).collect()
    }
}

/// With Markdown's backslash before a box that is part of the text, and marks no goal.
fn escaped(text: &str) -> String {
    if opens_with_box(text) { format!(r"\{text}") } else { text.to_owned() }
}

fn unescaped(text: &str) -> &str {
    text.strip_prefix('\\').filter(|rest| opens_with_box(rest)).unwrap_or(text)
}

fn opens_with_box(text: &str) -> bool {
    ["[]", "[ ]", "[x]", "[X]"].iter().any(|it| text.trim_start_matches('\\').starts_with(it))
}

fn kind_titled(title: &str) -> Option<Kind> {
    // "* Goals" is an item, and "**Goals**" a heading.
    let title = title.trim().trim_start_matches("**").trim_end_matches(['*', ':', '#', ' ']);
    Kind::ALL.into_iter().find(|kind| kind.heading().eq_ignore_ascii_case(title))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Kind::*;
    use super::*;

    fn read(text: &str) -> Vec<(Kind, String, bool)> {
        Page::read(text).items.into_iter().map(|it| (it.kind, it.text, it.is_done)).collect()
    }

    /// Files in this format are on users' disks. Never edit it.
    const FORMAT_1: &str = "<!-- smidge memory, format 1 -->\n\n## Profile\n\n- I use vim\n\n## Goals\n\n- [x] Add CI\n- [ ] Drop Python 2\n\n## Facts\n\n- 3.12 is our oldest Python\n";

    #[test]
    fn format_1_and_what_people_type_read_alike() {
        let expected = [
            (Profile, "I use vim", false),
            (Goal, "Add CI", true),
            (Goal, "Drop Python 2", false),
            (Fact, "3.12 is our oldest Python", false),
        ]
        .map(|(kind, text, is_done)| (kind, text.to_owned(), is_done));
        let typed = "# Mine\nPROFILE:\n-------\n<!-- not\nthis -->\n### Tools\nI\u{a0}use\n  vim\n\n**Goals**\n1. [X] Add CI\n  * Drop Python 2\n# Versions\n3.12 is our oldest Python";
        assert_eq!(read(FORMAT_1), expected);
        assert_eq!(read(typed), expected);
        assert!(!Page::read(FORMAT_1).is_newer());
        assert!(Page::read(&FORMAT_1.replace("format 1", "format 2")).is_newer());
    }

    const LINES: &[&str] =
        &["", "## Goals", "## Facts", "# Other", "- a", "- [ ] b", "prose", "  more", "<!-- c -->"];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 256, ..ProptestConfig::default() })]

        #[test]
        fn adding_and_removing_an_item_leaves_the_others_alone(
            lines in prop::collection::vec(prop::sample::select(LINES), 0..12),
            kind in prop::sample::select(&Kind::ALL[..]),
            text in r"(\\{0,2}\[[ xX]?\] )?new",
        ) {
            let before = lines.join("\n");
            let after = Page::read(&before).with(kind, &text);
            let page = Page::read(&after);
            let item = page.items.iter().find(|item| item.text == text).unwrap();
            prop_assert_eq!((item.kind, item.is_done), (kind, false));
            prop_assert_eq!(read(&page.without(item)), read(&before));
        }
    }
}
