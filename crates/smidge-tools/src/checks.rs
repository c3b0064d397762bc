//! Runs the project's compiler or type checker on a request's changes, and picks out the new errors.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use smidge_code::project::{Checker, Diagnostic, Project, is_build_input, new_diagnostics};
use smidge_protocol::{Activity, Event, Problem, ToolCall};
use smidge_workspace::Change;

use crate::clip::listing;
use crate::seen::digest;
use crate::{Effect, Ticket, clip_end};

/// The value of `check` and `formatter` that turns them off.
pub(crate) const NONE: &str = "none";
const UNPLACED_BYTES: usize = 400;
const MAX_ERRORS_SENT: usize = 50;

/// What one request has learned of the project's own tools, by their command lines.
#[derive(Default)]
pub(crate) struct Checks {
    /// False for one that was refused, or does not work here.
    usable: HashMap<String, bool>,
    /// The errors from before the request.
    old: HashMap<String, Vec<Diagnostic>>,
    /// Digests of a checker with changes in which it found nothing new.
    clean: HashSet<u64>,
    /// Digests of a path with content that needs no more formatting.
    pub formatted: HashSet<u64>,
    /// The tests may be run on candidates.
    pub may_search: bool,
}

impl Ticket<'_> {
    pub fn project(&self) -> Project<'_> {
        let root = self.workspace().root();
        Project { root, repository: self.toolkit.settings().repository_root() }
    }

    /// The checkers that have a say on `files`.
    pub fn checkers<'p>(&self, files: impl IntoIterator<Item = &'p Path>) -> Vec<Checker> {
        let mut checkers = match self.toolkit.settings().check.as_deref() {
            None => self.project().checkers(files),
            Some(line) if line.trim().eq_ignore_ascii_case(NONE) => Vec::new(),
            Some(line) => Vec::from_iter(files.into_iter().next().map(|_| Checker {
                line: line.to_owned(),
                folder: self.workspace().root().to_owned(),
            })),
        };
        let checks = self.checks.lock().unwrap();
        checkers.retain(|checker| checks.usable.get(&checker.line) != Some(&false));
        checkers
    }

    /// The errors that the request's changes bring in, with `pending` tried on top of them.
    pub async fn new_errors(&self, pending: &[Change]) -> Result<Vec<Diagnostic>, Problem> {
        let mut changes = self.changes()?;
        changes.retain(|change| pending.iter().all(|later| later.path != change.path));
        changes.extend_from_slice(pending);
        let is_users_own = self.toolkit.settings().check.is_some();
        changes.retain(|change| is_users_own || is_build_input(&change.path));
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        let state: Vec<_> = (changes.iter())
            .map(|change| (&change.path, change.after.as_deref().map(digest)))
            .collect();

        let mut errors = Vec::new();
        for checker in self.checkers(changes.iter().map(|change| &*change.path)) {
            let key = digest(format!("{} {state:?}", checker.line).as_bytes());
            let is_known = self.checks.lock().unwrap().clean.contains(&key);
            if is_known || !(is_users_own || self.may_run(&checker.line).await) {
                continue;
            }
            let mut found = self.check(&checker, pending).await?;
            if found.is_empty() {
                self.checks.lock().unwrap().clean.insert(key);
            }
            // A package's checker also reads the packages that it depends on.
            found.retain(|error| !errors.contains(error));
            errors.extend(found);
        }
        Ok(errors)
    }

    /// The files from before the request are checked only if there are errors to tell apart.
    async fn check(
        &self,
        checker: &Checker,
        pending: &[Change],
    ) -> Result<Vec<Diagnostic>, Problem> {
        let (began, line) = (std::time::Instant::now(), &checker.line);
        let Some(mut errors) = self.errors_with(checker, pending.to_vec()).await? else {
            return Ok(self.do_without(line, "it ran out of time"));
        };
        if !errors.is_empty() {
            let known = self.checks.lock().unwrap().old.get(line).cloned();
            let old = match known {
                Some(old) => Some(old),
                None => self.errors_with(checker, self.way_back(is_build_input)?).await?,
            };
            let Some(old) = old else { return Ok(self.do_without(line, "it ran out of time")) };
            if [&old, &errors].iter().all(|errors| errors.first().is_some_and(|it| it.line == 0)) {
                return Ok(self.do_without(line, &errors[0].message));
            }
            errors = new_diagnostics(&old, errors);
            self.checks.lock().unwrap().old.insert(line.clone(), old);
        }
        for error in errors.iter_mut().filter(|error| error.line > 0 && self.hides(&error.path)) {
            error.message = "an error in a file that may not be shown".into();
        }
        self.events().send(Event::Checked {
            command: line.clone(),
            new_errors: errors.iter().take(MAX_ERRORS_SENT).map(ToString::to_string).collect(),
            seconds: began.elapsed().as_secs_f64(),
        });
        Ok(errors)
    }

    /// All errors with `changes` on top of the files. `None` if the checker did not finish.
    pub async fn errors_with(
        &self,
        checker: &Checker,
        changes: Vec<Change>,
    ) -> Result<Option<Vec<Diagnostic>>, Problem> {
        self.events().progress(Activity::Testing, &checker.line, 0, 0);
        let run =
            self.tester(&checker.line).with_changes(&changes).try_within(Duration::MAX).await?;
        let mut errors = Vec::new();
        if !run.passed() {
            errors = self.project().diagnostics(checker, &run.output, &changes);
            if errors.is_empty() {
                let said = clip_end(run.output.trim(), UNPLACED_BYTES);
                errors.push(Diagnostic::unplaced(if said.is_empty() { "it failed" } else { said }));
            }
        }
        Ok(run.finished().then_some(errors))
    }

    /// What would put these of the request's changed files back as they were. Binary files, and
    /// those that someone else has changed since, are left out.
    pub fn way_back(&self, wanted: impl Fn(&Path) -> bool) -> Result<Vec<Change>, Problem> {
        let is_ours = |change: &&Change| {
            wanted(&change.path)
                && change.before.as_ref().is_none_or(|before| !before.contains(&0))
                && self
                    .workspace()
                    .read_if_present(&change.path)
                    .is_ok_and(|now| now == change.after)
        };
        Ok(self.changes()?.iter().filter(is_ours).map(Change::reversed).collect())
    }

    /// A command that smidge chose passes the gate like one of the model's, once for a request.
    pub async fn may_run(&self, line: &str) -> bool {
        if let Some(&usable) = self.checks.lock().unwrap().usable.get(line) {
            return usable;
        }
        let call = ToolCall::new("shell", json!({ "command": line }));
        let usable = self.permit(&call, &Effect::Command(line.to_owned())).await.is_ok();
        self.checks.lock().unwrap().usable.insert(line.to_owned(), usable);
        usable
    }

    fn do_without(&self, line: &str, why: &str) -> Vec<Diagnostic> {
        self.events().notice(format!("going on without `{line}`, which does not work here: {why}"));
        self.checks.lock().unwrap().usable.insert(line.to_owned(), false);
        Vec::new()
    }
}

/// Errors a line each, within `max_bytes`, and what to do about any that are out of reach.
pub fn list_errors(errors: &[Diagnostic], max_bytes: usize) -> String {
    let lines = errors.iter().map(ToString::to_string);
    let list = listing(lines, errors.len(), max_bytes, "mend these first");
    match errors.iter().any(Diagnostic::is_outside) {
        true => list + "\nFiles outside the workspace change only if -C names a folder above them.",
        false => list,
    }
}
