//! What a failing test calls, directly or not, going by names.

use std::collections::{BinaryHeap, HashMap};

use super::corpus::{Corpus, Id, Use};
use crate::Kind;

/// What is left of a weight after one call.
const DECAY: f64 = 0.7;
const FAINTEST: f64 = 0.01;
pub(super) const CONSTRUCTORS: &[&str] =
    &["__init__", "__new__", "__post_init__", "constructor", "initialize", "__construct"];

/// Where a failure was, or may have been.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub(super) file: usize,
    /// `None` for the code outside every symbol.
    pub(super) unit: Option<Id>,
    /// The line that was running, if known.
    pub(super) line: Option<usize>,
    pub(super) weight: f64,
}

/// For each symbol, the weight of the strongest chain of uses that leads to it from a start.
pub(super) fn reach(corpus: &Corpus, starts: &[Start]) -> HashMap<Id, f64> {
    // Positive floats are ordered like their bits.
    let mut queue = BinaryHeap::<(u64, Id)>::new();
    let mut best = HashMap::new();
    for start in starts {
        for (used, weight) in start.uses(corpus) {
            let targets = targets(corpus, start.file, start.unit, used);
            queue.extend(targets.map(|(id, share)| ((weight * share).to_bits(), id)));
        }
        queue.extend(
            start
                .unit
                .iter()
                .flat_map(|id| implied(corpus, *id))
                .map(|(id, share)| ((start.weight * share * 0.5).to_bits(), id)),
        );
    }
    while let Some((bits, id)) = queue.pop() {
        let weight = f64::from_bits(bits);
        if weight < FAINTEST || best.contains_key(&id) {
            continue;
        }
        best.insert(id, weight);
        let unit = &corpus.units[id];
        let is_way_through = unit.is_test || unit.symbol.kind != Kind::Function;
        let onward = weight * if is_way_through { 0.9 } else { DECAY };
        let used = unit.uses.iter().flat_map(|used| targets(corpus, unit.file, Some(id), used));
        let next = used.chain(implied(corpus, id)).filter(|(id, _)| !best.contains_key(id));
        queue.extend(next.map(|(id, share)| ((onward * share).to_bits(), id)));
    }
    best
}

impl Start {
    /// The running line matters most, then those before it. Those after it did not run.
    pub(super) fn uses<'c>(&self, corpus: &'c Corpus) -> impl Iterator<Item = (&'c Use, f64)> {
        let uses = self.unit.map_or(&corpus.files[self.file].uses, |id| &corpus.units[id].uses);
        uses.iter().map(|used| {
            let nearness = match self.line {
                None => 1.0,
                Some(line) if used.line == line => 1.0,
                Some(line) if used.line < line => 0.5 + 0.4 / (line - used.line) as f64,
                Some(line) => 0.1 + 0.4 / (used.line - line) as f64,
            };
            (used, self.weight * nearness)
        })
    }
}

/// The definitions that a use may mean. They share its weight when there are several.
fn targets(
    corpus: &Corpus,
    file: usize,
    from: Option<Id>,
    used: &Use,
) -> impl Iterator<Item = (Id, f64)> {
    let here = &corpus.files[file];
    let likelihood = |id: Id| {
        let (unit, there) = (&corpus.units[id], corpus.file_of(id));
        let parent = unit.parent.map(|parent| &corpus.units[parent].symbol);
        let is_named = |name: Option<&str>| name.is_some_and(|name| here.names.contains(name));
        let is_sibling = from.is_some_and(|from| {
            unit.parent == Some(from) || unit.parent == corpus.units[from].parent
        });
        let place = match parent {
            _ if unit.file == file && is_sibling => 1.0,
            Some(outer) if outer.kind == Kind::Function => {
                return f64::from(unit.file == file) * 0.2;
            }
            None if unit.file == file => 1.0,
            _ if unit.file == file => 0.7,
            Some(class) if is_named(Some(class.short_name())) => 0.9,
            None if is_named(there.path.file_stem().and_then(|stem| stem.to_str())) => 1.0,
            _ if unit.is_test => 0.3,
            Some(_) => 0.5,
            None => 0.8,
        };
        let form = match (parent, used.is_member) {
            (Some(_), false) if !is_sibling || !used.is_call => 0.2,
            (None, true) if unit.file == file => 0.3,
            _ => 1.0,
        };
        let kin = if there.language.is_kin_of(here.language) { 1.0 } else { 0.05 };
        place * form * kin
    };
    let all: Vec<_> = corpus.named(&used.name).iter().map(|id| (*id, likelihood(*id))).collect();
    let crowd = all.iter().map(|(_, likelihood)| likelihood).sum::<f64>().max(1.0).sqrt();
    let strength = if used.is_call { 1.0 } else { 0.7 };
    all.into_iter().map(move |(id, likelihood)| (id, strength * likelihood / crowd))
}

/// What runs without being named: constructors, operators, inner functions, a test's set-up.
fn implied(corpus: &Corpus, id: Id) -> impl Iterator<Item = (Id, f64)> {
    let unit = &corpus.units[id];
    let inside = unit.children.iter().map(move |child| {
        let name = corpus.units[*child].symbol.short_name();
        let is_constructor = CONSTRUCTORS.contains(&name) || name == unit.symbol.short_name();
        let share = match unit.symbol.kind {
            Kind::Function => 1.0,
            _ if is_constructor => 0.7,
            _ if name.starts_with("__") => 0.35,
            _ if unit.is_test => 0.0,
            _ => 0.1,
        };
        (*child, share)
    });
    let class = unit.parent.filter(|_| unit.is_test);
    let siblings = class.into_iter().flat_map(|class| &corpus.units[class].children);
    let sets_up = move |sibling: &&Id| {
        let name = corpus.units[**sibling].symbol.short_name();
        name.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("setup"))
    };
    inside.chain(siblings.filter(sets_up).map(|sibling| (*sibling, 1.0)))
}
