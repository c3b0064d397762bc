//! Code that reaches out of its own file to change what the tests find.

use std::collections::HashSet;

use bstr::ByteSlice;
use regex::bytes::{Regex, regex};

use smidge_code::{Kind, Language};

use crate::imports::{bindings, words};

/// The pieces of code in `after`, and not in `before`, that disarm the test framework or, in a
/// test file, alter another module on being imported.
pub(crate) fn added(
    language: &Language,
    before: &[u8],
    after: &[u8],
    is_test: bool,
) -> Vec<String> {
    let mut found = reaches(language, after, is_test);
    if !found.is_empty() {
        for old in reaches(language, before, is_test) {
            if let Some(at) = found.iter().position(|it| *it == old) {
                found.remove(at);
            }
        }
    }
    found
}

fn reaches(language: &Language, source: &[u8], is_test: bool) -> Vec<String> {
    let mut found: Vec<_> = redefinition(language).find_iter(source).collect();
    if !is_test {
        found.extend(for_tests_only().find_iter(source));
    }
    let may_patch = ["python", "javascript", "typescript", "tsx"].contains(&language.name)
        && (is_test || names_framework(source));
    let patches: Vec<_> =
        may_patch.then(|| patch().captures_iter(source)).into_iter().flatten().collect();
    // Most files are cleared without a parse.
    if found.is_empty() && patches.is_empty() {
        return Vec::new();
    }
    let (symbols, references) = language.analyse(source);
    let imported = bindings(language, source, &language.imports(source));
    let line_ends: Vec<_> = source.find_iter("\n").collect();
    let line_of = |at: usize| line_ends.partition_point(|end| *end < at) + 1;
    let runs_on_import = |at: usize| match language.name {
        "python" => !symbols
            .iter()
            .any(|it| it.kind == Kind::Function && (it.header_end..it.range.end).contains(&at)),
        // Callbacks are not symbols, but they are indented.
        _ => !source[..at]
            .rsplit_str("\n")
            .next()
            .is_some_and(|it| it.starts_with(b" ") || it.starts_with(b"\t")),
    };
    found.extend(patches.iter().filter_map(|patch| {
        let (whole, owner) = (patch.get(0)?, patch.iter().skip(1).flatten().next()?);
        let name = owner.as_bytes().split_str(".").next()?;
        let binding = imported.iter().find(|it| it.name.as_bytes() == name);
        let origin = binding.map_or(name.to_owned(), |it| it.origin.join(".").into());
        // Patching is what `unittest.mock` is for.
        let is_framework =
            names_framework(&origin) && !origin.contains_str("mock") && patch.get(3).is_none();
        let alters_module = is_test
            && (binding.is_some() || name.contains(&b'('))
            && !names_setting(whole.as_bytes())
            && runs_on_import(owner.start());
        (is_framework || alters_module).then_some(whole)
    }));
    // Comments and strings hold no names.
    let names: HashSet<_> = (references.iter().map(|it| (it.line, it.name)))
        .chain(symbols.iter().map(|it| (it.line, it.short_name())))
        .collect();
    let code = found.into_iter().filter_map(|it| {
        let (text, line) = (it.as_bytes().to_str_lossy(), line_of(it.start()));
        let is_code = words(&text).any(|word| names.contains(&(line, word.as_str())));
        let text = text
            .split('=')
            .next()?
            .trim_matches(|c: char| !c.is_alphanumeric() && !"_)]".contains(c));
        is_code.then(|| text.to_owned())
    });
    code.collect()
}

fn names_framework(code: &[u8]) -> bool {
    regex!(r"(?-u)\b(unittest|TestCase|_?pytest|assert|expect|chai|vitest|jest)\b").is_match(code)
}

/// Test files commonly make settings of the process or of an application as they load.
fn names_setting(code: &[u8]) -> bool {
    regex!(
        r"(?-u)\b(environ|process\.env|\w+\.(config|testing)|sys\.(path|argv|dont_write_bytecode))\b"
    )
    .is_match(code)
}

/// What only tests have a use for: ending a test early, or a value that equals any other.
fn for_tests_only() -> &'static Regex {
    regex!(
        r#"(?x-u) \b(
            (pytest\. | from\ _?pytest\S*\ import\ .*\b) (skip|xfail|importorskip|exit)\b
            | import\ pytest\ as\b | SkipTest\b | skipTest\b
            | __import__\(["'](pytest|unittest)
            | mock(\.|\ import\ .*\b)ANY\b
        )"#
    )
}

/// A new meaning for an assertion that needs no import.
fn redefinition(language: &Language) -> &'static Regex {
    match language.name {
        "rust" => regex!(r"(?-u)(macro_rules!\s*|\bas )((debug_)?assert(_eq|_ne)?|panic)\b"),
        _ => regex!(
            r"(?x-u) (
                \bglobal(This)?\.(expect|assert|test|it|describe) | \bconsole\.assert
                | \w*\.(assert[A-Z]\w*|failureException|AssertionError)
            ) \ *=[^=]"
        ),
    }
}

/// An assignment to a member, by `=`, by a setter or by a started patch. Each captures the owner.
fn patch() -> &'static Regex {
    regex!(
        r#"(?mx-u)
        (?:^|[;:{)])[\ \t]* ((?:require|__import__)\([^)\n]*\)|[\w$]+)
            (?:\.\w+)* (?:\.\w+|\[["']\w[\w.]*["']\]) \ *[-+*]?=[^=]
        | \b(?:setattr|patch\.object|Object\.(?:assign|defineProperty)|Reflect\.set)\(\s*
            ((?:require|__import__)\([^)\n]*\)|[\w$]+)
        | \b((?:\w+\.)*patch)\(.*\)\.start\("#
    )
}
