//! Reads the output of test runners and compilers.
//!
//! No runner is detected. The output is cut into failures at any heading that one of them prints,
//! so a command that chains several runners reads like one.

mod breakage;
mod clues;
mod counts;
mod coverage;
mod excerpt;
mod focus;
mod frames;
mod lean;
mod patterns;
mod trace;

use std::borrow::Cow;
use std::collections::HashSet;

use regex::regex;

pub use breakage::{Breakage, breakage};
pub use counts::Counts;
pub use focus::{focused_command, widened_command};
pub use frames::Frame;
pub use lean::without_launcher;
use patterns::Patterns;
pub(crate) use trace::Executed;
pub use trace::{Coverage, Probe};

/// Longer lines are cut before they are matched.
const MAX_LINE_BYTES: usize = 2000;

#[derive(Debug, Clone, Default)]
pub struct TestReport {
    /// Summed over all suites. `None` if the runner prints none.
    pub counts: Option<Counts>,
    /// The names of the failing tests, as the runner writes them.
    pub failing: Vec<String>,
    /// The frames of each failure in turn, innermost first.
    pub frames: Vec<Frame>,
    pub(crate) failures: Vec<Failure>,
    pub(crate) executed: Vec<Executed>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Failure {
    /// Innermost first.
    pub(crate) frames: Vec<Frame>,
    /// What the runner says of it, without noise.
    pub(crate) message: Vec<String>,
}

/// Lines that name a failing test and begin its account.
static HEADINGS: Patterns = Patterns::new(&[
    r"^_+ (?:ERROR (?:at \w+ of|collecting) )?(?<name>.*[^_ ].*?) _+$", // pytest
    r"^(?:FAIL|ERROR): (?<name>\w+) \((?<scope>[\w.]+)\)",              // unittest
    r"^---- (?<name>.+) stdout ----$",                                  // cargo
    r"^ *--- FAIL: (?<name>\S+)",                                       // go
    r"^ *not ok \d+ (?:- )?(?<name>[^#]+)$",                            // TAP
    r"^ *✖ (?<name>.+) \([\d.]+ms\)$",                                  // node
    r"^  ● (?<name>.+)$",                                               // jest
    r"^ FAIL  (?:\|\S+\| )?(?<name>\S+ > .+)$",                         // vitest
    r"^(?:\[ERROR\] )?(?<name>[\w.$]+)(?:\((?<scope>[\w.$]+)\)|[(\[].*)?[ -]+Time elapsed.*<<< ", // Maven
    r"^\d+\) (?<name>\w+)(?:\[.*\])?\((?<scope>[\w.$]+)\)$", // JUnit 4
    r"^  JUnit \w+:(?<name>.+)$",                            // JUnit 5
    r"^(?<scope>[\w.]+) > (?<name>.+) FAILED$",              // Gradle
]);

/// Lines that only name a failing test.
static SUMMARIES: Patterns =
    Patterns::new(&[r"^(?:FAILED|ERROR|SUBFAILED\S.*?) (?<name>\S+\.py(?:::.+?)?)(?: - .*)?$"]);

/// Lines that begin a failure of no particular test, and are part of its account.
static ERRORS: Patterns = Patterns::new(&[
    r"^Traceback \(most recent call last\)",
    r"^thread '.*panicked at",
    r"^error(?:\[E\d+\])?: ",
    r"^panic: ",
    r"^\S+:\d+(?::\d+)?: (?:fatal )?error: ",
    r"^\S+(?:\(\d+,\d+\):|:\d+:\d+ -) error TS\d+",
    r"^\[ERROR\] \S+:\[\d+,\d+\] ",
]);

/// Lines after which the output is no longer about a failure.
static ENDINGS: Patterns = Patterns::new(&[
    r"^=+ (?:short test summary|warnings summary|slowest|PASSES|tests coverage)",
    r"^-+ Captured |^[-_]+ coverage: ",
    r"^Ran \d+ tests? in ",
    r"^(?:failures:$|test result: |running \d+ tests?$|warning(?:\[\w+\])?: )",
    r"^error: (?:aborting|could not compile|test failed|doctest failed|\d+ targets? failed)",
    r"^\S+:\d+:\d+: (?:warning|note): ",
    r"^(?:FAIL|PASS|ok)(?:\s|$)",
    r"^ *(?:--- (?:PASS|SKIP): |ok \d+ |# Subtest: |1\.\.\d+$|[✔▶ℹ﹣] )",
    r"^(?:Test Suites:| Test Files |  ● Console$)",
    r"^(?:\[\w+\] )?(?:Results ?:|Tests run: |FAILURES!!!|Test run finished|BUILD FAIL)",
]);

impl TestReport {
    pub fn parse(output: &str) -> Self {
        let output = without_colour(output);
        let output = unfolded(&output);
        let lines = lines(&output);
        let failures: Vec<_> = sections(&lines).into_iter().filter_map(Failure::read).collect();
        Self {
            counts: counts::read(&lines),
            failing: failing(&lines),
            frames: failures.iter().flat_map(|failure| failure.frames.clone()).collect(),
            failures,
            executed: Vec::new(),
        }
    }
}

impl Failure {
    fn read(lines: &[&str]) -> Option<Self> {
        let failure = Self { frames: frames::read(lines), message: excerpt::message(lines) };
        (!failure.frames.is_empty() || !failure.message.is_empty()).then_some(failure)
    }
}

pub fn without_colour(output: &str) -> Cow<'_, str> {
    if !output.contains('\x1b') {
        return output.into();
    }
    regex!(r"\x1b\[[0-9;?]*[a-zA-Z]").replace_all(output, "")
}

/// Puts on one line what two runners spread over several: mocha a test's title, which then reads
/// like jest's, and tape a value.
fn unfolded(output: &str) -> String {
    let title = regex!(r"(?mR)^  [0-9]+\) ((?:.+\r?\n {5,})*?.+):$");
    let (listing, failures) = output.split_at(output.find(" failing").unwrap_or(output.len()));
    let failures = title.replace_all(failures, |found: &regex::Captures| {
        format!("  ● {}", found[1].lines().map(str::trim).collect::<Vec<_>>().join(" › "))
    });
    let value = regex!(r"(?mR)^(    (?:expected|actual):) \|-\r?\n +");
    let output = format!("{listing}{failures}");
    // After the values, tape's stack begins with an error that only repeats the title.
    let repeated = regex!(
        r"(?mR)^(    actual: .*\r?\n(?:    at: .*\r?\n)?    stack: \|-\r?\n) +Error: .*\r?\n"
    );
    repeated.replace_all(&value.replace_all(&output, "$1 "), "$1").into_owned()
}

fn lines(output: &str) -> Vec<&str> {
    output.lines().map(|line| line[..line.floor_char_boundary(MAX_LINE_BYTES)].trim_end()).collect()
}

fn failing(lines: &[&str]) -> Vec<String> {
    let names = |patterns: &Patterns| -> Vec<String> {
        let mut seen = suites(lines);
        (lines.iter().filter(|line| !ENDINGS.is_match(line)))
            .filter_map(|line| patterns.captures(line).filter(|_| !ENDINGS.is_match(line)))
            .map(|found| match (found.name("scope").map(|it| it.as_str()), &found["name"]) {
                (Some(scope), name) if scope.ends_with(&format!(".{name}")) => scope.to_owned(),
                (Some(scope), name) => format!("{scope}.{name}"),
                (None, name) => name.trim().to_owned(),
            })
            .filter(|name| seen.insert(name.clone()))
            .collect()
    };
    // pytest's summary has the same tests as its headings, and their files too.
    Some(names(&SUMMARIES)).filter(|names| !names.is_empty()).unwrap_or_else(|| names(&HEADINGS))
}

/// node reports a suite as it does a test: after its opening line, or in TAP after its plan.
fn suites(lines: &[&str]) -> HashSet<String> {
    let opened = lines.iter().filter_map(|line| line.trim_start().strip_prefix("▶ "));
    let planned = lines.windows(2).filter(|pair| pair[0].trim_start().starts_with("1.."));
    let closed = planned.filter_map(|pair| Some(pair[1].split_once(" - ")?.1));
    opened.chain(closed).map(str::to_owned).collect()
}

/// The lines of each failure. Output in which none is announced is one failure as a whole.
fn sections<'a>(lines: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    let mut sections = Vec::new();
    let mut open = None;
    // Whether the open section has a heading, and so takes in the errors that follow.
    let mut is_headed = false;
    // `go test -v` prints a test's messages first, and its verdict after them.
    let mut running = None;
    for (at, line) in lines.iter().enumerate() {
        let (start, headed) = if line.starts_with("=== RUN ") {
            running = Some(at + 1);
            (None, false)
        } else if ENDINGS.is_match(line) {
            running = None;
            (None, false)
        } else if HEADINGS.is_match(line) {
            sections.extend(running.take().map(|start| &lines[start..at]));
            (Some(at + 1), true)
        } else if !is_headed && ERRORS.is_match(line) {
            (Some(at), false)
        } else {
            continue;
        };
        sections.extend(open.map(|start| &lines[start..at]));
        (open, is_headed) = (start, headed);
    }
    sections.extend(open.map(|start| &lines[start..]));
    if sections.is_empty() {
        sections.push(lines);
    }
    sections
}

#[test]
fn the_banner_of_a_coverage_report_is_no_test() {
    let output = "==== tests coverage ====\n____ coverage: platform linux, python 3.11.7 ____\n2 passed in 0.02s";
    assert!(TestReport::parse(output).failing.is_empty());
}
