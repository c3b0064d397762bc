//! Writes tests for the lines of a Python file that no test runs. The model proposes calls, and
//! running them gives the values to expect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex::regex;
use serde::Deserialize;
use serde_json::json;
use smidge_code::new_test::NewTest;
use smidge_code::{Kind, Symbol, is_test_path, source_paths};
use smidge_protocol::Problem;
use smidge_tools::clip_end;
use smidge_verify::{Baseline, limit_after};
use smidge_workspace::{Change, edit};

use super::{Wanted, indented};
use crate::imports::end_of_imports;
use crate::search::traced;
use crate::unit::Unit;
use crate::words::words;
use crate::{Finding, Guide, PROMPTS};

const RUNNER: &str = include_str!("examples.py");
const RUNNER_LIMIT: Duration = Duration::from_secs(60);
const EXAMPLES: usize = 6;
const EXAMPLE_BYTES: usize = 40;
/// A function is left once so many requests in a row have covered nothing.
const PATIENCE: usize = 2;
const MAX_LINES_SHOWN: usize = 60;

/// One file whose tests are being written.
pub struct Covering<'a> {
    tests: &'a Baseline,
    file: Unit,
    /// The command that starts Python as the tests do.
    python: String,
    test_file: PathBuf,
    covered: BTreeSet<usize>,
    pub statements: usize,
    pub missing: Vec<usize>,
}

#[derive(Deserialize)]
struct Survey {
    all: usize,
    missing: Vec<usize>,
    tests: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    imports: Vec<String>,
    steps: Vec<String>,
    call: String,
    value: String,
    raises: String,
    lines: Vec<usize>,
}

impl Covering<'_> {
    /// The functions that can be called by name and have lines to cover.
    pub fn functions(&self) -> Vec<Symbol> {
        let symbols =
            self.file.language.map(|it| it.symbols(&self.file.source)).unwrap_or_default();
        let functions = || symbols.iter().filter(|it| it.kind == Kind::Function);
        let is_inner =
            |it: &Symbol| functions().any(|outer| outer != it && outer.holds_line(it.line));
        functions().filter(|it| !is_inner(it) && !self.missing_in(it).is_empty()).cloned().collect()
    }

    pub fn missing_in(&self, function: &Symbol) -> Vec<usize> {
        self.missing.iter().copied().filter(|line| function.holds_line(*line)).collect()
    }

    pub fn test_file(&self) -> &Path {
        &self.test_file
    }

    /// The function, and for a method how its class begins.
    fn shown(&self, function: &Symbol, aim: usize) -> String {
        let (lines, mut shown) = (self.file.lines(), BTreeSet::new());
        let class = function.name.rsplit_once('.').map(|(class, _)| class);
        for it in self.file.language.iter().flat_map(|it| it.symbols(&self.file.source)) {
            let header = it.line
                ..it.line
                    + edit::decode(&self.file.source[it.range.start..it.header_end])
                        .lines()
                        .count();
            let is_needed = it == *function
                || class.is_some_and(|class| {
                    [class, &format!("{class}.__init__")].contains(&&*it.name)
                });
            shown.extend(header.filter(|_| is_needed));
        }
        let start = function.line.max(aim.saturating_sub(MAX_LINES_SHOWN * 2 / 3));
        shown.extend((start..=function.end_line).take(MAX_LINES_SHOWN));
        let shown =
            shown.into_iter().map(|number| &*lines[number - 1]).filter(|it| !it.trim().is_empty());
        shown.collect::<Vec<_>>().join("\n")
    }

    /// The test file with a test for `case`, in the style of the tests that are there.
    fn with_test(&self, before: Option<Vec<u8>>, function: &Symbol, case: &Case) -> Change {
        let source = before.clone().unwrap_or_default();
        let old = edit::decode(&source);
        let is_unittest = self.tests.command.contains("unittest") || old.contains("TestCase)");
        let Case { call, value, raises, .. } = case;
        let check =
            match (is_unittest, raises.is_empty(), ["None", "True", "False"].contains(&&**value)) {
                (true, true, true) => format!("self.assertIs({call}, {value})"),
                (true, true, false) => format!("self.assertEqual({call}, {value})"),
                (true, false, _) => format!("with self.assertRaises({raises}):\n    {call}"),
                (false, true, true) => format!("assert {call} is {value}"),
                (false, true, false) => format!("assert {call} == {value}"),
                (false, false, _) => format!("with pytest.raises({raises}):\n    {call}"),
            };
        let body = indented(&[&case.steps[..], &[check]].concat().join("\n"), "    ");
        let stem = function
            .name
            .split(['.', '_'])
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join("_")
            .to_lowercase();
        let mut names = (1..).map(|number| format!("test_{stem}_example_{number}"));
        let name = names.find(|name| words(&old).all(|it| it != name)).unwrap_or_default();
        let class = "class TestExamples(unittest.TestCase):";
        let test = match is_unittest {
            true => {
                let is_open =
                    old.lines().rfind(|it| !it.is_empty() && !it.starts_with(' ')) == Some(class);
                let method = indented(&format!("def {name}(self):\n{body}"), "    ");
                if is_open { format!("\n{method}\n") } else { format!("\n\n{class}\n{method}\n") }
            }
            false => format!("\n\ndef {name}():\n{body}\n"),
        };
        let runner = if is_unittest {
            Some("import unittest")
        } else {
            (!raises.is_empty()).then_some("import pytest")
        };
        let (head, rest) = source.split_at(end_of_imports(&source));
        let imported = edit::decode(head);
        let is_new = |line: &&str| {
            let is_bound = |name| {
                regex!(r"(?m)^from \S+ ")
                    .replace_all(&imported, "")
                    .split(|c: char| !c.is_alphanumeric() && c != '_')
                    .any(|it| it == name)
            };
            words(line).last().is_some_and(|name| !is_bound(name))
        };
        let imports: BTreeSet<_> =
            case.imports.iter().map(String::as_str).chain(runner).filter(is_new).collect();
        let imports: String = imports.into_iter().flat_map(|line| [line, "\n"]).collect();
        let test =
            if source.last().is_some_and(|it| *it != b'\n') { format!("\n{test}") } else { test };
        let [imports, test] = [imports, test].map(|it| edit::in_line_endings_of(&source, &it));
        let after = [head, imports.as_bytes(), rest, test.as_bytes()].concat();
        Change { path: self.test_file.clone(), before, after: Some(after) }
    }
}

impl Guide<'_> {
    /// Finds what the passing `tests` leave out of the file at `path`.
    pub async fn survey<'a>(
        &self,
        path: &Path,
        tests: &'a Baseline,
    ) -> Result<Covering<'a>, Problem> {
        let python = regex!(r"^(.*?)(?:(python[0-9.]*) -m (?:pytest|unittest)|pytest)\b")
            .captures(&tests.command);
        let python =
            python.filter(|_| path.extension().is_some_and(|it| it == "py")).ok_or_else(|| {
                Problem::usage(
                    "cover works only on Python files so far, with pytest or unittest",
                    "name a .py file, and give the command with --test",
                )
            })?;
        let source =
            self.source_after(&[], path).filter(|it| self.may_cut_up(path, &edit::decode(it)));
        let source = source.ok_or_else(|| {
            Problem::usage(
                format!("{} cannot be read, or holds a secret", path.display()),
                "name another file",
            )
        })?;
        let coverage = traced(self, tests, &tests.run.report, &[], &[path.to_owned()], &[]).await?;
        let mut covering = Covering {
            tests,
            file: Unit::new(path, source, None),
            python: format!("{}{}", &python[1], python.get(2).map_or("python3", |it| it.as_str())),
            test_file: test_file(path, self.ticket.toolkit().blocking(source_paths).await),
            covered: coverage.lines.into_iter().map(|(_, line)| line).collect(),
            statements: 0,
            missing: Vec::new(),
        };
        let Survey { all, missing, .. } = self.run_examples(&covering, &[]).await?;
        (covering.statements, covering.missing) = (all, missing);
        Ok(covering)
    }

    /// Adds tests of one `function` for as long as they cover more, and says how many.
    pub async fn cover(
        &self,
        covering: &mut Covering<'_>,
        function: &Symbol,
    ) -> Result<usize, Problem> {
        let (mut added, mut idle) = (0, 0);
        while idle < PATIENCE
            && self.deadline.is_none_or(|deadline| std::time::Instant::now() < deadline)
        {
            let (missing, lines) = (covering.missing_in(function), covering.file.lines());
            let Some(aim) =
                (idle * missing.len() / PATIENCE).checked_rem(missing.len()).map(|at| missing[at])
            else {
                break;
            };
            let slots = [
                ("path", &*covering.file.path.to_string_lossy()),
                ("code", &covering.shown(function, aim)),
                ("line", lines[aim - 1].trim()),
                ("name", &function.name),
            ];
            let opening = match function.name.rsplit_once('.') {
                Some((class, _)) => format!("subject = {class}("),
                None => format!("{}(", function.name),
            };
            let bytes = EXAMPLE_BYTES * if function.name.contains('.') { 2 } else { 1 };
            let wanted = Wanted {
                opening: &opening,
                closing: None,
                count: EXAMPLES,
                bytes,
                temperature: 0.9,
                may_be_cut: true,
                avoid: Some("#"),
            };
            let examples =
                self.blocks(&covering.file.path, &PROMPTS.fill("examples", &slots), wanted).await?;
            self.ticket.events().decision(format!("examples:\n{}", examples.join("\n--\n")));
            idle += 1;
            for case in self.run_examples(covering, &examples).await?.tests {
                if self.keep_case(covering, function, &case).await? {
                    covering.missing.retain(|line| !case.lines.contains(line));
                    covering.covered.extend(case.lines);
                    (added, idle) = (added + 1, 0);
                }
            }
        }
        Ok(added)
    }

    async fn run_examples(
        &self,
        covering: &Covering<'_>,
        examples: &[String],
    ) -> Result<Survey, Problem> {
        let order = json!({ "path": covering.file.path, "covered": covering.covered, "examples": examples });
        let line = format!(
            "{} -c {} <<'ORDER'\n{order}\nORDER",
            covering.python,
            shell_words::quote(RUNNER)
        );
        let run = self
            .ticket
            .tester(&covering.tests.command)
            .with_command(line)
            .try_within(RUNNER_LIMIT)
            .await?;
        let answer = run
            .output
            .lines()
            .find_map(|line| serde_json::from_str(line.strip_prefix("smidge-examples ")?).ok());
        answer.ok_or_else(|| {
            let cause = format!(
                "{} cannot be imported: {}",
                covering.file.path.display(),
                clip_end(run.output.trim(), 300)
            );
            Problem::task(
                cause,
                "install the project, or give --test the command that sets its path",
            )
        })
    }

    /// Each run has another seed for Python's hashes, which the example's own runs did not.
    async fn keep_case(
        &self,
        covering: &Covering<'_>,
        function: &Symbol,
        case: &Case,
    ) -> Result<bool, Problem> {
        let before = self.ticket.workspace().read_if_present(&covering.test_file).ok().flatten();
        let (change, tests) = (covering.with_test(before, function, case), covering.tests);
        let command =
            tests.command_for(&NewTest::all_in(&change)).unwrap_or_else(|| tests.command.clone());
        let changes = vec![change];
        let tester =
            self.ticket.tester(&tests.command).with_command(command).with_changes(&changes);
        for _ in 0..2 {
            if !tester.try_within(limit_after(tests.run.elapsed) * 2).await?.passed() {
                return Ok(false);
            }
        }
        let done = Finding::Done { summary: String::new(), test: None };
        Ok(matches!(self.keep("edit", changes, done).await?, Finding::Done { .. }))
    }
}

/// The file with the tests of `module`, or a new one among the other tests.
fn test_file(module: &Path, mut paths: Vec<PathBuf>) -> PathBuf {
    let named =
        if module.ends_with("__init__.py") { module.parent().unwrap_or(module) } else { module };
    let stem = named.file_stem().unwrap_or_default().to_string_lossy();
    let names = [format!("test_{}.py", stem.trim_start_matches('_')), format!("{stem}_test.py")];
    paths.retain(|path| is_test_path(path) && path.extension().is_some_and(|it| it == "py"));
    paths.sort_by_key(|path| path.iter().count());
    let known = paths.iter().find(|path| names.iter().any(|name| path.ends_with(name)));
    let beside =
        paths.iter().find(|path| !path.ends_with("conftest.py")).map_or(module, PathBuf::as_path);
    known.cloned().unwrap_or_else(|| beside.with_file_name(&names[0]))
}
