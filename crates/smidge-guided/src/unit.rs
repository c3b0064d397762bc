//! The stretch of a file that a candidate replaces: a function, a class or the whole file.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use smidge_code::{Kind, Language, Symbol, is_unfinished_body};
use smidge_protocol::Location;
use smidge_workspace::{Change, edit};

pub(crate) const FENCE: &str = "```";
/// Up to this size, all that precedes a unit in its file is shown with it.
const CONTEXT_BYTES: usize = 900;
const MAX_CONSTANTS: usize = 8;
static LITERAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"["'/]|\b([0-9]|[Tt]rue|[Ff]alse)"#).expect("a valid pattern"));
const IMPORT_WORDS: [&str; 6] = ["import ", "from ", "use ", "#include ", "using ", "require "];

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
            let words: HashSet<_> =
                body.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
            for symbol in unused.extract_if(.., |symbol| words.contains(symbol.short_name())) {
                let constant = Self::new(&self.path, self.source.clone(), Some(symbol));
                if constant.keeps_opening && !is_import(&constant.code()) {
                    let value = constant.body();
                    used.extend(LITERAL.is_match(&value).then_some(constant));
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

    /// The body in what the model has written after the opening, once its end is plain: at the first
    /// line that is indented no deeper than the header, or after a `return` that ends a Python one.
    pub(crate) fn finished_body(&self, written: &str) -> Option<String> {
        let old = self.text(self.range());
        let (depth, mut inner) = (indentation(&old), None);
        let mut at = written.find('\n').filter(|_| self.keeps_opening)? + 1;
        if self.header().ends_with('=') && is_balanced(&written[..at]) {
            return Some(written[..at].to_owned());
        }
        for line in written[at..].split_inclusive('\n') {
            let code = line.trim_start();
            if !code.is_empty() && indentation(line) <= depth {
                let closer = ["}", "]", ")", "end\n"].into_iter().find(|it| code.starts_with(it));
                // The old one keeps its semicolon, or its lack of one.
                let last = old.rsplit('\n').next().unwrap_or_default();
                return match closer.map(str::trim_end) {
                    Some(closer) if last.trim_start().starts_with(closer) => {
                        Some(format!("{}{last}", &written[..at]))
                    }
                    Some(closer) => {
                        Some(written[..at + indentation(line) + closer.len()].to_owned())
                    }
                    // It may yet become `end`.
                    None if "end".starts_with(code) => None,
                    None => Some(written[..at].to_owned()),
                };
            }
            at += line.len();
            let is_outermost =
                !code.is_empty() && *inner.get_or_insert(indentation(line)) == indentation(line);
            let is_last_return =
                is_outermost && code.starts_with("return ") && self.fence_tag() == "python";
            if is_last_return
                && line.ends_with('\n')
                && !line.ends_with("\\\n")
                && is_balanced(line)
            {
                return Some(written[..at].to_owned());
            }
        }
        None
    }

    /// The unit's new text in a reply that did not follow the prefill.
    pub(crate) fn find_in(&self, reply: &str) -> Option<String> {
        let code = until_fence(after_fence(reply));
        let (Some(language), Some(ours)) = (self.language, &self.symbol) else {
            return Some(code.to_owned());
        };
        let symbols = language.symbols(code.as_bytes());
        let original = self.text(self.range());
        let margin = &original[..indentation(&original)];
        let Some(theirs) = symbols.iter().find(|symbol| symbol.short_name() == ours.short_name())
        else {
            // The body alone, as if it had gone on from the opening.
            let is_body =
                self.keeps_opening && indentation(code.trim_start_matches('\n')) > margin.len();
            return is_body
                .then(|| format!("{}\n{}", self.opening(), code.trim_start_matches('\n')));
        };
        if ours.kind == Kind::Constant {
            return Some(format!("{margin}{}", code.get(theirs.range.clone())?.trim_start()));
        }
        let their_depth = indentation(code.get(theirs.range.clone())?);
        let fit = |line: &str| match line.trim() {
            "" => String::new(),
            _ => format!("{margin}{}", &line[indentation(line).min(their_depth)..]),
        };
        let fitted = |range: Range<usize>| {
            Some(code.get(range)?.split('\n').map(fit).collect::<Vec<_>>().join("\n"))
        };
        let body = code
            .get(theirs.doc_end..theirs.range.end)?
            .find('\n')
            .map(|at| theirs.doc_end + at + 1..theirs.range.end);
        let Some(body) = body.filter(|_| self.keeps_opening) else {
            return fitted(theirs.range.clone());
        };

        // A model often leaves out the docstring and the types, which are the user's to keep.
        let (our_header, their_header) = (
            self.text(ours.range.start..ours.header_end),
            fitted(theirs.range.start..theirs.header_end)?,
        );
        let words = |header: &str| {
            header
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .map(String::from)
                .collect::<HashSet<_>>()
        };
        let header = if words(&their_header).is_subset(&words(&our_header)) {
            our_header
        } else {
            their_header
        };
        Some(format!("{header}{}\n{}", self.text(ours.header_end..ours.doc_end), fitted(body)?))
    }

    /// The file with `text` in place of the unit, unless that would not parse.
    pub(crate) fn change(&self, text: &str) -> Option<Change> {
        let range = self.range();
        let old = &self.source[range.clone()];
        let mut text = text.trim_end().trim_start_matches('\n').to_owned();
        if text.is_empty() || text == self.opening() {
            return None;
        }
        if old.ends_with(b"\n") || self.source.is_empty() {
            text.push('\n');
        }
        let new =
            edit::overwrite(Some(old), &edit::in_line_endings_of(&self.source, &text)).ok()?;
        let after = [&self.source[..range.start], &new, &self.source[range.end..]].concat();
        let breaks = |language: &Language| {
            language.syntax_error(&after).is_some() && language.syntax_error(&self.source).is_none()
        };
        (!self.language.is_some_and(breaks)).then(|| Change {
            path: self.path.clone(),
            before: Some(self.source.clone()),
            after: Some(after),
        })
    }
}

/// A reply from the start of its first code block, if it has one.
pub(crate) fn after_fence(reply: &str) -> &str {
    reply
        .split_once(FENCE)
        .and_then(|(_, rest)| rest.split_once('\n'))
        .map_or(reply, |(_, code)| code)
}

/// `code` up to the fence that closes it.
pub(crate) fn until_fence(code: &str) -> &str {
    code.split_once(&format!("\n{FENCE}")).map_or(code, |(code, _)| code)
}

/// Whether a line is a whole import at the top level.
pub(crate) fn is_import(line: &str) -> bool {
    starts_import(line) && !line.trim_end().ends_with(['(', '{', ',', '\\'])
}

pub(crate) fn starts_import(line: &str) -> bool {
    IMPORT_WORDS.iter().any(|word| line.starts_with(word))
        || line.contains("= require(") && indentation(line) == 0
}

fn is_balanced(code: &str) -> bool {
    code.matches(['(', '[', '{']).count() == code.matches([')', ']', '}']).count()
        && code.matches("\"\"\"").count().is_multiple_of(2)
}

pub(crate) fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(path: &str, source: &str, name: &str) -> Unit {
        let symbols = Language::of(Path::new(path)).unwrap().symbols_named(source.as_bytes(), name);
        Unit::new(Path::new(path), source.into(), symbols.into_iter().next())
    }

    const CLASS: &str = "class A:\n    def f(self):\n        \"\"\"Doc.\"\"\"\n        return 1\n\n    def g(self):\n        pass\n";

    #[test]
    fn a_body_ends_at_the_first_line_that_is_no_deeper_than_its_header() {
        let method = unit("a.py", CLASS, "f");
        assert_eq!(method.finished_body("\n        x()\n\n    "), None);
        assert_eq!(method.finished_body("\n        x()\n\n    d").unwrap(), "\n        x()\n\n");
        assert_eq!(method.finished_body("\n        if a:\n            return 2\n"), None);
        assert_eq!(method.finished_body("\n        return (2,\n"), None);
        assert_eq!(method.finished_body("\n        return 2\n ").unwrap(), "\n        return 2\n");
        let arrow = unit("a.js", "const f = () => {\n  return 1\n};\n", "f");
        assert_eq!(arrow.finished_body("\n  if (a) {\n  }\n"), None);
        assert_eq!(arrow.finished_body("\n  return 2\n}\nf()").unwrap(), "\n  return 2\n};");
        let ruby = unit("a.rb", "def f\n  1\nend\n", "f");
        assert_eq!(ruby.finished_body("\n  2\nen"), None);
        assert_eq!(ruby.finished_body("\n  2\nend\n").unwrap(), "\n  2\nend");
        let constant = unit("a.py", "LIMIT = 3\n", "LIMIT");
        assert_eq!(constant.finished_body(" [\n    1,\n"), None);
        assert_eq!(constant.opening() + &constant.finished_body(" 4\n").unwrap(), "LIMIT = 4\n");
    }

    #[test]
    fn a_free_reply_is_fitted_to_the_unit_and_keeps_the_docstring() {
        let method = unit("a.py", CLASS, "f");
        let text = method
            .find_in("Here:\n```python\ndef f(self):\n    return 2\n\nprint(1)\n```\nDone.")
            .unwrap();
        assert_eq!(
            method.change(&text).unwrap().after.unwrap(),
            CLASS.replace("return 1", "return 2").as_bytes()
        );
        assert_eq!(method.find_in("```python\ndef other():\n    pass\n```"), None);
    }

    #[test]
    fn a_short_reply_keeps_the_users_types_and_docstring() {
        let source = "def f(items: list[int]) -> int:\n    \"\"\"The sum of all of the items.\"\"\"\n    return 0\n";
        let function = unit("a.py", source, "f");
        let after = |reply| {
            String::from_utf8(
                function.change(&function.find_in(reply).unwrap()).unwrap().after.unwrap(),
            )
            .unwrap()
        };
        assert_eq!(after("def f(items):\n    return 1"), source.replace('0', "1"));
        assert_eq!(after("    return 1"), source.replace('0', "1"));
        assert!(after("def f(xs):\n    return 1").starts_with("def f(xs):\n    \"\"\"The sum"));
    }

    #[test]
    fn a_change_keeps_the_files_line_endings_and_must_parse() {
        let function = unit("a.py", "\u{feff}x = 1\r\ndef f():\r\n    return 1\r\n", "f");
        assert_eq!(
            function.change("def f():\n    y = 2\n    return y\n").unwrap().after.unwrap(),
            "\u{feff}x = 1\r\ndef f():\r\n    y = 2\r\n    return y\r\n".as_bytes()
        );
        assert_eq!(
            [function.change("def f():\n    return (1\n"), function.change("def f():\n")],
            [None, None]
        );
    }

    #[test]
    fn a_method_widens_to_its_class_and_then_its_file() {
        let wider: Vec<_> = std::iter::successors(Some(unit("a.py", CLASS, "f")), Unit::widened)
            .map(|unit| unit.name())
            .collect();
        assert_eq!(wider, ["f", "A", "a.py"]);
    }
}
