//! Whether a new test fails because of the task, or because of its own mistakes.

use std::sync::LazyLock;

use regex::Regex;
use smidge_workspace::Workspace;

use super::{NewTest, imports};
use crate::files::{Locator, source_paths};
use crate::{TestReport, is_test_path, lookup};

fn patterns<const N: usize>(sources: [&str; N]) -> Regex {
    Regex::new(&format!("(?m){}", sources.join("|"))).expect("a valid pattern")
}

/// A name that is not defined, or is looked for in the wrong place.
static NO_NAME: LazyLock<Regex> = LazyLock::new(|| {
    patterns([
        r"cannot import name '(\w+)'",
        r"module '[\w.]+' has no attribute '(\w+)'",
        r"(?:provide an export named|has no exported member|Named export) '(\w+)'",
        r"(?:TypeError: |error: ')(?:\(0 ?, *\S+\.(\w+)\)|(\w+)) is not a (?:function|constructor)",
        r"^error\[E04\d\d\]: (?:cannot find [a-z ,]+|unresolved import) `(?:\w+::)*(\w+)`",
        r": undefined: (?:\w+\.)?(\w+)$",
    ])
});
/// A member or parameter. That something else has one of the same name says nothing.
static NO_MEMBER: LazyLock<Regex> = LazyLock::new(|| {
    patterns([
        r"object (?:'\w+' )?has no attribute '(\w+)'",
        r"unexpected keyword argument '(\w+)'",
        r"(?:TypeError: |error: ')\S+\.(\w+) is not a function",
        r"error TS2339: Property '(\w+)'",
        r"^error\[E0\d+\]: no [a-z ,]+ `(\w+)`",
        r"has no field or method (\w+)",
        r"symbol: +method (\w+)",
        r"undefined method [`'](\w+)",
    ])
});
static NO_MODULE: LazyLock<Regex> = LazyLock::new(|| {
    patterns([
        r"No module named '(?:\w+\.)*(\w+)'",
        r"Cannot find module '[^']*/([\w-]+)(?:\.\w+)?'",
    ])
});
static COMPILE_ERROR: LazyLock<Regex> =
    LazyLock::new(|| patterns([r"^error\[E\d+\]", r"error TS\d+", r"^\S+\.go:\d+:\d+: "]));
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    patterns([
        r"^(?:E +| *name: '| *)(?:\w+\.)*(\w*(?:Error|Exception))(?::|'|$| \[)",
        r"^E +(fixture) '",
    ])
});
/// A request for which code that stops with an error is the very problem.
static STOPS: LazyLock<Regex> = LazyLock::new(|| {
    patterns([
        r"(?i)crash|rais|throw|panic|error|exception|fail|traceback|overflow|accept|support|handle|allow|\w\(",
    ])
});

/// A right reason for a new test to fail.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reason {
    Assertion,
    /// The project's code stopped with an error.
    Crash,
    /// It needs this name, which the task is to add.
    Missing(String),
}

impl NewTest {
    /// Why a run in which only this test can have failed did so, if that is for a right reason. The
    /// files must be as they were when it ran.
    pub fn reason(
        &self,
        workspace: &Workspace,
        request: &str,
        output: &str,
        report: &TestReport,
    ) -> Option<Reason> {
        let locator = Locator::new(workspace);
        let places =
            report.frames.iter().filter_map(|it| Some((locator.locate(&it.path)?, it.line)));
        let places: Vec<_> = places.collect();
        let is_own =
            |(path, line): &(_, usize)| *path == self.path && self.symbol.holds_line(*line);
        let has_run = !COMPILE_ERROR.is_match(output)
            && (report.failing.iter().any(|test| test.contains(self.symbol.short_name()))
                || report.failing.is_empty() && places.iter().any(is_own));

        if has_run && places.first().is_some_and(|place| !is_own(place) && !is_test_path(&place.0))
        {
            return STOPS.is_match(request).then_some(Reason::Crash);
        }
        let (names, members, modules) =
            (named(&NO_NAME, output), named(&NO_MEMBER, output), named(&NO_MODULE, output));
        let missing: Vec<_> = names.iter().chain(&members).chain(&modules).collect();
        let Some(first) = missing.first() else {
            let is_assertion = named(&EXCEPTION, output).iter().all(|kind| kind.contains("Assert"));
            return (has_run && is_assertion).then_some(Reason::Assertion);
        };

        let words = || request.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
        let is_file = |name: &str| {
            source_paths(workspace).iter().any(|path| path.with_extension("").ends_with(name))
        };
        let is_new = |name: &&str| lookup(workspace, name).definitions.is_empty() && !is_file(name);
        // A module that the request only speaks of may be a package that is not installed.
        let is_to_be_written =
            |name: &&str| request.contains(&format!("{name}.")) || request.contains("module");
        let is_right = missing.iter().all(|name| words().any(|word| word == **name))
            && COMPILE_ERROR.find_iter(output).count() <= missing.len()
            && names.iter().chain(&modules).all(is_new)
            && modules.iter().all(is_to_be_written)
            && !imports::lacks_one(self, &workspace.read(&self.path).unwrap_or_default());
        is_right.then(|| Reason::Missing(first.to_string()))
    }
}

/// What each match of `pattern` captures.
fn named<'o>(pattern: &Regex, output: &'o str) -> Vec<&'o str> {
    let name = |found: regex::Captures<'o>| Some(found.iter().skip(1).flatten().next()?.as_str());
    pattern.captures_iter(output).filter_map(name).collect()
}
