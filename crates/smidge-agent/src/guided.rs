//! Guided mode: a test of the model's own, a search for a fix, or a single step.

use smidge_code::code_names;
use smidge_guided::{Finding, Guide};
use smidge_protocol::{Problem, Stop};
use smidge_tools::{DO_WITHOUT, Intent, Objection, clip_middle};
use smidge_verify::{Baseline, Claim, Shortfall, Verdict};

use crate::PROMPTS;
use crate::run::{Chosen, Ending, Run};

impl Run<'_> {
    pub(crate) async fn guided(&mut self, chosen: &Chosen, task: &str) -> Result<Finding, Problem> {
        let mut finding = self.test_then_fix(chosen, task).await?;
        let (guide, mut baseline) = (self.first_guide(chosen), self.baseline.clone());
        if finding.is_none()
            && let Some(failing) = baseline.as_mut().filter(|baseline| !baseline.run.passed())
            && self.is_about_failure(&guide, failing).await
        {
            finding = guide.fix(failing).await?;
        }
        let guard = baseline
            .as_ref()
            .filter(|it| it.run.passed() || finding.is_some() || self.is_specified_by(it));
        let mut finding = match finding {
            Some(finding) => finding,
            None if self.ticket.intent() == Intent::Repair
                && guard.is_some_and(|it| it.run.passed()) =>
            {
                match self.ticket.changes()?.is_empty() {
                    true => Finding::GaveUp(
                        "The tests pass already, so there is no failure to fix.".into(),
                    ),
                    false => Finding::Done {
                        summary: "The earlier try had made the fix.".into(),
                        test: None,
                    },
                }
            }
            None => guide.step(task, guard).await?,
        };
        let mut amendments = Vec::new();
        while matches!(finding, Finding::GaveUp(_))
            && let Some(Objection { reason, detail, changes, .. }) = self.ticket.take_objection()
        {
            self.ticket.events().notice(self.ticket.redact(&format!("trying again: {reason}")));
            let refused = clip_middle(&detail, self.ticket.output_bytes());
            amendments.push(self.ticket.redact(
                &PROMPTS.fill("objection", &[("refused", refused.trim_end()), ("reason", &reason)]),
            ));
            finding = guide.revise(task, &amendments.join("\n\n"), &changes, guard).await?;
        }
        let finding = guide.polish(finding, task, guard).await?;
        amendments.iter().try_for_each(|text| self.conversation.note(text))?;
        if !matches!(finding, Finding::Done { .. }) {
            self.note_test(baseline.as_ref().map(|baseline| baseline.run.clone()));
        }
        self.baseline = baseline;
        Ok(finding)
    }

    /// Whether to make the `failing` tests pass is to do what was asked.
    async fn is_about_failure(&self, guide: &Guide<'_>, failing: &Baseline) -> bool {
        match self.ticket.intent() {
            Intent::Repair | Intent::Bug | Intent::Unclear => true,
            Intent::Feature => guide.suspects_a_stub(failing).await,
            Intent::Edit | Intent::Question | Intent::Command | Intent::Chat => false,
        }
    }

    /// Whether the `failing` tests are those of the feature that is asked for.
    fn is_specified_by(&self, failing: &Baseline) -> bool {
        let none_passes = failing.run.report.counts.is_none_or(|counts| counts.passed == 0);
        let is_named = code_names(&failing.request).any(|name| failing.run.output.contains(name));
        self.ticket.intent() == Intent::Feature
            && (is_named || none_passes && self.task.test.is_some())
    }

    /// Judges what guided work has found, and makes the commit of "fix it and commit".
    pub(crate) async fn end_guided(
        &mut self,
        chosen: &Chosen,
        finding: Finding,
    ) -> Result<Ending, Problem> {
        let ending = match finding {
            Finding::GaveUp(reason) | Finding::Stuck(reason) => Ending::failed(
                if self.ticket.is_unattended() { Stop::Unanswered } else { Stop::GaveUp },
                reason.replace(&format!("\nhint: {DO_WITHOUT}"), ""),
            ),
            Finding::Done { summary, test } => {
                if test.is_some() {
                    self.note_test(test);
                }
                self.supply_missing_name(chosen).await?;
                let judgment = self.judge(Claim::Done).await?;
                let is_ready = matches!(
                    judgment.verdict,
                    Verdict::NotDone(Shortfall::UnmetOrder(_)) | Verdict::Done { .. }
                ) && !self.ticket.changes()?.is_empty();
                match if is_ready { self.ticket.follow_up().await } else { Ok(None) } {
                    Ok(None) => judgment.into_ending(&summary),
                    Ok(Some(more)) => {
                        self.judge(Claim::Done).await?.into_ending(&format!("{summary}\n{more}"))
                    }
                    Err(reason) => Ending::failed(Stop::GaveUp, format!("{summary}\n{reason}")),
                }
            }
        };
        self.record_guided(&ending)?;
        Ok(ending)
    }

    /// A small model uses a name and forgets its import. If that is what breaks the suite, a search adds it.
    async fn supply_missing_name(&mut self, chosen: &Chosen) -> Result<(), Problem> {
        let verdict = self.verdict_as(self.ticket.intent().kind(), Claim::Done).await?;
        if verdict == Verdict::NotDone(Shortfall::GuardFails)
            && let Some(guard) =
                self.evidence.as_ref().and_then(|(evidence, _)| evidence.guard.clone())
            && guard.after.report.undefined_name(self.ticket.workspace()).is_some()
            && let Some(before) = guard.before
        {
            let guide = Guide { max_requests: 0, ..self.guide(chosen) };
            guide.fix(&mut Baseline { run: guard.after, ..before }).await?;
        }
        Ok(())
    }

    /// Guided work has no turns, so the conversation gets its result as one reply.
    pub(crate) fn record_guided(&mut self, ending: &Ending) -> Result<(), Problem> {
        let diff = clip_middle(&self.diff(&self.ticket.changes()?), self.ticket.output_bytes());
        self.record_reply(&format!("{}\n{diff}", ending.summary))
    }
}
