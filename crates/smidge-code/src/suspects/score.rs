//! Weighs the evidence against each symbol.

use std::collections::{HashMap, HashSet};

use bstr::ByteSlice;

use super::corpus::{Corpus, Id, Unit};
use super::reach::CONSTRUCTORS;
use super::{Case, hints, reach, starts};
use crate::Kind;
use crate::report::Executed;

/// A frame's weight against that of a function which the same place calls.
const IN_STACK: f64 = 2.5;

/// A score for every symbol that could be at fault.
pub(super) fn all(case: &Case, corpus: &Corpus) -> Vec<(Id, f64)> {
    let blame = blame(case, corpus);
    let task_words: HashSet<_> = hints::identifiers(case.task).collect();
    let tests: Vec<HashSet<_>> = starts::sample(&case.report.failing)
        .map(|name| hints::words(name.rsplit('/').next().unwrap_or(name)).into_iter().collect())
        .collect();
    let place: Vec<_> = (corpus.files.iter())
        .map(|file| match &file.path {
            path if case.task_names(path) => 3.0,
            path if case.touched.contains(path) => 1.5,
            _ => 1.0,
        })
        .collect();

    let likeness = |id: Id| {
        let name = hints::words(corpus.units[id].symbol.short_name());
        tests.iter().map(|test| hints::likeness(&name, test)).sum::<f64>()
            / tests.len().max(1) as f64
    };
    let ids = 0..corpus.units.len();
    let from_run: Vec<_> = match executed(case, corpus) {
        // The powers are fitted to real bugs, so that a score is in proportion to a chance.
        Some(executed) => {
            let of =
                |id: Id| (blame[id] + 0.03).powf(0.65) * (1.45 * likeness(id)).exp() * executed[id];
            let all: Vec<_> = ids.clone().map(of).collect();
            let best = all.iter().copied().fold(0.0, f64::max);
            all.iter().map(|it| 2.0 * it / best).collect()
        }
        None => {
            let of =
                |id: Id| (0.005 + blame[id] + (blame[id] + 0.1) * likeness(id)) * prior(corpus, id);
            ids.clone().map(of).collect()
        }
    };

    let score = |id: Id| {
        let mut evidence = from_run[id];
        evidence +=
            2.0 * prior(corpus, id) * hints::named_in_task(corpus, id, case.task, &task_words);
        if evidence > 0.05 && hints::is_unfinished(corpus, id) {
            evidence *= 5.0;
        }
        evidence * place[corpus.units[id].file]
    };
    let is_candidate = |id: &Id| {
        let unit = &corpus.units[*id];
        // A declaration without a body cannot be wrong.
        let has_body = unit.symbol.header_end < unit.symbol.range.end;
        !unit.is_test && (has_body || unit.symbol.kind == Kind::Constant)
    };
    ids.filter(is_candidate).map(|id| (id, score(id))).collect()
}

/// The mean over the failures of how near a symbol is to their stacks.
fn blame(case: &Case, corpus: &Corpus) -> Vec<f64> {
    let failures = case.failures(corpus);
    let mut blame = vec![0.0; corpus.units.len()];
    for starts in &failures {
        let mut weights = reach::reach(corpus, starts);
        for start in starts.iter().filter(|start| start.line.is_some()) {
            if let Some(id) = start.unit {
                let weight = weights.entry(id).or_default();
                *weight = weight.max(IN_STACK * start.weight);
            }
        }
        weights.iter().for_each(|(id, weight)| blame[*id] += weight / failures.len() as f64);
    }
    blame
}

/// How much of each symbol sets the failing tests apart, or has words of their messages.
fn executed(case: &Case, corpus: &Corpus) -> Option<Vec<f64>> {
    let messages = case.report.failures.first().into_iter().flat_map(|failure| &failure.message);
    let told: HashSet<_> =
        messages.flat_map(|line| hints::identifiers(line)).filter(|word| word.len() > 2).collect();
    let (mut lines, mut texts) = (vec![Vec::new(); corpus.units.len()], HashMap::new());
    for Executed { path, line, score } in &case.report.executed {
        let Some(file) = corpus.file(path) else { continue };
        let Some(id) = corpus.at(file, *line).filter(|id| !corpus.units[*id].is_test) else {
            continue;
        };
        let text: &Vec<_> =
            texts.entry(file).or_insert_with(|| corpus.files[file].source.lines().collect());
        let text = text.get(line.wrapping_sub(1)).map(|it| it.to_str_lossy()).unwrap_or_default();
        let words: HashSet<_> = hints::identifiers(&text).collect();
        lines[id].push((*score, words.iter().filter(|word| told.contains(*word)).count()));
    }
    let best = lines.iter().flatten().map(|(score, _)| *score).fold(0.0, f64::max);
    let of = |(lines, unit): (&Vec<(f64, usize)>, &Unit)| {
        let apart: f64 = lines.iter().map(|(score, _)| (score / best).powi(2)).sum();
        let shared = lines.iter().map(|(_, shared)| *shared).max().unwrap_or(0);
        let is_set_up =
            unit.symbol.kind == Kind::Class || CONSTRUCTORS.contains(&unit.symbol.short_name());
        (apart + 0.01).powf(1.15)
            * (1.0 + shared as f64).powf(0.8)
            * if is_set_up { 0.3 } else { 1.0 }
    };
    (best > 0.0).then(|| lines.iter().zip(&corpus.units).map(of).collect())
}

/// Before any evidence: a function has more room for a fault the more code of its own it has.
fn prior(corpus: &Corpus, id: Id) -> f64 {
    let unit = &corpus.units[id];
    let lines = unit.uses.chunk_by(|a, b| a.line == b.line).count();
    match unit.symbol.kind {
        Kind::Function => (lines.clamp(2, 30) as f64 / 2.0).powf(0.35),
        Kind::Constant => 0.3,
        Kind::Class => 0.1,
    }
}
