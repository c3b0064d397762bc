//! Unified diffs, with line numbers and the changed part of a line in bold.

use ratatui::style::{Style, Stylize};
use ratatui::text::Span;
use smidge_chat::diff::{File, Row, parse};

use crate::text::{Fit, Passage};

pub(crate) fn render(patch: &str) -> Vec<Passage> {
    let mut passages = Vec::new();
    for File { path, remark, rows } in parse(patch) {
        if !path.is_empty() {
            let remark = remark.map(|remark| format!(" ({remark})").dim());
            passages.push(Passage::new([path.to_owned().bold()].into_iter().chain(remark)));
        }
        let starts_hunk = rows.first().is_some_and(Row::starts_hunk);
        passages.extend(rows.iter().skip(usize::from(starts_hunk)).map(passage));
    }
    passages
}

/// A line for each file.
pub(crate) fn counts(patch: &str) -> Vec<Passage> {
    let line = |File { path, remark, rows }: &File| {
        let added = rows.iter().filter(|row| row.is_added()).count();
        let removed = rows.iter().filter(|row| row.is_removed()).count();
        let remark = remark.map(|remark| format!(" ({remark})")).unwrap_or_default();
        let counts = [format!(" +{added}").green(), format!(" -{removed}").red()];
        Passage::new([(*path).to_owned().into(), remark.dim()].into_iter().chain(counts))
    };
    parse(patch).iter().filter(|file| !file.path.is_empty()).map(line).collect()
}

fn passage(row: &Row) -> Passage {
    let Row { text, changed, .. } = row;
    let (number, sign, style) = match (row.old, row.new) {
        (Some(_), Some(number)) => (number, "  ", Style::new()),
        (Some(number), None) => (number, "- ", Style::new().red()),
        (None, Some(number)) => (number, "+ ", Style::new().green()),
        (None, None) if row.starts_hunk() => return Passage::new(["   ⋮".dim()]),
        (None, None) => return Passage::new([(*text).to_owned().dim()]),
    };
    let parts = [
        (&text[..changed.start], style),
        (&text[changed.clone()], style.bold()),
        (&text[changed.end..], style),
    ];
    Passage::new(parts.map(|(part, style)| Span::styled(part.to_owned(), style)))
        .fit(Fit::BreakAnywhere)
        .marked(Span::styled(sign, style))
        .marked(format!("{number:>4} ").dim())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use ratatui::style::Modifier;

    use super::*;
    use crate::text::{plain, rows};

    #[test]
    fn lines_that_look_like_headings_are_still_shown() {
        let patch = "diff --git a/q.sql b/q.sql\n--- a/q.sql\n+++ b/q.sql\n@@ -9,2 +9,2 @@\n x\n\
            --- old\n+++ new\n@@ -20 +20,0 @@\n-y\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+z\n";
        let expected = "q.sql\n   9   x\n  10 - -- old\n  10 + ++ new\n   ⋮\n  20 - y\n\
            n (new)\n   1 + z\n";
        assert_eq!(plain(&rows(&render(patch), 80)), expected);
    }

    #[test]
    fn the_changed_part_is_bold() {
        let passages = render("@@ -1 +1 @@\n-é + 2\n+é * 2\n");
        let spans = passages.iter().flat_map(|passage| &passage.spans);
        let bold = spans.filter(|span| span.style.add_modifier.contains(Modifier::BOLD));
        assert_eq!(bold.map(|span| &*span.content).collect::<Vec<_>>(), ["+", "*"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_text_of_a_broken_patch_is_hidden(
            patch in r"((@@ -[0-3](,[0-3])? \+[0-3](,[0-3])? @@|[-+ \\]?[éa]{0,3})\n){0,12}",
        ) {
            let shown = plain(&rows(&render(&patch), 80));
            prop_assert_eq!(shown.matches('é').count(), patch.matches('é').count());
        }
    }
}
