//! Cuts a file into runs of lines along its definitions.

use std::ops::Range;

use crate::{Kind, Symbol};

const MAX_LINES: usize = 50;

pub(super) struct Cut<'a> {
    /// Counted from 0, with no blank line at either end.
    pub(super) lines: Range<usize>,
    /// The innermost definition around the lines.
    pub(super) owner: Option<Owner<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Owner<'a> {
    pub(super) symbol: &'a Symbol,
    /// It lies inside a function.
    pub(super) is_local: bool,
}

/// Every line that is not blank is in one cut. `lines` keep their line ends.
pub(super) fn cut<'a>(lines: &[&str], symbols: &'a [Symbol]) -> Vec<Cut<'a>> {
    let is_blank = |line: &usize| lines[*line].trim().is_empty();
    let owners = owners(lines, symbols);
    let mut cuts = Vec::new();
    let mut next = 0;
    while let Some(start) = (next..lines.len()).find(|line| !is_blank(line)) {
        let owner = owners[start];
        let same = owners[start..].iter().take(MAX_LINES + 1).take_while(|it| **it == owner);
        next = start + same.count();
        if next - start > MAX_LINES {
            next = (start + MAX_LINES / 2..next).rfind(is_blank).unwrap_or(start + MAX_LINES);
        }
        let last = (start..next).rfind(|line| !is_blank(line)).unwrap_or(start);
        cuts.push(Cut { lines: start..last + 1, owner });
    }
    cuts
}

/// A definition owns its lines and the comments above it. Fields stay with their class.
fn owners<'a>(lines: &[&str], symbols: &'a [Symbol]) -> Vec<Option<Owner<'a>>> {
    let ends: Vec<usize> = (lines.iter())
        .scan(0, |end, line| {
            *end += line.len();
            Some(*end)
        })
        .collect();
    let mut owners = vec![None::<Owner>; lines.len()];
    for symbol in symbols {
        let Some(&around) = owners.get(symbol.line - 1) else { continue };
        if around.is_some() && symbol.kind == Kind::Constant {
            continue;
        }
        let lead = ends.partition_point(|end| *end <= symbol.lead);
        // The first definition on a line keeps that line.
        let start = lead.max(around.map_or(0, |outer| outer.symbol.line));
        let is_local = around.is_some_and(|it| it.is_local || it.symbol.kind == Kind::Function);
        if let Some(owned) = owners.get_mut(start..symbol.end_line.min(lines.len())) {
            owned.fill(Some(Owner { symbol, is_local }));
        }
    }
    owners
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Language;

    const PIECES: &[&str] = &[
        "class A {",
        "f() {",
        "function g() {",
        "}",
        "const x = 1;",
        "// note",
        "\n",
        "\r\n",
        "\n\n",
        "x += 1;\n",
        "é",
        "@tag ",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn every_line_is_in_one_short_cut(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..300)) {
            let source = pieces.concat();
            let symbols = Language::of(Path::new("a.js")).unwrap().symbols(source.as_bytes());
            let lines: Vec<_> = source.split_inclusive('\n').collect();
            let cuts = cut(&lines, &symbols);
            let has_text = |line: &usize| !lines[*line].trim().is_empty();
            prop_assert!(cuts.iter().all(|cut| cut.lines.len() <= MAX_LINES));
            let covered = cuts.iter().flat_map(|cut| cut.lines.clone()).filter(has_text);
            prop_assert!(covered.eq((0..lines.len()).filter(has_text)));
        }
    }
}
