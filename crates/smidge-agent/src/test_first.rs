//! A bug report or a feature with no failing test yet: the model's own test comes first.

use std::path::Path;

use smidge_code::new_test::{NewTest, with_only_its_tests};
use smidge_code::{is_test_path, usual_test_command};
use smidge_guided::Finding;
use smidge_protocol::Problem;
use smidge_tools::{FailingTest, Flaw, Intent, problem};
use smidge_verify::Baseline;
use smidge_workspace::Change;

use crate::PROMPTS;
use crate::run::{Chosen, Run, TestFirst, Written};

impl Run<'_> {
    /// The suite's command, if the request calls for a new test in a project that can run one.
    pub(crate) async fn own_test_command(&self, baseline: Option<&Baseline>) -> Option<String> {
        let toolkit = self.ticket.toolkit();
        let is_about_behaviour = matches!(self.ticket.intent(), Intent::Bug | Intent::Feature);
        match baseline {
            _ if !toolkit.settings().test_first || !is_about_behaviour => None,
            Some(baseline) => (baseline.run.passed() || baseline.fails_elsewhere())
                .then(|| baseline.command.clone()),
            None => toolkit.blocking(usual_test_command).await,
        }
    }

    /// Begins an attempt at `task`. True if that is to start with a test.
    async fn wants_test(&mut self, task: &str) -> bool {
        let command = self.own_test_command(self.baseline.as_ref()).await;
        let command = command.filter(|_| !self.ticket.is_planning());
        let suite = self.baseline.clone().filter(|_| command.is_some());
        let wanted = command.map(|command| (command, task.to_owned()));
        self.test_first = TestFirst { wanted, suite, ..TestFirst::default() };
        self.test_first.wanted.is_some()
    }

    /// For the tool loop: the command that would run a new test, if the request calls for one.
    pub(crate) async fn invite_test(&mut self) -> Option<String> {
        self.wants_test(&self.request()).await;
        self.test_first.wanted.as_ref().map(|(command, _)| command.clone())
    }

    /// The suite as it was before the request. `None`, from now on, if it cannot be run.
    async fn suite(&mut self) -> Result<Option<Baseline>, Problem> {
        let (ticket, Some((command, task))) = (self.ticket, self.test_first.wanted.clone()) else {
            return Ok(None);
        };
        if self.test_first.suite.is_none() && ticket.may_run(&command).await {
            self.test_first.suite = self.suite_as_it_was(&command, &task).await?;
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
    ) -> Result<Option<Finding>, Problem> {
        if !self.wants_test(task).await {
            return Ok(None);
        }
        let Some(suite) = self.suite().await? else { return Ok(None) };
        if let Err(refusal) = self.ticket.permit_search(&suite.command).await {
            return Ok(Some(Finding::GaveUp(refusal.0)));
        }
        let Some(reproduction) = self.guide(chosen).write_test(&suite).await? else {
            self.ticket.events().notice("the model wrote no test that fails for the right reason, so the work goes on without one");
            // The suite has been run, so it may as well guard the edit.
            self.baseline = self.baseline.take().or(Some(suite).filter(|it| it.run.passed()));
            self.test_first = TestFirst::default();
            return Ok(None);
        };
        if let refused @ Finding::GaveUp(_) = self.guide(chosen).keep_test(&reproduction).await? {
            return Ok(Some(refused));
        }
        let failing = reproduction.failing.clone();
        let file = self.ticket.workspace().read(&failing.test.path).map_err(problem)?;
        let baseline = self.adopt(&suite, failing, Some(file), Vec::new()).await?;
        let finding = self.first_guide(chosen).fix_for(&reproduction, &baseline, &suite).await?;
        Ok(Some(match finding {
            Finding::GaveUp(reason) => Finding::GaveUp(reason + &self.withdraw_test()?),
            // Where nothing says what new code should give, the test is as likely to be wrong as the code.
            Finding::Stuck(_) if self.ticket.intent() == Intent::Feature => {
                self.ticket.events().notice(self.withdraw_test()?.trim());
                self.baseline = self.baseline.take().or(Some(suite).filter(|it| it.run.passed()));
                return Ok(None);
            }
            Finding::Stuck(reason) => Finding::Stuck(reason + &self.withdraw_test()?),
            done => done,
        }))
    }

    /// Shows the test and makes it the task's check. `unfixed` takes any fix out of the files.
    async fn adopt(
        &mut self,
        suite: &Baseline,
        failing: FailingTest,
        file: Option<Vec<u8>>,
        unfixed: Vec<Change>,
    ) -> Result<Baseline, Problem> {
        let ticket = self.ticket;
        ticket.events().send(failing.event());
        let mut baseline = Baseline {
            command: failing.command.clone(),
            run: failing.run.clone(),
            ..suite.clone()
        };
        let earlier = self.baseline.take();
        self.test_first.written = Some(Written { failing, file, earlier });
        if suite.can_decide() && baseline.command != suite.command {
            let run = ticket.tester(&suite.command).with_changes(&unfixed).run(None).await?;
            // A test can fail alone and pass after the others.
            if !run.passed() {
                baseline = Baseline { run, ..suite.clone() };
            }
        }
        self.baseline = Some(baseline.clone());
        self.note_test(None);
        Ok(baseline)
    }

    /// Takes out a test that smidge put in and found no fix for, and says so.
    pub(crate) fn withdraw_test(&mut self) -> Result<String, Problem> {
        let back = self.ticket.way_back(|_| true)?;
        let is_alone = |written: &mut Written| {
            written.file.is_some() && matches!(&back[..], [only] if only.before == written.file)
        };
        let Some(written) = self.test_first.written.take_if(is_alone) else {
            return Ok(String::new());
        };
        self.ticket.take_back(&[])?;
        self.baseline = written.earlier;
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
        let tests: Vec<_> = changes.iter().flat_map(NewTest::all_in).collect();
        // The model may correct its test, which then has to be seen to fail again.
        let is_altered =
            |written: &mut Written| tests.iter().all(|it| it.code != written.failing.test.code);
        if let Some(written) = self.test_first.written.take_if(is_altered) {
            self.baseline = written.earlier;
            self.note_test(None);
        }
        if self.test_first.wanted.is_none() || self.test_first.written.is_some() {
            return Ok(None);
        }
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
        let mut unfixed = self.ticket.way_back(|path| !is_test_path(path))?;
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

        Ok(Some(match self.ticket.try_new_tests(&suite, &tests, unfixed.clone()).await? {
            Err(Flaw::Passes) => PROMPTS.fill("test_passes", &[]),
            Err(Flaw::Broken(why)) => PROMPTS.fill("test_broken", &[("failure", &why)]),
            Ok(failing) if self.ticket.type_error_in(&failing, &[]).await?.is_some() => {
                return Ok(None);
            }
            Ok(failing) => {
                let remark = PROMPTS.fill("test_fails", &[("failure", &failing.failure)]);
                self.adopt(&suite, failing, None, unfixed).await?;
                remark
            }
        }))
    }
}
