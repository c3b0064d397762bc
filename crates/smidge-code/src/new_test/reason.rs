//! Whether a new test fails because of the task, or because of its own mistakes.

use regex::{Regex, regex};
use smidge_workspace::Workspace;

use super::{NewTest, imports};
use crate::files::{Locator, source_paths};
use crate::report::without_colour;
use crate::{TestReport, is_test_path, lookup};

/// A right reason for a new test to fail.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reason {
    Assertion,
    /// The project's code stopped with an error. That is right only if the request is about it.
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
        let (locator, output) = (Locator::new(workspace), &*without_colour(output));
        let places =
            report.frames.iter().filter_map(|it| Some((locator.locate(&it.path)?, it.line)));
        let places: Vec<_> = places.collect();
        let is_own =
            |(path, line): &(_, usize)| *path == self.path && self.symbol.holds_line(*line);
        let compile_error = regex!(r"(?m)^error\[E\d+\]|error TS\d+|^\S+\.go:\d+:\d+: ");
        let has_run = !compile_error.is_match(output)
            && (report.failing.iter().any(|test| test.contains(self.symbol.short_name()))
                || report.failing.is_empty() && places.iter().any(is_own));

        if has_run && places.first().is_some_and(|place| !is_own(place) && !is_test_path(&place.0))
        {
            return Some(Reason::Crash);
        }
        let (names, members, modules) =
            (missing_names(output), missing_members(output), missing_modules(output));
        let missing: Vec<_> = names.iter().chain(&members).chain(&modules).collect();
        let Some(first) = missing.first() else {
            let is_assertion = exceptions(output).iter().all(|kind| kind.contains("Assert"));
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
            && compile_error.find_iter(output).count() <= missing.len()
            && names.iter().chain(&modules).all(is_new)
            && modules.iter().all(is_to_be_written)
            && !imports::lacks_one(self, &workspace.read(&self.path).unwrap_or_default());
        is_right.then(|| Reason::Missing(first.to_string()))
    }
}

/// Names that are not defined, or are looked for in the wrong place.
fn missing_names(output: &str) -> Vec<&str> {
    let complaint = regex!(
        r"(?mx)
        cannot\ import\ name\ '(\w+)'
        | module\ '[\w.]+'\ has\ no\ attribute\ '(\w+)'
        | (?:provide\ an\ export\ named | has\ no\ exported\ member | Named\ export)\ '(\w+)'
        | (?:TypeError:\x20 | error:\ ') (?:\(0\ ?,\ *\S+\.(\w+)\) | (\w+))
            \ is\ not\ a\ (?:function|constructor)
        | ^error\[E04\d\d\]:\ (?:cannot\ find\ [a-z\ ,]+ | unresolved\ import)\ `(?:\w+::)*(\w+)`
        | :\ undefined:\ (?:\w+\.)?(\w+)$"
    );
    named(complaint, output)
}

/// Members and parameters. That something else has one of the same name says nothing.
fn missing_members(output: &str) -> Vec<&str> {
    let complaint = regex!(
        r"(?mx)
        object\ (?:'\w+'\ )?has\ no\ attribute\ '(\w+)'
        | unexpected\ keyword\ argument\ '(\w+)'
        | (?:TypeError:\x20 | error:\ ')\S+\.(\w+)\ is\ not\ a\ function
        | error\ TS2339:\ Property\ '(\w+)'
        | ^error\[E0\d+\]:\ no\ [a-z\ ,]+\ `(\w+)`
        | has\ no\ field\ or\ method\ (\w+)
        | symbol:\ +method\ (\w+)
        | undefined\ method\ [`'](\w+)"
    );
    named(complaint, output)
}

fn missing_modules(output: &str) -> Vec<&str> {
    let complaint =
        regex!(r"No module named '(?:\w+\.)*(\w+)'|Cannot find module '[^']*/([\w-]+)(?:\.\w+)?'");
    named(complaint, output)
}

fn exceptions(output: &str) -> Vec<&str> {
    let kind = regex!(
        r"(?m)^(?:E +| *name: '| *)(?:\w+\.)*(\w*(?:Error|Exception))(?::|'|$| \[)|^E +(fixture) '"
    );
    named(kind, output)
}

/// What each match of `pattern` captures.
fn named<'o>(pattern: &Regex, output: &'o str) -> Vec<&'o str> {
    let name = |found: regex::Captures<'o>| Some(found.iter().skip(1).flatten().next()?.as_str());
    pattern.captures_iter(output).filter_map(name).collect()
}
