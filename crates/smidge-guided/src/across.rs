//! Carries a change through its steps. The checker runs after each, and its new errors lead to the
//! next units. Nothing reaches the files, except on trial, until all of it holds together.

use std::collections::VecDeque;
use std::path::Path;

use smidge_code::project::Diagnostic;
use smidge_code::{focused_command, is_test_path};
use smidge_protocol::{Event, Location, Problem, TrialResult};
use smidge_tools::{clip_middle, list_errors, problem};
use smidge_verify::{Baseline, TestRun};
use smidge_workspace::{Change, edit};

use crate::batch::{Batch, Wanted};
use crate::drafts::on_top_of;
use crate::piece::Piece;
use crate::route::Step;
use crate::{Guide, PROMPTS};

const MAX_BATCHES: usize = 3;
const ERROR_BYTES: usize = 600;
const DIFF_BYTES: usize = 900;

/// A whole change that has met every check there is.
pub(crate) struct Solution {
    pub changes: Vec<Change>,
    pub places: Vec<Location>,
    pub test: Option<TestRun>,
}

/// The change so far, and the new errors with it in place.
#[derive(Default)]
struct State {
    changes: Vec<Change>,
    places: Vec<Location>,
    errors: Vec<Diagnostic>,
}

pub(crate) struct Work<'a> {
    guide: &'a Guide<'a>,
    task: &'a str,
    /// Tests that must pass at the end.
    guard: Option<&'a Baseline>,
    queue: VecDeque<Step>,
    state: State,
    names: Wanted<'a>,
    may_check: bool,
    requests: usize,
    solutions: Vec<Solution>,
    /// Why the tests did not accept the last whole change.
    rejection: Option<String>,
}

impl<'a> Work<'a> {
    /// `may_check` says that candidates may be put into the files for the checker.
    pub(crate) fn new(
        guide: &'a Guide<'a>,
        task: &'a str,
        steps: Vec<Step>,
        guard: Option<&'a Baseline>,
        may_check: bool,
    ) -> Self {
        Self {
            names: Wanted::by(task, &guide.context.shape, &steps),
            queue: steps.into(),
            state: State::default(),
            requests: 0,
            solutions: Vec::new(),
            rejection: None,
            guide,
            task,
            guard,
            may_check,
        }
    }

    /// Gives the model more than the task's own words.
    pub(crate) fn asking(self, task: &'a str) -> Self {
        Self { task, ..self }
    }

    /// A failing test can pick among any number of candidates, and is itself never mended.
    fn is_search(&self) -> bool {
        self.guard.is_some_and(|guard| !guard.run.passed())
    }

    /// Starts from errors that the files have already.
    pub(crate) fn mending(mut self, errors: Vec<Diagnostic>) -> Self {
        self.state.errors = errors;
        self
    }

    /// Up to `wanted` solutions that differ in their last step, or why there is none.
    pub(crate) async fn run(
        mut self,
        wanted: usize,
    ) -> Result<Result<Vec<Solution>, String>, Problem> {
        let events = self.guide.ticket.events();
        if self.queue.len() > 1 {
            events.send(Event::Plan { steps: self.queue.iter().map(Step::location).collect() });
        }
        let mut planned = Vec::new();
        while self.solutions.is_empty() {
            let (pieces, error) = match self.queue.pop_front() {
                Some(Step::Asked(pieces)) => (pieces, None),
                Some(Step::Use { place, text }) => match self.pieces_with(&place, &text)? {
                    Some(pieces) => (pieces, None),
                    None => continue,
                },
                None if self.state.errors.is_empty() => {
                    let state = std::mem::take(&mut self.state);
                    if self.conclude(state).await? {
                        break;
                    }
                    return Ok(Err(self.failure(None)));
                }
                None => {
                    let mut next = self.pieces_for_errors()?;
                    let places: Vec<_> =
                        next.iter().map(|(pieces, _)| pieces[0].location()).collect();
                    let Some((pieces, error)) = next.pop_front() else {
                        return Ok(Err(self.failure(None)));
                    };
                    let names = |place: &Location| (place.path.clone(), place.symbol.clone());
                    if places.iter().any(|place| !planned.contains(&names(place))) {
                        planned.extend(places.iter().map(names));
                        events.send(Event::Plan {
                            steps: [&self.state.places[..], &places].concat(),
                        });
                    }
                    (pieces, Some(error))
                }
            };
            if !self.take_step(&pieces, error.as_ref(), wanted).await? {
                return Ok(Err(self.failure(Some(&pieces[0]))));
            }
            self.names.after(&self.state.changes);
        }
        Ok(Ok(self.solutions))
    }

    /// Samples until a candidate for one of `pieces` brings the work on. False if none does.
    async fn take_step(
        &mut self,
        pieces: &[Piece],
        error: Option<&Diagnostic>,
        wanted: usize,
    ) -> Result<bool, Problem> {
        let has_time = !self.guide.model.capabilities().is_slow();
        let batches = if self.is_search() && has_time { 2 * MAX_BATCHES } else { MAX_BATCHES };
        for (number, piece) in pieces.iter().cycle().take(batches).enumerate() {
            if self.requests == self.guide.max_requests {
                break;
            }
            self.requests += 1;
            let question = self.question(piece);
            let Batch { changes, agrees } = self
                .guide
                .batch(piece, &question, &self.names, self.is_search(), number == 0)
                .await?;
            let is_optional =
                error.is_none() && !self.state.places.is_empty() && !self.names.is_rename();
            if changes.is_empty() && agrees && is_optional {
                let place = piece.location();
                self.guide
                    .ticket
                    .events()
                    .notice(format!("the model sees nothing to change in {place}"));
                return Ok(true);
            }
            let mut flawed: Option<State> = None;
            for change in changes {
                let state = self.state_with(piece, &change).await?;
                let is_flawed = self.is_flawed(piece, &change, &state);
                if is_flawed || error.is_some_and(|error| !self.is_mended(error, &state.errors)) {
                    self.guide.announce(&piece.location(), TrialResult::Failed);
                    if error.is_none()
                        && !self.is_search()
                        && flawed.as_ref().is_none_or(|best| state.errors.len() < best.errors.len())
                    {
                        flawed = Some(state);
                    }
                } else if self.queue.is_empty() && state.errors.is_empty() {
                    if self.conclude(state).await? && self.solutions.len() == wanted {
                        break;
                    }
                } else if self.solutions.is_empty() {
                    self.guide.next_iteration();
                    self.state = state;
                    return Ok(true);
                }
            }
            if !self.solutions.is_empty() {
                return Ok(true);
            }
            // Its errors become the next step: a small model mends a name or a type when it is told.
            if let Some(state) = flawed {
                self.state = state;
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn state_with(&self, piece: &Piece, change: &Change) -> Result<State, Problem> {
        let (ticket, changes) = (self.guide.ticket, on_top_of(&self.state.changes, change.clone()));
        let is_checked = self.may_check && changes.iter().all(|it| ticket.allows_trial(&it.path));
        let errors = if is_checked { ticket.new_errors(&changes).await? } else { Vec::new() };
        Ok(State {
            changes,
            errors,
            places: [&self.state.places[..], &[piece.location()]].concat(),
        })
    }

    /// Whether a candidate has errors of its own, or causes some that no step could mend.
    fn is_flawed(&self, piece: &Piece, change: &Change, state: &State) -> bool {
        let is_own =
            |error: &Diagnostic| error.path == change.path && piece.holds(change, error.line);
        // Later steps may yet bring what the test needs.
        let is_in_test = |error: &Diagnostic| {
            self.is_search() && self.queue.is_empty() && is_test_path(&error.path)
        };
        state.errors.iter().any(|error| {
            is_in_test(error)
                || count(error, &self.state.errors) == 0 && (!error.is_inside() || is_own(error))
        })
    }

    fn is_mended(&self, error: &Diagnostic, errors: &[Diagnostic]) -> bool {
        count(error, errors) < count(error, &self.state.errors)
    }

    /// Puts a whole change before the tests, and records it if it is a solution.
    async fn conclude(&mut self, state: State) -> Result<bool, Problem> {
        let State { mut changes, places, .. } = state;
        changes.retain(|change| change.before != change.after);
        let Some(place) = places.last() else { return Ok(false) };
        let (mut test, mut rejection) =
            (None, changes.is_empty().then(|| "Its steps undid each other.".to_owned()));
        if let Some(guard) = self.guard.filter(|_| rejection.is_none()) {
            let run = self.run_tests(guard, &changes).await?;
            rejection = match run.passed() {
                true => guard.objection(&changes, &run),
                false => Some(format!("`{}` fails with it.", guard.command)),
            };
            test = Some(run);
        }
        if rejection.is_some() {
            self.guide.announce(place, TrialResult::Failed);
            self.rejection = rejection;
            return Ok(false);
        }
        self.guide.next_iteration();
        self.solutions.push(Solution { changes, places, test });
        Ok(true)
    }

    /// In a search most candidates fail, so the tests that fail now come first, within a time limit.
    async fn run_tests(&self, guard: &Baseline, changes: &[Change]) -> Result<TestRun, Problem> {
        let ticket = self.guide.ticket;
        if self.is_search() {
            let focused = focused_command(&guard.command, &guard.run.report.failing);
            let command = focused.as_ref().unwrap_or(&guard.command);
            let run = ticket.run_new_tests(guard, command, changes.to_vec()).await?;
            let still_fails =
                run.report.failing.iter().any(|it| guard.run.report.failing.contains(it));
            if still_fails || !run.finished() || focused.is_none() {
                return Ok(run);
            }
        }
        ticket.tester(&guard.command).with_changes(changes).run(None).await
    }

    fn question(&self, piece: &Piece) -> String {
        let unit = &piece.shown;
        let mut errors = self.state.errors.clone();
        errors.retain(|error| error.path == unit.path);
        let prompt = match () {
            () if piece.adds.is_some() => "add",
            () if !self.guide.ticket.workspace().root().join(&unit.path).exists()
                && unit.source.is_empty() =>
            {
                "create"
            }
            () if self.state.changes.is_empty() && errors.is_empty() => "edit",
            () => "edit_next",
        };
        // Those of this unit come first, since few fit.
        errors
            .sort_by_key(|error| unit.symbol.as_ref().is_some_and(|it| !it.holds_line(error.line)));
        let errors = match &errors[..] {
            [] => String::new(),
            errors => PROMPTS.fill("errors", &[("errors", &list_errors(errors, ERROR_BYTES))]),
        };
        let diff: String = self.state.changes.iter().map(Change::diff).collect();
        let done: Vec<_> = diff
            .lines()
            .filter(|line| line.starts_with(['+', '-']) && !line.starts_with("---"))
            .collect();
        let slots = [
            ("task", self.task),
            ("name", &piece.name()),
            ("what", &piece.description()),
            ("path", &unit.path.to_string_lossy()),
            ("code", &unit.code()),
            ("language", unit.fence_tag()),
            ("done", &clip_middle(&done.join("\n"), DIFF_BYTES)),
            ("errors", &errors),
        ];
        PROMPTS.fill(prompt, &slots)
    }

    fn source(&self, path: &Path) -> Result<Vec<u8>, Problem> {
        match self.state.changes.iter().find(|change| change.path == path) {
            Some(change) => Ok(change.after.clone().unwrap_or_default()),
            None => self.guide.ticket.workspace().read(path).map_err(problem),
        }
    }

    /// The unit that now holds a planned line. `None` if an earlier step has changed that line.
    fn pieces_with(&self, place: &Location, text: &str) -> Result<Option<Vec<Piece>>, Problem> {
        let path = Path::new(&place.path);
        let source = self.source(path)?;
        let lines: Vec<_> = edit::decode(&source).lines().map(|line| line.trim() == text).collect();
        let holders = (1..).zip(lines).filter(|(_, is_it)| *is_it);
        let mut pieces =
            holders.map(|(line, _)| Piece::around(path, source.clone(), line).remove(0));
        Ok(pieces.find(|piece| piece.location().symbol == place.symbol).map(|piece| vec![piece]))
    }

    /// For each unit with new errors that may be changed: where to mend it, and its first error.
    fn pieces_for_errors(&self) -> Result<VecDeque<(Vec<Piece>, Diagnostic)>, Problem> {
        let mut steps = VecDeque::<(Vec<Piece>, _)>::new();
        let errors = self.state.errors.iter().take(self.guide.max_requests);
        for error in errors.filter(|it| it.is_inside() && self.guide.ticket.allows_trial(&it.path))
        {
            let mut pieces = Piece::around(&error.path, self.source(&error.path)?, error.line);
            pieces.retain(|piece| piece.shown.range().len() <= self.guide.largest_unit());
            let is_new = |first: &Piece| {
                steps.iter().all(|(known, _)| known[0].location() != first.location())
            };
            if pieces.first().is_some_and(is_new) {
                steps.push_back((pieces, error.clone()));
            }
        }
        Ok(steps)
    }

    fn failure(&self, stuck_at: Option<&Piece>) -> String {
        let has_begun = !self.state.places.is_empty();
        let mut text = match stuck_at.filter(|_| has_begun) {
            _ if has_begun && self.requests == self.guide.max_requests => {
                "The change needs more requests than --max-turns allows.".to_owned()
            }
            Some(piece) => format!("The model gave no usable change for {}.", piece.location()),
            None => "The model gave no usable change.".to_owned(),
        };
        text.extend(self.rejection.iter().map(|reason| format!(" {reason}")));
        text += " The files are as they were.";
        if !self.state.errors.is_empty() {
            text += "\nIts change would have left these errors:\n";
            text += &list_errors(&self.state.errors, ERROR_BYTES);
        }
        text
    }
}

/// How often `errors` have that message in that file. Lines move as the steps are taken.
fn count(error: &Diagnostic, errors: &[Diagnostic]) -> usize {
    errors.iter().filter(|other| other.path == error.path && other.message == error.message).count()
}
