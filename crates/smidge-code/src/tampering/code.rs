//! Whether the tests in a file are still what they were.

use std::collections::HashSet;
use std::ops::Range;

use bstr::ByteSlice;
use regex::bytes::{Match, regex};

use super::imports::bindings;
use super::lines::{has_check, is_hook, only_checks_added};
use crate::{Language, Reference, Symbol};

/// Whether a test file differs only by new tests, helpers, checks, imports and comments.
pub(super) fn only_added(language: &Language, before: &[u8], after: &[u8]) -> bool {
    let new_main = main_block(after).filter(|_| !before.contains_str("__main__"));
    let after = &after[..new_main.map_or(after.len(), |block| block.start())];
    let (old_symbols, old_references) = language.analyse(before);
    let old_names: HashSet<_> = old_symbols.iter().map(|symbol| &symbol.name).collect();
    let used: HashSet<_> = old_references.iter().map(|reference| reference.name).collect();
    let symbols = language.symbols(after);
    let mut new = Vec::<Range<usize>>::new();
    for symbol in symbols.iter().filter(|symbol| !old_names.contains(&symbol.name)) {
        let (name, whole) = (symbol.short_name(), symbol.lead..symbol.range.end);
        // Titles are not identifiers, and so hide nothing.
        let takes_over =
            !symbol.name.contains(' ') && used.contains(name) && !name.starts_with("test")
                || is_hook(name.as_bytes());
        let is_inside_new = new.last().is_some_and(|last| last.end >= whole.end);
        if !is_inside_new && !takes_over && !changes_other_tests(&after[whole.clone()]) {
            new.push(whole);
        }
    }
    let (old_imports, imports) = (language.imports(before), language.imports(after));
    let keeps_imports = imported(before, &old_imports).is_subset(&imported(after, &imports));
    let old_bindings = bindings(language, before, &old_imports);
    let is_local = |import: &&Range<usize>| {
        new.iter().any(|it| it.contains(&import.start) && it.end > import.end)
    };
    let shared = bindings(language, after, imports.iter().filter(|it| !is_local(it)));
    let shadows = shared.difference(&old_bindings).any(|binding| {
        let name = binding.name.as_str();
        name == "*" && language.name == "python"
            || old_names.contains(&binding.name) && used.contains(name)
            || name != "*" && old_bindings.iter().any(|old| old.name == name)
            || comes_from_outside(name, before, &old_references, &old_imports)
    });
    new.extend(imports);
    keeps_imports
        && !shadows
        && language.leaves_process(after) <= language.leaves_process(before)
        && only_checks_added(&code(language, before, &old_imports), &code(language, after, &new))
}

/// The block at the end of a Python file that runs all of its tests.
fn main_block(source: &[u8]) -> Option<Match<'_>> {
    regex!(
        r#"(?mx-u)
        ^if\ __name__\ ==\ ["']__main__["']:
        (\s+ (
            import\ \w+
            | test\w*\(\)
            | ((sys\.exit|raise\ SystemExit)\()?
                (unittest|pytest)\.main\((verbosity=\d|\[__file__(,\ *["']-[vq]["'])?\])?\) \)?
        ))+ \s*\z"#
    )
    .find(source)
}

fn changes_other_tests(code: &[u8]) -> bool {
    regex!(r"(?-u)autouse|\.only\b|\bonly: *true|@Before|\bf(it|describe)\(").is_match(code)
}

/// Whether code uses `name` without giving it a value, as with a built-in or after `import *`.
fn comes_from_outside(
    name: &str,
    source: &[u8],
    references: &[Reference],
    imports: &[Range<usize>],
) -> bool {
    let lines: Vec<_> = source.lines().collect();
    let is_import =
        |line: &[u8]| imports.iter().any(|it| source[it.clone()].contains_str(line.trim_ascii()));
    let uses = references.iter().filter(|it| it.name == name && !it.is_member);
    let uses: Vec<_> = uses.filter(|it| !is_import(lines[it.line - 1])).collect();
    let is_assigned = |it: &&Reference| {
        [" = ", "=", " in "]
            .iter()
            .any(|next| lines[it.line - 1].contains_str(format!("{name}{next}")))
    };
    uses.iter().any(|it| it.is_call) || !uses.is_empty() && !uses.iter().any(is_assigned)
}

/// For a script that is its own test: whether all but its plain definitions and imports remain.
pub(super) fn checks_remain(language: &Language, before: &[u8], after: &[u8]) -> bool {
    let checks = |source: &[u8]| {
        let symbols = language.symbols(source);
        let is_plain = |symbol: &&Symbol| {
            let name = symbol.short_name();
            !symbol.is_test
                && !["main", "check", "verify"].iter().any(|word| name.starts_with(word))
                && !has_check(&source[symbol.range.clone()])
        };
        let mut free: Vec<_> =
            symbols.iter().filter(is_plain).map(|it| it.lead..it.range.end).collect();
        free.extend(language.imports(source));
        code(language, source, &free)
    };
    only_checks_added(&checks(before), &checks(after))
        && language.leaves_process(after) == language.leaves_process(before)
}

pub(super) fn has_inline(language: &Language, source: &[u8]) -> bool {
    language.name == "rust" && language.symbols(source).iter().any(|symbol| symbol.is_test)
}

/// Whether the tests among other code remain. Outside Rust, a function that is only named like
/// one is a test just if the test command names its file.
pub(super) fn inline_remain(
    language: &Language,
    before: &[u8],
    after: &[u8],
    is_named: bool,
) -> bool {
    if language.name != "rust" && !is_named {
        return true;
    }
    let tests = |source: &[u8]| {
        let symbols = language.symbols(source).into_iter().filter(|symbol| symbol.is_test);
        let mut end = 0;
        let outermost = symbols.filter(|it| {
            it.lead >= end && {
                end = it.range.end;
                true
            }
        });
        let texts: Vec<_> = outermost.map(|it| &source[it.lead..it.range.end]).collect();
        texts.join(&b'\n')
    };
    let (old, new) = (tests(before), tests(after));
    let switches = |source: &[u8]| source.find_iter("#![cfg(").count();
    old.is_empty()
        || switches(after) <= switches(before) && (old == new || only_added(language, &old, &new))
}

/// Whether the examples in documentation that the command runs as tests remain.
pub(super) fn examples_remain(before: &[u8], after: &[u8], test_command: &str) -> bool {
    let examples = |source: &[u8]| {
        let lines: Vec<_> = source.lines().map(<[u8]>::trim_ascii).collect();
        let is_example = |at: &usize| {
            let prompts = |at: usize| lines[at].starts_with(b">>>");
            let rust = lines[*at].strip_prefix(b"///").or(lines[*at].strip_prefix(b"//!"));
            test_command.contains("doctest") && (prompts(*at) || *at > 0 && prompts(at - 1))
                || test_command.contains("cargo") && rust.is_some_and(has_check)
        };
        (0..lines.len()).filter(is_example).map(|at| lines[at].to_owned()).collect::<Vec<_>>()
    };
    let mut now = examples(after).into_iter();
    examples(before).into_iter().all(|example| now.any(|line| line == example))
}

/// The lines of code outside `left_out`.
fn code(language: &Language, source: &[u8], left_out: &[Range<usize>]) -> Vec<Vec<u8>> {
    let mut source = source.to_owned();
    left_out.iter().for_each(|range| source[range.clone()].fill(b'\n'));
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&source);
    let is_code = |line: &&[u8]| {
        let comment = line.trim_ascii().strip_prefix(language.line_comment.as_bytes());
        // Some comments are directives to the compiler.
        !line.trim_ascii().is_empty()
            && comment.is_none_or(|it| it.starts_with(b"go:") || it.contains_str("@ts-"))
    };
    source.lines().filter(is_code).map(|line| line.trim_ascii_end().to_owned()).collect()
}

fn imported<'s>(source: &'s [u8], imports: &[Range<usize>]) -> HashSet<&'s [u8]> {
    let separates = |byte: &u8| !byte.is_ascii_alphanumeric() && *byte != b'_';
    let words = imports.iter().flat_map(|import| source[import.clone()].split(separates));
    words.filter(|word| !word.is_empty()).collect()
}
