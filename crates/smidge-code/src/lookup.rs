//! Where a name is defined and used, across the workspace.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rayon::prelude::*;
use smidge_workspace::Workspace;

use crate::files::{is_test_path, paths_where, read_source};
use crate::language::dotted;
use crate::{Language, Symbol};

/// The extensions of code that has no grammar here, and the languages that it can call.
const UNPARSED: [(&str, &str); 5] = [
    ("astro", "javascript typescript tsx vue svelte"),
    ("scala groovy", "java kotlin"),
    ("m mm", "c cpp swift"),
    ("ipynb pyx", "python"),
    ("dart ex exs hs lua ml pl zig", ""),
];

/// The lists are in the order of their paths, with test files last.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lookup {
    pub definitions: Vec<Definition>,
    /// One for each line that uses the name. Types are not resolved, so those of `Class.method`
    /// are the uses of any `method`.
    pub references: Vec<Mention>,
    /// The lines with a string that stands for it: `"module.name"`, or its entry in Python's `__all__`.
    pub in_strings: Vec<Mention>,
    /// The lines with that word, in code that is not parsed and could use the definitions.
    pub unparsed: Vec<Mention>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Definition {
    pub path: PathBuf,
    pub symbol: Symbol,
    pub signature: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mention {
    pub path: PathBuf,
    pub line: usize,
    /// The line, trimmed.
    pub text: String,
    pub is_call: bool,
    /// The name of the innermost symbol that holds it.
    pub within: Option<String>,
}

impl Lookup {
    pub fn callers(&self) -> impl Iterator<Item = &Mention> {
        self.references.iter().filter(|mention| mention.is_call)
    }
}

/// Finds `name`, which is `method` or `Class.method`.
pub fn lookup(workspace: &Workspace, name: &str) -> Lookup {
    let name = dotted(name);
    let mut paths = paths_where(workspace, |path| {
        Language::of(path).is_some() || callable_from(path).is_some()
    });
    paths.sort_by_key(|path| is_test_path(path));
    let found: Vec<_> =
        paths.par_iter().filter_map(|path| in_file(workspace, path, &name)).collect();
    let mut all = found.into_iter().fold(Lookup::default(), |mut all, one| {
        all.definitions.extend(one.definitions);
        all.references.extend(one.references);
        all.in_strings.extend(one.in_strings);
        all.unparsed.extend(one.unparsed);
        all
    });
    let defined: Vec<_> = all.definitions.iter().filter_map(|it| Language::of(&it.path)).collect();
    all.unparsed.retain(|mention| {
        let mut callable = callable_from(&mention.path).unwrap_or_default().split(' ');
        defined.is_empty() || callable.any(|name| defined.iter().any(|it| it.name == name))
    });
    all
}

fn callable_from(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?;
    let row = UNPARSED
        .iter()
        .find(|(all, _)| all.split(' ').any(|it| extension.eq_ignore_ascii_case(it)));
    row.map(|(_, languages)| *languages)
}

fn in_file(workspace: &Workspace, path: &Path, name: &str) -> Option<Lookup> {
    let short_name = name.rsplit('.').next().filter(|short| !short.is_empty())?;
    let source = read_source(workspace, path)
        .filter(|source| word_positions(source, short_name).next().is_some())?;
    let language = Language::of(path);
    let (symbols, mut references) = language.map(|it| it.analyse(&source)).unwrap_or_default();
    references.retain(|reference| reference.name == short_name);
    let lines: Vec<_> = source.lines().collect();
    let mention = |line: usize, is_call| Mention {
        path: path.to_owned(),
        line,
        text: lines[line - 1].to_str_lossy().trim().to_owned(),
        is_call,
        within: symbols.iter().rfind(|it| it.holds_line(line)).map(|it| it.name.clone()),
    };
    if language.is_none() {
        let found = (1..=lines.len())
            .filter(|line| word_positions(lines[line - 1], short_name).next().is_some());
        return Some(Lookup {
            unparsed: found.map(|line| mention(line, false)).collect(),
            ..Lookup::default()
        });
    }
    let mentions = (references.chunk_by(|a, b| a.line == b.line))
        .map(|on_line| mention(on_line[0].line, on_line.iter().any(|it| it.is_call)));
    let in_strings = (1..=lines.len()).filter(|&line| {
        let is_exported = || symbols.iter().any(|it| it.name == "__all__" && it.holds_line(line));
        let mut strings = lines[line - 1].split(|byte| b"\"'".contains(byte)).skip(1).step_by(2);
        strings.any(|text| match text.strip_suffix(short_name.as_bytes()) {
            Some([]) => is_exported(),
            Some(module) => module.ends_with(b".") && !module.contains(&b' '),
            None => false,
        })
    });
    let in_strings = in_strings.map(|line| mention(line, false)).collect();
    let definitions =
        symbols.iter().filter(|symbol| symbol.answers_to(name)).map(|symbol| Definition {
            path: path.to_owned(),
            symbol: symbol.clone(),
            signature: symbol.signature(&source),
        });
    Some(Lookup {
        definitions: definitions.collect(),
        references: mentions.collect(),
        in_strings,
        unparsed: Vec::new(),
    })
}

pub(crate) fn word_positions<'s>(
    source: &'s [u8],
    word: &'s str,
) -> impl Iterator<Item = usize> + 's {
    let joins =
        |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    source
        .find_iter(word)
        .filter(move |&at| !joins(source[..at].last()) && !joins(source.get(at + word.len())))
}
