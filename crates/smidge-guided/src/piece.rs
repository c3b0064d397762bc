//! What one step of an edit has the model write: a file, a definition, some lines, or a new function.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use smidge_code::{Kind, Symbol};
use smidge_protocol::{Location, TrialResult};
use smidge_tools::find_quote;

use smidge_workspace::secrets::contains_marker;
use smidge_workspace::{Change, edit};

use crate::drafts::Draft;
use crate::imports::with_imports;

use crate::unit::{Unit, indentation};
use crate::words::words;

/// A file up to this size is rewritten whole; of a larger one, a single definition is.
pub(crate) const SMALL_FILE_BYTES: usize = 700;
/// A file up to this size is rewritten whole where one definition did not do.
pub(crate) const WIDE_BYTES: usize = 2400;
/// In a longer definition, the statement with the error is tried first.
const SHORT_BYTES: usize = 400;
/// Of lines that are no definition, at most this many on each side are taken in.
const NEARBY_LINES: usize = 12;

#[derive(Debug, Clone)]
pub(crate) struct Piece {
    /// As the model is shown it.
    pub shown: Unit,
    /// As it is looked for in a reply.
    pub sought: Arc<Unit>,
    /// The name of the function to put after `shown`, which itself stays.
    pub adds: Option<String>,
}

impl Piece {
    pub(crate) fn whole(unit: Unit) -> Self {
        Self { sought: Arc::new(unit.clone()), shown: unit, adds: None }
    }

    /// A definition with its header, which comes back under its new name if it is among `renames`.
    pub(crate) fn definition(file: &Unit, symbol: Symbol, renames: &[(&str, &str)]) -> Self {
        let unit = |symbol| Unit { symbol: Some(symbol), keeps_opening: false, ..file.clone() };
        let renamed = renames.iter().copied().find(|(old, _)| *old == symbol.short_name());
        let name = renamed.map_or(symbol.name.clone(), |(_, new)| new.to_owned());
        let sought = Arc::new(unit(Symbol { name, ..symbol.clone() }));
        Self { shown: unit(symbol), sought, adds: None }
    }

    /// The function `name`, if `file` lacks it, to go after the last one of
    /// the class that `request` names, or else of the file.
    pub(crate) fn new_function(name: &str, request: &str, file: &Unit) -> Option<Self> {
        let mut functions = file.language?.symbols(&file.source);
        functions.retain(|symbol| symbol.kind == Kind::Function && !symbol.is_test);
        if functions.iter().any(|symbol| symbol.short_name() == name) {
            return None;
        }
        let is_in_named_class = |symbol: &&Symbol| {
            let owner = symbol.name.split_once('.').filter(|(_, own)| !own.contains('.'));
            // An instance goes by its class's name, as in `cart.total()`.
            owner.is_some_and(|(owner, _)| {
                words(request).any(|word| word == owner)
                    || find_quote(request, &format!("{owner}.{name}")).is_some()
            })
        };
        let last = functions.iter().rfind(is_in_named_class);
        let last = last.or(functions.iter().rfind(|symbol| !symbol.name.contains('.')))?;
        Some(Self {
            sought: Arc::new(Unit::new(&file.path, Vec::new(), None)),
            adds: Some(name.to_owned()),
            ..Self::definition(file, last.clone(), &[])
        })
    }

    /// The units in which to mend `line` of a file: from the narrowest to one that can add an import.
    pub(crate) fn around(path: &Path, source: Vec<u8>, line: usize) -> Vec<Self> {
        let file = Unit::new(path, source, None);
        if file.source.len() <= SMALL_FILE_BYTES {
            return vec![Self::whole(file)];
        }
        let symbols = file.language.map(|it| it.symbols(&file.source)).unwrap_or_default();
        let holders = || symbols.iter().filter(|symbol| symbol.holds_line(line));
        let holder = holders().find(|it| it.kind == Kind::Function).or(holders().next_back());
        let loose = |line| Self::lines(&file, paragraph(&file.source, &symbols, line), "");
        let mut pieces =
            vec![holder.map_or_else(|| loose(line), |it| Self::definition(&file, it.clone(), &[]))];
        if let Some(long) = holder.filter(|it| it.range.len() > SHORT_BYTES && it.line < line) {
            pieces.insert(0, Self::lines(&file, statement(&file.source, line), &long.name));
        }
        let lines = || file.source.split(|&byte| byte == b'\n');
        let first_import = lines().position(|line| {
            ["import ", "from ", "use "].iter().any(|word| line.starts_with(word.as_bytes()))
        });
        let wide = match file.source.len() <= WIDE_BYTES {
            true => Some(Self::whole(file.clone())),
            false => first_import.map(|at| loose(at + 1)),
        };
        pieces.extend(wide);
        pieces
    }

    /// Lines that are no definition. Without a language, a reply is taken for them as it stands.
    pub(crate) fn lines(file: &Unit, lines: Range<usize>, within: &str) -> Self {
        let offset = |line: usize| -> usize {
            file.source.split_inclusive(|&byte| byte == b'\n').take(line - 1).map(<[u8]>::len).sum()
        };
        let range = offset(lines.start)..offset(lines.end);
        let symbol = Symbol {
            name: within.to_owned(),
            kind: Kind::Constant,
            lead: range.start,
            header_end: range.start,
            doc_end: range.start,
            range,
            line: lines.start,
            end_line: lines.end - 1,
            is_test: false,
        };
        let shown = Self::definition(file, symbol, &[]).shown;
        Self { sought: Arc::new(Unit { language: None, ..shown.clone() }), shown, adds: None }
    }

    fn is_lines(&self) -> bool {
        self.shown.symbol.is_some() && self.sought.language.is_none()
    }

    /// If it is a single line inside a definition: that line up to the end of its first word.
    pub(crate) fn start_of_line(&self) -> Option<String> {
        let code = self.shown.code();
        let word = words(&code).next()?;
        let is_statement = self.is_lines() && !self.name().is_empty() && !code.contains('\n');
        is_statement.then(|| Some(code[..code.find(word)? + word.len()].to_owned()))?
    }

    pub(crate) fn name(&self) -> String {
        self.adds.clone().unwrap_or_else(|| self.shown.name())
    }

    /// What the model is asked to write.
    pub(crate) fn description(&self) -> String {
        if self.is_lines() { "only these lines".into() } else { format!("`{}`", self.name()) }
    }

    pub(crate) fn location(&self) -> Location {
        let location = self.shown.location();
        match (&self.adds, &self.shown.symbol) {
            (Some(name), Some(last)) => {
                Location { line: last.end_line + 1, symbol: name.clone(), ..location }
            }
            _ => location,
        }
    }

    /// The change that a draft makes, or why it is not worth trying.
    pub(crate) fn change(&self, draft: &Draft) -> Result<Change, TrialResult> {
        let change = match &self.adds {
            None if self.is_lines() => self.at_margin(draft).change()?,
            None => draft.change()?,
            Some(name) => self.addition(name, draft).ok_or(TrialResult::Malformed)?,
        };
        let change = with_imports(change, &draft.imports);
        let after = change.after.as_deref().unwrap_or_default();
        if self.shown.is_broken_by(after) { Err(TrialResult::Malformed) } else { Ok(change) }
    }

    /// Lines as deep as those that they replace.
    fn at_margin(&self, draft: &Draft) -> Draft {
        let margin = |text: &str| text[..indentation(text)].to_owned();
        let text = draft.text.as_deref().map(|text| {
            let (ours, theirs) =
                (margin(&self.shown.code()), margin(text.trim_start_matches('\n')));
            let moved = |line: &str| match line.strip_prefix(&theirs) {
                Some(rest) if !rest.is_empty() => format!("{ours}{rest}\n"),
                _ => format!("{line}\n"),
            };
            text.lines().map(moved).collect()
        });
        Draft { unit: Arc::clone(&draft.unit), text, imports: Vec::new() }
    }

    fn addition(&self, name: &str, draft: &Draft) -> Option<Change> {
        let Unit { path, source, language, symbol, .. } = &self.shown;
        let reply = draft.text.as_deref().filter(|text| !contains_marker(text.as_bytes()))?;
        let written = (*language)?.symbols_named(reply.as_bytes(), name).into_iter().next()?;
        let code = reply.get(written.lead..written.range.end)?;
        let after = (*language)?.insert_after(source, symbol.as_ref()?, code);
        Some(Change { path: path.clone(), before: Some(source.clone()), after: Some(after) })
    }

    /// Whether `line` is in what `change` wrote for this piece.
    pub(crate) fn holds(&self, change: &Change, line: usize) -> bool {
        let count = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'\n').count();
        let (old, new) =
            (count(&self.shown.source), count(change.after.as_deref().unwrap_or_default()));
        let symbol = self.shown.symbol.as_ref();
        symbol.is_none_or(|symbol| symbol.line <= line && line + old <= symbol.end_line + new)
    }
}

/// `line`, and those after it until its round and square brackets close.
fn statement(source: &[u8], line: usize) -> Range<usize> {
    let mut open = 0;
    let text = edit::decode(source);
    let last = text.lines().skip(line - 1).take(NEARBY_LINES).position(|text| {
        open +=
            text.matches(['(', '[']).count() as isize - text.matches([')', ']']).count() as isize;
        open <= 0
    });
    line..line + 1 + last.unwrap_or(0)
}

/// The lines around `line` that no blank line or definition parts from it.
fn paragraph(source: &[u8], symbols: &[Symbol], line: usize) -> Range<usize> {
    let text = edit::decode(source);
    let lines: Vec<_> = text.lines().collect();
    let belongs = |at: &usize| {
        lines.get(at - 1).is_some_and(|text| !text.trim().is_empty())
            && !symbols.iter().any(|symbol| symbol.holds_line(*at))
    };
    let above = (1..line).rev().take(NEARBY_LINES).take_while(belongs).count();
    line - above..line + 1 + (line + 1..).take(NEARBY_LINES).take_while(belongs).count()
}
