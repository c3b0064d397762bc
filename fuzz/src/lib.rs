//! What must hold of smidge's parsers for any input, checked through their public functions.
//!
//! `./dev fuzz TARGET` looks for an input that breaks it. The test here only checks the seeds, which
//! are taken from the other crates' tests and fixtures.

mod calls;
mod diffs;
mod edits;
mod patches;
mod reports;
mod seeds;
mod sessions;
mod streams;

use std::borrow::Cow;
use std::fs;

use bstr::ByteSlice;

/// Stands between the parts of an input, such as a file and the edit to it.
const SEPARATOR: &str = "\x1e";

pub struct Target {
    name: &'static str,
    /// Panics if a property does not hold.
    pub check: fn(&[u8]),
    seeds: fn() -> Vec<String>,
    /// The code whose short string literals make the dictionary.
    source: &'static str,
}

static TARGETS: [Target; 7] = [
    calls::TARGET,
    streams::TARGET,
    edits::TARGET,
    patches::TARGET,
    diffs::TARGET,
    reports::TARGET,
    sessions::TARGET,
];

impl Target {
    /// The one that `SMIDGE_FUZZ_TARGET` names. Without one, the process exits.
    pub fn from_environment() -> &'static Self {
        let name = std::env::var("SMIDGE_FUZZ_TARGET").unwrap_or_default();
        TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
            eprintln!("name a target: {}", TARGETS.each_ref().map(|it| it.name).join(", "));
            std::process::exit(2)
        })
    }

    /// Writes `corpus/` and `dictionary` in the current folder.
    pub fn sow(&self) {
        let seeds = (self.seeds)();
        fs::create_dir_all("corpus").unwrap();
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(format!("corpus/seed-{number}"), seed).unwrap();
        }
        fs::write("dictionary", seeds::dictionary(self.source, &seeds)).unwrap();
    }
}

/// Those that `input` lacks are empty.
fn parts<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut parts = input.split_str(SEPARATOR);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

fn texts<const N: usize>(input: &[u8]) -> [Cow<'_, str>; N] {
    parts(input).map(String::from_utf8_lossy)
}

fn with_crlf(bytes: &[u8]) -> Vec<u8> {
    bytes.replace("\n", "\r\n")
}

/// UTF-8 that has line endings, all of them LF.
fn is_lf_text(bytes: &[u8]) -> bool {
    bytes.is_utf8() && bytes.contains(&b'\n') && !bytes.contains(&b'\r')
}

#[test]
fn every_target_holds_for_its_seeds() {
    for target in &TARGETS {
        let seeds = (target.seeds)();
        assert!(seeds.len() > 1, "{} has lost its seeds", target.name);
        assert!(seeds::dictionary(target.source, &seeds).len() > 100);
        seeds.iter().for_each(|seed| (target.check)(seed.as_bytes()));
    }
}
