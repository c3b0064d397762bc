//! What must hold before a change that mends one error is kept.

use std::{fmt, slice};

use smidge_code::project::{Checker, Diagnostic, Offer, new_diagnostics, offers_command};
use smidge_code::retyping;
use smidge_protocol::Problem;
use smidge_verify::{Baseline, limit_after};
use smidge_workspace::Change;

use super::evasion::{departure, evasion};
use crate::search::changed_behaviour;

use crate::{Finding, Guide};

/// How many errors that a change brings in the checker may mend in turn, such as an import left unused.
const MAX_KNOCK_ONS: usize = 2;
const MAX_OFFERS: usize = 3;

/// What a change must leave as good as it is.
pub struct Proof<'a> {
    pub checker: &'a Checker,
    /// All that it finds in the files as they are.
    pub errors: Vec<Diagnostic>,
    pub tests: Option<&'a Baseline>,
    /// The first that it made. Their places go stale, but they say for which errors to ask again.
    first_offers: Option<Vec<Offer>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    /// It knows the language, so its change may bring in names and operators.
    Checker,
    Guess,
}

pub(super) enum Objection {
    BroughtIn(Diagnostic),
    /// No other guess would fare better.
    Untested,
    Other(String),
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BroughtIn(error) => write!(f, "brought in `{:.120}`", error.message),
            Self::Untested => "rewrote code that no test runs, so nothing proves it".fmt(f),
            Self::Other(why) => why.fmt(f),
        }
    }
}

impl<'a> Proof<'a> {
    pub fn new(checker: &'a Checker, errors: Vec<Diagnostic>, tests: Option<&'a Baseline>) -> Self {
        Self { checker, errors, tests, first_offers: None }
    }

    /// What the checker suggests for `error` in the files with `changes`, where its file holds `source`.
    pub(super) async fn offers(
        &mut self,
        guide: &Guide<'_>,
        error: &Diagnostic,
        source: &[u8],
        changes: &[Change],
    ) -> Result<Vec<Change>, Problem> {
        let known = self.first_offers.as_ref().filter(|_| changes.is_empty());
        let may_have = known.is_none_or(|all| all.iter().any(|it| it.is_akin_to(error)));
        let Some(line) = offers_command(self.checker).filter(|_| may_have) else {
            return Ok(Vec::new());
        };
        let tester =
            guide.ticket.tester(&self.checker.line).with_command(line).with_changes(changes);
        let output = tester.try_within(std::time::Duration::MAX).await?.output;
        let all = guide.ticket.project().offers(self.checker, &output);
        let results =
            all.iter().filter(|it| it.is_for(error)).filter_map(|it| it.applied_to(source));
        let change = |after| Change {
            path: error.path.clone(),
            before: Some(source.into()),
            after: Some(after),
        };
        let offered = results.take(MAX_OFFERS).map(change).collect();
        self.first_offers.get_or_insert(all);
        Ok(offered)
    }

    /// Applies `change`, or says what is wrong with it.
    pub(super) async fn keep_if_proved(
        &mut self,
        guide: &Guide<'_>,
        error: &Diagnostic,
        mut change: Change,
        author: Author,
    ) -> Result<Option<Objection>, Problem> {
        let verdict = self.prove(guide, error, &mut change, author).await?;
        let said = verdict.as_ref().map_or_else(ToString::to_string, |_| "holds".into());
        let decision = format!("for {error}, this {said}:\n{}", change.diff());
        guide.ticket.events().decision(guide.ticket.redact(&decision));
        let errors = match verdict {
            Ok(errors) => errors,
            Err(objection) => return Ok(Some(objection)),
        };
        let done = Finding::Done { summary: String::new(), test: None };
        if let Finding::GaveUp(why) = guide.keep("edit", vec![change], done).await? {
            return Err(Problem::task(
                why,
                "what was done before stays; run this again for the rest",
            ));
        }
        self.errors = errors;
        Ok(None)
    }

    /// The errors that remain after `change`, which takes in the checker's fixes of what it upsets.
    async fn prove(
        &mut self,
        guide: &Guide<'_>,
        error: &Diagnostic,
        change: &mut Change,
        author: Author,
    ) -> Result<Result<Vec<Diagnostic>, Objection>, Problem> {
        let refuse = |why: &str| Ok(Err(Objection::Other(why.into())));
        let strays = || departure(error, change).filter(|_| author == Author::Guess);
        if let Some(why) = evasion(error, change).or_else(strays) {
            return refuse(why);
        }
        let mut knock_ons = 0..MAX_KNOCK_ONS;
        let errors = loop {
            let Some(errors) = guide.ticket.errors_with(self.checker, vec![change.clone()]).await?
            else {
                return refuse("made the check hang");
            };
            let is_gone = new_diagnostics(&errors, self.errors.clone())
                .iter()
                .any(|it| it.message == error.message);
            let Some(new) = new_diagnostics(&self.errors, errors.clone()).into_iter().next() else {
                if is_gone {
                    break errors;
                }
                return refuse("left the message");
            };
            let mut offers = Vec::new();
            if is_gone && new.path == change.path && knock_ons.next().is_some() {
                let source = change.after.as_deref().unwrap_or_default();
                offers = self.offers(guide, &new, source, slice::from_ref(change)).await?;
            }
            match offers.into_iter().find(|it| evasion(&new, it).is_none()) {
                Some(offer) => change.after = offer.after,
                None => return Ok(Err(Objection::BroughtIn(new))),
            }
        };
        let Some(tests) = self.tests else { return Ok(Ok(errors)) };
        let tester = guide.ticket.tester(&tests.command).with_changes(slice::from_ref(change));
        let run = tester.try_within(limit_after(tests.run.elapsed) * 2).await?;
        if !run.is_no_worse_than(&tests.run) || run.ran_fewer_than(&tests.run).is_some() {
            return refuse("broke a test");
        }
        if retyping(change).is_some_and(|it| it.is_all) {
            return Ok(Ok(errors));
        }
        if author == Author::Guess && guide.is_untested(tests, change).await? {
            return Ok(Err(Objection::Untested));
        }
        if let Some(difference) = changed_behaviour(guide, tests, change).await? {
            return refuse(&format!("changed what the code does: {difference}"));
        }
        Ok(Ok(errors))
    }
}
