//! `smidge fix`: conflicts, then compile and type errors, failing tests and lint.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use smidge_code::project::{Checker, Diagnostic, new_diagnostics, own_fixes};
use smidge_code::{Language, source_paths};
use smidge_guided::{Finding, Lessons, Proof};
use smidge_protocol::{ItemKind, Problem, Stop};
use smidge_verify::Baseline;
use smidge_workspace::Change;

use super::NOT_TRIED;
use crate::run::{Ending, Run};

const UNTESTED: &str = "While the tests did not build, no test checked a change, so read the diff.";
const WITH_ANOTHER: &str = "went with another item";
const TIME_FOR_AN_ERROR: Duration = Duration::from_secs(45);
const TIME_FOR_A_TEST: Duration = Duration::from_secs(180);

/// What `fix` is to work on.
pub(super) struct Scope<'a> {
    paths: &'a [PathBuf],
    pub checks: Vec<(ItemKind, Checker)>,
    pub tests: Option<String>,
}

impl Scope<'_> {
    pub(super) fn holds(&self, path: &Path) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|it| path.starts_with(it))
    }

    fn has(&self, error: &Diagnostic) -> bool {
        !error.is_outside() && (error.line == 0 || self.holds(&error.path))
    }
}

impl Run<'_> {
    pub(super) async fn fix(
        &mut self,
        named: &[String],
        paths: &[PathBuf],
    ) -> Result<Ending, Problem> {
        let mut scope = Scope { paths, checks: Vec::new(), tests: self.test_command().await };
        scope.checks = self.checks(named, &scope).await;
        if !Box::pin(self.resolve_conflicts(&scope)).await? {
            return Ok(Ending::failed(
                Stop::GaveUp,
                "Resolve the rest, and run this again for the other checks.",
            ));
        }
        if scope.checks.is_empty() && scope.tests.is_none() && self.chores.items.is_empty() {
            return Err(Problem::usage(
                "this project has no check that smidge knows",
                "name one with --check or --test",
            ));
        }
        let mends_tests = named.is_empty() || self.task.test.is_some();
        for kind in [ItemKind::Type, ItemKind::Test, ItemKind::Lint] {
            for (_, checker) in scope.checks.iter().filter(|it| it.0 == kind) {
                Box::pin(self.mend_errors(kind, checker, &scope)).await?;
            }
            if let Some(command) =
                scope.tests.as_ref().filter(|_| kind == ItemKind::Test && mends_tests)
            {
                Box::pin(self.mend_tests(command)).await?;
            }
        }

        // A later fix may have upset an earlier check.
        self.ticket.format_changes().await?;
        let (mut green, mut red) = (Vec::new(), Vec::new());
        for (_, checker) in &scope.checks {
            let is_green = !self.errors_of(checker).await?.iter().any(|it| scope.has(it));
            if is_green { &mut green } else { &mut red }.push(short(&checker.line));
        }
        if let Some(command) = scope.tests.as_ref().filter(|_| mends_tests) {
            let is_green = self.standing_tests(command).await?.run.passed();
            if is_green { &mut green } else { &mut red }.push(short(command));
        }
        let lists = [("Green", green), ("Still red", red.clone())]
            .into_iter()
            .filter(|it| !it.1.is_empty());
        let mut told: Vec<_> =
            lists.map(|(state, names)| format!("{state}: `{}`.", names.join("`, `"))).collect();
        told.extend(
            (scope.tests.is_none() && !self.chores.items.is_empty())
                .then(|| "No test checked the changes.".into()),
        );
        Ok(Ending::failed(if red.is_empty() { Stop::Done } else { Stop::GaveUp }, told.join(" ")))
    }

    /// Those that the user has `named`, or else the project's own that the gate allows.
    async fn checks(&self, named: &[String], scope: &Scope<'_>) -> Vec<(ItemKind, Checker)> {
        let (ticket, root) = (self.ticket, self.ticket.workspace().root());
        if !named.is_empty() {
            return named
                .iter()
                .map(|line| (ItemKind::Lint, Checker { line: line.clone(), folder: root.into() }))
                .collect();
        }
        let (mut files, mut kinds) =
            (ticket.toolkit().blocking(source_paths).await, BTreeSet::new());
        files.retain(|path| {
            scope.holds(path)
                && kinds.insert((path.with_file_name(""), path.extension().map(ToOwned::to_owned)))
        });
        let types = ticket
            .checkers(files.iter().map(PathBuf::as_path))
            .into_iter()
            .map(|it| (ItemKind::Type, it));
        let linters =
            files.iter().filter_map(|file| Some((ItemKind::Lint, ticket.project().linter(file)?)));
        let mut checks = Vec::new();
        for check in types.chain(linters).collect::<Vec<_>>() {
            if !checks.contains(&check) && ticket.may_run(&check.1.line).await {
                checks.push(check);
            }
        }
        checks
    }

    async fn errors_of(&self, checker: &Checker) -> Result<Vec<Diagnostic>, Problem> {
        let errors = self.ticket.errors_with(checker, Vec::new()).await?;
        Ok(errors.unwrap_or_else(|| vec![Diagnostic::unplaced("it did not finish in time")]))
    }

    async fn mend_errors(
        &mut self,
        kind: ItemKind,
        checker: &Checker,
        scope: &Scope<'_>,
    ) -> Result<(), Problem> {
        let errors = self.errors_of(checker).await?;
        if !errors.iter().any(|it| scope.has(it)) {
            return Ok(());
        }
        if let [error @ Diagnostic { line: 0, .. }] = &errors[..] {
            let number = self.chores.add(
                kind,
                short(&checker.line),
                error.message.lines().last().unwrap_or_default(),
            );
            self.chores.settle(
                number,
                Instant::now(),
                Err("it fails, and prints no `path:line: message`".into()),
            );
            return Ok(());
        }
        let tests = match &scope.tests {
            Some(command) => Some(self.standing_tests(command).await?),
            None => None,
        };
        // Tests that do not build yet have nothing to say.
        let tests = tests.filter(|it| it.run.passed() || it.run.tests_run().is_some());
        if tests.is_none() && scope.tests.is_some() && !self.chores.standing.contains(UNTESTED) {
            self.chores.standing = format!("{} {UNTESTED}", self.chores.standing).trim().into();
        }
        let mut proof = Proof::new(checker, errors, tests.as_ref());
        self.ticket
            .permit_search(&checker.line)
            .await
            .map_err(|it| Problem::task(it, "allow it, and run this again"))?;
        self.take_own_fixes(kind, &mut proof, scope).await?;

        self.mend_each(kind, &mut proof, scope).await
    }

    async fn mend_each(
        &mut self,
        kind: ItemKind,
        proof: &mut Proof<'_>,
        scope: &Scope<'_>,
    ) -> Result<(), Problem> {
        let workspace = self.ticket.workspace();
        let read = |path: &Path| workspace.read(path).ok();
        let (mut lessons, mut queue, mut files) = (Lessons::default(), Vec::new(), BTreeMap::new());
        for error in proof.errors.iter().filter(|it| scope.has(it)) {
            files.entry(error.path.clone()).or_insert_with(|| read(&error.path));
            queue.push((self.add_error(kind, error), error.clone()));
        }
        // What is wrong with a definition or an import shows where it is used, too. So definitions go
        // first, and the rest from the end of each file.
        let defining: BTreeSet<_> = (files.iter())
            .filter_map(|(path, source)| {
                Some((path, Language::of(path)?.symbols(source.as_ref()?)))
            })
            .flat_map(|(path, symbols)| symbols.into_iter().map(move |it| (path, it.line)))
            .collect();
        queue.sort_by_key(|(_, it)| {
            (!defining.contains(&(&it.path, it.line)), it.path.clone(), Reverse(it.line))
        });
        let now = |first: &Diagnostic, proof: &Proof| {
            let (path, before) = (first.path.clone(), files[&first.path].clone());
            first.among(&proof.errors, &Change { after: read(&path), path, before }).cloned()
        };
        // What needs no model is quick, so none of it waits behind what does.
        let mut spent = BTreeMap::new();
        for (number, first) in &queue {
            let began = self.begin_item(*number);
            let Some(error) = now(first, proof) else {
                self.chores.settle(*number, began, Ok(WITH_ANOTHER.into()));
                continue;
            };
            let Some(chosen) = self.worker(0).await? else { break };
            match self.guide_for(&chosen, TIME_FOR_AN_ERROR).mend_by_rote(&error, proof).await? {
                Some(how) => self.chores.settle(*number, began, Ok(how.into())),
                None => drop(spent.insert(*number, began.elapsed())),
            }
        }
        for (number, first) in &queue {
            let Some(spent) = spent.get(number) else { continue };
            let (began, mut result) =
                (self.begin_item(*number) - *spent, Ok(WITH_ANOTHER.to_owned()));
            for turn in 0.. {
                let Some(error) = now(first, proof) else { break };
                let Some(chosen) = self.worker(turn).await? else { break };
                let guide = self.guide_for(&chosen, TIME_FOR_AN_ERROR);
                result = match guide.mend(&error, proof, &mut lessons).await? {
                    Ok(()) => Ok(format!("by {}", chosen.name())),
                    Err(why) => Err(format!("{}: {why}", chosen.name())),
                };
                if result.is_ok() {
                    break;
                }
            }
            self.chores.settle(*number, began, result);
        }
        for (number, first) in &queue {
            let item = &mut self.chores.items[*number];
            if !item.done && now(first, proof).is_none() {
                (item.done, item.remark) = (true, WITH_ANOTHER.into());
            }
        }
        Ok(())
    }

    fn add_error(&mut self, kind: ItemKind, error: &Diagnostic) -> usize {
        let message = if self.ticket.hides(&error.path) {
            "an error in a file that may not be shown"
        } else {
            &error.message
        };
        self.chores.add(kind, format!("{}:{}", error.path.display(), error.line), message)
    }

    /// Lets the tool mend what it can, and keeps that within the `scope` if the tests agree.
    async fn take_own_fixes(
        &mut self,
        kind: ItemKind,
        proof: &mut Proof<'_>,
        scope: &Scope<'_>,
    ) -> Result<(), Problem> {
        let (ticket, began, earlier) = (self.ticket, Instant::now(), self.ticket.changes()?);
        let Some(line) = own_fixes(proof.checker) else { return Ok(()) };
        if !ticket.may_run(&line).await {
            return Ok(());
        }
        // It fails for what it leaves.
        drop(ticket.run_line(&line).await);
        let mut kept = ticket.changes()?;
        kept.retain(|change| scope.holds(&change.path) && ticket.allows_trial(&change.path));
        ticket.take_back(&[kept, earlier.clone()].concat())?;
        if ticket.changes()? == earlier {
            return Ok(());
        }
        if let Some(tests) = proof.tests
            && !ticket.tester(&tests.command).run(None).await?.is_no_worse_than(&tests.run)
        {
            ticket.events().notice(format!(
                "the fixes of `{}` break a test, so they are taken back",
                short(&line)
            ));
            return ticket.take_back(&earlier);
        }
        let errors = self.errors_of(proof.checker).await?;
        for gone in new_diagnostics(&errors, std::mem::replace(&mut proof.errors, errors.clone())) {
            let number = self.add_error(kind, &gone);
            self.chores.settle(number, began, Ok("by the tool itself".into()));
        }
        Ok(())
    }

    async fn mend_tests(&mut self, command: &str) -> Result<(), Problem> {
        // A test with parameters is one item.
        let names = |tests: &Baseline| -> BTreeSet<String> {
            let named = tests
                .run
                .report
                .failing
                .iter()
                .filter_map(|it| it.split('[').next())
                .map(String::from);
            named
                .chain(
                    (!tests.run.passed() && tests.run.report.failing.is_empty())
                        .then(|| short(command)),
                )
                .collect()
        };
        let first = self.standing_tests(command).await?;
        let queue: Vec<_> = names(&first)
            .into_iter()
            .map(|name| (self.chores.add(ItemKind::Test, name.clone(), "fails"), name))
            .collect();
        for (number, name) in queue {
            let (began, mut result) = (self.begin_item(number), Err(NOT_TRIED.to_owned()));
            for turn in 0.. {
                let mut tests = self.standing_tests(command).await?;
                if !names(&tests).contains(&name) {
                    result = result.or(Ok(WITH_ANOTHER.into()));
                    break;
                }
                let Some(chosen) = self.worker(turn).await? else { break };
                tests.request = format!("Fix {name}");
                result = match self.guide_for(&chosen, TIME_FOR_A_TEST).fix(&mut tests).await? {
                    Some(Finding::Done { summary, .. }) => {
                        Ok(format!("by {}: {summary}", chosen.name()))
                    }
                    Some(Finding::GaveUp(why)) => Err(why),
                    _ => Err(format!("{} found no fix", chosen.name())),
                };
            }
            self.chores.settle(number, began, result);
        }
        Ok(())
    }
}

/// A command without its options.
fn short(line: &str) -> String {
    line.split(" --").next().unwrap_or(line).into()
}
