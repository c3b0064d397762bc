//! Resolves what git could not merge. A wrong merge is worse than none, so a file keeps its markers
//! unless all of it has one resolution that the checks accept.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;
use smidge_code::Language;
use smidge_code::merge::{Clash, Piece, merge, sides};
use smidge_code::project::{Diagnostic, new_diagnostics};
use smidge_protocol::{ItemKind, Problem, ToolCall};
use smidge_verify::TestRun;
use smidge_workspace::{Change, Unmerged, Workspace, edit};

use super::fix::Scope;
use crate::run::Run;

/// Each clash multiplies the resolutions to try.
const MAX_RESOLUTIONS: usize = 8;
const CLASHES: &str = "the two sides change the same code in different ways";

struct Conflict {
    path: PathBuf,
    marked: Vec<u8>,
    /// The file as each side has it. Ours stands in for it while others are tried.
    ours: String,
    theirs: String,
    pieces: Vec<Piece>,
}

/// What the checks make of some files.
#[derive(Clone)]
struct Verdicts {
    errors: Vec<Diagnostic>,
    tests: Option<TestRun>,
}

impl Conflict {
    /// `None` if the user has resolved it already.
    fn read(
        workspace: &Workspace,
        Unmerged { path, base }: &Unmerged,
    ) -> Result<Option<Self>, &'static str> {
        let base = base.as_ref().ok_or("one side has deleted or moved it")?;
        let marked =
            workspace.read(path).ok().filter(|it| !it.contains(&0)).ok_or("it is no text file")?;
        let text = edit::decode(&marked).replace("\r\n", "\n");
        let Some([ours, theirs]) = sides(&text) else {
            return if text.contains("<<<<<<< ") {
                Err("its markers can be read in several ways")
            } else {
                Ok(None)
            };
        };
        let pieces = merge(path, &edit::decode(base).replace("\r\n", "\n"), &ours, &theirs);
        Ok(Some(Self { path: path.clone(), marked, ours, theirs, pieces }))
    }

    fn change(&self, text: &str) -> Option<Change> {
        let after = edit::overwrite(Some(&self.marked), text).ok()?;
        Some(Change {
            path: self.path.clone(),
            before: Some(self.marked.clone()),
            after: Some(after),
        })
    }

    fn parses(&self, text: &str) -> bool {
        let is_broken = |text: &str| {
            Language::of(&self.path).is_some_and(|it| it.syntax_error(text.as_bytes()).is_some())
        };
        !is_broken(text) || is_broken(&self.ours)
    }
}

impl Verdicts {
    fn is_no_worse_than(&self, other: &Self) -> bool {
        new_diagnostics(&other.errors, self.errors.clone()).is_empty()
            && self.tests.as_ref().zip(other.tests.as_ref()).is_none_or(|(new, old)| {
                new.is_no_worse_than(old) || old.tests_run().is_none() && new.ending == old.ending
            })
    }
}

impl Run<'_> {
    /// True if none is left.
    pub(super) async fn resolve_conflicts(&mut self, scope: &Scope<'_>) -> Result<bool, Problem> {
        let ticket = self.ticket;
        let (mut conflicts, mut files) = (Vec::new(), Vec::new());
        for unmerged in ticket.toolkit().blocking(Workspace::unmerged).await {
            let Some(conflict) = Conflict::read(ticket.workspace(), &unmerged).transpose() else {
                continue;
            };
            let number = self.chores.add(
                ItemKind::Conflict,
                unmerged.path.display().to_string(),
                "merge conflict",
            );
            files.extend(conflict.iter().filter_map(|it| it.change(&it.ours)));
            let is_open = scope.holds(&unmerged.path) && ticket.allows_trial(&unmerged.path);
            match conflict.and_then(|it| {
                if is_open { Ok(it) } else { Err("it is not among the files to change") }
            }) {
                Ok(conflict) => conflicts.push((number, conflict)),
                Err(why) => self.chores.settle(number, std::time::Instant::now(), Err(why.into())),
            }
        }
        if let Some(command) = scope.tests.as_ref().filter(|_| !conflicts.is_empty()) {
            ticket
                .permit_search(command)
                .await
                .map_err(|it| Problem::task(it, "allow it, and run this again"))?;
        }
        let mut resolved = Vec::new();
        for (number, conflict) in &conflicts {
            let began = self.begin_item(*number);
            let (ways, by) = self.resolutions(conflict).await?;
            resolved.push((*number, began, ways, by));
        }
        if resolved.iter().all(|(_, _, ways, _)| ways.is_empty()) {
            resolved.iter().for_each(|it| self.chores.settle(it.0, it.1, Err(CLASHES.into())));
            return Ok(self.chores.items.is_empty());
        }

        // One file's tests may need another's code, so all are tried together first.
        let with = |files: &[Change], way: &Change| -> Vec<_> {
            files.iter().map(|it| if it.path == way.path { way } else { it }.clone()).collect()
        };
        let theirs = conflicts
            .iter()
            .filter_map(|(_, it)| it.change(&it.theirs))
            .fold(files.clone(), |files, way| with(&files, &way));
        let sides = [self.verdicts(scope, &files).await?, self.verdicts(scope, &theirs).await?];
        let fits = |verdicts: &Verdicts| sides.iter().all(|side| verdicts.is_no_worse_than(side));
        let together = resolved
            .iter()
            .filter_map(|it| it.2.first())
            .fold(files.clone(), |files, way| with(&files, way));
        let all = self.verdicts(scope, &together).await?;
        let are_all_open =
            resolved.iter().filter(|it| !it.2.is_empty()).count() == self.chores.items.len();
        let (all_fit, mut is_vouched) = (fits(&all), false);
        let mut files = if all_fit { together } else { files };
        for (number, began, ways, by) in resolved {
            let mut fitting = Vec::new();
            for way in &ways {
                let is_known = all_fit && ways.len() == 1;
                let verdicts = if is_known {
                    all.clone()
                } else {
                    self.verdicts(scope, &with(&files, way)).await?
                };
                fitting.extend(fits(&verdicts).then(|| (way.clone(), verdicts)));
            }
            let is_best = |it: &&(Change, Verdicts)| {
                fitting.iter().all(|other| it.1.is_no_worse_than(&other.1))
            };
            let fitting: Vec<_> = fitting.iter().filter(is_best).collect();
            let result = match &fitting[..] {
                [] if ways.is_empty() => Err(CLASHES.into()),
                [] if are_all_open => {
                    Err("with both sides' changes, a check fails that passes with either".into())
                }
                [] => {
                    Err("a check fails, perhaps for a conflict that is left in another file".into())
                }
                [(way, verdicts)] => {
                    is_vouched = verdicts.tests.as_ref().is_some_and(TestRun::passed);
                    files = with(&files, way);
                    let call = ToolCall::new("edit", json!({ "path": way.path }));
                    ticket.change(&call, vec![way.clone()]).await.map(|()| by).map_err(|it| it.0)
                }
                _ => Err("the checks cannot tell which side's change comes first".into()),
            };
            self.chores.settle(number, began, result);
        }
        if self.chores.items.iter().any(|item| item.done) {
            let proof = if is_vouched { "" } else { "No passing tests vouch for the merge. " };
            self.chores.standing = format!("{proof}Read the merged files, and `git add` them.");
        }
        Ok(self.chores.items.iter().all(|item| item.done))
    }

    /// The whole files that keep what each side changed, and who found them.
    async fn resolutions(&mut self, conflict: &Conflict) -> Result<(Vec<Change>, String), Problem> {
        let (mut texts, mut by) = (vec![String::new()], "both sides' changes".to_owned());
        for piece in &conflict.pieces {
            let ways = match piece {
                Piece::Merged(text) => vec![text.clone()],
                Piece::Clash(clash) if clash.base.is_empty() => clash.combinations(),
                Piece::Clash(clash) => self.models_merges(conflict, clash, &mut by).await?,
            };
            texts = texts
                .iter()
                .flat_map(|start| ways.iter().map(move |way| format!("{start}{way}")))
                .collect();
            if texts.is_empty() || texts.len() > MAX_RESOLUTIONS {
                return Ok((Vec::new(), by));
            }
        }
        let texts: BTreeSet<_> = texts.iter().filter(|text| conflict.parses(text)).collect();
        Ok((texts.into_iter().filter_map(|text| conflict.change(text)).collect(), by))
    }

    async fn models_merges(
        &mut self,
        conflict: &Conflict,
        clash: &Clash,
        by: &mut String,
    ) -> Result<Vec<String>, Problem> {
        for turn in (0..).take_while(|_| clash.may_keep_both()) {
            let Some(chosen) = self.worker(turn).await? else { break };
            let ways = self.guide(&chosen).merges(&conflict.path, clash).await?;
            if !ways.is_empty() {
                *by = format!("by {}", chosen.name());
                return Ok(ways);
            }
        }
        Ok(Vec::new())
    }

    async fn verdicts(&self, scope: &Scope<'_>, files: &[Change]) -> Result<Verdicts, Problem> {
        let mut verdicts = Verdicts { errors: Vec::new(), tests: None };
        for (_, checker) in scope.checks.iter().filter(|it| it.0 == ItemKind::Type) {
            verdicts.errors.extend(
                self.ticket.errors_with(checker, files.into()).await?.into_iter().flatten(),
            );
        }
        if let Some(command) = &scope.tests {
            verdicts.tests =
                Some(self.ticket.tester(command).with_changes(files).run_unannounced(None).await?);
        }
        Ok(verdicts)
    }
}
