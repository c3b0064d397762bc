//! The place for a new test: beside those that the code has, and in their style.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use smidge_workspace::{Change, Workspace, edit};

use super::{NewTest, cases, imports, text};
use crate::files::{read_source, source_paths};
use crate::lookup::word_positions;
use crate::{Language, Symbol, is_test_path};

/// A longer test is a poor example for a small model.
const EXAMPLE_BYTES: usize = 500;
/// The most files that are parsed in the search for tests.
const MAX_FILES_PARSED: usize = 20;
const RUST_TESTS: &str = "\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n    #[test]\n    fn example() {\n        assert_eq!(1 + 1, 2);\n    }\n}\n";

#[derive(Debug, Clone)]
pub struct TestSite {
    pub path: PathBuf,
    pub language: &'static Language,
    /// The test that the new one follows and imitates.
    neighbour: Symbol,
    /// The file has no tests, so `neighbour` is only a stand-in in a new module of them.
    is_first: bool,
    pub(super) subject: PathBuf,
    /// What the subject defines or is to define, which a test may have to import.
    pub(super) names: Vec<String>,
}

impl TestSite {
    /// Where to test `name`, which the file `subject` defines or is to define.
    pub fn find(workspace: &Workspace, subject: &Path, name: Option<&str>) -> Option<Self> {
        let language = Language::of(subject)?;
        let stem = subject.file_stem()?.to_str()?;
        let code = read_source(workspace, subject).unwrap_or_default();
        let is_kin = |path: &PathBuf| {
            Language::of(path).is_some_and(|other| other.is_kin_of(language))
                && (language.name != "go" || path.parent() == subject.parent())
        };
        let paths = source_paths(workspace).into_iter().filter(|it| is_test_path(it) && is_kin(it));
        let mut files: Vec<_> =
            paths.filter_map(|it| Some((read_source(workspace, &it)?, it))).collect();
        let uses = |source: &[u8]| name.map_or(0, |name| word_positions(source, name).count());
        files.sort_by_cached_key(|(source, path)| {
            let own_stem = path.file_stem().unwrap_or_default().to_string_lossy();
            // `test_lru.py` is named for `lru.py`, and for `LruCache` too.
            let is_namesake = own_stem.contains(stem)
                || name
                    .zip(own_stem.strip_prefix("test_"))
                    .is_some_and(|(name, topic)| name.to_lowercase().starts_with(topic));
            let nearness = path.iter().zip(subject).take_while(|(a, b)| a == b).count();
            std::cmp::Reverse((
                uses(source) > 0,
                is_namesake,
                uses(source),
                source.contains_str(stem),
                nearness,
            ))
        });
        if language.name == "rust" {
            files.retain(|(source, _)| uses(source) > 0);
            files.insert(0, (code.clone(), subject.to_owned()));
        }

        let with_tests = files.iter().take(MAX_FILES_PARSED).find_map(|(source, path)| {
            let fit = |case: &Symbol| {
                let is_plain = language.name != "python"
                    || !source[case.lead..case.range.start].contains(&b'@');
                (uses(&source[case.range.clone()]) > 0, case.range.len() <= EXAMPLE_BYTES, is_plain)
            };
            Some((path.clone(), cases(Language::of(path)?, source).into_iter().max_by_key(fit)?))
        });
        let is_first = with_tests.is_none();
        let (path, neighbour) = with_tests.or_else(|| {
            let has_room =
                language.name == "rust" && !code.is_empty() && !code.contains_str("mod tests");
            Some((
                subject.to_owned(),
                cases(language, RUST_TESTS.as_bytes()).pop().filter(|_| has_room)?,
            ))
        })?;
        let defined = language.symbols(&code).into_iter().map(|symbol| symbol.name);
        Some(Self {
            language: Language::of(&path)?,
            names: defined
                .filter(|name| !name.contains('.'))
                .chain(name.map(String::from))
                .collect(),
            subject: subject.to_owned(),
            path,
            neighbour,
            is_first,
        })
    }

    /// The test to imitate, from `source`, which is the site's file.
    pub fn example(&self, source: &[u8]) -> String {
        text(if self.is_first { RUST_TESTS.as_bytes() } else { source }, &self.neighbour)
    }

    /// The imports of `source`, which a new test can rely on.
    pub fn imports(&self, source: &[u8]) -> String {
        let imports = self.language.imports(source).into_iter();
        imports.map(|import| source[import].to_str_lossy().into_owned() + "\n").collect()
    }

    /// How a test begins here, up to its own name: `def test_`, or `it('`.
    pub fn opening(&self, source: &[u8]) -> String {
        let (example, name) = (self.example(source), self.neighbour.short_name());
        let is_kept = |line: &&str| {
            let is_mark = ["#[", "@Test", "[Fact", "[Test"].iter().any(|it| line.starts_with(it));
            is_mark && line.to_lowercase().contains("test") || line.starts_with("[Fact")
        };
        let lead = if self.is_first {
            1
        } else {
            source[self.neighbour.lead..self.neighbour.range.start].lines().count()
        };
        let marks: String =
            example.lines().take(lead).filter(is_kept).flat_map(|it| [it, "\n"]).collect();
        let header = example.lines().nth(lead).unwrap_or_default();
        let prefix = ["test_", "Test", "test"].into_iter().find(|prefix| name.starts_with(prefix));
        let end = match header.find(['"', '\'', '`']).filter(|_| header.starts_with(['i', 't'])) {
            Some(quote) => quote + 1,
            None => {
                header.find(&format!("{name}(")).map_or(0, |at| at + prefix.map_or(0, str::len))
            }
        };
        marks + header[..end].trim_end()
    }

    /// Adds the first test in `reply` to `source`, a version of the site's file, with its imports.
    pub fn add(
        &self,
        workspace: &Workspace,
        source: &[u8],
        reply: &str,
    ) -> Option<(Change, NewTest)> {
        let language = self.language;
        let written = cases(language, reply.as_bytes()).into_iter().next()?;
        let (mut code, name) = (text(reply.as_bytes(), &written), written.short_name());
        let mut present = cases(language, source);
        // In Python, a namesake would silently take the old test's place.
        let mut names =
            std::iter::once(name.to_owned()).chain((2..).map(|copy| format!("{name}_{copy}")));
        let free = names.find(|name| present.iter().all(|case| case.short_name() != name))?;
        if free != name {
            let at = code.find(&format!("{name}(")).or_else(|| code.find(name))?;
            code.replace_range(at..at + name.len(), &free);
        }

        let neighbour = match self.is_first {
            true => present.pop(),
            false => Some(present.into_iter().find(|case| case.name == self.neighbour.name)?),
        };
        let after = match neighbour {
            Some(neighbour) => language.insert_after(source, &neighbour, &code),
            None => {
                let module =
                    [source, edit::in_line_endings_of(source, RUST_TESTS).as_bytes()].concat();
                language.replace_symbol(&module, &cases(language, &module).pop()?, &code)
            }
        };
        let after = imports::complete(self, workspace, after, reply, &code);
        if language.syntax_error(&after).is_some() && language.syntax_error(source).is_none() {
            return None;
        }
        let change =
            Change { path: self.path.clone(), before: Some(source.to_owned()), after: Some(after) };
        let test = NewTest::all_in(&change).into_iter().next()?;
        Some((change, test))
    }
}
