//! The lines of a unit at which a fix is likely, and the stretches of it that show them.

use std::collections::{BTreeMap, HashSet};

use super::lead::Lead;
use crate::unit::Unit;
use crate::words::words;

/// A longer unit is shown in stretches of this many lines of code.
const STRETCH_LINES: usize = 48;
const DOCSTRING_LINES: usize = 14;
/// Of the unit's weight. A stretch with less is not worth reading.
const LEAST_SHARE: f64 = 0.04;

/// A place for new lines: before line `at` of the unit, which they may replace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Site {
    pub at: usize,
    pub replaces: bool,
    /// Its share of the unit's weight.
    pub weight: f64,
}

pub(super) struct Stretch {
    /// The unit's lines that are shown, counted from 0.
    pub shown: Vec<usize>,
    pub sites: Vec<Site>,
}

/// How suspect each line of a unit is, from 0 to 1. Blank lines, comments and the docstring are not.
pub(super) fn suspicion(unit: &Unit, executed: &BTreeMap<usize, f64>, lead: &Lead) -> Vec<f64> {
    let (lines, first) = (unit.lines(), unit.location().line);
    let best = executed.values().copied().fold(0.0, f64::max);
    let ran = |at: usize| executed.get(&(first + at)).map(|score| 0.04 + (score / best).powf(1.5));
    let told: HashSet<_> = words(&lead.failure).filter(|word| word.len() > 2).collect();
    let docstring = unit.docstring_lines();
    let comment = unit.language.map_or("\0", |language| language.line_comment);

    let of = |(at, line): (usize, &String)| {
        let code = line.trim();
        if code.is_empty() || code.starts_with(comment) || docstring.contains(&at) {
            return 0.0;
        }
        let by_coverage = match ran(at) {
            _ if at == 0 && lines.len() > 1 => 0.12,
            _ if executed.is_empty() => 1.0,
            Some(score) => score,
            // A tracer misses the later lines of a statement, and a branch may wrongly be skipped.
            None => {
                (1..=at.min(2)).find_map(|back| ran(at - back)).map_or(0.01, |it| 0.02 + it * 0.1)
            }
        };
        let is_in_stack =
            lead.stack.iter().any(|(path, line)| *line == first + at && path.ends_with(&unit.path));
        let is_rare = |word: &&str| lines.iter().filter(|it| it.contains(word)).count() <= 3;
        let shared = words(code).filter(|word| told.contains(word)).filter(is_rare).count();
        by_coverage * (1.0 + shared.min(4) as f64) * if is_in_stack { 4.0 } else { 1.0 }
    };
    let all: Vec<_> = lines.iter().enumerate().map(of).collect();
    let highest = all.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    all.into_iter().map(|it| it / highest).collect()
}

/// The stretches that hold most of the `suspicion`, and their sites.
pub(super) fn stretches(unit: &Unit, suspicion: &[f64]) -> Vec<Stretch> {
    let code: Vec<_> = (0..suspicion.len()).filter(|&at| suspicion[at] > 0.0).collect();
    let mut sites = sites(unit, &code, suspicion);
    let docstring = unit.docstring_lines();
    let told = docstring.clone().take(DOCSTRING_LINES).chain(docstring.clone().last());
    let mut stretches = Vec::new();
    loop {
        let windows = code.windows(STRETCH_LINES.min(code.len()).max(1));
        let holds = |window: &[usize], site: &Site| {
            // A site needs some lines above it, to make sense.
            let start = if window[0] == code[0] { 0 } else { window[3] };
            (start..=window[window.len() - 1] + 1).contains(&site.at)
        };
        let share = |window: &[usize]| -> f64 {
            sites.iter().filter(|site| holds(window, site)).map(|site| site.weight).sum()
        };
        let best = windows.max_by(|a, b| share(a).total_cmp(&share(b)));
        let Some(window) = best.filter(|window| share(window) >= LEAST_SHARE) else {
            return stretches;
        };
        let mut shown: Vec<_> = (0..docstring.start).chain(window.iter().copied()).collect();
        shown.extend(told.clone().filter(|_| window[0] == code[0]));
        shown.sort_unstable();
        shown.dedup();
        stretches
            .push(Stretch { shown, sites: sites.extract_if(.., |it| holds(window, it)).collect() });
    }
}

fn sites(unit: &Unit, code: &[usize], suspicion: &[f64]) -> Vec<Site> {
    let lines = unit.lines();
    let mut sites: Vec<_> = code
        .iter()
        .map(|&at| Site { at, replaces: true, weight: suspicion[at] * room(&lines[at]) })
        .collect();
    if unit.is_function() {
        let body = unit.docstring_lines().end;
        for pair in code.windows(2).filter(|pair| pair[1] >= body) {
            let (above, below) = (suspicion[pair[0]], suspicion[pair[1]]);
            // A guard comes first of all.
            let least = if pair[0] < body { 0.2 + 0.4 * below } else { 0.0 };
            let weight = (0.1 * above + 0.25 * below).max(least);
            sites.push(Site { at: pair[1], replaces: false, weight });
        }
        let last = code.last().filter(|&&at| !lines[at].trim_start().starts_with(['}', ')']));
        sites.extend(last.map(|at| Site {
            at: at + 1,
            replaces: false,
            weight: 0.15 * suspicion[*at],
        }));
    }
    let total: f64 = sites.iter().map(|site| site.weight).sum();
    sites.iter_mut().for_each(|site| site.weight /= total);
    sites
}

/// How much a line has to get wrong. Real fixes favour those that decide or return something.
pub(super) fn room(line: &str) -> f64 {
    let decides = words(line).take(2).any(|word| ["if", "elif", "return"].contains(&word));
    (0.5 + words(line).count().min(8) as f64) / if decides { 4.0 } else { 7.0 }
}

#[cfg(test)]
mod tests {
    use smidge_code::Language;

    use super::*;

    fn function(body: &str) -> Unit {
        let source = format!("import os\ndef f(a):\n    \"\"\"Doc.\"\"\"\n{body}").into_bytes();
        let symbol = Language::of("a.py".as_ref()).unwrap().symbols(&source).pop();
        Unit::new("a.py".as_ref(), source, symbol)
    }

    #[test]
    fn a_line_that_only_failing_tests_ran_is_the_likeliest_site() {
        let unit =
            function("    # why\n    if g(a, 1):\n        return g(a, 2)\n    return g(a, 3)\n");
        let suspicion = suspicion(&unit, &[(5, 0.4), (6, 1.0)].into(), &Lead::default());
        assert_eq!(suspicion[1..3], [0.0, 0.0]);
        let [stretch] = &stretches(&unit, &suspicion)[..] else { panic!() };
        let best = stretch.sites.iter().max_by(|a, b| a.weight.total_cmp(&b.weight)).unwrap();
        assert_eq!((best.at, best.replaces), (4, true));
        assert_eq!(stretch.shown, [0, 1, 3, 4, 5]);
    }

    #[test]
    fn only_the_suspect_part_of_a_long_function_is_shown() {
        let unit = function(&"    a = g(a, 1)\n".repeat(400));
        let executed = (300..330).map(|line| (line, 1.0)).collect();
        let stretches = stretches(&unit, &suspicion(&unit, &executed, &Lead::default()));
        assert_eq!(stretches[0].shown.len(), 1 + STRETCH_LINES);
        assert!((298..328).all(|at| stretches[0].shown.contains(&at)));
        assert!(stretches.len() <= 2);
    }
}
