//! The repository map: the files and signatures that matter most, within a budget.

use std::collections::{BTreeMap, HashSet};

use rustc_hash::FxHashMap;

use super::query::Query;
use super::rank::{self, Scored};
use super::record::{Chunk, File, Purpose};
use super::spread;
use super::terms::{Field, Term, looks_like_code, unpack};

/// What the most used definition scores, against 1 for the best match of the task.
const USE_WEIGHT: f32 = 0.3;
/// A use in the file that best matches the task, against a use in any other.
const TASK_USE: f32 = 100.0;
/// A name such as `get` or `len` mostly means something else than the project's own.
const PLAIN_NAME_SHARE: f32 = 0.05;
/// A definition of more chunks than this counts as no larger.
const MAX_SIZE_CHUNKS: usize = 50;
/// The map is full once this many entries in a row did not fit.
const MAX_MISFITS: usize = 20;

pub(super) fn draw(files: &[File], task: &Query, budget_bytes: usize) -> String {
    let mut map = Map { left: budget_bytes, shown: Vec::new(), order: FxHashMap::default() };
    let mut misfits = 0;
    // No line is shorter than four bytes.
    for entry in spread(candidates(files, task), budget_bytes / 4 + MAX_MISFITS) {
        misfits = if map.add(files, entry) { 0 } else { misfits + 1 };
        if misfits == MAX_MISFITS {
            break;
        }
    }
    map.shown.into_iter().flat_map(BTreeMap::into_values).collect()
}

/// Each definition, and each file without any, scored by the task and by its uses.
fn candidates(files: &[File], task: &Query) -> Vec<Scored> {
    let relevance = relevance(files, task);
    let uses = Uses::count(files, &relevance);
    let mut entries = Vec::new();
    for (at, (file, relevance)) in files.iter().zip(&relevance).enumerate() {
        for (chunk, relevance) in relevance.iter().enumerate() {
            let definition = &file.chunks[chunk];
            if chunk == 0 || !definition.signature.is_empty() {
                let used = match file.purpose {
                    Purpose::Code => uses.of(definition).sqrt() * size(&file.chunks[chunk..]),
                    _ => 0.0,
                };
                entries.push((at, chunk, *relevance, used));
            }
        }
    }
    let most_used = entries.iter().map(|entry| entry.3).fold(1.0, f32::max);
    let scored = entries.into_iter().map(|(at, chunk, relevance, used)| {
        let file = &files[at];
        // Among files that nothing speaks for, code comes first, and then the shallower.
        let rest = rank::share(file, &file.chunks[chunk], task).powi(4) * 0.01
            / file.head.path.split('/').count() as f32;
        Scored { file: at, chunk, score: relevance + USE_WEIGHT * used / most_used + rest }
    });
    scored.collect()
}

/// The logarithm of the words in the definition that opens `chunks`. An empty exception class is
/// used everywhere and tells little.
fn size(chunks: &[Chunk]) -> f32 {
    let is_part = |it: &&Chunk| names_around(it.symbol).any(|name| name == chunks[0].symbol);
    let parts = chunks.iter().take(MAX_SIZE_CHUNKS).take_while(is_part);
    (parts.map(|part| part.words).sum::<u32>() as f32).ln_1p()
}

/// For each chunk, from 0 to 1, how well it or the rest of its definition matches the task.
fn relevance(files: &[File], task: &Query) -> Vec<Vec<f32>> {
    let scored = rank::score(files, task);
    let best = scored.iter().map(|chunk| chunk.score).fold(f32::EPSILON, f32::max);
    let mut relevance: Vec<_> = files.iter().map(|file| vec![0.0f32; file.chunks.len()]).collect();
    for in_file in scored.chunk_by(|a, b| a.file == b.file) {
        let (chunks, relevance) = (&files[in_file[0].file].chunks, &mut relevance[in_file[0].file]);
        let openers: FxHashMap<_, _> = (chunks.iter().enumerate().rev())
            .filter(|(_, chunk)| !chunk.signature.is_empty())
            .map(|(at, chunk)| (chunk.symbol, at))
            .collect();
        for &Scored { chunk, score, .. } in in_file {
            let opener = match chunks[chunk].signature {
                "" => names_around(chunks[chunk].symbol).find_map(|name| openers.get(name)),
                _ => Some(&chunk),
            };
            let slot = &mut relevance[opener.copied().unwrap_or_default()];
            // A report matches most of a project a little, so only near ties with the best count.
            *slot = slot.max((score / best).powi(3));
        }
    }
    relevance
}

/// `a.b.c`, `a.b` and `a`.
fn names_around(symbol: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(symbol), |name| Some(name.rsplit_once('.')?.0))
}

struct Uses {
    /// The files that use each name, weighted.
    users: FxHashMap<Term, f32>,
    /// How many files' definitions share those uses.
    definers: FxHashMap<Term, f32>,
}

impl Uses {
    fn count(files: &[File], relevance: &[Vec<f32>]) -> Self {
        let mut uses = Self { users: FxHashMap::default(), definers: FxHashMap::default() };
        let all = files.iter().zip(relevance);
        for (file, relevance) in all.filter(|(file, _)| file.purpose == Purpose::Code) {
            let weight = 1.0 + TASK_USE * relevance.iter().copied().fold(0.0, f32::max).powi(2);
            for (name, _) in unpack(file.uses) {
                *uses.users.entry(name).or_default() += weight;
            }
            let defined = file.chunks.iter().filter(|chunk| defines(chunk));
            for name in defined.map(|chunk| use_term(chunk.symbol)).collect::<HashSet<_>>() {
                *uses.definers.entry(name).or_default() += 1.0;
            }
        }
        uses
    }

    /// A method matters less than its class, however common its name.
    fn of(&self, chunk: &Chunk) -> f32 {
        if !defines(chunk) {
            return 0.0;
        }
        let shares = std::iter::successors(Some(1.0), |share| Some(share / 2.0));
        let names = names_around(chunk.symbol).zip(shares);
        names.map(|(symbol, share)| share * self.of_name(symbol)).fold(f32::MAX, f32::min)
    }

    fn of_name(&self, symbol: &str) -> f32 {
        let (name, term) = (short_name(symbol), use_term(symbol));
        let users = |term| self.users.get(&term).copied().unwrap_or_default();
        let is_plain = !looks_like_code(name) && !name.starts_with(char::is_uppercase);
        // `module.function()` reads like the call of a method.
        let as_member = match is_plain || symbol.contains('.') {
            true => 0.0,
            false => users(Field::MethodUse.of_names(&[name])),
        };
        let share = if is_plain || name.starts_with('_') { PLAIN_NAME_SHARE } else { 1.0 };
        share * (users(term) + as_member) / self.definers.get(&term).unwrap_or(&1.0)
    }
}

/// Rust's `impl` has a type's name without defining it.
fn defines(chunk: &Chunk) -> bool {
    chunk.signature.split([' ', '<']).next().is_some_and(|word| !matches!(word, "" | "impl"))
}

fn short_name(symbol: &str) -> &str {
    symbol.rsplit('.').next().unwrap_or_default()
}

/// The term under which the uses of `symbol` are recorded.
fn use_term(symbol: &str) -> Term {
    let name = short_name(symbol);
    let is_method = symbol.contains('.') && !name.starts_with(char::is_uppercase);
    if is_method { Field::MethodUse } else { Field::Use }.of_names(&[name])
}

struct Map {
    left: usize,
    /// The text of each shown file by line number, with its path at 0, best file first.
    shown: Vec<BTreeMap<usize, String>>,
    /// Where each shown file is in `shown`.
    order: FxHashMap<usize, usize>,
}

impl Map {
    /// Shows a definition under its path and its classes, if all of that fits.
    fn add(&mut self, files: &[File], entry: Scored) -> bool {
        let file = &files[entry.file];
        let path = file.head.path.replace(char::is_control, "\u{fffd}");
        let mut lines = vec![(0, path + "\n")];
        let mut earlier = file.chunks[..=entry.chunk].iter().rev();
        for name in names_around(file.chunks[entry.chunk].symbol) {
            let opens = |chunk: &&Chunk| chunk.symbol == name && !chunk.signature.is_empty();
            if let Some(Chunk { line, signature, .. }) = earlier.find(opens) {
                let indent = " ".repeat(name.split('.').count());
                lines.push((*line, format!("{indent}{line}: {signature}\n")));
            }
        }
        if let Some(at) = self.order.get(&entry.file) {
            lines.retain(|(line, _)| !self.shown[*at].contains_key(line));
        }
        let bytes = lines.iter().map(|(_, text)| text.len()).sum();
        let Some(left) = self.left.checked_sub(bytes) else { return false };
        self.left = left;
        let at = *self.order.entry(entry.file).or_insert_with(|| {
            self.shown.push(BTreeMap::new());
            self.shown.len() - 1
        });
        self.shown[at].extend(lines);
        true
    }
}
