//! Denials that no supervisor sees, read from a command's line and output.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::view::{Access, View, real};
use super::{Denial, Grant, Level, MAX_DENIALS, toolchains};
use crate::Ran;

/// How programs report a path that is hidden from them, in lower case.
const NO_ACCESS: &[&str] = &[
    "cannot find",
    "cannot open",
    "can't open",
    "does not exist",
    "eacces",
    "enoent",
    "failed to open",
    "failed to read",
    "no such file",
    "not found",
    "not permitted",
    "permission denied",
];
/// How programs report that they could not ask a name server.
const NO_RESOLVER: &[&str] = &[
    "Could not resolve host",
    "Couldn't resolve host",
    "EAI_AGAIN",
    "Temporary failure in name resolution",
    "dial tcp: lookup",
    "nodename nor servname",
];
/// Bounds the look-ups that a long output can cause.
const MAX_PATHS: usize = 200;

/// Withheld variables that the line expands, or that a failed command names.
pub(super) fn variables(line: &str, ran: &Ran, withheld: &[String]) -> Vec<Denial> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut named: HashSet<_> = (line.split('$').skip(1))
        .filter_map(|rest| rest.trim_start_matches('{').split(|c| !is_name(c)).next())
        .collect();
    if !ran.succeeded() {
        named.extend(ran.output.split(|c| !is_name(c)).filter(|word| word.len() > 3));
    }
    (withheld.iter().filter(|name| named.contains(name.as_str())))
        .map(|name| Denial::new(format!("the variable {name}"), Grant::Env(name.clone())))
        .collect()
}

/// Paths that exist but are out of reach, and that the command complained about.
pub(super) fn paths(line: &str, ran: &Ran, view: &View) -> Vec<Denial> {
    let lower = ran.output.to_ascii_lowercase();
    let complaints: Vec<_> = (ran.output.lines().zip(lower.lines()))
        .filter(|(_, lower)| NO_ACCESS.iter().any(|phrase| lower.contains(phrase)))
        .map(|(complaint, _)| complaint)
        .collect();
    if complaints.is_empty() {
        return Vec::new();
    }
    let line = line.replace("${HOME}", "~").replace("$HOME", "~");
    let quoted = complaints.iter().flat_map(|it| it.split(['\'', '"', '`']).skip(1).step_by(2));
    let words = (complaints.iter().copied().chain([&*line]))
        .flat_map(|text| text.split(|c: char| c.is_whitespace() || "'\"`:;,=()<>|‘’".contains(c)));
    let mut seen = HashSet::new();
    (words.chain(quoted))
        .filter(|word| word.contains('/'))
        .filter(|word| seen.insert(*word))
        .take(MAX_PATHS)
        .map(|word| view.places.expand(Path::new(word)))
        .filter(|path| path.exists())
        .filter_map(|path| out_of_reach(&path, view, &lower))
        .take(MAX_DENIALS)
        .collect()
}

fn out_of_reach(written: &Path, view: &View, lower_output: &str) -> Option<Denial> {
    let path = &*real(written);
    if view.is_own(path) {
        return Some(Denial::of_own_folder());
    }
    // The folders above the workspace turn up in all sorts of messages.
    if view.places.root.starts_with(path) || view.places.scratch.starts_with(path) {
        return None;
    }
    let hidden =
        hidden_link(written, view).or_else(|| (!view.is_visible(path)).then(|| path.into()));
    if let Some(hidden) = hidden {
        return Some(Denial::of_reading(&with_its_libraries(hidden, view)));
    }
    // Seatbelt has no supervisor to name writes, but gives them an error of its own.
    if view.level != Level::Seatbelt || !lower_output.contains("not permitted") {
        return None;
    }
    view.objection(path, false).or_else(|| {
        let denial = Denial::new(format!("changing {}", path.display()), Grant::Write(path.into()));
        (*view.access(path) == Access::Read).then_some(denial)
    })
}

/// `path` as spelt from the first link on its way that the mounts leave out.
fn hidden_link(path: &Path, view: &View) -> Option<PathBuf> {
    if view.level != Level::Namespaces {
        return None;
    }
    let link = path.ancestors().filter(|it| it.is_symlink()).last()?;
    let (folder, rest) = (real(link.parent()?), path.strip_prefix(link).ok()?);
    let link = folder.join(link.file_name()?);
    let onward = |start: PathBuf| start.iter().chain(rest).collect::<PathBuf>();
    if view.is_visible(&link) || view.links.contains_key(&link) {
        hidden_link(&onward(folder.join(fs::read_link(link).ok()?)), view)
    } else {
        Some(onward(link))
    }
}

/// A program is of no use without the virtualenv or toolchain that it is part of.
fn with_its_libraries(path: PathBuf, view: &View) -> PathBuf {
    let bin = if path.ends_with("pyvenv.cfg") {
        Some(&*path)
    } else {
        path.parent().filter(|it| it.ends_with("bin"))
    };
    bin.and_then(|bin| toolchains::installation(bin, &view.places.home)).unwrap_or(path)
}

pub(super) fn network(ran: &Ran, view: &View) -> Option<Denial> {
    let is_missed = !ran.succeeded() && NO_RESOLVER.iter().any(|it| ran.output.contains(it));
    (is_missed && !view.allows(&Grant::Network)).then(|| Denial::new("the network", Grant::Network))
}
