//! The stretch of a file that a candidate replaces: a function, a class or the whole file.

mod reply;

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use regex::regex;
use smidge_code::{Kind, Language, Symbol, is_unfinished_body};
use smidge_protocol::Location;
use smidge_workspace::{Change, edit};

use crate::imports::is_import;
use crate::words::words;
pub(crate) use reply::{after_fence, until_fence};

pub(crate) const FENCE: &str = "```";
/// Up to this size, all that precedes a unit in its file is shown with it.
const CONTEXT_BYTES: usize = 900;
const MAX_CONSTANTS: usize = 8;

#[derive(Debug, Clone)]
pub(crate) struct Unit {
    pub path: PathBuf,
    pub language: Option<&'static Language>,
    /// The whole file.
    pub source: Vec<u8>,
    /// `None` for the whole file.
    pub symbol: Option<Symbol>,
    /// It is a function or a constant, and candidates replace only its body or value.
    pub keeps_opening: bool,
}

impl Unit {
    pub(crate) fn new(path: &Path, source: Vec<u8>, mut symbol: Option<Symbol>) -> Self {
        // A constant's value is its body.
        if let Some(constant) = symbol.as_mut().filter(|symbol| symbol.kind == Kind::Constant) {
            let sign = source[constant.range.clone()].iter().position(|&byte| byte == b'=');
            let value = sign.map_or(constant.range.end, |at| constant.range.start + at + 1);
            (constant.header_end, constant.doc_end) = (value, value);
        }
        let keeps_opening = symbol
            .as_ref()
            .is_some_and(|symbol| symbol.kind != Kind::Class && symbol.doc_end < symbol.range.end);
        Self { path: path.to_owned(), language: Language::of(path), source, symbol, keeps_opening }
    }

    /// The same definition in another version of its file.
    pub(crate) fn within(&self, source: Vec<u8>) -> Option<Self> {
        let (ours, symbols) = (self.symbol.as_ref()?, self.language?.symbols(&source));
        let namesakes = symbols.into_iter().filter(|symbol| symbol.name == ours.name);
        let nearest = namesakes.min_by_key(|symbol| symbol.line.abs_diff(ours.line))?;
        Some(Self::new(&self.path, source, Some(nearest)))
    }

    /// The constants with literal values in its file that it uses, directly or through one another.
    pub(crate) fn constants(&self) -> Vec<Self> {
        let symbols =
            self.language.filter(|_| self.keeps_opening).map(|it| it.symbols(&self.source));
        let mut unused: Vec<_> = (symbols.into_iter().flatten())
            .filter(|symbol| symbol.kind == Kind::Constant && symbol.range != self.range())
            .collect();
        let (mut used, mut bodies) = (Vec::new(), vec![self.body()]);
        while let Some(body) = bodies.pop().filter(|_| used.len() < MAX_CONSTANTS) {
            let words: HashSet<_> = words(&body).collect();
            for symbol in unused.extract_if(.., |symbol| words.contains(symbol.short_name())) {
                let constant = Self::new(&self.path, self.source.clone(), Some(symbol));
                if constant.keeps_opening && !is_import(&constant.code()) {
                    let value = constant.body();
                    let literal = regex!(r#"["'/]|\b([0-9]|[Tt]rue|[Ff]alse)"#);
                    used.extend(literal.is_match(&value).then_some(constant));
                    bodies.push(value);
                }
            }
        }
        used
    }

    pub(crate) fn is_unfinished(&self) -> bool {
        is_unfinished_body(self.body().as_bytes())
    }

    /// Whether a new class or file lacks a docstring that the old one had.
    pub(crate) fn loses_documentation(&self, change: &Change) -> bool {
        let after = String::from_utf8_lossy(change.after.as_deref().unwrap_or_default());
        let symbols =
            self.language.filter(|_| !self.keeps_opening).map(|it| it.symbols(&self.source));
        symbols.into_iter().flatten().any(|symbol| {
            !after.contains(&*String::from_utf8_lossy(
                &self.source[symbol.header_end..symbol.doc_end],
            ))
        })
    }

    /// The class around a function, or else the file.
    pub(crate) fn widened(&self) -> Option<Self> {
        self.symbol.as_ref()?;
        Some(Self::new(&self.path, self.source.clone(), self.enclosing().pop()))
    }

    pub(crate) fn name(&self) -> String {
        self.symbol.as_ref().map_or_else(
            || self.path.display().to_string(),
            |symbol| symbol.short_name().to_owned(),
        )
    }

    pub(crate) fn location(&self) -> Location {
        let (line, symbol) = self
            .symbol
            .as_ref()
            .map_or((1, String::new()), |symbol| (symbol.line, symbol.name.clone()));
        Location { path: self.path.display().to_string(), line, symbol }
    }

    pub(crate) fn fence_tag(&self) -> &'static str {
        self.language.map_or("", |language| language.name)
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.symbol.as_ref().map_or(0..self.source.len(), |symbol| symbol.range.clone())
    }

    /// A function's header and docstring, which every candidate keeps. Empty for other units.
    pub(crate) fn opening(&self) -> String {
        match &self.symbol {
            Some(symbol) if self.keeps_opening => self.text(symbol.range.start..symbol.doc_end),
            _ => String::new(),
        }
    }

    /// The opening without its docstring.
    pub(crate) fn header(&self) -> String {
        match &self.symbol {
            Some(symbol) if self.keeps_opening => self.text(symbol.range.start..symbol.header_end),
            _ => String::new(),
        }
    }

    /// All that follows the opening.
    pub(crate) fn body(&self) -> String {
        match &self.symbol {
            Some(symbol) if self.keeps_opening => self.text(symbol.doc_end..symbol.range.end),
            _ => self.text(self.range()).trim_end().to_owned(),
        }
    }

    /// The unit as it is, less any docstring, which the opening shows already.
    pub(crate) fn code(&self) -> String {
        self.header() + &self.body()
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.text(self.range()).lines().map(String::from).collect()
    }

    /// Counted from 0. Without a docstring it is empty, and where one would be.
    pub(crate) fn docstring_lines(&self) -> Range<usize> {
        self.header().lines().count()..self.opening().lines().count()
    }

    pub(crate) fn is_function(&self) -> bool {
        self.symbol.as_ref().is_some_and(|symbol| symbol.kind == Kind::Function)
    }

    /// The names of the nearest definitions in its file, its own among them.
    pub(crate) fn neighbours(&self, most: usize) -> Vec<String> {
        let mut symbols = self.language.map(|it| it.symbols(&self.source)).unwrap_or_default();
        symbols.retain(|symbol| !symbol.is_test && !symbol.short_name().starts_with("__"));
        symbols.sort_by_key(|symbol| symbol.range.start.abs_diff(self.range().start));
        let mut seen = HashSet::new();
        let names = symbols.iter().map(Symbol::short_name).filter(|name| seen.insert(*name));
        names.take(most).map(String::from).collect()
    }

    /// How the model's reply begins: a fence, what the unit needs from above it, and its opening.
    pub(crate) fn prefill(&self) -> String {
        let context =
            self.symbol.as_ref().filter(|_| self.keeps_opening).map(|symbol| self.context(symbol));
        format!(
            "{FENCE}{}\n{}{}",
            self.fence_tag(),
            context.unwrap_or_default().trim_start_matches('\n'),
            self.opening()
        )
    }

    fn context(&self, symbol: &Symbol) -> String {
        if symbol.lead <= CONTEXT_BYTES {
            return self.text(0..symbol.range.start);
        }
        let above = self.text(0..symbol.lead);
        let mut context = String::new();
        for line in above.lines().filter(|line| is_import(line)) {
            if context.len() + line.len() < CONTEXT_BYTES / 3 {
                context.extend([line, "\n"]);
            }
        }
        context.push('\n');
        for outer in self.enclosing() {
            context.extend([&self.text(outer.range.start..outer.header_end), "\n"]);
        }
        context + &self.text(symbol.lead..symbol.range.start)
    }

    /// Outermost first.
    fn enclosing(&self) -> Vec<Symbol> {
        let range = self.range();
        let mut symbols =
            self.language.map(|language| language.symbols(&self.source)).unwrap_or_default();
        symbols.retain(|outer| {
            outer.range != range && outer.range.start <= range.start && range.end <= outer.range.end
        });
        symbols
    }

    fn text(&self, range: Range<usize>) -> String {
        edit::decode(&self.source[range]).replace("\r\n", "\n")
    }

    /// Whether its file parses, and would not as `source`.
    pub(crate) fn is_broken_by(&self, source: &[u8]) -> bool {
        self.language.is_some_and(|language| {
            language.syntax_error(source).is_some() && language.syntax_error(&self.source).is_none()
        })
    }

    /// The file with `text` in place of the unit, unless that would not parse.
    pub(crate) fn change(&self, text: &str) -> Option<Change> {
        let range = self.range();
        let old = &self.source[range.clone()];
        let text = text.trim_end().trim_start_matches('\n');
        let mut text = self.reindented(text).unwrap_or_else(|| text.into());
        if text.is_empty() || text == self.opening() {
            return None;
        }
        if old.ends_with(b"\n") || self.source.is_empty() {
            text.push('\n');
        }
        let new =
            edit::overwrite(Some(old), &edit::in_line_endings_of(&self.source, &text)).ok()?;
        let after = [&self.source[..range.start], &new, &self.source[range.end..]].concat();
        (!self.is_broken_by(&after)).then(|| Change {
            path: self.path.clone(),
            before: Some(self.source.clone()),
            after: Some(after),
        })
    }
}

pub(crate) fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

#[cfg(test)]
mod tests;
