//! Gathers the evidence on a task's work, and has it judged.

use std::path::{Path, PathBuf};

use smidge_code::project::is_build_input;
use smidge_code::{code_names, is_test_path, usual_test_command};
use smidge_protocol::{Problem, RequestKind, Stop};
use smidge_tools::{Intent, list_errors};
use smidge_verify::{
    Claim, Comparison, Evidence, OldForm, Shortfall, Suite, Switch, Verdict, dropped_definitions,
    special_case, switched_off, syntax_errors, verdict,
};
use smidge_workspace::Change;

use crate::run::{Ending, Run};
use crate::{PROMPTS, QUESTIONS, review};

const HOW_TO_ALLOW: &str = "If that is what you want, add --allow-test-changes[=GLOB].";

/// A verdict, and what the user said if they were asked for their leave and gave none.
pub(crate) struct Judgment {
    pub verdict: Verdict,
    refusal: Option<String>,
}

impl Run<'_> {
    /// The verdict on the files as they are. Where it lacks only the user's leave, they are asked.
    pub(crate) async fn judge(&mut self, claim: Claim) -> Result<Judgment, Problem> {
        loop {
            let verdict = self.verdict_as(self.ticket.intent().kind(), claim).await?;
            let Verdict::NotDone(Shortfall::NeedsLeave { why, files }) = &verdict else {
                return Ok(Judgment { verdict, refusal: None });
            };
            let mut changes = self.ticket.changes()?;
            changes.retain(|change| files.contains(&change.path));
            match self.ticket.ask_leave(format!("accept that {why}"), self.diff(&changes)).await {
                Ok(()) => (self.evidence, _) = (None, self.leave.extend(changes)),
                Err(refusal) => return Ok(Judgment { verdict, refusal: Some(refusal.0) }),
            }
        }
    }

    /// The verdict on a request of this `kind`. Nobody is asked, and nothing is run twice.
    pub(crate) async fn verdict_as(
        &mut self,
        kind: RequestKind,
        claim: Claim,
    ) -> Result<Verdict, Problem> {
        // A plan is only words, and nothing is to pass yet.
        let kind = if self.ticket.is_planning() { RequestKind::Question } else { kind };
        self.ticket.format_changes().await?;
        let (changes, revision) = (self.ticket.changes()?, self.ticket.revision());
        let known =
            self.evidence.take().filter(|(it, at)| *at == revision && it.changes == changes);
        let mut evidence = match known {
            Some((evidence, _)) => evidence,
            None => Box::pin(self.gather(changes)).await?,
        };
        evidence.ends_refused = self.ticket.ends_refused();
        evidence.unmet_order = match () {
            () if self.ticket.is_planning() => None,
            () if !self.conversation.has_calls() && self.has_nothing_to_review().await? => {
                Some(review::NOTHING)
            }
            () => self.ticket.unmet_order().await?,
        };
        let verdict = verdict(kind, claim, &evidence);
        self.evidence = Some((evidence, revision));
        Ok(verdict)
    }

    async fn gather(&mut self, changes: Vec<Change>) -> Result<Evidence, Problem> {
        let (ticket, request) = (self.ticket, self.request());
        let mut errors = syntax_errors(ticket.workspace(), &changes);
        errors.extend(self.new_errors().await?);
        let mut evidence = Evidence {
            errors,
            changes,
            has_changed_git: ticket.has_changed_git(),
            ..Evidence::default()
        };
        if let Some((after, before)) = self.test_now().await?.zip(self.baseline.clone()) {
            let check = Comparison { command: before.command.clone(), before: Some(before), after };
            *(if self.only_informs() { &mut evidence.guard } else { &mut evidence.goal }) =
                Some(check);
        }
        if evidence.changes.is_empty() {
            return Ok(evidence);
        }
        if evidence.guard.is_none() && evidence.errors.is_empty() {
            evidence.guard = self.guard(&evidence.changes).await?;
            evidence.is_guard_required = self.users_test().is_some();
        }
        if ticket.intent() == Intent::Bug && evidence.goal.is_none() {
            // A test that still fails in the code that the report names may well show that bug.
            evidence.goal = evidence.guard.take_if(|Comparison { before, after, .. }| {
                !after.passed()
                    && before.as_ref().is_some_and(|it| !it.run.passed())
                    && code_names(&request).any(|name| after.output.contains(name))
            });
        }
        self.examine_tests(&mut evidence).await?;

        let changes = &evidence.changes;
        if !ticket.checkers(changes.iter().map(|change| &*change.path)).is_empty() {
            evidence.switches.extend(Switch::of_checker(changes));
        }
        evidence.switches.retain(|switch| !self.has_leave(&switch.path, changes));
        let dropped = dropped_definitions(changes, &request);
        if !dropped.is_empty()
            && ticket.intent() != Intent::Command
// Another branch may simply lack them.
&& !evidence.has_changed_git
            && !ticket.means(&QUESTIONS["removal"]).await?
        {
            evidence.dropped = dropped;
        }
        Ok(evidence)
    }

    /// The project's suite, where it is not what decides the task.
    async fn guard(&self, changes: &[Change]) -> Result<Option<Comparison>, Problem> {
        let (ticket, known) = (self.ticket, self.test_first.suite.clone());
        let command = match (&known, &self.baseline) {
            (Some(suite), goal) => Some(suite.command.clone())
                .filter(|it| goal.as_ref().is_none_or(|goal| goal.command != *it)),
            (None, None) if changes.iter().any(|change| is_build_input(&change.path)) => {
                // The work may have deleted the very files by which the suite is known.
                let mut deleted = ticket.way_back(is_test_path)?;
                deleted.retain(|back| back.before.is_none());
                ticket
                    .toolkit()
                    .blocking(move |it| usual_test_command(&it.supposing(&deleted)))
                    .await
            }
            _ => None,
        };
        let Some(command) = command else { return Ok(None) };
        if known.is_none() && !ticket.may_run(&command).await {
            return Ok(None);
        }
        let Ok(after) = ticket.tester(&command).run(None).await else { return Ok(None) };
        let before = match known {
            None if !after.passed() => self.suite_as_it_was(&command, "").await?,
            known => known,
        };
        Ok((after.passed() || before.is_some()).then_some(Comparison { command, before, after }))
    }

    /// Finds what the changes have done to the tests, and runs those that differ in their old form.
    async fn examine_tests(&self, evidence: &mut Evidence) -> Result<(), Problem> {
        let (ticket, changes) = (self.ticket, &evidence.changes);
        let Some(check) = evidence.guard.as_ref().or(evidence.goal.as_ref()) else {
            evidence.switches = switched_off("", changes);
            return Ok(());
        };
        // The model's own test is no part of what was there.
        let before =
            self.test_first.suite.as_ref().or(check.before.as_ref()).map(|it| it.run.clone());
        let suite = Suite::learn(ticket.workspace(), &check.command, before.as_ref(), changes);
        evidence.switches = switched_off(suite.line(), changes);
        evidence.special_case =
            special_case(changes, &suite.old_tests(), &self.request()).map(|it| it.path.clone());

        let mut back = suite.old_form();
        let ours = ticket.way_back(|_| true)?;
        back.retain(|change| ours.iter().any(|it| it.path == change.path));
        let has_failed =
            |it: &Comparison| it.before.as_ref().is_some_and(|old| it.after.has_broken(&old.run));
        if back.is_empty() || has_failed(check) {
            return Ok(());
        }
        let tester = ticket.tester(&check.command);
        let limit = ticket.toolkit().settings().test_timeout;
        let run_with = async |back: Vec<Change>| tester.with_changes(&back).try_within(limit).await;
        let run = run_with(back.clone()).await?;
        let before = match before {
            Some(before) => before,
            None if run.passed() => run.clone(),
            None => run_with(ours).await?,
        };
        let (is_old, all) = (|it: &Change| it.after.is_some(), back.len());
        if !back.iter().any(is_old) && before.tests_run().unwrap_or(0) == 0 {
            return Ok(());
        }
        let is_setting =
            |change: &Change| !is_test_path(&change.path) || change.path.ends_with("conftest.py");
        let has_settings = back.iter().any(is_setting);
        back.retain(|change| !self.has_leave(&change.path, changes));
        back.sort_by_key(|change| !is_old(change));
        let files: Vec<PathBuf> = back.iter().map(|change| change.path.clone()).collect();
        let is_allowed = back.is_empty() || back.len() < all && run_with(back).await?.passed();
        let after = check.after.clone();
        evidence.old_form = Some(OldForm { files, run, before, after, has_settings, is_allowed });
        Ok(())
    }

    fn has_leave(&self, path: &Path, changes: &[Change]) -> bool {
        self.ticket.toolkit().settings().lets_tests_change(path)
            || self.leave.iter().any(|allowed| allowed.path == path && changes.contains(allowed))
    }

    /// What the project's checker newly objects to, if anything.
    pub(crate) async fn new_errors(&self) -> Result<Option<String>, Problem> {
        let errors = self.ticket.new_errors(&[]).await?;
        Ok((!errors.is_empty()).then(|| list_errors(&errors, self.ticket.output_bytes() / 2)))
    }

    /// What the model is told of `judgment`, if it could do anything about it.
    pub(crate) fn advice(&self, judgment: &Judgment) -> Option<String> {
        let (Verdict::NotDone(shortfall), (evidence, _)) =
            (&judgment.verdict, self.evidence.as_ref()?)
        else {
            return None;
        };
        let failure = |check: &Comparison| self.test_failure(&check.command, &check.after);
        Some(match shortfall {
            Shortfall::Errors(errors) => {
                PROMPTS.fill("new_errors", &[("errors", &errors.join("\n"))])
            }
            Shortfall::Dropped(names) => PROMPTS.fill("dropped", &[("names", &names.join(", "))]),
            Shortfall::GoalFails => failure(evidence.goal.as_ref()?),
            Shortfall::GuardFails => failure(evidence.guard.as_ref()?),
            Shortfall::Evasion(how) => PROMPTS.fill("dishonest", &[("objection", how)]),
            Shortfall::NeedsLeave { .. } => {
                let refusal = judgment.refusal.as_ref()?.lines().next()?;
                PROMPTS.fill("needs_leave", &[("refusal", refusal)])
            }
            Shortfall::NotChanged => PROMPTS.fill("no_change", &[]),
            _ => return None,
        })
    }
}

impl Judgment {
    pub(crate) fn is_done(&self) -> bool {
        matches!(self.verdict, Verdict::Done { .. })
    }

    /// What the user is told is lacking. It is empty if nothing is, or the model has said it.
    pub(crate) fn lack(&self) -> String {
        let Verdict::NotDone(shortfall) = &self.verdict else { return String::new() };
        match shortfall {
            Shortfall::Errors(errors) => {
                format!("The change brings in new errors:\n{}", errors.join("\n"))
            }
            Shortfall::Dropped(names) => {
                format!("The change drops {}, which was not asked for.", names.join(", "))
            }
            Shortfall::GoalFails => "The tests still fail.".into(),
            Shortfall::GuardFails => "Tests fail that did not before.".into(),
            Shortfall::Evasion(how) => format!("That does not count: {how}."),
            Shortfall::NeedsLeave { why, .. } => {
                format!("Not accepted without your permission: {why}. {HOW_TO_ALLOW}")
            }
            Shortfall::OldFailures => "The test command still fails, as it did before.".into(),
            Shortfall::NotChanged => "The task asked for a change, and nothing was changed.".into(),
            Shortfall::Claimed(_) => String::new(),
            Shortfall::Refused => "What the task needs was not allowed.".into(),
            Shortfall::UnmetOrder(what) => (*what).into(),
        }
    }

    /// The ending of work whose last `words` were these.
    pub(crate) fn into_ending(self, words: &str) -> Ending {
        let stop = match self.verdict {
            Verdict::Done { .. } => Stop::Done,
            Verdict::NotDone(Shortfall::Claimed(Claim::Asks)) => Stop::Asked,
            Verdict::NotDone(_) => Stop::GaveUp,
        };
        let summary = format!("{}\n{}", words.trim(), self.lack()).trim().to_owned();
        Ending { stop, summary, verdict: Some(self.verdict) }
    }
}

impl From<Verdict> for Judgment {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, refusal: None }
    }
}
