//! Writes tests for the statements of a file that no test runs. The model proposes calls, and
//! running them gives the values to expect.

mod attempts;
mod subject;
mod writing;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex::regex;
use serde::Deserialize;
use serde_json::json;
use smidge_code::new_test::{NewTest, TestSite};
use smidge_code::{Statement, Symbol, is_test_path, source_paths};
use smidge_protocol::Problem;
use smidge_tools::clip_end;
use smidge_verify::{Baseline, limit_after};
use smidge_workspace::{Change, edit};

use self::attempts::{Attempt, attempts, variations};
pub use self::subject::Covering;
use self::writing::{is_module, with_test};
use super::Wanted;
use crate::search::traced;
use crate::unit::Unit;
use crate::{Finding, Guide, PROMPTS};

/// After this, a driver starts no more attempts.
const DRIVER_TIME: Duration = Duration::from_secs(10);
const EXAMPLES: usize = 6;
const EXAMPLE_BYTES: usize = 30;
/// A function is left once so many requests in a row have covered nothing.
const PATIENCE: usize = 2;
const MAX_VALUE_BYTES: usize = 200;
/// Of the attempts that run the same new statements, so many are checked further.
const MAX_ALIKE: usize = 2;
const MAX_CHECKED: usize = 12;
const MAX_FAULTS: usize = 3;

/// What differs from language to language, beside the [styles](writing) of tests.
pub(crate) struct Driver {
    /// A program that runs [`Attempt`]s and prints [`Outcomes`].
    script: &'static str,
    /// The interpreter's option that takes it.
    option: &'static str,
    /// How an example of a method begins, before the name of the class.
    construction: &'static str,
    plain_values: &'static [&'static str],
    /// About as many as it runs in two seconds.
    variations: usize,
}

static PYTHON: Driver = Driver {
    script: include_str!("driver.py"),
    option: "-c",
    construction: "subject = ",
    plain_values: &["None", "''", "0", "-1", "1000", "0.5", "[]", "{}"],
    variations: 200,
};
static NODE: Driver = Driver {
    script: include_str!("driver.cjs"),
    option: "-e",
    construction: "const subject = new ",
    plain_values: &["null", "undefined", "''", "0", "-1", "[]", "{}"],
    variations: 40,
};

#[derive(Deserialize)]
struct Outcomes {
    names: HashMap<String, String>,
    /// `None` for one that crashed, hung or gave what no test can state.
    outcomes: Vec<Option<Outcome>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Outcome {
    imports: Vec<String>,
    /// The imports that go into the test itself.
    setup: Vec<String>,
    /// The attempt's, within whatever makes its value a literal.
    call: String,
    value: String,
    raises: String,
    lines: BTreeSet<usize>,
}

impl Outcome {
    fn runs(&self, statement: &Statement) -> bool {
        self.lines.range(statement.head.clone()).next().is_some()
    }

    fn agrees_with(&self, other: &Option<Self>) -> bool {
        other.as_ref().is_some_and(|it| (&it.value, &it.raises) == (&self.value, &self.raises))
    }
}

struct Case {
    steps: Vec<String>,
    outcome: Outcome,
}

impl Guide<'_> {
    /// Finds what the passing `tests` leave out of the file at `path`.
    pub async fn survey<'a>(
        &self,
        path: &Path,
        tests: &'a Baseline,
    ) -> Result<Covering<'a>, Problem> {
        let (driver, program, test_file) = self.means(path, &tests.command).await.ok_or_else(|| {
            Problem::usage(
                "cover works on Python with pytest or unittest, and on JavaScript that has tests",
                "name a .py or .js file, and give the command with --test",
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
        let covered =
            traced(self, tests, &tests.run.report, &[], &[path.to_owned()], &[]).await?.lines;
        // Node tells of all files that it runs as they are, and a runner that transforms them leaves none.
        if std::ptr::eq(driver, &NODE) && covered.iter().all(|(path, _)| is_test_path(path)) {
            return Err(Problem::usage(
                format!("`{}` does not show which lines it runs", tests.command),
                "give --test a command that runs mocha, tape or `node --test` with nothing that transforms the code",
            ));
        }
        let file = Unit::new(path, source, None);
        let language = file.language.expect("a file with a driver has a language");
        let mut missing = language.statements(&file.source);
        let (statements, symbols) = (missing.len(), language.symbols(&file.source));
        missing
            .retain(|it| !it.head.clone().any(|line| covered.contains(&(path.to_owned(), line))));
        let mut covering = Covering {
            tests,
            file,
            symbols,
            driver,
            program,
            test_file,
            names: HashMap::new(),
            statements,
            missing,
        };
        covering.names = self.drive(&covering, &[]).await?.names;
        Ok(covering)
    }

    /// For the file at `path`: its driver, the interpreter, and the file for its tests.
    async fn means(
        &self,
        path: &Path,
        command: &str,
    ) -> Option<(&'static Driver, String, PathBuf)> {
        let (toolkit, subject) = (self.ticket.toolkit(), path.to_owned());
        match path.extension()?.to_str()? {
            "py" => {
                let found = regex!(r"^(.*?)(?:(python[0-9.]*) -m (?:pytest|unittest)|pytest)\b")
                    .captures(command)?;
                let python =
                    format!("{}{}", &found[1], found.get(2).map_or("python3", |it| it.as_str()));
                Some((&PYTHON, python, python_tests(path, toolkit.blocking(source_paths).await)))
            }
            "js" | "cjs" | "mjs" => {
                let site =
                    toolkit.blocking(move |files| TestSite::find(files, &subject, None)).await?;
                // A command that names its files would not run another.
                let mut named: Vec<_> = command.split(' ').map(PathBuf::from).collect();
                named.retain(|it| {
                    is_test_path(it) && self.ticket.workspace().root().join(it).is_file()
                });
                let other = named.first().filter(|_| !named.contains(&site.path));
                Some((&NODE, "node".into(), other.cloned().unwrap_or(site.path)))
            }
            _ => None,
        }
    }

    /// Adds tests of one `function` for as long as they cover more, and says how many.
    pub async fn cover(
        &self,
        covering: &mut Covering<'_>,
        function: &Symbol,
    ) -> Result<usize, Problem> {
        let (mut added, mut idle) = (0, 0);
        while idle < PATIENCE && !self.is_late() {
            let missing = covering.missing_in(function);
            let Some(&aim) = missing.get(idle * missing.len() / PATIENCE) else { break };
            let proposed = self.propose(covering, function, aim).await?;
            let cases = self.proved(covering, &proposed).await?;
            // One run serves for all, unless one of them fails.
            let mut groups = vec![&cases[..]];
            idle += 1;
            while let Some(group) = groups.pop().filter(|it| !it.is_empty()) {
                if self.keep_cases(covering, function, group).await? {
                    covering.missing.retain(|it| !group.iter().any(|case| case.outcome.runs(it)));
                    (added, idle) = (added + group.len(), 0);
                } else if group.len() > 1 {
                    groups.extend(group.chunks(1));
                }
            }
        }
        Ok(added)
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
            Some((class, _)) => format!("{}{class}(", driver.construction),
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

    async fn drive(
        &self,
        covering: &Covering<'_>,
        attempts: &[Attempt],
    ) -> Result<Outcomes, Problem> {
        let Covering { file, driver, program, test_file, tests, .. } = covering;
        let written = self.ticket.workspace().read(test_file).unwrap_or_default();
        let order = json!({
            "path": file.path,
            "tests": test_file,
            "tests_are_module": is_module(test_file, &edit::decode(&written)),
            "seconds": DRIVER_TIME.as_secs(),
            "attempts": attempts,
        });
        let line = format!(
            "{program} {} {} <<'ORDER'\n{order}\nORDER",
            driver.option,
            shell_words::quote(driver.script)
        );
        let run = self
            .ticket
            .tester(&tests.command)
            .with_command(line)
            .try_within(DRIVER_TIME * 4)
            .await?;
        let told = run.output.lines().find_map(|line| line.strip_prefix("smidge-outcomes "));
        match told.and_then(|it| serde_json::from_str(it).ok()) {
            Some(outcomes) => Ok(outcomes),
            // An example may bring the whole driver down, which costs only this round.
            None if !attempts.is_empty() => {
                Ok(Outcomes { names: HashMap::new(), outcomes: Vec::new() })
            }
            None => Err(Problem::task(
                format!(
                    "{} cannot be imported: {}",
                    file.path.display(),
                    clip_end(run.output.trim(), 300)
                ),
                "install the project, or give --test the command that sets its path",
            )),
        }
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
        let add = |source: Vec<u8>, case| with_test(path, &source, &tests.command, &name, case);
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

/// The file with the tests of `module`, or a new one among the other tests.
fn python_tests(module: &Path, mut paths: Vec<PathBuf>) -> PathBuf {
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
