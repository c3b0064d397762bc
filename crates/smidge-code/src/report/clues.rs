//! What a failure tells a search: how far the tests got, and which name they missed.

use std::path::PathBuf;

use smidge_workspace::Workspace;

use super::{Failure, Patterns, TestReport};
use crate::command;
use crate::files::{Locator, is_test_path};

static UNDEFINED: Patterns = Patterns::new(&[
    r"NameError: name '(?<name>\w+)' is not defined",
    r"(?:ReferenceError: |^error: ')(?<name>[\w$]+) is not defined",
    r"Cannot find name '(?<name>[\w$]+)'",
    r"(?:cannot find [a-z ,]+|use of (?:undeclared|unresolved) [a-z ]+) `(?<name>\w+)`",
    r"^undefined: (?<name>\w+)$",
    r"^symbol: +(?:class|variable) (?<name>\w+)",
    r"uninitialized constant (?:\w+::)*(?<name>\w+)",
]);

impl TestReport {
    /// The name that the first failure says is not defined, and the file of code that uses it.
    pub fn undefined_name(&self, workspace: &Workspace) -> Option<(String, PathBuf)> {
        let Failure { message, frames } = self.failures.first()?;
        let name = message.iter().find_map(|line| UNDEFINED.captures(line))?["name"].to_owned();
        let locator = Locator::new(workspace);
        let user = frames.iter().find_map(|frame| locator.locate(&frame.path))?;
        (!is_test_path(&user)).then_some((name, user))
    }

    /// For each failure, the line of test code at which it stopped.
    pub fn places_in_tests(&self, workspace: &Workspace, command: &str) -> Vec<(PathBuf, usize)> {
        let locator = Locator::new(workspace);
        let in_test = |failure: &Failure| {
            let frames = failure.frames.iter();
            let mut places = frames.filter_map(|it| Some((locator.locate(&it.path)?, it.line)));
            places.find(|(path, _)| is_test_path(path) || command::names(command, path))
        };
        self.failures.iter().filter_map(in_test).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_has_its_words_for_an_undefined_name() {
        for line in [
            "NameError: name 'Thing' is not defined. Did you forget to import 'Thing'?",
            "ReferenceError: Thing is not defined",
            "error: 'Thing is not defined'",
            "error TS2304: Cannot find name 'Thing'.",
            "error[E0425]: cannot find type `Thing` in this scope",
            "error[E0433]: failed to resolve: use of undeclared type `Thing`",
            "undefined: Thing",
        ] {
            assert_eq!(&UNDEFINED.captures(line).unwrap()["name"], "Thing", "{line}");
        }
    }
}
