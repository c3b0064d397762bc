//! Writes tests for the statements of a file that no test runs. The model proposes calls, and
//! running them gives the values to expect.

mod attempts;
mod cargo;
mod drivers;
mod subject;
mod survey;
mod writing;

use std::collections::{BTreeSet, HashMap};

use smidge_code::Symbol;
use smidge_code::new_test::{NewTest, TestSite};
use smidge_protocol::Problem;
use smidge_tools::clip_end;
use smidge_verify::limit_after;
use smidge_workspace::Change;

use self::attempts::{Attempt, attempts, variations};
use self::drivers::Outcome;
pub use self::subject::Covering;
use self::writing::with_test;
use super::Wanted;
use crate::{Finding, Guide, PROMPTS};

const EXAMPLES: usize = 6;
const EXAMPLE_BYTES: usize = 30;
/// A function is left once so many requests in a row have covered nothing.
const PATIENCE: usize = 2;
const MAX_VALUE_BYTES: usize = 200;
/// Of the attempts that run the same new statements, so many are checked further.
const MAX_ALIKE: usize = 2;
const MAX_CHECKED: usize = 12;
const MAX_FAULTS: usize = 3;

struct Case {
    steps: Vec<String>,
    outcome: Outcome,
}

impl Guide<'_> {
    /// Asks once for tests of `function`, after `idle` requests in a row that gave none. Returns how many
    /// it has added, or `None` if it is no use asking.
    pub async fn cover(
        &self,
        covering: &mut Covering<'_>,
        function: &Symbol,
        idle: usize,
    ) -> Result<Option<usize>, Problem> {
        let missing = covering.missing_in(function);
        let Some(&aim) = missing.get(idle * missing.len() / PATIENCE) else { return Ok(None) };
        let proposed = self.propose(covering, function, aim).await?;
        let cases = self.proved(covering, &proposed).await?;
        // One run serves for all, unless one of them fails.
        let (mut groups, mut added) = (vec![&cases[..]], 0);
        while let Some(group) = groups.pop().filter(|it| !it.is_empty()) {
            if self.keep_cases(covering, function, group).await? {
                covering.missing.retain(|it| !group.iter().any(|case| case.outcome.runs(it)));
                added += group.len();
            } else if group.len() > 1 {
                groups.extend(group.chunks(1));
            }
        }
        Ok(Some(added))
    }

    /// The model's attempts to reach the line `aim`, and then variations of them.
    async fn propose(
        &self,
        covering: &Covering<'_>,
        function: &Symbol,
        aim: usize,
    ) -> Result<Vec<Attempt>, Problem> {
        let Covering { file, driver, .. } = covering;
        let Some(((entry, name), language)) = covering.entry(function).zip(file.language) else {
            return Ok(Vec::new());
        };
        let (lines, code) = (file.lines(), covering.shown(function, entry, aim));
        let slots = [
            ("path", &*file.path.to_string_lossy()),
            ("language", language.name),
            ("code", &code),
            ("line", lines[aim - 1].trim()),
            ("name", &name),
        ];
        let opening = match name.rsplit_once('.') {
            Some((class, _)) => [driver.construction.0, class, driver.construction.1].concat(),
            None => format!("{name}("),
        };
        let wanted = Wanted {
            opening: &opening,
            closing: None,
            count: EXAMPLES,
            bytes: if name.contains('.') { EXAMPLE_BYTES } else { 0 },
            temperature: 0.9,
            may_be_cut: true,
            avoid: Some(language.line_comment),
        };
        let examples = self.blocks(&file.path, &PROMPTS.fill("examples", &slots), wanted).await?;
        self.ticket.events().decision(format!("examples:\n{}", examples.join("\n--\n")));
        let mut all: Vec<_> = examples.iter().flat_map(|it| attempts(language, it)).collect();
        let options = covering.options(entry);
        let varied = all.iter().flat_map(|it| variations(it, &code, driver.plain_values, &options));
        let varied: Vec<_> = varied.collect();
        let stride = varied.len().div_ceil(driver.variations).max(1);
        all.extend(varied.into_iter().step_by(stride));
        Ok(all)
    }

    /// Those that run something new, give the same twice, and give something else if what is new is broken.
    async fn proved(
        &self,
        covering: &Covering<'_>,
        proposed: &[Attempt],
    ) -> Result<Vec<Case>, Problem> {
        let (mut alike, mut promising, mut checks) = (HashMap::new(), Vec::new(), Vec::new());
        for (attempt, outcome) in
            proposed.iter().zip(self.drive(covering, proposed).await?.outcomes)
        {
            let Some(outcome) = outcome.filter(|it| it.value.len() <= MAX_VALUE_BYTES) else {
                continue;
            };
            let new: Vec<_> = covering.missing.iter().filter(|it| outcome.runs(it)).collect();
            let values: &mut BTreeSet<_> =
                alike.entry(Vec::from_iter(new.iter().map(|it| it.bytes.start))).or_default();
            if !new.is_empty() && values.len() < MAX_ALIKE && values.insert(outcome.value.clone()) {
                promising.push((attempt, outcome, new));
            }
        }
        // Some may fail the checks, so each statement has more than one.
        promising.sort_by_key(|(_, _, new)| std::cmp::Reverse(new.len()));
        let mut chances = HashMap::new();
        promising.retain(|(_, _, new)| {
            let counts = new
                .iter()
                .map(|it| *chances.entry(it.bytes.start).and_modify(|it| *it += 1).or_insert(1));
            counts.min() <= Some(MAX_ALIKE)
        });
        promising.truncate(MAX_CHECKED);
        for (attempt, _, new) in &promising {
            let faults = new
                .iter()
                .rev()
                .take(MAX_FAULTS)
                .map(|it| Some((it.bytes.start, it.bytes.end, it.fault.clone())));
            checks.extend(
                [None]
                    .into_iter()
                    .chain(faults)
                    .map(|fault| Attempt { fault, ..(*attempt).clone() }),
            );
        }
        let (mut results, mut cases) =
            (self.drive(covering, &checks).await?.outcomes.into_iter(), Vec::<Case>::new());
        for (attempt, outcome, new) in promising {
            let is_steady = results.next().is_some_and(|again| outcome.agrees_with(&again));
            let noticed = results
                .by_ref()
                .take(new.len().min(MAX_FAULTS))
                .filter(|it| !outcome.agrees_with(it))
                .count();
            let adds = new.iter().any(|it| !cases.iter().any(|case| case.outcome.runs(it)));
            if is_steady && noticed > 0 && adds {
                cases.push(Case { steps: attempt.steps.clone(), outcome });
            }
        }
        Ok(cases)
    }

    /// Adds their tests, if the project's runner runs and passes them twice.
    async fn keep_cases(
        &self,
        covering: &Covering<'_>,
        function: &Symbol,
        cases: &[Case],
    ) -> Result<bool, Problem> {
        let Covering { test_file: path, tests, .. } = covering;
        let before = self.ticket.workspace().read_if_present(path).ok().flatten();
        let name = covering.entry(function).map(|(_, name)| name).unwrap_or_default();
        let workspace = self.ticket.workspace();
        let add = |source: Vec<u8>, case| match covering.file.fence_tag() {
            "rust" => TestSite::find(workspace, path, None)
                .and_then(|site| site.add(workspace, &source, &cargo::test(&name, case)))
                .and_then(|(change, _)| change.after)
                .unwrap_or(source),
            _ => with_test(path, &source, &tests.command, &name, case),
        };
        let after = Some(cases.iter().fold(before.clone().unwrap_or_default(), add));
        let changes = vec![Change { path: path.clone(), before, after }];
        let command = tests
            .command_for(&NewTest::all_in(&changes[0]))
            .unwrap_or_else(|| tests.command.clone());
        let without_them = if command == tests.command { tests.run.tests_run() } else { Some(0) };
        let tester =
            self.ticket.tester(&tests.command).with_command(command).with_changes(&changes);
        for _ in 0..2 {
            let run = tester.try_within(limit_after(tests.run.elapsed) * 2).await?;
            if !run.passed() || without_them.is_some() && run.tests_run() == without_them {
                self.ticket.events().decision(format!(
                    "the new tests fail, or do not run:\n{}",
                    clip_end(&run.output, 600)
                ));
                return Ok(false);
            }
        }
        let done = Finding::Done { summary: String::new(), test: None };
        Ok(matches!(self.keep("edit", changes, done).await?, Finding::Done { .. }))
    }
}
