//! The old tests with the new code, where one file holds both.

use std::ops::Range;

use bstr::ByteSlice;
use regex::bytes::regex;
use smidge_code::{Language, Symbol};

fn whole(symbol: &Symbol) -> Range<usize> {
    symbol.lead..symbol.range.end
}

/// The `wanted` symbols that lie inside no other of them.
fn outermost(language: &Language, source: &[u8], wanted: impl Fn(&Symbol) -> bool) -> Vec<Symbol> {
    let mut symbols: Vec<_> = language.symbols(source).into_iter().filter(wanted).collect();
    symbols.dedup_by(|inner, outer| inner.lead < outer.range.end);
    symbols
}

/// `source` with each range replaced. The ranges are in order, and do not overlap.
fn replaced<'t>(
    source: &[u8],
    parts: impl IntoIterator<Item = (Range<usize>, &'t [u8])>,
) -> Vec<u8> {
    let (mut result, mut at) = (Vec::new(), 0);
    for (range, text) in parts {
        result.extend([&source[at..range.start.max(at)], text].concat());
        at = range.end.max(at);
    }
    result.extend(&source[at..]);
    result
}

/// `after` with the tests that `before` had, in place of its own. `None` if those are all still there.
pub(crate) fn with_old_tests(language: &Language, before: &[u8], after: &[u8]) -> Option<Vec<u8>> {
    let [old, new] = [before, after].map(|source| outermost(language, source, |it| it.is_test));
    let text_of = |name: &str| old.iter().find(|it| it.name == name).map(|it| &before[whole(it)]);
    let is_kept = |test: &Symbol| new.iter().any(|it| after[whole(it)] == before[whole(test)]);
    if old.iter().all(is_kept) {
        return None;
    }
    let restored = new.iter().map(|it| (whole(it), text_of(&it.name).unwrap_or_default()));
    let deleted = old.iter().filter(|test| new.iter().all(|it| it.name != test.name));
    let deleted = deleted.flat_map(|test| [b"\n", &before[whole(test)], b"\n"].concat());
    Some(replaced(after, restored).into_iter().chain(deleted).collect())
}

/// `after` with the documentation that `before` had, wherever that holds an example which is run.
pub(crate) fn with_old_examples(language: &Language, before: &[u8], after: &[u8]) -> Vec<u8> {
    let documentation = |it: &Symbol| [it.lead..it.range.start, it.header_end..it.doc_end];
    let examples = |text: &[u8]| -> Vec<u8> {
        let example = regex!(r"(?m-u)>>>.*(\n.*)?|^\s*///.*assert.*");
        example.find_iter(text).flat_map(|found| found.as_bytes().to_owned()).collect()
    };
    let (old, new) = (language.symbols(before), language.symbols(after));
    let pairs =
        new.iter().filter_map(|now| Some((now, old.iter().find(|it| it.name == now.name)?)));
    let parts =
        pairs.flat_map(|(now, then)| documentation(now).into_iter().zip(documentation(then)));
    let parts = parts.map(|(now, then)| (now, &before[then]));
    replaced(
        after,
        parts.filter(|(now, then)| !examples(&after[now.clone()]).starts_with(&examples(then))),
    )
}

/// For a script that checks itself: its new imports and plain definitions, and the rest as it was.
/// `None` if that rest is unchanged, or checks nothing.
pub(crate) fn with_old_checks(language: &Language, before: &[u8], after: &[u8]) -> Option<Vec<u8>> {
    let asserts = |code: &[u8]| regex!(r"(?-u)\b(assert|expect\b)").is_match(code);
    let split = |source: &[u8]| {
        let is_plain = |it: &Symbol| {
            let is_driver =
                ["main", "check", "verify"].iter().any(|name| it.name.starts_with(name));
            !it.is_test && !is_driver && !asserts(&source[it.range.clone()])
        };
        let symbols = outermost(language, source, |_| true);
        let mut plain: Vec<_> = symbols.iter().filter(|it| is_plain(it)).map(whole).collect();
        // In JavaScript, an import can stand inside an assertion.
        let line_at = |at: usize| {
            source[source[..at].rfind_byte(b'\n').map_or(0, |it| it + 1)..].lines().next()
        };
        plain.extend(
            language
                .imports(source)
                .into_iter()
                .filter(|it| !line_at(it.start).is_some_and(asserts)),
        );
        plain.sort_by_key(|range| range.start);
        plain.dedup_by(|inner, outer| inner.start < outer.end);
        let code: Vec<_> = plain.iter().map(|range| &source[range.clone()]).collect();
        (code.join(&b'\n'), replaced(source, plain.into_iter().map(|range| (range, &[][..]))))
    };
    let ((_, old_checks), (code, checks)) = (split(before), split(after));
    let can_fail =
        asserts(&old_checks) || regex!(r"(?-u)\b(exit|raise|throw)\b").is_match(&old_checks);
    (can_fail && !old_checks.fields().eq(checks.fields())).then(|| [code, old_checks].join(&b'\n'))
}

/// `after` without its imports, and without the `wanted` definitions that `before` lacks.
pub(crate) fn without_new(
    language: &Language,
    before: &[u8],
    after: &[u8],
    wanted: impl Fn(&[u8]) -> bool,
) -> Vec<u8> {
    let old = language.symbols(before);
    let is_new =
        |new: &Symbol| old.iter().all(|it| it.name != new.name) && wanted(&after[whole(new)]);
    let mut parts: Vec<_> = outermost(language, after, is_new).iter().map(whole).collect();
    parts.extend(language.imports(after));
    parts.sort_by_key(|range| range.start);
    replaced(after, parts.into_iter().map(|range| (range, &[][..])))
}
