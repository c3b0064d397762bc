//! The parsed part of a workspace. A small one is parsed whole, a large one as names lead into it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rayon::prelude::*;
use smidge_workspace::Workspace;

use crate::files::{is_test_path, read_source};
use crate::{Kind, Language, Symbol};

/// How many bytes one call parses, which bounds the time whatever the size of the tree.
const BYTES_PER_LOAD: usize = 600_000;

/// A symbol, as an index into [`Corpus::units`].
pub(super) type Id = usize;

#[derive(Default)]
pub(super) struct Corpus {
    pub(super) files: Vec<File>,
    pub(super) units: Vec<Unit>,
    by_path: HashMap<PathBuf, usize>,
    by_name: HashMap<String, Vec<Id>>,
    /// Read but not parsed, in the order of their paths.
    unparsed: Vec<(PathBuf, Vec<u8>)>,
    /// For each name, the files that seem to define it. Built when first needed.
    definers: Option<HashMap<Vec<u8>, Vec<PathBuf>>>,
}

pub(super) struct File {
    pub(super) path: PathBuf,
    pub(super) language: &'static Language,
    pub(super) source: Vec<u8>,
    pub(super) is_test: bool,
    pub(super) units: std::ops::Range<Id>,
    /// The names used outside every symbol.
    pub(super) uses: Vec<Use>,
    pub(super) names: HashSet<String>,
}

pub(super) struct Unit {
    pub(super) file: usize,
    pub(super) symbol: Symbol,
    pub(super) parent: Option<Id>,
    pub(super) children: Vec<Id>,
    /// The names used in it, and not in a symbol inside it.
    pub(super) uses: Vec<Use>,
    /// A test, or a helper of tests.
    pub(super) is_test: bool,
}

pub(super) struct Use {
    pub(super) name: String,
    pub(super) line: usize,
    pub(super) is_call: bool,
    pub(super) is_member: bool,
}

impl Corpus {
    pub(super) fn read(workspace: &Workspace, paths: &[PathBuf]) -> Self {
        let read = |path: &PathBuf| Some((path.clone(), read_source(workspace, path)?));
        let unparsed = paths.par_iter().filter_map(read).collect();
        Self { unparsed, ..Self::default() }
    }

    /// Parses the first of `paths`, as many as one load allows. False if none was new.
    pub(super) fn load<'p>(&mut self, paths: impl IntoIterator<Item = &'p PathBuf>) -> bool {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for path in paths {
            if bytes >= BYTES_PER_LOAD {
                break;
            }
            if let Ok(at) = self.unparsed.binary_search_by(|(known, _)| known.cmp(path)) {
                bytes += self.unparsed[at].1.len();
                batch.push(self.unparsed.remove(at));
            }
        }
        let parsed: Vec<_> =
            batch.par_iter().filter_map(|(path, source)| parse(path, source)).collect();
        parsed.into_iter().for_each(|(file, units)| self.add(file, units));
        !batch.is_empty()
    }

    /// Parses the files most likely to define the `wanted` names, by their weights.
    pub(super) fn load_definers(&mut self, wanted: &HashMap<String, f64>) -> bool {
        let left: usize = self.unparsed.iter().map(|(_, source)| source.len()).sum();
        if left <= BYTES_PER_LOAD {
            let all: Vec<_> = self.unparsed.iter().map(|(path, _)| path.clone()).collect();
            return self.load(&all);
        }
        let definers = self.definers.get_or_insert_with(|| index_definers(&self.unparsed));
        let mut scores = HashMap::<&PathBuf, f64>::new();
        for (name, weight) in wanted {
            let paths = definers.get(name.as_bytes()).map_or(&[][..], Vec::as_slice);
            for path in paths {
                *scores.entry(path).or_default() += weight / paths.len() as f64;
            }
        }
        let mut ranked: Vec<_> = (scores.into_iter())
            .map(|(path, score)| (path.clone(), score * if is_test_path(path) { 0.1 } else { 1.0 }))
            .collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        self.load(ranked.iter().map(|(path, _)| path))
    }

    pub(super) fn file(&self, path: &Path) -> Option<usize> {
        self.by_path.get(path).copied()
    }

    pub(super) fn file_of(&self, id: Id) -> &File {
        &self.files[self.units[id].file]
    }

    pub(super) fn named(&self, short_name: &str) -> &[Id] {
        self.by_name.get(short_name).map_or(&[], Vec::as_slice)
    }

    /// The innermost function that holds `line`, or else the innermost symbol.
    pub(super) fn at(&self, file: usize, line: usize) -> Option<Id> {
        let holding =
            self.files[file].units.clone().filter(|id| self.units[*id].symbol.holds_line(line));
        holding.max_by_key(|id| self.units[*id].symbol.kind == Kind::Function)
    }

    /// A syntax error can end a function early. Gives it back the indented lines up to `line`, and
    /// those that follow.
    pub(super) fn mend(&mut self, path: &Path, line: usize) -> Option<()> {
        let file = &self.files[self.file(path)?];
        let is_function = |id: &Id| self.units[*id].symbol.kind == Kind::Function;
        let id = file
            .units
            .clone()
            .filter(is_function)
            .rfind(|id| self.units[*id].symbol.line <= line)?;
        let symbol = &mut self.units[id].symbol;
        if symbol.holds_line(line) || file.language.syntax_error(&file.source).is_none() {
            return None;
        }
        let indent = |text: &[u8]| text.len() - text.trim_ascii_start().len();
        let header = indent(&file.source[symbol.range.start..]);
        let (mut at, mut end) = (symbol.range.end, None);
        for (text, number) in file.source[at..].lines_with_terminator().zip(symbol.end_line..) {
            let is_code = number > symbol.end_line && !text.trim_ascii().is_empty();
            if is_code && indent(text) <= header && (number != line || indent(text) == 0) {
                break;
            }
            end = is_code.then(|| (at + text.trim_ascii_end().len(), number)).or(end);
            at += text.len();
        }
        (symbol.range.end, symbol.end_line) = end.filter(|(_, number)| *number >= line)?;
        Some(())
    }

    fn add(&mut self, mut file: File, units: Vec<Unit>) {
        let first = self.units.len();
        for mut unit in units {
            let id = self.units.len();
            unit.file = self.files.len();
            unit.parent = unit.parent.map(|parent| first + parent);
            if let Some(parent) = unit.parent {
                self.units[parent].children.push(id);
            }
            self.by_name.entry(unit.symbol.short_name().to_owned()).or_default().push(id);
            self.units.push(unit);
        }
        file.units = first..self.units.len();
        self.by_path.insert(file.path.clone(), self.files.len());
        self.files.push(file);
    }
}

/// A file and its units, whose ids count from 0.
fn parse(path: &Path, source: &[u8]) -> Option<(File, Vec<Unit>)> {
    let language = Language::of(path)?;
    let (symbols, references) = language.analyse(source);
    let is_test = is_test_path(path);
    let mut owners = vec![None; source.find_iter("\n").count() + 2];
    let mut units = Vec::<Unit>::new();
    for symbol in symbols {
        let holds = |id: &Id| units[*id].symbol.range.end >= symbol.range.end;
        let parent =
            std::iter::successors(units.len().checked_sub(1), |id| units[*id].parent).find(holds);
        let above = source[symbol.lead..symbol.range.start].find_iter("\n").count();
        owners[symbol.line - above..=symbol.end_line.max(symbol.line)].fill(Some(units.len()));
        let is_test = is_test || symbol.is_test;
        units.push(Unit { file: 0, symbol, parent, children: vec![], uses: vec![], is_test });
    }
    let (mut uses, mut names) = (Vec::new(), HashSet::new());
    for it in references {
        names.insert(it.name);
        let (name, line) = (it.name.to_owned(), it.line);
        let owner = owners[line].map_or(&mut uses, |id| &mut units[id].uses);
        owner.push(Use { name, line, is_call: it.is_call, is_member: it.is_member });
    }
    let names = names.into_iter().map(str::to_owned).collect();
    let (path, source) = (path.to_owned(), source.to_owned());
    Some((File { path, language, source, is_test, units: 0..0, uses, names }, units))
}

fn index_definers(files: &[(PathBuf, Vec<u8>)]) -> HashMap<Vec<u8>, Vec<PathBuf>> {
    let mut definers = HashMap::<Vec<u8>, Vec<PathBuf>>::new();
    for (path, source) in files {
        for name in source.lines().filter_map(declared_name).collect::<HashSet<_>>() {
            definers.entry(name.to_owned()).or_default().push(path.clone());
        }
    }
    definers
}

/// The name in a line shaped like a header in any language: words, a name, then a bracket or `=`.
fn declared_name(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii_start();
    // A Go method's name follows its receiver.
    let line = line.strip_prefix(b"func (").and_then(|it| it.get(it.find(")")?..)).unwrap_or(line);
    let head = &line[..line.find_byteset(b"(<{=:").filter(|_| !line.starts_with(b"#"))?];
    let mut words = head.split(|byte| b" *&".contains(byte)).filter(|word| !word.is_empty());
    let is_statement = |first: &[u8]| {
        ["return", "if", "elif", "for", "while", "with", "assert", "raise", "throw", "except"]
            .iter()
            .any(|keyword| keyword.as_bytes() == first)
    };
    words.next().filter(|first| !is_statement(first))?;
    words.next_back().filter(|name| !name.contains(&b'.'))
}
