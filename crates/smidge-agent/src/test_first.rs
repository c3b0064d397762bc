//! A bug report or a feature with no failing test yet: the model's own test comes first.

use std::path::Path;

use smidge_code::new_test::{NewTest, with_only_its_tests};
use smidge_code::{is_test_path, usual_test_command};
use smidge_guided::{Finding, Intent, calls_for_test};
use smidge_protocol::{Outcome, Problem, Stop};
use smidge_tools::{Baseline, FailingTest, Flaw, TestRun, alters_tests, problem};
use smidge_workspace::Change;

use crate::baseline::cause_and_remedy;
use crate::result::Shortfall;
use crate::route::{self, Chosen};
use crate::run::{Ending, Run};
use crate::{PROMPTS, suite};

#[derive(Default)]
pub(crate) struct TestFirst {
    /// The suite's command and the whole task, once the request is known to call for a test.
    wanted: Option<(String, String)>,
    /// How the suite ran before anything changed.
    suite: Option<Baseline>,
    written: Option<Written>,
    /// The new tests that were last tried in the tool loop.
    tried: Vec<String>,
    was_reminded: bool,
    /// The user's own test command failed before, and still does beside the new test's fix.
    old_failures: Vec<String>,
}

struct Written {
    failing: FailingTest,
    /// The test's file when it was seen to fail.
    file: Option<Vec<u8>>,
    /// The task's baseline before the test, if smidge put the test there and so takes it out again.
    earlier: Option<Option<Baseline>>,
}

impl Run<'_> {
    /// The suite's command, if the request calls for a new test in a project that can run one.
    pub(crate) async fn own_test_command(
        &self,
        intent: Option<Intent>,
        baseline: Option<&Baseline>,
    ) -> Option<String> {
        let toolkit = self.bench.toolkit();
        match baseline {
            _ if !toolkit.settings().test_first || !calls_for_test(&self.request, intent) => None,
            Some(baseline) => {
                let is_about_them = route::is_about_failing_tests(&self.request);
                let has_no_check =
                    baseline.run.passed() || !is_about_them && baseline.fails_elsewhere();
                has_no_check.then(|| baseline.command.clone())
            }
            None => toolkit.blocking(usual_test_command).await,
        }
    }

    /// Begins an attempt at `task`. True if that is to start with a test.
    async fn wants_test(&mut self, task: &str, intent: Option<Intent>) -> bool {
        let command = self.own_test_command(intent, self.baseline.as_ref()).await;
        let command = command.filter(|_| !self.bench.is_planning());
        let suite = self.baseline.clone().filter(|_| command.is_some());
        let wanted = command.map(|command| (command, task.to_owned()));
        self.test_first = TestFirst { wanted, suite, ..TestFirst::default() };
        self.test_first.wanted.is_some()
    }

    /// For the tool loop: the command that would run a new test, if the request calls for one.
    pub(crate) async fn invite_test(&mut self) -> Option<String> {
        self.wants_test(&self.request.clone(), self.intent).await;
        self.test_first.wanted.as_ref().map(|(command, _)| command.clone())
    }

    /// The suite as it was before the request. `None`, from now on, if it cannot be run.
    async fn suite(&mut self) -> Result<Option<Baseline>, Problem> {
        let (bench, Some((command, task))) = (self.bench, self.test_first.wanted.clone()) else {
            return Ok(None);
        };
        if self.test_first.suite.is_none() && bench.may_run(&command).await {
            let tester = bench.tester(&command).await?;
            let run = bench
                .with_trial(bench.way_back(|_| true)?, async { Ok(tester.run(None).await) })
                .await?;
            let has_passes = |run: &TestRun| run.report.counts.is_some_and(|it| it.passed > 0);
            match run {
                Ok(run) if run.passed() || has_passes(&run) => {
                    let request = self.request.clone();
                    self.test_first.suite = Some(Baseline { request, task, command, run });
                }
                // smidge chose the command, so one that does not work is no error of the user's.
                run => {
                    let (cause, remedy) = match run {
                        Ok(run) => self.breakage(&run).await.map(cause_and_remedy),
                        Err(_) => None,
                    }
                    .unwrap_or(("none passes".into(), "name a command with --test".into()));
                    bench.events().notice(format!(
                        "going on without the tests of `{command}`, since {cause}; {remedy}"
                    ));
                }
            }
        }
        if self.test_first.suite.is_none() {
            self.test_first.wanted = None;
        }
        Ok(self.test_first.suite.clone())
    }

    /// In guided mode: a test, and then a fix for it. `None`, with no change, if there is no usable test.
    pub(crate) async fn test_then_fix(
        &mut self,
        chosen: &Chosen,
        task: &str,
        intent: Option<Intent>,
    ) -> Result<Option<Finding>, Problem> {
        if !self.wants_test(task, intent).await {
            return Ok(None);
        }
        let Some(suite) = self.suite().await? else { return Ok(None) };
        if let Err(refusal) = self.bench.permit_search(&suite.command).await {
            return Ok(Some(Finding::GaveUp(refusal.0)));
        }
        let Some(reproduction) = self.guide(chosen).write_test(&suite).await? else {
            self.bench.events().notice("the model wrote no test that fails for the right reason, so the work goes on without one");
            // The suite has been run, so it may as well guard the edit.
            self.baseline = self.baseline.take().or(Some(suite).filter(|it| it.run.passed()));
            self.test_first = TestFirst::default();
            return Ok(None);
        };
        if let refused @ Finding::GaveUp(_) = self.guide(chosen).keep_test(&reproduction).await? {
            return Ok(Some(refused));
        }
        let earlier = Some(self.baseline.clone());
        let baseline =
            self.adopt(&suite, reproduction.failing.clone(), earlier, Vec::new()).await?;
        let finding = self.first_guide(chosen).fix_for(&reproduction, &baseline, &suite).await?;
        Ok(Some(match finding {
            Finding::GaveUp(reason) => Finding::GaveUp(reason + &self.withdraw_test()?),
            Finding::Stuck(reason) => Finding::Stuck(reason + &self.withdraw_test()?),
            done => done,
        }))
    }

    /// Shows the test and makes it the task's check. `unfixed` takes any fix out of the files.
    async fn adopt(
        &mut self,
        suite: &Baseline,
        failing: FailingTest,
        earlier: Option<Option<Baseline>>,
        unfixed: Vec<Change>,
    ) -> Result<Baseline, Problem> {
        let bench = self.bench;
        bench.events().send(failing.event());
        let mut baseline = Baseline {
            command: failing.command.clone(),
            run: failing.run.clone(),
            ..suite.clone()
        };
        let file = bench.workspace().read_if_present(&failing.test.path).map_err(problem)?;
        self.test_first.written = Some(Written { failing, file, earlier });
        if suite.can_decide() && baseline.command != suite.command {
            let tester = bench.tester(&suite.command).await?;
            let run = bench.with_trial(unfixed, tester.run(None)).await?;
            // A test can fail alone and pass after the others.
            if !run.passed() {
                baseline = Baseline { run, ..suite.clone() };
            }
        }
        (self.baseline, self.last_test) = (Some(baseline.clone()), None);
        Ok(baseline)
    }

    /// Takes out a test that smidge put in and found no fix for, and says so.
    pub(crate) fn withdraw_test(&mut self) -> Result<String, Problem> {
        let back = self.bench.way_back(|_| true)?;
        let is_alone = |written: &mut Written| {
            written.earlier.is_some() && matches!(&back[..], [only] if only.before == written.file)
        };
        let Some(written) = self.test_first.written.take_if(is_alone) else {
            return Ok(String::new());
        };
        self.bench.apply(back).map_err(problem)?;
        self.baseline = written.earlier.flatten();
        self.test_first = TestFirst::default();
        let name = written.failing.test.symbol.name;
        Ok(format!(
            " The model's test, {name}, may itself be wrong, and was taken out again. The files are as they were."
        ))
    }

    /// In the tool loop: tries the tests that `changes` add, and says what the model should know.
    pub(crate) async fn review_tests(
        &mut self,
        changes: &[Change],
    ) -> Result<Option<String>, Problem> {
        if self.test_first.wanted.is_none() || self.test_first.written.is_some() {
            return Ok(None);
        }
        let tests: Vec<_> = changes.iter().flat_map(NewTest::all_in).collect();
        if tests.is_empty() {
            let has_code = changes.iter().any(|change| !is_test_path(&change.path));
            let reminds = has_code && !std::mem::replace(&mut self.test_first.was_reminded, true);
            return Ok(reminds.then(|| PROMPTS.fill("no_test_yet", &[])));
        }
        let of_tests = changes.iter().filter(|it| is_test_path(&it.path)).map(Change::diff);
        let state: Vec<_> = tests.iter().map(|test| test.code.clone()).chain(of_tests).collect();
        if std::mem::replace(&mut self.test_first.tried, state) == self.test_first.tried {
            return Ok(None);
        }
        let Some(suite) = self.suite().await? else { return Ok(None) };

        // The model may have begun on the fix, and its tests must fail without that.
        let mut unfixed = self.bench.way_back(|path| !is_test_path(path))?;
        for back in
            unfixed.iter_mut().filter(|back| tests.iter().any(|test| test.path == back.path))
        {
            back.after = with_only_its_tests(&back.reversed());
        }
        let moved = |path: &Path| {
            unfixed.iter().find(|back| back.path == path).map(|back| back.after.clone())
        };
        let as_tried = changes
            .iter()
            .map(|it| Change { after: moved(&it.path).unwrap_or(it.after.clone()), ..it.clone() });
        let tests: Vec<_> = as_tried.flat_map(|change| NewTest::all_in(&change)).collect();
        unfixed.retain(|back| back.before != back.after);

        Ok(Some(match self.bench.try_new_tests(&suite, &tests, unfixed.clone()).await? {
            Err(Flaw::Passes) => PROMPTS.fill("test_passes", &[]),
            Err(Flaw::Broken(why)) => PROMPTS.fill("test_broken", &[("failure", &why)]),
            Ok(failing) if self.bench.type_error_in(&failing, &[]).await?.is_some() => {
                return Ok(None);
            }
            Ok(failing) => {
                let remark = PROMPTS.fill("test_fails", &[("failure", &failing.failure)]);
                self.adopt(&suite, failing, None, unfixed).await?;
                remark
            }
        }))
    }

    /// Formats the changed files, unless the model has altered its test since that was seen to fail.
    pub(crate) async fn format_around_test(&mut self) -> Result<Option<Shortfall>, Problem> {
        let bench = self.bench;
        let read = |path: &Path| bench.workspace().read_if_present(path).map_err(problem);
        if let Some(Written { failing: FailingTest { test, .. }, file, .. }) =
            &self.test_first.written
        {
            let since =
                Change { path: test.path.clone(), before: file.clone(), after: read(&test.path)? };
            if alters_tests(&since) {
                return Ok(Some(Shortfall {
                    summary: "The model altered its test after that was seen to fail.".into(),
                    advice: PROMPTS.fill("test_altered", &[("diff", &bench.redact(&since.diff()))]),
                }));
            }
        }
        if bench.format_changes().await? {
            self.refresh_test()?;
        }
        Ok(None)
    }

    /// Takes the test's file as it is now, after smidge's own work on it.
    pub(crate) fn refresh_test(&mut self) -> Result<(), Problem> {
        if let Some(written) = &mut self.test_first.written {
            written.file = self
                .bench
                .workspace()
                .read_if_present(&written.failing.test.path)
                .map_err(problem)?;
        }
        Ok(())
    }

    /// Success means that the user's test command passes, even where the model's test decided the fix.
    pub(crate) async fn unless_old_failures_remain(
        &mut self,
        ending: Ending,
    ) -> Result<Ending, Problem> {
        let failed_before = self.test_first.suite.as_ref().filter(|suite| !suite.run.passed());
        let is_set_aside = self.users_test().is_some()
            && self.test_first.written.is_some()
            && ending.stop == Stop::Done;
        let Some(suite) = failed_before.filter(|_| is_set_aside) else { return Ok(ending) };
        let run = self.bench.tester(&suite.command).await?.run(None).await?;
        if run.passed() {
            self.test_first.suite = None;
            return Ok(ending);
        }
        self.test_first.old_failures.clone_from(&run.report.failing);
        self.last_test = Some(run);
        Ok(Ending::failed(Stop::GaveUp, format!("{}\n{}", ending.summary, suite::STILL_FAILS)))
    }

    /// Runs the suite, where it guards the work and is not what decides it.
    pub(crate) async fn judge_by_suite(&mut self) -> Result<Option<Shortfall>, Problem> {
        // A model that wrote no test has not had the suite run yet.
        if !self.bench.changes()?.is_empty() {
            self.suite().await?;
        }
        let decides = |suite: &&Baseline| {
            self.baseline.as_ref().is_some_and(|it| it.command == suite.command)
        };
        let Some(suite) = self.test_first.suite.as_ref().filter(|suite| !decides(suite)) else {
            return Ok(None);
        };
        let run = self.bench.tester(&suite.command).await?.run(None).await?;
        Ok((!suite.holds_in(&run)).then(|| Shortfall {
            summary: "Tests fail that did not before.".into(),
            advice: self.test_failure(suite, &run),
        }))
    }

    pub(crate) fn old_failures(&self) -> &[String] {
        &self.test_first.old_failures
    }

    /// Says in the result whose test it was.
    pub(crate) fn credit_test(&self, changes: &[Change], outcome: &mut Outcome) {
        let TestFirst { written, tried, suite, .. } = &self.test_first;
        let Some(Written { failing, .. }) = written else {
            if !tried.is_empty() && changes.iter().any(|change| !NewTest::all_in(change).is_empty())
            {
                outcome.summary +=
                    "\nThe model added a test, but it was not seen to fail for the right reason.";
            }
            return;
        };
        let mut location = failing.location();
        let mut now = changes.iter().flat_map(NewTest::all_in);
        let Some(test) =
            now.find(|it| it.path == failing.test.path && it.symbol.name == location.symbol)
        else {
            return;
        };
        location.line = test.symbol.line;
        outcome.summary += &format!(
            "\nThe model wrote the test, {location}, so check that it asks for what you meant."
        );
        if let Some(suite) = suite.as_ref().filter(|suite| outcome.success && !suite.run.passed()) {
            outcome.unrelated_failures.clone_from(&suite.run.report.failing);
            outcome.summary +=
                &format!("\n`{}` had other failures before, and has no new one.", suite.command);
        }
        outcome.written_test = Some(Box::new(location));
    }
}
