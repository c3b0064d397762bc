//! An edit or a new file, when no failing test can pick among the candidates.

use std::path::Path;

use smidge_code::{Definition, lookup};
use smidge_protocol::Problem;
use smidge_verify::Baseline;
use smidge_workspace::Change;

use crate::across::{Solution, Work};
use crate::words::words;
use crate::{Finding, Guide, PROMPTS, Shape};

const NAMES_SOUGHT: usize = 20;

impl Guide<'_> {
    pub(crate) async fn edit(
        &self,
        task: &str,
        guard: Option<&Baseline>,
    ) -> Result<Finding, Problem> {
        match self.solutions(task, task, guard, 1).await? {
            Ok(mut solutions) => self.keep_solution(solutions.remove(0)).await,
            Err(finding) => Ok(finding),
        }
    }

    /// Another try after the user has refused the last. `amendment` tells the model of that.
    pub async fn revise(
        &self,
        task: &str,
        amendment: &str,
        refused: &[Change],
        guard: Option<&Baseline>,
    ) -> Result<Finding, Problem> {
        let asked = format!("{task}\n\n{amendment}");
        let Some(first) = refused.first() else { return self.step(&asked, guard).await };
        let place = format!("{}\n{asked}", first.path.display());
        Ok(match self.solutions(&place, &asked, guard, 2).await? {
            Ok(solutions) => match solutions.into_iter().find(|it| it.changes != refused) {
                Some(solution) => self.keep_solution(solution).await?,
                None => Finding::Stuck("The model only came up with the same change again.".into()),
            },
            Err(finding) => finding,
        })
    }

    /// Up to `wanted` whole changes for `task`, none of them applied, or why there is none. The
    /// model is given the task as `asked`.
    pub(crate) async fn solutions(
        &self,
        task: &str,
        asked: &str,
        guard: Option<&Baseline>,
        wanted: usize,
    ) -> Result<Result<Vec<Solution>, Finding>, Problem> {
        let (ticket, steps) = (self.ticket, self.route(task).await?);
        let paths: Vec<_> = steps.iter().map(|step| step.location().path).collect();
        let may_try = paths.iter().all(|path| ticket.allows_trial(Path::new(path)));
        let checker = ticket.checkers(paths.iter().map(Path::new)).into_iter().next();
        let may_check = match (guard, checker) {
            (Some(guard), _) => match ticket.permit_search(&guard.command).await {
                Ok(()) => true,
                Err(refusal) => return Ok(Err(Finding::GaveUp(refusal.0))),
            },
            (None, Some(checker)) => may_try && ticket.permit_search(&checker.line).await.is_ok(),
            (None, None) => false,
        };
        if steps.is_empty() || guard.is_some() && !may_try {
            let advice = "Found no code that the task is about and that may be changed. Name the file, and the function if it is long.";
            return Ok(Err(Finding::Stuck(advice.into())));
        }
        if steps.len() > self.max_requests {
            return Ok(Err(Finding::GaveUp(format!(
                "The change has {} steps, which is more than --max-turns allows.",
                steps.len()
            ))));
        }
        let parts =
            [asked, ticket.background().unwrap_or_default(), &self.definitions_to_use().await];
        let asked =
            parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
        let work = Work::new(self, task, steps, guard, may_check).asking(&asked);
        Ok(work.run(wanted).await?.map_err(Finding::Stuck))
    }

    /// For a new file: the project's functions that the request names, which a model would otherwise make up.
    async fn definitions_to_use(&self) -> String {
        if !matches!(self.context.shape, Shape::NewFile(_)) {
            return String::new();
        }
        let names: Vec<_> = words(self.ticket.request())
            .filter(|it| it.len() > 3)
            .take(NAMES_SOUGHT)
            .map(String::from)
            .collect();
        let look = move |workspace: &_| -> Vec<_> {
            names.iter().map(|name| lookup(workspace, name).definitions).collect()
        };
        let line = |definitions: Vec<Definition>| match &definitions[..] {
            [Definition { path, symbol, signature }]
                if !symbol.is_test && !symbol.name.contains('.') && !self.ticket.hides(path) =>
            {
                Some(
                    PROMPTS.fill(
                        "to_use",
                        &[("path", &path.to_string_lossy()), ("signature", signature)],
                    ),
                )
            }
            _ => None,
        };
        self.ticket
            .toolkit()
            .blocking(look)
            .await
            .into_iter()
            .filter_map(line)
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub(crate) async fn keep_solution(&self, solution: Solution) -> Result<Finding, Problem> {
        let Solution { changes, places, test } = solution;
        let mut names = Vec::new();
        for place in places {
            let name = if place.symbol.is_empty() { place.path } else { place.to_string() };
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let is_new = changes.iter().all(|change| change.before.is_none());
        let (tool, verb) = if is_new { ("write", "Wrote") } else { ("edit", "Changed") };
        let summary = format!("{verb} {}.", names.join(", "));
        self.keep(tool, changes, Finding::Done { summary, test }).await
    }

    /// Completes finished work: mends the type errors that it brought in, and formats its files.
    /// Where that leaves anything unconfirmed, the finding has no test run.
    pub async fn polish(
        &self,
        finding: Finding,
        task: &str,
        guard: Option<&Baseline>,
    ) -> Result<Finding, Problem> {
        let Finding::Done { mut summary, mut test } = finding else { return Ok(finding) };
        let errors = self.ticket.new_errors(&[]).await?;
        if !errors.is_empty() {
            test = None;
            if let Some(Baseline { command, .. }) = guard
                && self.ticket.permit_search(command).await.is_ok()
                && let Ok(mut solutions) =
                    Work::new(self, task, Vec::new(), guard, true).mending(errors).run(1).await?
                && let Finding::Done { summary: more, .. } =
                    self.keep_solution(solutions.remove(0)).await?
            {
                summary = format!("{summary} {more}");
            }
        }
        let is_reformatted = self.ticket.format_changes().await?;
        Ok(Finding::Done { summary, test: test.filter(|_| !is_reformatted) })
    }
}
