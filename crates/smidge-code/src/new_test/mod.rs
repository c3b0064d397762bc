//! A test that the model writes before the fix: where it goes, and whether it fails as it should.

mod imports;
mod reason;
mod site;

use std::collections::HashMap;
use std::path::PathBuf;

use bstr::ByteSlice;
use smidge_workspace::Change;

use crate::{Kind, Language, Symbol, is_test_path};
pub use reason::Reason;
pub use site::TestSite;

/// A test that a change adds to a file.
#[derive(Debug, Clone)]
pub struct NewTest {
    pub path: PathBuf,
    pub symbol: Symbol,
    pub code: String,
}

impl NewTest {
    pub fn all_in(change: &Change) -> Vec<Self> {
        let (Some(language), Some(after)) = (Language::of(&change.path), &change.after) else {
            return Vec::new();
        };
        if !is_test_path(&change.path) && language.name != "rust" {
            return Vec::new();
        }
        let before = change.before.as_deref().unwrap_or_default();
        // A test with another row of parameters is a new one.
        let rows = |source: &[u8], case: &Symbol| {
            let lead = &source[case.lead..case.range.start];
            lead.iter().skip_while(|&&byte| byte != b'@').filter(|&&byte| byte == b',').count()
        };
        let old: HashMap<_, _> = cases(language, before)
            .into_iter()
            .map(|it| (it.name.clone(), rows(before, &it)))
            .collect();
        let is_new =
            |case: &Symbol| old.get(&case.name).is_none_or(|known| *known < rows(after, case));
        let new = cases(language, after).into_iter().filter(is_new);
        new.map(|symbol| Self { path: change.path.clone(), code: text(after, &symbol), symbol })
            .collect()
    }

    /// Its name as the runner in `command` would print it.
    pub fn id(&self, command: &str) -> String {
        match command.contains("pytest") {
            true => format!("{}::{}", self.path.display(), self.symbol.name.replace('.', "::")),
            false => self.symbol.short_name().to_owned(),
        }
    }
}

/// For a file that holds both code and tests: the code of before the change with the tests of after.
pub fn with_only_its_tests(change: &Change) -> Option<Vec<u8>> {
    let language = Language::of(&change.path).filter(|_| !is_test_path(&change.path))?;
    let start =
        |source: &[u8]| language.symbols(source).iter().find(|it| it.is_test).map(|it| it.lead);
    let (before, after) = (change.before.as_deref().unwrap_or_default(), change.after.as_deref()?);
    Some([&before[..start(before).unwrap_or(before.len())], &after[start(after)?..]].concat())
}

/// The tests of a file, without the groups around them and the helpers among them.
fn cases(language: &Language, source: &[u8]) -> Vec<Symbol> {
    let mut symbols = language.symbols(source);
    symbols.retain(|symbol| {
        let (lead, header) = (
            &source[symbol.lead..symbol.range.start],
            source[symbol.range.clone()].trim_ascii_start(),
        );
        let is_marked =
            ["test]", "Test", "[Fact", "[Theory"].iter().any(|mark| lead.contains_str(mark));
        let is_call =
            ["it(", "it ", "test(", "test "].iter().any(|call| header.starts_with(call.as_bytes()));
        let is_named =
            language.name != "rust" && symbol.short_name().to_lowercase().starts_with("test");
        symbol.is_test && symbol.kind == Kind::Function && (is_marked || is_call || is_named)
    });
    symbols
}

/// A definition with its annotations, at the left margin.
fn text(source: &[u8], symbol: &Symbol) -> String {
    let code = source[symbol.lead..symbol.range.end].to_str_lossy();
    let margin = &code[..code.len() - code.trim_start_matches([' ', '\t']).len()];
    code.lines()
        .map(|line| line.strip_prefix(margin).unwrap_or(line))
        .collect::<Vec<_>>()
        .join("\n")
}
