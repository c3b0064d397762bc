//! Work that needs no words: a list of items, each of which a check can prove done.

mod conflicts;
mod cover;
mod fix;

use std::time::{Duration, Instant};

use smidge_code::usual_test_command;
use smidge_guided::Guide;
use smidge_protocol::{Activity, Item, ItemKind, Outcome, Problem, Role, Stop};
use smidge_tools::Intent;
use smidge_verify::Baseline;

use crate::Chore;
use crate::run::{Chosen, Ending, Run};
use crate::suite::cause_and_remedy;

const MAX_ROWS: usize = 100;
const NOT_TRIED: &str = "not tried";
const UNFINISHED: &str = "stopped before it was settled";

/// What has been found and done so far. It outlives the work, which may be stopped at any point.
#[derive(Default)]
pub(crate) struct Chores {
    items: Vec<Item>,
    /// Those that are open, in the order in which they are asked.
    models: Vec<Chosen>,
    /// What is true of the work so far, whenever it stops.
    standing: String,
}

impl Chores {
    /// Returns its number.
    fn add(&mut self, kind: ItemKind, place: String, what: &str) -> usize {
        let what = what.lines().next().unwrap_or_default().into();
        self.items.push(Item {
            kind,
            place,
            what,
            done: false,
            remark: NOT_TRIED.into(),
            seconds: 0.0,
        });
        self.items.len() - 1
    }

    /// `result` says who did it, or why it is left.
    fn settle(&mut self, number: usize, began: Instant, result: Result<String, String>) {
        let item = &mut self.items[number];
        (item.done, item.seconds) = (result.is_ok(), began.elapsed().as_millis() as f64 / 1000.0);
        item.remark = result.unwrap_or_else(|why| why);
    }

    pub(crate) fn outcome(&self, stop: Stop, summary: &str, has_changed: bool) -> Outcome {
        let mut items: Vec<_> = self.items.iter().collect();
        items.sort_by_key(|item| item.done);
        items.truncate(MAX_ROWS);
        items.sort_by_key(|item| !item.done);
        let width = items.iter().map(|item| item.place.chars().count()).max().unwrap_or(0);
        let row = |Item { place, what, done, remark, .. }: &Item| {
            format!(
                "{}  {place:width$}  {what:.120} ({remark})",
                if *done { "done" } else { "left" }
            )
        };
        let done = self.items.iter().filter(|item| item.done).count();
        let total = (!items.is_empty()).then(|| format!("{done} of {} done.", self.items.len()));
        let last = [total.as_deref().unwrap_or_default(), &self.standing, summary];
        let last = last.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" ");
        let lines: Vec<_> = items.into_iter().map(row).chain([last]).collect();
        let mut outcome = Outcome::stopped(stop, lines.join("\n"));
        let was_red = self.items.iter().any(|item| item.kind != ItemKind::Coverage);
        (outcome.verified, outcome.items) =
            (outcome.success && has_changed && was_red, self.items.clone());
        outcome
    }
}

impl Run<'_> {
    pub(crate) async fn do_chore(&mut self, chore: &Chore) -> Result<Ending, Problem> {
        let ticket = self.ticket;
        ticket.settle(ticket.request(), Intent::Repair, None);
        ticket.hold_workspace().await?;
        let resolve = |path: &std::path::PathBuf| {
            let inside = ticket
                .workspace()
                .resolve(path)
                .ok()
                .filter(|it| ticket.workspace().root().join(it).exists());
            inside.ok_or_else(|| {
                Problem::usage(
                    format!("the workspace has no {}", path.display()),
                    "give the path from its root",
                )
            })
        };
        let ending = match chore {
            Chore::Fix { checks, paths } => {
                let paths: Vec<_> = paths.iter().map(resolve).collect::<Result<_, _>>()?;
                self.fix(checks, &paths).await?
            }
            Chore::Cover(path) => self.cover(&resolve(path)?).await?,
        };
        let told = self.chores.outcome(ending.stop, &ending.summary, false).summary;
        self.record_reply(&ticket.redact(&told)).map(|()| ending)
    }

    /// The model that has the `turn` at an item: the usual one, then the fallback. It is opened on first need.
    async fn worker(&mut self, turn: usize) -> Result<Option<Chosen>, Problem> {
        let roles = [self.models.serving(Role::Edit), Role::Fallback];
        if let Some(role) = roles
            .get(turn)
            .filter(|role| self.chores.models.len() == turn && self.models.has(**role))
        {
            let chosen = self.choose(*role).await?;
            self.chores.models.push(chosen);
        }
        Ok(self.chores.models.get(turn).cloned())
    }

    fn guide_for(&self, chosen: &Chosen, time: Duration) -> Guide<'_> {
        Guide { deadline: Some(Instant::now() + time), ..self.guide(chosen) }
    }

    /// Shows that work on an item begins, and returns the time.
    fn begin_item(&mut self, number: usize) -> Instant {
        let items = &mut self.chores.items;
        items[number].remark = UNFINISHED.into();
        let tried =
            items.iter().filter(|item| ![NOT_TRIED, UNFINISHED].contains(&&*item.remark)).count();
        self.ticket.events().progress(
            Activity::Chore,
            &items[number].place,
            tried as u64,
            items.len() as u64,
        );
        Instant::now()
    }

    /// The user's test command, or the project's if the gate allows it.
    async fn test_command(&self) -> Option<String> {
        if let Some(command) = self.users_test() {
            return Some(command.clone());
        }
        let command = self.ticket.toolkit().blocking(usual_test_command).await?;
        self.ticket.may_run(&command).await.then_some(command)
    }

    /// How the tests stand now. An error if they cannot run here at all, since they then prove nothing.
    async fn standing_tests(&mut self, command: &str) -> Result<Baseline, Problem> {
        let run = match self.current_test() {
            Some(run) => run.clone(),
            None => self.ticket.tester(command).run(None).await?,
        };
        self.note_test(Some(run.clone()));
        if let Some((cause, remedy)) = self.breakage(&run).await.map(cause_and_remedy) {
            return Err(Problem::task(
                format!("the tests cannot run here, so nothing could be proved: {cause}"),
                remedy,
            ));
        }
        let request = String::from("Fix the failing test");
        Ok(Baseline { task: request.clone(), request, command: command.into(), run })
    }
}
