//! What the index keeps about one file.

use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::chunks::{self, Cut};
use super::log::encode;
use super::terms::{Field, MAX_PLACE_NAMES, Splitter, Term, identifiers, is_in_identifier, pack};
use crate::files::is_test_path;
use crate::language::signature;
use crate::{Kind, Language, Reference, Symbol};

const PROSE_EXTENSIONS: &[&str] = &["md", "mdx", "rst", "txt", "adoc", "org", "tex", "ipynb", ""];
const DATA_EXTENSIONS: &[&str] =
    &["json", "yaml", "yml", "toml", "ini", "cfg", "xml", "csv", "tsv", "html", "css", "pyi"];
const ASIDE_FOLDERS: &[&str] = &[
    "doc",
    "docs",
    "example",
    "examples",
    "samples",
    "tutorials",
    "bench",
    "benches",
    "benchmarks",
    "vendor",
    "third_party",
    "extern",
    "externals",
];
/// Files that stand for their folder.
const FOLDER_STEMS: &[&str] = &["__init__", "mod", "index"];

/// The start of a [`File`], which tells whether the rest is still true.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Head<'a> {
    pub(super) path: &'a str,
    /// A hash of the file's size and times, unless it was too new for them to be trusted.
    pub(super) stamp: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct File<'a> {
    #[serde(borrow)]
    pub(super) head: Head<'a>,
    pub(super) purpose: Purpose,
    /// Packed terms of the path.
    pub(super) terms: &'a [u8],
    /// Packed terms of the names that it uses, if it is code.
    pub(super) uses: &'a [u8],
    /// None for a file that is not worth reading.
    pub(super) chunks: Vec<Chunk<'a>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Chunk<'a> {
    /// The first line, which may be a comment above the definition.
    pub(super) start_line: usize,
    /// The line of the definition, if the chunk has it, and else the first.
    pub(super) line: usize,
    pub(super) end_line: usize,
    pub(super) symbol: &'a str,
    /// Empty unless the chunk opens a definition that other code can name.
    pub(super) signature: &'a str,
    pub(super) is_test: bool,
    /// A hash of its [`passage`].
    pub(super) digest: [u8; 8],
    pub(super) words: u32,
    pub(super) terms: &'a [u8],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Purpose {
    Code,
    Test,
    /// Prose, examples, benchmarks and other people's code.
    Aside,
    Data,
}

impl Purpose {
    fn of(path: &Path) -> Self {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_any = |known: &[&str]| known.iter().any(|known| extension == *known);
        if is_test_path(path) {
            Self::Test
        } else if is_any(PROSE_EXTENSIONS)
            || path.iter().any(|name| ASIDE_FOLDERS.iter().any(|known| name == *known))
        {
            Self::Aside
        } else if is_any(DATA_EXTENSIONS) {
            Self::Data
        } else {
            Self::Code
        }
    }
}

/// What an embedding model is shown of a chunk, and its hash. `lines` keep their line ends.
pub(super) fn passage(path: &str, symbol: &str, lines: &[&str]) -> (String, [u8; 8]) {
    let text = format!("{path} {symbol}\n{}", lines.concat());
    let digest = xxh3_64(text.as_bytes()).to_le_bytes();
    (text, digest)
}

/// The encoded [`File`] for `source`.
pub(super) fn build(head: Head, source: &str, splitter: &mut Splitter) -> Vec<u8> {
    let path = Path::new(head.path);
    let purpose = Purpose::of(path);
    let analysed = Language::of(path).map(|language| match purpose {
        Purpose::Code => language.analyse(source.as_bytes()),
        _ => (language.symbols(source.as_bytes()), Vec::new()),
    });
    let (symbols, references) = analysed.unwrap_or_default();
    let lines: Vec<_> = source.split_inclusive('\n').collect();
    let cuts = chunks::cut(&lines, &symbols);
    let module = module_names(path);

    let mut terms = vec![Vec::new(); cuts.len()];
    for symbol in &symbols {
        let holder = cuts.partition_point(|cut| cut.lines.end < symbol.line);
        if let Some(terms) = terms.get_mut(holder) {
            terms.extend(definition_terms(symbol, module.last().copied().unwrap_or_default()));
        }
    }
    let contents: Vec<_> = (cuts.iter().zip(terms))
        .map(|(cut, terms)| Content::of(cut, &lines, source, terms, splitter))
        .collect();
    let chunks = cuts.iter().zip(&contents).map(|(cut, content)| {
        let owner = cut.owner.map(|owner| owner.symbol);
        let symbol = owner.map_or("", |symbol| &symbol.name);
        Chunk {
            start_line: cut.lines.start + 1,
            line: opened_by(cut).map_or(cut.lines.start + 1, |symbol| symbol.line),
            end_line: cut.lines.end,
            symbol,
            signature: &content.signature,
            is_test: owner.is_some_and(|symbol| symbol.is_test),
            digest: passage(head.path, symbol, &lines[cut.lines.clone()]).1,
            words: content.words,
            terms: &content.terms,
        }
    });
    encode(&File {
        head,
        purpose,
        terms: &pack(path_terms(head.path, &module, splitter)),
        uses: &pack(references.iter().filter_map(use_term).collect()),
        chunks: chunks.collect(),
    })
}

/// What a [`Chunk`] borrows while it is encoded.
struct Content {
    signature: String,
    words: u32,
    terms: Vec<u8>,
}

impl Content {
    fn of(
        cut: &Cut,
        lines: &[&str],
        source: &str,
        mut terms: Vec<Term>,
        splitter: &mut Splitter,
    ) -> Self {
        let definitions = terms.len();
        for line in &lines[cut.lines.clone()] {
            splitter.collect(Field::Text, line, &mut terms);
        }
        let words = (terms.len() - definitions) as u32;
        if let Some(owner) = cut.owner {
            splitter.collect(Field::Name, &owner.symbol.name, &mut terms);
        }
        let is_local = cut.owner.is_some_and(|owner| owner.is_local);
        let opened = opened_by(cut).filter(|symbol| !is_local && !symbol.is_test);
        let header = opened.and_then(|symbol| header(symbol, source));
        Self { signature: header.map(signature).unwrap_or_default(), words, terms: pack(terms) }
    }
}

fn opened_by<'a>(cut: &Cut<'a>) -> Option<&'a Symbol> {
    Some(cut.owner?.symbol).filter(|symbol| cut.lines.contains(&(symbol.line - 1)))
}

/// A constant's header ends at its name, because its value may be a key or a password.
fn header<'s>(symbol: &Symbol, source: &'s str) -> Option<&'s str> {
    let header = source.get(symbol.range.start..symbol.header_end)?;
    if symbol.kind != Kind::Constant {
        return Some(header);
    }
    let name = symbol.short_name();
    let is_whole = |(at, _): &(usize, &str)| {
        !header[..*at].ends_with(is_in_identifier)
            && !header[at + name.len()..].starts_with(is_in_identifier)
    };
    header.match_indices(name).find(is_whole).map(|(at, _)| &header[..at + name.len()])
}

/// `db` and `query`, for both `db/query.py` and `db/query/mod.rs`.
fn module_names(path: &Path) -> Vec<&str> {
    let stem = path.file_stem().filter(|stem| !FOLDER_STEMS.iter().any(|known| stem == known));
    let names = path.parent().into_iter().flatten().chain(stem);
    names.filter_map(|name| name.to_str()).flat_map(identifiers).collect()
}

fn path_terms(path: &str, module: &[&str], splitter: &mut Splitter) -> Vec<Term> {
    let mut terms = Vec::new();
    splitter.collect(Field::Text, path, &mut terms);
    splitter.collect(Field::Path, &module.join(" "), &mut terms);
    // The file's own name says more than its folders do.
    splitter.collect(Field::Path, module.last().unwrap_or(&""), &mut terms);
    for names in [module, &identifiers(path).collect::<Vec<_>>()] {
        let lengths = 2..=names.len().min(MAX_PLACE_NAMES);
        terms.extend(lengths.map(|length| Field::Place.of_names(&names[names.len() - length..])));
    }
    terms
}

fn definition_terms(symbol: &Symbol, module: &str) -> [Term; 2] {
    let (name, holder) = (symbol.short_name(), symbol.name.rsplit('.').nth(1).unwrap_or(module));
    [Field::Definition.of_names(&[name]), Field::Definition.of_names(&[holder, name])]
}

/// Names that are neither called nor capitalised are mostly local variables.
fn use_term(reference: &Reference) -> Option<Term> {
    let field = match reference {
        _ if reference.name.starts_with(char::is_uppercase) => Field::Use,
        Reference { is_call: true, is_member: true, .. } => Field::MethodUse,
        Reference { is_call: true, .. } => Field::Use,
        _ => return None,
    };
    Some(field.of_names(&[reference.name]))
}
