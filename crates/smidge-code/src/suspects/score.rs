//! Weighs the evidence against each symbol.

use std::collections::HashSet;

use super::corpus::{Corpus, Id};
use super::{Case, hints, reach, starts};
use crate::Kind;

/// A frame's weight against that of a function which the same place calls.
const IN_STACK: f64 = 2.5;

/// A score for every symbol that could be at fault.
pub(super) fn all(case: &Case, corpus: &Corpus) -> Vec<(Id, f64)> {
    let (blame, executed) = (blame(case, corpus), executed(case, corpus));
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

    let score = |id: Id| {
        let name = hints::words(corpus.units[id].symbol.short_name());
        let likeness = tests.iter().map(|test| hints::likeness(&name, test)).sum::<f64>();
        let likeness = likeness / tests.len().max(1) as f64;
        let mut evidence = blame[id] * (1.0 + likeness) + 0.1 * likeness;
        if let Some(executed) = &executed {
            // A trace also finds what is called through values, which names cannot follow.
            evidence = (evidence + 0.6) * (0.03 + executed[id].powf(2.5));
        }
        evidence += 2.0 * hints::named_in_task(corpus, id, case.task, &task_words);
        if evidence > 0.05 && hints::is_unfinished(corpus, id) {
            evidence *= 5.0;
        }
        (0.005 + evidence) * prior(corpus, id) * place[corpus.units[id].file]
    };
    let is_candidate = |id: &Id| {
        let unit = &corpus.units[*id];
        // A declaration without a body cannot be wrong.
        let has_body = unit.symbol.header_end < unit.symbol.range.end;
        !unit.is_test && (has_body || unit.symbol.kind == Kind::Constant)
    };
    (0..corpus.units.len()).filter(is_candidate).map(|id| (id, score(id))).collect()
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

/// How well each symbol's lines set the failing tests apart, with 1 for the best.
fn executed(case: &Case, corpus: &Corpus) -> Option<Vec<f64>> {
    let mut scores = vec![0.0_f64; corpus.units.len()];
    for line in &case.report.executed {
        let id = corpus.file(&line.path).and_then(|file| corpus.at(file, line.line));
        if let Some(id) = id.filter(|id| !corpus.units[*id].is_test) {
            scores[id] = scores[id].max(line.score);
        }
    }
    let best = scores.iter().copied().fold(0.0, f64::max);
    (best > 0.0).then(|| scores.iter().map(|score| score / best).collect())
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
