//! An edit or a new file, when no failing test can pick among the candidates.

use std::sync::Arc;

use futures_util::TryStreamExt;
use smidge_protocol::{Problem, Verdict};
use smidge_tools::{Baseline, TestRun, Tester, problem};
use smidge_workspace::{Change, Trial};

use crate::target::paths_in;
use crate::unit::Unit;
use crate::{Finding, Guide, PROMPTS};

/// With no test to pick the best, a few candidates only guard against a bad one.
const CANDIDATES: usize = 4;
const MAX_BATCHES: usize = 3;
const NEW_FILE_TOKENS: usize = 700;

impl Guide<'_> {
    pub(crate) async fn edit(
        &self,
        task: &str,
        guard: Option<&Baseline>,
    ) -> Result<Finding, Problem> {
        let mut units = self.targets(task).await?;
        let mut tester = None;
        if let Some(guard) = guard {
            if let Err(refusal) = self.bench.permit_search(&guard.command).await {
                return Ok(Finding::GaveUp(refusal.0));
            }
            units.retain(|unit| self.bench.allows_trial(&unit.path));
            tester = Some((guard, self.bench.tester(&guard.command).await?));
        }
        if units.is_empty() {
            let advice = "Found no code that the task is about and that may be changed. Name the file, and the function if it is long.";
            return Ok(Finding::GaveUp(advice.into()));
        }

        for unit in units.into_iter().map(Arc::new).cycle().take(MAX_BATCHES.min(self.max_requests))
        {
            for change in self.ranked_changes(task, &unit).await? {
                let mut test = None;
                if let Some((guard, tester)) = &tester {
                    test = self.passes(guard, tester, &change).await?;
                    if test.is_none() {
                        self.announce(&unit.location(), Verdict::Failed);
                        continue;
                    }
                }
                self.next_iteration();
                let (tool, summary) = match change.before {
                    None => ("write", format!("Wrote {}.", unit.name())),
                    Some(_) if unit.symbol.is_none() => {
                        ("edit", format!("Changed {}.", unit.name()))
                    }
                    Some(_) => ("edit", format!("Changed {}.", unit.location())),
                };
                return self.keep(tool, vec![change], Finding::Done { summary, test }).await;
            }
        }
        Ok(Finding::GaveUp("The model gave no usable change. The files are as they were.".into()))
    }

    /// One batch of candidates, best first, without those that plainly miss the task.
    async fn ranked_changes(&self, task: &str, unit: &Arc<Unit>) -> Result<Vec<Change>, Problem> {
        let is_new = !self.bench.workspace().root().join(&unit.path).exists();
        let (name, code) = (unit.name(), unit.code());
        let slots =
            [("task", task), ("name", &name), ("code", &code), ("language", unit.fence_tag())];
        let mut request = self.draft_request(
            unit,
            &PROMPTS.fill(if is_new { "create" } else { "edit" }, &slots),
            true,
        );
        request.candidates = CANDIDATES.min(self.model.capabilities().width);
        request.temperature = self.temperature;
        request.max_tokens += if is_new { NEW_FILE_TOKENS } else { 0 };

        let wanted = new_names(task, &String::from_utf8_lossy(&unit.source));
        let missing = |change: &Change| {
            let after = String::from_utf8_lossy(change.after.as_deref().unwrap_or_default());
            wanted.iter().filter(|name| !after.contains(*name)).count()
        };
        let mut changes = Vec::new();
        for draft in self.drafts(Arc::clone(unit), request).try_collect::<Vec<_>>().await? {
            match draft.change() {
                Ok(change) if !wanted.is_empty() && missing(&change) == wanted.len() => {
                    self.announce(&unit.location(), Verdict::Failed)
                }
                Ok(change) => {
                    changes.push(Change { before: change.before.filter(|_| !is_new), ..change })
                }
                Err(verdict) => self.announce(&unit.location(), verdict),
            }
        }
        changes.sort_by_cached_key(|change| {
            let diff = change.diff();
            let lines = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
            (missing(change), lines('-'), lines('+'))
        });
        Ok(changes)
    }

    /// The test run with `change` in place, if that is an honest pass.
    async fn passes(
        &self,
        guard: &Baseline,
        tester: &Tester<'_>,
        change: &Change,
    ) -> Result<Option<TestRun>, Problem> {
        let changes = vec![change.clone()];
        let trial = Trial::begin(self.bench.workspace(), changes.clone()).map_err(problem)?;
        let run = tester.run(None).await?;
        self.bench.toolkit().report_originals(trial.restore().map_err(problem)?);
        Ok((run.passed() && guard.objection(&changes, &run).is_none()).then_some(run))
    }
}

/// The options and identifiers that `task` spells out and `source` does not have yet.
fn new_names<'t>(task: &'t str, source: &str) -> Vec<&'t str> {
    let is_path = |word: &str| paths_in(task).any(|path| path.contains(word));
    let words = task.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    let is_name = |word: &&str| {
        word.contains(char::is_alphabetic) && (word.starts_with("--") || word.contains('_'))
    };
    // Some parsers of options add the dashes themselves.
    let names = words.filter(is_name).map(|word| word.trim_start_matches('-'));
    names.filter(|name| !source.contains(name) && !is_path(name)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_names_that_are_new_and_no_paths_are_wanted() {
        let task = "In my_cli.py, rename old_name to `new_name()` and add --dry-run -- please";
        assert_eq!(super::new_names(task, "def old_name(): pass"), ["new_name", "dry-run"]);
    }
}
