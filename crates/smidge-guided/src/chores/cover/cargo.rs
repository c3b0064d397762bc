//! Coverage of Rust without LLVM's tools: a private copy of the file reports each statement that
//! runs, and each attempt is compiled into it as a test.

use std::collections::{BTreeMap, BTreeSet};

use regex::regex;
use smidge_code::Statement;
use smidge_protocol::Problem;
use smidge_verify::Baseline;
use smidge_workspace::{Change, edit};

use super::attempts::Attempt;
use super::drivers::{DRIVER_TIME, Outcome, Outcomes};
use super::{Case, Covering};
use crate::Guide;
use crate::chores::indented;
use crate::unit::Unit;

/// Errors of names, of types and of borrows each wait until those before them are gone.
const MAX_COMPILATIONS: usize = 4;

/// `smidge_at!` reports its line once a thread, and says whether the thread's name asks for a fault there.
/// Writing to the stream itself gets past the capture of a test's output.
const PROBES: &str = r#"
#[doc(hidden)] #[macro_export] macro_rules! smidge_tell { ($what:expr) => {{
    extern crate std;
    let line = std::format!("\nsmidge {} {}\n", std::thread::current().name().and_then(|it| it.rsplit("smidge_attempt").next().filter(|end| end.len() < it.len())).unwrap_or("_"), $what);
    let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
}} }
#[doc(hidden)] #[macro_export] macro_rules! smidge_at { ($line:expr, $byte:expr) => {{
    extern crate std;
    std::thread_local!(static IS_BROKEN: bool = {
        $crate::smidge_tell!(concat!("ran ", $line));
        std::thread::current().name().map_or(false, |it| it.ends_with(concat!("_fault_", $byte)))
    });
    IS_BROKEN.try_with(|it| *it).unwrap_or(false)
}} }
"#;

/// `source` with a probe at each of the `statements`, on the same lines as before.
fn probed(source: &[u8], statements: &[Statement]) -> String {
    let mut insertions = Vec::new();
    for Statement { head, bytes, fault } in statements {
        let probe = format!("crate::smidge_at!({}, {})", head.start(), bytes.start);
        let (open, close) = match source[bytes.end - 1] {
            _ if fault.starts_with('(') => (format!("{probe} != ("), ")"),
            b';' => (format!("if {probe} {{ {fault} }} "), ""),
            _ => (format!("{{ if {probe} {{ {fault} }} "), " }"),
        };
        insertions
            .extend([(bytes.start, 1, open), (bytes.end, -(bytes.start as i64), close.into())]);
    }
    insertions.sort();
    let (mut text, mut copied) = (String::from("#![allow(warnings, unused)] "), 0);
    for (at, _, insertion) in insertions.into_iter().chain([(source.len(), 0, PROBES.into())]) {
        text = text + &edit::decode(&source[copied..at]) + &insertion;
        copied = at;
    }
    text
}

fn steps(steps: &[String]) -> String {
    steps.iter().map(|it| format!("{it};\n")).collect()
}

/// The test that pins what `function` does in this `case`.
pub(super) fn test(function: &str, case: &Case) -> String {
    let Outcome { call, value, .. } = &case.outcome;
    let check = match &**value {
        "true" => format!("assert!({call});"),
        "false" => format!("assert!(!{call});"),
        _ if regex!(r#"^(-?[0-9]+|".*")$"#).is_match(value) => {
            format!("assert_eq!({call}, {value});")
        }
        _ => format!("assert_eq!(format!(\"{{:?}}\", {call}), {value:?});"),
    };
    let name = regex!(r"\W+").replace_all(function, "_").to_lowercase();
    let body = indented(&(steps(&case.steps) + &check), "    ");
    format!("#[test]\nfn {name}_example() {{\n{body}\n}}\n")
}

impl Guide<'_> {
    /// The output of `command`, less repeated lines, while the file holds `text`.
    async fn with_probes(
        &self,
        tests: &Baseline,
        file: &Unit,
        command: &str,
        text: String,
    ) -> Result<String, Problem> {
        let path = file.path.clone();
        let before = self.ticket.workspace().read(&path).ok();
        let changes = [Change { path, before, after: Some(text.into()) }];
        let line = format!("({command}) 2>&1 | awk '!seen[$0]++ {{ print; fflush() }}'");
        let tester = self.ticket.tester(&tests.command).with_command(line).with_changes(&changes);
        Ok(tester.try_within(DRIVER_TIME * 3 + tests.run.elapsed * 2).await?.output)
    }

    pub(super) async fn lines_run_by_cargo(
        &self,
        tests: &Baseline,
        file: &Unit,
    ) -> Result<Option<BTreeSet<usize>>, Problem> {
        let statements = file.language.map(|it| it.statements(&file.source)).unwrap_or_default();
        let command = format!("{} && echo smidge passed", tests.command);
        let output =
            self.with_probes(tests, file, &command, probed(&file.source, &statements)).await?;
        let lines = regex!(r"(?m)^smidge _ ran ([0-9]+)$").captures_iter(&output);
        Ok(output
            .contains("smidge passed")
            .then(|| lines.filter_map(|it| it[1].parse().ok()).collect()))
    }

    pub(super) async fn drive_with_cargo(
        &self,
        covering: &Covering<'_>,
        attempts: &[Attempt],
    ) -> Result<Outcomes, Problem> {
        let Covering { file, symbols, missing, program, .. } = covering;
        let name =
            |it: &smidge_code::Symbol| it.name.split('.').next().unwrap_or_default().to_owned();
        let names = symbols.iter().map(|it| (name(it), name(it))).collect();
        let as_test = |(number, attempt): (usize, &Attempt)| {
            let fault =
                attempt.fault.as_ref().map(|it| format!("_fault_{}", it.0)).unwrap_or_default();
            let (steps, call) =
                (steps(&attempt.steps).replace('\n', " "), attempt.call.replace('\n', " "));
            let test = format!(
                "#[test] fn smidge_attempt{number}{fault}() {{ {steps} crate::smidge_tell!(format!(\"gave {{:?}}\", {call})); }}\n"
            );
            file.language?
                .syntax_error(format!("{test} fn f() {{ {call}; }}").as_bytes())
                .is_none()
                .then_some(test)
        };
        let mut tests: Vec<_> = attempts.iter().enumerate().filter_map(as_test).collect();
        let head = probed(&file.source, missing) + "#[cfg(test)] mod smidge { use super::*;\n";
        // With one thread, tests would not each get their own.
        let command =
            format!("{program} --message-format short smidge_attempt -- --test-threads=2");
        let mut output = String::new();
        for _ in 0..MAX_COMPILATIONS {
            if tests.is_empty() {
                break;
            }
            output = self
                .with_probes(
                    covering.tests,
                    file,
                    &command,
                    format!("{head}{}}}\n", tests.concat()),
                )
                .await?;
            let errors = regex!(r"(?m)\.rs:([0-9]+):[0-9]+: error").captures_iter(&output);
            let wrong: BTreeSet<usize> = errors.filter_map(|it| it[1].parse().ok()).collect();
            let (count, mut lines) = (tests.len(), head.lines().count() + 1..);
            tests.retain(|_| lines.next().is_some_and(|it| !wrong.contains(&it)));
            if tests.len() == count {
                break;
            }
        }
        let mut told = BTreeMap::<usize, Outcome>::new();
        let reports = regex!(r"(?m)^smidge ([0-9]+)\w* (ran|gave) (.*)$").captures_iter(&output);
        for (_, [number, kind, what]) in reports.map(|it| it.extract()) {
            let outcome = told.entry(number.parse().unwrap_or(usize::MAX)).or_default();
            match kind {
                "ran" => outcome.lines.extend(what.parse::<usize>()),
                _ => outcome.value = what.into(),
            }
        }
        let outcomes = attempts.iter().enumerate().map(|(number, attempt)| {
            let outcome = told.remove(&number).filter(|it| !matches!(&*it.value, "" | "()"))?;
            Some(Outcome { call: attempt.call.clone(), ..outcome })
        });
        Ok(Outcomes { names, outcomes: outcomes.collect() })
    }
}
